//! Which file each process has mapped where, as a recording goes on.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use probelink::{Address, Offset};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ProcessId(pub i32);

/// A byte of one of the recording's files.
#[derive(Clone, Copy)]
pub struct Place {
    /// The file's position in the recording.
    pub file: usize,
    pub offset: Offset,
}

#[derive(Clone, Copy)]
pub struct Mapping {
    pub start: Address,
    pub end: Address,
    /// What is at `start`.
    pub place: Place,
}

impl Mapping {
    pub fn place_of(&self, address: Address) -> Option<Place> {
        let offset = Offset(self.place.offset.0.wrapping_add(address.0.wrapping_sub(self.start.0)));
        (self.start..self.end).contains(&address).then_some(Place { offset, ..self.place })
    }
}

/// The mappings of one process, by their starts. None overlap.
#[derive(Clone, Default)]
pub struct Memory(BTreeMap<Address, Mapping>);

impl Memory {
    pub fn mapping_at(&self, address: Address) -> Option<Mapping> {
        self.0.range(..=address).next_back().map(|(_, mapping)| *mapping).filter(|mapping| address < mapping.end)
    }

    /// The kernel records no `munmap`, so a new mapping is the only sign that an old one is gone.
    fn map(&mut self, new: Mapping) {
        let before_its_end = self.0.range(..new.end).rev().map(|(_, old)| *old);
        for old in Vec::from_iter(before_its_end.take_while(|old| old.end > new.start)) {
            self.0.remove(&old.start);
            if old.start < new.start {
                self.0.insert(old.start, Mapping { end: new.start, ..old });
            }
            if let Some(place) = old.place_of(new.end) {
                self.0.insert(new.end, Mapping { start: new.end, end: old.end, place });
            }
        }
        self.0.insert(new.start, new);
    }
}

#[derive(Default)]
pub struct Processes(HashMap<ProcessId, Rc<Memory>>);

impl Processes {
    pub fn memory_of(&self, process: ProcessId) -> Option<&Memory> {
        self.0.get(&process).map(Rc::as_ref)
    }

    pub fn map(&mut self, process: ProcessId, mapping: Mapping) {
        if mapping.start < mapping.end {
            Rc::make_mut(self.0.entry(process).or_default()).map(mapping);
        }
    }

    /// A new thread is recorded as a fork too, with the id of its own process.
    pub fn fork(&mut self, parent: ProcessId, child: ProcessId) {
        let memory = Rc::clone(self.0.entry(parent).or_default());
        self.0.insert(child, memory);
    }

    pub fn exec(&mut self, process: ProcessId) {
        self.0.remove(&process);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_splits_the_one_beneath_it_only_in_its_own_process() {
        let mapping = |start, end, file| Mapping {
            start: Address(start),
            end: Address(end),
            place: Place { file, offset: Offset(0x1000) },
        };
        let (parent, child) = (ProcessId(1), ProcessId(2));
        let mut processes = Processes::default();
        processes.map(parent, mapping(100, 400, 0));
        processes.fork(parent, child);
        processes.map(child, mapping(200, 300, 1));
        let at = |process, address| {
            let mapping = processes.memory_of(process)?.mapping_at(Address(address))?;
            mapping.place_of(Address(address)).map(|place| (place.file, place.offset.0 - 0x1000))
        };
        let wanted = [None, Some((0, 99)), Some((1, 0)), Some((1, 99)), Some((0, 200)), None];
        assert_eq!([99, 199, 200, 299, 300, 400].map(|address| at(child, address)), wanted);
        assert_eq!(at(parent, 200), Some((0, 100)));
    }
}
