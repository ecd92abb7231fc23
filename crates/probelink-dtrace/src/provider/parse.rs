//! The top level of a provider file: directives, providers and translators, between C declarations.

use foldhash::{HashMap, HashSet};

use crate::attributes::{CLASSES, LEVELS, PARTS};
use crate::builtin;
use crate::ctype::{BaseType, CType, DataModel};
use crate::error::Error;
use crate::lexer::{self, Cursor, Kind, Parsed, Token};
use crate::names::{self, display_name};
use crate::provider::macros::macro_name;
use crate::provider::model::{Parameter, Probe, Providers};
use crate::provider::source::{Source, SourceError};
use crate::provider::types::Types;

pub(super) fn parse<'a>(name: &'a str, text: &'a str) -> Result<Providers, SourceError> {
    let mut parser = Parser {
        source: Source::new(name, text),
        types: Types::default(),
        providers: Providers::default(),
        declared_at: HashMap::default(),
        macros: HashMap::default(),
    };
    match parser.file(text) {
        Ok(()) => {
            let probes = parser.providers.0.values_mut().flat_map(|provider| provider.probes.values_mut());
            probes.flat_map(|probe| &mut probe.parameters).for_each(|parameter| parser.types.settle(parameter));
            Ok(parser.providers)
        }
        Err(error) => Err(parser.source.locate(error)),
    }
}

struct Parser<'a> {
    source: Source<'a>,
    types: Types,
    providers: Providers,
    declared_at: HashMap<&'a str, usize>,
    /// Each macro of the header, and what it was made for.
    macros: HashMap<String, String>,
}

fn at<T>(token: Token, result: Result<T, Error>) -> Parsed<T> {
    result.or_else(|error| token.error(error.to_string()))
}

/// Whether a line that starts with `#`, `word` and `next` would change what the file declares.
fn is_for_preprocessor(word: &str, next: Token) -> bool {
    match word {
        "include" | "include_next" | "import" => next.kind == Kind::Quoted || next.text == "<",
        _ => ["if", "ifdef", "ifndef", "elif", "else", "endif", "define", "undef", "error"].contains(&word),
    }
}

impl<'a> Parser<'a> {
    fn file(&mut self, text: &'a str) -> Parsed<()> {
        // Directives may stand anywhere, even inside a declaration, so they are taken out first.
        let (mut code, mut pragmas) = (Vec::new(), Vec::new());
        let tokens = lexer::tokenize(text)?;
        for run in tokens.split_inclusive(|token| token.kind == Kind::EndOfDirective) {
            let (before, directive) =
                run.split_at(run.iter().position(|t| t.kind == Kind::Directive).unwrap_or(run.len()));
            code.extend_from_slice(before);
            if let [_, words @ ..] = directive {
                pragmas.extend(self.directive(words)?);
            }
        }
        let mut cursor = Cursor::new(&code);
        while cursor.peek().kind != Kind::End {
            self.item(&mut cursor)?;
        }
        pragmas.into_iter().try_for_each(|pragma| self.attributes(pragma))
    }

    /// Takes in a line marker, or returns the operands of `#pragma D attributes`.
    fn directive<'t>(&mut self, words: &'t [Token<'a>]) -> Parsed<Option<Cursor<'t, 'a>>> {
        let mut cursor = Cursor::new(words);
        cursor.eat("line");
        let first = cursor.advance();
        match first.text {
            number if let Ok(line) = number.parse() => {
                let file = Some(cursor.advance()).filter(|token| token.kind == Kind::Quoted);
                let end = words.last().map_or(first.at, |token| token.at);
                self.source.add_marker(end, line, file.map(|token| token.text.trim_matches('"')), cursor.peek().text);
            }
            "pragma" if cursor.eat("D") => match cursor.advance().text {
                "attributes" => return Ok(Some(cursor)),
                "error" => return first.error("the file stops itself with `#pragma D error`"),
                _ => {}
            },
            word if is_for_preprocessor(word, cursor.peek()) => {
                return first.error(format!("`#{word}` needs the C preprocessor; pass -C"));
            }
            // SystemTap takes any other line for a remark.
            _ => {}
        }
        Ok(None)
    }

    fn item(&mut self, cursor: &mut Cursor<'_, 'a>) -> Parsed<()> {
        if cursor.eat("provider") {
            return self.provider(cursor);
        }
        if cursor.eat("translator") {
            return self.translator(cursor);
        }
        let (start, included) = (*cursor, self.source.is_included(cursor.peek().at));
        let result = self.types.declaration(cursor, included);
        if result.is_ok() || !included {
            return result;
        }
        // System headers use extensions without end. What a probe needs of one is reported where it is used.
        *cursor = start;
        loop {
            cursor.skip_to(&[";", "(", "{"])?;
            match cursor.advance().text {
                ";" => return Ok(()),
                "{" => cursor.skip_past("}")?,
                _ => {
                    cursor.skip_past(")")?;
                    if cursor.eat("{") {
                        return cursor.skip_past("}");
                    }
                }
            }
        }
    }

