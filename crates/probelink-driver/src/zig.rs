//! The command line of `zig cc`, which is that of a compiler driver, as far as the link goes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use probelink_files::path_of;

/// Flags for the compiler whose operand is the next word.
const FOR_COMPILER: &str = "-I -D -U -isystem -iquote -idirafter -iframework -include -imacros -Xclang -Xpreprocessor \
    -Xassembler -mllvm --param";
/// Flags that the linker gets too, whose operand is the next word.
const FOR_LINKER: &str = "-o -L -l -F -z -T -e -u -framework -weak_framework -needed_framework -weak_library -rpath \
    -install_name -undefined -current_version -compatibility_version -headerpad -pagezero_size -exported_symbols_list";
/// With these, nothing is linked.
const NOT_LINKING: &str = "-c -E -S -M -MM -r -fsyntax-only -### --version --help -dumpversion -dumpmachine";
const SOURCE_ENDINGS: &str = "c C cc cpp cxx c++ m M mm s S i ii ll";

fn is_in(list: &str, word: &OsStr) -> bool {
    list.split_whitespace().any(|known| word == known)
}

/// A file that zig compiles before it links.
pub(crate) struct Source {
    pub path: OsString,
    /// The last `-x` before it.
    pub language: Option<OsString>,
}

#[derive(Default)]
pub(crate) struct Command {
    pub links: bool,
    pub target: Option<String>,
    pub sysroot: Option<OsString>,
    pub sources: Vec<Source>,
    /// The subcommand, and the flags with which zig compiles the sources.
    pub compiler_words: Vec<OsString>,
    /// The inputs and flags as a linker would get them, without the sources.
    pub linker_words: Vec<OsString>,
}

impl Command {
    pub fn parse(words: &[OsString]) -> Self {
        let mut command = Self::default();
        let mut words = words.iter();
        let subcommand = words.next();
        command.links = subcommand.is_some_and(|word| word == "cc" || word == "c++");
        command.compiler_words.extend(subcommand.cloned());
        let mut language = None;
        while let Some(word) = words.next() {
            match word.as_bytes() {
                b"-x" => language = words.next().filter(|name| *name != "none").cloned(),
                b"-Xlinker" => command.linker_words.extend(words.next().cloned()),
                b"-MF" | b"-MT" | b"-MQ" | b"-MJ" => _ = words.next(),
                b"-MD" | b"-MMD" | b"-MP" => {}
                b"-target" | b"--sysroot" | b"-isysroot" => {
                    command.take_setting(word.as_bytes(), words.next().map(AsRef::as_ref))
                }
                bytes if let Some(triple) = bytes.strip_prefix(b"--target=") => {
                    command.take_setting(b"-target", Some(OsStr::from_bytes(triple)))
                }
                bytes if let Some(root) = bytes.strip_prefix(b"--sysroot=") => {
                    command.take_setting(b"--sysroot", Some(OsStr::from_bytes(root)))
                }
                bytes if let Some(list) = bytes.strip_prefix(b"-Wl,") => {
                    command.linker_words.extend(list.split(|&byte| byte == b',').map(|part| path_of(part).into()))
                }
                _ if is_in(FOR_COMPILER, word) => {
                    command.compiler_words.extend([word].into_iter().chain(words.next()).cloned())
                }
                _ if is_in(FOR_LINKER, word) => {
                    command.linker_words.extend([word].into_iter().chain(words.next()).cloned())
                }
                _ if is_in(NOT_LINKING, word) => command.links = false,
                [b'-', b'o', path @ ..] => command.linker_words.extend(["-o".into(), path_of(path).into()]),
                [b'-', b'l' | b'L', ..] | b"-shared" | b"-dynamiclib" | b"-static" | b"-s" => {
                    command.linker_words.push(word.clone())
                }
                [b'-', b'F', ..] => {
                    command.linker_words.push(word.clone());
                    command.compiler_words.push(word.clone());
                }
                [b'-', b'x', name @ ..] => language = Some(path_of(name).into()).filter(|name| name != "none"),
                [b'-', _, ..] => command.compiler_words.push(word.clone()),
                _ if language.is_some()
                    || Path::new(word).extension().is_some_and(|ending| is_in(SOURCE_ENDINGS, ending)) =>
                {
                    command.sources.push(Source { path: word.clone(), language: language.clone() })
                }
                _ => command.linker_words.push(word.clone()),
            }
        }
        command
    }

    fn take_setting(&mut self, flag: &[u8], value: Option<&OsStr>) {
        let Some(value) = value else { return };
        self.compiler_words.extend([OsStr::from_bytes(flag).into(), value.into()]);
        if flag == b"-target" {
            self.target = Some(value.to_string_lossy().into_owned());
        } else {
            self.sysroot = Some(value.into());
        }
    }

    /// Whether the target's images are Mach-O.
    pub fn is_for_apple(&self) -> bool {
        const SYSTEMS: [&str; 7] = ["macos", "darwin", "ios", "tvos", "watchos", "visionos", "driverkit"];
        match self.target.as_deref() {
            Some(target) if !target.contains("native") => SYSTEMS.iter().any(|system| target.contains(system)),
            Some(target) if target.contains("macos") => true,
            _ => cfg!(target_vendor = "apple"),
        }
    }

    /// The target's processor, as ld64's `-arch` spells it.
    pub fn arch(&self) -> Option<String> {
        Some(self.target.as_deref()?.split('-').next()?.replace("aarch64", "arm64"))
    }
}

/// The arguments without those that hide the symbols of static and hidden functions.
pub(crate) fn with_local_symbols(words: &[OsString]) -> Vec<OsString> {
    let hides = |flag: &[u8]| matches!(flag, b"-x" | b"--discard-all");
    let mut kept: Vec<OsString> = Vec::new();
    for word in words {
        if let Some(list) = word.as_bytes().strip_prefix(b"-Wl,") {
            let parts: Vec<&[u8]> = list.split(|&byte| byte == b',').filter(|part| !hides(part)).collect();
            if !parts.is_empty() {
                kept.push(path_of(&[b"-Wl,", &parts.join(&b',')[..]].concat()).into());
            }
        } else if hides(word.as_bytes()) && kept.last().is_some_and(|last| last == "-Xlinker") {
            kept.pop();
        } else {
            kept.push(word.clone());
        }
    }
    kept
}
