//! Keeps the symbols of a section inside it when its contents change.

use goblin::container::Ctx;
use goblin::elf::sym::Sym;
use probelink_comdat::{Offset, SectionIndex};
use scroll::{Pread, Pwrite};

use crate::error::Result;

/// `table` with each symbol of `section` moved. None if none moves. The section has no address, so values are offsets.
pub(super) fn moved(
    table: &[u8],
    context: Ctx,
    section: SectionIndex,
    new_place: &dyn Fn(Offset) -> Offset,
) -> Result<Option<Vec<u8>>> {
    let stride = Sym::size(context.container);
    let index_field = if context.is_big() { 6 } else { 14 };
    let mut new_table = None;
    for (position, entry) in table.chunks_exact(stride).enumerate() {
        if u32::from(entry.pread_with::<u16>(index_field, context.le)?) != section.0 {
            continue;
        }
        let old: Sym = entry.pread_with(0, context)?;
        let Offset(st_value) = new_place(Offset(old.st_value));
        let Offset(end) = new_place(Offset(old.st_value.saturating_add(old.st_size)));
        let new = Sym { st_value, st_size: end.saturating_sub(st_value), ..old };
        if new != old {
            new_table.get_or_insert_with(|| table.to_vec()).pwrite_with(new, position * stride, context)?;
        }
    }
    Ok(new_table)
}
