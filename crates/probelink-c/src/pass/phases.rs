//! The pass as one value that goes through its phases, where Rust's API has a type for each.

use std::ffi::CString;
use std::mem::replace;

use probelink::comdat::{Fates, PerPiece};
use probelink::{
    Address, Binding, Fate, GeneratedSection, Liveness, Object, Output, Pass, PieceId, Plan, Reader, Site, Streams,
};
use probelink_driver::WarningKind;
use self_cell::self_cell;

use crate::boundary::Result;
use crate::error::probelink_error;
use crate::error::probelink_status::PROBELINK_ERROR_ORDER;
use crate::options::{PROBELINK_WARN_HASH_CONFLICTS, probelink_options};
use crate::owned::c_text;
use crate::pass::types::*;

// The host promises that the bytes of its objects outlive the pass.
type PassOf<'o> = Pass<'o, 'static>;
type PlanOf<'p> = Option<Plan<'p, 'static>>;

self_cell!(
    struct Selected {
        owner: Vec<Object<'static>>,
        #[covariant]
        dependent: PassOf,
    }
);

self_cell!(
    struct Unfinished {
        owner: Selected,
        #[covariant]
        dependent: PlanOf,
    }
);

struct Section {
    name: CString,
    generated: GeneratedSection,
    address: Option<Address>,
}

/// Finishing uses the plan up, so what the host may still ask for is copied out of it.
struct Planned {
    unfinished: Unfinished,
    fates: Fates,
    sites: Vec<(PieceId, Site<'static>)>,
    sections: Vec<Section>,
    streams: Streams,
    addresses: PerPiece<Option<Address>>,
    output: Option<Output>,
}

enum Phase {
    Adding(Vec<Object<'static>>),
    Selected(Selected, Liveness),
    Planned(Box<Planned>),
    Failed,
}

/// One link, by phase: add objects, select, say what is live, plan, give addresses, finish.
///
/// If selecting, planning or finishing fails for another reason than a wrong argument or order, all that is left is to
/// free the pass.
pub struct probelink_pass {
    options: probelink_options,
    /// A symbol of each piece of each object.
    symbols: Vec<Vec<&'static [u8]>>,
    phase: Phase,
}

fn beyond(what: &str, index: impl std::fmt::Display) -> probelink_error {
    probelink_error::argument(format_args!("there is no {what} {index}"))
}

impl Phase {
    fn refusal(&self) -> probelink_error {
        let state = match self {
            Self::Adding(_) => "has yet to select",
            Self::Selected(..) => "has selected, and has yet to plan",
            Self::Planned(planned) if planned.output.is_some() => "has finished",
            Self::Planned(planned) if planned.unfinished.borrow_dependent().is_some() => "has yet to finish",
            Self::Planned(_) | Self::Failed => "has failed",
        };
        probelink_error::new(PROBELINK_ERROR_ORDER, format_args!("the call is out of order: the pass {state}"))
    }

    fn planned(&self) -> Result<&Planned> {
        if let Self::Planned(planned) = self { Ok(planned) } else { Err(self.refusal()) }
    }

    fn unfinished(&mut self) -> Result<&mut Planned> {
        if self.planned()?.unfinished.borrow_dependent().is_none() {
            return Err(self.refusal());
        }
        if let Self::Planned(planned) = self { Ok(planned) } else { Err(self.refusal()) }
    }
}

impl probelink_pass {
    pub(super) fn new(options: probelink_options) -> Self {
        Self { options, symbols: Vec::new(), phase: Phase::Adding(Vec::new()) }
    }

    /// Returns the number of its pieces.
    pub(super) fn add_object(&mut self, name: &str, bytes: &'static [u8]) -> Result<u32> {
        let Phase::Adding(objects) = &mut self.phase else { return Err(self.phase.refusal()) };
        let object = Reader::new().read(name, bytes)?;
        let mut symbols: Vec<&[u8]> = vec![&[]; object.pieces().len()];
        let mut definitions = object.definitions().to_vec();
        // The last one written stays: the first that other objects see, else the last local one, which is no `ltmp0`.
        definitions.sort_by_key(|definition| definition.binding != Binding::Local);
        let shared = definitions.partition_point(|definition| definition.binding == Binding::Local);
        definitions[shared..].reverse();
        for definition in definitions {
            symbols[definition.piece.0 as usize] = definition.name;
        }
        let count = symbols.len() as u32;
        self.symbols.push(symbols);
        objects.push(object);
        Ok(count)
    }

    pub(super) fn select(&mut self) -> Result<()> {
        let Phase::Adding(objects) = &mut self.phase else { return Err(self.phase.refusal()) };
        let objects = std::mem::take(objects);
        self.phase = Phase::Failed;
        let selected = Selected::try_new(objects, |objects| Pass::new(objects, self.options.for_pass()))?;
        let liveness = selected.borrow_dependent().resolve_weak_definitions();
        self.phase = Phase::Selected(selected, liveness);
        Ok(())
    }

    fn existing(&self, id: probelink_piece_id) -> Result<PieceId> {
        let symbols = self.symbols.get(id.object as usize).ok_or_else(|| beyond("object", id.object))?;
        symbols.get(id.piece as usize).ok_or_else(|| beyond("piece", id.piece))?;
        Ok(id.into())
    }

