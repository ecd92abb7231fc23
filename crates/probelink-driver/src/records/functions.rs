//! What has become of one object's function, by the linker's map and the image's symbols.
//!
//! A record names its function only by the symbol's name. The record of a function that was overridden, folded or
//! collected would be read against the code of another.
//!
//! | State | Evidence |
//! |---|---|
//! | Live | Its section is in the map, and its symbol is at its place there |
//! | Overridden | Another definition has its name in the image. Or there is one, and the map does not list its symbol |
//! | Folded | Its section is not in the map, and the image still has its symbol |
//! | Stripped | Its section is not in the map, and nor is its symbol in the image |
//!
//! A map has no quotes. So its not having a name counts only if that name is [plain](is_plain).

use std::cell::OnceCell;

use foldhash::HashMap;
use object::Object;
use probelink::{Address, Binding, Offset};
use probelink_files::At;
use probelink_formats::pe;

use crate::command::elf_or_pe::CommandLine;
use crate::error::Error;
use crate::inputs::labels::FileNumber;
use crate::inputs::scan::LinkInputs;
use crate::ledger::{Place, State};
use crate::linkers::interface::ElfOrPeHabits;
use crate::records::lookalikes::Lookalikes;
use crate::records::moved_symbols::{MovedSymbols, shortens_code};
use crate::records::rivals::{Rival, Rivals};
use crate::sections::image::Image;
use crate::sections::map::{is_mangled, is_plain};
use crate::sections::object::ProbeObject;
use crate::sections::placement::Placement;
use crate::sections::symbols::{Function, functions_of};

/// A function with records, in an object that a file of the map may be.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'c, 'a> {
    pub object: &'a ProbeObject<'a>,
    pub file: FileNumber,
    pub function: &'c Function<'c>,
    /// Whether the linker has copied its record into the image.
    pub is_in_image: bool,
    /// Whether it would have dropped the record together with the function's code.
    pub follows_code: bool,
}

pub(crate) struct Evidence<'e, 'a> {
    image: &'e Image<'e>,
    placement: &'e Placement<'e, 'a>,
    line: &'e CommandLine,
    inputs: &'e LinkInputs<'a>,
    habits: ElfOrPeHabits,
    lookalikes: Lookalikes<'e, 'a>,
    /// They are read when they are first needed, which in most links is never.
    rivals: Option<Rivals<'a>>,
    moved: OnceCell<MovedSymbols<'e>>,
    /// The image's own, each list by address.
    symbols: HashMap<&'e [u8], Vec<Function<'e>>>,
    /// How often the map has each name, and how often a default for a weak symbol of that name.
    listed: OnceCell<HashMap<&'e [u8], Listings>>,
}

#[derive(Default, Clone, Copy)]
struct Listings {
    plain: usize,
    weak_defaults: usize,
}

