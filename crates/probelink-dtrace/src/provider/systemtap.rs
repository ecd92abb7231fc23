//! A provider file as SystemTap's `dtrace` reads it, which is far from D.
//!
//! It looks for providers and their probes, and passes over all else: every line that starts with `#`, declarations that
//! it does not understand, and semicolons. Any word is a name, and any word is a type.

use crate::lexer::{self, Cursor, Kind, Parsed, Token};
use crate::names::display_name;
use crate::provider::model::{Parameter, Passing, Probe, Provider, Providers};
use crate::provider::source::{Source, SourceError};
use crate::provider::types::Types;

pub(super) fn parse(name: &str, text: &str) -> Result<Providers, SourceError> {
    file(text).map_err(|error| Source::new(name, text).locate(error))
}

fn without_directives(mut tokens: Vec<Token>) -> Vec<Token> {
    let mut is_in_directive = false;
    tokens.retain(|token| {
        let is_code = !is_in_directive && token.kind != Kind::Directive;
        is_in_directive = !is_code && token.kind != Kind::EndOfDirective;
        is_code
    });
    tokens
}

fn file(text: &str) -> Parsed<Providers> {
    let tokens = without_directives(lexer::tokenize(text)?);
    let mut cursor = Cursor::new(&tokens);
    let mut types = Types::default();
    let mut providers = Providers::default();
    while cursor.peek().kind != Kind::End {
        if cursor.eat("provider") {
            let name = cursor.word("a provider name")?;
            cursor.expect("{")?;
            probes(&mut cursor, &mut types, providers.0.entry(name.text.to_owned()).or_default())?;
            continue;
        }
        // A typedef that can be read gives its arguments their true size.
        let start = cursor;
        if types.declaration(&mut cursor, true).is_err() {
            cursor = start;
            cursor.skip_to(&[";", "provider", ""])?;
            cursor.eat(";");
        }
    }
    Ok(providers)
}

fn probes(cursor: &mut Cursor, types: &mut Types, provider: &mut Provider) -> Parsed<()> {
    loop {
        cursor.skip_to(&["probe", "}"])?;
        if cursor.advance().text == "}" {
            return Ok(());
        }
        let name = cursor.advance();
        if !matches!(name.kind, Kind::Word | Kind::Number) {
            return name.unexpected("a probe name");
        }
        cursor.expect("(")?;
        let mut parameters = Vec::new();
        while !cursor.eat(")") {
            parameters.push(parameter(cursor, types)?);
            cursor.eat(",");
        }
        parameters.retain(|parameter| !parameter.encoded.is_void());
        provider.probes.insert(display_name(name.text), Probe { name: name.text.to_owned(), parameters });
    }
}

fn parameter(cursor: &mut Cursor, types: &mut Types) -> Parsed<Parameter> {
    let mut words = *cursor;
    cursor.skip_to(&[",", ")"])?;
    let mut attempt = words;
    if let Ok(parameter) = types.parameter(&mut attempt)
        && attempt.peek().at == cursor.peek().at
    {
        return Ok(parameter);
    }
    let mut is_pointer = false;
    while words.peek().at < cursor.peek().at {
        is_pointer |= matches!(words.advance().text, "*" | "[");
    }
    let stand_in = lexer::tokenize(if is_pointer { "void *" } else { "long long" })?;
    let parameter = types.parameter(&mut Cursor::new(&stand_in))?;
    Ok(if is_pointer { parameter } else { Parameter { passing: Passing::Unknown, ..parameter } })
}
