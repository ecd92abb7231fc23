//! The grammar of C declarations, shared by argument types in symbols and by provider files.
//!
//! A declaration is a list of specifiers, which give a base type, and declarators, which derive pointers, arrays and
//! functions from it. Only what a type's spelling depends on is kept.

use crate::ctype::{BaseType, CType, TagKind};
use crate::lexer::{Cursor, Kind, Parsed, Token};

/// The limit of nested declarators and of nested struct bodies.
pub(crate) const MAX_NESTING: usize = 64;

const QUALIFIERS: [&str; 4] = ["const", "volatile", "restrict", "register"];

/// The declarations in force, which decide what a word means.
pub(crate) trait Scope {
    /// The type that `word` names, if it is not a keyword.
    fn named_type(&self, word: &str) -> Option<BaseType>;

    /// Parses what follows `struct`, `union` or `enum`.
    fn tagged_type(&mut self, _kind: TagKind, cursor: &mut Cursor) -> Parsed<BaseType> {
        Ok(BaseType::Tag(TagKind::Struct, cursor.word("a tag")?.text.to_owned()))
    }

    /// Skips one word that has no effect on a type, with its operands.
    fn skip_decoration(&self, _cursor: &mut Cursor) -> Parsed<bool> {
        Ok(false)
    }
}

fn skip_qualifiers(scope: &impl Scope, cursor: &mut Cursor) -> Parsed<()> {
    while QUALIFIERS.iter().any(|word| cursor.eat(word)) || scope.skip_decoration(cursor)? {}
    Ok(())
}

/// Spells arithmetic keywords as sign, size and base, or gives `None` if they make no type together.
fn arithmetic(words: &[&str]) -> Option<String> {
    let among = |set: &[&str]| words.iter().copied().filter(|word| set.contains(word)).collect::<Vec<_>>();
    let (sign, size) = (among(&["signed", "unsigned"]), among(&["short", "long"]));
    let mut base = among(&["void", "char", "int", "float", "double", "_Bool"]);
    match (&sign[..], &size[..], &base[..]) {
        ([] | [_], ["short"] | ["long"] | ["long", "long"], [] | ["int"]) => base.clear(),
        ([] | [_], [], [] | ["int" | "char"]) | ([], [], [_]) | ([], ["long"], ["double"]) => {}
        _ => return None,
    }
    Some([sign, size, base].concat().join(" "))
}

pub(crate) fn specifiers(scope: &mut impl Scope, cursor: &mut Cursor) -> Parsed<BaseType> {
    let start = cursor.peek();
    let (mut words, mut named) = (Vec::new(), None);
    loop {
        skip_qualifiers(scope, cursor)?;
        let token = cursor.peek();
        let nothing_yet = words.is_empty() && named.is_none();
        match token.text {
            "signed" | "unsigned" | "short" | "long" | "void" | "char" | "int" | "float" | "double" | "_Bool" => {
                words.push(cursor.advance().text);
            }
            _ if !nothing_yet => break,
            word if let Some(kind) = TagKind::from_keyword(word) => {
                cursor.advance();
                named = Some(scope.tagged_type(kind, cursor)?);
            }
            word if let Some(base) = scope.named_type(word) => {
                cursor.advance();
                named = Some(base);
            }
            word if token.kind == Kind::Word => return token.error(format!("`{word}` is not a declared type")),
            _ => return token.unexpected("a type"),
        }
    }
    match named {
        Some(base) if words.is_empty() => Ok(base),
        None if let Some(spelling) = arithmetic(&words) => Ok(BaseType::Arithmetic(spelling)),
        _ => start.error("these words do not make a type together"),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Derivation {
    Pointer,
    Array(Length),
    Function,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Length {
    Omitted,
    Literal(u32),
    /// Zero, or an expression.
    Other,
}

#[derive(Debug, Default)]
pub(crate) struct Declarator<'a> {
    pub name: Option<Token<'a>>,
    /// From the declared thing inwards: `*x[3]` is an array of pointers.
    pub derivations: Vec<Derivation>,
}

pub(crate) fn declarator<'a>(scope: &impl Scope, cursor: &mut Cursor<'_, 'a>) -> Parsed<Declarator<'a>> {
    nested_declarator(scope, cursor, 0)
}

fn nested_declarator<'a>(scope: &impl Scope, cursor: &mut Cursor<'_, 'a>, depth: usize) -> Parsed<Declarator<'a>> {
    if depth > MAX_NESTING {
        return cursor.peek().error("declarators are nested more than 64 deep");
    }
    let mut stars = 0;
    skip_qualifiers(scope, cursor)?;
    while cursor.eat("*") {
        stars += 1;
        skip_qualifiers(scope, cursor)?;
    }
    let mut result = Declarator::default();
    if cursor.peek().kind == Kind::Word {
        result.name = Some(cursor.advance());
    } else if cursor.peek().text == "(" && matches!(cursor.peek_second().text, "*" | "(") {
        cursor.advance();
        result = nested_declarator(scope, cursor, depth + 1)?;
        cursor.expect(")")?;
    }
    loop {
        if cursor.eat("[") {
            result.derivations.push(Derivation::Array(array_length(cursor)));
            cursor.skip_past("]")?;
        } else if cursor.eat("(") {
            result.derivations.push(Derivation::Function);
            cursor.skip_past(")")?;
        } else if !scope.skip_decoration(cursor)? {
            break;
        }
    }
    result.derivations.extend(std::iter::repeat_n(Derivation::Pointer, stars));
    Ok(result)
}

fn array_length(cursor: &Cursor) -> Length {
    let digits = match (cursor.peek().text, cursor.peek_second().text) {
        ("]", _) => return Length::Omitted,
        (number, "]") => number.trim_end_matches(['u', 'U', 'l', 'L']),
        _ => return Length::Other,
    };
    let value = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => u32::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    value.ok().filter(|&length| length > 0).map_or(Length::Other, Length::Literal)
}

/// Flattens a declarator as DTrace does: it keeps the number of stars and the array lengths, and not their order.
pub(crate) fn flatten(base: BaseType, derivations: &[Derivation]) -> CType {
    let mut result = CType { base, pointers: 0, lengths: Vec::new(), function: false };
    for derivation in derivations {
        match *derivation {
            Derivation::Pointer => result.pointers += 1,
            Derivation::Array(Length::Literal(length)) => result.lengths.push(length),
            Derivation::Array(_) => result.lengths.push(0),
            Derivation::Function => {
                return CType { base: BaseType::int(), pointers: result.pointers.max(1), function: true, ..result };
            }
        }
    }
    result
}
