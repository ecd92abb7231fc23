//! The command line of GNU ld, gold, mold and ld.lld, and the part of `zig cc`'s that is for the linker.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use probelink_files::{Files, os, path_of};

use crate::arguments::Arguments;
use crate::compiler_command::CompilerCommand;
use crate::elf_pe::command_line::{CommandLine, LinkerKind, Plugin, Syntax, UserMap};
use crate::elf_pe::gnu_options::{Word, next_word};
use crate::elf_pe::script::Script;
use crate::invocation::InputName;

/// What is known only while the words are read.
#[derive(Default)]
struct Parser {
    line: CommandLine,
    output: Option<PathBuf>,
    /// The operands of `-T`.
    scripts: Vec<PathBuf>,
    has_default_pdb: bool,
    is_static: bool,
    is_shared: bool,
    makes_no_image: bool,
    has_reproducer: bool,
    prints_map: bool,
    has_cross_references: bool,
}

fn linker_named(name: &str) -> Option<LinkerKind> {
    let kinds =
        [("lld", LinkerKind::Lld), ("mold", LinkerKind::Mold), ("gold", LinkerKind::Gold), ("bfd", LinkerKind::GnuLd)];
    kinds.into_iter().find(|(part, _)| name.split(['.', '-', '/']).any(|word| word == *part)).map(|(_, kind)| kind)
}

/// `program` is the linker's path or name, if it has one.
pub(crate) fn parse(arguments: &Arguments, is_lld: bool, program: Option<&Path>) -> CommandLine {
    // `ld` is often a link to the real linker.
    let real = program.map(|path| path.canonicalize().unwrap_or(path.to_owned()));
    let name = real.as_deref().map_or(String::new(), os::program_name);
    let mut parser = Parser::default();
    parser.line.linker = if is_lld { Some(LinkerKind::Lld) } else { linker_named(&name) };
    parser.line.is_pe = name.contains("mingw") || name.contains("cygwin");
    let passed_on = parser.read(&arguments.words, !is_lld);
    let has_reproducer = parser.has_reproducer;
    let mut line = parser.finish();
    let is_unchanged = passed_on.len() == arguments.words.len();
    line.words = if is_unchanged { arguments.for_linker() } else { passed_on.into_iter().cloned().collect() };
    line.words_with_reproducer = has_reproducer.then(|| arguments.words.clone());
    line
}

pub(crate) fn parse_zig(arguments: &Arguments) -> CommandLine {
    let compiler = CompilerCommand::of_zig(&arguments.words);
    let mut parser = Parser::default();
    parser.line.is_pe = compiler.is_for_windows();
    parser.read(&compiler.linker_words, false);
    let mut line = parser.finish();
    line.syntax = Syntax::Zig;
    line.linker = Some(LinkerKind::Lld);
    line.words = arguments.for_linker();
    line.invocation.makes_image =
        compiler.links && (line.invocation.makes_image || !compiler.sources.is_empty() && !compiler.is_relocatable());
    // zig does so unasked when it optimises.
    line.collects_garbage = true;
    let makes_records = compiler.compiler_words.iter().any(|word| word == "-fpseudo-probe-for-profiling");
    line.has_sources_with_probes = !compiler.sources.is_empty() && (makes_records || !line.is_pe);
    line
}

