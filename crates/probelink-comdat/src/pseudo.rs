//! The two byte streams of `-fpseudo-probe-for-profiling`.
//!
//! *Descriptors* name each source function. *Records* say where its marks ended up in machine code. Neither stream has
//! a header, padding or relocations, so whole entries can be dropped and joined freely.
//!
//! ```text
//! descriptor = guid:u64  hash:u64  length:uleb  name
//! node       = guid:u64  probes:uleb  children:uleb  probe*  (site:uleb node)*      a record is an outermost node
//! probe      = index:uleb  flags:u8  (delta:sleb | word:u64)  [discriminator:uleb]
//! ```
//!
//! A record belongs to the symbol whose name has the record's GUID, unless its first probe is a *sentinel*, whose word
//! is then the owner's GUID. Addresses start at the owner and add up each delta in stream order, across all nodes.

use std::fmt;

use md5::{Digest, Md5};
use scroll::{Sleb128, Uleb128};

use crate::units::{Address, Offset};

const KIND_MASK: u8 = 0x0f;
const SENTINEL: u8 = 0x20;
const HAS_DISCRIMINATOR: u8 = 0x40;
const HAS_DELTA: u8 = 0x80;

/// The byte order of the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ByteOrder {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

/// The identity of a function: the first eight bytes of the MD5 of its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

impl Guid {
    /// The GUID of a name, exactly as it is spelled.
    pub fn of(name: &[u8]) -> Self {
        Self(u128::from_le_bytes(Md5::digest(name).into()) as u64)
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}", self.0)
    }
}

/// What tells descriptors apart. Different functions can share a GUID, so it takes the hash too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DescriptorKey {
    /// The function's GUID.
    pub guid: Guid,
    /// A hash of its control flow.
    pub hash: u64,
}

impl DescriptorKey {
    /// Appends the descriptor of the function `name` to `stream`.
    pub fn encode(self, name: &[u8], order: ByteOrder, stream: &mut Vec<u8>) {
        for word in [self.guid.0, self.hash] {
            stream.extend(if order == ByteOrder::Little { word.to_le_bytes() } else { word.to_be_bytes() });
        }
        let mut length = name.len();
        while length >= 0x80 {
            stream.push(length as u8 | 0x80);
            length >>= 7;
        }
        stream.push(length as u8);
        stream.extend_from_slice(name);
    }
}

/// A damaged stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("damaged pseudo-probe stream at offset {offset}: {reason}")]
#[non_exhaustive]
pub struct StreamError {
    /// The start of the field that cannot be read.
    pub offset: Offset,
    /// What is wrong.
    pub reason: &'static str,
}

/// An entry of the descriptor stream.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Descriptor<'a> {
    /// Its identity.
    pub key: DescriptorKey,
    /// The function's name.
    pub name: &'a [u8],
    /// Where the entry starts in the stream.
    pub offset: Offset,
    /// The whole entry.
    pub bytes: &'a [u8],
}

/// An entry of the record stream.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The GUID of the symbol that holds the code.
    pub owner: Guid,
    /// Where the entry starts in the stream.
    pub offset: Offset,
    /// The whole entry.
    pub bytes: &'a [u8],
}

/// A node's position in its record, in stream order. The outermost node is 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NodeIndex(pub usize);

/// The number of a probe within its source function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProbeIndex(pub u64);

/// A function in a record's tree of inlining.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Node {
    /// The function.
    pub guid: Guid,
    /// The node that it was inlined into, and the probe of the call there.
    pub caller: Option<(NodeIndex, ProbeIndex)>,
}

/// What a probe marks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ProbeKind {
    /// A basic block.
    Block,
    /// A call through a pointer.
    IndirectCall,
    /// A direct call.
    DirectCall,
}

/// A mark in machine code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probe {
    /// The function that it came from.
    pub node: NodeIndex,
    /// Its number there.
    pub index: ProbeIndex,
    /// What it marks.
    pub kind: ProbeKind,
    /// Tells copies of one probe apart; 0 if there is none.
    pub discriminator: u64,
    position: u64,
    /// Older compilers store addresses where newer ones store distances from the owner.
    absolute: bool,
}

impl Probe {
    /// Whether the record holds an address and not a distance, as those of clang 14 and before do.
    pub fn is_absolute(&self) -> bool {
        self.absolute
    }

    /// The probe's address, given that of the record's owner.
    pub fn address(&self, owner: Address) -> Address {
        if self.absolute { Address(self.position) } else { owner + Offset(self.position) }
    }
}

/// A part of a record. Nodes come before their probes and their children.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Item {
    /// The next node.
    Node(Node),
    /// A probe of the last node.
    Probe(Probe),
}

/// The bits of a number, and the bytes that it took.
struct Short {
    value: u64,
    size: usize,
}

/// Reads a stream entry by entry.
#[derive(Debug, Clone)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
    order: ByteOrder,
    /// The open nodes with their unread children. It lives on the heap, so depth costs no stack.
    open: Vec<(NodeIndex, u64)>,
}

