//! The objects that a link may load.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use probelink_formats::macho::Cpu;
use rayon::prelude::*;

use crate::error::Error;
use crate::invocation::InputName;
use crate::store::{Access, InputObject, InputStore, ObjectList};

/// How a linker finds its inputs.
pub(crate) trait Search: Sync {
    fn find(&self, name: &InputName) -> Option<PathBuf>;

    /// Whether the linker looks nowhere else. If so, it will report an input that is not found.
    fn is_exhaustive(&self) -> bool;

    /// The inputs that an object or a linker script asks for, or `None` if only the linker can tell.
    fn names_in(&self, object: &InputObject, path: &Path) -> Option<Vec<InputName>>;
}

pub(crate) struct LinkInputs<'a> {
    pub store: &'a InputStore<'a>,
    /// All that were found, for the link's architecture.
    pub all: ObjectList<'a>,
    /// Those that the linker is sure to load.
    pub direct: ObjectList<'a>,
    /// Whether the linker may load probes that cannot be seen beforehand.
    pub has_unscanned_inputs: bool,
    /// How many sources on the command line have yet to be compiled and scanned.
    pub pending_sources: usize,
    /// The first fault in a file that the linker is sure to read.
    pub damage: Option<Error>,
    /// For Mach-O.
    pub cpu: Option<Cpu>,
}

impl<'a> LinkInputs<'a> {
    /// Opens each of `names`, the libraries that their objects ask for, and theirs in turn.
    pub fn scan(store: &'a InputStore<'a>, names: &[InputName], search: &impl Search) -> Self {
        let mut inputs = Self {
            store,
            all: ObjectList::default(),
            direct: ObjectList::default(),
            has_unscanned_inputs: false,
            pending_sources: 0,
            damage: None,
            cpu: store.cpu,
        };
        let mut seen = HashSet::default();
        let mut pending = names.to_vec();
        while !pending.is_empty() {
            let mut paths = Vec::new();
            let mut are_lazy = Vec::new();
            for name in pending.drain(..).filter(|name| seen.insert(name.clone())) {
                let found = search.find(&name);
                inputs.has_unscanned_inputs |= found.is_none() && !search.is_exhaustive();
                are_lazy.extend(found.is_some().then_some(matches!(name, InputName::LazyFile(_))));
                paths.extend(found);
            }
            let added = inputs.add_files(&paths, &are_lazy, Access::Map);
            let asked: Vec<_> = added.par_iter().map(|(object, path)| search.names_in(object, path)).collect();
            for names in asked {
                inputs.has_unscanned_inputs |= names.is_none();
                pending.extend(names.into_iter().flatten());
            }
        }
        inputs
    }

    /// Gives the objects that are new, each with its file.
    fn add_files<'p>(
        &mut self,
        paths: &'p [PathBuf],
        are_lazy: &[bool],
        access: Access,
    ) -> Vec<(&'a InputObject<'a>, &'p Path)> {
        let mut added = Vec::new();
        for ((path, &is_lazy), opened) in paths.iter().zip(are_lazy).zip(self.store.open(paths, access)) {
            match opened {
                // A pipe can be read only once.
                None => self.has_unscanned_inputs |= path.exists() && !path.is_dir(),
                Some(Err(error)) => _ = self.damage.get_or_insert(error),
                Some(Ok(objects)) => {
                    let new = objects.iter().filter(|object| self.add(object, is_lazy || object.member.name.is_some()));
                    added.extend(new.map(|object| (object, &**path)));
                }
            }
        }
        added
    }

    /// Whether the object is new and for the link's architecture. Linkers pass over any other, with a warning.
    fn add(&mut self, object: &'a InputObject<'a>, is_lazy: bool) -> bool {
        if !is_lazy {
            self.damage = self.damage.take().or_else(|| object.damage.clone().map(Error::from));
            // Without `-arch`, ld64 goes by the first object.
            self.cpu = self.cpu.or(object.summary.cpu);
        }
        if !self.suits(object) {
            return false;
        }
        if !is_lazy {
            self.direct.add(object);
        }
        self.has_unscanned_inputs |= object.summary.is_gcc_lto;
        self.all.add(object)
    }

    /// Adds the objects of the pending sources. One that has not compiled fails the link, which then says why.
    pub fn with_compiled(mut self, objects: &[PathBuf]) -> Self {
        // Windows would not remove them while they are mapped.
        self.add_files(objects, &vec![false; objects.len()], Access::Copy);
        self.pending_sources -= objects.len();
        self
    }

    pub fn suits(&self, object: &InputObject) -> bool {
        object.summary.cpu.zip(self.cpu).is_none_or(|(cpu, wanted)| cpu.same_family(wanted))
    }

    /// A file that cannot be read may have some, which matters if the linker loads it.
    pub fn may_have_probes(&self) -> bool {
        self.has_unscanned_inputs
            || self.pending_sources > 0
            || self.damage.is_some()
            || self.all.iter().any(|object| object.has_probes() || object.damage.is_some())
    }
}
