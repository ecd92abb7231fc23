//! The names of C++ on every system but Windows, spelled as llvm-cxxfilt spells them.
//!
//! The grammar is that of the Itanium C++ ABI. The crate cpp_demangle is no substitute: it drops the first parameter of a
//! constructor template, invents one for an empty pack, and gives others the wrong type.

mod cursor;
mod expressions;
mod names;
mod node;
mod parser;
mod print;
mod types;

use parser::Parser;

/// None if `name` is not mangled, is too long, or has a form that we do not read, such as a literal `float`.
pub(super) fn demangle(name: &str) -> Option<String> {
    let mut parser = Parser::new(name.strip_prefix("_Z")?);
    let text = print::text_of(&parser.encoding()?)?;
    // A suffix such as `.cold.1` or `.__uniq.123` is no part of the mangling.
    match parser.input.rest() {
        "" => Some(text),
        suffix => suffix.starts_with('.').then(|| format!("{text} ({suffix})")),
    }
}
