//! The options that mean the same to GNU ld and to the linkers that follow it, for ELF and for MinGW.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use probelink_files::os;

use crate::command::arguments::Arguments;
use crate::command::elf_or_pe::{CommandLine, Plugin};
use crate::command::gnu_options::Read;
use crate::command::invocation::{InputName, Invocation, can_be_a_file};

const OUTPUT: &[&str] = &["o", "output"];
const SCRIPT: &[&str] = &["T", "script", "dT", "default-script", "c", "mri-script"];
const LAYOUT: &[&str] = &["N", "n", "omagic", "nmagic", "Tbss", "Tdata", "Ttext", "section-start", "oformat"];
const WITHOUT_IMAGE: &[&str] = &["r", "i", "Ur", "relocatable", "version", "help", "target-help"];
/// With these a linker prints its map, or adds to it, so it cannot write one for us alone.
const ABOUT_THE_MAP: &[&str] = &["M", "print-map", "Map", "cref"];
/// Their files are written, and not read.
const SIDE_FILES: &[&str] = &["Map", "dependency-file"];

fn text_of(operand: &OsStr) -> std::borrow::Cow<'_, str> {
    operand.to_string_lossy()
}

fn inputs(options: &Read) -> Vec<InputName> {
    let mut inputs = Vec::new();
    let mut is_static = false;
    for argument in &options.arguments {
        match (argument.name, argument.operand) {
            (b"", Some(path)) => inputs.push(InputName::File(path.into())),
            (b"l" | b"library", Some(name)) => inputs.push(InputName::Library { name: name.into(), is_static }),
            (b"Bstatic" | b"dn" | b"non_shared" | b"static", _) => is_static = true,
            (b"Bdynamic" | b"dy" | b"call_shared", _) => is_static = false,
            _ => {}
        }
    }
    inputs
}

fn reads_pipe(options: &Read) -> bool {
    let is_written = |name: &[u8]| OUTPUT.iter().chain(SIDE_FILES).any(|written| name == written.as_bytes());
    let of_options =
        options.arguments.iter().filter(|argument| !argument.name.is_empty() && !is_written(argument.name));
    of_options.filter_map(|argument| argument.operand).any(|operand| os::is_pipe(operand.as_ref()))
}

/// Whether the user's map, if there is one, is simply the file that `-Map` names, and can be a copy of ours.
fn has_plain_map(options: &Read) -> bool {
    // Linkers differ in what `-`, a directory and `%` stand for.
    let is_plain = |path: &OsStr| path != "-" && !Path::new(path).is_dir() && !path.as_encoded_bytes().contains(&b'%');
    match options.value(&["Map"]) {
        _ if options.has(&["M", "print-map"]) => false,
        Some(path) => is_plain(path),
        // The table of `--cref` is printed if there is no map to hold it.
        None => !options.has(&["cref"]),
    }
}

/// The user's words without the options of these names.
fn words_without(names: &[&str], options: &Read, words: &[OsString]) -> Vec<OsString> {
    let mut kept = Vec::new();
    for argument in &options.arguments {
        if !names.iter().any(|name| argument.name == name.as_bytes()) {
            kept.extend_from_slice(&words[argument.words.clone()]);
        }
    }
    kept
}

fn invocation(options: &Read, arguments: &Arguments, is_pe: bool) -> Invocation {
    let inputs = inputs(options);
    let output = options.value(OUTPUT);
    let is_question = inputs.is_empty() && output.is_none() && !options.has(SCRIPT);
    // A command that is cut fails, and must not take one of our arguments for its last operand.
    let makes_image = !options.is_cut && !options.has(WITHOUT_IMAGE) && !is_question;
    Invocation {
        output: output.unwrap_or(if is_pe { "a.exe" } else { "a.out" }.as_ref()).into(),
        names_output: output.is_some(),
        makes_image,
        inputs,
        library_directories: options.operands(&["L", "library-path"]).map(PathBuf::from).collect(),
        reads_pipe: reads_pipe(options),
        ..Invocation::new(arguments)
    }
}

/// `program` is the linker's name. `recorders` are its options that record the whole command, such as `reproduce`.
pub(crate) fn command_line(options: &Read, arguments: &Arguments, program: &str, recorders: &[&str]) -> CommandLine {
    let is_pe = match options.value(&["m"]).map(text_of) {
        Some(emulation) => !emulation.contains("elf") && emulation.contains("pe"),
        None => program.contains("mingw") || program.contains("cygwin"),
    };
    let plugin = |path: &OsStr| if text_of(path).contains("LLVM") { Plugin::Llvm } else { Plugin::Gcc };
    let has_plugin_option = |start| options.operands(&["plugin-opt"]).any(|option| text_of(option).starts_with(start));
    let has_muldefs = options.operands(&["z"]).any(|keyword| keyword == "muldefs");
    let is_about_pages =
        |keyword: &OsStr| ["separate-", "page-size"].iter().any(|part| text_of(keyword).contains(part));
    let mut line = CommandLine {
        invocation: invocation(options, arguments, is_pe),
        words: arguments.for_linker(),
        is_pe,
        map: options.value(&["Map"]).map(PathBuf::from),
        dependency_file: options.value(&["dependency-file"]).map(PathBuf::from),
        plugin: options.value(&["plugin"]).map(plugin),
        keeps_lto_objects: has_plugin_option("obj-path="),
        caches_lto_objects: has_plugin_option("cache-dir="),
        hides_symbols: options.has(&["s", "strip-all", "x", "discard-all", "retain-symbols-file"]),
        collects_garbage: options.switch("gc-sections") == Some(true),
        folds: options.value(&["icf"]).is_some_and(|mode| mode != "none"),
        has_script: options.has(SCRIPT),
        chooses_layout: options.has(SCRIPT) || options.has(LAYOUT) || options.operands(&["z"]).any(is_about_pages),
        symbol_definitions: options.operands(&["defsym"]).map(OsString::from).collect(),
        ignores_errors: options.has(&["noinhibit-exec"]),
        allows_duplicates: has_muldefs || options.has(&["allow-multiple-definition"]),
        ..CommandLine::default()
    };
    if options.value(&["pdb"]).is_some_and(OsStr::is_empty) {
        let path = line.invocation.output.with_extension("pdb");
        line.default_names.push(OsString::from_iter(["--pdb=".as_ref(), path.as_os_str()]));
    }

    // Some linkers fail if they cannot write a side file, and others only warn.
    let can_write_side_files = options.operands(SIDE_FILES).all(|path| can_be_a_file(path.as_ref()));
    if !has_plain_map(options) || !can_write_side_files || options.has(recorders) {
        line.invocation.needs_users_run = true;
        line.words = words_without(&[ABOUT_THE_MAP, SIDE_FILES, recorders].concat(), options, &arguments.words);
        line.map = None;
        line.dependency_file = None;
    }
    line
}

/// For a linker to which `-o -` is the standard output.
pub(crate) fn take_dash_for_standard_output(line: &mut CommandLine) {
    if line.invocation.output == *"-" {
        line.invocation.output = os::STANDARD_OUTPUT.into();
    }
}
