//! The other definitions of a function's name among the inputs of a link. Without one, nothing can have overridden it.

use foldhash::HashMap;
use object::{Object, ObjectComdat, ObjectSymbol, SectionIndex, SymbolKind};
use probelink_files::At;
use probelink_formats::FormatError;
use rayon::prelude::*;

use crate::command::elf_or_pe::CommandLine;
use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::{InputObject, ObjectList};
use crate::sections::placement::Placement;

/// A function that other objects see.
pub(super) struct Definition<'a> {
    pub name: &'a [u8],
    pub input: &'a InputObject<'a>,
    /// The signature of its COMDAT group.
    group: Option<&'a [u8]>,
    pub is_weak: bool,
}

impl Definition<'_> {
    /// Of the groups with one signature, a linker loads only one.
    pub fn excludes(&self, other: &Self) -> bool {
        self.group.is_some() && self.group == other.group
    }
}

pub(super) fn definitions<'a>(input: &'a InputObject<'a>) -> Result<Vec<Definition<'a>>, object::Error> {
    let file = object::File::parse(input.member.bytes)?;
    let mut groups: HashMap<SectionIndex, &[u8]> = HashMap::default();
    for group in file.comdats() {
        let signature = group.name_bytes()?;
        groups.extend(group.sections().map(|section| (section, signature)));
    }
    let mut definitions = Vec::new();
    for symbol in file.symbols().filter(|symbol| !symbol.is_local() && symbol.kind() != SymbolKind::Data) {
        if let Some(section) = symbol.section_index() {
            let group = groups.get(&section).copied();
            definitions.push(Definition { name: symbol.name_bytes()?, input, group, is_weak: symbol.is_weak() });
        }
    }
    Ok(definitions)
}

/// Whether a link may have definitions that no object shows: from LTO, a script or the command line.
pub(super) fn may_have_unseen_definitions(line: &CommandLine, inputs: &LinkInputs) -> bool {
    let has_lto = inputs.has_unscanned_inputs || inputs.all.iter().any(InputObject::is_bitcode);
    has_lto || line.has_script || !line.symbol_definitions.is_empty()
}

/// Whether another definition can have overridden a function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rival {
    None,
    Possible,
    /// The function is weak, and the linker has loaded a strong definition.
    Prevailing,
}

pub(super) struct Rivals<'a> {
    by_name: HashMap<&'a [u8], Vec<Definition<'a>>>,
    /// The objects that the linker is known to have loaded.
    loaded: ObjectList<'a>,
    may_have_unseen: bool,
}

impl<'a> Rivals<'a> {
    pub fn new(placement: &Placement<'_, 'a>, line: &CommandLine, inputs: &LinkInputs<'a>) -> Result<Self, Error> {
        let mut loaded = inputs.direct.clone();
        let mut all = inputs.all.clone();
        for objects in placement.files().map(|file| placement.objects_of(file)) {
            for &object in objects {
                all.add(object);
            }
            // A label that fits several members of an archive does not tell which it is.
            if let [only] = objects {
                loaded.add(only);
            }
        }
        let relocatable = all.as_slice().par_iter().filter(|input| input.summary.is_relocatable);
        let read = relocatable.map(|input| definitions(input).map_err(FormatError::from).at(input.label().as_ref()));
        let mut by_name: HashMap<&[u8], Vec<Definition>> = HashMap::default();
        for definition in read.collect::<Result<Vec<_>, _>>()?.into_iter().flatten() {
            by_name.entry(definition.name).or_default().push(definition);
        }
        Ok(Self { by_name, loaded, may_have_unseen: may_have_unseen_definitions(line, inputs) })
    }

    /// For the function `name` of the object with these bytes.
    pub fn of(&self, name: &[u8], object: &[u8]) -> Rival {
        let definitions = self.by_name.get(name).map_or(&[][..], Vec::as_slice);
        let is_own = |definition: &&Definition| std::ptr::eq(definition.input.member.bytes, object);
        let Some(own) = definitions.iter().find(is_own) else { return Rival::Possible };
        let mut others = definitions.iter().filter(|other| !is_own(other) && !own.excludes(other));
        if own.is_weak && others.clone().any(|other| !other.is_weak && self.loaded.contains(other.input)) {
            Rival::Prevailing
        } else if others.next().is_some() || self.may_have_unseen {
            Rival::Possible
        } else {
            Rival::None
        }
    }
}
