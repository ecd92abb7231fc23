//! What provider files declare.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::attributes::Attributes;
use crate::ctype::CType;

/// The providers that one or more provider files declare.
#[derive(Debug, Default)]
pub struct Providers(pub(crate) IndexMap<String, Provider>);

#[derive(Debug, Default)]
pub(crate) struct Provider {
    pub attributes: Attributes,
    /// By display name.
    pub probes: BTreeMap<String, Probe>,
}

#[derive(Debug)]
pub(crate) struct Probe {
    pub name: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Debug)]
pub(crate) struct Parameter {
    /// What the symbol says.
    pub encoded: CType,
    /// What the prototype says.
    pub declared: String,
    /// A tag that the file never defines and that C must hear of before the prototype.
    pub forward: bool,
    /// The header of macOS that declares its typedef, if the file does not.
    pub system_header: Option<&'static str>,
    pub passing: Passing,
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

/// How an argument is handed to a tracer, which knows only integers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Passing {
    /// Converted to this C type.
    Integer(String),
    /// Of a type that the file does not declare.
    Unknown,
    Pointer,
    Boolean,
    Float,
    Double,
    /// Its first eight bytes.
    Record,
}

impl Passing {
    /// `name` is the spelling of a type of numbers.
    pub fn of_arithmetic(name: &str) -> Self {
        match name {
            "_Bool" => Self::Boolean,
            "float" => Self::Float,
            "double" | "long double" => Self::Double,
            _ => Self::Integer(name.to_owned()),
        }
    }

    /// The integer type that a tracer sees.
    pub fn traced_type(&self) -> &str {
        match self {
            Self::Integer(name) => name,
            Self::Unknown => "long long",
            Self::Pointer => "unsigned long",
            Self::Boolean => "unsigned char",
            Self::Float => "unsigned",
            Self::Double | Self::Record => "unsigned long long",
        }
    }
}
