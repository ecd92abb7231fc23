//! Reads a DOF, refusing each structural fault that makes the kernel discard one.

use scroll::{LE, Pread};

use crate::attributes::Attributes;
use crate::ctype::DataModel;
use crate::dof::format::{
    Distance, DofOffset, HEADER_SIZE, LOADABLE, MAGIC, PROVIDER_SIZE, RECORD_SIZE, SECTION_HEADER_SIZE, SLOT_SIZE,
    VERSIONS, kind,
};
use crate::error::Error;
use crate::names::{MAX_PROBE_NAME, MAX_STRING};
use crate::symbol::SiteKind;

/// A decoded DOF. [`Dof::problems`] tells whether the kernel would also instantiate it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Dof<'a> {
    /// The data model of the argument types.
    pub model: DataModel,
    /// The number of bytes that the kernel copies.
    pub load_size: usize,
    /// A linker writes one.
    pub providers: Vec<Provider<'a>>,
}

/// A provider in a DOF.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Provider<'a> {
    /// Its name, without a process id.
    pub name: &'a [u8],
    /// Its stability.
    pub attributes: Attributes,
    /// Its records, in file order.
    pub records: Vec<Record<'a>>,
}

/// The sites of one probe in one function.
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    /// The probe's display name.
    pub probe: &'a [u8],
    /// The function's symbol without its first underscore, cut to 127 bytes.
    pub function: &'a [u8],
    /// Each ends in NUL.
    types: &'a [u8],
    slots: [&'a [u8]; 2],
}

impl<'a> Record<'a> {
    /// The argument types.
    pub fn arguments(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.types.split_inclusive(|&byte| byte == 0).map(|text| &text[..text.len() - 1])
    }

    /// The slots of the sites of one kind.
    #[inline]
    pub fn sites(&self, kind: SiteKind) -> impl Iterator<Item = Distance> + use<'a> {
        self.slots[kind as usize].as_chunks().0.iter().map(|slot| Distance(i32::from_le_bytes(*slot)))
    }
}

fn require(holds: bool, at: usize, reason: &'static str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::InvalidDof { offset: DofOffset(at), reason }) }
}

fn present<T>(value: Option<T>, at: usize, reason: &'static str) -> Result<T, Error> {
    // An error that is made and dropped for every field is most of the time that reading takes.
    match value {
        Some(value) => Ok(value),
        None => Err(Error::InvalidDof { offset: DofOffset(at), reason }),
    }
}

/// Fields of a structure whose size was checked.
fn word(bytes: &[u8], at: usize) -> usize {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&word| u32::from_le_bytes(word) as usize)
}

fn long_word(bytes: &[u8], at: usize) -> usize {
    bytes.pread_with::<u64>(at, LE).unwrap_or_default().try_into().unwrap_or(usize::MAX)
}

fn run(bytes: &[u8], first: usize, count: usize, size: usize) -> Option<&[u8]> {
    bytes.get(first.checked_mul(size)?..)?.get(..count.checked_mul(size)?)
}

#[derive(Clone, Copy, Default)]
struct Section<'a> {
    kind: u32,
    entry_size: usize,
    at: usize,
    body: &'a [u8],
}

/// `count` strings in a row, each of at most `limit` bytes, with their NULs.
fn strings(table: &[u8], offset: usize, count: usize, limit: usize) -> Option<&[u8]> {
    let rest = table.get(offset..)?;
    let mut end = 0;
    for _ in 0..count {
        end += 1 + rest.get(end..)?.iter().take(limit + 1).position(|&byte| byte == 0)?;
    }
    Some(&rest[..end])
}

#[inline(always)]
fn string(table: &[u8], offset: usize, limit: usize) -> Option<&[u8]> {
    let rest = table.get(offset..)?;
    Some(&rest[..rest.iter().take(limit + 1).position(|&byte| byte == 0)?])
}

impl<'a> Dof<'a> {
    /// Decodes the contents of a DOF section.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        require(bytes.len() >= HEADER_SIZE && bytes.starts_with(&MAGIC), 0, "there is no DOF header")?;
        require(matches!(bytes[4], 1 | 2), 4, "the data model is unknown")?;
        require(bytes[5..8] == VERSIONS, 5, "it is not little-endian DOF version 3 with DIF version 2")?;
        require(bytes[8].max(bytes[9]) <= 8, 8, "it asks for more than 8 registers")?;
        require(bytes[10..20] == [0; 10], 10, "the padding or the flags of the header are not zero")?;
        let load_size = long_word(bytes, 40);
        require((HEADER_SIZE..=bytes.len()).contains(&load_size), 40, "the load size does not fit the section")?;
        let sections = read_sections(&bytes[..load_size])?;

        // Records and slots that nothing shares cannot outgrow the DOF. The budget keeps reading linear.
        let mut budget = load_size;
        let providers = sections.iter().filter(|section| section.kind == kind::PROVIDER);
        let providers =
            providers.map(|section| read_provider(section, &sections, &mut budget)).collect::<Result<_, _>>()?;
        Ok(Self { model: if bytes[4] == 2 { DataModel::Lp64 } else { DataModel::Ilp32 }, load_size, providers })
    }
}

