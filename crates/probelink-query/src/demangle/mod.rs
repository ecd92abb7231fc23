//! Readable names for C++ and Rust symbols.

mod itanium;

use std::borrow::Cow;

use msvc_demangler::DemangleFlags;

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
        [b'_', b'Z', ..] => itanium::demangle(bare),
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
            ("_Z1fIiJEEvDpOT0_", "void f<int>()"),
            ("_Z1fIJjRlEEvDpRKT_", "void f<unsigned int, long&>(unsigned int const&, long& const&)"),
            ("_ZN1AC2IiEEPT_S2_", "A::A<int>(int*, int*)"),
            ("_ZN1AcvT_IiEEv", "A::operator int<int>()"),
            ("_ZN1n1AC1ERNS_1BEPNS1_1CE", "n::A::A(n::B&, n::B::C*)"),
            ("_Z1fI1AI1BIiEEEvv", "void f<A<B<int>>>()"),
            ("_ZN1AlsIiEEvT_", "void A::operator<<<int>(int)"),
            ("_RNvCs1234_5crate4main", "crate::main"),
        ] {
            assert_eq!(demangle(mangled), readable);
        }
    }

    #[test]
    fn a_name_past_a_limit_stays_mangled() {
        let doubling: String = (0..30).map(|number| format!("1AIS{number}_S{number}_E")).collect();
        let endless = ["_ZN1AcvT_IS1_EEv".to_owned(), format!("_Z1f1A1A{}", doubling.repeat(40))];
        let deep = [format!("_Z1f{}i", "P".repeat(100_000)), format!("_ZN{}E", "1a".repeat(100_000))];
        for name in deep.iter().chain(&endless) {
            assert!(demangle(name).len() < 1 << 17 || demangle(name) == *name);
        }
        assert!(deep.iter().all(|name| demangle(name) == *name));
    }
}
