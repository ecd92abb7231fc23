//! Which object each file of a map stands for, and so which objects go into the ledger.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use probelink::ObjectId;
use probelink_files::At;

use crate::error::Error;
use crate::inputs::labels::{self, Candidates, FileNumber};
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::{InputObject, ObjectList};
use crate::macho::map::parse::Map;
use crate::macho::symbols::{Locals, defined_names, source_name};

/// What a file of the map stands for.
#[derive(Clone)]
pub(crate) enum Owner<'a> {
    /// An object of the ledger.
    Object(ObjectId),
    /// Bitcode, or the linker itself. What it defines is in one of the objects that LTO made.
    Lto {
        has_probes: bool,
    },
    /// One of these objects, which have no probes and one name.
    WithoutProbes(Candidates<'a>),
    /// A library, or something that the linker made.
    Other,
    Unknown,
}

/// What the link has loaded.
pub(crate) struct Loaded<'a> {
    /// By file number.
    pub owners: Vec<Owner<'a>>,
    /// The objects of the ledger: those with probes, in link order, and then all that LTO made.
    pub objects: Vec<&'a InputObject<'a>>,
    /// Set if LTO's objects were kept.
    pub first_of_lto: Option<ObjectId>,
    /// The inputs with probes that the map names, bitcode among them.
    pub with_probes: Vec<&'a InputObject<'a>>,
}

/// Apple's linkers credit what they make to labels such as `objc-stubs-file`, and a DOF to `dtrace`.
fn is_made_by_linker(label: &[u8]) -> bool {
    matches!(label, b"linker synthesized" | b"dtrace") || label.ends_with(b"-file") && !label.contains(&b'/')
}

/// What lld and ld64 call an LTO object that they do not keep.
fn is_unnamed_lto_object(label: &[u8]) -> bool {
    matches!(label, b"/tmp/lto.tmp" | b"/tmp/lto.o" | b"lto.o")
}

/// Archive members of one name, of which one may have probes.
struct SameNameMembers<'a> {
    members: Candidates<'a>,
    /// For each symbol, the positions of the members that define it.
    definers: HashMap<&'a [u8], Vec<usize>>,
    is_taken: Vec<bool>,
}

impl<'a> SameNameMembers<'a> {
    /// None if it does not matter which of `members` was loaded.
    fn index(members: &Candidates<'a>) -> Result<Option<Self>, Error> {
        if !members.iter().any(|member| member.has_probes() || member.damage.is_some()) {
            return Ok(None);
        }
        let mut definers: HashMap<&[u8], Vec<usize>> = HashMap::default();
        for (position, member) in members.iter().enumerate() {
            for name in defined_names(member, Locals::With).at(member.label().as_ref())? {
                definers.entry(name).or_default().push(position);
            }
        }
        Ok(Some(Self { members: members.clone(), definers, is_taken: vec![false; members.len()] }))
    }

    /// The member that defines the most of `credited`. Of equals, it is the first that no other label has taken.
    fn take(&mut self, credited: &HashSet<&[u8]>) -> &'a InputObject<'a> {
        let lists: Vec<&Vec<usize>> = credited.iter().filter_map(|name| self.definers.get(name)).collect();
        let count_defined = |position: usize| lists.iter().filter(|list| list.binary_search(&position).is_ok()).count();
        // The right member defines the rarest symbol too, so only a few need to be compared.
        let likely = match lists.iter().min_by_key(|list| (list.len(), list[0])) {
            Some(rarest) => rarest.to_vec(),
            None => (0..self.members.len()).collect(),
        };
        let is_perfect = |&position: &usize| !self.is_taken[position] && count_defined(position) == lists.len();
        let best =
            || likely.iter().copied().rev().max_by_key(|&position| (count_defined(position), !self.is_taken[position]));
        let position = likely.iter().copied().find(is_perfect).or_else(best).unwrap_or(0);
        self.is_taken[position] = true;
        self.members[position]
    }
}

