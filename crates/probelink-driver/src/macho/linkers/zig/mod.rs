//! `zig cc`. It knows nothing of probes and writes no map.
//!
//! The generated object defines each DTrace symbol as a stub, so zig links the user's own objects and the debug map
//! stays true. The symbol table then proposes an address for each function, and a branch to the right stub at each of
//! its sites proves it. Last, the stubs' symbols are removed.

mod arguments;
mod find;

use std::collections::BTreeMap;
use std::ffi::OsString;

use arguments::{translate, with_local_symbols};
use foldhash::HashMap;
use probelink::arch::{self, Flow, Mode};
use probelink::comdat::Alignment;
use probelink::dtrace::Symbol;
use probelink::{Address, Offset, SiteKind};
use probelink_files::{At, Files};
use probelink_formats::FormatError;
use probelink_formats::macho::{CODE_FLAGS, Cpu, ImageEditor, MachO, NewSection, NewSymbol, S_ATTR_NO_DEAD_STRIP};

use super::{Arguments, Error, Inputs, Invocation, Linker, Located, Reservation, Runner, Session, SiteCheck};

const STUB_SECTION: &str = "__probe_stubs";
/// Past this, zig sends arm64 calls through islands, and a site no longer names its stub.
const BRANCH_RANGE: u64 = 128 << 20;

pub(crate) struct Zig;

/// The address of each stub, given that of the first.
fn stubs(reservation: &Reservation, start: Address) -> HashMap<&[u8], Address> {
    let symbols = reservation.symbols.iter().flat_map(|section| &section.symbols);
    symbols.map(|symbol| (&symbol.name[..], start + symbol.offset)).collect()
}

fn full_command(session: &Session, reservation: &Reservation) -> Vec<OsString> {
    let invocation = &session.invocation;
    // zig takes a dylib's default install name from the path of the output.
    let needs_name = (invocation.has("-shared") || invocation.has("-dynamiclib")) && !invocation.has("-install_name");
    let name = ["-Xlinker".into(), "-install_name".into(), "-Xlinker".into(), invocation.output.clone().into()];
    session.words(reservation, name.into_iter().filter(|_| needs_name))
}

impl Linker for Zig {
    fn parse(&self, arguments: &mut Arguments) -> Result<Invocation, Error> {
        let words = &arguments.words;
        let mut invocation = Invocation::parse(&mut Arguments { words: translate(words), ..*arguments })?;
        let other_system = |pair: &[OsString]| {
            pair[0] == "-target"
                && !["macos", "darwin", "ios", "native"].iter().any(|os| pair[1].to_string_lossy().contains(os))
        };
        invocation.makes_image &=
            words.first().is_some_and(|first| first == "cc" || first == "c++") && !words.windows(2).any(other_system);
        (invocation.map, invocation.dependency_info) = (None, None);
        // A later `-o` wins, so the user's can stay.
        invocation.words = words.iter().filter(|word| *word != "-Wl,-no_dtrace_dof").cloned().collect();
        Ok(invocation)
    }

    fn extend(&self, reservation: &mut Reservation, inputs: &Inputs, cpu: Cpu) {
        // zig merges every section of code into `__text`.
        reservation.thunk_flags = 0;
        inputs.read(|probes| probes.dtrace);
        let mut kinds = BTreeMap::new();
        for unit in
            inputs.units.iter().filter(|unit| unit.probes().dtrace && unit.cpu.is_some_and(|own| own.same_family(cpu)))
        {
            let Ok(object) = unit.object() else { continue };
            kinds.extend(object.type_symbols().iter().map(|symbol| (symbol.as_str(), SiteKind::Probe)));
            kinds.extend(object.sites().iter().map(|site| (site.symbol.as_str(), site.symbol.kind())));
        }
        let Some(handler) = arch::for_cpu_type(cpu.family).filter(|_| !kinds.is_empty()) else { return };
        let (mut contents, mut symbols) = (Vec::new(), Vec::new());
        for (name, kind) in kinds {
            symbols.push(NewSymbol { name: name.into(), offset: Offset(contents.len() as u64), thumb: false });
            contents.extend(handler.thunk(Mode::Main, Flow::Call, kind).code);
        }
        let (flags, alignment) = (CODE_FLAGS | S_ATTR_NO_DEAD_STRIP, Alignment::from_bytes(4).unwrap_or_default());
        reservation.symbols = Some(NewSection {
            name: STUB_SECTION.to_owned(),
            flags,
            alignment,
            size: contents.len() as u64,
            contents,
            symbols,
        });
    }

    fn command(&self, session: &Session, _inputs: &Inputs, reservation: &Reservation) -> Vec<OsString> {
        with_local_symbols(&full_command(session, reservation))
    }

    fn locate(
        &self,
        session: &Session,
        inputs: &mut Inputs,
        reservation: &Reservation,
        runner: &mut Runner,
    ) -> Result<Located, Error> {
        let files = Files::default();
        let image = MachO::parse(files.map(session.scratch.image())?).at(&session.invocation.output)?;
        if session.job.link.profile_dir.is_some() && inputs.units.iter().any(|unit| unit.probes().pseudo) {
            return Err(Error::Unsupported(
                "--profile-dir needs a linker that says which weak copies won, and zig does not".into(),
            ));
        }
        if session.cpu.family == Cpu::ARM64
            && image.sections().iter().filter(|s| s.is_code()).map(|s| s.size).sum::<u64>() >= BRANCH_RANGE
        {
            return Err(Error::Unsupported(
                "with zig, the code of an arm64 image with probes must be under 128 MiB".into(),
            ));
        }
        let mut located = Located::default();
        if let Some(first) = reservation.symbols.as_ref().and_then(|section| section.symbols.first()) {
            let symbol = image.symbols().find(|symbol| symbol.section().is_some() && symbol.name() == first.name);
            let missing = || {
                Error::Unsupported("zig left out the symbols that locate the probes; strip the image afterwards".into())
            };
            located.extra_section = symbol.ok_or_else(missing)?.address;
            let is_site = self.site_check(&image, reservation, &located);
            let found = find::find_functions(&image, inputs, &is_site, &mut located);
            let all = find::count_branches(&image, &stubs(reservation, located.extra_section).into_values().collect());
            if all > found {
                let (output, lost) = (session.invocation.output.display(), all - found);
                located.warnings.push(format!(
                    "{output}: {lost} of {all} sites cannot be traced, since zig does not list the functions around them"
                ));
            }
        }
        // Symbols do not move code, so the addresses hold for the image that the user asked for.
        let words = full_command(session, reservation);
        if words != with_local_symbols(&words) {
            runner.repeat(&words)?;
        }
        Ok(located)
    }

    fn names_winners(&self) -> bool {
        false
    }

    fn site_check<'i>(&self, image: &'i MachO, reservation: &'i Reservation, located: &Located) -> SiteCheck<'i> {
        let stubs = stubs(reservation, located.extra_section);
        Box::new(move |object, site, function| {
            let (address, stub) = (function + site.branch.start, stubs.get(site.symbol.as_str().as_bytes()));
            let branch = object
                .handler()
                .zip(stub)
                .and_then(|(handler, &stub)| handler.redirect(&site.branch, address, stub).ok());
            branch.zip(image.code_at(address)).is_some_and(|(branch, (_, code))| code.starts_with(&branch))
        })
    }

    fn tidy(&self, editor: &mut ImageEditor) -> Result<(), FormatError> {
        editor.drop_symbols(|symbol| symbol.section().is_some() && Symbol::is_dtrace(symbol.name()))
    }
}
