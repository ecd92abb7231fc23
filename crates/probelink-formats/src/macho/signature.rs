//! Ad-hoc code signatures. macOS on arm64 kills an image whose signature is stale.
//!
//! A signature is the last thing in the file, and big-endian: an index of blobs, among them one *code directory* per
//! hash algorithm. A directory ends with a hash of each page of the file before the signature.

use std::borrow::Cow;
use std::ops::Range;

use goblin::mach::header::MH_EXECUTE;
use goblin::mach::load_command as lc;
use probelink_comdat::Offset;
use rayon::prelude::*;
use scroll::{BE, Pread, Pwrite};
use sha2::Digest;

use crate::bytes::slice;
use crate::edits::Edits;
use crate::error::{FormatError, Result, fail};
use crate::macho::edit::{ImageEditor, PAGE};
use crate::macho::fields::{COMMAND_COUNT, COMMANDS_SIZE, Field, SegmentFields};
use crate::macho::view::MachO;

const INDEX_MAGIC: u32 = 0xfade_0cc0;
const DIRECTORY_MAGIC: u32 = 0xfade_0c02;
const SHA1: u8 = 1;
const SHA256: u8 = 2;
const SHA256_TRUNCATED: u8 = 3;
const MAX_BLOBS: usize = 32;

fn word(bytes: &[u8], at: usize) -> Result<usize> {
    Ok(bytes.pread_with::<u32>(at, BE)? as usize)
}

/// The slot and the bytes of each blob.
fn blobs(signature: &[u8]) -> Result<Vec<(u32, &[u8])>> {
    let count = word(signature, 8)?;
    if signature.pread_with::<u32>(0, BE)? != INDEX_MAGIC || count > MAX_BLOBS {
        return fail("the code signature is of an unknown form");
    }
    let blob = |index: usize| {
        let at = word(signature, 16 + 8 * index)?;
        let bytes = slice(signature, at as u64, word(signature, at + 4)? as u64, "a part of the code signature")?;
        Ok((signature.pread_with(12 + 8 * index, BE)?, bytes))
    };
    (0..count).map(blob).collect()
}

struct Directory<'a> {
    /// Everything before the hashes of the pages.
    head: &'a [u8],
    hashes: &'a [u8],
    limit: usize,
    hash_size: usize,
    algorithm: u8,
    page_size: usize,
}

impl<'a> Directory<'a> {
    fn parse(blob: &'a [u8]) -> Result<Option<Self>> {
        if !blob.starts_with(&DIRECTORY_MAGIC.to_be_bytes()) {
            return Ok(None);
        }
        let (start, [hash_size, algorithm, _, shift]) =
            (word(blob, 16)?, blob.pread_with::<u32>(36, BE)?.to_be_bytes());
        if start < 40
            || !matches!((algorithm, hash_size, shift), (SHA1 | SHA256_TRUNCATED, 20, 9..=24) | (SHA256, 32, 9..=24))
        {
            return fail("the code signature uses an unknown hash or page size");
        }
        Ok(Some(Self {
            head: slice(blob, 0, start as u64, "the code directory")?,
            hashes: slice(blob, start as u64, word(blob, 28)? as u64 * u64::from(hash_size), "the code directory")?,
            limit: word(blob, 32)?,
            hash_size: hash_size.into(),
            algorithm,
            page_size: 1 << shift,
        }))
    }

    fn hash(&self, parts: [&[u8]; 2], out: &mut [u8]) {
        match self.algorithm {
            SHA1 => out.copy_from_slice(&sha1::Sha1::new_with_prefix(parts[0]).chain_update(parts[1]).finalize()),
            _ => out.copy_from_slice(
                &sha2::Sha256::new_with_prefix(parts[0]).chain_update(parts[1]).finalize()[..self.hash_size],
            ),
        }
    }

    fn size_for(&self, limit: usize) -> usize {
        self.head.len() + limit.div_ceil(self.page_size) * self.hash_size
    }

