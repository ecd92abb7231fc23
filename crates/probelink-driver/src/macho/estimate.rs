//! How much space the sites of a link need, before the linker has said which of them stay.

use foldhash::HashSet;
use memchr::memmem;
use probelink::{Estimate, Options, THUNK_SECTION};
use probelink_formats::macho::{CODE_FLAGS, Cpu, MachO};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use crate::command::darwin::CommandLine;
use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::{InputObject, ObjectList};
use crate::linkers::interface::{MachOHabits, Merging, Sites};
use crate::macho::lto::LtoOutput;
use crate::macho::reservation::{Digest, LTO_DOF_SECTION, MAX_SECTIONS, Reservation, ReservedSection, SPARE_SECTION};
use crate::macho::stubs;
use crate::output::scratch::Scratch;

/// Bitcode does not say how often a probe is used, let alone inlined. If these are too small, a second link follows.
const LTO_BYTES_PER_PROVIDER: u64 = 1024;
const LTO_BYTES_PER_SYMBOL: u64 = 768;
const LTO_THUNK_BYTES: u64 = 128;
/// After LTO, sections can grow and none can be added. These stand by for DOFs that have to be split; dyld takes no more.
const SPARE_SECTIONS: usize = 15;

/// What the sites of some machine code need.
#[derive(Default)]
pub(super) struct Needs<'a> {
    estimate: Estimate<'a>,
    digest: Xxh3,
}

impl<'a> Needs<'a> {
    fn of_one(input: &InputObject<'a>) -> Result<(Estimate<'a>, u128), probelink::Error> {
        let object = &input.macho()?.object;
        let mut estimate = Estimate::default();
        estimate.add(object);
        // The string table, and the offsets in it of each site's two names. Unlike the whole file, those do not depend
        // on debug information.
        let strings = input.macho()?.strings;
        let offset_of = |name: &[u8]| (name.as_ptr().addr().wrapping_sub(strings.as_ptr().addr()) as u32).to_le_bytes();
        let offsets =
            object.sites().iter().map(|site| [offset_of(site.symbol.as_str().as_bytes()), offset_of(site.function)]);
        let mut digest = Xxh3::new();
        digest.update(strings);
        digest.update(offsets.collect::<Vec<_>>().as_flattened().as_flattened());
        Ok((estimate, digest.digest128()))
    }

    /// Bitcode among `objects` counts for nothing.
    pub fn of(objects: impl Iterator<Item = &'a InputObject<'a>>, inputs: &LinkInputs) -> Result<Self, Error> {
        let objects: Vec<_> = objects.filter(|object| object.summary.has_dtrace && !object.is_bitcode()).collect();
        let measured: Vec<_> = objects.par_iter().map(|object| Self::of_one(object)).collect();
        let mut needs = Self::default();
        for (object, measured) in objects.into_iter().zip(measured) {
            // The fault of any other object comes up again in the ledger, if the linker loads it.
            if measured.is_ok() || inputs.direct.contains(object) {
                let (estimate, digest) = measured?;
                needs.estimate.merge(&estimate);
                needs.digest.update(&digest.to_le_bytes());
            }
        }
        Ok(needs)
    }

    pub fn sections(&self) -> Vec<ReservedSection> {
        self.estimate.sections().iter().map(ReservedSection::for_section).collect()
    }
}

/// The reservation for a link that is expected to load `expected`.
pub(super) fn reservation<'a>(
    line: &CommandLine,
    habits: MachOHabits,
    options: Options,
    inputs: &LinkInputs<'a>,
    expected: ObjectList<'a>,
    scratch: &Scratch,
) -> Result<Reservation<'a>, Error> {
    let _span = tracing::debug_span!("reserve").entered();
    let mut needs = Needs::of(expected.iter(), inputs)?;
    let mut sections = needs.sections();
    let bitcode: Vec<_> = expected.iter().filter(|object| object.is_bitcode() && object.summary.has_dtrace).collect();
    let grows_after_lto = !bitcode.is_empty() && habits.reads_sections_after_lto && sections.len() < MAX_SECTIONS - 1;
    let linker_makes_dofs = habits.sites == Sites::NoOpsAndDof;
    // The linker's own DOFs are likely to be right, unless a site is a jump.
    if linker_makes_dofs && !sections.iter().any(|section| section.holds_thunks) {
        sections.clear();
    } else {
        add_sections_for_bitcode(&mut sections, &bitcode, grows_after_lto);
    }
    if linker_makes_dofs {
        sections = sections.into_iter().map(ReservedSection::with_name_of_its_own).collect();
    }
    sections.retain(|section| section.holds_thunks || !options.omit_dof);
    // If the estimate has more sections than fit, most of their sites are likely to be dead. If not, the next run fails.
    sections.truncate(MAX_SECTIONS);

    // A map may not name bitcode that was loaded. So LTO's objects are kept if any bitcode has probes, expected or not.
    let is_bitcode_with_probes = |object: &&InputObject| object.is_bitcode() && object.has_probes();
    let all_bitcode: ObjectList = inputs.all.iter().chain(expected.iter()).filter(is_bitcode_with_probes).collect();
    for object in all_bitcode.iter().filter(|object| object.summary.has_dtrace) {
        needs.digest.update(object.member.bytes);
    }
    let lto = (!all_bitcode.as_slice().is_empty()).then(|| LtoOutput::new(line, scratch)).transpose()?;

    let cpu = cpu_of_generated_object(inputs)?;
    let needs_stubs = habits.sites == Sites::Calls;
    let extra_sections = if needs_stubs { stubs::extra_sections(inputs, cpu)? } else { Vec::new() };
    let is_sure_of_probes = expected.iter().any(|object| inputs.direct.contains(object));
    Ok(Reservation {
        will_edit: is_sure_of_probes || !sections.is_empty() || !extra_sections.is_empty(),
        linker_makes_dofs,
        keeps_functions_apart: habits.merging == Merging::Likely && may_merge_sites(inputs, &expected),
        platform: platform_command(line, inputs, &expected),
        expected,
        sections,
        is_estimate: true,
        grows_after_lto,
        lto,
        extra_sections,
        // Such a linker merges every section of code into `__text`.
        thunk_flags: if needs_stubs { 0 } else { CODE_FLAGS },
        digest: needs.digest.digest128().to_le_bytes(),
        cpu,
    })
}

