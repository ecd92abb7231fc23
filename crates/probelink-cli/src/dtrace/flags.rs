//! The flags of Apple's and SystemTap's `dtrace`, read as `getopt` reads them: clustered, with operands joined or apart.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use probelink_files::os::STANDARD_INPUT;
use probelink_files::path_of;

pub const USAGE: &str = "\
Usage: dtrace -h|-G -s FILE [-o FILE] [-C] [-I DIR] [-D NAME[=VALUE]] [-U NAME] [-x OPTION[=VALUE]] [OBJECT...]

  -h       Make a C header, for macOS and for Linux
  -G       Make an object, for a build that links one. It is for the target of the first OBJECT, else of CC
  -s FILE  The provider file, or /dev/stdin
  -o FILE  The output, or /dev/stdout for a header [default: the provider file's name with .h or .o, in this directory]
  -C       Run the C preprocessor first: the one of -x cpppath=PROGRAM, else CC, else CPP, else cc
  -I, -D, -U, -H  For the preprocessor
  -x       Options other than cpp and cpppath are accepted and ignored, as are -32, -64, -arch, -fPIC, -k and --types

Without -h or -G, the next dtrace on the PATH runs.
";

#[derive(Default)]
pub struct Flags {
    pub header: bool,
    pub object: bool,
    pub version: bool,
    pub help: bool,
    pub sources: Vec<PathBuf>,
    pub objects: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    pub preprocess: bool,
    pub preprocessor: Option<OsString>,
    /// In their order, which matters to `-D` and `-U`.
    pub preprocessor_flags: Vec<OsString>,
    /// For ELF, take what only SystemTap's `dtrace` takes. No flag sets it.
    pub is_lenient: bool,
}

impl Flags {
    pub fn parse(words: &[OsString]) -> Result<Self, String> {
        let mut flags = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match word.as_encoded_bytes() {
                b"--help" => flags.help = true,
                b"--version" => flags.version = true,
                b"-32" | b"-64" | b"-m32" | b"-m64" | b"-fpic" | b"-fPIC" | b"--types" | b"--no-pyparsing" => {}
                b"-arch" => _ = words.next(),
                [b'-', letters @ ..] if !letters.is_empty() => flags.take_cluster(letters, &mut words)?,
                _ => flags.objects.push(word.into()),
            }
        }
        match flags.objects.first() {
            Some(word) if !flags.object => {
                Err(format!("unexpected argument {}; name a provider file with -s", word.display()))
            }
            _ => Ok(flags),
        }
    }

    fn take_cluster(&mut self, mut letters: &[u8], words: &mut std::slice::Iter<OsString>) -> Result<(), String> {
        while let Some(&letter) = letters.split_off_first() {
            match letter {
                b'h' => self.header = true,
                b'G' => self.object = true,
                b'V' => self.version = true,
                b'C' => self.preprocess = true,
                b'H' => self.preprocessor_flags.push("-H".into()),
                b'k' | b'q' | b'v' | b'w' | b'Z' => {}
                b's' | b'o' | b'x' | b'I' | b'D' | b'U' | b'L' | b'X' => {
                    let joined = Some(path_of(letters).as_os_str()).filter(|rest| !rest.is_empty());
                    let operand = joined.or_else(|| words.next().map(OsString::as_os_str));
                    self.take_operand(
                        letter,
                        operand.ok_or_else(|| format!("-{} needs an operand", char::from(letter)))?,
                    );
                    break;
                }
                _ => {
                    return Err(format!(
                        "-{} is not supported: this dtrace traces nothing, and no other is on the PATH",
                        letter.escape_ascii()
                    ));
                }
            }
        }
        Ok(())
    }

    fn take_operand(&mut self, letter: u8, operand: &OsStr) {
        match (letter, operand.as_encoded_bytes()) {
            (b's', _) => self.sources.push(operand.into()),
            (b'o', _) => self.output = Some(operand.into()),
            (b'x', b"cpp") => self.preprocess = true,
            (b'x', option) if let Some(path) = option.strip_prefix(b"cpppath=") => {
                self.preprocessor = Some(path_of(path).into())
            }
            (b'I' | b'D' | b'U', text) => {
                self.preprocessor_flags.push(path_of(&[&[b'-', letter], text].concat()).into())
            }
            _ => {}
        }
    }
}

pub(crate) fn is_standard_input(source: &Path) -> bool {
    source == STANDARD_INPUT || source == "-"
}