    /// The hash of a page that the linker has hashed, and that has not changed since.
    fn known_hash(&self, editor: &ImageEditor, page: usize, bytes: Range<usize>) -> Option<&'a [u8]> {
        if editor.has_changed_in(bytes.clone()) {
            return None;
        }
        let has_same_extent = bytes.end == ((page + 1) * self.page_size).min(self.limit);
        self.hashes.get(page * self.hash_size..(page + 1) * self.hash_size).filter(|_| has_same_extent)
    }

    /// This directory for the edited image, which zeros pad to `limit`.
    fn renewed(&self, editor: &ImageEditor, limit: usize) -> Result<Vec<u8>> {
        let mut blob = self.head.to_vec();
        blob.resize(self.size_for(limit), 0);
        for (at, value) in [(4, blob.len()), (28, limit.div_ceil(self.page_size)), (32, limit)] {
            blob.pwrite_with(value as u32, at, BE)?;
        }
        let hashes = blob[self.head.len()..].par_chunks_mut(self.hash_size).with_min_len(64).with_max_len(256);
        hashes.enumerate().for_each(|(page, hash)| {
            let (start, end) = (page * self.page_size, ((page + 1) * self.page_size).min(limit));
            match self.known_hash(editor, page, start..end) {
                Some(known) => hash.copy_from_slice(known),
                None => {
                    let present = &editor.bytes[start.min(editor.size)..end.min(editor.size)];
                    self.hash([present, &[0; 16][..end - start - present.len()]], hash);
                }
            }
        });
        Ok(blob)
    }
}

/// The signature's command, its offset and its bytes.
fn locate<'a>(file: &MachO<'a>) -> Result<Option<(usize, usize, &'a [u8])>> {
    let Some(command) = file.command(lc::LC_CODE_SIGNATURE) else { return Ok(None) };
    let (offset, size) = (Field::word(8).get(file.body(command))?, Field::word(12).get(file.body(command))?);
    Ok(Some((command.at, offset as usize, slice(file.bytes, offset, size.max(1), "the code signature")?)))
}

/// Why the kernel would refuse the image's signature, if it has one and would.
pub fn signature_problem(file: &MachO) -> Option<FormatError> {
    let check = || {
        let Some((_, offset, signature)) = locate(file)? else { return Ok(()) };
        for (_, blob) in blobs(signature)? {
            let Some(directory) = Directory::parse(blob)? else { continue };
            if directory.limit != offset || directory.size_for(offset) != directory.head.len() + directory.hashes.len()
            {
                return fail("the code signature does not cover the file");
            }
            let pages = file.bytes[..offset].par_chunks(directory.page_size).with_min_len(64);
            let stale = pages.zip(directory.hashes.par_chunks(directory.hash_size)).position_first(|(page, stored)| {
                let hash = &mut [0; 32][..directory.hash_size];
                directory.hash([page, &[]], hash);
                hash != stored
            });
            if let Some(page) = stale {
                return fail(format!("the code signature is stale at offset {:#x}", page * directory.page_size));
            }
        }
        Ok(())
    };
    check().err()
}

/// A linker's signature without its hashes.
fn blank(file: &MachO, identifier: &[u8]) -> Vec<u8> {
    const FIXED_SIZE: usize = 88;
    const AD_HOC_BY_LINKER: u32 = 0x2_0002;
    const VERSION_WITH_EXECUTABLE_SEGMENT: u32 = 0x2_0400;
    let head_size = (FIXED_SIZE + identifier.len() + 1).next_multiple_of(16) as u32;
    let text = file.segments().iter().find(|segment| segment.name == b"__TEXT");
    let words = [
        [INDEX_MAGIC, 0, 1, 0, 24, 0].as_slice(),
        &[DIRECTORY_MAGIC, head_size, VERSION_WITH_EXECUTABLE_SEGMENT, AD_HOC_BY_LINKER, head_size, FIXED_SIZE as u32],
        &[0, 0, 0, u32::from_be_bytes([32, SHA256, 0, 12]), 0, 0, 0, 0, 0, 0],
    ];
    let mut signature: Vec<u8> = words.concat().iter().flat_map(|word| word.to_be_bytes()).collect();
    let (text_start, text_size) = text.map_or((0, 0), |text| (text.offset.0, text.file_size));
    signature.extend(
        [text_start, text_size, (file.header.filetype == MH_EXECUTE).into()].map(u64::to_be_bytes).as_flattened(),
    );
    signature.extend(identifier);
    signature.resize(24 + head_size as usize, 0);
    signature
}