/// Whether a weak function may have a site. An object that cannot be read fails the link later, if it is loaded.
fn may_merge_sites<'a>(inputs: &LinkInputs<'a>, expected: &ObjectList<'a>) -> bool {
    let bitcode = inputs.all.iter().filter(|object| object.is_bitcode());
    let mut with_sites = expected.iter().chain(bitcode).filter(|object| object.summary.has_dtrace);
    with_sites.any(|input| input.is_bitcode() || input.macho().is_ok_and(|object| object.has_site_in_weak_function()))
}

/// It is taken from an input if possible, which has the right version of arm64e's pointer signing.
fn cpu_of_generated_object(inputs: &LinkInputs) -> Result<Cpu, Error> {
    let mut of_inputs = inputs.direct.iter().chain(inputs.all.iter()).filter_map(|object| object.summary.cpu);
    let found = match inputs.cpu {
        Some(wanted) => of_inputs.find(|cpu| cpu.name() == wanted.name()).or(Some(wanted)),
        None => of_inputs.next(),
    };
    found.ok_or_else(|| Error::Unsupported("a link of bitcode alone needs -arch".into()))
}

/// The platform of the generated object. It is the link's own, so that no linker warns of it: that of the arguments,
/// or else that of the objects.
fn platform_command<'a>(line: &CommandLine, inputs: &LinkInputs<'a>, expected: &ObjectList<'a>) -> Vec<u8> {
    let of_object = |object: &InputObject| Some(MachO::parse(object.member.bytes).ok()?.platform_command()?.to_vec());
    match line.platform() {
        Some(platform) => platform.load_command(),
        None => inputs.direct.iter().chain(expected.iter()).find_map(of_object).into_iter().flatten().collect(),
    }
}

/// The provider of each site symbol in the string table of `bitcode`. Those in assembly text count as one, with no name.
fn providers_in(bitcode: &[u8]) -> Vec<&[u8]> {
    let mut providers = Vec::new();
    for prefix in ["__dtrace_probe$", "__dtrace_isenabled$"] {
        for at in memmem::find_iter(bitcode, prefix) {
            providers.extend(bitcode[at + prefix.len()..].split(|&byte| byte == b'$').next());
        }
    }
    if providers.is_empty() {
        providers.push(b"");
    }
    providers
}

/// Sections that will grow start as small as they can be, with only the digest.
fn add_sections_for_bitcode(sections: &mut Vec<ReservedSection>, bitcode: &[&InputObject], will_grow: bool) {
    const SMALLEST: u64 = size_of::<Digest>() as u64;
    let uses: Vec<&[u8]> = bitcode.iter().flat_map(|object| providers_in(object.member.bytes)).collect();
    let providers = uses.iter().collect::<HashSet<_>>().len();
    if providers == 0 {
        return;
    }
    if !sections.first().is_some_and(|section| section.holds_thunks) {
        sections.insert(0, ReservedSection { name: THUNK_SECTION.into(), size: 0, holds_thunks: true });
    }
    sections[0].size += if will_grow { SMALLEST } else { LTO_THUNK_BYTES };
    let guess = LTO_BYTES_PER_PROVIDER + (LTO_BYTES_PER_SYMBOL * uses.len() as u64).div_ceil(providers as u64);
    let for_dof = |name| ReservedSection { name, size: if will_grow { SMALLEST } else { guess }, holds_thunks: false };
    sections.push(for_dof(LTO_DOF_SECTION.into()));
    sections.extend((1..providers).map(|index| for_dof(format!("{LTO_DOF_SECTION}{index}"))));
    if will_grow {
        sections.extend((0..SPARE_SECTIONS).map(|index| for_dof(format!("{SPARE_SECTION}{index}"))));
    }
}
