//! Random commands for each linker, with flags from its own help. The judge is the bare link.
//!
//! One object has probes. It is named in one of the [ways](super::naming) that the linker knows, directly after a flag.
//! Each of its functions starts with a marker, so the image's bytes show which of them it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use fastrand::Rng;
use object::{BinaryFormat, Object, ObjectKind, ObjectSection, SectionKind};
use probelink::comdat::pseudo::Guid;
use testkit::{Finished, Work, run, seeds, tools};

use super::naming::{FUNCTIONS, Family, marker};
use super::observer::{Observation, Observer};
use crate::reference::profile::records;
use crate::reference::uprobes::notes_of;
use crate::{PROBELINK, Product, sorted};

const COMMANDS_PER_SEED: usize = 5;

/// What an operand can be, whatever the help calls it. `list.txt` and `lib` exist, and `new.txt` does not.
const OPERANDS: [&str; 8] = ["used", "1", "4096", "none", "all", "list.txt", "new.txt", "lib"];

/// `--run` starts another program, `-no_dtrace_dof` leaves no list of sites, and GNU ld splits sections after it has
/// written its map, for which probelink gives a warning.
const NOT_JUDGED: [&str; 3] = ["--run", "-no_dtrace_dof", "--split-by-"];

/// A flag as the help spells it.
struct Flag {
    /// With the `=` or `:` that joins it to an operand.
    name: String,
    operands: usize,
}

impl Flag {
    fn of(form: &str) -> Option<Self> {
        let end = form.find([' ', '=', ':', '[', '<']).unwrap_or(form.len());
        let (name, rest) = form.split_at(end);
        let flag = match rest.chars().next() {
            Some(joint @ ('=' | ':')) => Self { name: format!("{name}{joint}"), operands: 1 },
            Some(' ') if rest.starts_with(" <") => {
                let operands = rest.split(' ').skip(1).take_while(|word| word.starts_with('<')).count();
                Self { name: name.into(), operands }
            }
            Some(' ') if name == "-z" => return Self::of(&rest[1..].replace(' ', "")).map(Self::after_z),
            Some(' ') => Self { name: name.into(), operands: usize::from(rest.chars().nth(1)?.is_uppercase()) },
            _ => Self { name: name.into(), operands: 0 },
        };
        (name.len() > 1).then_some(flag)
    }

    fn after_z(self) -> Self {
        Self { name: format!("-z {}", self.name), ..self }
    }

    fn draw_words(&self, random: &mut Rng) -> String {
        let operands = Vec::from_iter((0..self.operands).map(|_| random.choice(OPERANDS).unwrap())).join(" ");
        let separator = if self.name.ends_with(['=', ':']) { "" } else { " " };
        format!("{}{separator}{operands}", self.name)
    }
}

fn flags_in_help(program: &OsString, family: Family) -> Vec<Flag> {
    let Finished { stdout, .. } = run(program).arg(family.help_flag()).finish();
    let lines = stdout.lines().filter(|line| ["  -", "    -", "  /"].iter().any(|start| line.starts_with(start)));
    let spellings = lines.map(|line| line.trim_start().split("  ").next().unwrap());
    let is_judged = |form: &&str| !NOT_JUDGED.iter().any(|start| form.starts_with(start));
    let forms = spellings.flat_map(|spelling| spelling.split(", ")).filter(|form| form.starts_with(['-', '/']));
    forms.filter(is_judged).filter_map(Flag::of).collect()
}

/// The address of each function that is in the image.
fn functions_in(image: &object::File) -> BTreeMap<&'static str, u64> {
    let mut functions = BTreeMap::new();
    for section in image.sections().filter(|section| section.kind() == SectionKind::Text) {
        for (number, name) in FUNCTIONS.into_iter().enumerate() {
            let marker = marker(number);
            if let Some(offset) = section.data().unwrap().windows(marker.len()).position(|bytes| bytes == marker) {
                functions.insert(name, section.address() + offset as u64);
            }
        }
    }
    functions
}

