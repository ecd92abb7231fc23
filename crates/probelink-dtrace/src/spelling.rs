//! Types from their spelling.

use foldhash::HashSet;

use crate::ctype::{BaseType, CType, DataModel, TagKind};
use crate::declaration::{self, Derivation, Length, Scope};
use crate::error::Error;
use crate::lexer::{self, Cursor, Kind, Parsed};
use crate::{builtin, names};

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
}
