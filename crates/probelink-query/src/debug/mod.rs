//! Debug information: one body of DWARF, or a debug map that spreads it over the objects of a link.

mod lines;
mod map;
mod module;

use std::ops::Range;

pub(crate) use map::DebugMap;
pub(crate) use module::Module;
use probelink::Address;

use crate::error::Fallible;
use crate::{Frame, Location, Row};

pub(crate) enum DebugInfo<'a> {
    None,
    Whole(Module<'a>),
    Map(DebugMap<'a>),
}

impl<'a> DebugInfo<'a> {
    pub fn frames(&self, address: Address, detailed: bool) -> Fallible<Vec<Frame>> {
        match self {
            Self::None => Ok(Vec::new()),
            Self::Whole(module) => module.frames(address, detailed),
            Self::Map(map) => map.frames(address, detailed),
        }
    }

    /// The rows that overlap `range`, by address.
    pub fn rows(&self, range: Range<Address>) -> Fallible<Vec<Row>> {
        match self {
            _ if range.is_empty() => Ok(Vec::new()),
            Self::None => Ok(Vec::new()),
            Self::Whole(module) => module.rows(range),
            Self::Map(map) => map.rows(range),
        }
    }

    /// An identity for each frame at `address`, outermost first.
    pub fn scopes(&self, address: Address) -> Fallible<Vec<usize>> {
        match self {
            Self::None => Ok(Vec::new()),
            Self::Whole(module) => module.scopes(address),
            Self::Map(map) => map.translate(address).map_or(Ok(Vec::new()), |(module, address)| module.scopes(address)),
        }
    }

    pub fn variable(&self, address: Address) -> Fallible<Option<Location>> {
        match self {
            Self::None => Ok(None),
            Self::Whole(module) => module.variable(address),
            Self::Map(map) => map.translate(address).map_or(Ok(None), |(module, address)| module.variable(address)),
        }
    }

    pub fn modules(&self) -> Vec<&Module<'a>> {
        match self {
            Self::None => Vec::new(),
            Self::Whole(module) => vec![module],
            Self::Map(map) => map.modules().collect(),
        }
    }
}
