//! ELF objects with any structure of groups and link order.

/// A section of read-only data.
#[derive(Debug, Clone, Default)]
pub struct Section {
    /// Its name.
    pub name: String,
    /// Its bytes.
    pub contents: Vec<u8>,
    /// The base-2 logarithm of its alignment.
    pub alignment: u32,
    /// The position of its group.
    pub group: Option<usize>,
    /// The position of the section that it follows by `SHF_LINK_ORDER`.
    pub parent: Option<usize>,
}

/// A group, with a local signature symbol in its first member.
#[derive(Debug, Clone)]
pub struct Group {
    /// The signature.
    pub name: String,
    /// Whether it competes.
    pub comdat: bool,
}

#[derive(Default)]
struct Header {
    name: u32,
    kind: u32,
    flags: u64,
    link: usize,
    info: usize,
    alignment: u64,
    entry_size: u64,
    body: Vec<u8>,
}

/// An object for x86-64, with extended indexes if it needs them.
pub fn object(groups: &[Group], sections: &[Section]) -> Vec<u8> {
    // The null section, strings, symbols and their extended indexes come first, and then the groups.
    let first = 4 + groups.len();
    let mut strings = vec![0];
    let mut add = |name: &str| {
        strings.extend(name.bytes().chain([0]));
        (strings.len() - name.len() - 1) as u32
    };
    let mut members = vec![Vec::new(); groups.len()];
    let mut headers = Vec::new();
    for (section, index) in sections.iter().zip(first as u32..) {
        section.group.into_iter().for_each(|group| members[group].push(index));
        let flags = 2 | u64::from(section.parent.is_some()) << 7 | u64::from(section.group.is_some()) << 9;
        let (link, body) = (section.parent.map_or(0, |parent| first + parent), section.contents.clone());
        headers.push(Header {
            name: add(&section.name),
            kind: 1,
            flags,
            link,
            alignment: 1 << section.alignment,
            body,
            ..Header::default()
        });
    }
    let (mut symbols, mut extended, mut tables) = (vec![0; 24], vec![0; 4], Vec::new());
    for ((group, members), info) in groups.iter().zip(members).zip(1..) {
        symbols.extend(add(&group.name).to_le_bytes().into_iter().chain([0, 0, 0xff, 0xff]).chain([0; 16]));
        extended.extend(members[0].to_le_bytes());
        let body = [u32::from(group.comdat)].iter().chain(&members).flat_map(|word| word.to_le_bytes()).collect();
        tables.push(Header {
            name: add(".group"),
            kind: 17,
            link: 2,
            info,
            alignment: 4,
            entry_size: 4,
            body,
            ..Header::default()
        });
    }
    let names = [".strtab", ".symtab", ".symtab_shndx"].map(&mut add);
    let leading = [
        Header::default(),
        Header { name: names[0], kind: 3, body: strings, ..Header::default() },
        Header {
            name: names[1],
            kind: 2,
            link: 1,
            info: 1 + groups.len(),
            entry_size: 24,
            body: symbols,
            ..Header::default()
        },
        Header { name: names[2], kind: 18, link: 2, entry_size: 4, body: extended, ..Header::default() },
    ];
    let (count, mut file, mut table) = ((first + sections.len()) as u64, vec![0; 64], Vec::new());
    let is_huge = count >= 0xff00;
    for header in leading.into_iter().chain(tables).chain(headers) {
        let size = if header.kind == 0 && is_huge { count } else { header.body.len() as u64 };
        let (front, links) =
            (u64::from(header.kind) << 32 | u64::from(header.name), (header.info as u64) << 32 | header.link as u64);
        table.extend([front, header.flags, 0, file.len() as u64, size, links, header.alignment, header.entry_size]);
        file.extend(header.body);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    let counts = 1 << 48 | if is_huge { 0 } else { count << 32 } | 64 << 16;
    let header = [0x0001_0102_464c_457f, 0, 0x1_003e_0001, 0, 0, file.len() as u64, 64 << 32, counts];
    file[..64].copy_from_slice(header.map(u64::to_le_bytes).as_flattened());
    file.extend(table.into_iter().flat_map(u64::to_le_bytes));
    file
}
