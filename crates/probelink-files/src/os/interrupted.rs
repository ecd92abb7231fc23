//! A request to end.

/// A signal, or Ctrl-C, has asked this process to end.
#[derive(Debug, Clone, Copy)]
pub struct Interrupted {
    /// Its number.
    pub signal: i32,
}
