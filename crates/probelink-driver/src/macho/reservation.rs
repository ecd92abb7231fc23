//! What a run of the linker is prepared for, and the generated object that makes it leave space for thunks and DOFs.
//!
//! The object's sections are of the regular type, since ld64 refuses an input of type `S_DTRACE_DOF`. The DOF sections
//! land back to back and serve as one pool, so only their number and their total size must be enough.

use std::path::PathBuf;

use probelink::comdat::Alignment;
use probelink::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS, MACHO_SEGMENT};
use probelink::{GeneratedKind, GeneratedSection};
use probelink_files::At;
use probelink_formats::macho::{Cpu, NewSection, S_ATTR_NO_DEAD_STRIP, generate_object_in};

use crate::error::Error;
use crate::inputs::store::{InputObject, ObjectList};
use crate::macho::lto::LtoOutput;
use crate::output::scratch::Scratch;

const OBJECT_NAME: &str = "reservation.o";
/// Mach-O numbers sections in one byte, and the program needs some too.
pub(super) const MAX_SECTIONS: usize = 200;
/// The first section for the DOFs of bitcode.
pub(super) const LTO_DOF_SECTION: &str = "__dof.lto";
/// How the names of the sections start that are reserved only for their headers.
pub(super) const SPARE_SECTION: &str = "__dof.spare";

/// Patched sites all look alike, so this is what makes the image's UUID depend on its probes.
pub(super) type Digest = [u8; 16];

#[derive(Debug, Clone)]
pub(crate) struct ReservedSection {
    pub name: String,
    pub size: u64,
    pub holds_thunks: bool,
}

impl ReservedSection {
    pub fn for_section(section: &GeneratedSection) -> Self {
        Self { name: section.name.clone(), size: section.size, holds_thunks: section.kind == GeneratedKind::Thunks }
    }

    /// A linker that makes DOFs itself would join ours with its own, if they had the same names.
    pub fn with_name_of_its_own(self) -> Self {
        Self { name: self.name.replacen("__dof_", "__dof-", 1), ..self }
    }
}

#[derive(Clone)]
pub(crate) struct Reservation<'a> {
    /// The objects with probes that the linker is expected to load.
    pub expected: ObjectList<'a>,
    pub sections: Vec<ReservedSection>,
    /// False once the sizes come from a plan.
    pub is_estimate: bool,
    /// Whether the sections start small, and grow while the linker waits at the [pipe](crate::macho::lto_pipe).
    pub grows_after_lto: bool,
    /// Set if some bitcode has probes.
    pub lto: Option<LtoOutput>,
    /// Whether the image is likely to be changed afterwards. If not, the run must give the linker's own bytes.
    pub will_edit: bool,
    /// Whether the linker makes DOFs itself. Ours then have space only if the linker's are known to be wrong.
    pub linker_makes_dofs: bool,
    /// Whether the linker is told not to merge identical functions.
    pub keeps_functions_apart: bool,
    /// What a linker that knows nothing of probes [needs besides](crate::macho::stubs).
    pub extra_sections: Vec<NewSection>,
    /// The attributes with which the linker sees the section for thunks.
    pub thunk_flags: u32,
    pub digest: Digest,
    pub cpu: Cpu,
    /// The load command that names the platform, or nothing.
    pub platform: Vec<u8>,
}

impl Reservation<'_> {
    /// The reservation for a run that follows this one, with exactly the `needed` sections.
    pub fn exactly(&self, needed: &[GeneratedSection]) -> Result<Self, Error> {
        let rename =
            |section: ReservedSection| if self.linker_makes_dofs { section.with_name_of_its_own() } else { section };
        Ok(Self {
            sections: needed.iter().map(ReservedSection::for_section).map(rename).collect(),
            is_estimate: false,
            grows_after_lto: false,
            lto: self.lto.as_ref().map(LtoOutput::for_next_run).transpose()?,
            will_edit: true,
            ..self.clone()
        })
    }

    /// The same for a run in which the linker merges no functions.
    pub fn keeping_functions_apart(&self) -> Result<Self, Error> {
        let lto = self.lto.as_ref().map(LtoOutput::for_next_run).transpose()?;
        Ok(Self { keeps_functions_apart: true, lto, ..self.clone() })
    }

    /// The same for a link that has turned out to load no probes.
    pub fn nothing(&self) -> Self {
        Self { sections: Vec::new(), is_estimate: false, will_edit: false, ..self.clone() }
    }

    /// Whether a run that has loaded `object` can be used. Sites in bitcode are measured in LTO's objects.
    pub fn is_prepared_for(&self, object: &InputObject) -> bool {
        if object.is_bitcode() {
            self.lto.is_some()
        } else {
            !object.summary.has_dtrace || self.linker_makes_dofs || self.expected.contains(object)
        }
    }

    /// Gives the path of the generated object, unless there is nothing to reserve.
    pub fn write_object(&self, scratch: &Scratch) -> Result<Option<PathBuf>, Error> {
        let count = self.sections.len();
        if count > MAX_SECTIONS {
            return Err(Error::Unsupported(format!(
                "the probes need {count} sections, and the limit is {MAX_SECTIONS}"
            )));
        }
        let mut sections = self.extra_sections.clone();
        sections.extend(self.sections.iter().map(|section| self.new_section(section)));
        if sections.is_empty() {
            return Ok(None);
        }
        let segment_of = |section: &NewSection| match &*section.name {
            MACHO_RECORDS | MACHO_DESCRIPTORS => MACHO_SEGMENT,
            _ => "__TEXT",
        };
        let object = generate_object_in(self.cpu, &self.platform, &sections, segment_of).at(OBJECT_NAME.as_ref())?;
        Ok(Some(scratch.write(OBJECT_NAME, &object)?))
    }

    fn new_section(&self, section: &ReservedSection) -> NewSection {
        const THUNK_ALIGNMENT: Alignment = Alignment::from_bytes(16).unwrap();
        let (flags, alignment) =
            if section.holds_thunks { (self.thunk_flags, THUNK_ALIGNMENT) } else { (0, Alignment::BYTE) };
        NewSection {
            name: section.name.clone(),
            flags: flags | S_ATTR_NO_DEAD_STRIP,
            alignment,
            contents: self.digest.to_vec(),
            size: section.size,
            symbols: Vec::new(),
        }
    }
}
