//! Addresses, offsets and indexes, each with a type of its own.

use std::fmt;
use std::ops::Add;

/// A virtual address in an image.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

/// A distance in bytes from the start of a file, section or piece.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Offset(pub u64);

impl Address {
    /// The signed distance from `origin` to this address.
    pub fn distance_from(self, origin: Self) -> i64 {
        self.0.wrapping_sub(origin.0) as i64
    }
}

/// Addresses wrap, as a processor's do.
impl Add<Offset> for Address {
    type Output = Self;

    fn add(self, offset: Offset) -> Self {
        Self(self.0.wrapping_add(offset.0))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// A power of two.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alignment(u8);

impl Alignment {
    /// No alignment.
    pub const BYTE: Self = Self(0);

    /// 2 to the power `exponent`, if that fits 64 bits.
    pub const fn from_exponent(exponent: u32) -> Option<Self> {
        if exponent < 64 { Some(Self(exponent as u8)) } else { None }
    }

    /// An alignment of `bytes`, if that is a power of two.
    pub const fn from_bytes(bytes: u64) -> Option<Self> {
        if bytes.is_power_of_two() { Self::from_exponent(bytes.trailing_zeros()) } else { None }
    }

    /// The alignment in bytes.
    pub const fn bytes(self) -> u64 {
        1 << self.0
    }

    /// Its base-2 logarithm.
    pub const fn exponent(self) -> u32 {
        self.0 as u32
    }
}

/// An object's position in link order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub u32);

/// A position in [`Input::sections`](crate::Input::sections).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SectionIndex(pub u32);

/// A position in [`Input::pieces`](crate::Input::pieces).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PieceIndex(pub u32);

/// A position in [`Input::groups`](crate::Input::groups).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupIndex(pub u32);

/// A piece among those of all objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PieceId {
    /// Its object.
    pub object: ObjectId,
    /// Its position there.
    pub piece: PieceIndex,
}

impl ObjectId {
    /// One of this object's pieces.
    pub fn piece(self, piece: PieceIndex) -> PieceId {
        PieceId { object: self, piece }
    }
}
