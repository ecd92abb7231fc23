//! The compiler of `probelink wrap`, and the one behind `probelink cc` and `probelink c++`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use probelink_driver::find_tool;
use probelink_files::{has_directory, is_self, os, program_file};

use crate::compiler::name::{CompilerName, is_launcher};
use crate::masquerade::{Kind, unmasked};
use crate::tool::{name_of, own_path, words_of_variable, zig_of_python};

#[derive(Clone, Copy)]
pub struct Language {
    variable: &'static str,
    clang: &'static str,
    zig_command: &'static str,
}

pub const C: Language = Language { variable: "PROBELINK_CC", clang: "clang", zig_command: "cc" };
pub const CXX: Language = Language { variable: "PROBELINK_CXX", clang: "clang++", zig_command: "c++" };

pub struct Compiler {
    /// What stands before the compiler.
    launchers: Vec<OsString>,
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

impl Compiler {
    /// That of a whole command.
    pub fn of(mut words: Vec<OsString>) -> Result<Self> {
        let launches = |[word, next]: &[OsString; 2]| is_launcher(word) && !next.as_encoded_bytes().starts_with(b"-");
        let count = words.array_windows().take_while(|pair| launches(pair)).count();
        let mut rest = words.split_off(count).into_iter();
        let program = unmasked(rest.next().context("no compiler is named")?)?.into();
        let launchers = words.into_iter().map(unmasked).collect::<Result<_>>()?;
        Ok(Self { launchers, program, arguments: rest.collect() })
    }

    pub fn find(language: Language) -> Result<Self> {
        let variable = language.variable;
        let words = match words_of_variable(variable) {
            Some(mut words) => {
                words[0] = locate(&words[0], variable)?.into();
                words
            }
            None => {
                let found = find_tool(language.clang).or_else(|| find_tool("zig")).or_else(zig_of_wheel);
                let missing =
                    || format!("neither {} nor zig is on the PATH; install one, or set {variable}", language.clang);
                vec![found.with_context(missing)?.into()]
            }
        };
        let mut compiler = Self::of(words)?;
        if compiler.is_zig() && !compiler.has_zig_subcommand() {
            compiler.arguments.insert(0, language.zig_command.into());
        }
        Ok(compiler)
    }

    pub fn is_zig(&self) -> bool {
        name_of(&self.program) == "zig"
    }

    pub fn has_zig_subcommand(&self) -> bool {
        self.arguments.first().is_some_and(|word| word == "cc" || word == "c++")
    }

    /// Whether it may add flags, or start some other compiler: it is a script, or its name is no compiler's.
    pub fn is_opaque(&self) -> bool {
        CompilerName::parse(&name_of(&self.program)).is_none()
            || which::which(&self.program).is_ok_and(|path| os::is_script(&path))
    }

    /// Whether its name is that of a compiler for Linux, or for a host whose programs are ELF.
    pub fn is_likely_for_elf(&self) -> bool {
        CompilerName::parse(&name_of(&self.program)).is_some_and(|name| {
            let is_for_elf = if name.target.is_empty() { os::PROGRAMS_ARE_ELF } else { name.target.contains("linux") };
            is_for_elf && name.driver != "clang-cl"
        })
    }

    /// With its launchers, and without its arguments.
    pub fn command(&self) -> Command {
        let Some((first, others)) = self.launchers.split_first() else { return self.command_for_question() };
        let mut command = Command::new(first);
        Kind::Compilers.hide_from(&mut command);
        command.args(others).arg(&self.program);
        command
    }

    /// Without its launchers too.
    pub fn command_for_question(&self) -> Command {
        let mut command = Command::new(&self.program);
        Kind::Compilers.hide_from(&mut command);
        command
    }
}

/// pip puts no zig on the PATH. It has put us beside its Python, or else that is the one on the PATH.
fn zig_of_wheel() -> Option<PathBuf> {
    let beside = own_path().ok()?.with_file_name(program_file("python"));
    [beside.as_os_str(), "python3".as_ref(), "python".as_ref()].into_iter().find_map(zig_of_python)
}

fn locate(name: &OsStr, variable: &str) -> Result<PathBuf> {
    if has_directory(name.as_ref()) {
        ensure!(!is_self(Path::new(name)), "{variable} names probelink itself, and must name a compiler");
        return Ok(name.into());
    }
    find_tool(name)
        .or_else(|| (name == "zig").then(zig_of_wheel)?)
        .with_context(|| format!("{variable} names {}, and the PATH has no such compiler", name.display()))
}
