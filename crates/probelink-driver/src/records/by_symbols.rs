//! Enters pseudo-probe records into the ledger without a map: by the image's symbols, and the scanned objects.
//!
//! | State | Evidence |
//! |---|---|
//! | Live | A symbol has its function's name and code, or no function of that name can have been dropped or overridden |
//! | Folded | A live record's function is at the same address |
//! | Overridden | It is of a weak function, and the symbol of that name is strong or has another size |
//! | Stripped | The image has all of its symbols, and none of that name |

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use probelink::comdat::pseudo::Reader;
use probelink::section_names::RECORDS;
use probelink::{Address, Binding, PieceId};
use probelink_files::At;

use crate::command::elf_or_pe::CommandLine;
use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::ledger::{Ledger, LedgerObject, State};
use crate::linkers::interface::ElfOrPeHabits;
use crate::records::without_object::UnknownRecords;
use crate::sections::image::{self, Image};
use crate::sections::object::ProbeObject;
use crate::sections::symbols::{Function, functions_of};
use crate::warning::{Warning, WarningKind};

const UNPROVEN: State = State::Unproven { is_in_image: true };

/// A record of a scanned object.
struct KnownRecord<'a> {
    piece: PieceId,
    object: &'a ProbeObject<'a>,
    function: Option<&'a Function<'a>>,
    /// Whether a linker that drops a record with its code would do so for this one.
    follows_code: bool,
}

/// Adds the scanned objects to the ledger, and gives their records by their bytes, each list in link order.
fn known_records<'r, 'a: 'r>(
    ledger: &mut Ledger<'r>,
    inputs: &LinkInputs<'a>,
) -> Result<HashMap<&'a [u8], VecDeque<KnownRecord<'a>>>, Error> {
    let mut by_bytes: HashMap<&[u8], VecDeque<KnownRecord>> = HashMap::default();
    for input in inputs.all.iter().filter(|input| input.has_records_in_machine_code()) {
        let object = input.elf_or_coff(&inputs.store.files)?;
        let id = ledger.add_object(LedgerObject::Input(&object.streams.object));
        for section in &object.record_sections {
            for record in &section.records {
                let function = object.function_of(section, record.owner);
                let known =
                    KnownRecord { piece: id.piece(record.piece), object, function, follows_code: !section.is_joined };
                by_bytes.entry(object.streams.object[record.piece].contents).or_default().push_back(known);
            }
        }
    }
    Ok(by_bytes)
}

struct Symbols<'s> {
    image: &'s Image<'s>,
    line: &'s CommandLine,
    by_name: HashMap<&'s [u8], Vec<Function<'s>>>,
    /// Whether the symbol table would show any function that is in the image.
    is_complete: bool,
    habits: ElfOrPeHabits,
    /// The functions that have a live record, by address and by name.
    described: HashMap<Address, HashSet<&'s [u8]>>,
}

impl Symbols<'_> {
    /// Whether a record's being in the image shows that its code is.
    fn shows_live_code(&self, record: &KnownRecord) -> bool {
        !self.line.folds && (self.habits.drops_records_with_code && record.follows_code || !self.line.may_drop_code())
    }

    fn state_of(&mut self, record: &KnownRecord) -> Result<State, Error> {
        let Some(function) = record.function else { return Ok(UNPROVEN) };
        let can_be_overridden = function.can_be_overridden(self.line.allows_duplicates);
        let symbols = self.by_name.get(function.name).map_or(&[][..], Vec::as_slice);
        for symbol in symbols {
            let address = Address(symbol.extent.start);
            let names = self.described.entry(address).or_default();
            let has_same_size = self.image.is_pe() || symbol.size() == function.size();
            if has_same_size
                && !names.contains(function.name)
                && record.object.matches(function, self.image.code_at(address)?)?
            {
                names.insert(symbol.name);
                return Ok(if names.len() == 1 || !self.line.folds { State::Live(None) } else { State::Folded });
            }
        }
        let is_another = |symbol: &Function| {
            let has_its_record =
                self.described.get(&Address(symbol.extent.start)).is_some_and(|it| it.contains(symbol.name));
            let is_strong = function.binding == Binding::Weak && symbol.binding == Binding::Global;
            has_its_record || !self.image.is_pe() && (is_strong || symbol.size() != function.size())
        };
        Ok(match symbols {
            [] if self.is_complete => State::Stripped,
            [only] if can_be_overridden && only.binding != Binding::Local && is_another(only) => State::Overridden,
            _ if self.shows_live_code(record) && !can_be_overridden => State::Live(None),
            _ => UNPROVEN,
        })
    }
}

pub(crate) fn account<'r, 'a: 'r>(
    image: &Image<'r>,
    habits: ElfOrPeHabits,
    line: &CommandLine,
    inputs: &LinkInputs<'a>,
) -> Result<Ledger<'r>, Error> {
    let mut ledger = Ledger::default();
    let stream: &'r [u8] = inputs.store.files.keep(image.contents(RECORDS)?);
    if stream.is_empty()
        && inputs.direct.iter().any(|input| input.summary.has_pseudo_probes)
        && !habits.drops_records_with_code
    {
        let message = format!(
            "{}: the linker has left out its pseudo probes, and gave no map to restore them by",
            image.path.display()
        );
        ledger.warnings.push(Warning::new(WarningKind::Untraceable, message));
    }
    if !image::has_pseudo_probes(&image.file) {
        return Ok(ledger);
    }

    let functions = functions_of(&image.file).at(&image.path)?;
    let has_locals = functions.iter().any(|function| function.binding == Binding::Local);
    let mut symbols = Symbols {
        image,
        line,
        is_complete: !line.hides_symbols && has_locals,
        habits,
        by_name: HashMap::default(),
        described: HashMap::default(),
    };
    for function in functions.into_iter().filter(|function| !function.is_weak_default) {
        symbols.by_name.entry(function.name).or_default().push(function);
    }

    let mut known = known_records(&mut ledger, inputs)?;
    let mut unknown = UnknownRecords::new(&ledger, image);
    let mut reader = Reader::new(stream, image.byte_order());
    while let Some(record) = reader.record(|_| {}).map_err(|cause| image.damaged_stream(RECORDS, cause))? {
        match known.get_mut(record.bytes).and_then(VecDeque::pop_front) {
            Some(known) => ledger.add_piece(known.piece, symbols.state_of(&known)?),
            None => unknown.add(&mut ledger, record.bytes, UNPROVEN)?,
        }
    }
    unknown.finish(&mut ledger, image, inputs)?;
    Ok(ledger)
}
