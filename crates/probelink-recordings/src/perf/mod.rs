//! perf's recordings. A library reads the container, and gives its records in the order of their times.

mod events;
mod fields;
mod guards;
mod processes;
mod sample;
mod tally;

use std::io::{Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};

use events::Use;
use fields::{Fields, damaged};
use foldhash::HashMap;
pub use guards::{has_magic, is_pipe};
use linux_perf_data::linux_perf_event_reader::{EventRecord, Mmap2FileId, RawEventRecord, RecordType};
use linux_perf_data::{PerfFileReader, PerfFileRecord, RawUserRecord, UserRecordType};
use probelink::{Address, Offset};
use probelink_query::profile::Recording;
use processes::{Mapping, ProcessId};
use sample::Sample;
use tally::{MappedFile, Tally};

use crate::error::Error;

/// Follows a record that changes what a process has mapped.
fn follow(record: &RawEventRecord, tally: &mut Tally) -> Result<(), Error> {
    let mut map = |process: i32, start: u64, length: u64, file: MappedFile, offset: u64| {
        let place = tally.place(file, Offset(offset));
        let mapping = Mapping { start: Address(start), end: Address(start.saturating_add(length)), place };
        tally.processes.map(ProcessId(process), mapping);
    };
    guards::check_build_id(record)?;
    match record.parse().map_err(damaged)? {
        EventRecord::Mmap(it) => {
            let file = MappedFile { path: it.path.as_slice().into(), build_id: None, inode: None };
            map(it.pid, it.address, it.length, file, it.page_offset);
        }
        EventRecord::Mmap2(it) => {
            let path = it.path.as_slice().into();
            let file = match it.file_id {
                Mmap2FileId::BuildId(id) => {
                    MappedFile { path, build_id: Some(id).filter(|id| !id.is_empty()), inode: None }
                }
                Mmap2FileId::InodeAndVersion(file) => MappedFile { path, build_id: None, inode: Some(file.inode) },
            };
            map(it.pid, it.address, it.length, file, it.page_offset);
        }
        EventRecord::Fork(it) => tally.processes.fork(ProcessId(it.ppid), ProcessId(it.pid)),
        EventRecord::Comm(it) if it.is_execve => tally.processes.exec(ProcessId(it.pid)),
        _ => {}
    }
    Ok(())
}

/// Adds the build id that `perf inject` has put into a pipe.
fn add_build_id(record: &RawUserRecord, build_ids: &mut HashMap<Vec<u8>, Vec<u8>>) -> Result<(), Error> {
    let bytes = record.data.as_slice();
    let mut fields = Fields { bytes: &bytes, is_big_endian: false };
    let _process = fields.u32()?;
    // Zeros fill what the id leaves of these, and its size may follow.
    let id = fields.take(20, 1)?;
    fields.take(4, 1)?;
    let path = fields.bytes.iter().copied().take_while(|&byte| byte != 0);
    build_ids.insert(path.collect(), id.into());
    Ok(())
}

fn read_records(name: &str, reader: PerfFileReader<impl Read>) -> Result<Recording, Error> {
    const CHANGES: [RecordType; 4] = [RecordType::MMAP, RecordType::MMAP2, RecordType::FORK, RecordType::COMM];
    let PerfFileReader { mut perf_file, mut record_iter } = reader;
    let uses = events::uses_of(perf_file.event_attributes())?;
    let listed = perf_file.build_ids().map_err(damaged)?;
    let mut build_ids = HashMap::from_iter(listed.into_values().map(|file| (file.path, file.build_id)));
    let mut tally = Tally::default();
    while let Some(record) = record_iter.next_record(&mut perf_file).map_err(damaged)? {
        match record {
            PerfFileRecord::EventRecord { attr_index, record } if record.record_type == RecordType::SAMPLE => {
                let bytes = record.data.as_slice();
                let parse = || Sample::parse(&bytes, &record.parse_info);
                match uses[attr_index] {
                    Use::Nothing => {}
                    Use::Address => parse().map(|sample| tally.add_address(sample.process, sample.address))?,
                    Use::Branches => tally.add_branches(&mut parse()?)?,
                }
            }
            PerfFileRecord::EventRecord { record, .. } if CHANGES.contains(&record.record_type) => {
                follow(&record, &mut tally)?;
            }
            PerfFileRecord::UserRecord(record) if record.record_type == UserRecordType::PERF_HEADER_BUILD_ID => {
                add_build_id(&record, &mut build_ids)?;
            }
            _ => {}
        }
    }
    Ok(tally.into_recording(name, &build_ids))
}

/// The library asserts some things of a file's numbers.
fn guarded(read: impl FnOnce() -> Result<Recording, Error>) -> Result<Recording, Error> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(damaged("a number in it is out of range")))
}

pub fn read_file(name: &str, mut input: impl Read + Seek) -> Result<Recording, Error> {
    guards::check_file(&mut input)?;
    guarded(|| read_records(name, PerfFileReader::parse_file(input).map_err(damaged)?))
}

pub fn read_pipe(name: &str, mut input: impl Read) -> Result<Recording, Error> {
    let start = guards::check_start_of_pipe(&mut input)?;
    let whole = guards::WholeRecords(start.chain(input));
    guarded(|| read_records(name, PerfFileReader::parse_pipe(whole).map_err(damaged)?))
}
