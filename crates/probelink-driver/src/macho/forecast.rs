//! A plan made while the linker runs, for its likeliest outcome: every object is loaded, and no site is stripped or moved.
//!
//! It is used only if the closed ledger agrees with it in every site.

use std::sync::OnceLock;

use probelink::{Options, Pass, PieceId, Plan};

use super::ledger::Closed;
use crate::cores::Cores;
use crate::inputs::Unit;

pub(super) struct Forecast<'p, 'a> {
    units: &'p [&'p Unit<'a>],
    plan: Plan<'p, 'a>,
    /// The pieces of the plan's sites, in order.
    pieces: Vec<PieceId>,
}

impl<'p, 'a> Forecast<'p, 'a> {
    /// Reads and indexes `units`, which accounting needs in any case. A fault in one comes up again there.
    pub fn new<'i: 'p>(units: &'p [&'i Unit<'a>], pass: &'p OnceLock<Pass<'i, 'a>>, options: Options) -> Option<Self> {
        let _span = tracing::debug_span!("forecast").entered();
        let index = |unit: &&'i Unit<'a>| {
            let contents = unit.contents().ok()?;
            contents.names();
            Some(&contents.object)
        };
        let objects = Cores::BesideLinker { is_idle: &|| false }.map(units, index);
        // Pseudo probes depend on every function.
        if units.iter().any(|unit| unit.has_pseudo_probes()) {
            return None;
        }
        let made = Pass::new(objects.into_iter().collect::<Option<Vec<_>>>()?, options).ok()?;
        let pass = pass.get_or_init(|| made);
        let plan = pass.plan(&pass.resolve_weak_definitions()).ok()?;
        let pieces = plan.pieces_with_sites().collect();
        Some(Self { units, plan, pieces })
    }

    pub fn confirm(self, ledger: &Closed) -> Option<Plan<'p, 'a>> {
        let same_units =
            self.units.iter().map(|unit| unit.identity()).eq(ledger.units().iter().map(|unit| unit.identity()));
        let holds = same_units && self.pieces == ledger.kept();
        tracing::debug!(holds, "forecast");
        holds.then_some(self.plan)
    }
}
