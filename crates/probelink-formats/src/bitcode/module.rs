//! A module's values and metadata.
//!
//! Both are numbered in the order of their records, so every record must be counted, even one of an unknown kind.
//! Values are the global variables and functions, and then the constants. A node of metadata lists the numbers of
//! others plus one, so that zero can stand for none.

use std::borrow::Cow;

use crate::bitcode::stream::{Bits, Block, BlockInfo, Item, Record, damaged};
use crate::error::Result;

/// The kinds of block.
pub mod block_kind {
    /// A module.
    pub const MODULE: u64 = 8;
    /// Constants, of a module or a function.
    pub const CONSTANTS: u64 = 11;
    /// A function's body.
    pub const FUNCTION: u64 = 12;
    /// The names of values.
    pub const VALUE_NAMES: u64 = 14;
    /// Metadata, of a module or a function.
    pub const METADATA: u64 = 15;
    /// The metadata of a function's instructions.
    pub const ATTACHMENTS: u64 = 16;
    /// Types.
    pub const TYPES: u64 = 17;
}

pub(super) const STRINGS_BLOCK: u64 = 23;

const MODULE_ASSEMBLY: u64 = 4;
pub(super) const MODULE_VARIABLE: u64 = 7;
pub(super) const MODULE_FUNCTION: u64 = 8;
const MODULE_OLD_ALIAS: u64 = 9;
const MODULE_ALIAS: u64 = 14;
const MODULE_INDIRECT_FUNCTION: u64 = 18;

const CONSTANT_SET_TYPE: u64 = 1;
const CONSTANT_NULL: u64 = 2;
const CONSTANT_INTEGER: u64 = 4;

const METADATA_STRING: u64 = 1;
const METADATA_VALUE: u64 = 2;
const METADATA_NODE: u64 = 3;
const METADATA_NAME: u64 = 4;
const METADATA_DISTINCT_NODE: u64 = 5;
const METADATA_KIND: u64 = 6;
const METADATA_NAMED_NODE: u64 = 10;
const METADATA_STRINGS: u64 = 35;
const METADATA_GLOBAL_ATTACHMENT: u64 = 36;
const METADATA_INDEX_OFFSET: u64 = 38;
const METADATA_INDEX: u64 = 39;

/// A position in [`Module::values`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ValueIndex(pub usize);

/// A position in [`Module::metadata`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MetadataIndex(pub usize);

impl MetadataIndex {
    /// From an operand that is one more than the position, or zero.
    pub fn from_operand(operand: u64) -> Option<Self> {
        (operand as usize).checked_sub(1).map(Self)
    }
}

/// A global or a constant.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// A function, with the operands of its record, whose layout depends on the version.
    Function(Box<[u64]>),
    /// An integer, or the null of another type.
    Integer(i64),
    /// Anything else.
    Other,
}

/// How a function's definition competes with others of its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Linkage {
    /// It allows no other.
    Strong,
    /// Another, with other code, may take its place.
    Replaceable,
    /// It is static, or all its copies do the same.
    Other,
}

/// A node of metadata.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metadata<'a> {
    /// A string.
    Text(Cow<'a, [u8]>),
    /// A value.
    Value(ValueIndex),
    /// A plain list.
    List(Box<[Option<MetadataIndex>]>),
    /// Debug information: a record's code and operands.
    Special(u64, Box<[u64]>),
}

/// What a module says outside its functions.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Module<'a> {
    /// Its values.
    pub values: Vec<Value>,
    /// Its metadata.
    pub metadata: Vec<Metadata<'a>>,
    /// Its assembly outside any function.
    pub assembly: Vec<u8>,
    /// The names of its globals, in the bitcode of LLVM 5 and later.
    strings: &'a [u8],
    lists: Vec<(Vec<u8>, Vec<MetadataIndex>)>,
    kinds: Vec<(Vec<u8>, u64)>,
}

impl<'a> Module<'a> {
    /// Reads each module of a file. There are two when ThinLTO splits one.
    pub fn read_all(bytes: &'a [u8]) -> Result<Vec<Self>> {
        Self::read_with(bytes, |_, _, _| Ok(()))
    }

