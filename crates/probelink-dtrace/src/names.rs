//! The rules for provider, probe and typedef names.

use crate::builtin;
use crate::error::Error;

/// The kernel appends a process id to a provider's name, and the result must fit 64 bytes.
pub(crate) const MAX_PROVIDER_NAME: usize = 53;
pub(crate) const MAX_PROBE_NAME: usize = 63;
/// The limit of function names and of spelled types.
pub(crate) const MAX_STRING: usize = 127;
pub(crate) const MAX_ARGUMENTS: usize = 255;
const MAX_TYPEDEF_NAME: usize = 114;

/// Providers that the kernel makes for itself.
pub(crate) const RESERVED_PROVIDERS: [&str; 3] = ["pid", "objc", "oneshot"];

/// The name under which `dtrace` shows a probe: each `__` becomes `-`.
pub fn display_name(probe: &str) -> String {
    probe.replace("__", "-")
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

fn check(role: &'static str, name: &str, rules: &[(bool, &'static str)]) -> Result<(), Error> {
    let syntax = [(!is_identifier(name), "is not a C identifier")];
    match syntax.iter().chain(rules).find(|(broken, _)| *broken) {
        Some(&(_, reason)) => Err(Error::BadName { role, name: name.to_owned(), reason }),
        None => Ok(()),
    }
}

pub(crate) fn check_provider(name: &str) -> Result<(), Error> {
    let rules = [
        (name.len() > MAX_PROVIDER_NAME, "is longer than 53 bytes, so the kernel would drop it"),
        (name.ends_with(|c: char| c.is_ascii_digit()), "ends in a digit, which would run into the process id"),
        (RESERVED_PROVIDERS.contains(&name), "is reserved by the kernel"),
    ];
    check("provider", name, &rules)
}

pub(crate) fn check_probe(name: &str) -> Result<(), Error> {
    let shown_length = name.len() - name.matches("__").count();
    check("probe", name, &[(shown_length > MAX_PROBE_NAME, "is longer than 63 bytes")])
}

pub(crate) fn check_typedef(name: &str) -> Result<(), Error> {
    let rules = [
        (name.len() > MAX_TYPEDEF_NAME, "is longer than 114 bytes"),
        (builtin::is_typedef(name), "is already a built-in type"),
        (builtin::is_keyword(name), "is a keyword of D"),
        (builtin::is_global(name), "is one of D's own variables or functions"),
    ];
    check("typedef", name, &rules)
}