/// Cuts each list of members that share a name down to the one that defines what the map credits to it.
fn choose_members<'a>(map: &Map, candidates: &mut [Option<Candidates<'a>>]) -> Result<(), Error> {
    let identity = |members: &Candidates| Arc::as_ptr(members).addr();
    let mut groups: HashMap<usize, Option<SameNameMembers>> = HashMap::default();
    for members in candidates.iter().flatten().filter(|members| members.len() > 1) {
        if let Entry::Vacant(new) = groups.entry(identity(members)) {
            new.insert(SameNameMembers::index(members)?);
        }
    }
    if groups.values().all(Option::is_none) {
        return Ok(());
    }
    let mut credited: HashMap<FileNumber, HashSet<&[u8]>> = HashMap::default();
    let has_several = |file: FileNumber| matches!(candidates.get(file.0), Some(Some(members)) if members.len() > 1);
    for entry in map.collect(map.all(), |entry| has_several(entry.file).then_some(entry)) {
        credited.entry(entry.file).or_default().insert(source_name(entry.name));
    }
    for (file, members) in (0..).map(FileNumber).zip(candidates) {
        if let Some(members) = members
            && let Some(Some(group)) = groups.get_mut(&identity(members))
        {
            *members = [group.take(credited.entry(file).or_default())].into();
        }
    }
    Ok(())
}

impl<'a> Loaded<'a> {
    /// The objects of the ledger are those on the command line, the loaded members, and `of_lto`.
    pub fn find(map: &Map, inputs: &LinkInputs<'a>, of_lto: Option<&[&'a InputObject<'a>]>) -> Result<Self, Error> {
        let mut candidates = labels::candidates(&map.labels, inputs)?;
        choose_members(map, &mut candidates)?;
        let lto_objects = of_lto.unwrap_or(&[]);
        let lto_positions: HashMap<usize, u32> = lto_objects.iter().map(|object| object.identity()).zip(0..).collect();

        let mut owners = Vec::new();
        let mut objects = Vec::new();
        let mut with_probes = ObjectList::default();
        let mut listed_of_lto = Vec::new();
        for (number, (label, candidates)) in map.labels.iter().zip(candidates).enumerate() {
            if let Some([only]) = candidates.as_deref() {
                only.require_undamaged()?;
            }
            owners.push(match (candidates.as_deref(), &candidates) {
                _ if number == 0 => Owner::Lto { has_probes: false },
                (Some([only]), _) if let Some(&position) = lto_positions.get(&only.identity()) => {
                    listed_of_lto.push((number, position));
                    Owner::Other
                }
                _ if is_unnamed_lto_object(label) && lto_objects.is_empty() => Owner::Lto { has_probes: false },
                (Some(&[only]), _) if only.has_probes() => {
                    with_probes.add(only);
                    if only.is_bitcode() {
                        Owner::Lto { has_probes: true }
                    } else {
                        objects.push(only);
                        Owner::Object(ObjectId(objects.len() as u32 - 1))
                    }
                }
                (_, Some(all)) if all.iter().any(|object| object.is_bitcode()) => Owner::Lto { has_probes: false },
                (_, Some(all)) if all.iter().any(|object| object.summary.cpu.is_some()) => {
                    Owner::WithoutProbes(all.clone())
                }
                (_, Some(_)) => Owner::Other,
                _ if is_made_by_linker(label) => Owner::Other,
                _ => Owner::Unknown,
            });
        }

        // lld leaves out an object whose symbols are all overridden.
        let is_left_out =
            |object: &&InputObject| object.has_probes() && !object.is_bitcode() && !with_probes.contains(object);
        objects.extend(inputs.direct.iter().filter(is_left_out));
        let first_of_lto = ObjectId(objects.len() as u32);
        objects.extend(lto_objects);
        for (number, position) in listed_of_lto {
            owners[number] = Owner::Object(ObjectId(first_of_lto.0 + position));
        }
        Ok(Self {
            owners,
            objects,
            first_of_lto: of_lto.map(|_| first_of_lto),
            with_probes: with_probes.iter().collect(),
        })
    }
}
