//! All the samples that go into one profile, before they are held against an image.

use crate::profile::recording::Recording;
use crate::profile::text::{SampleError, Text};

/// The samples of any number of runs of one image. Start from `Samples::default()`.
#[derive(Debug, Clone, Default)]
pub struct Samples {
    /// Each with the name of its file.
    pub(super) texts: Vec<(String, Text)>,
    pub(super) recordings: Vec<Recording>,
}

impl Samples {
    /// Adds those of one file: llvm-profgen's unsymbolized profile, or lines of `ADDRESS COUNT`. Blank lines and lines that
    /// start with `#` are passed over. After an error, nothing has been added.
    pub fn add(&mut self, text: &[u8]) -> Result<(), SampleError> {
        self.add_text("the text", text)
    }

    /// The same, for a file that messages will call `name`.
    pub fn add_text(&mut self, name: &str, text: &[u8]) -> Result<(), SampleError> {
        self.texts.push((name.to_owned(), Text::parse(text)?));
        Ok(())
    }

    /// Adds a profiler's recording. Only its samples of the image will count.
    pub fn add_recording(&mut self, recording: Recording) {
        self.recordings.push(recording);
    }
}
