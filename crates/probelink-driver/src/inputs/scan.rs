//! The objects that a link may load.
//!
//! The scan predicts them from the command line, so that the first run of the linker can be asked for the right
//! evidence. It only saves time: what it misses, the linker's image, map or list of inputs shows afterwards.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use probelink_files::os::is_pipe;
use probelink_formats::macho::Cpu;
use rayon::prelude::*;

use crate::command::invocation::InputName;
use crate::error::Error;
use crate::inputs::store::{Access, InputObject, InputStore, ObjectList};

/// Where a linker is likely to find its inputs.
pub(crate) trait Search: Sync {
    fn find(&self, name: &InputName) -> Option<PathBuf>;

    /// The libraries that an object asks for.
    fn libraries_of(&self, object: &InputObject) -> Vec<InputName>;
}

/// A file to open.
struct Found {
    path: PathBuf,
    /// Whether an object of it is loaded only on demand, even if it is not in an archive.
    is_lazy: bool,
}

pub(crate) struct LinkInputs<'a> {
    pub store: &'a InputStore<'a>,
    /// All that were found, for the link's architecture.
    pub all: ObjectList<'a>,
    /// Those that the linker is sure to load.
    pub direct: ObjectList<'a>,
    /// Whether an input may have probes that show only once the linker has compiled it.
    pub has_unscanned_inputs: bool,
    /// How many sources on the command line have yet to be compiled and scanned.
    pub pending_sources: usize,
    /// The inputs that are pipes, which the scan has not read.
    pub pipes: Vec<PathBuf>,
    /// Whether every file of the linker's own list has been opened, so that `all` lacks nothing.
    pub is_complete: bool,
    /// How many of `all` only that list has shown.
    pub unforeseen: usize,
    /// The first fault in a file that the linker is sure to read.
    pub damage: Option<Error>,
    /// For Mach-O.
    pub cpu: Option<Cpu>,
    /// The directory from which the linker's relative paths start, if that is not ours.
    pub working_directory: Option<PathBuf>,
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
            pipes: Vec::new(),
            is_complete: false,
            unforeseen: 0,
            damage: None,
            cpu: store.cpu,
            working_directory: None,
        };
        let mut seen = HashSet::default();
        let mut pending = names.to_vec();
        loop {
            let mut files = Vec::new();
            for name in pending.drain(..).filter(|name| seen.insert(name.clone())) {
                let is_lazy = matches!(name, InputName::LazyFile(_));
                files.extend(search.find(&name).map(|path| Found { path, is_lazy }));
            }
            if files.is_empty() {
                return inputs;
            }
            let known = inputs.all.as_slice().len();
            inputs.add_files(&files, Access::Map);
            let added = inputs.all.as_slice()[known..].par_iter().filter(|object| object.summary.has_directives);
            pending = added.flat_map_iter(|object| search.libraries_of(object)).collect();
        }
    }

    fn add_files(&mut self, files: &[Found], access: Access) {
        let paths: Vec<_> = files.iter().map(|file| &file.path).collect();
        for (file, opened) in files.iter().zip(self.store.open(&paths, access)) {
            match opened {
                None if is_pipe(&file.path) => self.pipes.push(file.path.clone()),
                // The linker says best that a file is missing.
                None => {}
                Some(Err(error)) => _ = self.damage.get_or_insert(error),
                Some(Ok(objects)) => {
                    for object in objects {
                        self.add(object, file.is_lazy || object.member.name.is_some());
                    }
                }
            }
        }
    }

    /// Linkers pass over an object of another architecture, with a warning, and so does this.
    fn add(&mut self, object: &'a InputObject<'a>, is_lazy: bool) {
        if !is_lazy {
            self.damage = self.damage.take().or_else(|| object.damage.clone().map(Error::from));
            // Without `-arch`, Apple's linkers go by the first object.
            self.cpu = self.cpu.or(object.summary.cpu);
        }
        if !self.suits(object) {
            return;
        }
        if !is_lazy {
            self.direct.add(object);
        }
        self.has_unscanned_inputs |= object.summary.is_gcc_lto;
        self.all.add(object);
    }

    /// Adds the objects of the pending sources. A source that has not compiled fails the link, which then says why.
    pub fn add_compiled(&mut self, objects: Vec<PathBuf>) {
        self.pending_sources -= objects.len();
        let files: Vec<_> = objects.into_iter().map(|path| Found { path, is_lazy: false }).collect();
        // Windows would not remove them while they are mapped.
        self.add_files(&files, Access::Copy);
    }

    /// Corrects the prediction by the linker's own list of the files that it has read.
    pub fn add_listed(&mut self, paths: &[PathBuf]) {
        let paths: Vec<_> = paths.iter().map(|path| self.as_the_linker_finds(path)).collect();
        let mut listed = ObjectList::default();
        self.is_complete = !paths.is_empty();
        for opened in self.store.open(&paths, Access::Map) {
            match opened {
                None => self.is_complete = false,
                Some(Err(error)) => {
                    self.is_complete = false;
                    self.damage.get_or_insert(error);
                }
                Some(Ok(objects)) => {
                    for object in objects {
                        self.unforeseen += usize::from(object.is_object() && !self.all.contains(object));
                        self.add(object, true);
                        listed.add(object);
                    }
                }
            }
        }
        // The scan may have taken the operand of an option that it does not know for an input.
        if !listed.as_slice().is_empty() {
            self.direct = self.direct.iter().filter(|object| listed.contains(object)).collect();
        }
    }

    /// Our path for a path that the linker has written.
    pub fn as_the_linker_finds(&self, path: &Path) -> PathBuf {
        self.working_directory.as_ref().map_or(path.to_owned(), |directory| directory.join(path))
    }

    pub fn suits(&self, object: &InputObject) -> bool {
        object.summary.cpu.zip(self.cpu).is_none_or(|(cpu, wanted)| cpu.same_family(wanted))
    }

    pub fn has_pseudo_probes(&self) -> bool {
        self.all.iter().any(|object| object.summary.has_pseudo_probes)
    }

    /// A file that cannot be read may have some, which matters if the linker loads it.
    pub fn may_have_probes(&self) -> bool {
        self.has_unscanned_inputs
            || self.pending_sources > 0
            || self.damage.is_some()
            || self.all.iter().any(|object| object.has_probes() || object.damage.is_some())
    }
}