    fn translator(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        self.types.parameter(cursor)?;
        cursor.expect("<")?;
        self.types.parameter(cursor)?;
        cursor.expect(">")?;
        cursor.expect("{")?;
        cursor.skip_past("}")?;
        cursor.expect(";")
    }

    fn provider(&mut self, cursor: &mut Cursor<'_, 'a>) -> Parsed<()> {
        let name = cursor.word("a provider name")?;
        at(name, names::check_provider(name.text))?;
        if !self.declared_at.contains_key(name.text) {
            self.declared_at.insert(name.text, name.at);
            self.providers.0.insert(name.text.to_owned(), Default::default());
            for part in ["stability", "typedefs"] {
                self.claim(name, macro_name(name.text, part), format!("provider {}", name.text))?;
            }
        }
        cursor.expect("{")?;
        while !cursor.eat("}") {
            if !cursor.eat("probe") {
                return cursor.peek().unexpected("`probe` or `}`");
            }
            self.probe(name.text, cursor)?;
        }
        cursor.expect(";")
    }

    fn claim(&mut self, token: Token, name: String, owner: String) -> Parsed<()> {
        match self.macros.insert(name.clone(), owner.clone()) {
            Some(earlier) if earlier == owner => token.error(format!("{owner} is declared twice")),
            Some(earlier) => token.error(format!("{owner} and {earlier} both need the macro {name}")),
            None => Ok(()),
        }
    }

    fn probe(&mut self, provider: &str, cursor: &mut Cursor) -> Parsed<()> {
        let name = cursor.word("a probe name")?;
        at(name, names::check_probe(name.text))?;
        for suffix in ["", "_ENABLED"] {
            self.claim(name, macro_name(provider, name.text) + suffix, format!("probe {provider}:{}", name.text))?;
        }
        let parameters = self.parameters(cursor, check_linkable)?;
        if cursor.eat(":") {
            self.parameters(cursor, |_| Ok(()))?;
        }
        cursor.expect(";")?;
        let probe = Probe { name: name.text.to_owned(), parameters };
        self.providers.0[provider].probes.insert(display_name(name.text), probe);
        Ok(())
    }

    fn parameters(&mut self, cursor: &mut Cursor, check: fn(&CType) -> Result<(), Error>) -> Parsed<Vec<Parameter>> {
        cursor.expect("(")?;
        let mut parameters = Vec::new();
        while !cursor.eat(")") {
            if !parameters.is_empty() && !cursor.eat(",") {
                return cursor.peek().unexpected("`,` or `)`");
            }
            let start = cursor.peek();
            let parameter = self.types.parameter(cursor)?;
            if parameter.encoded.is_void() {
                let alone = parameters.is_empty() && parameter.encoded.lengths.is_empty() && cursor.eat(")");
                return if alone { Ok(parameters) } else { start.error("`void` must stand alone") };
            }
            if parameters.len() == names::MAX_ARGUMENTS {
                return start.error("a probe has at most 255 arguments");
            }
            at(start, check(&parameter.encoded))?;
            parameters.push(parameter);
        }
        Ok(parameters)
    }

    /// `NAME/DATA/CLASS provider P PART`
    fn attributes(&mut self, mut cursor: Cursor) -> Parsed<()> {
        let mut triple = [7, 7, 5];
        for (value, choices) in triple.iter_mut().zip([&LEVELS[..], &LEVELS, &CLASSES]) {
            *value = choose(&mut cursor, choices, str::eq_ignore_ascii_case)? as u8;
            if !cursor.eat("/") {
                break;
            }
        }
        if !cursor.eat("provider") {
            // The attributes of a translator or an identifier, which leave no trace in the header.
            return cursor.word("`provider`").map(drop);
        }
        let name = cursor.word("a provider name")?;
        if self.declared_at.get(name.text).is_none_or(|&declared| declared > name.at) {
            // Apple's dtrace keeps it for a variable of that name, which leaves no trace either.
            return Ok(());
        }
        let part = choose(&mut cursor, &PARTS, |a, b| a == b)?;
        self.providers.0[name.text].attributes.0[part] = triple;
        Ok(())
    }
}

fn choose(cursor: &mut Cursor, choices: &[&str], equal: fn(&str, &str) -> bool) -> Parsed<usize> {
    let token = cursor.advance();
    match choices.iter().position(|choice| equal(choice, token.text)) {
        Some(index) => Ok(index),
        None => token.unexpected(&format!("one of {}", choices.join(", "))),
    }
}

/// Refuses here, with a place in the file, what the link would refuse later.
fn check_linkable(encoded: &CType) -> Result<(), Error> {
    let mut listed = HashSet::default();
    if let BaseType::Typedef(name) = &encoded.base
        && !builtin::is_typedef(name)
    {
        names::check_typedef(name)?;
        listed.insert(name.clone());
    }
    CType::respell(&encoded.to_string(), &listed, DataModel::Lp64).map(drop)
}
