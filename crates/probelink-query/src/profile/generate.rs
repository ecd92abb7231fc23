//! One whole conversion.

use object::{BinaryFormat, Object, ObjectSegment};
use probelink::{Address, Offset};

use crate::debug_file::is_debug_file;
use crate::error::{Cause, Error, Fallible};
use crate::image::Image;
use crate::load::Loaded;
use crate::profile::counts::Counts;
use crate::profile::names::Names;
use crate::profile::samples::Samples;
use crate::profile::tree::{Tree, narrow};
use crate::pseudo::PseudoProbes;

/// How the samples were taken. Start from `Options::default()`.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Options {
    /// Where the image's first byte was in the process, if not where the linker put it.
    pub load_address: Option<Address>,
}

/// A probe-based profile, and how much of the samples is in it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// In LLVM's text format.
    pub text: String,
    /// The number of functions in it, without inlined ones.
    pub functions: usize,
    /// The counts of all ranges and single addresses.
    pub samples: u64,
    /// The counts of those that start in a function with pseudo probes. It is never 0.
    pub placed_samples: u64,
    /// What is left out or may be stale. None names the image, and [`Image::warnings`] may have more.
    pub warnings: Vec<String>,
}

/// Counts the samples at the image's pseudo probes. It fails if no sample is in a function that has any.
pub fn generate(image: &Image, samples: &Samples, options: Options) -> Result<Profile, Error> {
    let probes = image.pseudo_probes()?;
    image.ask(|loaded| convert(loaded, probes, samples, options))
}

fn convert(image: &Loaded, probes: &PseudoProbes, samples: &Samples, options: Options) -> Fallible<Profile> {
    let Some(file) = image.file.as_ref().filter(|file| file.kind() != object::ObjectKind::Relocatable) else {
        return Err(Cause::new("not a linked Mach-O, ELF or PE image"));
    };
    if probes.placed().is_empty() {
        return Err(without_probes(file, probes));
    }
    let base = linked_address(image, file);
    let slide = options.load_address.map_or(Offset(0), |loaded| Offset(loaded.0.wrapping_sub(base.0)));
    let names = Names::new(file, image.symbols(), probes);
    let counts = Counts::new(probes, &names, samples, slide);

    let mut tree = Tree::new(probes);
    for (probe, count) in counts.of_probes(Some(file).filter(|_| !is_debug_file(image.bytes))) {
        tree.add_count(probe, count);
    }
    for branch in &counts.branches {
        if let Some(callee) = names.at(branch.to) {
            for call in counts.calls_at(branch.from) {
                tree.add_call(call, callee, branch.count.into());
            }
        }
    }
    tree.sum_totals();

    let warnings = warnings(probes, &tree);
    if counts.total == 0 {
        return Err(Cause::new("there are no samples"));
    }
    let functions = tree.function_count();
    if counts.placed == 0 || functions == 0 {
        let hint = format!("it is linked at {base}, so if it ran elsewhere, give its load address");
        let reason = if warnings.is_empty() { hint } else { warnings.join("; ") };
        return Err(Cause(format!("none of the {} samples can be placed: {reason}", counts.total)));
    }
    if let Some(name) = tree.unwritable_name() {
        return Err(Cause(format!("a text profile cannot hold the function name {name:?}")));
    }
    Ok(Profile {
        text: tree.to_string(),
        functions,
        samples: narrow(counts.total),
        placed_samples: narrow(counts.placed),
        warnings,
    })
}

/// The address that the linker gave to the image's first byte.
fn linked_address(image: &Loaded, file: &object::File) -> Address {
    match file.segments().next() {
        Some(first) if file.format() == BinaryFormat::Elf => {
            Address(first.address().wrapping_sub(first.file_range().0))
        }
        _ => image.base(),
    }
}

fn without_probes(file: &object::File, probes: &PseudoProbes) -> Cause {
    Cause::new(if probes.unplaced_records() > 0 {
        "no symbol says where its pseudo probes are; use the image before stripping, or its dSYM, debug file or PDB"
    } else if file.format() == BinaryFormat::MachO {
        "it has no pseudo probes, nor has a dSYM of it; compile with -fpseudo-probe-for-profiling and clang 23 or later"
    } else {
        "it has no pseudo probes; compile with -fpseudo-probe-for-profiling"
    })
}

fn warnings(probes: &PseudoProbes, tree: &Tree) -> Vec<String> {
    const CURE: &str = "link through probelink";
    let mut warnings = Vec::new();
    let foreign: Vec<_> = probes.functions().iter().filter(|function| function.has_foreign_records).collect();
    if let Some(first) = foreign.first() {
        warnings.push(format!(
            "functions left out, since they have records of another copy or build: {}, such as {}; {CURE}",
            foreign.len(),
            first.symbol
        ));
    }
    if let Some(first) = tree.undescribed.first() {
        let count = tree.undescribed.len();
        warnings.push(format!("functions left out, since they have no descriptor: {count}, such as {first}; {CURE}"));
    }
    if let Some(first) = tree.with_two_hashes.first() {
        let count = tree.with_two_hashes.len();
        warnings.push(format!("functions with two hashes, one of which will be stale: {count}, such as {first}"));
    }
    warnings
}
