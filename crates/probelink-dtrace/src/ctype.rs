//! Argument types, and how DTrace spells them.
//!
//! Apple's linker parses each argument of a probe symbol and prints it again. Qualifiers and names vanish, every tag
//! becomes a `struct`, and a pointer to a typedef of `int`, `char` or `void` loses the typedef. The linker knows only
//! the names of a provider's typedefs, and takes each for `int`.

use std::fmt;

/// The sizes of `int`, `long` and pointers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DataModel {
    /// All three have 32 bits.
    Ilp32,
    /// `long` and pointers have 64 bits.
    Lp64,
}

/// The keyword before a tag.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TagKind {
    /// `struct`
    Struct,
    /// `union`
    Union,
    /// `enum`
    Enum,
}

impl TagKind {
    pub(crate) fn from_keyword(word: &str) -> Option<Self> {
        [Self::Struct, Self::Union, Self::Enum].into_iter().find(|kind| kind.keyword() == word)
    }

    fn keyword(self) -> &'static str {
        match self {
            Self::Struct => "struct",
            Self::Union => "union",
            Self::Enum => "enum",
        }
    }
}

/// A type without its stars and brackets.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum BaseType {
    /// `void` or a number, spelled as sign, size and base: `unsigned long`.
    Arithmetic(String),
    /// A struct, union or enum.
    Tag(TagKind, String),
    /// A typedef name.
    Typedef(String),
}

impl BaseType {
    pub(crate) fn int() -> Self {
        Self::Arithmetic("int".into())
    }

    /// Whether D already has a pointer to this type, which it prefers to making one for a typedef of it.
    pub(crate) fn has_builtin_pointer(&self) -> bool {
        matches!(self, Self::Arithmetic(name) if matches!(name.as_str(), "int" | "char" | "void"))
    }
}

impl fmt::Display for BaseType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Arithmetic(name) | Self::Typedef(name) => f.write_str(name),
            Self::Tag(kind, name) => write!(f, "{} {name}", kind.keyword()),
        }
    }
}

/// An argument type: arrays of pointers to a base type or to a function. It displays as DTrace spells it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CType {
    /// What the pointers lead to, or what the function returns.
    pub base: BaseType,
    /// The number of stars.
    pub pointers: usize,
    /// Array lengths, outermost first; 0 for `[]`.
    pub lengths: Vec<u32>,
    /// Whether the pointers lead to a function.
    pub function: bool,
}

impl CType {
    pub(crate) fn is_array_of_named_type(&self) -> bool {
        let named = matches!(self.base, BaseType::Typedef(_)) || self.base == BaseType::Arithmetic("_Bool".into());
        named && self.pointers == 0 && !self.lengths.is_empty()
    }

    pub(crate) fn is_void(&self) -> bool {
        self.pointers == 0 && matches!(&self.base, BaseType::Arithmetic(name) if name == "void")
    }
}

impl fmt::Display for CType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut suffix = "*".repeat(self.pointers);
        suffix.extend(self.lengths.iter().map(|length| format!("[{length}]")));
        match (self.function, suffix.is_empty()) {
            (true, _) => write!(f, "{} ({suffix})()", self.base),
            (false, true) => write!(f, "{}", self.base),
            (false, false) => write!(f, "{} {suffix}", self.base),
        }
    }
}
