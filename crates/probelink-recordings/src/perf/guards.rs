//! What the library for perf's container takes on trust: sizes in the header and of build ids, and that a pipe ends after a whole record.

use std::io::{self, Read, Seek, SeekFrom};

use linux_perf_data::Feature;
use linux_perf_data::linux_perf_event_reader::constants::PERF_RECORD_MISC_MMAP_BUILD_ID;
use linux_perf_data::linux_perf_event_reader::{RawEventRecord, RecordType};

use crate::error::Error;
use crate::perf::fields::{Fields, damaged};

const MAGIC: &[u8] = b"PERFILE2";
const MAGIC_OF_BIG_ENDIAN: &[u8] = b"2ELIFREP";
const FILE_HEADER_SIZE: u64 = 104;
const PIPE_HEADER_SIZE: u64 = 16;
const RECORD_HEADER_SIZE: u64 = 8;
const MIN_ATTRIBUTES_SIZE: u64 = 64;
/// An offset and a size.
const SECTION_SIZE: u64 = 16;
/// The records with which a pipe starts, in place of a file's header.
const HEADER_ATTR: u32 = 64;
const HEADER_FEATURE: u32 = 80;

/// Whether a file starts as perf's do.
pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || start.starts_with(MAGIC_OF_BIG_ENDIAN)
}

/// Whether perf has written this to a pipe.
pub fn is_pipe(start: &[u8]) -> bool {
    let is_big_endian = start.starts_with(MAGIC_OF_BIG_ENDIAN);
    has_magic(start) && matches!(Fields { bytes: &start[MAGIC.len()..], is_big_endian }.u64(), Ok(PIPE_HEADER_SIZE))
}

fn read_up_to(input: &mut impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Each event has its attributes, a name and some ids.
fn check_event_descriptions(mut fields: Fields) -> Result<(), Error> {
    let count = fields.u32()?;
    let size_of_attributes = fields.u32()?;
    for _ in 0..count {
        fields.take(1, size_of_attributes.into())?;
        let ids = fields.u32()?;
        let size_of_name = fields.u32()?;
        fields.take(1, size_of_name.into())?;
        fields.take(ids.into(), 8)?;
    }
    Ok(())
}

/// Fails unless each section lies within the file, and leaves the file at its start.
pub fn check_file(input: &mut (impl Read + Seek)) -> Result<(), Error> {
    let length = input.seek(SeekFrom::End(0))?;
    let mut read_section = |offset: u64, size: u64| {
        if offset.saturating_add(size) > length {
            return Err(damaged(format!("it ends after {length} bytes, within one of its parts")));
        }
        input.seek(SeekFrom::Start(offset))?;
        Ok(read_up_to(input, size)?)
    };
    let header = read_section(0, FILE_HEADER_SIZE)?;
    let is_big_endian = header.starts_with(MAGIC_OF_BIG_ENDIAN);
    let mut fields = Fields { bytes: &header[MAGIC.len()..], is_big_endian };
    let _size_of_header = fields.u64()?;
    if fields.u64()? < MIN_ATTRIBUTES_SIZE {
        return Err(damaged("its events have no room for their attributes"));
    }
    let mut ends = [0; 3];
    for end in &mut ends {
        *end = fields.u64()?.saturating_add(fields.u64()?);
        read_section(*end, 0)?;
    }
    let [end_of_attributes, end_of_data, _] = ends;
    if end_of_data <= end_of_attributes && length > end_of_data {
        return Err(damaged("it has no size for its samples, as when perf is killed"));
    }
    let mut entry = end_of_data;
    for word in 0..4 {
        let features = fields.u64()?;
        for bit in (0..64).filter(|bit| features >> bit & 1 == 1) {
            let bytes = read_section(entry, SECTION_SIZE)?;
            let mut section = Fields { bytes: &bytes, is_big_endian };
            let contents = read_section(section.u64()?, section.u64()?)?;
            if Feature(word * 64 + bit) == Feature::EVENT_DESC {
                check_event_descriptions(Fields { bytes: &contents, is_big_endian })?;
            }
            entry += SECTION_SIZE;
        }
    }
    Ok(input.rewind()?)
}

/// Reads and checks the records with which a pipe starts, and gives all that it has read.
pub fn check_start_of_pipe(input: &mut impl Read) -> Result<Vec<u8>, Error> {
    let mut start = read_up_to(input, PIPE_HEADER_SIZE)?;
    let is_big_endian = start.starts_with(MAGIC_OF_BIG_ENDIAN);
    loop {
        let header = read_up_to(input, RECORD_HEADER_SIZE)?;
        start.extend(&header);
        let mut fields = Fields { bytes: &header, is_big_endian };
        let (kind, _misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
        if kind != HEADER_ATTR && kind != HEADER_FEATURE {
            return Ok(start);
        }
        let body = read_up_to(input, u64::from(size).saturating_sub(RECORD_HEADER_SIZE))?;
        let mut fields = Fields { bytes: &body, is_big_endian };
        if kind == HEADER_FEATURE && fields.u64()? == u64::from(Feature::EVENT_DESC.0) {
            check_event_descriptions(fields)?;
        }
        start.extend(body);
    }
}

/// A pipe that may end only where a record does. The library takes any end of the input for that of the recording.
pub struct WholeRecords<R>(pub R);

impl<R: Read> Read for WholeRecords<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        let is_start_of_record = buffer.len() == size_of::<u32>();
        let (first, rest) = buffer.split_at_mut(is_start_of_record.into());
        self.0.read_exact(first)?;
        self.0.read_exact(rest).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("it ends within a record"),
            _ => error,
        })
    }
}

/// The library panics if a mapping's build id is longer than its field.
pub fn check_build_id(record: &RawEventRecord) -> Result<(), Error> {
    const PLACE_OF_SIZE: usize = 32;
    const MAX_SIZE: u8 = 20;
    let has_id = record.record_type == RecordType::MMAP2 && record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0;
    if has_id && record.data.as_slice().get(PLACE_OF_SIZE).is_some_and(|&size| size > MAX_SIZE) {
        return Err(damaged("a build id is too long"));
    }
    Ok(())
}
