//! Writes perf's recordings with branch stacks, which no machine without a hardware counter can make.

use object::{Object, ObjectSegment};

/// The branches in each sample.
const DEPTH: usize = 32;
const SAMPLES_PER_ROUND: usize = 512;
const PAGE: u64 = 0x1000;
const PROCESS: u64 = 77 << 32 | 77;
const HEADER_SIZE: u64 = 104;
const ATTRIBUTES_SIZE: u64 = 112;

const MMAP2: u32 = 10;
const SAMPLE: u32 = 9;
const HEADER_ATTR: u32 = 64;
const FINISHED_ROUND: u32 = 68;
const USER: u16 = 2;
const HAS_BUILD_ID: u16 = 1 << 14;

/// The source and the target of a branch, as linked.
pub type Branch = [u64; 2];

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &(8 + body.len() as u16).to_le_bytes(), body].concat()
}

/// Cycles, with the address, the process, the time and any branches of user code.
fn attributes() -> Vec<u8> {
    let sample_type = 1 | 1 << 1 | 1 << 2 | 1 << 11;
    let (mmap, sample_id_all, mmap2) = (1 << 8, 1 << 18, 1 << 23);
    let branch_type = 1 | 1 << 3;
    bytes_of(&[
        ATTRIBUTES_SIZE << 32,
        0,
        1000,
        sample_type,
        0,
        mmap | sample_id_all | mmap2,
        0,
        0,
        0,
        branch_type,
        0,
        0,
        0,
        0,
    ])
}

/// The records of one process.
pub struct Recording {
    records: Vec<u8>,
    slide: u64,
    time: u64,
}

impl Recording {
    /// The process has loaded the ELF file `image` from `path`, `slide` bytes above its linked address.
    pub fn new(image: &[u8], path: &str, slide: u64) -> Self {
        let file = object::File::parse(image).unwrap();
        let code = file.segments().find(|segment| segment.permissions().executable()).unwrap();
        let skew = code.address() % PAGE;
        let size = (code.size() + skew).next_multiple_of(PAGE);
        let mut body = bytes_of(&[PROCESS, code.address() - skew + slide, size, code.file_range().0 - skew]);
        let id = file.build_id().unwrap();
        let mut file_id = id.map_or(Vec::new(), |id| [&[id.len() as u8, 0, 0, 0], id].concat());
        file_id.resize(24, 0);
        // Readable and executable, and private.
        body.extend([file_id, bytes_of(&[2 << 32 | 5]), path.into()].concat());
        body.resize((body.len() + 1).next_multiple_of(8), 0);
        body.extend(bytes_of(&[PROCESS, 1]));
        Self { records: record(MMAP2, USER | if id.is_some() { HAS_BUILD_ID } else { 0 }, &body), slide, time: 1 }
    }

    /// Adds a sample for each 32 of `branches`, which were taken in this order.
    pub fn add(&mut self, branches: &[Branch]) {
        for stack in branches.chunks(DEPTH) {
            self.time += 1;
            let mut words = vec![stack[stack.len() - 1][1] + self.slide, PROCESS, self.time, stack.len() as u64];
            // Each was predicted.
            words.extend(stack.iter().rev().flat_map(|[from, to]| [from + self.slide, to + self.slide, 2]));
            self.records.extend(record(SAMPLE, USER, &bytes_of(&words)));
            if (self.time as usize).is_multiple_of(SAMPLES_PER_ROUND) {
                self.records.extend(record(FINISHED_ROUND, 0, &[]));
            }
        }
    }

    /// The bytes of its records so far.
    pub fn size(&self) -> usize {
        self.records.len()
    }

    /// As `perf record` writes it into a file.
    pub fn as_file(&self) -> Vec<u8> {
        // The attributes are followed by the place of their ids, of which there are none.
        let entry = ATTRIBUTES_SIZE + 16;
        let sections = [HEADER_SIZE, entry, HEADER_SIZE + entry, self.records.len() as u64, 0, 0];
        let header = bytes_of(&[&[HEADER_SIZE, entry][..], &sections, &[0; 4]].concat());
        [b"PERFILE2", &header[..], &attributes(), &[0; 16], &self.records].concat()
    }

    /// As it writes it into a pipe.
    pub fn as_pipe(&self) -> Vec<u8> {
        [b"PERFILE2", &bytes_of(&[16])[..], &record(HEADER_ATTR, 0, &attributes()), &self.records].concat()
    }
}

/// The branches of the file `taken` that [`sample`](crate::sample) writes.
pub fn branches_of(text: &str) -> Vec<Branch> {
    let numbers = Vec::from_iter(text.split_whitespace().map(|number| number.parse().unwrap()));
    numbers.as_chunks().0.to_vec()
}
