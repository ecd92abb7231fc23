//! Windows.

pub mod files;
pub mod pipe;
pub mod process;
pub mod supervisor;
