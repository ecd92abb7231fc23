//! How a reader fails.

use probelink_formats::FormatError;

use crate::error::Error;

/// What a reader fails with, before the object's name is added.
pub(super) enum Fault {
    Format(FormatError),
    Located(Error),
}

impl<T: Into<FormatError>> From<T> for Fault {
    fn from(error: T) -> Self {
        Self::Format(error.into())
    }
}

pub(super) fn damaged<T>(what: &str) -> Result<T, Fault> {
    Err(FormatError::new(format!("cut or damaged file: {what}")).into())
}

/// Refuses sections that overlap so much that reading them all would not be linear in the file's size.
pub(super) struct Budget(pub usize);

impl Budget {
    pub fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        let Some(left) = self.0.checked_sub(bytes) else { return damaged("its sections overlap") };
        self.0 = left;
        Ok(())
    }
}
