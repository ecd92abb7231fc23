//! Readable names for C++ and Rust symbols.

use std::borrow::Cow;
use std::fmt::{self, Write};

/// Back references let a short symbol stand for an enormous name.
const MAX_LENGTH: usize = 1 << 16;

/// A name being written, with `>>` where cpp_demangle has `> >`, as LLVM spells it.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if text.starts_with('>') && self.0.ends_with("> ") && !self.0.ends_with("operator> ") {
            self.0.pop();
        }
        self.0.push_str(text);
        if self.0.len() > MAX_LENGTH { Err(fmt::Error) } else { Ok(()) }
    }
}

fn cpp(name: &str) -> Option<String> {
    // A suffix such as `.cold.1` or `.__uniq.123` is no part of the mangling.
    let (mangled, suffix) = name.split_at(name.find('.').unwrap_or(name.len()));
    let mut text = Bounded(String::new());
    let symbol = cpp_demangle::BorrowedSymbol::new(mangled.as_bytes()).ok()?;
    symbol.structured_demangle(&mut text, &cpp_demangle::DemangleOptions::new()).ok()?;
    Some(if suffix.is_empty() { text.0 } else { format!("{} ({suffix})", text.0) })
}

/// The readable form of a linkage name, or the name itself if it is not mangled.
pub fn demangle(name: &str) -> Cow<'_, str> {
    // XCOFF puts a dot before the symbol of a function's code.
    let (dot, bare) = name.split_at(usize::from(name.starts_with('.')));
    let readable = match bare.as_bytes() {
        [b'_', b'Z', ..] => cpp(bare),
        [b'_', b'R', ..] => rustc_demangle::try_demangle(bare).ok().map(|symbol| format!("{symbol:#}")),
        _ => None,
    };
    readable.map_or(Cow::Borrowed(name), |readable| {
        Cow::Owned(if dot.is_empty() { readable } else { format!(".{readable}") })
    })
}
