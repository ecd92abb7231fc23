//! What readelf, perf and the kernel make of an image's SystemTap notes.

use std::collections::{BTreeMap, BTreeSet};

use object::{Object, ObjectSegment};
use testkit::{Work, repository};

use crate::sorted;

/// A note as readelf shows it.
#[derive(Debug)]
pub struct Note {
    /// `provider:probe`
    pub name: String,
    pub site: u64,
    pub semaphore: u64,
    pub arguments: String,
}

fn number(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

pub fn notes_of(work: &Work, file: &str) -> Vec<Note> {
    let printed = work.run("readelf").args(["-n", file]).ok();
    let read = |text: &str| {
        let field = |name: &str| text.split_once(name).unwrap().1.split([',', '\n']).next().unwrap();
        Note {
            name: format!("{}:{}", text.lines().next().unwrap(), field("Name: ")),
            site: number(field("Location: ")),
            semaphore: number(field("Semaphore: ")),
            arguments: text.split_once("Arguments:").unwrap().1.lines().next().unwrap().trim().to_owned(),
        }
    };
    printed.split("Provider: ").skip(1).map(read).collect()
}

pub fn names_of_notes(work: &Work, file: &str) -> Vec<String> {
    sorted(notes_of(work, file).into_iter().map(|note| note.name))
}

/// A note, with its addresses as offsets in the file.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uprobe {
    name: String,
    site: u64,
    semaphore: u64,
}

/// Those of the provider `app`, by the image's program headers.
pub fn uprobes_of(work: &Work, image: &str) -> Vec<Uprobe> {
    let bytes = work.read(image);
    let file = object::File::parse(&*bytes).unwrap();
    let in_file = |address: u64| {
        let mut segments = file.segments();
        let segment = segments.find(|it| address.wrapping_sub(it.address()) < it.file_range().1).unwrap();
        address - segment.address() + segment.file_range().0
    };
    let mut uprobes = Vec::new();
    for note in notes_of(work, image).into_iter().filter(|note| note.name.starts_with("app:")) {
        let semaphore = if note.semaphore == 0 { 0 } else { in_file(note.semaphore) };
        uprobes.push(Uprobe { name: note.name, site: in_file(note.site), semaphore });
    }
    sorted(uprobes)
}

/// The same as perf records them. The image needs a build id.
pub fn uprobes_of_perf(work: &Work, image: &str) -> Vec<Uprobe> {
    work.run("rm").words("-rf perf-cache").ok();
    work.run("perf").arg("--buildid-dir").arg(work.path("perf-cache")).words("buildid-cache --add").arg(image).ok();
    let recorded = work.run("find").words("perf-cache -name probes -exec cat {} +").ok();
    let mut uprobes = Vec::new();
    // p:sdt_app/NAME PATH:SITE(SEMAPHORE) ARGUMENTS
    for line in recorded.lines().filter_map(|line| line.strip_prefix("p:sdt_app/")) {
        let place = line.split_once(":0x").unwrap().1.split(' ').next().unwrap();
        let (site, semaphore) = place.trim_end_matches(')').split_once('(').unwrap_or((place, "0"));
        let name = format!("app:{}", line.split(' ').next().unwrap());
        uprobes.push(Uprobe { name, site: number(site), semaphore: number(semaphore) });
    }
    sorted(uprobes)
}

/// Runs programs under the kernel's own uprobes.
pub struct Kernel(Work);

/// What a program printed, and how often each of its probes fired.
pub struct Traced {
    pub output: String,
    pub hits: BTreeMap<String, u64>,
}

impl Kernel {
    pub fn new() -> Self {
        let work = Work::default();
        work.run("gcc").arg(repository("tests/c/hits.c")).words("-o hits").ok();
        Self(work)
    }

    /// `when` is `before` or `running`. The probes are those of `image`, which may be a library of `program`.
    pub fn trace(&self, work: &Work, when: &str, program: &str, image: &str) -> Traced {
        let mut uprobes = uprobes_of(work, image);
        // The kernel refuses a second semaphore for one site.
        let mut sites = BTreeSet::new();
        uprobes.retain(|uprobe| sites.insert(uprobe.site));
        let offsets = uprobes.iter().flat_map(|uprobe| [uprobe.site.to_string(), uprobe.semaphore.to_string()]);
        let command = work.run(self.0.path("hits")).arg(when).args([work.path(program), work.path(image)]);
        let printed = command.args(offsets).env("LD_LIBRARY_PATH", work.path("")).ok();
        let lines: Vec<&str> = printed.lines().collect();
        let (output, counts) = lines.split_at(lines.len() - uprobes.len());
        let mut hits = BTreeMap::new();
        for (uprobe, count) in uprobes.into_iter().zip(counts) {
            *hits.entry(uprobe.name).or_default() += count.parse::<u64>().unwrap();
        }
        Traced { output: output.join("\n"), hits }
    }
}
