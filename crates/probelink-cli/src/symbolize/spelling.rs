//! The spellings of flags that llvm-symbolizer's clients have from its earlier versions.

use std::ffi::OsString;

/// Under this name the program is `probelink symbolize`.
pub const LLVM_NAME: &str = "llvm-symbolizer";

/// Long flags that clients write with one dash.
const LONG: &str = "addresses adjust-vma basenames default-arch demangle dsym-hint dwp exe functions inlines inlining \
    no-demangle no-inlines obj output-style pretty-print print-address relative-address skip-line-zero use-symbol-table";
/// Flags that may end in `=true` or `=false`, each with what `=false` means.
const SWITCHES: [(&str, Option<&str>); 7] = [
    ("demangle", Some("--no-demangle")),
    ("inlines", Some("--no-inlines")),
    ("inlining", Some("--no-inlines")),
    ("functions", Some("--functions")),
    ("pretty-print", None),
    ("print-address", None),
    ("relative-address", None),
];
/// Flags that ask for what is done anyway, or that only tune llvm-symbolizer.
const WITHOUT_EFFECT: &str =
    "cache-size color dia disable-gsym no-debuginfod no-untag-addresses untag-addresses use-symbol-table";

fn is_in(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

fn respell_one(word: OsString) -> Option<OsString> {
    let Some(flag) = word.to_str().and_then(|text| text.strip_prefix('-')) else { return Some(word) };
    let body = flag.strip_prefix('-').unwrap_or(flag);
    let (name, value) = body.split_once('=').unwrap_or((body, ""));
    let switch = SWITCHES.iter().find(|(known, _)| *known == name);
    match (switch, value) {
        (Some((_, opposite)), "false" | "0") => opposite.map(Into::into),
        (Some(_), "true" | "1") => Some(format!("--{name}").into()),
        _ if is_in(WITHOUT_EFFECT, name) => None,
        _ if is_in(LONG, name) => Some(format!("--{body}").into()),
        _ => Some(word),
    }
}

/// The arguments of `symbolize`, as its parser takes them.
pub fn respell(words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    words.into_iter().filter_map(respell_one).collect()
}
