//! Provider files, the part of D that declares probes, and the C header that `dtrace -h` makes of them. It is Apple's,
//! with a branch for ELF that makes SystemTap notes, and one for all other targets that does nothing.
//!
//! ```
//! use probelink_dtrace::provider::Providers;
//!
//! let providers = Providers::parse("shop.d", "provider shop { probe order__placed(int); };")?;
//! assert!(providers.header("shop.h").contains("#define\tSHOP_ORDER_PLACED(arg0)"));
//! # Ok::<(), probelink_dtrace::provider::SourceError>(())
//! ```

mod header;
mod macros;
mod model;
mod notes;
mod parse;
mod prelude;
mod signature;
mod site;
mod source;
mod system;
mod systemtap;
mod types;

pub use signature::{Keeper, Signature};
pub use source::SourceError;

pub use crate::provider::model::{Branch, Providers, System};

/// Like [`Providers::header`], for a provider file that a preprocessor reads differently for each system.
pub fn header_of_branches(file_name: &str, apple: &Branch, elf: &Branch) -> String {
    header::Header { apple, elf, file_name }.to_string()
}

impl Providers {
    /// Parses a provider file, or a C preprocessor's output for one. `name` is for messages.
    pub fn parse(name: &str, text: &str) -> Result<Self, SourceError> {
        parse::parse(name, text.strip_prefix('\u{feff}').unwrap_or(text))
    }

    /// Parses as leniently as SystemTap's `dtrace`, which takes undeclared types, any name, and missing semicolons. The
    /// result is for the [ELF branch](System::Elf) alone.
    pub fn parse_as_systemtap(name: &str, text: &str) -> Result<Self, SourceError> {
        systemtap::parse(name, text.strip_prefix('\u{feff}').unwrap_or(text))
    }

    /// The symbol of each probe's semaphore, in ELF.
    pub fn semaphores(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (name, provider) in &self.0 {
            names.extend(provider.probes.values().map(|probe| macros::semaphore_name(name, probe)));
        }
        names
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
