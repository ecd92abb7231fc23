//! Provider files, the part of D that declares probes, and the C header that Apple's `dtrace -h` makes of them.
//!
//! ```
//! use probelink_dtrace::provider::Providers;
//!
//! let providers = Providers::parse("shop.d", "provider shop { probe order__placed(int); };")?;
//! assert!(providers.header("shop.h").contains("#define\tSHOP_ORDER_PLACED(arg0)"));
//! # Ok::<(), probelink_dtrace::provider::SourceError>(())
//! ```

mod header;
mod parse;
mod source;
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
        header::Header { providers: self, file_name }.to_string()
    }
}