    /// Like [`read_all`](Self::read_all), and gives `other` the blocks of a module that it would pass over.
    pub fn read_with(
        bytes: &'a [u8],
        mut other: impl FnMut(&mut Self, Block<'a>, &mut BlockInfo) -> Result<()>,
    ) -> Result<Vec<Self>> {
        let mut modules: Vec<Self> = Vec::new();
        let mut file = Block::file(bytes)?;
        let info = &mut BlockInfo::default();
        while let Some(item) = file.read(info)? {
            let Item::Block(mut block) = item else { continue };
            if block.kind == STRINGS_BLOCK
                && let Some(record) = block.next_record(info)?
            {
                // One table follows all the modules that it serves.
                for module in modules.iter_mut().filter(|module| module.strings.is_empty()) {
                    module.strings = record.blob;
                }
            }
            if block.kind != block_kind::MODULE {
                continue;
            }
            let mut module = Self::default();
            while let Some(item) = block.read(info)? {
                match item {
                    Item::Record(record) => module.add_global(record),
                    Item::Block(inner) => match inner.kind {
                        block_kind::CONSTANTS => module.read_constants(inner, info)?,
                        block_kind::METADATA => module.read_metadata(inner, info)?,
                        _ => other(&mut module, inner, info)?,
                    },
                }
            }
            modules.push(module);
        }
        if modules.is_empty() {
            return Err(damaged("it has no module"));
        }
        Ok(modules)
    }

    fn add_global(&mut self, record: &Record) {
        match record.code {
            MODULE_ASSEMBLY => self.assembly = record.text(0),
            MODULE_FUNCTION => self.values.push(Value::Function(record.operands[..].into())),
            MODULE_VARIABLE | MODULE_OLD_ALIAS | MODULE_ALIAS | MODULE_INDIRECT_FUNCTION => {
                self.values.push(Value::Other)
            }
            _ => {}
        }
    }

    /// Appends the constants of a block.
    pub fn read_constants(&mut self, mut block: Block<'a>, info: &mut BlockInfo) -> Result<()> {
        while let Some(record) = block.next_record(info)? {
            match record.code {
                CONSTANT_SET_TYPE => {}
                CONSTANT_NULL => self.values.push(Value::Integer(0)),
                // The lowest bit is the sign, and minus zero is the smallest number.
                CONSTANT_INTEGER => self.values.push(Value::Integer(match record.operand(0)? {
                    1 => i64::MIN,
                    stored if stored & 1 == 1 => -((stored >> 1) as i64),
                    stored => (stored >> 1) as i64,
                })),
                _ => self.values.push(Value::Other),
            }
        }
        Ok(())
    }

    /// Appends the metadata of a block.
    pub fn read_metadata(&mut self, mut block: Block<'a>, info: &mut BlockInfo) -> Result<()> {
        let mut name = Vec::new();
        while let Some(record) = block.next_record(info)? {
            match record.code {
                METADATA_STRING => self.metadata.push(Metadata::Text(record.text(0).into())),
                METADATA_STRINGS => self.add_strings(record)?,
                METADATA_VALUE => self.metadata.push(Metadata::Value(ValueIndex(record.operand(1)? as usize))),
                METADATA_NODE | METADATA_DISTINCT_NODE => {
                    let items = record.operands.iter().map(|&operand| MetadataIndex::from_operand(operand));
                    self.metadata.push(Metadata::List(items.collect()));
                }
                METADATA_NAME => name = record.text(0),
                METADATA_NAMED_NODE => {
                    let items = record.operands.iter().map(|&operand| MetadataIndex(operand as usize));
                    self.lists.push((std::mem::take(&mut name), items.collect()));
                }
                METADATA_KIND => self.kinds.push((record.text(1), record.operand(0)?)),
                // These get no number.
                METADATA_GLOBAL_ATTACHMENT | METADATA_INDEX_OFFSET | METADATA_INDEX => {}
                code => self.metadata.push(Metadata::Special(code, record.operands[..].into())),
            }
        }
        Ok(())
    }

    /// The record has a count and the offset of the letters in its blob, which starts with each string's length.
    fn add_strings(&mut self, record: &Record<'a>) -> Result<()> {
        let cut = || damaged("its strings end past their record");
        let (lengths, mut letters) = record.blob.split_at_checked(record.operand(1)? as usize).ok_or_else(cut)?;
        let mut lengths = Bits::new(lengths);
        for _ in 0..record.operand(0)? {
            let text = letters.split_off(..lengths.vbr(6)? as usize).ok_or_else(cut)?;
            self.metadata.push(Metadata::Text(text.into()));
        }
        Ok(())
    }

    /// The name and linkage of each function that it defines, in the bitcode of LLVM 5 and later.
    pub fn defined_functions(&self) -> impl Iterator<Item = (&'a [u8], Linkage)> {
        self.values.iter().filter_map(|value| {
            let Value::Function(operands) = value else { return None };
            let &[start, length, _type, _convention, 0, linkage, ..] = &operands[..] else { return None };
            let linkage = match linkage {
                0 => Linkage::Strong,
                16 | 18 => Linkage::Replaceable,
                _ => Linkage::Other,
            };
            Some((self.strings.get(start as usize..)?.get(..length as usize)?, linkage))
        })
    }

    /// The nodes of the named metadata `name`; none if there is no such.
    pub fn named(&self, name: &str) -> &[MetadataIndex] {
        self.lists.iter().find(|(known, _)| known == name.as_bytes()).map_or(&[], |(_, nodes)| nodes)
    }

    /// The number under which instructions carry the metadata `name`, in a module of LLVM 3.7.
    pub fn kind(&self, name: &str) -> Option<u64> {
        self.kinds.iter().find(|(known, _)| known == name.as_bytes()).map(|&(_, kind)| kind)
    }

    /// A node that must exist.
    pub fn node(&self, index: Option<MetadataIndex>) -> Result<&Metadata<'a>> {
        index.and_then(|index| self.metadata.get(index.0)).ok_or_else(|| damaged("a node of metadata is missing"))
    }

    /// A node that must be a list.
    pub fn list(&self, index: Option<MetadataIndex>) -> Result<&[Option<MetadataIndex>]> {
        match self.node(index)? {
            Metadata::List(items) => Ok(items),
            _ => Err(damaged("a node of metadata is no list")),
        }
    }

    /// A node that must be a string.
    pub fn text(&self, index: Option<MetadataIndex>) -> Result<&[u8]> {
        match self.node(index)? {
            Metadata::Text(text) => Ok(text),
            _ => Err(damaged("a node of metadata is no string")),
        }
    }

    /// A node that must be an integer.
    pub fn integer(&self, index: Option<MetadataIndex>) -> Result<i64> {
        match self.node(index)? {
            Metadata::Value(value) if let Some(&Value::Integer(number)) = self.values.get(value.0) => Ok(number),
            _ => Err(damaged("a node of metadata is no integer")),
        }
    }
}
