//! The pass between reading and planning: all objects are known, and one copy of each COMDAT is chosen.

use foldhash::HashMap;
use probelink_comdat::{Fate, ObjectId, PerPiece, PieceId, Rules, Selected};

use crate::{Binding, Definition, Error, Liveness, Object, Plan};

/// The choices that a host can make. Start from `Options::default()`.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Options {
    /// The rules for COMDATs of different selections.
    pub rules: Rules,
    /// Patch the sites and write no DOF, like `-no_dtrace_dof`.
    pub omit_dof: bool,
    /// Keep one copy of every descriptor, even if no live record mentions it.
    pub keep_unused_descriptors: bool,
    /// Fail if one function is left with descriptors of two hashes.
    pub deny_hash_conflicts: bool,
}

/// The objects of one link, after COMDAT selection.
#[derive(Debug)]
pub struct Pass<'o, 'a> {
    objects: Vec<&'o Object<'a>>,
    pub(crate) options: Options,
    pub(crate) selected: Selected,
}

impl<'o, 'a> Pass<'o, 'a> {
    /// Selects among `objects`, which are the loaded ones in link order. An [`ObjectId`] is a position in them.
    pub fn new(objects: impl IntoIterator<Item = &'o Object<'a>>, options: Options) -> Result<Self, Error> {
        let _span = tracing::debug_span!("select").entered();
        let objects: Vec<_> = objects.into_iter().collect();
        let mut targets = objects.iter().filter_map(|object| Some((object.name(), object.target.as_deref()?)));
        if let Some(first) = targets.next()
            && let Some(second) = targets.find(|other| other.1 != first.1)
        {
            let [first, first_target, second, second_target] =
                [first.0, first.1, second.0, second.1].map(str::to_owned);
            return Err(Error::MixedTargets { first, first_target, second, second_target });
        }
        objects.iter().try_for_each(|object| object.check())?;
        let selected = probelink_comdat::select(&objects, options.rules)?;
        Ok(Self { objects, options, selected })
    }

    /// The objects, in link order.
    pub fn objects(&self) -> &[&'o Object<'a>] {
        &self.objects
    }

    /// What selection decided, which a host needs to resolve symbols and to find what is live.
    pub fn selection(&self) -> &PerPiece<Fate> {
        self.selected.fates()
    }

    /// Liveness for Mach-O under the usual rule: a strong definition beats a weak one, and else the first wins.
    /// Real linkers sometimes choose otherwise, so a host that resolves symbols itself must tell what it chose.
    pub fn resolve_weak_definitions(&self) -> Liveness {
        let definitions = || {
            let objects = self.objects.iter().enumerate();
            objects.flat_map(|(index, object)| {
                object.definitions().iter().map(move |d| (ObjectId(index as u32).piece(d.piece), d))
            })
        };
        let with = |binding| definitions().filter(move |(_, definition)| definition.binding == binding);
        // Only the names that have a weak definition are in doubt.
        let mut winners: HashMap<&[u8], (PieceId, Binding)> = HashMap::default();
        for (piece, definition) in with(Binding::Weak) {
            winners.entry(definition.name).or_insert((piece, Binding::Weak));
        }
        for (piece, definition) in with(Binding::Global) {
            if let Some(winner @ (_, Binding::Weak)) = winners.get_mut(definition.name) {
                *winner = (piece, Binding::Global);
            }
        }
        let mut liveness = Liveness::all(self);
        let shared = || {
            let winner = |piece, d: &Definition| if d.binding == Binding::Weak { winners[d.name].0 } else { piece };
            definitions().filter(|(_, d)| d.binding != Binding::Local).map(move |(piece, d)| (piece, winner(piece, d)))
        };
        // A piece stays if any of its names wins.
        let mut needed = PerPiece::new(&self.objects, false);
        for (piece, _) in shared().filter(|(piece, winner)| piece == winner) {
            if needed.get(piece).is_some() {
                needed[piece] = true;
            }
        }
        for (piece, winner) in shared().filter(|(piece, ..)| needed.get(*piece) == Some(&false)) {
            liveness.replace(piece, winner);
        }
        liveness
    }

    /// Decides every fate and every size, before any address exists.
    pub fn plan(&self, liveness: &Liveness) -> Result<Plan<'_, 'a>, Error> {
        liveness.check(self)?;
        Plan::new(self, liveness)
    }
}