impl<'e, 'a: 'e> Evidence<'e, 'a> {
    pub fn new(
        image: &'e Image<'e>,
        placement: &'e Placement<'e, 'a>,
        habits: ElfOrPeHabits,
        line: &'e CommandLine,
        inputs: &'e LinkInputs<'a>,
    ) -> Result<Self, Error> {
        let mut symbols: HashMap<&[u8], Vec<Function>> = HashMap::default();
        // In PE, the default of a weak function keeps a symbol even if it is overridden.
        for function in
            functions_of(&image.file).at(&image.path)?.into_iter().filter(|function| !function.is_weak_default)
        {
            symbols.entry(function.name).or_default().push(function);
        }
        for functions in symbols.values_mut() {
            functions.sort_by_key(|function| function.extent.start);
        }
        let lookalikes = Lookalikes::new(image, placement);
        Ok(Self {
            image,
            placement,
            line,
            inputs,
            habits,
            lookalikes,
            rivals: None,
            moved: OnceCell::new(),
            symbols,
            listed: OnceCell::new(),
        })
    }

    fn symbols_of(&self, function: &Function) -> &[Function<'e>] {
        self.symbols.get(function.name).map_or(&[], Vec::as_slice)
    }

    /// Where the symbol table and the map agree that the function is.
    fn address_by_symbol(&self, candidate: Candidate<'_, 'a>) -> Result<Option<Address>, Error> {
        let Candidate { object, file, function, .. } = candidate;
        let placed = self.placement.sections_like(file, object.code_section(function.section)?);
        let symbols = self.symbols_of(function);
        let start = Offset(function.extent.start);
        // Either list can be long, so the shorter is searched for in the other.
        let addresses: Vec<Address> = if symbols.len() <= placed.len() {
            let is_placed = |address: &Address| placed.binary_search_by_key(address, |it| it.address + start).is_ok();
            symbols.iter().map(|symbol| Address(symbol.extent.start)).filter(is_placed).collect()
        } else {
            let has_symbol = |address: &Address| symbols.binary_search_by_key(&address.0, |it| it.extent.start).is_ok();
            placed.iter().map(|section| section.address + start).filter(has_symbol).collect()
        };
        for address in addresses {
            if self.is_unique(candidate)? || object.matches(function, self.image.code_at(address)?)? {
                return Ok(Some(address));
            }
        }
        Ok(None)
    }

    fn rival_of(&mut self, candidate: Candidate<'_, 'a>) -> Result<Rival, Error> {
        if !candidate.function.can_be_overridden(self.line.allows_duplicates) {
            return Ok(Rival::None);
        }
        let rivals = match &self.rivals {
            Some(rivals) => rivals,
            None => self.rivals.insert(Rivals::new(self.placement, self.line, self.inputs)?),
        };
        Ok(rivals.of(candidate.function.name, candidate.object.bytes))
    }

    pub fn state_of(&mut self, candidate: Candidate<'_, 'a>) -> Result<State, Error> {
        let Candidate { object, file, function, is_in_image, follows_code } = candidate;
        let can_be_overridden = function.can_be_overridden(self.line.allows_duplicates);
        if let Some(address) = self.address_by_symbol(candidate)? {
            return Ok(State::Live(Some(Place { address, size: function.size() })));
        }
        if is_in_image && !can_be_overridden && follows_code {
            return Ok(State::Live(None));
        }
        let name = object.code_section(function.section)?.name;
        let is_placed = !self.placement.sections(file, name).is_empty();
        if !is_placed && !is_plain(name) || self.placement.lacks_address(file, name) {
            return self.state_without_map(candidate);
        }
        if is_placed && shortens_code(self.image.file.architecture()) {
            return self.state_in_shortened_code(candidate, name);
        }
        // LTO may have removed the definition that prevails, so that no symbol of that name is left.
        let has_no_symbol = !self.image.is_pe() && self.has_all_symbols() && self.symbols_of(function).is_empty();
        if (self.has_global_symbol(function) || has_no_symbol) && self.rival_of(candidate)? != Rival::None {
            return Ok(State::Overridden);
        }
        self.state_by_map(candidate, can_be_overridden)
    }

    fn has_global_symbol(&self, function: &Function) -> bool {
        self.symbols_of(function).iter().any(|symbol| symbol.binding != Binding::Local)
    }

    /// For a function whose section the map may have under a name that was misread, or without its address.
    fn state_without_map(&mut self, candidate: Candidate<'_, 'a>) -> Result<State, Error> {
        let Candidate { object, function, is_in_image, follows_code, .. } = candidate;
        let rival = self.rival_of(candidate)?;
        for symbol in self.symbols_of(function).iter().filter(|_| rival != Rival::Prevailing) {
            let address = Address(symbol.extent.start);
            if symbol.size() == function.size() && object.matches(function, self.image.code_at(address)?)? {
                return Ok(State::Live(Some(Place { address, size: function.size() })));
            }
        }
        let has_its_code = is_in_image && follows_code
            || !self.line.may_drop_code() && !self.line.folds
            || self.are_all_placed(candidate)?;
        Ok(match rival {
            Rival::Prevailing => State::Overridden,
            Rival::Possible if self.has_global_symbol(function) => State::Overridden,
            _ if self.has_all_symbols() && !function.name.is_empty() && self.symbols_of(function).is_empty() => {
                State::Stripped
            }
            Rival::None if has_its_code => State::Live(None),
            _ => State::Unproven { is_in_image },
        })
    }

    /// Whether the map has as many sections with the name of the function's as its object does.
    fn are_all_placed(&self, candidate: Candidate<'_, 'a>) -> Result<bool, Error> {
        let Candidate { object, file, function, .. } = candidate;
        let name = object.code_section(function.section)?.name;
        Ok(self.placement.sections(file, name).len() >= object.count_sections_named(name))
    }

    fn moved(&self) -> &MovedSymbols<'e> {
        self.moved.get_or_init(|| MovedSymbols::new(self.placement, self.image.file.architecture()))
    }

    /// The map has sections with the name of the function's, which is `section`. Their sizes and their code tell nothing.
    fn state_in_shortened_code(&mut self, candidate: Candidate<'_, 'a>, section: &'e [u8]) -> Result<State, Error> {
        let Candidate { file, function, is_in_image, follows_code, .. } = candidate;
        let symbols = self.symbols_of(function);
        let is_placed = |symbol: &&Function| self.moved().is_in_section(file, section, Address(symbol.extent.start));
        if let Some(symbol) = symbols.iter().find(is_placed) {
            return Ok(State::Live(Some(Place { address: Address(symbol.extent.start), size: symbol.size() })));
        }
        let are_all_placed = self.are_all_placed(candidate)?;
        let is_not_there = !symbols.is_empty() || self.has_all_symbols() && !function.name.is_empty();
        Ok(match self.rival_of(candidate)? {
            Rival::None if are_all_placed || is_in_image && follows_code => State::Live(None),
            Rival::None if is_not_there => State::Stripped,
            Rival::None => State::Unproven { is_in_image },
            Rival::Possible if !is_not_there => self.state_of_unlisted(candidate)?,
            Rival::Possible | Rival::Prevailing => State::Overridden,
        })
    }

    /// For a function that could be overridden, whose section is in the map, and whose symbol the map does not list at its place.
    fn state_of_unlisted(&mut self, candidate: Candidate<'_, 'a>) -> Result<State, Error> {
        let Candidate { file, function, is_in_image, .. } = candidate;
        let rival = self.rival_of(candidate)?;
        let may_be_demangled = is_mangled(function.name) && self.moved().has_demangled(file);
        Ok(match rival {
            Rival::None => State::Live(None),
            Rival::Prevailing => State::Overridden,
            Rival::Possible if self.moved().has(file, function.name) => State::Live(None),
            Rival::Possible if is_plain(function.name) && !may_be_demangled => State::Overridden,
            Rival::Possible => State::Unproven { is_in_image },
        })
    }

    /// For a function that the symbol table has not shown.
    fn state_by_map(&mut self, candidate: Candidate<'_, 'a>, can_be_overridden: bool) -> Result<State, Error> {
        let Candidate { object, file, function, is_in_image, .. } = candidate;
        let start = Offset(function.extent.start);
        let live_at = |address| State::Live(Some(Place { address, size: function.size() }));
        let is_unlisted = !self.habits.map_lists_locals && !object.has_exports(function.section);
        let is_unique = self.is_unique(candidate)?;
        let Some(matches) = self.lookalikes.in_map(object, file, function, is_unlisted, is_unique)? else {
            let is_folded = self.line.folds && !self.symbols_of(function).is_empty();
            return Ok(if is_folded { State::Folded } else { State::Stripped });
        };
        let first = matches.sections[0].address + start;
        let is_only_match = matches.sections.len() == 1;
        let is_listed = matches.listing(function.name).is_some();

        let section = object.code_section(function.section)?;
        let are_all_placed = self.placement.objects_of(file).len() == 1
            && self.placement.sections_like(file, section).len() == object.sections_like(section).len();
        Ok(if is_listed {
            if is_only_match { live_at(first) } else { State::Live(None) }
        } else if function.is_weak_default {
            self.state_of_weak_default(candidate, first)
        } else if can_be_overridden {
            self.state_of_unlisted(candidate)?
        } else if is_only_match && !self.lookalikes.has_twin(object, function, is_unlisted)? {
            live_at(first)
        } else if are_all_placed {
            State::Live(None)
        } else if self.shows_all(function) {
            State::Stripped
        } else {
            State::Unproven { is_in_image }
        })
    }

    fn has_all_symbols(&self) -> bool {
        !self.line.hides_symbols && !self.symbols.is_empty()
    }

    /// Whether the image or the map would show `function` if it were there.
    fn shows_all(&self, function: &Function) -> bool {
        !function.name.is_empty()
            && (self.has_all_symbols() || self.habits.map_lists_locals || function.binding != Binding::Local)
    }

    /// Whether the function's section has a name of its own. If not, only its code tells it from others.
    fn is_unique(&self, candidate: Candidate<'_, 'a>) -> Result<bool, Error> {
        let Candidate { object, file, function, .. } = candidate;
        let section = object.code_section(function.section)?;
        Ok(self.placement.sections(file, section.name).len() == 1
            && self.placement.objects_of(file).len() == 1
            && object.sections_like(section).len() == 1)
    }

    /// COFF's weak symbol is an alias of a default function. This one's name is not listed at its default.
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
            _ if self.habits.map_lists_weak_symbols => State::Overridden,
            Some(Listings { plain: 1.., .. }) => State::Overridden,
            Some(Listings { weak_defaults: 1, .. }) => State::Live(Some(Place { address, size: function.size() })),
            _ => State::Unproven { is_in_image: candidate.is_in_image },
        }
    }
}
