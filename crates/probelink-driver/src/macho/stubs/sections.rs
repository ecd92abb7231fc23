//! What the generated object holds for such a linker alone.

use std::collections::BTreeMap;

use probelink::arch::{self, Flow, Mode, NamedThunks};
use probelink::comdat::Alignment;
use probelink::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS, MACHO_SEGMENT};
use probelink::{Object, SiteKind};
use probelink_formats::macho::{CODE_FLAGS, Cpu, NewSection, S_ATTR_NO_DEAD_STRIP};

use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::inputs::store::InputObject;

pub(super) const STUB_SECTION: &str = "__probe_stubs";

/// The objects with probes that the linker may load. It says nothing of what it has loaded, so no guess could be corrected.
///
/// A member that cannot be read gets no stubs. If it is loaded, its symbols stay undefined, which fails the link.
pub(super) fn objects_with_probes<'a>(inputs: &LinkInputs<'a>) -> Vec<&'a InputObject<'a>> {
    let is_usable = |object: &&InputObject| object.macho().is_ok() || inputs.direct.contains(object);
    inputs.all.iter().filter(|object| object.has_probes() && !object.is_bitcode()).filter(is_usable).collect()
}

pub(crate) fn extra_sections(inputs: &LinkInputs, cpu: Cpu) -> Result<Vec<NewSection>, Error> {
    let mut objects = Vec::new();
    for input in objects_with_probes(inputs) {
        objects.push(&input.macho()?.object);
    }
    let streams = [MACHO_RECORDS, MACHO_DESCRIPTORS].map(|name| space_for_stream(&objects, name));
    Ok(stubs(&objects, cpu).into_iter().chain(streams.into_iter().flatten()).collect())
}

fn stubs(objects: &[&Object], cpu: Cpu) -> Option<NewSection> {
    let mut kinds = BTreeMap::new();
    for object in objects {
        kinds.extend(object.type_symbols().iter().map(|symbol| (symbol.as_str(), SiteKind::Probe)));
        kinds.extend(object.sites().iter().map(|site| (site.symbol.as_str(), site.symbol.kind())));
    }
    let handler = arch::for_cpu_type(cpu.family)?;
    let mut stubs = NamedThunks::default();
    for (name, kind) in kinds {
        stubs.add(name, handler, Mode::Main, Flow::Call, kind);
    }
    stubs.into_section(STUB_SECTION, CODE_FLAGS | S_ATTR_NO_DEAD_STRIP)
}

/// Space for all of one stream of pseudo probes, unless there is none.
fn space_for_stream(objects: &[&Object], name: &str) -> Option<NewSection> {
    let mut size = 0;
    for object in objects {
        for piece in object.pieces() {
            let output = object[piece.section].output;
            if output.section == name.as_bytes() && output.segment == MACHO_SEGMENT.as_bytes() {
                size += piece.size;
            }
        }
    }
    let flags = S_ATTR_NO_DEAD_STRIP;
    let section = NewSection {
        name: name.into(),
        flags,
        alignment: Alignment::BYTE,
        contents: Vec::new(),
        size,
        symbols: Vec::new(),
    };
    (size > 0).then_some(section)
}
