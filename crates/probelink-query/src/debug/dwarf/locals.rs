//! The variables of a function, with which HWAddressSanitizer names what a stack address is part of.

use gimli::{AttributeValue, DebuggingInformationEntry, Operation, UnitOffset};

use crate::debug::dwarf::module::{LazyUnit, Module};
use crate::debug::dwarf::reader::{MAX_REFERENCES, Reader, UnitRef};
use crate::error::{Cause, Fallible};
use crate::model::Local;

type Entry<'a> = DebuggingInformationEntry<Reader<'a>>;

const TAG_OFFSET: gimli::DwAt = gimli::DwAt(0x3e03);

fn reference(entry: &Entry, name: gimli::DwAt) -> Option<UnitOffset> {
    if let Some(AttributeValue::UnitRef(offset)) = entry.attr_value(name) { Some(offset) } else { None }
}

fn number(entry: &Entry, name: gimli::DwAt) -> Option<u64> {
    entry.attr_value(name)?.udata_value()
}

/// The product of an array's lengths.
fn element_count(unit: UnitRef, array: UnitOffset) -> Fallible<u64> {
    let mut tree = unit.entries_tree(Some(array))?;
    let mut ranges = tree.root()?.children();
    let mut count = 1_u64;
    while let Some(range) = ranges.next()? {
        let by_bound = || Some(number(range.entry(), gimli::DW_AT_upper_bound)?.wrapping_add(1));
        count = count.wrapping_mul(number(range.entry(), gimli::DW_AT_count).or_else(by_bound).unwrap_or(1));
    }
    Ok(count)
}

fn size_of_type(unit: UnitRef, mut next: Option<UnitOffset>) -> Fallible<Option<u64>> {
    let mut count = 1_u64;
    for _ in 0..MAX_REFERENCES {
        let Some(offset) = next else { break };
        let entry = unit.entry(offset)?;
        let size = match entry.tag() {
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                Some(unit.encoding().address_size.into())
            }
            _ => number(&entry, gimli::DW_AT_byte_size),
        };
        if let Some(size) = size {
            return Ok(Some(size.wrapping_mul(count)));
        }
        if entry.tag() == gimli::DW_TAG_array_type {
            count = count.wrapping_mul(element_count(unit, offset)?);
        }
        next = reference(&entry, gimli::DW_AT_type);
    }
    Ok(None)
}

/// The distance from the frame's base, if an expression is no more than that.
fn frame_offset(unit: UnitRef, expression: gimli::Expression<Reader>, base: Option<gimli::Register>) -> Option<i64> {
    let mut operations = expression.operations(unit.encoding());
    let offset = match operations.next() {
        Ok(Some(Operation::FrameOffset { offset })) => offset,
        Ok(Some(Operation::RegisterOffset { register, offset, .. })) if Some(register) == base => offset,
        _ => return None,
    };
    matches!(operations.next(), Ok(None | Some(Operation::Deref { .. }))).then_some(offset)
}

fn place_in_frame<'a>(
    unit: UnitRef<'_, 'a>,
    entry: &Entry<'a>,
    base: Option<gimli::Register>,
) -> Fallible<Option<i64>> {
    let Some(value) = entry.attr_value(gimli::DW_AT_location) else { return Ok(None) };
    if let Some(expression) = value.exprloc_value() {
        return Ok(frame_offset(unit, expression, base));
    }
    let Some(mut list) = unit.attr_locations(value)? else { return Ok(None) };
    while let Some(item) = list.next()? {
        if let Some(offset) = frame_offset(unit, item.data, base) {
            return Ok(Some(offset));
        }
    }
    Ok(None)
}

impl<'a> Module<'a> {
    /// The variables of the function whose entry is at `start`, with those of what it has inlined.
    pub(super) fn locals_of(&self, lazy: &LazyUnit<'a>, start: UnitOffset) -> Fallible<Vec<Local>> {
        let unit = self.entries(lazy)?;
        let mut cursor = unit.entries_at_offset(start)?;
        let root = cursor.next_dfs()?.ok_or_else(|| Cause::new("a function has no entry"))?;
        let base = root.attr_value(gimli::DW_AT_frame_base).and_then(|value| value.exprloc_value());
        let base = match base.map(|base| base.operations(unit.encoding()).next()).transpose()?.flatten() {
            Some(Operation::Register { register }) => Some(register),
            _ => None,
        };
        // The functions around the current entry, each with its depth.
        let mut functions = vec![(root.depth(), self.declared(lazy, start)?.name)];
        let mut locals = Vec::new();
        while let Some(entry) = cursor.next_dfs()? {
            functions.truncate(functions.partition_point(|(depth, _)| *depth < entry.depth()));
            let Some((_, function)) = functions.last() else { break };
            match entry.tag() {
                gimli::DW_TAG_inlined_subroutine => {
                    functions.push((entry.depth(), self.declared(lazy, entry.offset())?.name));
                }
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                    let declared = self.declared(lazy, entry.offset())?;
                    let origin =
                        reference(entry, gimli::DW_AT_abstract_origin).map(|origin| unit.entry(origin)).transpose()?;
                    locals.push(Local {
                        function: function.clone(),
                        name: declared.name,
                        location: declared.location,
                        frame_offset: place_in_frame(unit, entry, base)?,
                        size: size_of_type(unit, reference(origin.as_ref().unwrap_or(entry), gimli::DW_AT_type))?,
                        tag_offset: number(entry, TAG_OFFSET),
                    });
                }
                _ => {}
            }
        }
        Ok(locals)
    }
}
