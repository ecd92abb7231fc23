//! Readable names for C++ and Rust symbols.

use std::borrow::Cow;
use std::fmt::{self, Write};

use msvc_demangler::DemangleFlags;

/// Back references let a short symbol stand for an enormous name.
const MAX_LENGTH: usize = 1 << 16;

/// How cpp_demangle spells a thing, and how LLVM does.
const RESPELLINGS: [(&str, &str); 6] = [
    ("<, ", "<"),
    (", &&)", ")"),
    (", >", ">"),
    (", )", ")"),
    ("operator<< <", "operator<<<"),
    ("operator< <", "operator<<"),
];
const LITERAL_SUFFIXES: [(&str, &str); 5] = [
    ("unsigned int)", "u"),
    ("long)", "l"),
    ("unsigned long)", "ul"),
    ("long long)", "ll"),
    ("unsigned long long)", "ull"),
];

/// A name being written, with `>>` where cpp_demangle has `> >`.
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

fn spell(mangled: &str) -> Option<String> {
    let (symbol, mut text) = (cpp_demangle::BorrowedSymbol::new(mangled.as_bytes()).ok()?, Bounded(String::new()));
    symbol.structured_demangle(&mut text, &cpp_demangle::DemangleOptions::new()).ok()?;
    Some(text.0)
}

/// Gives each parameter of a trailing `Args&&...` its `&&`, which cpp_demangle gives to one at most.
fn forward_pack(mangled: &str, text: &str) -> Option<String> {
    let before_pack = mangled.strip_suffix('_')?.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix("DpOT")?;
    let without_pack =
        spell(before_pack).filter(|head| head.contains('(')).or_else(|| spell(&format!("{before_pack}v")))?;
    let start = text.bytes().zip(without_pack.bytes()).take_while(|(a, b)| a == b).count();
    let (mut whole, mut depth) = (text.get(..start)?.to_owned(), 0);
    for c in text[start..].chars() {
        let ends_parameter = depth == 0 && matches!(c, ',' | ')') && whole.len() > start;
        if ends_parameter && !whole.ends_with(['&', ']', ')', ' ']) {
            whole.push_str("&&");
        }
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        whole.push(c);
    }
    Some(whole)
}

/// `0ul` for `(unsigned long)0`.
fn suffix_literals(text: &str) -> String {
    let literal = |part: &str| {
        let (rest, suffix) =
            LITERAL_SUFFIXES.iter().find_map(|(cast, suffix)| Some((part.strip_prefix(cast)?, suffix)))?;
        let end = rest.find(|c: char| !c.is_ascii_digit() && c != '-').filter(|&end| end > 0)?;
        Some([&rest[..end], suffix, &rest[end..]].concat())
    };
    let mut parts = text.split('(');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |whole, part| match literal(part) {
        Some(respelled) => whole + &respelled,
        None => whole + "(" + part,
    })
}

fn cpp(name: &str) -> Option<String> {
    // A suffix such as `.cold.1` or `.__uniq.123` is no part of the mangling.
    let (mangled, suffix) = name.split_at(name.find('.').unwrap_or(name.len()));
    let text = spell(mangled)?;
    let text = suffix_literals(&forward_pack(mangled, &text).unwrap_or(text));
    let text = RESPELLINGS
        .iter()
        .fold(text, |text, (from, to)| if text.contains(from) { text.replace(from, to) } else { text });
    Some(if suffix.is_empty() { text } else { format!("{text} ({suffix})") })
}

/// The crate recurses for each level of nesting, and MSVC replaces a name longer than this by its hash.
const MAX_MICROSOFT_LENGTH: usize = 4096;

fn microsoft_with(name: &str, flags: DemangleFlags) -> Option<String> {
    let is_mangled = name.starts_with('?') && name.len() <= MAX_MICROSOFT_LENGTH;
    is_mangled.then(|| msvc_demangler::demangle(name, DemangleFlags::llvm() | flags).ok())?
}

/// Like llvm-symbolizer: without the result, the access and the calling convention.
fn microsoft(name: &str) -> Option<String> {
    let flags =
        DemangleFlags::NO_ACCESS_SPECIFIERS | DemangleFlags::NO_FUNCTION_RETURNS | DemangleFlags::NO_MEMBER_TYPE;
    Some(microsoft_with(name, flags | DemangleFlags::NO_MS_KEYWORDS)?.replace("> >", ">>").replace("> >", ">>"))
}

/// A function of Microsoft's C++ as a PDB names it: with its scopes and without its parameters.
pub(crate) fn microsoft_name_only(name: &str) -> Option<String> {
    Some(microsoft_with(name, DemangleFlags::NAME_ONLY)?.replace(", ", ","))
}

/// Without what i386 Windows adds for a calling convention: `_name`, `_name@8`, `@name@8` or `name@@8`.
pub(crate) fn undecorate(name: &str) -> &str {
    if name.starts_with('?') || demangle(name) != name {
        return name;
    }
    let has_size = |(_, size): &(&str, &str)| size.bytes().all(|byte| byte.is_ascii_digit());
    match name.rsplit_once('@').filter(has_size) {
        Some((start, _)) if let Some(vectorcall) = start.strip_suffix('@') => vectorcall,
        Some((start, _)) => start.strip_prefix(['_', '@']).unwrap_or(start),
        None => name.strip_prefix(['_', '@']).unwrap_or(name),
    }
}

/// The readable form of a linkage name, or the name itself if it is not mangled.
pub fn demangle(name: &str) -> Cow<'_, str> {
    // XCOFF puts a dot before the symbol of a function's code.
    let (dot, bare) = name.split_at(usize::from(name.starts_with('.')));
    let readable = match bare.as_bytes() {
        [b'_', b'Z', ..] => cpp(bare),
        [b'?', ..] => microsoft(bare),
        [b'_', b'R', ..] => rustc_demangle::try_demangle(bare).ok().map(|symbol| format!("{symbol:#}")),
        _ => None,
    };
    readable.map_or(Cow::Borrowed(name), |readable| {
        Cow::Owned(if dot.is_empty() { readable } else { format!(".{readable}") })
    })
}

#[cfg(test)]
mod tests {
    use super::demangle;

    /// The expected names are llvm-cxxfilt's.
    #[test]
    fn spells_names_as_llvm_does() {
        for (mangled, readable) in [
            ("main", "main"),
            ("_ZN1a1bEv.cold.1", "a::b() (.cold.1)"),
            ("_Z1fILm3ELin2ELj7EEvv", "void f<3ul, -2, 7u>()"),
            ("_Z1fIJiRlPcEEvDpOT_", "void f<int, long&, char*>(int&&, long&, char*&&)"),
            ("_Z1fIiJ1AIiiEdEEvT_DpOT0_", "void f<int, A<int, int>, double>(int, A<int, int>&&, double&&)"),
            ("_Z1fIJEEviDpOT_", "void f<>(int)"),
            ("_Z1fI1AI1BIiEEEvv", "void f<A<B<int>>>()"),
            ("_ZN1AlsIiEEvT_", "void A::operator<<<int>(int)"),
            ("_RNvCs1234_5crate4main", "crate::main"),
        ] {
            assert_eq!(demangle(mangled), readable);
        }
    }
}
