//! What a compiler driver would do with some arguments, as it tells under `-###`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use probelink_files::path_of;

use crate::tool::name_of;

#[derive(Default)]
pub struct Plan {
    pub target: String,
    pub is_gcc: bool,
    /// Where clang looks first for its tools.
    pub tools: Option<PathBuf>,
    /// Whether a configuration file adds arguments.
    pub is_configured: bool,
    /// Whether its clang is the one inside zig.
    pub is_zig: bool,
    /// The linker and its arguments. It is empty if nothing is linked.
    pub link: Vec<OsString>,
}

/// The link among gcc's steps, without the program of any `-wrapper` before it.
fn link_of_gcc(step: &[OsString]) -> Option<&[OsString]> {
    let is_linker = |(index, word): (usize, &OsString)| {
        let is_program = index == 0 || Path::new(word).is_absolute() && step[index - 1] != "-o";
        is_program && ["collect2", "ld"].contains(&&*name_of(word))
    };
    step.iter().enumerate().position(is_linker).map(|start| &step[start..])
}

/// A step of clang's is its link unless it is its own code generator, the assembler, `lipo`, `dsymutil` or their like.
fn link_of_clang(step: &[OsString]) -> Option<Vec<OsString>> {
    const OTHERS: [&str; 8] = ["as", "lipo", "dsymutil", "objcopy", "ar", "dwarfdump", "offload", "ifs"];
    let [program, first, ..] = step else { return None };
    if first.as_encoded_bytes().starts_with(b"-cc1") || name_of(program).split('-').any(|part| OTHERS.contains(&part)) {
        return None;
    }
    let mut link = step.to_vec();
    // With offloading, another of clang's programs starts the linker.
    if let Some(linker) = step.iter().find_map(|word| word.as_encoded_bytes().strip_prefix(b"--linker-path=")) {
        link[0] = path_of(linker).into();
    }
    Some(link)
}

fn is_step_of_zig(step: &[OsString]) -> bool {
    matches!(step, [program, first, ..] if first == "-cc1" && name_of(program).rsplit('-').next() == Some("zig"))
}

/// A compiler's `arguments`, with more flags before and after its own.
pub fn with_flags(arguments: &[OsString], leading: &[OsString], trailing: &[OsString]) -> Vec<OsString> {
    // What follows these is for the linker, or is an input.
    let end =
        arguments.iter().position(|word| word == "--" || word == "/link" || word == "-link").unwrap_or(arguments.len());
    // After `env` or `xcrun`, the first words are still to name the compiler.
    let start =
        arguments[..end].iter().position(|word| matches!(word.as_encoded_bytes(), [b'-' | b'@', ..])).unwrap_or(end);
    [&arguments[..start], leading, &arguments[start..end], trailing, &arguments[end..]].concat()
}

impl Plan {
    /// `command` is the compiler. None if it refuses the arguments, or does not tell.
    pub fn ask(mut command: Command, arguments: &[OsString]) -> Result<Option<Self>> {
        command.env("LC_ALL", "C").stdin(Stdio::null());
        command.args(with_flags(arguments, &["-###".into()], &[]));
        let told = command.output().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let mut plan = Self::default();
        for line in told.stderr.lines() {
            if let Some(target) = line.strip_prefix(b"Target: ") {
                plan.target = String::from_utf8_lossy(target).into_owned();
            } else if let Some(directory) = line.strip_prefix(b"InstalledDir: ") {
                plan.tools = Some(path_of(directory).into());
            } else if line.starts_with(b"Configuration file: ") {
                plan.is_configured = true;
            } else if line.starts_with(b"gcc version ") {
                plan.is_gcc = true;
            } else if line.starts_with(b" ") {
                let step: Vec<OsString> = shlex::bytes::Shlex::new(line).map(|word| path_of(&word).into()).collect();
                plan.is_zig |= is_step_of_zig(&step);
                let link = if plan.is_gcc { link_of_gcc(&step).map(<[_]>::to_vec) } else { link_of_clang(&step) };
                plan.link = link.unwrap_or(plan.link);
            }
        }
        Ok((told.status.success() && !plan.target.is_empty()).then_some(plan))
    }

    /// The target of `command`, if that is a script around `zig cc`. Asked about a link, zig would link, and tell nothing.
    pub fn target_of_zig(command: Command) -> Result<Option<String>> {
        let plan = Self::ask(command, &["-E", "-xc", "-"].map(OsString::from))?;
        Ok(plan.filter(|plan| plan.is_zig).map(|plan| plan.target))
    }

    /// What lld-link or link.exe is to write. The arguments of their compilers have many ways to name it.
    pub fn output_for_windows(&self) -> Option<&Path> {
        self.link.iter().rev().find_map(|word| word.as_encoded_bytes().strip_prefix(b"-out:")).map(path_of)
    }

    pub fn is_for_apple(&self) -> bool {
        self.target.contains("-apple-")
    }

    fn operands_of(&self, flag: &str) -> impl Iterator<Item = &Path> {
        self.link.array_windows().filter(move |[word, _]| word == flag).map(|[_, operand]| Path::new(operand))
    }

    /// Whether the link needs macOS's system library, and has nowhere to find it.
    pub fn lacks_sdk(&self) -> bool {
        let joined = self.link.iter().filter_map(|word| word.as_encoded_bytes().strip_prefix(b"-L"));
        let named = joined.map(path_of).chain(self.operands_of("-L"));
        let of_roots = self.operands_of("-syslibroot").chain([Path::new("/")]).map(|root| root.join("usr/lib"));
        let has_library = |directory: PathBuf| {
            ["tbd", "dylib"].iter().any(|end| directory.join("libSystem").with_extension(end).exists())
        };
        self.link.iter().any(|word| word == "-lSystem") && !named.map(PathBuf::from).chain(of_roots).any(has_library)
    }
}
