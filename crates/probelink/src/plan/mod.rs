//! Fates and sizes, and then, given addresses, patches and section contents.

mod estimate;
mod generated;
mod providers;
mod pseudo;
mod thunks;

pub use estimate::Estimate;
pub use generated::{GeneratedIndex, GeneratedKind, GeneratedSection, THUNK_SECTION};
use probelink_comdat::pseudo::Guid;
use probelink_comdat::{Address, Fate, Fates, Layout, ObjectId, PieceId};
use probelink_dtrace::dof::Distance;
use providers::PlannedDof;
pub use pseudo::{HashConflict, Streams};
use thunks::Thunks;
pub use thunks::thunk_origin;

use crate::arch::{ArchHandler, Code, Flow, SiteFault};
use crate::{Error, Liveness, Object, Pass, Site, Warning};

/// Bytes to write over an instruction, in place of applying its relocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Patch {
    /// The piece that holds the instruction.
    pub piece: PieceId,
    /// The instruction's address.
    pub address: Address,
    /// Its replacement.
    pub code: Code,
}

/// What the host writes into the image.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// One for each of [`Plan::sites`], in that order.
    pub patches: Vec<Patch>,
    /// The contents of each of [`Plan::generated`], in that order.
    pub sections: Vec<Vec<u8>>,
}

/// A site in kept code.
#[derive(Clone, Copy)]
struct LiveSite<'p, 'a> {
    piece: PieceId,
    site: &'p Site<'a>,
    handler: &'a dyn ArchHandler,
}

/// The sites of kept code, in output order.
fn live_sites<'p, 'a>(objects: &'p [&'p Object<'a>], fates: &Fates, liveness: &Liveness) -> Vec<LiveSite<'p, 'a>> {
    // Whole runs of one piece are sorted, which are far fewer than sites.
    let mut runs = Vec::new();
    for (id, object) in (0..).map(ObjectId).zip(objects) {
        let Some(handler) = object.handler() else { continue };
        let first = runs.len();
        for run in object.sites().chunk_by(|a, b| a.piece == b.piece) {
            let piece = id.piece(run[0].piece);
            if fates[piece] == Fate::Kept {
                runs.push(((liveness.verdict(piece).1, piece), run, handler));
            }
        }
        // Linkers mostly keep objects in order, which leaves nothing for the last sort to move.
        runs[first..].sort_by_key(|&(position, ..)| position);
    }
    runs.sort_by_key(|&(position, ..)| position);
    let mut sites = Vec::with_capacity(runs.iter().map(|(_, run, _)| run.len()).sum());
    for ((_, piece), run, handler) in runs {
        sites.extend(run.iter().map(|site| LiveSite { piece, site, handler }));
    }
    sites
}

/// All that the pass adds to a link and takes from it.
pub struct Plan<'p, 'a> {
    objects: &'p [&'p Object<'a>],
    fates: Fates,
    /// In output order.
    sites: Vec<LiveSite<'p, 'a>>,
    thunks: Thunks,
    dofs: Vec<PlannedDof>,
    generated: Vec<GeneratedSection>,
    warnings: Vec<Warning>,
    missing_descriptors: Vec<Guid>,
}

impl<'p, 'a> Plan<'p, 'a> {
    pub(crate) fn new(pass: &'p Pass<'_, 'a>, liveness: &Liveness) -> Result<Self, Error> {
        let _span = tracing::debug_span!("plan").entered();
        let objects = pass.objects();
        let mut fates = pass.selected.clone().resolve(|piece| match pseudo::is_descriptor(objects, piece) {
            true => Fate::Kept,
            false => liveness.verdict(piece).0,
        });
        let needs = pseudo::needs(objects, &fates);
        if !pass.options.keep_unused_descriptors {
            fates.drop_unused(needs.unused);
        }

        let sites = live_sites(objects, &fates, liveness);
        let mut warnings = Vec::new();
        let thunks = Thunks::new(&sites);
        let dofs =
            if pass.options.omit_dof { Vec::new() } else { providers::describe(objects, &sites, &mut warnings)? };
        let sizes = dofs.iter().map(|dof| (dof.provider.as_str(), dof.encoded.bytes().len() as u64));
        let generated = generated::sections(thunks.size(), sizes);
        tracing::debug!(sites = sites.len(), dofs = dofs.len(), thunk_bytes = thunks.size());

        let plan =
            Self { objects, fates, sites, thunks, dofs, generated, warnings, missing_descriptors: needs.missing };
        match pass.options.deny_hash_conflicts.then(|| plan.hash_conflicts().into_iter().next()).flatten() {
            Some(conflict) => Err(Error::HashConflict(Box::new(conflict))),
            None => Ok(plan),
        }
    }

