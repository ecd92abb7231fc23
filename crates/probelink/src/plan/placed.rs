//! A plan with addresses, from which patches and sections can be written in any order.

use probelink_comdat::{Address, Offset, PieceId};
use probelink_dtrace::dof::{Anchor, Distance, OutlinedDof, Place};

use crate::arch::{ArchHandler, Code, Mode, SiteFault};
use crate::error::Error;
use crate::object::Site;
use crate::plan::decided::Plan;
use crate::plan::generated::GeneratedIndex;

/// What a generated section is written from.
#[derive(Clone, Copy)]
enum Source<'l> {
    Thunks,
    Dof(OutlinedDof<'l>),
}

/// All that a DOF needs of a run of sites, so that writing it does not go back to the sites themselves.
struct Base<'l> {
    /// What a site's place in its piece is added to, to give the address of its no-op.
    address: Address,
    mode: Mode,
    handler: &'l dyn ArchHandler,
}

/// A [`Plan`] with its addresses. Threads can share it, and it holds no section's bytes.
pub struct Placed<'l> {
    plan: &'l Plan<'l, 'l>,
    /// By anchor.
    bases: Vec<Base<'l>>,
    /// The address of the branch to each thunk.
    origins: Vec<Address>,
    /// Of each generated section. The thunks are the first, if there are any.
    section_addresses: Vec<Address>,
    sources: Vec<Source<'l>>,
}

impl<'l> Placed<'l> {
    pub(super) fn new(
        plan: &'l Plan<'l, 'l>,
        piece_address: impl Fn(PieceId) -> Option<Address>,
        section_address: impl Fn(GeneratedIndex) -> Option<Address>,
    ) -> Result<Self, Error> {
        let mut section_addresses = Vec::new();
        for (index, section) in (0..).map(GeneratedIndex).zip(&plan.generated) {
            let missing = || Error::MissingAddress(format!("section {}", section.name));
            section_addresses.push(section_address(index).ok_or_else(missing)?);
        }
        let mut bases = Vec::with_capacity(plan.sites.runs.len());
        for run in &plan.sites.runs {
            let missing = || {
                let object = plan.objects[run.piece.object.0 as usize].name();
                Error::MissingAddress(format!("{} in {object}", run.sites[0].function.escape_ascii()))
            };
            let address = piece_address(run.piece).ok_or_else(missing)?;
            bases.push(Base { address, mode: run.mode, handler: run.handler });
        }
        let mut origins = Vec::new();
        for entry in &plan.thunks.entries {
            let start = plan.sites.run(entry.anchor).sites[0].branch.start;
            let base = &mut bases[entry.anchor.0 as usize];
            origins.push(base.address + start);
            base.address = Address((section_addresses[0] + entry.no_op()).0.wrapping_sub(start.0));
        }

        let mut sources = Vec::new();
        if plan.thunks.size > 0 {
            sources.push(Source::Thunks);
        }
        for provider in &plan.providers {
            sources.extend(provider.outline.dofs().map(Source::Dof));
        }
        Ok(Self { plan, bases, origins, section_addresses, sources })
    }

    /// One for each of [`Plan::sites`], in that order.
    pub fn patches(&self) -> impl ExactSizeIterator<Item = Result<Patch, Error>> {
        self.plan.sites.iter().map(|(anchor, site)| self.patch(anchor, site))
    }

    /// Those of the [`patches`](Self::patches) that branch to a thunk, for a linker that writes the no-ops itself.
    pub fn branches_to_thunks(&self) -> impl ExactSizeIterator<Item = Result<Patch, Error>> {
        let anchors = self.plan.thunks.entries.iter().map(|entry| entry.anchor);
        anchors.map(|anchor| self.patch(anchor, &self.plan.sites.run(anchor).sites[0]))
    }

    /// Replaces the contents of `bytes` by those of one of [`Plan::generated`].
    pub fn write_section(&self, index: GeneratedIndex, bytes: &mut Vec<u8>) -> Result<(), Error> {
        let unknown = || Error::MissingAddress(format!("generated section {}", index.0));
        let source = self.sources.get(index.0).ok_or_else(unknown)?;
        let start = self.section_addresses[index.0];
        match source {
            Source::Dof(dof) => dof.write(bytes, |place| self.distance(place, start)),
            Source::Thunks => {
                bytes.clear();
                for (entry, &origin) in self.plan.thunks.entries.iter().zip(&self.origins) {
                    entry.write(bytes, start, origin);
                }
                Ok(())
            }
        }
    }

    fn patch(&self, anchor: Anchor, site: &Site) -> Result<Patch, Error> {
        let run = self.plan.sites.run(anchor);
        let (address, code) = match self.plan.thunks.position_of(anchor) {
            None => {
                let address = self.bases[anchor.0 as usize].address + site.branch.start;
                (address, run.handler.no_op(site.branch.mode, site.symbol.kind()))
            }
            Some(thunk) => {
                let entry = self.section_addresses[0] + self.plan.thunks.entries[thunk].start;
                let branch = run.handler.redirect(&site.branch, self.origins[thunk], entry);
                (self.origins[thunk], branch.map_err(|cause| self.fault(anchor, site.branch.start, cause))?)
            }
        };
        if code.len() != site.branch.code.len() {
            return Err(self.fault(anchor, site.branch.start, SiteFault::SizeMismatch));
        }
        Ok(Patch { piece: run.piece, address, code })
    }

    /// What the DOF at `dof` holds for a site.
    #[inline]
    fn distance(&self, place: Place, dof: Address) -> Result<Distance, Error> {
        let base = &self.bases[place.anchor.0 as usize];
        let start = Offset(place.displacement.into());
        let distance = base.handler.stored_address(base.mode, base.address + start).distance_from(dof);
        i32::try_from(distance)
            .map(Distance)
            .map_err(|_| self.fault(place.anchor, start, SiteFault::OutOfRange(distance)))
    }

    #[cold]
    fn fault(&self, anchor: Anchor, start: Offset, cause: SiteFault) -> Error {
        let run = self.plan.sites.run(anchor);
        let site = run.sites.iter().find(|site| site.branch.start == start).unwrap_or(&run.sites[0]);
        self.plan.objects[run.piece.object.0 as usize].site_error(site.symbol.as_str(), site.function, start, cause)
    }
}

impl std::fmt::Debug for Placed<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Placed").field("plan", self.plan).finish_non_exhaustive()
    }
}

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

impl Plan<'_, '_> {
    /// Takes the address of each piece that holds a live site and of each generated section.
    pub fn place(
        &self,
        piece_address: impl Fn(PieceId) -> Option<Address>,
        section_address: impl Fn(GeneratedIndex) -> Option<Address>,
    ) -> Result<Placed<'_>, Error> {
        Placed::new(self, piece_address, section_address)
    }

    /// Like [`place`](Self::place), and writes everything at once.
    pub fn finish(
        self,
        piece_address: impl Fn(PieceId) -> Option<Address>,
        section_address: impl Fn(GeneratedIndex) -> Option<Address>,
    ) -> Result<Output, Error> {
        let _span = tracing::debug_span!("finish").entered();
        let placed = self.place(piece_address, section_address)?;
        let patches = placed.patches().collect::<Result<_, _>>()?;
        let mut sections = vec![Vec::new(); self.generated.len()];
        for (index, bytes) in (0..).map(GeneratedIndex).zip(&mut sections) {
            placed.write_section(index, bytes)?;
        }
        Ok(Output { patches, sections })
    }
}
