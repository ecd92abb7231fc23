//! Which binaries of a recording are the image.

use std::cmp::Reverse;
use std::path::Path;

use bstr::ByteSlice;
use object::{BinaryFormat, Object};
use probelink_files::path_of;

use crate::error::{Cause, Fallible};
use crate::profile::recording::{Binary, Recording};

/// perf keeps no more of a build id, and fills a shorter one with zeros.
const PERF_ID_SIZE: usize = 20;
const MAX_NAMED: usize = 3;

fn spell_build_id(id: &[u8]) -> String {
    let kept = &id[..id.len().min(PERF_ID_SIZE)];
    hex::encode(&kept[..kept.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)])
}

/// The build id, UUID or PDB signature of `file`, in the spelling of [`id_of_binary`].
fn id_of_image(file: &object::File) -> Fallible<Option<String>> {
    if let Some(pdb) = file.pdb_info()? {
        // A GUID starts with three little-endian numbers.
        let mut guid = pdb.guid();
        for number in [0..4, 4..6, 6..8] {
            guid[number].reverse();
        }
        return Ok(Some(format!("{}{:x}", hex::encode(guid), pdb.age())));
    }
    Ok(file.mach_uuid()?.map(|uuid| hex::encode(uuid) + "0").or(file.build_id()?.map(spell_build_id)))
}

fn id_of_binary(binary: &Binary, format: BinaryFormat) -> Option<String> {
    match format {
        BinaryFormat::Elf => binary.build_id.as_deref().map(spell_build_id).filter(|id| !id.is_empty()),
        _ => binary.breakpad_id.as_ref().map(|id| id.to_ascii_lowercase()),
    }
}

/// The recording may be from another system.
fn file_name(binary: &Binary) -> &[u8] {
    let path = binary.path.strip_suffix(b" (deleted)").unwrap_or(&binary.path);
    &path[path.rfind_byteset(b"/\\").map_or(0, |separator| separator + 1)..]
}

fn has_name_of(binary: &Binary, image: &Path) -> bool {
    let is_named = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes() == file_name(binary));
    is_named(image) || image.canonicalize().is_ok_and(|real| is_named(&real))
}

fn without_the_image(recording: &Recording, sampled: &mut [&Binary]) -> Cause {
    sampled.sort_by_cached_key(|binary| Reverse(binary.total()));
    let names = Vec::from_iter(sampled.iter().take(MAX_NAMED).map(|binary| binary.path.to_str_lossy()));
    Cause(match names[..] {
        [] => format!("{} has no samples of any program", recording.name),
        _ => format!("{} has no samples of it; most are of {}", recording.name, names.join(", ")),
    })
}

/// The binaries that are the image.
pub(super) struct Matches<'r> {
    pub binaries: Vec<&'r Binary>,
    /// If not, they only have its name.
    pub are_identified: bool,
}

/// `image` is the path of `file`.
pub(super) fn binaries_of_image<'r>(
    recording: &'r Recording,
    file: &object::File,
    image: &Path,
) -> Fallible<Matches<'r>> {
    let name = &recording.name;
    let own_id = id_of_image(file)?;
    let id_of = |binary: &Binary| id_of_binary(binary, file.format());
    let mut sampled = Vec::from_iter(recording.binaries.iter().filter(|binary| binary.total() > 0));
    let identified =
        Vec::from_iter(sampled.iter().copied().filter(|binary| own_id.is_some() && id_of(binary) == own_id));
    if !identified.is_empty() {
        return Ok(Matches { binaries: identified, are_identified: true });
    }

    let namesakes = Vec::from_iter(sampled.iter().copied().filter(|binary| has_name_of(binary, image)));
    let is_at_its_path = |binary: &&Binary| {
        image.canonicalize().is_ok_and(|own| path_of(&binary.path).canonicalize().is_ok_and(|other| other == own))
    };
    let at_its_path = Vec::from_iter(namesakes.iter().copied().filter(is_at_its_path));
    let binaries = if at_its_path.is_empty() { namesakes } else { at_its_path };
    if let Some(other) = binaries.iter().find_map(|binary| id_of(binary)) {
        let own = own_id.as_deref().unwrap_or("none");
        let cure = "record again, or give the image that ran";
        return Err(Cause(format!("{name} is of another build: its id there is {other}, and here {own}; {cure}")));
    }
    match binaries[..] {
        [] => Err(without_the_image(recording, &mut sampled)),
        [_] => Ok(Matches { binaries, are_identified: false }),
        _ => Err(Cause(format!(
            "{name} has several files of its name, and no build id to tell them apart; \
             link with --build-id, and give perf --buildid-mmap"
        ))),
    }
}
