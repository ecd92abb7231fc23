//! The linker that the pass goes around: the compiler's own, unless that is for Mach-O and the host has none.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bstr::ByteSlice;
use probelink_driver::{find_tool, named_linker};
use probelink_files::{is_self, program_file};

use crate::compiler::plan::Plan;
use crate::shims::{Role, can_have_probes};
use crate::tool::name_of;

const LLD: &str = "ld64.lld";

pub struct Linker {
    pub program: PathBuf,
    /// What the compiler will call it.
    pub name: OsString,
    /// Whether it is our choice. If that is lld, clang must be told to pass lld's flags.
    pub is_replaced: bool,
}

/// Where no linker is for Mach-O, clang falls back on the system's.
fn is_for_elf(linker: &Path) -> bool {
    let says_gnu = || {
        let told = Command::new(linker).arg("--version").stdin(Stdio::null()).output();
        // One that cannot be run links nothing.
        told.map_or(true, |told| told.stdout.contains_str("GNU"))
    };
    !cfg!(target_vendor = "apple") && name_of(linker) == "ld" && says_gnu()
}

impl Linker {
    /// None if there is no link for the pass, or it has the pass already.
    pub fn of(plan: &Plan) -> Option<Self> {
        let of_compiler = Path::new(plan.link.first().filter(|_| can_have_probes(&plan.target))?);
        if which::which(of_compiler).is_ok_and(|path| is_self(&path)) {
            return None;
        }
        let name = of_compiler.file_name()?.to_owned();
        let replacement = match named_linker() {
            _ if !plan.is_for_apple() => None,
            Some(named) => Some(named.into()),
            None if is_for_elf(of_compiler) => {
                let beside_compiler = plan.tools.as_ref().map(|directory| directory.join(program_file(LLD)));
                Some(beside_compiler.filter(|path| path.exists()).or_else(|| find_tool(LLD)).unwrap_or(LLD.into()))
            }
            None => None,
        };
        match replacement {
            Some(program) => {
                let name = if name_of(&program).contains("lld") { LLD.into() } else { name };
                Some(Self { program, name, is_replaced: true })
            }
            // The compiler will report one that is missing.
            None => which::which(of_compiler).is_ok().then(|| Self {
                program: of_compiler.into(),
                name,
                is_replaced: false,
            }),
        }
    }

    pub fn needs_lld_flags(&self) -> bool {
        self.is_replaced && self.name == LLD
    }

    /// For some targets clang links through gcc.
    pub fn role(&self) -> Role {
        let is_compiler = name_of(&self.program).split('-').any(|part| ["gcc", "g++", "cc"].contains(&part));
        if is_compiler { Role::Compiler } else { Role::Linker }
    }

    /// The names by which the compiler may look for it. It may have found `TRIPLE-ld` in looking for `ld`.
    pub fn names(&self) -> Vec<OsString> {
        let text = self.name.to_string_lossy();
        let endings = text.match_indices('-').map(|(at, _)| &text[at + 1..]);
        let without_triple =
            endings.filter(|ending| ["ld", "lld", "gcc", "g++"].iter().any(|start| ending.starts_with(start)));
        [self.name.clone()].into_iter().chain(without_triple.map(OsString::from)).collect()
    }
}
