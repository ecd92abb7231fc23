//! `zig cc`. It knows nothing of probes and writes no map.
//!
//! The generated object defines each DTrace symbol as a stub, so zig links the user's own objects and the debug map
//! stays true. The symbol table then proposes an address for each function, and a branch to the right stub at each of
//! its sites proves it. Last, the stubs' symbols are removed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use foldhash::HashMap;
use probelink::arch::{self, Flow, Mode};
use probelink::comdat::Alignment;
use probelink::dtrace::Symbol;
use probelink::{Address, Offset, SiteKind};
use probelink_files::{At, Files, path_of};
use probelink_formats::FormatError;
use probelink_formats::macho::{CODE_FLAGS, Cpu, ImageEditor, MachO, NewSection, NewSymbol, S_ATTR_NO_DEAD_STRIP};

use super::{Arguments, Error, Inputs, Invocation, Linker, Located, Reservation, Runner, Session, SiteCheck};
use crate::macho::locate::{Found, sites_by_piece};

const STUB_SECTION: &str = "__probe_stubs";
/// Past this, zig sends arm64 calls through islands, and a site no longer names its stub.
const BRANCH_RANGE: u64 = 128 << 20;
/// Flags of the compiler driver that take an operand and say nothing of inputs.
const SKIPPED: &str = "-I -D -U -x -isystem -iquote -idirafter -include -MF -MT -MQ -Xclang -mllvm -z -T";

pub(crate) struct Zig;

/// The arguments as ld64 would get them, as far as inputs go.
fn translate(words: &[OsString]) -> Vec<OsString> {
    let (mut translated, mut words) = (Vec::new(), words.iter().skip(1));
    let arch = |triple: &[u8]| {
        [
            "-arch".into(),
            String::from_utf8_lossy(triple).split('-').next().unwrap_or_default().replace("aarch64", "arm64").into(),
        ]
    };
    while let Some(word) = words.next() {
        match word.as_bytes() {
            b"-target" => translated.extend(words.next().into_iter().flat_map(|triple| arch(triple.as_bytes()))),
            b"-Xlinker" => translated.extend(words.next().cloned()),
            b"--sysroot" | b"-isysroot" => translated.push("-syslibroot".into()),
            b"-c" | b"-E" | b"-S" => translated.push("-r".into()),
            bytes if let Some(triple) = bytes.strip_prefix(b"--target=") => translated.extend(arch(triple)),
            bytes if let Some(root) = bytes.strip_prefix(b"--sysroot=") => {
                translated.extend(["-syslibroot".into(), path_of(root).into()])
            }
            bytes if let Some(list) = bytes.strip_prefix(b"-Wl,") => {
                translated.extend(list.split(|&byte| byte == b',').map(|part| path_of(part).into()))
            }
            [b'-', b'o', path @ ..] if !path.is_empty() => translated.extend(["-o".into(), path_of(path).into()]),
            _ if SKIPPED.split(' ').any(|flag| word == flag) => _ = words.next(),
            _ => translated.push(word.clone()),
        }
    }
    translated
}

