//! Takes the names of temporary objects out of an image's debug map.

use goblin::mach::load_command as lc;
use goblin::mach::symbols::{N_INDR, N_OSO, N_STAB, N_TYPE};
use probelink_comdat::Offset;
use scroll::{LE, Pread, Pwrite};

use crate::error::{Result, fail};
use crate::macho::edit::{ImageEditor, PAGE};
use crate::macho::fields::{Field, SegmentFields};
use crate::macho::view::MachO;

/// What a signature's offset must be a multiple of.
const SIGNATURE_ALIGNMENT: u64 = 16;
const UUID_SIZE: usize = 16;

/// A string table in which some strings became `name`.
struct Renamed {
    strings: Vec<u8>,
    /// For each renamed string, its old offset and the bytes saved up to its end.
    savings: Vec<(u32, u32)>,
}

impl Renamed {
    /// `old_names` are the offset and length of each string to replace, by offset.
    fn new(strings: &[u8], old_names: &[(usize, usize)], name: &[u8]) -> Self {
        let mut renamed = Self { strings: Vec::new(), savings: Vec::new() };
        let mut copied = 0;
        for &(start, length) in old_names {
            renamed.strings.extend_from_slice(&strings[copied.min(start)..start]);
            renamed.strings.extend_from_slice(name);
            copied = start + length;
            renamed.savings.push((start as u32, copied.saturating_sub(renamed.strings.len()) as u32));
        }
        renamed.strings.extend_from_slice(&strings[copied..]);
        // The padding depended on the old names.
        while renamed.strings.ends_with(&[0, 0]) {
            renamed.strings.pop();
        }
        renamed
    }

    fn offset(&self, old: u32) -> u32 {
        let before = self.savings.partition_point(|&(start, _)| start < old);
        old.saturating_sub(self.savings[..before].last().map_or(0, |&(_, saved)| saved))
    }
}

fn signature_offset(file: &MachO) -> Result<Option<u64>> {
    file.command(lc::LC_CODE_SIGNATURE).map(|command| Field::word(8).get(file.body(command))).transpose()
}

impl ImageEditor<'_> {
    /// Gives each object of the debug map that `is_temporary` the shorter `name` and no time stamp, and tells whether
    /// there was one. Apart from the UUID, the result does not depend on the old names.
    pub fn rename_debug_objects(&mut self, is_temporary: impl Fn(&[u8]) -> bool, name: &[u8]) -> Result<bool> {
        let file = self.view()?;
        let mut table = file.symbol_table.to_vec();
        let mut old_names = Vec::new();
        for (symbol, entry) in file.symbols().zip(table.chunks_exact_mut(file.symbol_size())) {
            if symbol.stab() == Some(N_OSO) && symbol.name().len() >= name.len() && is_temporary(symbol.name()) {
                old_names.push((entry.pread_with::<u32>(0, LE)? as usize, symbol.name().len()));
                entry[8..].fill(0);
            }
        }
        let linkedit = file.segments().iter().find(|segment| segment.name == b"__LINKEDIT");
        let (Some(symtab), Some(linkedit), false) = (file.command(lc::LC_SYMTAB), linkedit, old_names.is_empty())
        else {
            return Ok(false);
        };
        old_names.sort_unstable();
        old_names.dedup();
        let mut renamed = Renamed::new(file.strings(), &old_names, name);
        for entry in table.chunks_exact_mut(file.symbol_size()) {
            // The value of an alias is the name of its target.
            let is_alias = entry[4] & (N_STAB | N_TYPE) == N_INDR;
            for &field in if is_alias { &[0, 8][..] } else { &[0] } {
                entry.pwrite_with(renamed.offset(entry.pread_with(field, LE)?), field, LE)?;
            }
        }

        let table_start = Field::word(8).get(file.body(symtab))?;
        let strings_start = Field::word(16).get(file.body(symtab))?;
        let old_end = signature_offset(&file)?.unwrap_or(file.size());
        let new_end = (strings_start + renamed.strings.len() as u64).next_multiple_of(SIGNATURE_ALIGNMENT).min(old_end);
        if old_end.saturating_sub(strings_start + file.strings().len() as u64) >= SIGNATURE_ALIGNMENT {
            return fail("the string table is not the last table of the image");
        }
        renamed.strings.resize(new_end.saturating_sub(strings_start) as usize, 0);
        let linkedit = SegmentFields::at(linkedit.command.at, file.wide);
        self.write(Offset(table_start), &table)?;
        self.write(Offset(strings_start), &renamed.strings)?;
        Field::word(symtab.at + 20).set(self.front()?, renamed.strings.len() as u64)?;
        self.cut(new_end, old_end - new_end, &linkedit)?;
        let front = self.front()?;
        linkedit.memory_size.set(front, linkedit.file_size.get(front)?.next_multiple_of(PAGE))?;
        Ok(true)
    }

    /// Makes the UUID, if there is one, a `digest` of all that lies between the load commands and the signature.
    pub fn renew_uuid(&mut self, digest: impl FnOnce(&[u8]) -> [u8; UUID_SIZE]) -> Result<()> {
        let file = self.view()?;
        let Some(command) = file.command(lc::LC_UUID).filter(|command| command.size >= 8 + UUID_SIZE) else {
            return Ok(());
        };
        let end = signature_offset(&file)?.unwrap_or(file.size()) as usize;
        let Some(body) = file.bytes.get(file.commands_end()..end) else {
            return fail("the code signature is misplaced");
        };
        let mut uuid = digest(body);
        // RFC 4122's marks of a UUID that is made from a hash.
        uuid[6] = uuid[6] & 0x0f | 0x30;
        uuid[8] = uuid[8] & 0x3f | 0x80;
        self.write(Offset(command.at as u64 + 8), &uuid)
    }
}
