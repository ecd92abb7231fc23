//! The names by which the compiler knows the image's functions.

use foldhash::HashMap;
use object::{Architecture, BinaryFormat, Object};
use probelink::Address;
use probelink::comdat::pseudo::Guid;

use crate::pseudo::{Function, PseudoProbes};
use crate::symbols::Symbols;

/// What ThinLTO and partial inlining append to a name, before a number. The compiler takes them off in this order.
const SUFFIXES: [&str; 2] = [".llvm", ".part"];

pub(super) struct Names {
    symbols: HashMap<Address, String>,
    has_underscores: bool,
    /// Where `_name@8` is the compiler's own name of a stdcall function.
    is_i386_windows: bool,
}

impl Names {
    pub fn new(file: &object::File, symbols: &Symbols, probes: &PseudoProbes) -> Self {
        let named = symbols.code().map(|symbol| (symbol.address, String::from_utf8_lossy(symbol.name).into_owned()));
        // Of several names for one address, the first that has probes prevails.
        let with_probes = probes.functions().iter().rev().map(|function| (function.start, function.symbol.clone()));
        Self {
            symbols: named.chain(with_probes).collect(),
            has_underscores: file.format() == BinaryFormat::MachO,
            is_i386_windows: file.format() == BinaryFormat::Pe && file.architecture() == Architecture::I386,
        }
    }

    fn of_symbol<'s>(&self, mut name: &'s str) -> &'s str {
        if self.has_underscores || self.is_i386_windows && !name.contains('@') {
            name = name.strip_prefix('_').unwrap_or(name);
        }
        for suffix in SUFFIXES {
            name = name.rsplit_once('.').and_then(|(start, _)| start.strip_suffix(suffix)).unwrap_or(name);
        }
        name
    }

    /// None if no function starts there.
    pub fn at(&self, address: Address) -> Option<&str> {
        Some(self.of_symbol(self.symbols.get(&address)?))
    }

    /// The source function of `function`. If its symbol does not tell, as under an `asm` label, all that it could be.
    pub fn sources_of(&self, function: &Function) -> Vec<Guid> {
        let named = Guid::of(self.of_symbol(&function.symbol).as_bytes());
        if function.roots.contains(&named) { vec![named] } else { function.roots.clone() }
    }
}
