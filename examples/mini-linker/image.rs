//! Addresses for sections, and the Mach-O file. It is not position-independent and has nothing for dyld to bind.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use probelink::comdat::{Alignment, OutputSection};
use probelink::{Address, GeneratedSection, Offset};

const BASE: u64 = 0x1_0000_0000;
/// The page size, and the space for the header.
const PAGE: u64 = 0x4000;
const TEXT: &[u8] = b"__TEXT";
const CODE_FLAGS: u32 = 0x8000_0400;

pub struct Section {
    segment: Vec<u8>,
    name: Vec<u8>,
    flags: u32,
    alignment: Alignment,
    size: u64,
    pub address: Address,
}

impl Section {
    pub fn for_pieces(section: &OutputSection) -> Self {
        let (segment, name) = (section.name.segment.to_vec(), section.name.section.to_vec());
        let flags = if name == b"__text" { CODE_FLAGS } else { 0 };
        Self { segment, name, flags, alignment: section.alignment, size: section.size, address: Address(0) }
    }

    pub fn for_generated(section: &GeneratedSection) -> Self {
        let (segment, name) = (TEXT.to_vec(), section.name.clone().into_bytes());
        Self {
            segment,
            name,
            flags: section.flags(),
            alignment: section.alignment(),
            size: section.size,
            address: Address(0),
        }
    }
}

pub struct Segment {
    name: Vec<u8>,
    start: u64,
    end: u64,
    /// Its sections' positions.
    members: Vec<usize>,
}

/// Gives each section an address. `__TEXT` comes first and holds the header, which is where dyld expects a DOF.
pub fn place(sections: &mut [Section]) -> Vec<Segment> {
    let mut order: Vec<usize> = (0..sections.len()).collect();
    order.sort_by_key(|&index| (sections[index].segment != TEXT, &sections[index].segment));
    let (mut segments, mut next) = (Vec::<Segment>::new(), BASE + PAGE);
    for index in order {
        let section = &mut sections[index];
        if segments.last().is_none_or(|segment| segment.name != section.segment) {
            let start = segments.last().map_or(BASE, |segment| segment.end);
            segments.push(Segment { name: section.segment.clone(), start, end: start, members: Vec::new() });
            next = next.max(start);
        }
        section.address = Address(next.next_multiple_of(section.alignment.bytes()));
        next = section.address.0 + section.size;
        if let Some(segment) = segments.last_mut() {
            segment.members.push(index);
            segment.end = next.next_multiple_of(PAGE);
        }
    }
    segments
}

/// The file, which is also the image as it lies in memory.
pub struct Memory(Vec<u8>);

impl Memory {
    pub fn new(segments: &[Segment]) -> Self {
        Self(vec![0; segments.last().map_or(PAGE, |segment| segment.end - BASE) as usize])
    }

    pub fn read<const N: usize>(&self, address: Address) -> [u8; N] {
        std::array::from_fn(|index| self.0[(address.0 - BASE) as usize + index])
    }

    pub fn write(&mut self, address: Address, bytes: &[u8]) {
        self.0[(address.0 - BASE) as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn longs(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn padded(name: &[u8]) -> Vec<u8> {
    name.iter().copied().chain([0; 16]).take(16).collect()
}

fn command(kind: u32, body: Vec<u8>) -> Vec<u8> {
    [words(&[kind, 8 + body.len() as u32]), body].concat()
}

fn segment_command(segment: &Segment, sections: &[Section]) -> Vec<u8> {
    let (size, access) = (segment.end - segment.start, if segment.name == TEXT { 5 } else { 3 });
    let place = longs(&[segment.start, size, segment.start - BASE, size]);
    let mut body = [padded(&segment.name), place, words(&[access, access, segment.members.len() as u32, 0])].concat();
    for section in segment.members.iter().map(|&index| &sections[index]) {
        let rest = [(section.address.0 - BASE) as u32, section.alignment.exponent(), 0, 0, section.flags, 0, 0, 0];
        body.extend(
            [padded(&section.name), padded(&segment.name), longs(&[section.address.0, section.size]), words(&rest)]
                .concat(),
        );
    }
    command(0x19, body)
}

/// Adds the header and a table of the global symbols.
pub fn finish(mut memory: Memory, segments: &[Segment], sections: &[Section], globals: &Globals) -> Result<Vec<u8>> {
    let in_file_order: Vec<&Section> =
        segments.iter().flat_map(|segment| &segment.members).map(|&index| &sections[index]).collect();
    let mut symbols: Vec<_> = globals.iter().collect();
    symbols.sort();
    let (mut table, mut names) = (Vec::new(), vec![0]);
    for (name, &address) in symbols {
        let number =
            1 + in_file_order.partition_point(|section| section.address + Offset(section.size) <= address) as u32;
        table.extend([words(&[names.len() as u32, number << 8 | 0x0f]), longs(&[address.0])].concat());
        names.extend(name.iter().chain(&[0]));
    }
    let (table_at, table_size) = (memory.0.len() as u32, table.len() as u32);
    memory.0.extend(table.iter().chain(&names));
    let (start, end) = (BASE + u64::from(table_at), BASE + memory.0.len() as u64);
    let linkedit = Segment { name: b"__LINKEDIT".to_vec(), start, end, members: Vec::new() };

    let entry = globals.get(&b"_main"[..]).context("undefined symbol _main")?;
    let mut commands: Vec<_> =
        segments.iter().chain([&linkedit]).map(|segment| segment_command(segment, sections)).collect();
    commands.push(command(0x2, words(&[table_at, table_size / 16, table_at + table_size, names.len() as u32])));
    commands.push(command(0x8000_0028, longs(&[entry.0 - BASE, 0])));
    let header = words(&[0xfeed_facf, 0x0100_000c, 0, 2, commands.len() as u32, commands.concat().len() as u32, 1, 0]);
    let front = [header, commands.concat()].concat();
    ensure!(front.len() as u64 <= PAGE, "too many sections");
    memory.write(Address(BASE), &front);
    Ok(memory.0)
}

/// The address of each function or variable that is kept.
pub type Globals<'a> = HashMap<&'a [u8], Address>;
