//! LLVM's bitstream: nested blocks of records, each a code and a list of numbers.
//!
//! Bits are read from the low end of each byte. Every item starts with an id whose width its block sets:
//!
//! | Id | Item |
//! |---|---|
//! | 0 | The end of the block |
//! | 1 | A block: its kind, the width of its ids, and its length in 32-bit words |
//! | 2 | An *abbreviation*: how a later record encodes each of its numbers |
//! | 3 | A record whose numbers are all `vbr6` |
//! | 4 and up | A record that uses an abbreviation, counted in the order of definition |
//!
//! A `vbrN` number is a run of N-bit groups, in which the top bit says that another follows. Block 0 defines the
//! abbreviations with which each kind of block starts.

use std::collections::HashMap;
use std::rc::Rc;

use crate::bytes::slice;
use crate::error::{FormatError, Result};

const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = &[0xde, 0xc0, 0x17, 0x0b];
const BLOCK_INFO: u64 = 0;
const SET_BLOCK_KIND: u64 = 1;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
/// LLVM's longest has about 25 fields. Literals cost no bits, so without a limit a small file could expand without end.
const MAX_FIELDS: u64 = 64;

pub(super) fn damaged(what: &str) -> FormatError {
    FormatError::new(format!("cut or damaged bitcode: {what}"))
}

pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    fn left(&self) -> usize {
        (self.bytes.len() * 8).saturating_sub(self.position)
    }

    /// `width` is at most 32.
    fn fixed(&mut self, width: u32) -> Result<u64> {
        if self.left() < width as usize {
            return Err(damaged("it ends inside a record"));
        }
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let value = word >> (self.position % 8) & ((1 << width) - 1);
        self.position += width as usize;
        Ok(value)
    }

    pub fn vbr(&mut self, width: u32) -> Result<u64> {
        let more = 1 << (width - 1);
        let mut value = 0;
        for shift in (0..64).step_by(width as usize - 1) {
            let group = self.fixed(width)?;
            value |= (group & !more) << shift;
            if group & more == 0 {
                return Ok(value);
            }
        }
        Err(damaged("a number is too long"))
    }

    /// A count of things that take a bit or more each.
    fn count(&mut self) -> Result<usize> {
        let count = self.vbr(6)?;
        if count > self.left() as u64 {
            return Err(damaged("a record ends past the end"));
        }
        Ok(count as usize)
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }

    fn aligned_bytes(&mut self, size: usize) -> Result<&'a [u8]> {
        self.align();
        let bytes = self.bytes.get(self.position / 8..).and_then(|rest| rest.get(..size));
        let bytes = bytes.ok_or_else(|| damaged("a block or blob ends past the end"))?;
        self.position += size * 8;
        self.align();
        Ok(bytes)
    }

    fn scalar(&mut self, field: Field) -> Result<u64> {
        match field {
            Field::Literal(value) => Ok(value),
            Field::Fixed(width) => self.fixed(width),
            Field::Vbr(width) => self.vbr(width),
            Field::Char6 => Ok(CHAR6[self.fixed(6)? as usize].into()),
            Field::Array | Field::Blob => Err(damaged("an abbreviation has an array in the wrong place")),
        }
    }

    fn abbreviation(&mut self) -> Result<Abbreviation> {
        let count = self.vbr(5)?;
        if !(1..=MAX_FIELDS).contains(&count) {
            return Err(damaged("an abbreviation has no field, or too many"));
        }
        (0..count).map(|_| self.field()).collect()
    }

    fn field(&mut self) -> Result<Field> {
        if self.fixed(1)? == 1 {
            return Ok(Field::Literal(self.vbr(8)?));
        }
        let encoding = self.fixed(3)?;
        let width = if matches!(encoding, 1 | 2) { self.vbr(5)? } else { 0 };
        match (encoding, width) {
            (1 | 2, 0) => Ok(Field::Literal(0)),
            (1, 1..=32) => Ok(Field::Fixed(width as u32)),
            (2, 2..=32) => Ok(Field::Vbr(width as u32)),
            (3, _) => Ok(Field::Array),
            (4, _) => Ok(Field::Char6),
            (5, _) => Ok(Field::Blob),
            _ => Err(damaged("an abbreviation has an unknown encoding")),
        }
    }
}

#[derive(Clone, Copy)]
enum Field {
    Literal(u64),
    Fixed(u32),
    Vbr(u32),
    Char6,
    /// The next field is that of its elements.
    Array,
    Blob,
}

type Abbreviation = Rc<[Field]>;

/// The abbreviations with which each kind of block starts.
#[derive(Default)]
pub struct BlockInfo(HashMap<u64, Rc<Vec<Abbreviation>>>);

/// A record.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Record<'a> {
    /// What it is, among the records of its kind of block.
    pub code: u64,
    /// Its numbers.
    pub operands: Vec<u64>,
    /// Bytes that follow them.
    pub blob: &'a [u8],
}

impl Record<'_> {
    /// The number at `index`, which the record must have.
    pub fn operand(&self, index: usize) -> Result<u64> {
        self.operands.get(index).copied().ok_or_else(|| damaged("a record is too short"))
    }

    /// The numbers from `start` on, as bytes.
    pub fn text(&self, start: usize) -> Vec<u8> {
        self.operands.iter().skip(start).map(|&letter| letter as u8).collect()
    }
}

