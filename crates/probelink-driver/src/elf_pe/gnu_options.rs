//! The options of GNU ld and the linkers that follow it, for ELF and for MinGW.
//!
//! A long option may have one dash or two, and its operand after `=` or as the next word. GNU ld also takes any start
//! of its name. A word with one dash that is no long option is a letter, with its operand joined or apart.

use std::ffi::OsString;

const LETTERS_WITH_OPERAND: &[u8] = b"aAbcefFGhIlLmoOPRTuyYz";

/// Long options whose operand may be the next word.
const WITH_OPERAND: &str = "Map Tbss Tdata Tldata-segment Trodata-segment Ttext Ttext-segment Xlink android-memtag-mode \
    architecture assert audit auxiliary base-file base_file call-graph-ordering-file compress-debug-sections \
    compress-sections ctf-share-types dT default-script defsym delayload depaudit dependency-file dependent-load-flag \
    dll-search-prefix dynamic-linker dynamic-list entry error-handling-script error-limit exclude-libs \
    exclude-modules-for-implib exclude-symbols export-dynamic-symbol export-dynamic-symbol-list file-alignment filter \
    fini flavor flto-partition format fuse-ld gpsize hash-size hash-style heap icf ignore-unresolved-symbol image-base in-implib init irpgo-profile \
    just-symbols keep-unique library library-path load-pass-plugin lto-known-safe-vtables major-image-version \
    major-os-version major-subsystem-version max-cache-size minor-image-version minor-os-version \
    minor-subsystem-version mllvm mri-script oformat opt-remarks-filename opt-remarks-format \
    opt-remarks-hotness-threshold opt-remarks-passes orphan-handling out-implib output output-def pack-dyn-relocs pdb plugin plugin-opt \
    print-symbol-order remap-inputs remap-inputs-file reproduce require-defined retain-symbols-file rpath rpath-link \
    rsp-quoting script section-alignment section-start shuffle-sections soname sort-section spare-dynamic-tags \
    split-stack-adjust-size stack subsystem symbol-ordering-file sysroot target2 task-link thinlto-cache-policy \
    thinlto-distributor-arg thinlto-remote-compiler-arg thinlto-remote-compiler-prepend-arg threads \
    time-trace-granularity trace-symbol undefined undefined-glob unresolved-symbols version-exports-section \
    version-script warn-backrefs-exclude why-live wrap";

/// Long options without an operand that matter here, or that are the start of one with an operand.
const WITHOUT_OPERAND: &str = "Bdynamic Bstatic Ur allow-multiple-definition call_shared cref discard-all dll dn dy \
    export-dynamic flto gc-sections help no-gc-sections non_shared omagic print-map relocatable static strip-all time-trace trace version";

/// With one dash, these are `-o` or `-l` and a name.
fn needs_two_dashes(name: &str) -> bool {
    name.starts_with('l') || name.starts_with('o') && !matches!(name, "orphan-handling" | "out-implib" | "output-def")
}

/// The whole name of the long option that is spelled so, and whether it takes an operand.
fn long_option(spelled: &[u8], dashes: usize, may_abbreviate: bool) -> Option<(&'static str, bool)> {
    let spelled = str::from_utf8(spelled).ok().filter(|spelled| spelled.len() > 1)?;
    let of = |list: &'static str, has_operand| list.split_whitespace().map(move |name| (name, has_operand));
    let all = || {
        of(WITHOUT_OPERAND, false)
            .chain(of(WITH_OPERAND, true))
            .filter(|&(name, _)| dashes == 2 || !needs_two_dashes(name))
    };
    let exact = all().find(|&(name, _)| name == spelled);
    exact.or_else(|| all().find(|(name, _)| may_abbreviate && name.starts_with(spelled)))
}

/// An option under its long name or its letter, with its operand; or an input, which has no name.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Word<'w> {
    pub name: &'w [u8],
    pub operand: Option<&'w [u8]>,
    /// Whether the arguments end where its operand should be.
    pub is_cut: bool,
}

impl<'w> Word<'w> {
    fn alone(name: &'w [u8]) -> Self {
        Self { name, operand: None, is_cut: false }
    }

    fn with(name: &'w [u8], operand: Option<&'w [u8]>) -> Self {
        Self { name, operand, is_cut: operand.is_none() }
    }
}

pub(super) fn next_word<'w>(words: &mut std::slice::Iter<'w, OsString>, may_abbreviate: bool) -> Option<Word<'w>> {
    let word = words.next()?.as_encoded_bytes();
    let dashes = word.iter().take(2).take_while(|&&byte| byte == b'-').count();
    let body = &word[dashes..];
    if dashes == 0 || body.is_empty() {
        return Some(Word::with(b"", Some(word)));
    }
    let mut parts = body.splitn(2, |&byte| byte == b'=');
    let spelled = parts.next()?;
    let mut next = || words.next().map(|word| word.as_encoded_bytes());
    Some(match long_option(spelled, dashes, may_abbreviate) {
        Some((name, true)) => Word::with(name.as_bytes(), parts.next().or_else(next)),
        Some((name, false)) => Word::alone(name.as_bytes()),
        None if dashes == 2 || !LETTERS_WITH_OPERAND.contains(&body[0]) => Word::alone(spelled),
        None if body.len() == 1 => Word::with(body, next()),
        None => Word::with(&body[..1], Some(&body[1..])),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn takes_next_word(flag: &str, is_gnu_ld: bool) -> bool {
        let words = [flag, "next"].map(OsString::from);
        next_word(&mut words.iter(), is_gnu_ld).unwrap().operand == Some(b"next")
    }

    /// The linker itself is the judge: an option takes the next word if the linker refuses it without one.
    #[test]
    #[ignore = "needs reference tools"]
    fn the_tables_agree_with_the_linkers() {
        let directory = tempfile::tempdir().unwrap();
        let linkers: [(&str, &[&str], bool); 4] = [
            ("ld.lld-22", &[], false),
            ("ld.lld-22", &["-m", "i386pep"], false),
            ("ld.bfd", &[], true),
            ("x86_64-w64-mingw32-ld", &[], true),
        ];
        let mut wrong = Vec::new();
        for (program, first, is_gnu_ld) in linkers {
            let messages = |words: &[&str]| {
                let ran = std::process::Command::new(program)
                    .args(first)
                    .args(words)
                    .current_dir(&directory)
                    .output()
                    .unwrap();
                String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned()
            };
            let help = messages(&["--help"]);
            let starts =
                help.lines().filter(|line| line.starts_with("  -")).map(|line| line[2..].split("  ").next().unwrap());
            let flags =
                starts.flat_map(|start| start.split(", ")).filter_map(|form| form.split([' ', '=', '[', '<']).next());
            let flags: std::collections::BTreeSet<&str> = flags.filter(|flag| flag.starts_with('-')).collect();
            assert!(flags.len() > 50, "{program}");
            // To GNU ld these mean one thing before a number or a name, and another alone.
            for flag in flags.into_iter().filter(|flag| !is_gnu_ld || !["-G", "--undefined"].contains(flag)) {
                let said = messages(&[flag]);
                let is_unknown = said.contains("unknown argument") || said.contains("unrecognized option");
                let is_missing = said.contains("missing argument")
                    || is_gnu_ld && is_unknown && !messages(&[flag, "1"]).contains("unrecognized option");
                if is_missing != takes_next_word(flag, is_gnu_ld) && (is_missing || !is_unknown) {
                    wrong.push(format!("{program} {first:?} {flag}: {is_missing}"));
                }
            }
        }
        assert_eq!(wrong, [""; 0]);
    }
}
