//! The arguments that cargo gives rustc and rustdoc.

use std::ffi::{OsStr, OsString};

use anyhow::Result;
use probelink_files::{path_of, read_text};

/// rustc's arguments, with those of its argument files.
pub struct Words(Vec<Vec<u8>>);

impl Words {
    pub fn read(arguments: &[OsString]) -> Result<Self> {
        let mut words = Vec::new();
        for word in arguments {
            match word.as_encoded_bytes().strip_prefix(b"@") {
                Some(path) => {
                    let text = read_text(path_of(path))?;
                    words.extend(text.split(|&byte| byte == b'\n').map(<[u8]>::to_vec));
                }
                None => words.push(word.as_encoded_bytes().to_vec()),
            }
        }
        Ok(Self(words))
    }

    /// The operands of `flag`, whether they are joined to it or follow it.
    pub fn operands(&self, flag: &str) -> impl Iterator<Item = &[u8]> {
        self.0.iter().enumerate().filter_map(move |(index, word)| match word.strip_prefix(flag.as_bytes())? {
            [] => self.0.get(index + 1).map(Vec::as_slice),
            [b'=', joined @ ..] => Some(joined),
            joined => Some(joined).filter(|_| !flag.starts_with("--")),
        })
    }

    /// The last operand of `flag`.
    pub fn text(&self, flag: &str) -> Option<String> {
        self.operands(flag).last().map(|operand| String::from_utf8_lossy(operand).into_owned())
    }

    pub fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|word| word == flag.as_bytes())
    }

    /// Whether rustc links a program or a library, other than one that only the build itself runs.
    pub fn links_for_target(&self) -> bool {
        let items = |flag| self.operands(flag).flat_map(|list| list.split(|&byte| byte == b','));
        let is_image = |kind: &[u8]| matches!(kind, b"bin" | b"cdylib" | b"dylib");
        let emits_link = items("--emit").next().is_none() || items("--emit").any(|kind| kind.starts_with(b"link"));
        let is_build_script = self.text("--crate-name").is_some_and(|name| name.starts_with("build_script_"));
        // Cargo also runs rustc to ask about it, and those runs make no file.
        let makes_files =
            self.text("--out-dir").is_some() && items("--print").all(|what| what.starts_with(b"link-args"));
        makes_files && emits_link && !is_build_script && (self.has("--test") || items("--crate-type").any(is_image))
    }

    pub fn codegen_option(&self, name: &str) -> Option<&OsStr> {
        let options = self.operands("--codegen").chain(self.operands("-C"));
        let values = options.filter_map(|option| option.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        values.last().map(|bytes| path_of(bytes).as_os_str())
    }
}
