//! A plan made while the linker runs, for its likeliest outcome: every object is loaded, and no site is stripped or moved.
//!
//! It is used only if the finished link agrees with it in every site. A wrong one still leaves the heap ready for the
//! real plan.

use std::sync::Arc;

use probelink::comdat::PerPiece;
use probelink::{Object, ObjectId, Options, Pass, PieceId, Plan};

use super::locate::{Located, kept_pieces};
use crate::inputs::Inputs;

/// The objects with DTrace sites, held apart from `Inputs`, which can still grow.
pub(super) struct Expected<'a> {
    units: Vec<usize>,
    objects: Vec<Arc<Object<'a>>>,
}

impl<'a> Expected<'a> {
    /// Pseudo probes depend on every function, so a link that has any gets no forecast.
    pub fn new(inputs: &Inputs<'a>) -> Option<Self> {
        let units: Vec<usize> =
            (0..inputs.units.len()).filter(|&unit| inputs.units[unit].has_native_probes()).collect();
        let object = |&unit: &usize| inputs.units[unit].shared().filter(|_| !inputs.units[unit].probes().pseudo);
        Some(Self { objects: units.iter().map(object).collect::<Option<_>>()?, units })
    }

    pub fn pass(&self, options: Options) -> Option<Pass<'_, 'a>> {
        Pass::new(self.objects.iter().map(Arc::as_ref), options).ok()
    }
}

pub(super) struct Forecast<'p, 'a> {
    units: &'p [usize],
    plan: Plan<'p, 'a>,
    has_sites: PerPiece<bool>,
    /// The pieces of the plan's sites, in order.
    pieces: Vec<PieceId>,
}

impl<'p, 'a> Forecast<'p, 'a> {
    pub fn new(expected: &'p Expected, pass: &'p Pass<'_, 'a>) -> Option<Self> {
        let _span = tracing::debug_span!("forecast").entered();
        let plan = pass.plan(&pass.resolve_weak_definitions()).ok()?;
        let mut has_sites = PerPiece::new(pass.objects(), false);
        for (id, object) in (0..).map(ObjectId).zip(pass.objects()) {
            object.sites().iter().for_each(|site| has_sites[id.piece(site.piece)] = true);
        }
        let mut pieces: Vec<PieceId> = plan.sites().map(|(piece, _)| piece).collect();
        pieces.dedup();
        Some(Self { units: &expected.units, plan, has_sites, pieces })
    }

    pub fn confirm(self, located: &Located, objects: &[&Object]) -> Option<Plan<'p, 'a>> {
        let kept = kept_pieces(objects, &located.found).map(|(piece, _)| piece);
        let holds = self.units == located.units && kept.filter(|&piece| self.has_sites[piece]).eq(self.pieces);
        tracing::debug!(holds, "forecast");
        holds.then_some(self.plan)
    }
}
