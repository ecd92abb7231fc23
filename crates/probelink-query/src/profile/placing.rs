//! Brings all samples to the image's own addresses, or refuses them.
//!
//! Some files can be read in two ways. A reading is taken only if it is the one that [fits the code](crate::profile::fit).

use object::{BinaryFormat, Object, ObjectSegment};
use probelink::Address;

use crate::debug_file::is_debug_file;
use crate::error::{Cause, Fallible};
use crate::load::Loaded;
use crate::profile::code::{Code, linked_address};
use crate::profile::fit::Fit;
use crate::profile::identity::binaries_of_image;
use crate::profile::instructions::InstructionSet;
use crate::profile::recording::{Profiler, Recording};
use crate::profile::samples::Samples;
use crate::profile::text::Text;
use crate::profile::trace::{OUTSIDE, Trace};

/// What llvm-profgen takes a page to be, unless the segment asks for more.
const PAGE_SIZE: u64 = 0x1000;
const MAX_PAGE_SIZE: u64 = 0x1_0000;

/// The samples of all files.
#[derive(Default)]
pub(super) struct Placed {
    pub trace: Trace,
    /// With those of other programs.
    pub total: u128,
    pub warnings: Vec<String>,
}

/// The ways to read one file, with what to tell a user if none fits or if two do.
struct Readings {
    traces: Vec<Trace>,
    if_none_fits: String,
    if_two_fit: String,
}

pub(super) struct Placer<'p, 'a> {
    pub image: &'p Loaded<'a>,
    pub file: &'p object::File<'a>,
    pub code: &'p Code<'a>,
    pub load_address: Option<Address>,
}

fn plus(distance: u64) -> impl Fn(Address) -> Address {
    move |address| Address(address.0.wrapping_add(distance))
}

