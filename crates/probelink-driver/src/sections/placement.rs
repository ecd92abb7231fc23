//! A map, joined with the objects that it names.

use foldhash::{HashMap, HashSet};
use probelink::Address;

use crate::error::Error;
use crate::inputs::labels::{self, Candidates, FileNumber};
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::InputObject;
use crate::sections::map::{InputSection, Map};
use crate::sections::object::CodeSection;

/// gold lists a section so if it may add branch stubs to its end, as it does on ARM, arm64 and PowerPC.
const NO_ADDRESS: Address = Address(u64::MAX);

/// The bytes that one input section has given to a section of the image.
pub(crate) struct Contribution<'r> {
    pub file: FileNumber,
    pub bytes: &'r [u8],
}

pub(crate) struct Placement<'m, 'a> {
    pub map: &'m Map<'m>,
    /// By file number.
    candidates: Vec<Option<Candidates<'a>>>,
    /// The file under which the sections of each are indexed: itself, or for an object of LTO the first such.
    counts_as: Vec<FileNumber>,
    /// The sections of each file and name, by size and then by address.
    by_name: HashMap<(FileNumber, &'m [u8]), Vec<&'m InputSection<'m>>>,
    /// The files and names of the sections that are listed with [`NO_ADDRESS`].
    without_address: HashSet<(FileNumber, &'m [u8])>,
}

impl<'m, 'a> Placement<'m, 'a> {
    pub fn new(map: &'m Map<'m>, inputs: &LinkInputs<'a>) -> Result<Self, Error> {
        let candidates = labels::candidates(&Vec::from_iter(map.labels.iter().copied()), inputs)?;
        Ok(Self::join(map, candidates, (0..map.labels.len()).map(FileNumber).collect()))
    }

    fn join(map: &'m Map<'m>, candidates: Vec<Option<Candidates<'a>>>, counts_as: Vec<FileNumber>) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::default();
        let mut without_address = HashSet::default();
        for section in &map.sections {
            let key = (counts_as[section.file.0], section.name);
            by_name.entry(key).or_default().push(section);
            without_address.extend((section.address == NO_ADDRESS).then_some(key));
        }
        for sections in by_name.values_mut() {
            sections.sort_by_key(|section| (section.size, section.address));
        }
        Self { map, candidates, counts_as, by_name, without_address }
    }

    /// For a map that does not call LTO's objects by the paths at which they were kept. They all count as one file.
    pub fn with_lto_objects(self, objects: Candidates<'a>, is_lto_label: impl Fn(&[u8]) -> bool) -> Self {
        let Self { map, mut candidates, mut counts_as, .. } = self;
        let mut first = None;
        for (index, label) in map.labels.iter().enumerate() {
            if candidates[index].is_none() || is_lto_label(label) {
                candidates[index] = first.is_none().then(|| objects.clone());
                counts_as[index] = *first.get_or_insert(FileNumber(index));
            }
        }
        Self::join(map, candidates, counts_as)
    }

    /// The objects that a file of the map may be. There are none if it is gone, as those of LTO mostly are.
    pub fn objects_of(&self, file: FileNumber) -> &[&'a InputObject<'a>] {
        self.candidates[file.0].as_deref().unwrap_or(&[])
    }

    /// The file under which `section` is indexed.
    pub fn file_of(&self, section: &InputSection) -> FileNumber {
        self.counts_as[section.file.0]
    }

    pub fn files(&self) -> impl Iterator<Item = FileNumber> + use<> {
        (0..self.candidates.len()).map(FileNumber)
    }

    /// Where the sections of this file, name and size are, by address.
    pub fn sections_like(&self, file: FileNumber, like: CodeSection<'m>) -> &[&'m InputSection<'m>] {
        let named = self.sections(file, like.name);
        let rest = &named[named.partition_point(|section| section.size < like.size)..];
        &rest[..rest.partition_point(|section| section.size == like.size)]
    }

    /// Where the sections of this file and name are.
    pub fn sections(&self, file: FileNumber, name: &'m [u8]) -> &[&'m InputSection<'m>] {
        self.by_name.get(&(file, name)).map_or(&[], Vec::as_slice)
    }

    /// Whether the map has a section of this file and name, and does not say where.
    pub fn lacks_address(&self, file: FileNumber, name: &'m [u8]) -> bool {
        self.without_address.contains(&(file, name))
    }

    /// Cuts `contents`, which the image has made of the input sections called `name`. None if the map does not add up to it.
    pub fn contributions<'r>(&self, name: &str, mut contents: &'r [u8]) -> Option<Vec<Contribution<'r>>> {
        let mut contributions = Vec::new();
        for section in self.map.sections.iter().filter(|section| section.name == name.as_bytes() && section.size > 0) {
            let bytes = contents.split_off(..usize::try_from(section.size).ok()?)?;
            contributions.push(Contribution { file: self.file_of(section), bytes });
        }
        contents.is_empty().then_some(contributions)
    }
}
