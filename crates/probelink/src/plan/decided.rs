//! What the pass decides before any address exists.

use probelink_comdat::pseudo::Guid;
use probelink_comdat::{Fate, Fates, Layout, PieceId};

use crate::error::{Error, HashConflict, Warning};
use crate::liveness::Liveness;
use crate::object::{Object, Site};
use crate::pass::Pass;
use crate::plan::generated::{self, GeneratedSection};
use crate::plan::live::LiveSites;
use crate::plan::providers::{self, Provider};
use crate::plan::pseudo::{self, Streams};
use crate::plan::thunks::Thunks;

/// All that the pass adds to a link and takes from it.
pub struct Plan<'p, 'a> {
    pub(super) objects: &'p [&'p Object<'a>],
    pub(super) fates: Fates,
    pub(super) sites: LiveSites<'p, 'a>,
    pub(super) thunks: Thunks,
    pub(super) providers: Vec<Provider<'a>>,
    pub(super) generated: Vec<GeneratedSection>,
    pub(super) warnings: Vec<Warning>,
    pub(super) missing_descriptors: Vec<Guid>,
}

impl<'a> Pass<'_, 'a> {
    /// Decides every fate and every size, before any address exists.
    pub fn plan(&self, liveness: &Liveness) -> Result<Plan<'_, 'a>, Error> {
        liveness.check(self)?;
        Plan::new(self, liveness)
    }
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
        let sizes =
            providers.iter().flat_map(|provider| provider.outline.dofs().map(|dof| (provider.name, dof.size() as u64)));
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

    /// The sections for which the host must make space in `__TEXT`.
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
}

impl std::fmt::Debug for Plan<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plan")
            .field("generated", &self.generated)
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}
