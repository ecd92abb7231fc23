//! The interface of an instruction set, and the values that cross it.

use std::fmt;
use std::ops::Deref;

use probelink_comdat::{Address, Offset};
use probelink_dtrace::{DataModel, SiteKind};

/// Recognises and rewrites the sites of one instruction set.
pub trait ArchHandler: Sync {
    /// The architecture's name in messages. Objects whose handlers have different names cannot be linked together.
    fn name(&self) -> &str;

    /// The data model in which argument types are spelled.
    fn data_model(&self) -> DataModel;

    /// Checks that `relocation` is on a call or jump in `code`, the bytes of the function around it.
    fn inspect(&self, relocation: Relocation, code: &[u8]) -> Result<Branch, SiteFault>;

    /// What a site holds while its probe is off. It has the size of a plain call.
    fn no_op(&self, mode: Mode, kind: SiteKind) -> Code;

    /// A function that holds the no-op, to be entered by a branch of this flow.
    fn thunk(&self, mode: Mode, flow: Flow, kind: SiteKind) -> Thunk;

    /// `branch`, placed at `from`, with `to` as its target.
    fn redirect(&self, branch: &Branch, from: Address, to: Address) -> Result<Code, SiteFault>;

    /// Where `branch`, placed at `from`, leads: the inverse of [`redirect`](Self::redirect). Only a host that looks for
    /// functions in a linked image needs it.
    fn destination(&self, _branch: &Branch, _from: Address) -> Option<Address> {
        None
    }

    /// Shows `visit` the address and destination of everything in `code`, placed at `start`, that could be a branch.
    /// Only a host that looks for sites in a linked image needs it.
    fn find_branches(&self, _code: &[u8], _start: Address, _visit: &mut dyn FnMut(Address, Address)) {}

    /// What can replace a branch that is no plain call when nothing will ever trace it, or `None` if it needs a thunk.
    fn silence(&self, _branch: &Branch, _kind: SiteKind) -> Option<Code> {
        None
    }

    /// The address that the DOF stores for the no-op at `site`.
    fn stored_address(&self, _mode: Mode, site: Address) -> Address {
        site
    }

    /// The inverse of [`stored_address`](Self::stored_address).
    fn site_address(&self, stored: Address) -> (Address, Mode) {
        (stored, Mode::Main)
    }
}

/// A relocation against a probe or is-enabled symbol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Relocation {
    /// The place, from the start of the function.
    pub offset: Offset,
    /// The object format's number for its type, which only the handler interprets.
    pub kind: u32,
    /// Whether the value is relative to the place.
    pub pc_relative: bool,
    /// The size of the field in bytes.
    pub size: u8,
}

impl Relocation {
    /// A relocation of a 4-byte field that is relative to its place, as those of branches are.
    pub fn branch(offset: Offset, kind: u32) -> Self {
        Self { offset, kind, pc_relative: true, size: 4 }
    }

    /// Refuses all but a branch relocation of type `kind`, and gives its place.
    pub(crate) fn require(self, kind: u32) -> Result<usize, SiteFault> {
        if self != Self::branch(self.offset, kind) {
            return Err(SiteFault::NotABranch);
        }
        usize::try_from(self.offset.0).map_err(|_| SiteFault::Truncated)
    }
}

/// Which of a processor's instruction sets a site is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    /// The first or only one.
    Main,
    /// The second one: Thumb.
    Alternate,
}

/// How a branch passes control.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Flow {
    /// It always calls. Only this kind is rewritten in place.
    Call,
    /// It calls if a condition holds.
    ConditionalCall,
    /// It is a tail call, conditional or not.
    Jump,
}

impl Flow {
    /// `call`, `conditional-call` or `jump`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::ConditionalCall => "conditional-call",
            Self::Jump => "jump",
        }
    }
}

/// A checked call or jump.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branch {
    /// Its first byte, from the start of the function.
    pub start: Offset,
    /// The whole instruction, as the object has it.
    pub code: Code,
    /// How it passes control.
    pub flow: Flow,
    /// Its instruction set.
    pub mode: Mode,
}

impl Branch {
    /// A branch in the main instruction set.
    pub fn new(start: Offset, code: Code, flow: Flow) -> Self {
        Self { start, code, flow, mode: Mode::Main }
    }
}