/// What a block holds.
pub enum Item<'r, 'a> {
    /// A block, which costs nothing unless it is read.
    Block(Block<'a>),
    /// A record.
    Record(&'r Record<'a>),
}

/// A block being read.
pub struct Block<'a> {
    /// Its kind.
    pub kind: u64,
    bits: Bits<'a>,
    id_width: u32,
    inherited: Rc<Vec<Abbreviation>>,
    own: Vec<Abbreviation>,
    record: Record<'a>,
}

impl<'a> Block<'a> {
    const FILE: u64 = u64::MAX;

    fn new(kind: u64, bytes: &'a [u8], id_width: u32, inherited: Rc<Vec<Abbreviation>>) -> Self {
        Self { kind, bits: Bits::new(bytes), id_width, inherited, own: Vec::new(), record: Record::default() }
    }

    /// A whole file, with or without Apple's wrapper, as a block of blocks.
    pub fn file(mut bytes: &'a [u8]) -> Result<Self> {
        if bytes.starts_with(WRAPPER_MAGIC) {
            let mut header = Bits { bytes, position: 64 };
            bytes = slice(bytes, header.fixed(32)?, header.fixed(32)?, "the bitcode")?;
        }
        let body = bytes.strip_prefix(MAGIC).ok_or_else(|| damaged("its signature is missing"))?;
        Ok(Self::new(Self::FILE, body, 2, Rc::default()))
    }

    /// The next block or record. One `info` serves a whole file.
    pub fn read(&mut self, info: &mut BlockInfo) -> Result<Option<Item<'_, 'a>>> {
        loop {
            // Archives pad their members, so a file may end in bytes that are too few for a block.
            if self.kind == Self::FILE && self.bits.left() < 96 {
                return Ok(None);
            }
            match self.bits.fixed(self.id_width)? {
                0 => return Ok(None),
                1 => match self.enter(info)? {
                    block if block.kind == BLOCK_INFO => block.read_block_info(info)?,
                    block => return Ok(Some(Item::Block(block))),
                },
                2 => self.own.push(self.bits.abbreviation()?),
                id => {
                    self.read_record(id)?;
                    return Ok(Some(Item::Record(&self.record)));
                }
            }
        }
    }

    /// The next record, past any blocks.
    pub fn next_record(&mut self, info: &mut BlockInfo) -> Result<Option<&Record<'a>>> {
        loop {
            match self.read(info)? {
                None => return Ok(None),
                Some(Item::Record(_)) => return Ok(Some(&self.record)),
                Some(Item::Block(_)) => {}
            }
        }
    }

    fn enter(&mut self, info: &BlockInfo) -> Result<Self> {
        let kind = self.bits.vbr(8)?;
        let id_width = self.bits.vbr(4)?;
        if !(2..=32).contains(&id_width) {
            return Err(damaged("a block's ids have an impossible width"));
        }
        self.bits.align();
        let words = self.bits.fixed(32)?;
        let bytes = self.bits.aligned_bytes((words as usize).saturating_mul(4))?;
        Ok(Self::new(kind, bytes, id_width as u32, info.0.get(&kind).cloned().unwrap_or_default()))
    }

    fn read_block_info(mut self, info: &mut BlockInfo) -> Result<()> {
        let mut defined: HashMap<u64, Vec<Abbreviation>> = HashMap::new();
        let mut kind = BLOCK_INFO;
        loop {
            match self.bits.fixed(self.id_width)? {
                0 => break,
                1 => return Err(damaged("there is a block inside the block of abbreviations")),
                2 => defined.entry(kind).or_default().push(self.bits.abbreviation()?),
                id => {
                    self.read_record(id)?;
                    if self.record.code == SET_BLOCK_KIND {
                        kind = self.record.operand(0)?;
                    }
                }
            }
        }
        info.0 = defined.into_iter().map(|(kind, abbreviations)| (kind, Rc::new(abbreviations))).collect();
        Ok(())
    }

    fn read_record(&mut self, id: u64) -> Result<()> {
        let Self { bits, record, .. } = self;
        record.operands.clear();
        record.blob = &[];
        let Some(index) = (id as usize).checked_sub(4) else {
            record.code = bits.vbr(6)?;
            for _ in 0..bits.count()? {
                record.operands.push(bits.vbr(6)?);
            }
            return Ok(());
        };
        let fields = self.inherited.get(index).or_else(|| self.own.get(index - self.inherited.len()));
        let mut fields = fields.ok_or_else(|| damaged("a record uses an abbreviation that does not exist"))?.iter();
        record.code = bits.scalar(*fields.next().unwrap_or(&Field::Blob))?;
        while let Some(&field) = fields.next() {
            match field {
                Field::Array => {
                    let element = fields.next().filter(|element| !matches!(element, Field::Literal(_)));
                    let element = *element.ok_or_else(|| damaged("an array has no encoding"))?;
                    for _ in 0..bits.count()? {
                        record.operands.push(bits.scalar(element)?);
                    }
                }
                Field::Blob => {
                    let size = bits.count()?;
                    record.blob = bits.aligned_bytes(size)?;
                }
                scalar => record.operands.push(bits.scalar(scalar)?),
            }
        }
        Ok(())
    }
}