    pub(super) fn piece(&self, id: probelink_piece_id, size: usize) -> Result<probelink_piece> {
        let (selected, fates): (_, &PerPiece<Fate>) = match &self.phase {
            Phase::Selected(selected, _) => (selected, selected.borrow_dependent().selection()),
            Phase::Planned(planned) => (planned.unfinished.borrow_owner(), &planned.fates),
            other => return Err(other.refusal()),
        };
        let known = self.existing(id)?;
        let object = &selected.borrow_owner()[id.object as usize];
        let piece = &object[known.piece];
        Ok(probelink_piece {
            size,
            symbol: self.symbols[id.object as usize][id.piece as usize].into(),
            section_name: object[piece.section].name.into(),
            section_offset: piece.offset.0,
            contents: piece.contents.into(),
            length: piece.size,
            alignment: piece.alignment.bytes(),
            fate: fates[known].into(),
        })
    }

    pub(super) fn set_liveness(&mut self, id: probelink_piece_id, verdict: u32) -> Result<()> {
        let piece = self.existing(id)?;
        let Phase::Selected(_, liveness) = &mut self.phase else { return Err(self.phase.refusal()) };
        match verdict {
            PROBELINK_LIVE => liveness.keep(piece),
            PROBELINK_DEAD => liveness.discard(piece),
            PROBELINK_FOLDED => liveness.fold(piece),
            _ => return Err(beyond("liveness", verdict)),
        }
        Ok(())
    }

    pub(super) fn plan(&mut self, size: usize) -> Result<probelink_plan> {
        let (selected, liveness) = match replace(&mut self.phase, Phase::Failed) {
            Phase::Selected(selected, liveness) => (selected, liveness),
            other => {
                self.phase = other;
                return Err(self.phase.refusal());
            }
        };
        let addresses = PerPiece::new(selected.borrow_owner(), None);
        let unfinished =
            Unfinished::try_new(selected, |selected| selected.borrow_dependent().plan(&liveness).map(Some))?;
        let plan = unfinished.borrow_dependent().as_ref().ok_or_else(|| self.phase.refusal())?;
        self.warn_of(plan);
        let section = |generated: &GeneratedSection| Section {
            name: c_text(&generated.name),
            generated: generated.clone(),
            address: None,
        };
        let planned = Box::new(Planned {
            fates: plan.fates().clone(),
            sites: plan.sites().map(|(piece, site)| (piece, *site)).collect(),
            sections: plan.generated().iter().map(section).collect(),
            streams: plan.streams(),
            unfinished,
            addresses,
            output: None,
        });
        let summary = probelink_plan {
            size,
            site_count: planned.sites.len(),
            section_count: planned.sections.len(),
            records: planned.streams.records.as_slice().into(),
            descriptors: planned.streams.descriptors.as_slice().into(),
        };
        self.phase = Phase::Planned(planned);
        Ok(summary)
    }

    fn warn_of(&self, plan: &Plan) {
        for warning in plan.warnings() {
            self.options.report(WarningKind::Provider, warning);
        }
        for guid in plan.missing_descriptors() {
            let message = format_args!("no object has a pseudo-probe descriptor for the GUID {:#x}", guid.0);
            self.options.report(WarningKind::MissingDescriptor, message);
        }
        if self.options.has(PROBELINK_WARN_HASH_CONFLICTS) {
            for conflict in plan.hash_conflicts() {
                self.options.report(WarningKind::HashConflict, conflict);
            }
        }
    }

    pub(super) fn site(&self, index: usize, size: usize) -> Result<probelink_site> {
        let planned = self.phase.planned()?;
        let (piece, site) = planned.sites.get(index).ok_or_else(|| beyond("site", index))?;
        let mut described = probelink_site {
            size,
            piece: (*piece).into(),
            offset: site.branch.start.0,
            symbol: site.symbol.as_str().as_bytes().into(),
            ..Default::default()
        };
        if let Some(output) = &planned.output {
            described.address = output.patches[index].address.0;
            described.patch = output.patches[index].code[..].into();
        }
        Ok(described)
    }

    pub(super) fn section(&self, index: usize, size: usize) -> Result<probelink_section> {
        let planned = self.phase.planned()?;
        let Section { name, generated, .. } = planned.sections.get(index).ok_or_else(|| beyond("section", index))?;
        Ok(probelink_section {
            size,
            name: name.as_ptr(),
            flags: generated.flags(),
            length: generated.size,
            alignment: generated.alignment().bytes(),
            contents: planned.output.as_ref().map_or(&[][..], |output| &output.sections[index]).into(),
        })
    }

    pub(super) fn place_piece(&mut self, id: probelink_piece_id, address: Address) -> Result<()> {
        let piece = self.existing(id)?;
        self.phase.unfinished()?.addresses[piece] = Some(address);
        Ok(())
    }

    pub(super) fn place_section(&mut self, index: usize, address: Address) -> Result<()> {
        let section = self.phase.unfinished()?.sections.get_mut(index).ok_or_else(|| beyond("section", index))?;
        let alignment = section.generated.alignment().bytes();
        if !address.0.is_multiple_of(alignment) {
            let name = &section.generated.name;
            return Err(probelink_error::argument(format_args!("{name} must be aligned to {alignment} bytes")));
        }
        section.address = Some(address);
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        let Planned { unfinished, sites, sections, addresses, output, .. } = self.phase.unfinished()?;
        let unplaced = |what| probelink_error::new(PROBELINK_ERROR_ORDER, format_args!("{what} has no address yet"));
        if let Some((_, site)) = sites.iter().find(|(piece, _)| addresses[*piece].is_none()) {
            return Err(unplaced(site.function.escape_ascii().to_string()));
        }
        if let Some(section) = sections.iter().find(|section| section.address.is_none()) {
            return Err(unplaced(section.generated.name.clone()));
        }
        let finish = |plan: Plan| plan.finish(|piece| addresses[piece], |index| sections[index.0].address);
        *output = unfinished.with_dependent_mut(|_, plan| plan.take().map(finish)).transpose()?;
        Ok(())
    }
}
