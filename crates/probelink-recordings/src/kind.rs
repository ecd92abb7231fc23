//! Tells the kinds of recording apart by their first bytes.

use std::io::{self, BufReader, Read, Seek};

use flate2::read::MultiGzDecoder;
use probelink_files::without_mark;
use probelink_query::profile::Samples;

use crate::error::Error;
use crate::{perf, samply, xctrace};

/// Enough for blank lines before the first character of JSON or XML.
const START_SIZE: u64 = 4096;
const BUFFER_SIZE: usize = 1 << 16;
/// Text is held in memory whole.
const MAX_TEXT_SIZE: u64 = 1 << 30;

#[derive(PartialEq, Eq)]
enum Kind {
    Gzip,
    /// It has parts after its samples that must be read first.
    PerfFile,
    PerfPipe,
    Json,
    Xml,
    Text,
}

impl Kind {
    fn of(start: &[u8]) -> Self {
        match without_mark(start).trim_ascii_start() {
            [0x1f, 0x8b, ..] => Self::Gzip,
            _ if perf::is_pipe(start) => Self::PerfPipe,
            _ if perf::has_magic(start) => Self::PerfFile,
            [b'{', ..] => Self::Json,
            [b'<', ..] => Self::Xml,
            _ => Self::Text,
        }
    }
}

fn start_of(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.take(START_SIZE).read_to_end(&mut start)?;
    Ok(start)
}

fn read_text(name: &str, input: impl Read, samples: &mut Samples) -> Result<(), Error> {
    let mut text = Vec::new();
    if input.take(MAX_TEXT_SIZE).read_to_end(&mut text)? as u64 == MAX_TEXT_SIZE {
        return Err(Error::Unsuitable("it is no recording, and as text it is over the limit of 1 GiB".into()));
    }
    Ok(samples.add_text(name, &text)?)
}

fn read(name: &str, input: &mut dyn Read, is_unpacked: bool, samples: &mut Samples) -> Result<(), Error> {
    let start = start_of(input)?;
    let mut whole = BufReader::with_capacity(BUFFER_SIZE, without_mark(&start).chain(input));
    let recording = match Kind::of(&start) {
        Kind::Gzip if is_unpacked => return Err(Error::Unsuitable("it is compressed twice".into())),
        Kind::Gzip => {
            return read(name, &mut MultiGzDecoder::new(whole), true, samples).map_err(|error| match error {
                Error::Io(cause) => Error::damaged("gzip file", cause),
                other => other,
            });
        }
        Kind::Text => return read_text(name, whole, samples),
        Kind::PerfFile => {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut whole, &mut copy)?;
            perf::read_file(name, BufReader::with_capacity(BUFFER_SIZE, copy))?
        }
        Kind::PerfPipe => perf::read_pipe(name, whole)?,
        Kind::Json => samply::read(name, whole)?,
        Kind::Xml => xctrace::read(name, whole)?,
    };
    samples.add_recording(recording);
    Ok(())
}

/// Adds the samples of a pipe, which messages will call `name`. After an error, nothing has been added.
///
/// It may hold perf's data, samply's JSON, xctrace's XML or [text](Samples::add), and may be compressed with gzip.
pub fn read_stream(name: &str, mut input: impl Read, samples: &mut Samples) -> Result<(), Error> {
    read(name, &mut input, false, samples)
}

/// The same for a file. perf's data then needs no temporary copy.
pub fn read_file(name: &str, mut input: impl Read + Seek, samples: &mut Samples) -> Result<(), Error> {
    let start = start_of(&mut input)?;
    if Kind::of(&start) != Kind::PerfFile {
        return read_stream(name, start.chain(input), samples);
    }
    samples.add_recording(perf::read_file(name, BufReader::with_capacity(BUFFER_SIZE, input))?);
    Ok(())
}