/// A function that stands in for a site.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thunk {
    /// Its code.
    pub code: Vec<u8>,
    /// Where the no-op is in it.
    pub site: Offset,
}

impl Thunk {
    /// The no-op between an entry sequence and a return.
    pub fn new(entry: &[u8], no_op: Code, exit: &[u8]) -> Self {
        Self { code: [entry, &no_op, exit].concat(), site: Offset(entry.len() as u64) }
    }
}

/// Up to 15 bytes of machine code, held inline. It displays in hex.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Code {
    pub(crate) bytes: [u8; 15],
    pub(crate) len: u8,
}

impl Code {
    /// From an array. A longer one does not compile.
    pub fn new<const N: usize>(code: [u8; N]) -> Self {
        const { assert!(N <= 15) };
        let mut bytes = [0; 15];
        bytes[..N].copy_from_slice(&code);
        Self { bytes, len: N as u8 }
    }

    /// Whether `code` starts with these bytes. For so few, this is quicker than a comparison of slices.
    #[inline]
    pub fn starts(&self, code: &[u8]) -> bool {
        code.len() >= self.len() && self.iter().zip(code).all(|(wanted, found)| wanted == found)
    }

    pub(crate) fn from_word(word: u32) -> Self {
        Self::new(word.to_le_bytes())
    }

    /// The first four bytes as a little-endian number.
    pub(crate) fn word(self) -> u32 {
        u32::from_le_bytes([self.bytes[0], self.bytes[1], self.bytes[2], self.bytes[3]])
    }

    pub(crate) fn read_word(code: &[u8], at: usize) -> Result<Self, SiteFault> {
        code.get(at..).and_then(|rest| rest.first_chunk::<4>()).map(|word| Self::new(*word)).ok_or(SiteFault::Truncated)
    }
}

impl Deref for Code {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" "))
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{self}]")
    }
}

/// Why a site cannot be rewritten.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SiteFault {
    /// The symbol's address is taken.
    #[error("the symbol is used as data, and a probe can only be called")]
    NotABranch,
    /// The relocation is a branch's and the bytes are not.
    #[error("the instruction ({0}) is not a call or a jump")]
    UnknownInstruction(Code),
    /// The instruction does not lie within its function.
    #[error("the instruction runs past the end of its function")]
    Truncated,
    /// The instruction is at an offset where none can be.
    #[error("the instruction is misaligned")]
    Misaligned,
    /// No symbol comes before the site in its section, so nothing names or locates it.
    #[error("it is not inside a function that has a symbol")]
    NoFunction,
    /// The branch is to a place after or before the symbol.
    #[error("the branch has an addend")]
    Addend,
    /// A call that is not the last instruction of its IT block, which Arm leaves unpredictable.
    #[error("the branch is not the last instruction of its IT block")]
    InsideItBlock,
    /// The thunk or the DOF is too far from the site.
    #[error(
        "the distance of {0} bytes to its thunk or DOF is out of range; an arm64 jump reaches 128 MiB, and a DOF 2 GiB"
    )]
    OutOfRange(i64),
    /// The handler's no-op or branch does not have the size of the instruction that it replaces.
    #[error("the replacement does not have the size of the instruction")]
    SizeMismatch,
    /// Another site has some of the same bytes.
    #[error("it overlaps another site")]
    Overlap,
    /// The piece no longer holds the instruction that was checked.
    #[error("its piece was changed after the site was added")]
    Changed,
}

/// The distance from `pc` to `to` in units of 2^`shift` bytes, as a two's complement field of `bits` bits.
pub(crate) fn displacement(pc: Address, to: Address, shift: u32, bits: u32) -> Result<u32, SiteFault> {
    let distance = to.distance_from(pc);
    let (units, limit) = (distance >> shift, 1i64 << (bits - 1));
    if units << shift != distance {
        return Err(SiteFault::Misaligned);
    }
    if !(-limit..limit).contains(&units) {
        return Err(SiteFault::OutOfRange(distance));
    }
    Ok((units & (2 * limit - 1)) as u32)
}

/// The inverse of [`displacement`]. Bits of `field` above `bits` are ignored.
pub(crate) fn displaced(pc: Address, field: u32, shift: u32, bits: u32) -> Address {
    let units = i64::from((field << (32 - bits)) as i32 >> (32 - bits));
    Address(pc.0.wrapping_add_signed(units << shift))
}
