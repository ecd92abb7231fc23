//! What a shader was compiled from, as its `SRCI` part or its metadata says.
//!
//! The part is a list of sections, and the sections are lists of entries. Each starts with its own size.

use crate::bitcode::{MetadataIndex, Module};
use crate::bytes::until_nul;
use crate::dxil::fields::{damaged, part_of, word};
use crate::error::Result;

const CONTENTS: usize = 0;
const NAMES: usize = 1;
const ARGUMENTS: usize = 2;

/// Undoes zlib, and gets the size that it must give.
type Inflate<'f> = &'f dyn Fn(&[u8], usize) -> Result<Vec<u8>>;

/// The sources and options of a shader.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceInfo {
    /// The name and text of each file.
    pub files: Vec<(String, String)>,
    /// The file that the compiler was given.
    pub main_file: String,
    /// Each as `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// The compiler's arguments.
    pub arguments: Vec<String>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(until_nul(bytes)).into_owned()
}

/// `count` things that each start with their size, which is at least `header`.
fn entries(mut bytes: &[u8], count: usize, header: usize) -> Result<Vec<&[u8]>> {
    let mut entries = Vec::new();
    for _ in 0..count {
        let size = word(bytes, 0)?;
        let entry = bytes.split_off(..size).filter(|_| size >= header);
        entries.push(entry.ok_or_else(|| damaged("an entry of its sources has a wrong size"))?);
    }
    Ok(entries)
}

fn from(bytes: &[u8], offset: usize) -> Result<&[u8]> {
    bytes.get(offset..).ok_or_else(|| damaged("a section of its sources is cut"))
}

fn names(section: &[u8]) -> Result<Vec<String>> {
    let all = entries(from(section, 10)?, word(section, 4)?, 16)?;
    all.into_iter().map(|entry| Ok(text(part_of(entry, 16, word(entry, 8)?, "a name")?))).collect()
}

fn contents(section: &[u8], inflate: Inflate) -> Result<Vec<String>> {
    let stored = part_of(section, 20, word(section, 8)?, "the source text")?;
    let whole = match word(section, 4)? >> 16 {
        0 => stored.to_vec(),
        1 => inflate(stored, word(section, 12)?)?,
        _ => return Err(damaged("its sources are compressed in an unknown way")),
    };
    let all = entries(&whole, word(section, 16)?, 12)?;
    all.into_iter().map(|entry| Ok(text(part_of(entry, 12, word(entry, 8)?, "a source")?))).collect()
}

impl SourceInfo {
    pub(super) fn parse(part: &[u8], inflate: Inflate) -> Result<Self> {
        let mut info = Self::default();
        let mut file_names = Vec::new();
        let mut texts = Vec::new();
        for section in entries(from(part, 8)?, word(part, 4)? >> 16, 8)? {
            let body = &section[8..];
            match word(section, 4)? >> 16 {
                NAMES => file_names = names(body)?,
                CONTENTS => texts = contents(body, inflate)?,
                ARGUMENTS => info.add_arguments(part_of(body, 12, word(body, 4)?, "the arguments")?, word(body, 8)?),
                _ => {}
            }
        }
        if file_names.len() != texts.len() {
            return Err(damaged("its sources and their names differ in number"));
        }
        info.main_file.extend(file_names.first().cloned());
        info.files = file_names.into_iter().zip(texts).collect();
        Ok(info)
    }

    /// Each is an option's name without its dash, and a value. Either may be empty.
    fn add_arguments(&mut self, strings: &[u8], count: usize) {
        let strings: Vec<String> = strings.split(|&byte| byte == 0).map(text).collect();
        for [name, value] in strings.as_chunks().0.iter().take(count) {
            if !name.is_empty() {
                self.arguments.push(format!("-{name}"));
            }
            if !value.is_empty() {
                self.arguments.push(value.clone());
            }
            if name == "D" {
                self.defines.push(value.clone());
            }
        }
    }

    /// What the metadata of a program says, if anything.
    pub fn of_module(module: &Module) -> Result<Option<Self>> {
        let strings = |&node: &MetadataIndex| -> Result<Vec<String>> {
            module.list(Some(node))?.iter().map(|&item| Ok(text(module.text(item)?))).collect()
        };
        let lists = |name: &str| -> Result<Vec<Vec<String>>> {
            // The second spelling is that of older compilers.
            let nodes = ["dx.source.", "llvm.dbg."].map(|prefix| module.named(&format!("{prefix}{name}")));
            nodes.into_iter().flatten().map(strings).collect()
        };
        let mut info = Self {
            files: Vec::new(),
            main_file: lists("mainFileName")?.into_iter().flatten().take(1).collect(),
            defines: lists("defines")?.concat(),
            arguments: lists("args")?.concat(),
        };
        for file in lists("contents")? {
            let [name, text] = file.try_into().map_err(|_| damaged("a source is not a name and a text"))?;
            if !name.is_empty() {
                info.files.push((name, text));
            }
        }
        Ok((info != Self::default()).then_some(info))
    }
}
