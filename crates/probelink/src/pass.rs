//! The pass between reading and planning: all objects are known, and one copy of each COMDAT is chosen.

use probelink_comdat::{Fate, PerPiece, Rules, Selected};

use crate::error::Error;
use crate::object::Object;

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
    /// Selects among `objects`, which are the loaded ones in link order. An [`ObjectId`](crate::ObjectId) is a
    /// position in them.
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
}
