//! What ld.lld, lld-link and ld64.lld have in common. They are one program, which goes by its name or by `-flavor`.

use std::ffi::OsString;

use memchr::memmem;
use probelink_files::path_of;

use crate::command::arguments::{Quoting, ResponseFiles};
use crate::inputs::lists::InputList;
use crate::linkers::interface::ElfOrPeHabits;

/// What the linker for PE does, whether it is started as lld-link or as ld.lld for MinGW.
pub(super) const PE_HABITS: ElfOrPeHabits = ElfOrPeHabits {
    keeps_code_of_notes: false,
    drops_records_with_code: true,
    loses_live_records: false,
    can_keep_unique: false,
    folds_into_unique: false,
    can_turn_off_folding: false,
    always_lists_inputs: false,
    map_lists_locals: true,
    map_lists_weak_symbols: true,
    map_lacks_probe_sections: false,
    map_lacks_archives: true,
};

/// The operand of `-flavor`, which counts only as the first argument.
pub(super) fn flavor(arguments: &[OsString]) -> Option<&str> {
    match arguments {
        [flag, flavor, ..] if flag == "-flavor" => flavor.to_str(),
        _ => None,
    }
}

/// What `--rsp-quoting` asks for. It counts only on the command line itself.
fn asked_quoting(given: &[OsString]) -> Option<Quoting> {
    let mut asked = None;
    for (index, word) in given.iter().enumerate() {
        let rest = word.to_str().and_then(|word| word.trim_start_matches('-').strip_prefix("rsp-quoting"));
        let operand = rest.and_then(|rest| rest.strip_prefix('=').or_else(|| given.get(index + 1)?.to_str()));
        match operand {
            Some("windows") => asked = Some(Quoting::Windows),
            Some("posix") => asked = Some(Quoting::Gnu),
            _ => {}
        }
    }
    asked
}

pub(super) fn response_files(given: &[OsString], usual: Quoting, may_be_utf16: bool) -> ResponseFiles {
    let asked = asked_quoting(given);
    let flag_for = |quoting| if quoting == Quoting::Gnu { "--rsp-quoting=posix" } else { "--rsp-quoting=windows" };
    ResponseFiles {
        quoting: asked.unwrap_or(usual),
        may_be_utf16,
        leading_words: if flavor(given).is_some() { 2 } else { 0 },
        quoting_flag: asked.map(flag_for),
    }
}

/// Whether this is the version of lld for Mach-O or PE, which does not claim to be compatible with GNU linkers.
pub(super) fn is_plain_version(printed: &str) -> bool {
    printed.contains("LLD ") && !printed.contains("GNU")
}

/// The files that the linker for PE logs under `/verbose`, which is its only list of them.
pub(super) fn files_in_log(log: &[u8]) -> InputList {
    const READING: &[u8] = b": Reading ";
    let mut list = InputList::default();
    for line in log.split(|&byte| byte == b'\n') {
        if let Some(at) = memmem::find(line, READING) {
            list.files.push(path_of(line[at + READING.len()..].trim_ascii_end()).into());
        }
    }
    list
}
