//! Cuts arguments in the syntax of GNU ld into options and inputs.
//!
//! A long option may have one dash or two, and its operand after `=` or as the next word. A word with one dash that is
//! no long option is a letter, with its operand joined or apart. The linkers differ in which options take an operand.

use std::ffi::{OsStr, OsString};
use std::ops::Range;

use foldhash::HashMap;
use probelink_files::path_of;

/// The options of one linker. Lists have blanks between their names.
pub(crate) struct OptionTable {
    pub letters_with_operand: &'static str,
    /// The long options whose operand may be the next word.
    pub with_operand: &'static str,
    /// Whether any start of a long option's name stands for it.
    pub may_abbreviate: bool,
}

/// The long options without an operand that we look for, or whose names are the start of one with an operand.
const WITHOUT_OPERAND: &str = "Bdynamic Bshareable Bstatic Ur allow-multiple-definition call_shared cref discard-all dll \
    dn dy enable-auto-image-base export-dynamic flto gc-sections help no-gc-sections non_shared omagic print-map \
    relocatable shared static strip-all time-trace trace version";

/// With one dash, these are `-o` or `-l` and a name.
fn needs_two_dashes(name: &str) -> bool {
    let is_exception = matches!(name, "optimize" | "orphan-handling" | "out-implib" | "output-def");
    name.starts_with(['l', 'o']) && !is_exception
}

/// An option with its operand, or an input.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Argument<'w> {
    /// An option's whole long name, or its letter. An input has none.
    pub name: &'w [u8],
    /// For an input, its path.
    pub operand: Option<&'w OsStr>,
    /// The positions of its words.
    pub words: Range<usize>,
}

#[derive(Clone, Copy)]
struct LongOption {
    name: &'static str,
    has_operand: bool,
}

/// Reads the arguments of one linker.
pub(crate) struct Reader {
    table: &'static OptionTable,
    in_order: Vec<LongOption>,
    by_name: HashMap<&'static [u8], LongOption>,
}

/// The meaning of one word.
struct Word<'w> {
    name: &'w [u8],
    joined_operand: Option<&'w [u8]>,
    takes_next_word: bool,
}

/// The arguments of a command, in order.
pub(crate) struct Read<'w> {
    pub arguments: Vec<Argument<'w>>,
    /// Whether the words end where an operand should be.
    pub is_cut: bool,
}

impl Reader {
    pub fn new(table: &'static OptionTable) -> Self {
        let options =
            |names: &'static str, has_operand| names.split(' ').map(move |name| LongOption { name, has_operand });
        let in_order: Vec<_> = options(WITHOUT_OPERAND, false).chain(options(table.with_operand, true)).collect();
        // Where a name is in both lists, the linker's own comes later and wins.
        let by_name = in_order.iter().map(|&option| (option.name.as_bytes(), option)).collect();
        Self { table, in_order, by_name }
    }

    fn long_option(&self, spelled: &[u8], dashes: usize) -> Option<LongOption> {
        let fits = |option: &LongOption| spelled.len() > 1 && (dashes == 2 || !needs_two_dashes(option.name));
        let exact = self.by_name.get(spelled).copied().filter(fits);
        if exact.is_some() || !self.table.may_abbreviate {
            return exact;
        }
        self.in_order.iter().copied().filter(fits).find(|option| option.name.as_bytes().starts_with(spelled))
    }

    fn meaning_of<'w>(&self, word: &'w [u8]) -> Word<'w> {
        let dashes = word.iter().take(2).take_while(|&&byte| byte == b'-').count();
        let body = &word[dashes..];
        if dashes == 0 || body.is_empty() {
            return Word { name: b"", joined_operand: Some(word), takes_next_word: false };
        }
        let (spelled, after_equals) = match memchr::memchr(b'=', body) {
            Some(at) => (&body[..at], Some(&body[at + 1..])),
            None => (body, None),
        };
        if let Some(LongOption { name, has_operand }) = self.long_option(spelled, dashes) {
            let takes_next_word = has_operand && after_equals.is_none();
            return Word { name: name.as_bytes(), joined_operand: after_equals, takes_next_word };
        }
        if dashes == 1 && self.table.letters_with_operand.as_bytes().contains(&body[0]) {
            let (letter, rest) = body.split_at(1);
            let joined_operand = Some(rest).filter(|rest| !rest.is_empty());
            return Word { name: letter, joined_operand, takes_next_word: rest.is_empty() };
        }
        Word { name: spelled, joined_operand: after_equals, takes_next_word: false }
    }

    pub fn read<'w>(&self, words: &'w [OsString]) -> Read<'w> {
        let mut read = Read { arguments: Vec::new(), is_cut: false };
        let mut start = 0;
        while let Some(word) = words.get(start) {
            let Word { name, joined_operand, takes_next_word } = self.meaning_of(word.as_encoded_bytes());
            let mut operand = joined_operand.map(|bytes| path_of(bytes).as_os_str());
            let mut end = start + 1;
            if takes_next_word {
                operand = words.get(end).map(OsString::as_os_str);
                read.is_cut |= operand.is_none();
                end = words.len().min(end + 1);
            }
            read.arguments.push(Argument { name, operand, words: start..end });
            start = end;
        }
        read
    }
}

impl<'w> Read<'w> {
    /// The arguments with one of `names`.
    pub fn all(&self, names: &[&str]) -> impl DoubleEndedIterator<Item = &Argument<'w>> {
        self.arguments.iter().filter(|argument| names.iter().any(|name| argument.name == name.as_bytes()))
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.all(names).next().is_some()
    }

    pub fn operands(&self, names: &[&str]) -> impl DoubleEndedIterator<Item = &'w OsStr> {
        self.all(names).filter_map(|argument| argument.operand)
    }

    /// The operand that counts, which is the last.
    pub fn value(&self, names: &[&str]) -> Option<&'w OsStr> {
        self.operands(names).next_back()
    }

    /// Whether the last of `--NAME` and `--no-NAME` is the first of the two. None if there is neither.
    pub fn switch(&self, name: &str) -> Option<bool> {
        let opposite = format!("no-{name}");
        let last = self.all(&[name, &opposite]).next_back().map(|argument| argument.name);
        last.map(|last| last == name.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static TABLE: OptionTable =
        OptionTable { letters_with_operand: "lo", with_operand: "output soname", may_abbreviate: true };

    #[test]
    fn an_operand_is_joined_or_follows() {
        let words = ["-oa", "--outp=b", "-soname", "c", "d.o", "--unknown=e", "-omagic", "--shar", "-l"];
        let words = words.map(OsString::from);
        let read = Reader::new(&TABLE).read(&words);
        let spell = |argument: &Argument| {
            let operand = argument.operand.unwrap_or("".as_ref());
            format!("{}:{}", argument.name.escape_ascii(), operand.display())
        };
        let wanted = ["o:a", "output:b", "soname:c", ":d.o", "unknown:e", "o:magic", "shared:", "l:"];
        assert_eq!(Vec::from_iter(read.arguments.iter().map(spell)), wanted);
        assert!(read.is_cut);
    }
}
