//! Fates and sizes, and then, given addresses, patches and section contents.

mod estimate;
mod generated;
mod live;
mod placed;
mod providers;
mod pseudo;
mod thunks;

pub use estimate::Estimate;
pub use generated::{GeneratedIndex, GeneratedKind, GeneratedSection, THUNK_SECTION};
use live::LiveSites;
pub use placed::Placed;
use probelink_comdat::pseudo::Guid;
use probelink_comdat::{Address, Fate, Fates, Layout, PieceId};
use providers::Provider;
pub use pseudo::{HashConflict, Streams};
use thunks::Thunks;
pub use thunks::thunk_origin;

use crate::arch::Code;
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

/// All that the pass adds to a link and takes from it.
pub struct Plan<'p, 'a> {
    objects: &'p [&'p Object<'a>],
    fates: Fates,
    sites: LiveSites<'p, 'a>,
    thunks: Thunks,
    providers: Vec<Provider<'a>>,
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

        let sites = LiveSites::new(objects, &fates, liveness);
        let mut warnings = Vec::new();
        let thunks = Thunks::new(&sites);
        let providers =
            if pass.options.omit_dof { Vec::new() } else { providers::describe(objects, &sites, &mut warnings)? };
        let sizes = providers.iter().flat_map(|own| own.outline.dofs().map(|dof| (own.name, dof.size() as u64)));
        let generated = generated::sections(thunks.size, sizes);
        tracing::debug!(sites = sites.count, sections = generated.len(), thunk_bytes = thunks.size);

        let missing_descriptors = needs.missing;
        let plan = Self { objects, fates, sites, thunks, providers, generated, warnings, missing_descriptors };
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
        self.sites.iter().map(|(anchor, site)| (self.sites.run(anchor).piece, site))
    }

    /// The pieces that hold those sites, in output order.
    pub fn pieces_with_sites(&self) -> impl Iterator<Item = PieceId> {
        self.sites.runs.chunk_by(|a, b| a.piece == b.piece).map(|runs| runs[0].piece)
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

impl std::fmt::Debug for Plan<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plan")
            .field("generated", &self.generated)
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}
