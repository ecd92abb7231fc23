//! Tokens of C declarations and of D. Comments may hold any bytes; everything else is ASCII.

/// A fault at a byte of the text.
#[derive(Debug)]
pub(crate) struct SyntaxError {
    pub at: usize,
    pub message: String,
}

pub(crate) type Parsed<T> = Result<T, SyntaxError>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    Number,
    Quoted,
    Punctuation,
    /// A `#` that starts a line. Its tokens run up to the next `EndOfDirective`.
    Directive,
    EndOfDirective,
    End,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub at: usize,
}

impl Token<'_> {
    pub fn error<T>(&self, message: impl Into<String>) -> Parsed<T> {
        Err(SyntaxError { at: self.at, message: message.into() })
    }

    pub fn unexpected<T>(&self, wanted: &str) -> Parsed<T> {
        match self.kind {
            Kind::End => self.error(format!("expected {wanted}, found the end of the text")),
            Kind::EndOfDirective => self.error(format!("expected {wanted}, found the end of the line")),
            _ => self.error(format!("expected {wanted}, found `{}`", self.text)),
        }
    }
}

/// The length of the backslash and line end at the start of `rest`, if it has them.
fn continuation(rest: &str) -> Option<usize> {
    ["\\\r\n", "\\\n"].iter().find(|mark| rest.starts_with(**mark)).map(|mark| mark.len())
}

/// The length of the string or character literal that starts `rest`, if it ends on its line.
fn quoted(rest: &str) -> Option<usize> {
    let bytes = rest.as_bytes();
    let mut at = 1;
    loop {
        match *bytes.get(at)? {
            b'\n' => return None,
            b'\\' => at += 2,
            byte if byte == bytes[0] => return Some(at + 1),
            _ => at += 1,
        }
    }
}

/// Splits `text`. The last token is `End`.
pub(crate) fn tokenize(text: &str) -> Parsed<Vec<Token<'_>>> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut tokens, mut at, mut line_start, mut in_directive) = (Vec::new(), 0, true, false);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let fault = |message: String| SyntaxError { at, message };
        let (kind, length) = match first {
            '\n' | '\r' => {
                line_start = true;
                (std::mem::take(&mut in_directive).then_some(Kind::EndOfDirective), 1)
            }
            ' ' | '\t' | '\x0b' | '\x0c' => (None, 1),
            '\\' if let Some(length) = continuation(rest) => (None, length),
            '/' if rest.starts_with("//") => (None, rest.find(['\n', '\r']).unwrap_or(rest.len())),
            '/' if rest.starts_with("/*") => {
                (None, 4 + rest[2..].find("*/").ok_or_else(|| fault("this comment never ends".into()))?)
            }
            '#' if line_start => {
                in_directive = true;
                (Some(Kind::Directive), 1)
            }
            '"' | '\'' if let Some(length) = quoted(rest) => (Some(Kind::Quoted), length),
            '"' | '\'' if !in_directive => return Err(fault("this quote never ends".into())),
            _ if is_word(first) => {
                let kind = if first.is_ascii_digit() { Kind::Number } else { Kind::Word };
                (Some(kind), rest.find(|c| !is_word(c)).unwrap_or(rest.len()))
            }
            _ if first.is_ascii_punctuation() || in_directive => (Some(Kind::Punctuation), first.len_utf8()),
            _ => return Err(fault(format!("unexpected character U+{:04X}", u32::from(first)))),
        };
        if let Some(kind) = kind {
            tokens.push(Token { kind, text: &rest[..length], at });
            line_start = kind == Kind::EndOfDirective;
        }
        at += length;
    }
    if in_directive {
        tokens.push(Token { kind: Kind::EndOfDirective, text: "", at });
    }
    tokens.push(Token { kind: Kind::End, text: "", at });
    Ok(tokens)
}

/// A position in a list of tokens. It never moves past the last one.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'t, 'a> {
    first: &'t Token<'a>,
    rest: &'t [Token<'a>],
}

impl<'t, 'a> Cursor<'t, 'a> {
    pub fn new(tokens: &'t [Token<'a>]) -> Self {
        let (first, rest) = tokens.split_first().unwrap_or((&Token { kind: Kind::End, text: "", at: 0 }, &[]));
        Self { first, rest }
    }

    pub fn peek(&self) -> Token<'a> {
        *self.first
    }

    pub fn peek_second(&self) -> Token<'a> {
        *self.rest.first().unwrap_or(self.first)
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        if !self.rest.is_empty() {
            *self = Self::new(self.rest);
        }
        token
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.first.text == text;
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { self.peek().unexpected(&format!("`{text}`")) }
    }

    pub fn word(&mut self, wanted: &str) -> Parsed<Token<'a>> {
        if self.first.kind == Kind::Word { Ok(self.advance()) } else { self.peek().unexpected(wanted) }
    }

    /// Skips to the first of `stops` that is outside any brackets, and leaves it unread.
    pub fn skip_to(&mut self, stops: &[&str]) -> Parsed<()> {
        let mut depth = 0usize;
        loop {
            let token = self.peek();
            match token.text {
                text if depth == 0 && stops.contains(&text) => return Ok(()),
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" if depth > 0 => depth -= 1,
                ")" | "]" | "}" | "" => return token.unexpected(&format!("`{}`", stops.join("` or `"))),
                _ => {}
            }
            self.advance();
        }
    }

    /// Skips past the `close` that matches a bracket already read.
    pub fn skip_past(&mut self, close: &str) -> Parsed<()> {
        self.skip_to(&[close])?;
        self.expect(close)
    }
}
