//! Linux and macOS.

mod family;
pub mod files;
pub mod pipe;
pub mod process;
pub mod supervisor;
