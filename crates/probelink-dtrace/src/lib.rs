//! DTrace's statically defined probes as Apple's toolchain encodes them, independent of any object format.
//!
//! A program names its probes through undefined [`Symbol`]s, which the header made by [`provider`] declares. The
//! linker turns the calls to those symbols into no-ops and describes them in a [`dof`] section for the kernel.

mod attributes;
mod builtin;
mod ctype;
mod declaration;
pub mod dof;
mod error;
mod lexer;
mod names;
pub mod provider;
mod spelling;
mod symbol;

pub use attributes::Attributes;
pub use ctype::{BaseType, CType, DataModel, TagKind};
pub use error::Error;
pub use names::display_name;
pub use symbol::{SYMBOL_PREFIX, SiteKind, SiteSymbol, Symbol, TypeSymbol};
