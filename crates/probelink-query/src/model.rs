//! The answers to queries about source and symbols.

use std::sync::Arc;

use probelink::Address;

/// A place in a source file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The file's path as it was compiled.
    pub file: Arc<str>,
    /// The line, from 1; 0 for code that belongs to none.
    pub line: u32,
    /// The column, from 1; 0 if it is not known.
    pub column: u32,
    /// Tells apart the blocks of one line.
    pub discriminator: u32,
}

impl Location {
    /// Somewhere in `file`.
    pub fn in_file(file: &str) -> Self {
        Self { file: file.into(), line: 0, column: 0, discriminator: 0 }
    }
}

/// Where a function starts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declaration {
    /// The file and line of its declaration.
    pub location: Option<Location>,
    /// The first address of this copy of it.
    pub address: Option<Address>,
    /// Its name in the source, without any class or parameters.
    pub name: Option<String>,
}

/// A parameter or a local variable.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Local {
    /// The function that declares it, which may be inlined.
    pub function: Option<String>,
    /// Its name.
    pub name: Option<String>,
    /// The file and line of its declaration.
    pub location: Option<Location>,
    /// Its distance from the frame's base, if it is on the stack.
    pub frame_offset: Option<i64>,
    /// Its size in bytes.
    pub size: Option<u64>,
    /// What HWAddressSanitizer adds to the frame's tag for it.
    pub tag_offset: Option<u64>,
}

/// How a shader was compiled.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compilation {
    /// The file that the compiler was given.
    pub main_file: String,
    /// Its macros, each as `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// Its arguments.
    pub arguments: Vec<String>,
}

/// One function in the chain of inlining at an address.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Its linkage name, without Mach-O's underscore; see [`demangle`](crate::demangle).
    pub function: Option<String>,
    /// The line of the address in the innermost frame, and of the call in the others.
    pub location: Option<Location>,
    /// Filled only by [`Image::detailed_frames`](crate::Image::detailed_frames).
    pub declaration: Declaration,
}

/// A run of code from one place in the source.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// Its first byte.
    pub address: Address,
    /// Its length in bytes.
    pub size: u64,
    /// Its source.
    pub location: Location,
}

/// A source file's number in one image. It is the same each time that the image is opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub usize);

/// A source file that the line tables name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceFile {
    /// Its number.
    pub id: FileId,
    /// Its path as it was compiled.
    pub path: Arc<str>,
    /// Its text, if the compiler embedded it (`-gdwarf-5 -gembed-source`, or any shader's).
    pub embedded_text: Option<Arc<str>>,
}

/// A compilation unit.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unit {
    /// Its main source file.
    pub name: String,
    /// The directory in which it was compiled.
    pub folder: String,
}

/// A function or variable in the symbol table.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol {
    /// Its name, without Mach-O's underscore.
    pub name: String,
    /// Its address.
    pub address: Address,
    /// Its size, or the distance to the next symbol in formats without sizes; 0 if it is not known.
    pub size: u64,
    /// For a local symbol in ELF, the source file that the symbol table names.
    pub file: Option<String>,
}
