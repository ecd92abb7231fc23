//! What a repair has done.

use std::fmt;

use probelink_comdat::Address;

use crate::stapsdt::layout::{BASE, SEMAPHORES};

/// One step of a repair.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// So many notes were removed, of code that is not in the image, or equal to one that stays.
    RemovedNotes(usize),
    /// So many notes have had their addresses corrected.
    CorrectedNotes(usize),
    /// The zero-filled section with the semaphore at this address is now in the file.
    StoredZeros(Address),
    /// The semaphore at this address is now on a page of the file that no other segment maps.
    SeparatedPage(Address),
    /// The section [`SEMAPHORES`] was added.
    MarkedSemaphores,
    /// The section [`BASE`] was added.
    MarkedCode,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let notes = |count: usize| if count == 1 { "1 note".to_owned() } else { format!("{count} notes") };
        match *self {
            Self::RemovedNotes(count) => write!(f, "removed {} of code that the linker dropped", notes(count)),
            Self::CorrectedNotes(count) => write!(f, "corrected the addresses in {}", notes(count)),
            Self::StoredZeros(at) => write!(f, "stored the zero-filled data around the semaphore at {at} in the file"),
            Self::SeparatedPage(at) => write!(f, "gave the semaphore at {at} a page of the file that is mapped once"),
            Self::MarkedSemaphores => write!(f, "added {SEMAPHORES} to the segment of the semaphores"),
            Self::MarkedCode => write!(f, "added {BASE} to the segment of the code"),
        }
    }
}
