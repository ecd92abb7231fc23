//! What has become of one object's function, by the linker's map and the image's symbols.
//!
//! A record names its function only by the symbol's name. The record of a function that was overridden, folded or
//! collected would be read against the code of another.
//!
//! | State | Evidence |
//! |---|---|
//! | Live | Its section is in the map, and its symbol is at its place there |
//! | Overridden | Its section is in the map and its symbol is not there, or another definition has its name |
//! | Folded | Its section is not in the map, and the image still has its symbol |
//! | Stripped | Its section is not in the map, and nor is its symbol in the image |

use std::cell::OnceCell;

use foldhash::HashMap;
use probelink::{Address, Binding, Offset};
use probelink_files::At;
use probelink_formats::pe;

use crate::elf_pe::command_line::{CommandLine, LinkerKind};
use crate::elf_pe::image::Image;
use crate::elf_pe::map::InputSection;
use crate::elf_pe::object::ProbeObject;
use crate::elf_pe::placement::Placement;
use crate::elf_pe::symbols::{Function, functions_of};
use crate::error::Error;
use crate::labels::FileNumber;
use crate::ledger::{Place, State};

/// A function with records, in an object that a file of the map may be.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'c, 'a> {
    pub object: &'a ProbeObject<'a>,
    pub file: FileNumber,
    pub function: &'c Function<'c>,
    /// Whether the linker has copied its record into the image.
    pub is_in_image: bool,
}

pub(super) struct Evidence<'e, 'a> {
    image: &'e Image<'e>,
    placement: &'e Placement<'e, 'a>,
    line: &'e CommandLine,
    /// The image's own.
    symbols: HashMap<&'e [u8], Vec<Function<'e>>>,
    /// How often the map has each name, and how often a default for a weak symbol of that name.
    listed: OnceCell<HashMap<&'e [u8], Listings>>,
}

#[derive(Default, Clone, Copy)]
struct Listings {
    plain: usize,
    weak_defaults: usize,
}

/// Whether a map could spell the symbol `name` as `listed`.
fn may_be_spelled(name: &[u8], listed: &[u8]) -> bool {
    let is_mangled = [&b"_Z"[..], b"__Z", b"_R", b"?"].iter().any(|prefix| name.starts_with(prefix));
    let is_demangled = listed.iter().any(|byte| b"(:".contains(byte));
    let without_version = listed.split(|&byte| byte == b'@').next();
    // GNU ld leaves out the underscore of 32-bit Windows.
    listed == name
        || without_version == Some(name)
        || name.strip_prefix(b"_") == Some(listed)
        || is_mangled && is_demangled
}

impl<'e, 'a> Evidence<'e, 'a> {
    pub fn new(image: &'e Image<'e>, placement: &'e Placement<'e, 'a>, line: &'e CommandLine) -> Result<Self, Error> {
        let mut symbols: HashMap<&[u8], Vec<Function>> = HashMap::default();
        // In PE, the default of a weak function keeps a symbol even if it is overridden.
        for function in
            functions_of(&image.file).at(&image.path)?.into_iter().filter(|function| !function.is_weak_default)
        {
            symbols.entry(function.name).or_default().push(function);
        }
        Ok(Self { image, placement, line, symbols, listed: OnceCell::new() })
    }

    /// Whether a record's being in the image shows that its code is.
    pub fn drops_records_with_code(&self) -> bool {
        match self.placement.map.linker {
            LinkerKind::Lld => true,
            LinkerKind::GnuLd => !self.image.is_pe(),
            LinkerKind::Gold | LinkerKind::Mold => false,
        }
    }