impl<'a> Reader<'a> {
    /// Starts at the first entry of `bytes`.
    pub fn new(bytes: &'a [u8], order: ByteOrder) -> Self {
        Self { bytes, at: 0, order, open: Vec::new() }
    }

    fn fault(&self, reason: &'static str) -> StreamError {
        StreamError { offset: Offset(self.at as u64), reason }
    }

    #[inline]
    fn word(&mut self) -> Result<u64, StreamError> {
        let &bytes = self.bytes[self.at..].first_chunk().ok_or(self.fault("it ends inside an entry"))?;
        self.at += bytes.len();
        Ok(if self.order == ByteOrder::Little { u64::from_le_bytes(bytes) } else { u64::from_be_bytes(bytes) })
    }

    /// Nearly all numbers take one byte or two, and are decoded here.
    #[inline(always)]
    fn short_number(&mut self) -> Option<Short> {
        let short = match self.bytes[self.at..] {
            [low @ ..0x80, ..] => Short { value: low.into(), size: 1 },
            [low, high @ ..0x80, ..] => Short { value: u64::from(low & 0x7f) | u64::from(high) << 7, size: 2 },
            _ => return None,
        };
        self.at += short.size;
        Some(short)
    }

    #[inline(always)]
    fn unsigned(&mut self) -> Result<u64, StreamError> {
        match self.short_number() {
            Some(short) => Ok(short.value),
            None => self.long_number(Uleb128::read),
        }
    }

    #[inline(always)]
    fn signed(&mut self) -> Result<i64, StreamError> {
        match self.short_number() {
            Some(Short { value, size }) => {
                let unused_bits = 64 - 7 * size;
                Ok((value << unused_bits) as i64 >> unused_bits)
            }
            None => self.long_number(Sleb128::read),
        }
    }

    #[cold]
    fn long_number<T>(&mut self, read: fn(&[u8], &mut usize) -> scroll::Result<T>) -> Result<T, StreamError> {
        read(self.bytes, &mut self.at).map_err(|_| self.fault("a number is cut or too long"))
    }

    /// Reads the next entry of a descriptor stream.
    pub fn descriptor(&mut self) -> Result<Option<Descriptor<'a>>, StreamError> {
        let start = self.at;
        if start == self.bytes.len() {
            return Ok(None);
        }
        let key = DescriptorKey { guid: Guid(self.word()?), hash: self.word()? };
        let length = usize::try_from(self.unsigned()?).unwrap_or(usize::MAX);
        let name = self.bytes[self.at..].get(..length).ok_or(self.fault("a name runs past the end"))?;
        self.at += length;
        Ok(Some(Descriptor { key, name, offset: Offset(start as u64), bytes: &self.bytes[start..self.at] }))
    }

    /// Reads the next entry of a record stream, and shows `visit` its nodes and probes.
    pub fn record(&mut self, mut visit: impl FnMut(Item)) -> Result<Option<Record<'a>>, StreamError> {
        let start = self.at;
        if start == self.bytes.len() {
            return Ok(None);
        }
        let (mut owner, mut caller, mut position, mut absolute) = (Guid(0), None, 0u64, false);
        self.open.clear();
        for node in (0..).map(NodeIndex) {
            let (guid, probes, children) = (Guid(self.word()?), self.unsigned()?, self.unsigned()?);
            if caller.is_none() {
                owner = guid;
            }
            visit(Item::Node(Node { guid, caller }));
            for _ in 0..probes {
                let index = ProbeIndex(self.unsigned()?);
                let flags = *self.bytes.get(self.at).ok_or(self.fault("it ends inside an entry"))?;
                let kind = match flags & KIND_MASK {
                    0 => ProbeKind::Block,
                    1 => ProbeKind::IndirectCall,
                    2 => ProbeKind::DirectCall,
                    _ => return Err(self.fault("a probe is of an unknown kind")),
                };
                self.at += 1;
                match (flags & HAS_DELTA != 0, flags & SENTINEL != 0) {
                    (true, _) => position = position.wrapping_add_signed(self.signed()?),
                    (false, true) => owner = Guid(self.word()?),
                    (false, false) => (position, absolute) = (self.word()?, true),
                }
                let discriminator = if flags & HAS_DISCRIMINATOR == 0 { 0 } else { self.unsigned()? };
                if flags & SENTINEL == 0 {
                    visit(Item::Probe(Probe { node, index, kind, discriminator, position, absolute }));
                }
            }
            self.open.push((node, children));
            while self.open.pop_if(|(_, unread)| *unread == 0).is_some() {}
            let Some((parent, unread)) = self.open.last_mut() else { break };
            *unread -= 1;
            caller = Some((*parent, ProbeIndex(self.unsigned()?)));
        }
        Ok(Some(Record { owner, offset: Offset(start as u64), bytes: &self.bytes[start..self.at] }))
    }
}