impl Parser {
    /// Gives the words to pass on. A reproducer is made in a run of its own, and `-M` would override our `-Map`.
    fn read<'w>(&mut self, words: &'w [OsString], may_abbreviate: bool) -> Vec<&'w OsString> {
        let mut kept = Vec::new();
        let mut rest = words.iter();
        loop {
            let before = rest.as_slice();
            let Some(word) = next_word(&mut rest, may_abbreviate) else { return kept };
            if !matches!(word.name, b"reproduce" | b"M" | b"print-map") {
                kept.extend(&before[..before.len() - rest.len()]);
            }
            // The linker will refuse it, and must not take one of our arguments for the operand.
            self.makes_no_image |= word.is_cut;
            match word.operand {
                Some(operand) => self.take_with_operand(&word, operand),
                None => self.take_alone(word.name),
            }
        }
    }

    fn take_with_operand(&mut self, word: &Word, operand: &[u8]) {
        let line = &mut self.line;
        let path = path_of(operand).to_owned();
        let text = String::from_utf8_lossy(operand);
        match word.name {
            b"" => line.invocation.inputs.push(InputName::File(path)),
            b"T" | b"script" | b"dT" | b"default-script" => {
                line.may_define_symbols = true;
                self.scripts.push(path.clone());
                line.invocation.inputs.push(InputName::File(path));
            }
            b"l" | b"library" => {
                line.invocation.inputs.push(InputName::Library { name: path.into(), is_static: self.is_static })
            }
            b"o" | b"output" => self.output = Some(path),
            b"L" | b"library-path" => line.invocation.library_directories.push(path),
            b"sysroot" => line.sysroot = Some(path),
            b"m" => line.is_pe = !text.contains("elf") && text.contains("pe"),
            b"Map" if operand == b"-" => line.map = Some(UserMap::Printed),
            b"Map" => line.map = Some(UserMap::File(path)),
            b"dependency-file" => line.dependency_file = Some(path),
            b"pdb" => self.has_default_pdb = operand.is_empty(),
            b"fuse-ld" => line.linker = linker_named(&text),
            b"plugin" => line.plugin = Some(if text.contains("LLVM") { Plugin::Llvm } else { Plugin::Gcc }),
            b"plugin-opt" => {
                line.keeps_lto_objects |= text.starts_with("obj-path=");
                line.caches_lto_objects |= text.starts_with("cache-dir=");
            }
            b"reproduce" => self.has_reproducer = true,
            b"defsym" => line.may_define_symbols = true,
            b"icf" => line.folds = text != "none",
            b"retain-symbols-file" => line.hides_symbols = true,
            b"z" => line.allows_duplicates |= text == "muldefs",
            _ => {}
        }
    }

    fn take_alone(&mut self, name: &[u8]) {
        match name {
            b"r" | b"i" | b"Ur" | b"relocatable" => self.makes_no_image = true,
            b"Bstatic" | b"dn" | b"non_shared" | b"static" => self.is_static = true,
            b"Bdynamic" | b"dy" | b"call_shared" => self.is_static = false,
            b"shared" | b"dll" => self.is_shared = true,
            b"M" | b"print-map" => self.prints_map = true,
            b"cref" => self.has_cross_references = true,
            b"s" | b"strip-all" | b"x" | b"discard-all" => self.line.hides_symbols = true,
            b"gc-sections" => self.line.collects_garbage = true,
            b"lto-obj-path" => self.line.keeps_lto_objects = true,
            b"thinlto-cache-dir" => self.line.caches_lto_objects = true,
            b"no-gc-sections" => self.line.collects_garbage = false,
            b"allow-multiple-definition" => self.line.allows_duplicates = true,
            _ => {}
        }
    }

    /// The output that a script names. A file that cannot be read fails the link by itself.
    fn output_of_scripts(&self) -> Option<PathBuf> {
        let files = Files::default();
        self.line.invocation.inputs.iter().find_map(|input| {
            let InputName::File(name) = input else { return None };
            // GNU ld has opened its output by the time that it reads a script among its inputs.
            if self.line.linker != Some(LinkerKind::Lld) && !self.scripts.contains(name) {
                return None;
            }
            let in_directories = self.line.invocation.library_directories.iter().map(|directory| directory.join(name));
            let path = [name.clone()].into_iter().chain(in_directories).find(|path| path.is_file())?;
            Script::parse(files.map(&path).ok().filter(|bytes| Script::is_one(bytes))?).output
        })
    }

    fn finish(mut self) -> CommandLine {
        let is_lld = self.line.linker == Some(LinkerKind::Lld);
        let default = match self.line.is_pe {
            true if is_lld && self.is_shared => "a.dll",
            true => "a.exe",
            false => "a.out",
        };
        let has_inputs = !self.line.invocation.inputs.is_empty();
        self.line.invocation.makes_image = !self.makes_no_image && has_inputs;
        let output = match self.output.take() {
            Some(path) if is_lld && path == *"-" => os::STANDARD_OUTPUT.into(),
            Some(path) => path,
            None => self.output_of_scripts().unwrap_or(default.into()),
        };
        self.line.map = match self.line.map.take() {
            Some(UserMap::File(path)) if !is_lld => Some(UserMap::File(gnu_map_path(path, &output))),
            _ if self.prints_map && is_lld => Some(UserMap::Printed),
            None if self.prints_map => Some(UserMap::Printed),
            None if self.has_cross_references => Some(UserMap::CrossReferences),
            map => map,
        };
        if self.has_default_pdb {
            self.line
                .default_names
                .push(OsString::from_iter(["--pdb=".as_ref(), output.with_extension("pdb").as_os_str()]));
        }
        self.line.invocation.output = output;
        self.line
    }
}

/// GNU ld names a map after the output if it is given a directory, or a path with `%`.
fn gnu_map_path(given: PathBuf, output: &Path) -> PathBuf {
    let bytes = given.as_os_str().as_encoded_bytes();
    match (bytes.iter().position(|&byte| byte == b'%'), output.file_name()) {
        (Some(at), _) => {
            let ending = if at + 1 == bytes.len() { b".map" } else { &bytes[at + 1..] };
            path_of(&[&bytes[..at], output.as_os_str().as_encoded_bytes(), ending].concat()).into()
        }
        (None, Some(name)) if given.is_dir() => given.join(name).with_added_extension("map"),
        _ => given,
    }
}
