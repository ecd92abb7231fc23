//! The compiler of `probelink wrap`, and the one behind `probelink cc` and `probelink c++`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use probelink_driver::find_tool;
use probelink_files::is_self;

use crate::tool::{name_of, words_of_variable};

#[derive(Clone, Copy)]
pub struct Language {
    variable: &'static str,
    clang: &'static str,
    zig_command: &'static str,
}

pub const C: Language = Language { variable: "PROBELINK_CC", clang: "clang", zig_command: "cc" };
pub const CXX: Language = Language { variable: "PROBELINK_CXX", clang: "clang++", zig_command: "c++" };

/// Programs that take a compiler as their first argument.
const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "icecc", "buildcache"];

pub struct Compiler {
    /// What stands before the compiler.
    launchers: Vec<OsString>,
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

impl Compiler {
    /// That of a whole command.
    pub fn of(mut words: Vec<OsString>) -> Result<Self> {
        let is_launcher = |[word, next]: &[OsString; 2]| {
            LAUNCHERS.contains(&&*name_of(word)) && !next.as_encoded_bytes().starts_with(b"-")
        };
        let count = words.array_windows().take_while(|pair| is_launcher(pair)).count();
        let mut rest = words.split_off(count).into_iter();
        let program = rest.next().context("no compiler is named")?.into();
        Ok(Self { launchers: words, program, arguments: rest.collect() })
    }

    pub fn find(language: Language) -> Result<Self> {
        let variable = language.variable;
        let words = match words_of_variable(variable) {
            Some(mut words) => {
                words[0] = locate(&words[0], variable)?.into();
                words
            }
            None => {
                let found = find_tool(language.clang).or_else(|| find_tool("zig"));
                let missing =
                    || format!("neither {} nor zig is on the PATH; install one, or set {variable}", language.clang);
                vec![found.with_context(missing)?.into()]
            }
        };
        let mut compiler = Self::of(words)?;
        if compiler.is_zig() && compiler.arguments.first().is_none_or(|word| word != "cc" && word != "c++") {
            compiler.arguments.insert(0, language.zig_command.into());
        }
        Ok(compiler)
    }

    pub fn is_zig(&self) -> bool {
        name_of(&self.program) == "zig"
    }

    /// Whether clang itself reads the arguments, and no launcher or script before it.
    pub fn is_plain_clang(&self) -> bool {
        let file = which::which(&self.program).ok().and_then(|path| path.canonicalize().ok());
        let is_clang =
            |name: String| name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-' || c == '.') == "clang";
        self.launchers.is_empty() && file.map(name_of).is_some_and(is_clang)
    }

    /// With its launchers, and without its arguments.
    pub fn command(&self) -> Command {
        let Some((first, others)) = self.launchers.split_first() else { return Command::new(&self.program) };
        let mut command = Command::new(first);
        command.args(others).arg(&self.program);
        command
    }
}

fn locate(name: &OsStr, variable: &str) -> Result<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        ensure!(!is_self(Path::new(name)), "{variable} names probelink itself, and must name a compiler");
        return Ok(name.into());
    }
    find_tool(name).with_context(|| format!("{variable} names {}, and the PATH has no such compiler", name.display()))
}