/// The arguments without any `-x` for the linker, which hides the symbols of static and hidden functions.
fn with_local_symbols(words: &[OsString]) -> Vec<OsString> {
    let mut kept: Vec<OsString> = Vec::new();
    for word in words {
        if let Some(list) = word.as_bytes().strip_prefix(b"-Wl,") {
            let parts: Vec<&[u8]> =
                list.split(|&byte| byte == b',').filter(|part| !matches!(*part, b"-x" | b"--discard-all")).collect();
            kept.extend((!parts.is_empty()).then(|| path_of(&[b"-Wl,", &parts.join(&b',')[..]].concat()).into()));
        } else if !(word == "-x" && kept.pop_if(|last| last == "-Xlinker").is_some()) {
            kept.push(word.clone());
        }
    }
    kept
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

    fn extra_section(&self, inputs: &Inputs, cpu: Cpu) -> Result<Option<NewSection>, Error> {
        let mut kinds = BTreeMap::new();
        for unit in
            inputs.units.iter().filter(|unit| unit.probes().dtrace && unit.cpu.is_some_and(|own| own.same_family(cpu)))
        {
            let Ok(object) = unit.object() else { continue };
            kinds.extend(object.type_symbols().iter().map(|symbol| (symbol.as_str(), SiteKind::Probe)));
            kinds.extend(object.sites().iter().map(|site| (site.symbol.as_str(), site.symbol.kind())));
        }
        let Some(handler) = arch::for_cpu_type(cpu.family).filter(|_| !kinds.is_empty()) else { return Ok(None) };
        let (mut contents, mut symbols) = (Vec::new(), Vec::new());
        for (name, kind) in kinds {
            symbols.push(NewSymbol { name: name.into(), offset: Offset(contents.len() as u64), thumb: false });
            contents.extend(handler.thunk(Mode::Main, Flow::Call, kind).code);
        }
        let (flags, alignment) = (CODE_FLAGS | S_ATTR_NO_DEAD_STRIP, Alignment::from_bytes(4).unwrap_or_default());
        Ok(Some(NewSection {
            name: STUB_SECTION.to_owned(),
            flags,
            alignment,
            size: contents.len() as u64,
            contents,
            symbols,
        }))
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
        let located = find_functions(&image, inputs, &self.site_check(&image, reservation))?;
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

    fn site_check<'i>(&self, image: &'i MachO, reservation: &'i Reservation) -> SiteCheck<'i> {
        let start = image
            .sections()
            .iter()
            .find(|section| section.name == STUB_SECTION.as_bytes())
            .map(|section| section.address);
        let symbols = reservation.symbols.iter().flat_map(|section| &section.symbols);
        let stubs: HashMap<&[u8], Address> =
            symbols.filter_map(|symbol| Some((&symbol.name[..], start? + symbol.offset))).collect();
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

fn find_functions(image: &MachO, inputs: &Inputs, is_site: &SiteCheck) -> Result<Located, Error> {
    let mut located = Located::default();
    let mut objects = Vec::new();
    for (index, unit) in inputs.units.iter().enumerate() {
        // An unreadable member has no stubs, so zig would have failed had it loaded that one.
        if let Some(object) = (unit.probes().dtrace && unit.cpu.is_some_and(|cpu| cpu.same_family(image.cpu())))
            .then(|| unit.object().ok())
            .flatten()
        {
            located.units.push(index);
            objects.push(object);
        }
    }
    let sites = sites_by_piece(&objects);
    let mut candidates: HashMap<&[u8], Vec<_>> = HashMap::default();
    for (id, object) in (0..).map(probelink::ObjectId).zip(&objects) {
        for definition in object.definitions() {
            let Some(own) = sites.get(&id.piece(definition.piece)) else { continue };
            if definition.name == own[0].function && matches!(definition.name.first(), Some(b'l' | b'L')) {
                let name = definition.name.escape_ascii();
                located.warnings.push(format!(
                    "{}: zig does not list the private function {name}, so its probes cannot be traced",
                    object.name()
                ));
            }
            candidates.entry(definition.name).or_default().push((id.piece(definition.piece), own));
        }
    }
    // Last come the copies with most sites, since one with only some of them fits too, and among those the earliest.
    candidates
        .values_mut()
        .for_each(|copies| copies.sort_by_key(|(piece, own)| (own.len(), std::cmp::Reverse(*piece))));

    let mut symbols: Vec<_> = image.symbols().filter(|symbol| symbol.section().is_some()).collect();
    symbols.sort_by_key(|symbol| symbol.address);
    let mut aliases = symbols.chunk_by(|a, b| a.address == b.address).peekable();
    while let Some(names) = aliases.next() {
        let address = names[0].address;
        let room = aliases.peek().map_or(u64::MAX, |next| next[0].address.0 - address.0);
        let found = names.iter().find_map(|symbol| {
            let copies = candidates.get_mut(symbol.name())?;
            let at = copies.iter().rposition(|(piece, own)| {
                own.iter().all(|site| site.branch.start.0 < room && is_site(objects[piece.object.0], site, address))
            })?;
            Some(copies.remove(at).0)
        });
        located.found.extend(found.map(|piece| Found {
            piece,
            address,
            size: objects[piece.object.0][piece.piece].size,
        }));
    }
    Ok(located)
}