fn assert_probes_of_exactly_its_functions(work: &Work, path: &str, case: &str) {
    let bytes = work.read(path);
    let image = object::File::parse(&*bytes).unwrap();
    let functions = functions_in(&image);
    if image.format() == BinaryFormat::MachO {
        let probes = work.sites(path).into_iter().map(|site| site.split(' ').next().unwrap().to_owned());
        assert_eq!(sorted(probes), sorted(functions.keys().map(|name| format!("app:{name}"))), "{case}");
        return;
    }
    let of_records = image.sections().filter(|section| section.name() == Ok(".pseudo_probe"));
    let stream = Vec::from_iter(of_records.flat_map(|section| section.uncompressed_data().unwrap().into_owned()));
    let owners = records(&stream).into_iter().map(|record| record.0);
    assert_eq!(sorted(owners), sorted(functions.keys().map(|name| Guid::of(name.as_bytes()))), "{case}");
    if image.format() == BinaryFormat::Elf {
        let notes = notes_of(work, path);
        assert_eq!(notes.len(), functions.len(), "{case}");
        for (name, address) in functions {
            let of_function = notes.iter().find(|note| note.name == format!("app:{name}"));
            assert!(of_function.is_some_and(|note| (address..address + 16).contains(&note.site)), "{case}: {name}");
        }
    }
}

/// The files of `run` that are images.
fn images(work: &Work, seen: &Observation) -> Vec<String> {
    let is_image = |path: &&String| {
        let bytes = if path.starts_with("run/") { work.read(path) } else { Vec::new() };
        object::File::parse(&*bytes).is_ok_and(|file| file.kind() != ObjectKind::Relocatable)
    };
    seen.files.keys().filter(is_image).cloned().collect()
}

/// Whatever the bare linker does the same way twice, it must do around the pass.
fn assert_ends_alike(ours: &Observation, [bare, again]: [&Observation; 2], changed: &BTreeSet<String>, case: &str) {
    if bare.status.is_none() {
        // The linker has crashed, and probelink says so with the status that a shell would give.
        assert!(ours.status > Some(128), "{case}: {ours:?}");
        return;
    }
    assert_eq!(ours.status, bare.status, "{case}: {}", ours.stderr);
    if again.stdout == bare.stdout {
        assert_eq!(ours.stdout, bare.stdout, "{case}");
    }
    if again.stderr == bare.stderr {
        // Under `--nmagic`, wild puts segments so close that no repair can give a semaphore a page of its own.
        let is_expected = |line: &&str| {
            line.contains("two writable segments") && [" -n ", "nmagic"].iter().any(|flag| case.contains(flag))
        };
        let said = Vec::from_iter(ours.stderr.lines().filter(|line| !is_expected(line)));
        assert_eq!(said, Vec::from_iter(bare.stderr.lines()), "{case}");
    }
    // A link with probes that fails leaves no image, even if the linker has written one.
    let is_taken_back =
        |name: &str| bare.status != Some(0) && name.starts_with("run/out") && !ours.files.contains_key(name);
    let wanted = BTreeMap::from_iter(bare.files.iter().filter(|(name, _)| !is_taken_back(name)));
    assert_eq!(Vec::from_iter(ours.files.keys()), Vec::from_iter(wanted.keys().copied()), "{case}");
    for (name, hash) in wanted {
        if !changed.contains(name) && again.files.get(name) == Some(hash) {
            assert_eq!(ours.files[name], *hash, "{case}: {name}");
        }
    }
}

