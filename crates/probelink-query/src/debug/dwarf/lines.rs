//! One unit's line table, with the columns, discriminators and embedded text that addr2line leaves out.

use std::ops::Range;
use std::sync::Arc;

use gimli::ColumnType;
use probelink::Address;

use crate::debug::dwarf::reader::UnitRef;
use crate::debug::source::File;
use crate::error::Fallible;
use crate::model::{Location, Row};

#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    size: u32,
    file: u32,
    line: u32,
    column: u32,
    discriminator: u32,
}

#[derive(Default)]
pub(crate) struct LineTable {
    /// By the table's own numbers, which start at 1 before DWARF 5.
    pub files: Vec<Option<File>>,
    /// By address.
    entries: Vec<Entry>,
}

fn push_path(path: &mut String, part: &str) {
    if part.starts_with(['/', '\\']) || part.get(1..3).is_some_and(|drive| drive == ":\\" || drive == ":/") {
        path.clear();
    } else if !path.is_empty() && !path.ends_with(['/', '\\']) {
        path.push('/');
    }
    path.push_str(part);
}

impl LineTable {
    /// `is_code` tells the image's code from the addresses to which linkers send that of dead functions.
    pub fn new(unit: UnitRef, is_code: impl Fn(u64) -> bool) -> Fallible<Self> {
        let Some(program) = unit.line_program.clone() else { return Ok(Self::default()) };
        let (header, mut table) = (program.header(), Self::default());
        let text = |value| unit.attr_string(value).map(|string| string.to_string_lossy());
        table.files.resize(usize::from(header.version() < 5), None);
        for file in header.file_names() {
            let mut path = unit.comp_dir.map(|directory| directory.to_string_lossy().into_owned()).unwrap_or_default();
            if let Some(directory) = file.directory(header).filter(|_| file.directory_index() != 0) {
                push_path(&mut path, &text(directory)?);
            }
            push_path(&mut path, &text(file.path_name())?);
            // In a unit with embedded text, a file that has none gets an empty string or a line break.
            let source = file.source().map(text).transpose()?.filter(|source| source.len() > 1);
            table.files.push(Some((path.into(), source.map(Arc::from))));
        }
        let (mut rows, mut open, mut live) = (program.rows(), None::<Entry>, None);
        while let Some((_, row)) = rows.next_row()? {
            let is_live = *live.get_or_insert_with(|| is_code(row.address()));
            if let Some(entry) = open.take().filter(|entry| is_live && entry.address < row.address()) {
                table
                    .entries
                    .push(Entry { size: u32::try_from(row.address() - entry.address).unwrap_or(u32::MAX), ..entry });
            }
            if row.end_sequence() {
                live = None;
                continue;
            }
            let column = if let ColumnType::Column(column) = row.column() { column.get() as u32 } else { 0 };
            let (file, line) = (row.file_index() as u32, row.line().map_or(0, |line| line.get() as u32));
            open = Some(Entry {
                address: row.address(),
                size: 0,
                file,
                line,
                column,
                discriminator: row.discriminator() as u32,
            });
        }
        table.entries.sort_by_key(|entry| entry.address);
        table.entries.shrink_to_fit();
        Ok(table)
    }

    pub fn location(&self, file: u64, line: u32) -> Option<Location> {
        let (file, _) = self.files.get(usize::try_from(file).ok()?)?.as_ref()?;
        Some(Location { file: file.clone(), line, column: 0, discriminator: 0 })
    }

    /// The rows that overlap `range`.
    pub fn rows(&self, range: Range<Address>) -> impl Iterator<Item = Row> {
        let first = self.entries.partition_point(|entry| entry.address <= range.start.0).saturating_sub(1);
        let entries = self.entries[first..].iter().take_while(move |entry| entry.address < range.end.0);
        entries.filter(move |entry| entry.address.saturating_add(entry.size.into()) > range.start.0).filter_map(
            |entry| {
                let location = Location {
                    column: entry.column,
                    discriminator: entry.discriminator,
                    ..self.location(entry.file.into(), entry.line)?
                };
                Some(Row { address: Address(entry.address), size: entry.size.into(), location })
            },
        )
    }
}
