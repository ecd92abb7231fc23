//! What a compiler driver would do with some arguments, as it tells under `-###`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use probelink_files::path_of;

use crate::compiler::find::Compiler;
use crate::tool::name_of;

#[derive(Default)]
pub struct Plan {
    pub target: String,
    pub is_gcc: bool,
    /// Where clang looks first for its tools.
    pub tools: Option<PathBuf>,
    /// The linker and its arguments. It is empty if nothing is linked.
    pub link: Vec<OsString>,
}

/// Whether a step of the compiler's is its linker, and not its own code generator, the assembler, `lipo` or `dsymutil`.
fn is_link(words: &[OsString]) -> bool {
    const OTHERS: [&str; 9] = ["cc1", "cc1plus", "cc1obj", "as", "lipo", "dsymutil", "objcopy", "ar", "dwarfdump"];
    let [program, first, ..] = words else { return false };
    let name = name_of(program);
    !first.as_encoded_bytes().starts_with(b"-cc1") && !name.split('-').any(|part| OTHERS.contains(&part))
}

impl Plan {
    /// None if the compiler refuses the arguments.
    pub fn ask(compiler: &Compiler, arguments: &[OsString]) -> Result<Option<Self>> {
        let mut command = compiler.command();
        command.arg("-###").args(arguments).env("LC_ALL", "C").stdin(Stdio::null());
        let told = command.output().with_context(|| format!("cannot run {}", compiler.program.display()))?;
        let mut plan = Self::default();
        for line in told.stderr.split(|&byte| byte == b'\n') {
            if let Some(target) = line.strip_prefix(b"Target: ") {
                plan.target = String::from_utf8_lossy(target).into_owned();
            } else if let Some(directory) = line.strip_prefix(b"InstalledDir: ") {
                plan.tools = Some(path_of(directory).into());
            } else if line.starts_with(b"gcc version ") {
                plan.is_gcc = true;
            } else if line.starts_with(b" ") && plan.link.is_empty() {
                let words = shlex::bytes::Shlex::new(line).map(|word| path_of(&word).into());
                plan.link = Some(words.collect::<Vec<_>>()).filter(|words| is_link(words)).unwrap_or(plan.link);
            }
        }
        Ok((told.status.success() && !plan.target.is_empty()).then_some(plan))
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
