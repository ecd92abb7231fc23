//! `.BTF.ext`: for each code section, the functions that hold sites and their lines, at rising offsets.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use probelink::comdat::pseudo::ByteOrder;
use probelink::{Address, Offset};

use crate::btf::writer::{Kind, VOID, Writer, encode, identifier};
use crate::dtrace::DtraceSite;
use crate::error::Error;
use crate::image::Image;
use crate::model::Symbol;

const GLOBAL: u32 = 1;
const MAX_LINE: u32 = (1 << 22) - 1;
const MAX_COLUMN: u32 = (1 << 10) - 1;

/// The text of source lines, from the image or else from the disk.
struct Sources<'i> {
    image: &'i Image,
    lines: HashMap<Arc<str>, Vec<String>>,
}

impl Sources<'_> {
    fn line(&mut self, path: &Arc<str>, line: u32) -> Result<&str, Error> {
        if !self.lines.contains_key(path) {
            let embedded = self
                .image
                .files()?
                .iter()
                .find(|file| file.path == *path)
                .and_then(|file| file.embedded_text.as_deref());
            let file = std::path::Path::new(&**path);
            let stored = || file.is_file().then(|| probelink_files::read_text(file).ok()).flatten().unwrap_or_default();
            let bytes = embedded.map_or_else(stored, |text| text.as_bytes().to_vec());
            self.lines.insert(
                path.clone(),
                String::from_utf8_lossy(probelink_files::without_mark(&bytes)).lines().map(str::to_owned).collect(),
            );
        }
        Ok(line.checked_sub(1).and_then(|index| self.lines[path].get(index as usize)).map_or("", String::as_str))
    }
}

/// The name under which ELF tools expect a section, and its address.
fn section_of(image: &Image, address: Address) -> Result<Option<(String, Address)>, Error> {
    image.ask(|loaded| {
        let section =
            loaded.macho.iter().flat_map(|macho| macho.sections()).find(|section| section.offset_of(address).is_some());
        Ok(section.map(|section| (String::from_utf8_lossy(section.name).replacen("__", ".", 1), section.address)))
    })
}

pub(super) fn describe(
    image: &Image,
    sites: &[DtraceSite],
    writer: &mut Writer,
    order: ByteOrder,
) -> Result<Vec<u8>, Error> {
    let mut functions = BTreeMap::new();
    for site in sites {
        // In a stripped image, the first site stands for the start of its function.
        let named = image
            .symbol(site.origin)
            .filter(|symbol| symbol.name.starts_with(site.function.trim_end_matches('\u{fffd}')));
        let function = named.unwrap_or_else(|| Symbol {
            name: site.function.to_string(),
            address: site.origin,
            size: 1,
            file: None,
        });
        functions.entry(function.address).or_insert(function);
    }
    let mut sources = Sources { image, lines: HashMap::default() };
    // Per section, the words of its function records and of its line records.
    let mut sections: BTreeMap<(String, Address), [Vec<u32>; 2]> = BTreeMap::new();
    for function in functions.into_values() {
        let Some((name, start)) = section_of(image, function.address)? else { continue };
        let [function_words, line_words] = sections.entry((name, start)).or_default();
        let offset = |address: Address| (address.0 - start.0) as u32;
        let prototype = writer.add(Kind::Prototype, "", 0, VOID.0, &[]);
        function_words.extend([
            offset(function.address),
            writer.add(Kind::Function, &identifier(&function.name), GLOBAL, prototype.0, &[]).0,
        ]);

        let mut rows = image.lines(function.address..function.address + Offset(function.size))?;
        rows.retain(|row| row.location.line != 0);
        rows.dedup_by(|next, row| next.address <= row.address.max(function.address) || next.location == row.location);
        // Every function needs a line at its start.
        if rows.is_empty() {
            line_words.extend([offset(function.address), 0, 0, 0]);
        }
        for (index, row) in rows.iter().enumerate() {
            let (location, address) = (&row.location, if index == 0 { function.address } else { row.address });
            let (file, text) =
                (writer.string(&location.file), writer.string(sources.line(&location.file, location.line)?));
            line_words.extend([
                offset(address),
                file,
                text,
                location.line.min(MAX_LINE) << 10 | location.column.min(MAX_COLUMN),
            ]);
        }
    }
    let [functions, lines] = [(0, 2), (1, 4)].map(|(table, words_per_record)| {
        let mut words = vec![4 * words_per_record];
        for ((name, _), tables) in &sections {
            words.extend([writer.string(name), tables[table].len() as u32 / words_per_record]);
            words.extend(&tables[table]);
        }
        words
    });
    let [functions_size, lines_size] = [&functions, &lines].map(|words| 4 * words.len() as u32);
    let header = [32, 0, functions_size, functions_size, lines_size, functions_size + lines_size, 0];
    Ok(encode(order, header.into_iter().chain(functions).chain(lines)))
}
