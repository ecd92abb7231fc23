//! `zig cc`. It knows nothing of probes and writes no map.
//!
//! The generated object defines each DTrace symbol as a stub, so zig links the user's own objects and the debug map
//! stays true. Last, the stubs' symbols are removed. zig drops the sections of pseudo probes, so the generated object
//! also makes room for those.

mod evidence;

use std::collections::BTreeMap;
use std::ffi::OsString;

use probelink::SiteKind;
use probelink::arch::{self, Flow, Mode, NamedThunks};
use probelink::comdat::Alignment;
use probelink::dtrace::Symbol;
use probelink::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS, MACHO_SEGMENT};
use probelink_formats::FormatError;
use probelink_formats::macho::{CODE_FLAGS, ImageEditor, MachO, NewSection, S_ATTR_NO_DEAD_STRIP};

use super::{Arguments, Evidence, Invocation, Job, Linker, Reservation, Run, Scratch, Session, Universe};
use crate::inputs::Unit;
use crate::macho::Contents;
use crate::zig::{Command, with_local_symbols};
use crate::{Error, LinkerCommand, Warning};

const STUB_SECTION: &str = "__probe_stubs";

pub(crate) struct Zig;

/// The objects with probes that zig may load. It says nothing of what it has loaded, so no guess could be corrected.
fn objects<'i, 'a>(universe: &Universe<'i, 'a>) -> Result<Vec<(&'i Unit<'a>, &'i Contents<'a>)>, Error> {
    let mut objects = Vec::new();
    for unit in universe.units.iter().filter(|unit| unit.has_probes() && !unit.is_bitcode()) {
        match unit.contents() {
            Ok(contents) => objects.push((unit, contents)),
            Err(error) if universe.direct.contains(unit) => return Err(error.into()),
            // Such a member gets no stubs. If zig loads it, its symbols stay undefined, which fails the link.
            Err(_) => {}
        }
    }
    Ok(objects)
}

fn stubs(objects: &[(&Unit, &Contents)], session: &Session) -> Option<NewSection> {
    let mut kinds = BTreeMap::new();
    for (_, Contents { object, .. }) in objects {
        kinds.extend(object.type_symbols().iter().map(|symbol| (symbol.as_str(), SiteKind::Probe)));
        kinds.extend(object.sites().iter().map(|site| (site.symbol.as_str(), site.symbol.kind())));
    }
    let handler = arch::for_cpu_type(session.cpu.family)?;
    let mut stubs = NamedThunks::default();
    for (name, kind) in kinds {
        stubs.add(name, handler, Mode::Main, Flow::Call, kind);
    }
    stubs.into_section(STUB_SECTION, CODE_FLAGS | S_ATTR_NO_DEAD_STRIP)
}

/// Room for all of one stream of pseudo probes, unless there is none.
fn room_for_stream(objects: &[(&Unit, &Contents)], name: &str) -> Option<NewSection> {
    let mut size = 0;
    for (_, Contents { object, .. }) in objects {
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

fn full_arguments(session: &Session, run: &Run) -> Vec<OsString> {
    let invocation = session.invocation;
    let mut flags = Vec::new();
    // zig takes a dylib's default install name from the path of the output.
    if (invocation.has("-shared") || invocation.has("-dynamiclib")) && !invocation.has("-install_name") {
        flags.extend(["-Xlinker".into(), "-install_name".into(), "-Xlinker".into(), invocation.output.clone().into()]);
    }
    // The generated object comes last, and must not be taken for a source.
    if invocation.has_sources {
        flags.extend(["-x".into(), "none".into()]);
    }
    session.arguments(run, flags)
}

impl Linker for Zig {
    fn parse(&self, arguments: &mut Arguments) -> Result<Invocation, Error> {
        let command = Command::parse(&arguments.words);
        let mut words = command.linker_words.clone();
        if let Some(arch) = command.arch() {
            words.extend(["-arch".into(), arch.into()]);
        }
        if let Some(root) = command.sysroot {
            words.extend(["-syslibroot".into(), root]);
        }
        let mut invocation = Invocation::parse(&mut Arguments { words, ..*arguments })?;
        invocation.makes_image &= command.links;
        invocation.has_sources = !command.sources.is_empty();
        invocation.map = None;
        invocation.dependency_info = None;
        // A later `-o` wins, so the user's can stay.
        invocation.words = arguments.words.iter().filter(|word| *word != "-Wl,-no_dtrace_dof").cloned().collect();
        Ok(invocation)
    }

    /// The objects serve only to be read. zig compiles each source again for the link, into its own cache, where the
    /// debug map can find it.
    fn compile(&self, job: &Job, scratch: &Scratch, universe: &mut Universe) -> Result<bool, Error> {
        let command = Command::parse(&job.arguments.words);
        for (index, source) in command.sources.into_iter().enumerate() {
            // Standard input can be read only once.
            if source.path == "-" {
                universe.has_blind_spot = true;
                continue;
            }
            let object = scratch.path(&format!("source{index}.o"));
            let mut arguments = command.compiler_words.clone();
            if let Some(language) = source.language {
                arguments.extend(["-x".into(), language]);
            }
            arguments.extend(["-c".into(), source.path, "-o".into(), object.clone().into()]);
            match job.host.run(LinkerCommand { is_quiet: true, ..job.command(arguments) }) {
                Err(Error::LinkerFailed(_)) => return Ok(false),
                result => result?,
            }
            universe.add_compiled(&object)?;
        }
        Ok(true)
    }

    fn extend(&self, reservation: &mut Reservation, session: &Session, universe: &Universe) -> Result<(), Error> {
        // zig merges every section of code into `__text`.
        reservation.thunk_flags = 0;
        let objects = objects(universe)?;
        reservation.extra.extend(stubs(&objects, session));
        reservation.extra.extend(room_for_stream(&objects, MACHO_RECORDS));
        reservation.extra.extend(room_for_stream(&objects, MACHO_DESCRIPTORS));
        Ok(())
    }

    fn arguments(&self, session: &Session, _universe: &Universe, run: &Run) -> Vec<OsString> {
        with_local_symbols(&full_arguments(session, run))
    }

    fn account<'i, 'a>(
        &self,
        session: &Session,
        universe: &mut Universe<'i, 'a>,
        run: &Run,
        image: &MachO,
        warnings: &mut Vec<Warning>,
    ) -> Result<Evidence<'i, 'a>, Error> {
        let _span = tracing::debug_span!("locate").entered();
        let units = objects(universe)?.into_iter().map(|(unit, _)| unit).collect();
        let stubs = run.reservation.extra.iter().find(|section| section.name == STUB_SECTION);
        let ledger = evidence::account(units, stubs, image, &session.invocation.output, warnings)?;
        // Symbols do not move code, so the addresses hold for the image that the user asked for.
        let arguments = full_arguments(session, run);
        if arguments != with_local_symbols(&arguments) {
            crate::scratch::remove(session.scratch.image());
            session.job.host.repeat(|| session.command(run, arguments.clone()))?;
        }
        Ok(Evidence::Complete(ledger))
    }

    fn tidy(&self, editor: &mut ImageEditor) -> Result<(), FormatError> {
        editor.drop_symbols(|symbol| symbol.section().is_some() && Symbol::is_dtrace(symbol.name()))
    }
}
