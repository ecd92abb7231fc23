//! The names of compilers, and of the programs that launch them.

use std::path::Path;

use crate::tool::name_of;

/// The caches among the launchers. They know a compiler by its file.
pub const CACHES: [&str; 3] = ["ccache", "sccache", "buildcache"];
const DISTRIBUTORS: [&str; 2] = ["distcc", "icecc"];
const DRIVERS: [&str; 7] = ["cc", "c++", "gcc", "g++", "clang", "clang++", "clang-cl"];
/// What Debian's MinGW and MacPorts put after a compiler's name.
const VARIANTS: [&str; 3] = ["-win32", "-posix", "-mp"];

/// Whether `program` takes a compiler as its first argument.
pub fn is_launcher(program: impl AsRef<Path>) -> bool {
    let name = name_of(program);
    CACHES.contains(&&*name) || DISTRIBUTORS.contains(&&*name)
}

/// The parts of a name such as `aarch64-linux-gnu-gcc-12`.
#[derive(Debug, PartialEq, Eq)]
pub struct CompilerName<'n> {
    /// Empty for the host's compiler.
    pub target: &'n str,
    pub driver: &'n str,
}

fn without_version(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-' || c == '.')
}

fn without_variant(name: &str) -> &str {
    VARIANTS.iter().find_map(|variant| name.strip_suffix(variant)).unwrap_or(name)
}

impl<'n> CompilerName<'n> {
    /// None if `name` is no compiler's.
    pub fn parse(name: &'n str) -> Option<Self> {
        // The version comes before the variant in `gcc-12-win32`, and after it in `clang-mp-17`.
        let name = without_variant(without_version(without_variant(name)));
        DRIVERS.into_iter().find_map(|driver| match name.strip_suffix(driver)? {
            "" => Some(Self { target: "", driver }),
            before => Some(Self { target: before.strip_suffix('-')?, driver }),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_versions_and_targets_and_no_other_tool() {
        for (name, target, driver) in [
            ("cc", "", "cc"),
            ("gcc13", "", "gcc"),
            ("clang++-22", "", "clang++"),
            ("clang-cl-22", "", "clang-cl"),
            ("clang-mp-17", "", "clang"),
            ("x86_64-w64-mingw32-g++-12-win32", "x86_64-w64-mingw32", "g++"),
            ("aarch64-linux-android24-clang", "aarch64-linux-android24", "clang"),
        ] {
            assert_eq!(CompilerName::parse(name), Some(CompilerName { target, driver }));
        }
        for name in ["gcc-ar-12", "clang-format-22", "c++filt", "distcc", "yacc", "clangd", "c99"] {
            assert_eq!(CompilerName::parse(name), None, "{name}");
        }
    }
}