    pub fn state_of(&self, candidate: Candidate<'_, 'a>) -> Result<State, Error> {
        let Candidate { object, file, function, is_in_image } = candidate;
        let section = object.code_section(function.section)?;
        let placed = self.placement.sections(file, section.name);
        let start = Offset(function.extent.start);
        let size = function.extent.end - function.extent.start;
        let live_at = |address| State::Live(Some(Place { address, size }));
        let can_be_overridden =
            function.binding == Binding::Weak || function.binding == Binding::Global && self.line.allows_duplicates;

        let symbols = self.symbols.get(function.name).map_or(&[][..], Vec::as_slice);
        for address in symbols.iter().map(|symbol| Address(symbol.extent.start)) {
            let section_address = Address(address.0.wrapping_sub(start.0));
            let from = placed.partition_point(|placed| placed.address < section_address);
            let mut there = placed[from..].iter().take_while(|placed| placed.address == section_address);
            if there.any(|placed| placed.size == section.size) && self.has_its_code(candidate, address)? {
                return Ok(live_at(address));
            }
        }
        if is_in_image && !can_be_overridden && self.drops_records_with_code() {
            return Ok(State::Live(None));
        }
        let has_global_symbol = symbols.iter().any(|symbol| symbol.binding != Binding::Local);
        if can_be_overridden && has_global_symbol {
            return Ok(State::Overridden);
        }

        // The symbol table has not shown it, so the map must.
        let is_unlisted = !self.lists_locals() && !object.has_exports(function.section);
        let mut possible = Vec::new();
        for &placed in placed.iter().filter(|placed| placed.size == section.size) {
            let is_of_another = is_unlisted && self.placement.map.has_symbols_in(placed);
            if !is_of_another && self.has_its_code(candidate, placed.address + start)? {
                possible.push(placed);
            }
        }
        let Some(first) = possible.first() else {
            return Ok(if symbols.is_empty() || !self.line.folds { State::Stripped } else { State::Folded });
        };
        let is_listed = |placed: &&&InputSection| {
            let mut listed = self.placement.map.symbols_at(placed, placed.address + start).iter();
            listed.any(|symbol| may_be_spelled(function.name, symbol.name))
        };
        let listed = possible.iter().find(is_listed);
        let alike = placed.iter().filter(|placed| placed.size == section.size).count();
        let has_one_object = self.placement.objects_of(file).len() == 1;
        let is_only_choice = || Ok::<_, Error>(possible.len() == 1 && !object.has_twin(function, is_unlisted)?);
        Ok(match listed {
            Some(placed) if possible.len() == 1 => live_at(placed.address + start),
            Some(_) => State::Live(None),
            None if function.is_weak_default => self.state_of_weak_default(candidate, first.address + start),
            None if can_be_overridden => State::Overridden,
            None if is_only_choice()? => live_at(first.address + start),
            None if alike == object.count_alike(section) && has_one_object => State::Live(None),
            None if self.shows_all(function) => State::Stripped,
            None => State::Unproven { is_in_image },
        })
    }

    fn lists_locals(&self) -> bool {
        matches!(self.placement.map.linker, LinkerKind::Lld | LinkerKind::Mold)
    }

    /// Whether the image or the map would show `function` if it were there.
    fn shows_all(&self, function: &Function) -> bool {
        let has_all_symbols = !self.line.hides_symbols && !self.symbols.is_empty();
        !function.name.is_empty() && (has_all_symbols || self.lists_locals() || function.binding != Binding::Local)
    }

    /// A name and a size mostly tell a section. If they do not, the code must be the function's too.
    fn has_its_code(&self, candidate: Candidate, address: Address) -> Result<bool, Error> {
        let Candidate { object, file, function, .. } = candidate;
        let section = object.code_section(function.section)?;
        let is_unique = self.placement.sections(file, section.name).len() == 1
            && self.placement.objects_of(file).len() == 1
            && object.count_alike(section) == 1;
        Ok(is_unique || object.matches(function, self.image.code_at(address)?)?)
    }

    /// COFF's weak symbol is an alias of a default. lld lists the alias beside the one that prevails, and GNU ld does not.
    fn state_of_weak_default(&self, candidate: Candidate, address: Address) -> State {
        let listed = self.listed.get_or_init(|| {
            let mut listed: HashMap<&[u8], Listings> = HashMap::default();
            for symbol in &self.placement.map.symbols {
                match pe::weak_default_of(symbol.name) {
                    Some(name) => listed.entry(name).or_default().weak_defaults += 1,
                    None => listed.entry(symbol.name).or_default().plain += 1,
                }
            }
            listed
        });
        let function = candidate.function;
        match listed.get(function.name) {
            _ if self.placement.map.linker == LinkerKind::Lld => State::Overridden,
            Some(Listings { plain: 1.., .. }) => State::Overridden,
            Some(Listings { weak_defaults: 1, .. }) => {
                State::Live(Some(Place { address, size: function.extent.end - function.extent.start }))
            }
            _ => State::Unproven { is_in_image: candidate.is_in_image },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::may_be_spelled;

    #[test]
    fn a_name_in_a_map_is_the_symbol_or_what_it_demangles_to() {
        let spelled = [("f", "f"), ("f", "f@@V1"), ("_f", "f"), ("_Z1fi", "f(int)"), ("?f@@YAHH@Z", "?f@@YAHH@Z")];
        assert!(spelled.iter().all(|(name, listed)| may_be_spelled(name.as_bytes(), listed.as_bytes())));
        let others = [("f", "g"), ("f", "f(int)"), ("_Z1fi", "g"), ("f", "$x"), ("f", ".weak.f.default.g")];
        assert!(!others.iter().any(|(name, listed)| may_be_spelled(name.as_bytes(), listed.as_bytes())));
    }
}