/// Adds the load command of a signature, and returns where it is.
fn add_command(editor: &mut ImageEditor) -> Result<usize> {
    let file = editor.view()?;
    let at = file.commands_end();
    let starts = file.sections().iter().filter(|section| !section.is_zero_filled()).map(|section| section.offset.0);
    if starts.filter(|&start| start > 0).any(|start| start < at as u64 + 16) {
        return fail("the header has no space for a code signature");
    }
    let command = [lc::LC_CODE_SIGNATURE, 16, 0, 0].map(u32::to_le_bytes);
    editor.write(Offset(at as u64), command.as_flattened())?;
    COMMAND_COUNT.add(editor.bytes, 1)?;
    COMMANDS_SIZE.add(editor.bytes, 16)?;
    Ok(at)
}

/// Takes the old signature off the editor's image, and returns the bytes that go in its place.
pub(crate) fn renew(editor: &mut ImageEditor, sign_as: Option<&[u8]>) -> Result<Vec<u8>> {
    let file = editor.view()?;
    let linkedit = file.segments().iter().find(|segment| segment.name == b"__LINKEDIT");
    let linkedit = linkedit.map(|segment| (segment.offset.0, SegmentFields::at(segment.command.at, file.wide)));
    let (command, limit, old) = match (locate(&file)?, sign_as) {
        (Some((command, offset, signature)), _) => (command, offset, signature.to_vec()),
        (None, Some(identifier)) => {
            let blank = blank(&file, identifier);
            (add_command(editor)?, editor.size.next_multiple_of(16), blank)
        }
        (None, None) => return Ok(Vec::new()),
    };
    let (Some((linkedit_start, linkedit)), blobs) = (linkedit, blobs(&old)?) else {
        return fail("a signed image needs a __LINKEDIT segment");
    };

    // The load commands hold the signature's size and are hashed themselves, so the size comes first.
    let mut offsets = vec![(12 + 8 * blobs.len()).next_multiple_of(8)];
    let directories = blobs.iter().map(|(_, blob)| Directory::parse(blob)).collect::<Result<Vec<_>>>()?;
    for ((_, blob), directory) in blobs.iter().zip(&directories) {
        offsets.push(offsets[offsets.len() - 1] + directory.as_ref().map_or(blob.len(), |found| found.size_for(limit)));
    }
    let size = offsets[blobs.len()];
    let front = editor.front()?;
    Field::word(command + 8).set(front, limit as u64)?;
    Field::word(command + 12).set(front, size as u64)?;
    let file_size = ((limit + size) as u64).saturating_sub(linkedit_start);
    linkedit.file_size.set(front, file_size)?;
    if linkedit.memory_size.get(front)? < file_size {
        linkedit.memory_size.set(front, file_size.next_multiple_of(PAGE))?;
    }
    editor.size = editor.size.min(limit);

    let index = blobs.iter().zip(&offsets).flat_map(|((slot, _), &offset)| [*slot, offset as u32]);
    let header = [INDEX_MAGIC, size as u32, blobs.len() as u32].into_iter().chain(index);
    let padding = limit - editor.size;
    let mut tail: Vec<u8> = std::iter::repeat_n(0, padding).chain(header.flat_map(u32::to_be_bytes)).collect();
    tail.resize(padding + offsets[0], 0);
    for ((_, blob), directory) in blobs.iter().zip(&directories) {
        match directory {
            Some(directory) => tail.append(&mut directory.renewed(editor, limit)?),
            None => tail.extend_from_slice(blob),
        }
    }
    Ok(tail)
}

impl<'a> ImageEditor<'a> {
    /// Brings the signature up to date, and gives what to write into an empty file. With `sign_as`, an image that has no
    /// signature gets an ad-hoc one of that identifier.
    pub fn into_file(mut self, sign_as: Option<&[u8]>) -> Result<Edits<'a>> {
        let signature = renew(&mut self, sign_as)?;
        let size = (self.size + signature.len()) as u64;
        let body: &'a [u8] = &self.bytes[..self.size];
        Ok(Edits { size, writes: vec![(Offset(0), body.into()), (Offset(self.size as u64), Cow::Owned(signature))] })
    }
}
