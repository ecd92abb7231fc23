//! The command line of a compiler driver, as far as the link goes.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use probelink_files::path_of;

/// Flags of the compiler driver that take an operand and say nothing of inputs.
const SKIPPED: &str = "-I -D -U -x -isystem -iquote -idirafter -include -MF -MT -MQ -Xclang -mllvm -z -T";

/// The arguments as ld64 would get them, as far as inputs go.
pub(super) fn translate(words: &[OsString]) -> Vec<OsString> {
    let (mut translated, mut words) = (Vec::new(), words.iter().skip(1));
    let arch = |triple: &[u8]| {
        [
            "-arch".into(),
            String::from_utf8_lossy(triple).split('-').next().unwrap_or_default().replace("aarch64", "arm64").into(),
        ]
    };
    while let Some(word) = words.next() {
        match word.as_bytes() {
            b"-target" => translated.extend(words.next().into_iter().flat_map(|triple| arch(triple.as_bytes()))),
            b"-Xlinker" => translated.extend(words.next().cloned()),
            b"--sysroot" | b"-isysroot" => translated.push("-syslibroot".into()),
            b"-c" | b"-E" | b"-S" => translated.push("-r".into()),
            bytes if let Some(triple) = bytes.strip_prefix(b"--target=") => translated.extend(arch(triple)),
            bytes if let Some(root) = bytes.strip_prefix(b"--sysroot=") => {
                translated.extend(["-syslibroot".into(), path_of(root).into()])
            }
            bytes if let Some(list) = bytes.strip_prefix(b"-Wl,") => {
                translated.extend(list.split(|&byte| byte == b',').map(|part| path_of(part).into()))
            }
            [b'-', b'o', path @ ..] if !path.is_empty() => translated.extend(["-o".into(), path_of(path).into()]),
            _ if SKIPPED.split(' ').any(|flag| word == flag) => _ = words.next(),
            _ => translated.push(word.clone()),
        }
    }
    translated
}

/// The arguments without any `-x` for the linker, which hides the symbols of static and hidden functions.
pub(super) fn with_local_symbols(words: &[OsString]) -> Vec<OsString> {
    let mut kept: Vec<OsString> = Vec::new();
    for word in words {
        if let Some(list) = word.as_bytes().strip_prefix(b"-Wl,") {
            let parts: Vec<&[u8]> =
                list.split(|&byte| byte == b',').filter(|part| !matches!(*part, b"-x" | b"--discard-all")).collect();
            kept.extend((!parts.is_empty()).then(|| path_of(&[b"-Wl,", &parts.join(&b',')[..]].concat()).into()));
        } else if !(word == "-x" && kept.pop_if(|last| last == "-Xlinker").is_some()) {
            kept.push(word.clone());
        }
    }
    kept
}
