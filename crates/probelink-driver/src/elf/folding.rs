//! Keeps `--icf` from folding functions whose probes differ.
//!
//! Linkers compare code and relocations, and not notes. Our header has a relocation that sets each site apart. With any
//! other, the first link shows what was folded, and the next names those functions in `--keep-unique`. Not every linker
//! has that flag, and it takes only global symbols. Where it is not enough, the linker runs without folding.

use std::collections::BTreeSet;
use std::ffi::OsString;

use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSection, SectionIndex, SectionKind};
use probelink_files::os::os_string_of;
use probelink_files::{At, Files};
use probelink_formats::FormatError;
use rayon::prelude::*;

use crate::elf::site::{Identity, Probe};
use crate::error::Error;
use crate::inputs::store::{InputObject, ObjectList};
use crate::linkers::interface::ElfOrPeHabits;

/// How a run of the linker departs from the folding that the user has asked for.
#[derive(Debug, Clone, Default)]
pub(crate) enum Folding {
    #[default]
    AsAsked,
    /// The functions of these symbols are not folded.
    KeepUnique(BTreeSet<OsString>),
    /// Nothing is folded, for the sake of the probes with these names.
    Off(BTreeSet<String>),
}

impl Folding {
    pub fn flags(&self) -> Vec<OsString> {
        let keep_unique = |name: &OsString| OsString::from_iter(["--keep-unique=".as_ref(), &**name]);
        match self {
            Self::AsAsked => Vec::new(),
            Self::KeepUnique(symbols) => symbols.iter().map(keep_unique).collect(),
            Self::Off(_) => vec!["--icf=none".into()],
        }
    }

    /// The next way to keep the functions of `merged` apart, after a link with `self`. None if there is no need, or no way.
    pub fn stricter<'a>(
        &self,
        merged: &HashSet<Probe>,
        objects: &ObjectList<'a>,
        habits: ElfOrPeHabits,
        files: &'a Files,
    ) -> Result<Option<Self>, Error> {
        if merged.is_empty() || matches!(self, Self::Off(_)) {
            return Ok(None);
        }
        if matches!(self, Self::AsAsked)
            && habits.can_keep_unique
            && let Some(symbols) = symbols_to_keep_unique(merged, objects, files)?
        {
            return Ok(Some(Self::KeepUnique(symbols)));
        }
        Ok(habits.can_turn_off_folding.then(|| Self::Off(merged.iter().map(Probe::name).collect())))
    }
}

/// A symbol of each section of code that has one of the probes `merged`. None if a section has no symbol that will do.
fn symbols_to_keep_unique<'a>(
    merged: &HashSet<Probe>,
    objects: &ObjectList<'a>,
    files: &'a Files,
) -> Result<Option<BTreeSet<OsString>>, Error> {
    let mut symbols = BTreeSet::new();
    for input in objects.iter().filter(|input| input.summary.has_notes) {
        let object = input.elf_or_coff(files)?;
        let mut sections = HashSet::default();
        for unlinked in object.notes.iter().filter(|unlinked| merged.contains(&Identity::of(&unlinked.note).probe)) {
            sections.insert(SectionIndex(unlinked.section.0 as usize));
        }
        for function in object.global_functions()? {
            // The flag takes no version.
            if !function.name.contains(&b'@') && sections.remove(&function.section) {
                symbols.insert(os_string_of(function.name));
            }
        }
        if !sections.is_empty() {
            return Ok(None);
        }
    }
    Ok(Some(symbols).filter(|symbols| !symbols.is_empty()))
}

/// The contents of the sections of code that have no site, if they are of one of `sizes`.
fn code_without_sites<'a>(
    input: &InputObject<'a>,
    sizes: &HashSet<u64>,
    files: &'a Files,
) -> Result<Vec<&'a [u8]>, Error> {
    let mut with_sites = HashSet::default();
    if input.summary.has_notes {
        with_sites.extend(input.elf_or_coff(files)?.notes.iter().map(|unlinked| unlinked.section.0 as usize));
    }
    let read = || {
        let mut found = Vec::new();
        for section in object::File::parse(input.member.bytes)?.sections() {
            let is_plain_code = section.kind() == SectionKind::Text && !with_sites.contains(&section.index().0);
            if is_plain_code && sizes.contains(&section.size()) {
                found.push(section.data()?);
            }
        }
        Ok::<_, FormatError>(found)
    };
    Ok(read().at(input.label().as_ref())?)
}

/// The probes whose code has the same bytes as a function without probes, which has a `nop` of its own where the site is.
///
/// If those two are folded, no two notes share a site, so the image does not show it.
pub(crate) fn probes_with_twins<'a>(objects: &ObjectList<'a>, files: &'a Files) -> Result<Vec<Probe<'a>>, Error> {
    let mut by_code: HashMap<&[u8], Vec<Probe>> = HashMap::default();
    for input in objects.iter().filter(|input| input.summary.has_notes) {
        let object = input.elf_or_coff(files)?;
        for notes in object.notes.chunk_by(|one, next| one.section == next.section) {
            let code = object.code_of(SectionIndex(notes[0].section.0 as usize))?;
            by_code.entry(code).or_default().extend(notes.iter().map(|it| Identity::of(&it.note).probe));
        }
    }
    let sizes: HashSet<u64> = by_code.keys().map(|code| code.len() as u64).collect();
    let relocatable = objects.as_slice().par_iter().filter(|input| input.summary.is_relocatable && !sizes.is_empty());
    let plain = relocatable.map(|input| code_without_sites(input, &sizes, files)).collect::<Result<Vec<_>, _>>()?;
    Ok(plain.into_iter().flatten().filter_map(|code| by_code.remove(code)).flatten().collect())
}