impl<'a> Placer<'_, 'a> {
    fn first_segment_of_code(&self) -> Option<object::Segment<'a, '_>> {
        self.file.segments().find(|segment| segment.permissions().executable())
    }

    /// What llvm-profgen takes off each address by default.
    fn base_of_profgen(&self) -> Option<Address> {
        match self.file.format() {
            BinaryFormat::Elf => {
                self.first_segment_of_code().map(|it| Address(it.address() - it.address() % PAGE_SIZE))
            }
            BinaryFormat::Pe => Some(self.image.base()),
            _ => None,
        }
    }

    /// An offset that is in no segment gets the address of the header, where no sample can be.
    fn address_of_file_offset(&self) -> impl Fn(Address) -> Address {
        let segments = Vec::from_iter(self.file.segments().map(|it| (it.file_range(), it.address())));
        let header = linked_address(self.image, self.file);
        move |Address(offset)| {
            let holder = segments.iter().find(|((start, size), _)| offset.wrapping_sub(*start) < *size);
            holder.map_or(header, |((start, _), address)| Address(address.wrapping_add(offset - start)))
        }
    }

    fn readings_of_text(&self, text: &Text) -> Readings {
        let linked = linked_address(self.image, self.file);
        let unslid = plus(self.load_address.map_or(0, |loaded| linked.0.wrapping_sub(loaded.0)));
        let if_none_fits = format!("it is linked at {linked}, so if it ran elsewhere, give its load address");
        match text {
            Text::Addresses { as_hex, as_decimal } => Readings {
                traces: [as_hex].into_iter().chain(as_decimal).map(|it| Trace::of_hits(it).moved(&unslid)).collect(),
                if_none_fits,
                if_two_fit: "as hex and as decimal; write its addresses in hex, with 0x".into(),
            },
            Text::RangesAndBranches(trace) => {
                let base = self.base_of_profgen().filter(|_| self.load_address.is_none());
                Readings {
                    traces: [trace.moved(&unslid)]
                        .into_iter()
                        .chain(base.map(|base| trace.moved(plus(base.0))))
                        .collect(),
                    if_none_fits,
                    if_two_fit: format!(
                        "as addresses and as offsets; write it with --use-offset=0, and give the load address {linked}"
                    ),
                }
            }
        }
    }

    fn readings_of_binary(&self, profiler: Profiler, trace: &Trace) -> Fallible<Readings> {
        let linked = linked_address(self.image, self.file).0;
        let has_file_offsets = !is_debug_file(self.image.bytes);
        let traces = match profiler {
            Profiler::Perf if !has_file_offsets => {
                return Err(Cause::new(
                    "perf counts offsets in the file that ran, so give that, and not its debug file",
                ));
            }
            Profiler::Perf => vec![trace.moved(self.address_of_file_offset())],
            Profiler::Samply => {
                // Where the code shares the file's first page, as after lld, samply takes it for the first segment.
                let code = self.first_segment_of_code().filter(|_| self.file.format() == BinaryFormat::Elf);
                let may_mistake = code.is_some_and(|it| it.file_range().0 < it.align().clamp(PAGE_SIZE, MAX_PAGE_SIZE));
                let mistaken = (may_mistake && has_file_offsets).then(|| trace.moved(self.address_of_file_offset()));
                [trace.moved(plus(linked))].into_iter().chain(mistaken).collect()
            }
            Profiler::Xctrace => vec![trace.moved(plus(linked.wrapping_sub(1))), trace.moved(plus(linked))],
        };
        Ok(Readings {
            traces,
            if_none_fits: "it is of another build; record again, or give the image as it ran".into(),
            if_two_fit: "in two ways; record for longer, and give the image itself".into(),
        })
    }

    /// The one reading of the file `name` that fits.
    fn choose(&self, name: &str, mut readings: Readings) -> Fallible<Trace> {
        readings.traces.dedup();
        let total = readings.traces[0].total();
        let judged = Vec::from_iter(readings.traces.into_iter().map(|trace| (Fit::of(self.code, &trace), trace)));
        let (mut good, bad): (Vec<_>, Vec<_>) = judged.into_iter().partition(|(fit, _)| fit.is_good());
        let advice = &readings.if_none_fits;
        match (good.pop(), bad.iter().find(|(fit, _)| fit.is_in_code())) {
            (Some((_, trace)), _) if good.is_empty() => Ok(trace),
            (Some(_), _) => Err(Cause(format!("{name} fits the code {}", readings.if_two_fit))),
            (None, Some((fit, _))) => {
                Err(Cause(format!("{name} does not fit the code, since {}: {advice}", fit.describe())))
            }
            (None, None) => Err(Cause(format!("none of the {total} samples can be placed, of {name}: {advice}"))),
        }
    }

    /// Only x86 has instructions of many sizes. Elsewhere any address is that of one, and only branches can be told.
    fn warning_if_untested(&self, name: &str, trace: &Trace) -> Option<String> {
        let has_code = !is_debug_file(self.image.bytes);
        let is_tested = match self.code.instruction_set.filter(|_| has_code) {
            Some(InstructionSet::X86 { .. }) => true,
            Some(InstructionSet::Arm64) => !trace.branches.is_empty(),
            None => false,
        };
        (!is_tested)
            .then(|| format!("{name} has no build id or UUID, and the code cannot show that it is of this build"))
    }

    /// Branch stacks have gaps, as after an interrupt, and the range across one has not run. llvm-profgen drops the same.
    fn drop_impossible_edges(&self, trace: &mut Trace) {
        let is_own_code = |address| self.code.piece_at(address).is_some_and(|piece| !piece.is_stub);
        trace.ranges.retain(|range| is_own_code(range.from) && self.code.can_fall_through(range.from, range.to));
        trace.branches.retain(|branch| is_own_code(branch.to));
        for branch in trace.branches.iter_mut().filter(|branch| !is_own_code(branch.from)) {
            branch.from = OUTSIDE;
        }
    }

    fn add_recording(&self, recording: &Recording, placed: &mut Placed) -> Fallible<()> {
        let matches = binaries_of_image(recording, self.file, &self.image.path)?;
        let mut offsets = Trace::default();
        for binary in matches.binaries {
            offsets.append(binary.trace());
        }
        let mut trace = self.choose(&recording.name, self.readings_of_binary(recording.profiler, &offsets)?)?;
        if !matches.are_identified {
            placed.warnings.extend(self.warning_if_untested(&recording.name, &trace));
        }
        self.drop_impossible_edges(&mut trace);
        placed.total += recording.total();
        placed.trace.append(trace);
        Ok(())
    }

    pub fn place(&self, samples: &Samples) -> Fallible<Placed> {
        let mut placed = Placed::default();
        for (name, text) in &samples.texts {
            let readings = self.readings_of_text(text);
            if readings.traces[0] != Trace::default() {
                let trace = self.choose(name, readings)?;
                placed.warnings.extend(self.warning_if_untested(name, &trace));
                placed.total += trace.total();
                placed.trace.append(trace);
            }
        }
        for recording in &samples.recordings {
            self.add_recording(recording, &mut placed)?;
        }
        if placed.total == 0 {
            return Err(Cause::new("there are no samples"));
        }
        Ok(placed)
    }
}