    /// The fate of every piece.
    pub fn fates(&self) -> &Fates {
        &self.fates
    }

    /// Gives each kept piece an output section and an offset.
    pub fn layout(&self) -> Result<Layout<'a>, Error> {
        let _span = tracing::debug_span!("layout").entered();
        Ok(self.fates.layout(self.objects)?)
    }

    /// The live sites in output order, each with its piece.
    pub fn sites(&self) -> impl ExactSizeIterator<Item = (PieceId, &'p Site<'a>)> {
        self.sites.iter().map(|live| (live.piece, live.site))
    }

    /// The sections for which the host must make room in `__TEXT`.
    pub fn generated(&self) -> &[GeneratedSection] {
        &self.generated
    }

    /// The exact pseudo-probe streams, for a host that does not use [`layout`](Self::layout).
    pub fn streams(&self) -> Streams {
        pseudo::streams(self.objects, &self.fates)
    }

    /// The functions that live records mention and no object describes. llvm-profgen crashes on those, so a host should
    /// add a descriptor for each, with [`DescriptorKey::encode`](probelink_comdat::pseudo::DescriptorKey::encode).
    pub fn missing_descriptors(&self) -> &[Guid] {
        &self.missing_descriptors
    }

    /// The functions that are left with more than one descriptor.
    pub fn hash_conflicts(&self) -> Vec<HashConflict> {
        pseudo::hash_conflicts(self.objects, &self.fates)
    }

    /// What the user should hear of.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Takes the address of each piece that holds a live site and of each generated section.
    pub fn finish(
        self,
        piece_address: impl Fn(PieceId) -> Option<Address>,
        section_address: impl Fn(GeneratedIndex) -> Option<Address>,
    ) -> Result<Output, Error> {
        let _span = tracing::debug_span!("finish").entered();
        let address = |(index, section): (usize, &GeneratedSection)| {
            section_address(GeneratedIndex(index))
                .ok_or_else(|| Error::MissingAddress(format!("section {}", section.name)))
        };
        let addresses = self.generated.iter().enumerate().map(address).collect::<Result<Vec<_>, _>>()?;
        let (thunk_address, dof_addresses) = addresses.split_at(addresses.len() - self.dofs.len());
        let fault = |live: &LiveSite, cause| {
            self.objects[live.piece.object.0 as usize].site_error(
                live.site.symbol.as_str(),
                live.site.function,
                live.site.branch.start,
                cause,
            )
        };

        let mut thunks = self.thunks.placed(thunk_address.first().copied().unwrap_or_default());
        let (mut patches, mut stored) = (Vec::with_capacity(self.sites.len()), Vec::with_capacity(self.sites.len()));
        for live @ &LiveSite { piece, site, handler } in &self.sites {
            let missing = || {
                Error::MissingAddress(format!(
                    "{} in {}",
                    site.function.escape_ascii(),
                    self.objects[piece.object.0 as usize].name()
                ))
            };
            let address = piece_address(piece).ok_or_else(missing)? + site.branch.start;
            let (code, no_op) = if site.branch.flow == Flow::Call {
                (handler.no_op(site.branch.mode, site.symbol.kind()), address)
            } else {
                let (entry, no_op) = thunks.next(address);
                (handler.redirect(&site.branch, address, entry).map_err(|cause| fault(live, cause))?, no_op)
            };
            if code.len() != site.branch.code.len() {
                return Err(fault(live, SiteFault::SizeMismatch));
            }
            patches.push(Patch { piece, address, code });
            stored.push(handler.stored_address(site.branch.mode, no_op));
        }

        let mut sections = Vec::from_iter(thunks.into_bytes());
        for (dof, &start) in self.dofs.into_iter().zip(dof_addresses) {
            sections.push(dof.encoded.fill(|index| {
                let site = dof.sites[index.0];
                let distance = stored[site].distance_from(start);
                i32::try_from(distance)
                    .map(Distance)
                    .map_err(|_| fault(&self.sites[site], SiteFault::OutOfRange(distance)))
            })?);
        }
        Ok(Output { patches, sections })
    }
}

impl std::fmt::Debug for Plan<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plan")
            .field("generated", &self.generated)
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}
