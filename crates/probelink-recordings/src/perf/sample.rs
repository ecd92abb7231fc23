//! The fields of a sample, up to its branch stack, which the library passes over.

use linux_perf_data::Endianness;
use linux_perf_data::linux_perf_event_reader::{BranchSampleFormat, ReadFormat, RecordParseInfo, SampleFormat};
use probelink::Address;

use crate::error::Error;
use crate::perf::fields::Fields;
use crate::perf::processes::ProcessId;

/// A source, a target and flags.
const BRANCH_SIZE: u64 = 24;
/// The kernel's `PERF_FORMAT_LOST`.
const READS_LOST: u64 = 1 << 4;

pub struct Sample<'b> {
    pub process: ProcessId,
    pub address: Address,
    /// The newest first.
    branches: Fields<'b>,
}

pub struct Branch {
    pub from: Address,
    pub to: Address,
}

fn skip_counters(fields: &mut Fields, format: ReadFormat) -> Result<(), Error> {
    let times =
        format.intersection(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING).bits().count_ones();
    let of_each_counter = 1 + (format.bits() & (ReadFormat::ID.bits() | READS_LOST)).count_ones();
    let counters = if format.contains(ReadFormat::GROUP) { fields.u64()? } else { 1 };
    fields.take(times.into(), 8)?;
    fields.take(counters, 8 * u64::from(of_each_counter)).map(drop)
}

impl<'b> Sample<'b> {
    /// Its format must have the address and the process.
    pub fn parse(bytes: &'b [u8], info: &RecordParseInfo) -> Result<Self, Error> {
        let format = info.sample_format;
        let is_big_endian = info.endian == Endianness::BigEndian;
        let mut fields = Fields { bytes, is_big_endian };
        fields.take(format.contains(SampleFormat::IDENTIFIER).into(), 8)?;
        let address = Address(fields.u64()?);
        let process = ProcessId(fields.u32()?.cast_signed());
        let _thread = fields.u32()?;
        let ids = SampleFormat::ID | SampleFormat::STREAM_ID | SampleFormat::CPU;
        let words = format.intersection(SampleFormat::TIME | SampleFormat::ADDR | ids | SampleFormat::PERIOD);
        fields.take(words.bits().count_ones().into(), 8)?;
        if format.contains(SampleFormat::READ) {
            skip_counters(&mut fields, info.read_format)?;
        }
        if format.contains(SampleFormat::CALLCHAIN) {
            let depth = fields.u64()?;
            fields.take(depth, 8)?;
        }
        if format.contains(SampleFormat::RAW) {
            let size = fields.u32()?;
            fields.take(size.into(), 1)?;
        }
        let mut branches = &[][..];
        if format.contains(SampleFormat::BRANCH_STACK) {
            let count = fields.u64()?;
            fields.take(info.branch_sample_format.contains(BranchSampleFormat::HW_INDEX).into(), 8)?;
            branches = fields.take(count, BRANCH_SIZE)?;
        }
        Ok(Self { process, address, branches: Fields { bytes: branches, is_big_endian } })
    }

    /// Goes back in time.
    pub fn next_branch(&mut self) -> Result<Option<Branch>, Error> {
        if self.branches.bytes.is_empty() {
            return Ok(None);
        }
        let branch = Branch { from: Address(self.branches.u64()?), to: Address(self.branches.u64()?) };
        let _flags = self.branches.u64()?;
        Ok(Some(branch))
    }
}
