//! The command line of a compiler driver, such as clang or `zig cc`, as far as the link goes.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use probelink_files::os::{is_pipe, os_string_of};
use probelink_files::path_of;

/// Flags for the compiler whose operand is the next word, as that of `-Xclang` and its like is too.
const FOR_COMPILER: &str = "-B -D -G -I -U --analyzer-output --param -arch -arcmt-migrate-report-output -b -cxx-isystem \
    -darwin-target-variant -darwin-target-variant-triple -dependency-dot -dependency-file -dsym-dir -dumpdir \
    -fexperimental-openacc-macro-override -fmodules-user-build-path -hlsl-entry -iapinotes-modules -idirafter \
    -iframework -iframeworkwithsysroot -imacros -include -include-pch -iprefix -iquote -isystem -isystem-after \
    -ivfsoverlay -iwithprefix -iwithprefixbefore -iwithsysroot -meabi -mllvm -mmlir -module-dependency-dir \
    -mthread-model -serialize-diagnostics -stdlib++-isystem -vfsoverlay -working-directory";
/// Flags that the linker gets too, whose operand is the next word.
const FOR_LINKER: &str = "-o -L -l -F -z -T -e -u -framework -weak_framework -needed_framework -weak_library -rpath \
    -install_name -undefined -current_version -compatibility_version -headerpad -pagezero_size -exported_symbols_list";
/// With these, nothing is linked.
const NOT_LINKING: &str = "-c -E -S -M -MM -fsyntax-only -### --version --help -dumpversion -dumpmachine \
    /c -fdriver-only";
const SOURCE_ENDINGS: &str = "c C cc cpp cxx c++ m M mm s S i ii ll";

fn is_in(list: &str, word: &OsStr) -> bool {
    list.split_whitespace().any(|known| word == known)
}

/// A file that is compiled before it links.
pub(crate) struct Source {
    pub path: OsString,
    /// The last `-x` before it.
    pub language: Option<OsString>,
}

impl Source {
    pub fn is_pipe(&self) -> bool {
        self.path == "-" || is_pipe(self.path.as_ref())
    }
}

/// A compiler's arguments, sorted by what they are for. It serves probelink's own programs, and is not released API.
#[derive(Default)]
pub struct CompilerCommand {
    /// False if a flag stops the compiler before the link.
    pub links: bool,
    pub(crate) target: Option<String>,
    pub(crate) sysroot: Option<OsString>,
    pub(crate) sources: Vec<Source>,
    /// The flags with which the sources are compiled.
    pub(crate) compiler_words: Vec<OsString>,
    /// The inputs and flags as a linker would get them, without the sources.
    pub(crate) linker_words: Vec<OsString>,
}

impl CompilerCommand {
    /// Reads the arguments, without the compiler's name.
    pub fn parse(words: &[OsString]) -> Self {
        let mut command = Self { links: true, ..Self::default() };
        let mut words = words.iter();
        let mut language = None;
        while let Some(word) = words.next() {
            match word.as_encoded_bytes() {
                b"-x" => language = words.next().filter(|name| *name != "none").cloned(),
                b"/link" | b"-link" => command.linker_words.extend(words.by_ref().cloned()),
                b"-Xlinker" => command.linker_words.extend(words.next().cloned()),
                b"-MF" | b"-MT" | b"-MQ" | b"-MJ" => _ = words.next(),
                b"-MD" | b"-MMD" | b"-MP" => {}
                b"-target" | b"--sysroot" | b"-isysroot" => {
                    command.take_setting(word.as_encoded_bytes(), words.next().map(AsRef::as_ref))
                }
                bytes if let Some(triple) = bytes.strip_prefix(b"--target=") => {
                    command.take_setting(b"-target", Some(path_of(triple).as_os_str()))
                }
                bytes if let Some(root) = bytes.strip_prefix(b"--sysroot=") => {
                    command.take_setting(b"--sysroot", Some(path_of(root).as_os_str()))
                }
                bytes if let Some(list) = bytes.strip_prefix(b"-Wl,") => {
                    command.linker_words.extend(list.split(|&byte| byte == b',').map(|part| path_of(part).into()))
                }
                bytes
                    if is_in(FOR_COMPILER, word)
                        || bytes.starts_with(b"-X") && !bytes.contains(&b'=') && bytes.len() > 2 =>
                {
                    command.compiler_words.extend([word].into_iter().chain(words.next()).cloned())
                }
                _ if is_in(FOR_LINKER, word) => {
                    command.linker_words.extend([word].into_iter().chain(words.next()).cloned())
                }
                _ if is_in(NOT_LINKING, word) => command.links = false,
                [b'-', b'o', path @ ..] => command.linker_words.extend(["-o".into(), path_of(path).into()]),
                [b'-', b'l' | b'L', ..] | b"-shared" | b"-dynamiclib" | b"-static" | b"-s" | b"-r" => {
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
        self.compiler_words.extend([os_string_of(flag), value.into()]);
        if flag == b"-target" {
            self.target = Some(value.to_string_lossy().into_owned());
        } else {
            self.sysroot = Some(value.into());
        }
    }

    /// Whether the target's images are Mach-O.
    pub(crate) fn is_for_apple(&self) -> bool {
        const SYSTEMS: [&str; 7] = ["macos", "darwin", "ios", "tvos", "watchos", "visionos", "driverkit"];
        match self.target.as_deref() {
            Some(target) if !target.contains("native") => SYSTEMS.iter().any(|system| target.contains(system)),
            Some(target) if target.contains("macos") => true,
            _ => cfg!(target_vendor = "apple"),
        }
    }

    /// Whether a source comes from the standard input or a pipe, which can be read only once.
    pub(crate) fn reads_pipe(&self) -> bool {
        self.sources.iter().any(Source::is_pipe)
    }

    pub(crate) fn makes_pseudo_probes(&self) -> bool {
        self.compiler_words.iter().any(|word| word == "-fpseudo-probe-for-profiling")
    }

    pub(crate) fn is_relocatable(&self) -> bool {
        self.linker_words.iter().any(|word| word == "-r")
    }

    pub(crate) fn is_for_windows(&self) -> bool {
        self.target.as_deref().map_or(cfg!(windows), |target| target.contains("windows"))
    }

    /// The target's architecture, as ld64's `-arch` spells it.
    pub(crate) fn arch(&self) -> Option<String> {
        Some(self.target.as_deref()?.split('-').next()?.replace("aarch64", "arm64"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<OsString> {
        text.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn sorts_the_words_of_a_link() {
        let command = CompilerCommand::parse(&words("-O2 -I -c a.c -Xlinker -S b.o -Wl,-x,-v -o -E --target=t"));
        assert!(command.links);
        assert_eq!(command.compiler_words, words("-O2 -I -c -target t"));
        assert_eq!(command.linker_words, words("-S b.o -x -v -o -E"));
        assert_eq!(Vec::from_iter(command.sources.into_iter().map(|source| source.path)), words("a.c"));
        assert!(!CompilerCommand::parse(&words("a.c -S")).links);
    }
}
