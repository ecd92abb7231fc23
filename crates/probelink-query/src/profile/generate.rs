//! One whole conversion.

use object::Object;
use probelink::Address;

use crate::error::{Cause, Error, Fallible};
use crate::image::Image;
use crate::load::Loaded;
use crate::profile::code::Code;
use crate::profile::counts::Counts;
use crate::profile::coverage::HotFunction;
use crate::profile::draft::{Draft, Sampled};
use crate::profile::placing::Placer;
use crate::profile::samples::Samples;
use crate::profile::tree::narrow;
use crate::profile::{by_lines, by_probes};
use crate::pseudo::PseudoProbes;

/// With fewer samples than this, a profile is mostly noise, and can make a program slower.
const FEW_SAMPLES: u128 = 1000;

/// How the samples were taken. Start from `Options::default()`.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Options {
    /// Where the image's first byte was in the process, if not where the linker put it. Only samples as text need it.
    pub load_address: Option<Address>,
}

/// A profile, and how much of the samples is in it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// In LLVM's text format.
    pub text: String,
    /// The number of functions in it, without inlined ones.
    pub functions: usize,
    /// The counts of all ranges and single addresses, also of other programs.
    pub samples: u64,
    /// The counts of those that start in a function of the profile. It is never 0.
    pub placed_samples: u64,
    /// The few functions with the most samples, hottest first.
    pub hottest: Vec<HotFunction>,
    /// What is left out or may be stale. None names the image, and [`Image::warnings`] may have more.
    pub warnings: Vec<String>,
}

/// Counts the samples at the image's pseudo probes, or if it has none, at its lines.
///
/// It fails if they are of another build or do not fit the code, and if the profile would lack hot code.
pub fn generate(image: &Image, samples: &Samples, options: Options) -> Result<Profile, Error> {
    let probes = image.pseudo_probes()?;
    image.ask(|loaded| convert(loaded, probes, samples, options))
}

fn convert(image: &Loaded, probes: &PseudoProbes, samples: &Samples, options: Options) -> Fallible<Profile> {
    let Some(file) = image.file.as_ref().filter(|file| file.kind() != object::ObjectKind::Relocatable) else {
        return Err(Cause::new("not a linked Mach-O, ELF or PE image"));
    };
    let has_probes = !probes.placed().is_empty();
    if !has_probes && probes.unplaced_records() > 0 {
        return Err(Cause::new(
            "no symbol says where its pseudo probes are; use the image before stripping, or its dSYM, debug file or PDB",
        ));
    }
    let code = &Code::of(image, file)?;
    let placed = Placer { image, file, code, load_address: options.load_address }.place(samples)?;
    let sampled = Sampled { image, file, code, trace: &placed.trace, counts: Counts::new(&placed.trace) };
    let Draft { mut tree, coverage, warnings } =
        if has_probes { by_probes::draft(&sampled, probes)? } else { by_lines::draft(&sampled)? };
    tree.sum_totals();

    let mut warnings = [placed.warnings, warnings, coverage.judge()?].concat();
    if coverage.placed() == 0 || tree.has_only_zeros() {
        let reason =
            "its samples are at no pseudo probe or line, so the profile would have only zeros; record for longer";
        return Err(Cause([&[reason.to_owned()], &warnings[..]].concat().join("; ")));
    }
    if let Some(name) = tree.unwritable_name() {
        return Err(Cause(format!("a text profile cannot hold the function name {name:?}")));
    }
    if coverage.placed() < FEW_SAMPLES {
        let count = coverage.placed();
        warnings.push(format!(
            "{count} samples are too few to help, and may make it slower; record at least {FEW_SAMPLES}"
        ));
    }
    Ok(Profile {
        text: tree.to_string(),
        functions: tree.function_count(),
        samples: narrow(placed.total),
        placed_samples: narrow(coverage.placed()),
        hottest: coverage.hottest(),
        warnings,
    })
}
