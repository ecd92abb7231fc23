//! The compiler behind `probelink cc` and `probelink c++`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use probelink_driver::find_tool;
use probelink_files::is_self;

use crate::tool::{name_of, words_of_variable};

#[derive(Clone, Copy)]
pub struct Language {
    pub variable: &'static str,
    clang: &'static str,
    zig_command: &'static str,
}

pub const C: Language = Language { variable: "PROBELINK_CC", clang: "clang", zig_command: "cc" };
pub const CXX: Language = Language { variable: "PROBELINK_CXX", clang: "clang++", zig_command: "c++" };

pub struct Compiler {
    pub program: PathBuf,
    /// What comes before the user's arguments.
    pub leading: Vec<OsString>,
}

impl Compiler {
    pub fn find(language: Language) -> Result<Self> {
        let variable = language.variable;
        let mut compiler = match words_of_variable(variable) {
            Some(mut words) => Self { program: locate(words.remove(0), variable)?, leading: words },
            None => {
                let found = find_tool(language.clang).or_else(|| find_tool("zig"));
                let missing =
                    || format!("neither {} nor zig is on the PATH; install one, or set {variable}", language.clang);
                Self { program: found.with_context(missing)?, leading: Vec::new() }
            }
        };
        if compiler.is_zig() && compiler.leading.first().is_none_or(|word| word != "cc" && word != "c++") {
            compiler.leading.insert(0, language.zig_command.into());
        }
        Ok(compiler)
    }

    pub fn is_zig(&self) -> bool {
        name_of(&self.program) == "zig"
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.leading);
        command
    }
}

fn locate(name: OsString, variable: &str) -> Result<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        ensure!(!is_self(Path::new(&name)), "{variable} names probelink itself, and must name a compiler");
        return Ok(name.into());
    }
    find_tool(&name).with_context(|| format!("{variable} names {}, and the PATH has no such compiler", name.display()))
}
