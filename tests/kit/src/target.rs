//! How to compile and link for each target.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::paths::repository;
use crate::run::{Run, run};
use crate::tools;

const MACOS: &str = "-platform_version macos 11.0 11.0";
const STATIC_IOS: &str = "-static -e _main -platform_version ios 9.0 9.0";

/// A target by its name in fixtures. The suffix `-23` asks for clang 23 in place of clang 22.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Target<'n>(pub &'n str);

impl Target<'_> {
    /// Those whose programs can be linked and run.
    pub const RUNNABLE: [Target<'static>; 5] =
        [Target("arm64"), Target("x86_64"), Target("i386"), Target("arm"), Target("thumb")];

    /// Its name without the compiler.
    pub fn base(&self) -> &str {
        self.0.trim_end_matches("-23")
    }

    /// A compiler for it, which records nothing of the machine that it runs on.
    pub fn compiler(&self) -> Run {
        let triple = match self.base() {
            "arm64" => "arm64-apple-macos11",
            "arm64e" => "arm64e-apple-macos11",
            "arm64_32" => "arm64_32-apple-watchos7",
            "x86_64" => "x86_64-apple-macos11",
            "i386" => "i386-apple-macos10.13 -static",
            "i386-pic" => "i386-apple-macos10.13",
            "arm" => "armv7-apple-ios9 -marm -static",
            "thumb" => "armv7-apple-ios9 -mthumb -static",
            "elf" => "x86_64-linux-gnu",
            "elf-arm64" => "aarch64-linux-gnu",
            "elf-big" => "aarch64_be-linux-gnu",
            "coff" => {
                "x86_64-windows-msvc -mno-incremental-linker-compatible -gno-codeview-command-line \
                -Xclang -object-file-name=/src/main.o"
            }
            "mingw" => "x86_64-w64-mingw32",
            "xcoff32" => "powerpc-ibm-aix7.2",
            "xcoff64" => "powerpc64-ibm-aix7.2",
            other => panic!("unknown target {other}"),
        };
        let program = if self.0.ends_with("-23") { tools::clang23() } else { "clang-22".into() };
        let quiet = "-O2 -w -fno-stack-protector -fno-ident -ffile-compilation-dir=/src -c";
        run(program).arg("-target").words(triple).words(quiet)
    }
}

/// A Mach-O linker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Linker {
    /// The ld64.lld of the Rust toolchain.
    RustLld,
    /// ld64.lld 22.
    Lld,
    /// ld64.lld of this version: 15, 16, 17 or 19.
    OlderLld(u8),
    /// Apple's.
    Ld64,
    /// `zig cc`.
    Zig,
}

impl Linker {
    /// Its name in the directives of fixtures.
    pub fn name(self) -> &'static str {
        match self {
            Self::RustLld | Self::Lld | Self::OlderLld(_) => "lld",
            Self::Ld64 => "ld64",
            Self::Zig => "zig",
        }
    }

    /// The program.
    pub fn program(self) -> PathBuf {
        match self {
            Self::RustLld => tools::rust_lld("ld64.lld"),
            Self::Lld => "ld64.lld-22".into(),
            Self::OlderLld(17) => tools::installed("lld17/bin/ld64.lld"),
            Self::OlderLld(version) => format!("ld64.lld-{version}").into(),
            Self::Ld64 => tools::ld64(),
            Self::Zig => tools::zig(),
        }
    }

    /// The targets that it can link.
    pub fn targets(self) -> &'static [Target<'static>] {
        &Target::RUNNABLE[..if self == Self::Ld64 { 5 } else { 2 }]
    }

    /// Its arguments up to the inputs. `flags` are spelled as for ld64.
    pub fn arguments(self, target: Target, flags: &str) -> Vec<OsString> {
        let text = match (self, target.base()) {
            (Self::Zig, arch) => {
                let flags: Vec<_> = flags.split_whitespace().map(|flag| format!("-Wl,{flag}")).collect();
                format!("cc -target {}-macos {}", arch.replace("arm64", "aarch64"), flags.join(" "))
            }
            (_, "i386") => format!("-arch i386 -static -e _main -platform_version macos 10.13 10.13 {flags}"),
            (_, "arm" | "thumb") => format!("-arch armv7 {STATIC_IOS} {flags}"),
            (_, arch) => format!("-arch {arch} {MACOS} {flags}"),
        };
        let system = text.contains(MACOS).then(|| repository("examples/shop/libSystem.tbd").into());
        text.split_whitespace().map(OsString::from).chain(system).collect()
    }
}
