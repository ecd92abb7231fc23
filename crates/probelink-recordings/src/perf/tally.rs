//! Counts samples by the file and the offset at which they were taken.

use foldhash::HashMap;
use probelink::{Address, Offset};
use probelink_query::profile::{Binary, Profiler, Recording};

use crate::error::Error;
use crate::perf::processes::{Mapping, Place, ProcessId, Processes};
use crate::perf::sample::Sample;

/// What tells mapped files apart. A program may be built again under the same path during a recording.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MappedFile {
    pub path: Vec<u8>,
    pub build_id: Option<Vec<u8>>,
    pub inode: Option<u64>,
}

#[derive(Default)]
pub struct Tally {
    pub processes: Processes,
    positions: HashMap<MappedFile, usize>,
    binaries: Vec<Binary>,
    elsewhere: u64,
}

impl Tally {
    /// The place of `offset` in `file`.
    pub fn place(&mut self, file: MappedFile, offset: Offset) -> Place {
        let file = *self.positions.entry(file).or_insert_with_key(|file| {
            let mut binary = Binary::new(&file.path);
            binary.build_id.clone_from(&file.build_id);
            self.binaries.push(binary);
            self.binaries.len() - 1
        });
        Place { file, offset }
    }

    pub fn add_address(&mut self, process: ProcessId, address: Address) {
        let mapping = self.processes.memory_of(process).and_then(|memory| memory.mapping_at(address));
        match mapping.and_then(|mapping| mapping.place_of(address)) {
            Some(place) => self.binaries[place.file].add_hit(place.offset, 1),
            None => self.elsewhere += 1,
        }
    }

    pub fn add_branches(&mut self, sample: &mut Sample) -> Result<(), Error> {
        let Some(memory) = self.processes.memory_of(sample.process) else { return Ok(()) };
        // Most branches stay within one mapping.
        let mut last: Option<Mapping> = None;
        let mut place_of = |address: Address| {
            if last.is_none_or(|mapping| mapping.place_of(address).is_none()) {
                last = memory.mapping_at(address);
            }
            last?.place_of(address)
        };
        // Where the code that followed the current branch has left off.
        let mut end: Option<Place> = None;
        while let Some(branch) = sample.next_branch()? {
            let (from, to) = (place_of(branch.from), place_of(branch.to));
            if let Some(to) = to {
                let in_same_file = |place: Option<Place>| place.filter(|it| it.file == to.file).map(|it| it.offset);
                self.binaries[to.file].add_branch(in_same_file(from), to.offset);
                if let Some(end) = in_same_file(end) {
                    self.binaries[to.file].add_range(to.offset, end);
                }
            }
            // An interrupt may leave branches of the kernel among those of the program.
            if from.is_some() || to.is_some() {
                end = from;
            }
        }
        Ok(())
    }

    /// `build_ids` are those that perf has listed by path.
    pub fn into_recording(mut self, name: &str, build_ids: &HashMap<Vec<u8>, Vec<u8>>) -> Recording {
        let mut versions: HashMap<&[u8], usize> = HashMap::default();
        for file in self.positions.keys() {
            *versions.entry(&file.path).or_default() += 1;
        }
        for (file, &position) in self.positions.iter().filter(|(file, _)| file.build_id.is_none()) {
            self.binaries[position].build_id =
                build_ids.get(&file.path).filter(|_| versions[&*file.path] == 1).cloned();
        }
        Recording::new(name, Profiler::Perf, self.binaries, self.elsewhere)
    }
}