fn random_commands_end_as_the_bare_ones(program: impl Into<OsString>, family: Family, fewest_ways: usize) {
    let (program, observer, work) = (program.into(), Observer::new(), family.project());
    let observe_bare = |words: &str| observer.observe(&work, run(&program).words(words));
    let flags = flags_in_help(&program, family);
    let mut ways = family.ways_to_name_the_object();
    ways.retain(|way| observe_bare(&family.command("", way)).status == Some(0));
    assert!(flags.len() > 50 && ways.len() >= fewest_ways, "{} flags, {ways:?}", flags.len());

    let mut judged_images = 0;
    for seed in seeds(6) {
        let random = &mut Rng::with_seed(seed);
        for _ in 0..COMMANDS_PER_SEED {
            let mut words = Vec::from_iter(random.bool().then(|| family.collecting_flag().to_owned()));
            for _ in 0..random.usize(1..3) {
                words.push(flags[random.usize(..flags.len())].draw_words(random));
            }
            let command = family.command(&words.join(" "), random.choice(&ways).unwrap());
            let case = format!("seed {seed}: {} {command}", program.display());
            let [bare, again] = [(); 2].map(|()| observe_bare(&command));
            let ours = run(PROBELINK).args(["link".as_ref(), "--linker".as_ref(), &*program, "--".as_ref()]);
            let ours = observer.observe(&work, ours.words(&command));

            let images = images(&work, &ours);
            let mut changed = BTreeSet::from_iter(images.iter().cloned());
            // A PDB records the linker's command line.
            changed.insert("run/out.pdb".into());
            if family == Family::MachO {
                // The DOF is a section more, which a map shows.
                let map = command.split_once(" -map ").and_then(|(_, rest)| rest.split(' ').next());
                changed.extend(map.map(|name| format!("run/{name}")));
            }
            assert_ends_alike(&ours, [&bare, &again], &changed, &case);
            for image in images.iter().filter(|_| bare.status == Some(0)) {
                assert_probes_of_exactly_its_functions(&work, image, &case);
                judged_images += 1;
            }
        }
    }
    // The linker decides which commands give an image.
    assert!(judged_images >= seeds(6).count() * COMMANDS_PER_SEED / 6, "{judged_images}");
    println!("links: {judged_images} images of {}", program.display());
}

#[test]
#[ignore = "needs reference tools"]
fn gnu_ld() {
    random_commands_end_as_the_bare_ones("ld.bfd", Family::Elf, 15);
}

#[test]
#[ignore = "needs reference tools"]
fn gold() {
    random_commands_end_as_the_bare_ones("ld.gold", Family::Elf, 15);
}

#[test]
#[ignore = "needs reference tools"]
fn mold() {
    random_commands_end_as_the_bare_ones("mold", Family::Elf, 15);
}

#[test]
#[ignore = "needs reference tools"]
fn wild() {
    random_commands_end_as_the_bare_ones(tools::wild(), Family::Elf, 15);
}

#[test]
#[ignore = "needs reference tools"]
fn ld_lld() {
    random_commands_end_as_the_bare_ones("ld.lld-22", Family::Elf, 20);
}

#[test]
#[ignore = "needs reference tools"]
fn ld64_lld() {
    random_commands_end_as_the_bare_ones("ld64.lld-22", Family::MachO, 15);
}

#[test]
#[ignore = "needs reference tools"]
fn lld_link() {
    random_commands_end_as_the_bare_ones("lld-link-22", Family::Pe, 10);
}

/// What the random commands have found.
#[test]
#[ignore = "needs reference tools"]
fn flags_that_change_what_a_linker_does_with_probes() {
    let (work, wild) = (Family::Elf.project(), tools::wild());
    for (linker, flags) in [
        ("ld.bfd".as_ref(), "--unique"),
        ("ld.lld-22".as_ref(), "--unique"),
        ("ld.lld-22".as_ref(), "--gc-sections -e 1"),
        ("ld.gold".as_ref(), "--gc-sections --noinhibit-exec"),
        (wild.as_path(), "--version -V"),
    ] {
        let link = work.probelink("link --linker").arg(linker).arg("--").inside(work.path("start"));
        link.words(&Family::Elf.command(flags, "probes.o")).ok();
        assert_probes_of_exactly_its_functions(&work, "start/out", flags);
    }
}