/// A section that is not loadable comes back empty, with no type.
fn read_sections(bytes: &[u8]) -> Result<Vec<Section<'_>>, Error> {
    let (stride, count, table) = (word(bytes, 24), word(bytes, 28), long_word(bytes, 32));
    require(stride >= SECTION_HEADER_SIZE && stride % 8 == 0, 24, "the size of a section header is invalid")?;
    require(table % 8 == 0, 32, "the section headers are misaligned")?;
    let headers = bytes.get(table..).and_then(|rest| run(rest, 0, count, stride));
    let headers = present(headers, 28, "the section headers end past the load size")?;
    let read = |(header, header_at): (&[u8], usize)| {
        if word(header, 8) as u32 & LOADABLE == 0 {
            return Ok(Section::default());
        }
        let (kind, alignment, at) = (word(header, 0) as u32, word(header, 4), long_word(header, 16));
        require(alignment.is_power_of_two() && at % alignment == 0, header_at, "a section is misaligned")?;
        let body = present(run(bytes, at, long_word(header, 24), 1), header_at, "a section ends past the load size")?;
        require(kind != kind::STRINGS || body.ends_with(&[0]), header_at, "the strings do not end in NUL")?;
        Ok(Section { kind, entry_size: word(header, 12), at, body })
    };
    headers.chunks_exact(stride).zip((0..).map(|index| table + index * stride)).map(read).collect()
}

/// The part of a record that the others of its probe repeat, and that is read once for each run of them.
#[derive(Clone, Copy)]
struct Signature<'a> {
    fields: (u128, u16),
    probe: &'a [u8],
    types: &'a [u8],
}

impl<'a> Signature<'a> {
    /// The words of the name, the two lists of types and the argument map, and then the two counts of arguments.
    fn fields_of(record: &[u8]) -> (u128, u16) {
        let words = record.get(12..).and_then(<[u8]>::first_chunk).map_or(0, |&words| u128::from_le_bytes(words));
        (words, word(record, 32) as u16)
    }

    fn read(record: &[u8], at: usize, table: &'a [u8], argument_map: &[u8]) -> Result<Self, Error> {
        let fields = Self::fields_of(record);
        let [name, types, translated_types, first_argument] = [12, 16, 20, 24].map(|field| word(record, field));
        let count = usize::from(record[32]);
        let translated_count = usize::from(record[33]);
        let map = run(argument_map, first_argument, translated_count, 1);
        let map = present(map, at + 24, "a record's argument map leaves its section")?;
        let is_known = |&index: &u8| usize::from(index) < count;
        require(map.iter().all(is_known), at + 24, "the argument map names a missing argument")?;
        let bad_type = "an argument type is outside the strings or longer than 127 bytes";
        present(strings(table, translated_types, translated_count, MAX_STRING), at + 20, bad_type)?;
        let bad_name = "a probe name is outside the strings or longer than 63 bytes";
        let probe = present(string(table, name, MAX_PROBE_NAME), at + 12, bad_name)?;
        let types = present(strings(table, types, count, MAX_STRING), at + 16, bad_type)?;
        Ok(Self { fields, probe, types })
    }
}

fn read_provider<'a>(
    provider: &Section<'a>,
    sections: &[Section<'a>],
    budget: &mut usize,
) -> Result<Provider<'a>, Error> {
    let Section { at, body, .. } = *provider;
    require(body.len() >= PROVIDER_SIZE && at % 4 == 0, at, "the provider is cut or misaligned")?;
    let linked = |field: usize, kind: u32| {
        let section = sections.get(word(body, field)).filter(|section| section.kind == kind);
        present(section.copied(), at + field, "the provider names a section that is missing or of the wrong type")
    };
    let (table, probes) = (linked(0, kind::STRINGS)?.body, linked(4, kind::PROBES)?);
    let (argument_map, offsets) = (linked(8, kind::ARGUMENT_MAP)?, linked(12, kind::PROBE_OFFSETS)?);
    let enabled = if word(body, 40) == 0 { Section::default() } else { linked(40, kind::ENABLED_OFFSETS)? };
    let stride = probes.entry_size;
    require(stride >= RECORD_SIZE && stride % 8 == 0, probes.at, "the size of a probe record is invalid")?;
    require(stride <= probes.body.len(), probes.at, "the provider has no probe record")?;
    require(
        offsets.entry_size == SLOT_SIZE && offsets.at % 4 == 0,
        offsets.at,
        "the probe offsets are not aligned words",
    )?;
    require(argument_map.entry_size == 1, argument_map.at, "the argument map is not made of bytes")?;

    let mut records = Vec::with_capacity(probes.body.len() / stride);
    let mut last: Option<Signature> = None;
    for (index, record) in probes.body.chunks_exact(stride).enumerate() {
        let at = probes.at + index * stride;
        let probe_slots = run(offsets.body, word(record, 28), word(record, 32) >> 16, SLOT_SIZE);
        let enabled_slots = run(enabled.body, word(record, 36), word(record, 40) & 0xffff, SLOT_SIZE);
        let slots = [
            present(probe_slots, at + 28, "a record's probe offsets leave their section")?,
            present(enabled_slots, at + 36, "a record's is-enabled offsets leave their section")?,
        ];
        require(slots.iter().any(|run| !run.is_empty()), at, "a record has no site")?;
        let cost = RECORD_SIZE + slots[0].len() + slots[1].len();
        *budget = present(budget.checked_sub(cost), at, "records or sites are listed more than once")?;
        let signature = match last {
            Some(last) if last.fields == Signature::fields_of(record) => last,
            _ => *last.insert(Signature::read(record, at, table, argument_map.body)?),
        };
        let function = present(
            string(table, word(record, 8), MAX_STRING),
            at + 8,
            "a function name is outside the strings or longer than 127 bytes",
        )?;
        records.push(Record { function, probe: signature.probe, types: signature.types, slots });
    }
    let name = present(
        string(table, word(body, 16), MAX_PROBE_NAME),
        at + 16,
        "the provider name is outside the strings or longer than 63 bytes",
    )?;
    let attributes = Attributes([20, 24, 28, 32, 36].map(|field| [body[field + 3], body[field + 2], body[field + 1]]));
    Ok(Provider { name, attributes, records })
}
