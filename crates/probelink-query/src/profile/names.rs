//! The names by which the compiler knows the image's functions.

use foldhash::HashMap;
use object::{Architecture, BinaryFormat, Object};
use probelink::Address;
use probelink::comdat::pseudo::Guid;

use crate::pseudo::{Function, PseudoProbes};
use crate::symbols::Symbols;

/// What ThinLTO and partial inlining append to a name, before a number. The compiler takes them off in this order.
const SUFFIXES: [&str; 2] = [".llvm", ".part"];

/// A linkage name as the compiler looks it up in a profile.
pub(super) fn canonical(mut name: &str) -> &str {
    for suffix in SUFFIXES {
        name = name.rsplit_once('.').and_then(|(start, _)| start.strip_suffix(suffix)).unwrap_or(name);
    }
    name
}

/// How a format's symbols differ from linkage names.
#[derive(Clone, Copy)]
pub(super) struct Spelling {
    has_underscores: bool,
    /// Where `_name@8` is the compiler's own name of a stdcall function.
    is_i386_windows: bool,
}

impl Spelling {
    pub fn of(file: &object::File) -> Self {
        Self {
            has_underscores: file.format() == BinaryFormat::MachO,
            is_i386_windows: file.format() == BinaryFormat::Pe && file.architecture() == Architecture::I386,
        }
    }

    pub fn name_of(self, symbol: &str) -> &str {
        let has_underscore = self.has_underscores || self.is_i386_windows && !symbol.contains('@');
        canonical(symbol.strip_prefix('_').filter(|_| has_underscore).unwrap_or(symbol))
    }
}

pub(super) struct Names {
    by_start: HashMap<Address, String>,
    spelling: Spelling,
}

impl Names {
    pub fn new(file: &object::File, symbols: &Symbols, probes: &PseudoProbes) -> Self {
        let mut names = Self { by_start: HashMap::default(), spelling: Spelling::of(file) };
        for symbol in symbols.code() {
            names.by_start.insert(symbol.address, names.spelling.name_of(&String::from_utf8_lossy(symbol.name)).into());
        }
        // Of several names for one address, the first that has probes prevails.
        for function in probes.functions().iter().rev() {
            names.by_start.insert(function.start, names.of_function(function).into());
        }
        names
    }

    pub fn of_function<'f>(&self, function: &'f Function) -> &'f str {
        let is_source = |name: &&str| function.roots.contains(&Guid::of(name.as_bytes()));
        let name = self.spelling.name_of(&function.symbol);
        // LTO numbers a static function whose name is taken.
        let unnumbered =
            name.rsplit_once('.').filter(|(_, number)| number.parse::<u64>().is_ok()).map(|(start, _)| start);
        [name].into_iter().chain(unnumbered).find(is_source).unwrap_or(name)
    }

    /// None if no function starts there.
    pub fn at(&self, address: Address) -> Option<&str> {
        self.by_start.get(&address).map(String::as_str)
    }

    /// The source function of `function`. If its symbol does not tell, as under an `asm` label, all that it could be.
    pub fn sources_of(&self, function: &Function) -> Vec<Guid> {
        let named = Guid::of(self.of_function(function).as_bytes());
        if function.roots.contains(&named) { vec![named] } else { function.roots.clone() }
    }
}
