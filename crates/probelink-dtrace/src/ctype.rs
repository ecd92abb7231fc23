//! Argument types, and how DTrace spells them.
//!
//! Apple's linker parses each argument of a probe symbol and prints it again. Qualifiers and names vanish, every tag
//! becomes a `struct`, and a pointer to a typedef of `int`, `char` or `void` loses the typedef. The linker knows only
//! the names of a provider's typedefs, and takes each for `int`.

use std::fmt;

use foldhash::HashSet;

use crate::declaration::{self, Derivation, Length, Scope};
use crate::lexer::{self, Cursor, Kind, Parsed};
use crate::{Error, builtin, names};

/// The sizes of `int`, `long` and pointers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

/// The scope of a DOF's reader: any word in a type's place is a typedef.
struct AnyName;

impl Scope for AnyName {
    fn named_type(&self, word: &str) -> Option<BaseType> {
        word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_').then(|| BaseType::Typedef(word.to_owned()))
    }

    fn tagged_type(&mut self, kind: TagKind, cursor: &mut Cursor) -> Parsed<BaseType> {
        Ok(BaseType::Tag(kind, cursor.word("a tag")?.text.to_owned()))
    }
}

/// The scope of the linker: the names in the provider's typedefs symbols.
struct Listed<'a>(&'a HashSet<String>);

impl Scope for Listed<'_> {
    fn named_type(&self, word: &str) -> Option<BaseType> {
        (self.0.contains(word) || builtin::is_typedef(word)).then(|| BaseType::Typedef(word.to_owned()))
    }
}

fn parse(scope: &mut impl Scope, text: &str) -> Result<(BaseType, Vec<Derivation>), Error> {
    let parsed = lexer::tokenize(text).and_then(|tokens| {
        let mut cursor = Cursor::new(&tokens);
        let base = declaration::specifiers(scope, &mut cursor)?;
        let declarator = declaration::declarator(scope, &mut cursor)?;
        match declarator.name {
            Some(name) if builtin::is_keyword(name.text) || name.text == "__int128" => name.unexpected("a name"),
            _ if cursor.peek().kind != Kind::End => cursor.peek().unexpected("the end of the type"),
            _ => Ok((base, declarator.derivations)),
        }
    });
    parsed.map_err(|error| Error::BadType { text: text.to_owned(), reason: error.message })
}

impl CType {
    /// Parses a type as a DOF holds it, taking any unknown name for a typedef.
    pub fn parse(text: &str) -> Result<Self, Error> {
        parse(&mut AnyName, text).map(|(base, derivations)| declaration::flatten(base, &derivations))
    }

    /// What the built-in typedef `name` stands for in D, if there is one.
    pub fn builtin(name: &str, model: DataModel) -> Option<Self> {
        Self::parse(builtin::resolve(name, model)?).ok()
    }

    /// The type that the linker makes of an argument in a probe symbol.
    pub(crate) fn respell(text: &str, typedefs: &HashSet<String>, model: DataModel) -> Result<Self, Error> {
        let (base, derivations) = parse(&mut Listed(typedefs), text)?;
        let mut result = declaration::flatten(base, &derivations);
        let refuse = |reason: &str| Err(Error::BadType { text: text.to_owned(), reason: reason.to_owned() });
        if derivations.contains(&Derivation::Array(Length::Other)) {
            return refuse("an array length must be a positive number");
        }
        if result.is_array_of_named_type() {
            return refuse("D has no arrays of a typedef or of `_Bool`; pass a pointer");
        }
        if let (BaseType::Typedef(name), 1..) = (&result.base, result.pointers) {
            match Self::builtin(name, model) {
                None => result.base = BaseType::int(),
                Some(target) if target.pointers == 0 && target.base.has_builtin_pointer() => result.base = target.base,
                Some(_) => {}
            }
        }
        if result.to_string().len() > names::MAX_STRING {
            return refuse("it is spelled in more than 127 bytes, which the kernel refuses");
        }
        Ok(result)
    }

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
