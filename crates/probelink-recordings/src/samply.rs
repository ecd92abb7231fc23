//! samply's JSON, which is the Firefox Profiler's.
//!
//! Its tables are columns. A sample names a stack, that its innermost frame, that a function, that a resource, and that a library.

use std::io::BufRead;

use probelink::Offset;
use probelink_query::profile::{Binary, Profiler, Recording};
use serde::Deserialize;

use crate::error::Error;

const FORMAT: &str = "samply recording";

/// A row of another table. Null and -1 are none.
type Reference = Option<i64>;

#[derive(Deserialize)]
struct File {
    libs: Vec<Library>,
    threads: Vec<Thread>,
    /// Later versions keep the tables here, for all threads.
    #[serde(default)]
    shared: Tables,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Library {
    path: String,
    breakpad_id: Option<String>,
    code_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    samples: SampleTable,
    stack_table: Option<StackTable>,
    frame_table: Option<FrameTable>,
    func_table: Option<FunctionTable>,
    resource_table: Option<ResourceTable>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tables {
    stack_table: Option<StackTable>,
    frame_table: Option<FrameTable>,
    func_table: Option<FunctionTable>,
    resource_table: Option<ResourceTable>,
}

#[derive(Deserialize)]
struct SampleTable {
    stack: Vec<Reference>,
    weight: Option<Vec<f64>>,
    #[serde(rename = "threadCPUDelta")]
    cpu_time: Option<Vec<Option<f64>>>,
}

#[derive(Deserialize)]
struct StackTable {
    frame: Vec<Reference>,
}

#[derive(Deserialize)]
struct FrameTable {
    address: Vec<Reference>,
    func: Vec<Reference>,
}

#[derive(Deserialize)]
struct FunctionTable {
    resource: Vec<Reference>,
}

#[derive(Deserialize)]
struct ResourceTable {
    lib: Vec<Reference>,
}

fn position(reference: Reference) -> Option<usize> {
    usize::try_from(reference?).ok()
}

fn out_of_range() -> Error {
    Error::damaged(FORMAT, "a table is missing, or an index reaches past it")
}

/// The entry of `column` in the row `reference`.
fn follow(column: &[Reference], reference: Reference) -> Result<Reference, Error> {
    position(reference).map_or(Ok(None), |row| column.get(row).copied().ok_or_else(out_of_range))
}

fn own_or_shared<'t, T>(own: &'t Option<T>, shared: &'t Option<T>) -> Result<&'t T, Error> {
    own.as_ref().or(shared.as_ref()).ok_or_else(out_of_range)
}

impl SampleTable {
    /// How much each sample counts. samply also samples threads that wait, and those have used no time.
    fn counts(&self) -> impl Iterator<Item = u64> {
        let times = self.cpu_time.as_ref().filter(|times| times.iter().flatten().any(|&time| time > 0.0));
        (0..self.stack.len()).map(move |row| match times.and_then(|times| times.get(row)) {
            Some(Some(0.0)) => 0,
            _ => self.weight.as_ref().and_then(|weights| weights.get(row)).map_or(1, |&weight| weight as u64),
        })
    }
}

fn binary_of(library: Library) -> Binary {
    let mut binary = Binary::new(library.path.as_bytes());
    // That of a PE is its time and size, and need not be whole bytes. Only an ELF image's is used.
    binary.build_id = library.code_id.and_then(|id| hex::decode(id).ok());
    binary.breakpad_id = library.breakpad_id.filter(|id| id.bytes().any(|digit| digit != b'0'));
    binary
}

pub fn read(name: &str, input: impl BufRead) -> Result<Recording, Error> {
    let file: File = serde_json::from_reader(input).map_err(|cause| Error::damaged(FORMAT, cause))?;
    let mut binaries = Vec::from_iter(file.libs.into_iter().map(binary_of));
    let mut elsewhere: u64 = 0;
    for thread in &file.threads {
        let stacks = own_or_shared(&thread.stack_table, &file.shared.stack_table)?;
        let frames = own_or_shared(&thread.frame_table, &file.shared.frame_table)?;
        let functions = own_or_shared(&thread.func_table, &file.shared.func_table)?;
        let resources = own_or_shared(&thread.resource_table, &file.shared.resource_table)?;
        for (&stack, count) in thread.samples.stack.iter().zip(thread.samples.counts()) {
            let frame = follow(&stacks.frame, stack)?;
            let library = follow(&resources.lib, follow(&functions.resource, follow(&frames.func, frame)?)?)?;
            match position(library).zip(position(follow(&frames.address, frame)?)) {
                Some((library, address)) => {
                    binaries.get_mut(library).ok_or_else(out_of_range)?.add_hit(Offset(address as u64), count);
                }
                None => elsewhere = elsewhere.saturating_add(count),
            }
        }
    }
    Ok(Recording::new(name, Profiler::Samply, binaries, elsewhere))
}
