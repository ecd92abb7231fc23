//! COFF objects with any COMDAT structure, even one that no assembler writes.

/// The selection of a child.
pub const ASSOCIATIVE: u8 = 5;

/// A section of read-only data.
#[derive(Debug, Clone, Default)]
pub struct Section {
    /// Its name, of any length.
    pub name: String,
    /// Its bytes.
    pub contents: Vec<u8>,
    /// The base-2 logarithm of its alignment.
    pub alignment: u32,
    /// 0 outside a COMDAT.
    pub selection: u8,
    /// For a child, its parent's number from 1.
    pub parent: u32,
    /// A symbol at its start, and whether that is external.
    pub symbol: Option<(String, bool)>,
}

/// An object for x64. `big` asks for the bigobj form.
pub fn object(sections: &[Section], big: bool) -> Vec<u8> {
    let words = |values: &[u32]| values.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let (header_size, symbol_size) = if big { (56, 20) } else { (20, 18) };
    let data_start = header_size + 40 * sections.len();
    let (mut headers, mut data, mut symbols, mut strings) = (Vec::new(), Vec::new(), Vec::new(), vec![0; 4]);
    for (section, number) in sections.iter().zip(1u32..) {
        let size = section.contents.len() as u32;
        let mut symbol = |name: &str, class: u8, auxiliary: &[u8]| {
            let at = strings.len() as u32;
            strings.extend(name.bytes().chain([0]));
            symbols.extend(words(&[0, at, 0]));
            symbols.extend(&number.to_le_bytes()[..symbol_size - 16]);
            symbols.extend([0, 0, class, u8::from(!auxiliary.is_empty())].iter().chain(auxiliary));
            at
        };
        let [low, high, third, fourth] = section.parent.to_le_bytes();
        let auxiliary = [&words(&[size, 0, 0])[..], &[low, high, section.selection, 0, third, fourth, 0, 0]].concat();
        let name_at = symbol(&section.name, 3, &auxiliary[..symbol_size]);
        if let Some((name, external)) = &section.symbol {
            symbol(name, if *external { 2 } else { 3 }, &[]);
        }
        let name = if section.name.len() > 8 { format!("/{name_at}") } else { section.name.clone() };
        let flags = 0x4000_0040 | (section.alignment + 1) << 20 | u32::from(section.selection != 0) << 12;
        headers.extend(name.bytes().chain([0; 8]).take(8));
        headers.extend(words(&[0, 0, size, (data_start + data.len()) as u32, 0, 0, 0, flags]));
        data.extend(&section.contents);
    }
    let strings_size = (strings.len() as u32).to_le_bytes();
    strings[..4].copy_from_slice(&strings_size);
    let (count, table, entries) =
        (sections.len() as u32, (data_start + data.len()) as u32, (symbols.len() / symbol_size) as u32);
    let header = match big {
        true => words(&[
            0xffff_0000,
            0x8664_0002,
            0,
            0xd1ba_a1c7,
            0x4ba9_baee,
            0xf6fa_20af,
            0xb8dc_a46a,
            0,
            0,
            0,
            0,
            count,
            table,
            entries,
        ]),
        false => words(&[count << 16 | 0x8664, 0, table, entries, 0]),
    };
    [header, headers, data, symbols, strings].concat()
}
