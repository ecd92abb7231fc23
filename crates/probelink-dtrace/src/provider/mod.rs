//! Provider files, the part of D that declares probes, and the C header that `dtrace -h` makes of them. It is Apple's,
//! with a branch for ELF that makes SystemTap notes.
//!
//! ```
//! use probelink_dtrace::provider::Providers;
//!
//! let providers = Providers::parse("shop.d", "provider shop { probe order__placed(int); };")?;
//! assert!(providers.header("shop.h").contains("#define\tSHOP_ORDER_PLACED(arg0)"));
//! # Ok::<(), probelink_dtrace::provider::SourceError>(())
//! ```

mod header;
mod notes;
mod parse;
mod source;
mod system;
mod types;

use std::collections::BTreeMap;

use indexmap::IndexMap;
pub use source::SourceError;

use crate::{Attributes, CType};

/// The providers that one or more provider files declare.
#[derive(Debug, Default)]
pub struct Providers(IndexMap<String, Provider>);

#[derive(Debug, Default)]
struct Provider {
    attributes: Attributes,
    /// By display name.
    probes: BTreeMap<String, Probe>,
}

#[derive(Debug)]
struct Probe {
    name: String,
    parameters: Vec<Parameter>,
}

#[derive(Debug)]
struct Parameter {
    /// What the symbol says.
    encoded: CType,
    /// What the prototype says.
    declared: String,
    /// A tag that the file never defines and that C must hear of before the prototype.
    forward: bool,
    /// The header of macOS that declares its typedef, if the file does not.
    system_header: Option<&'static str>,
    passing: notes::Passing,
}

/// The systems that have a branch of the header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum System {
    /// macOS and its kin.
    Apple,
    /// Linux, and any other whose objects are ELF.
    Elf,
}

/// What the header holds for one [`System`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Branch<'p> {
    /// The macros of these providers.
    Providers(&'p Providers),
    /// An `#error` with the first line of this reason.
    Refused(String),
}

/// Like [`Providers::header`], for a provider file that a preprocessor reads differently for each system.
pub fn header_of_branches(file_name: &str, apple: &Branch, elf: &Branch) -> String {
    header::Header { apple, elf, file_name }.to_string()
}

impl Providers {
    /// Parses a provider file, or a C preprocessor's output for one. `name` is for messages.
    pub fn parse(name: &str, text: &str) -> Result<Self, SourceError> {
        parse::parse(name, text.strip_prefix('\u{feff}').unwrap_or(text))
    }

    /// Whether no provider is declared.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The header. Its include guard is made from `file_name`.
    pub fn header(&self, file_name: &str) -> String {
        header_of_branches(file_name, &Branch::Providers(self), &Branch::Providers(self))
    }
}
