//! Which linker a link is for.
//!
//! A linker is known by its name, if that tells. One with a name such as `ld` is asked for its version. An ELF image
//! has the last word, since a name can mislead: under `mold -run`, every `ld.gold` is mold.

use std::ffi::OsString;
use std::path::Path;

use probelink_files::{os, path_of};

use crate::command::arguments::Arguments;
use crate::command::elf_or_pe::CommandLine;
use crate::error::Error;
use crate::linkers::dialect::Dialect;
use crate::linkers::gnu_ld::GnuLd;
use crate::linkers::gold::Gold;
use crate::linkers::interface::{AnyLinker, ElfOrPeLinker, Evidence, Linker, MachOLinker};
use crate::linkers::ld_lld::LdLld;
use crate::linkers::ld_prime::LdPrime;
use crate::linkers::ld64::Ld64;
use crate::linkers::ld64_lld::Ld64Lld;
use crate::linkers::lld_link::LldLink;
use crate::linkers::mold::Mold;
use crate::linkers::unknown::Unknown;
use crate::linkers::wild::Wild;
use crate::linkers::zig::Zig;
use crate::run::runner::Runner;

/// The linkers that take the arguments of GNU ld. Others say that they are compatible with that one, so it comes last.
const LIKE_GNU_LD: [&dyn ElfOrPeLinker; 5] = [&LdLld, &Mold, &Wild, &Gold, &GnuLd];
/// Those that take the arguments of Microsoft's linker.
const LIKE_LINK_EXE: [&dyn ElfOrPeLinker; 1] = [&LldLink];
/// Those that take the arguments of ld64.
const LIKE_LD64: [&dyn MachOLinker; 3] = [&LdPrime, &Ld64, &Ld64Lld];

/// The syntax of a command line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Syntax {
    Gnu,
    Darwin,
    Windows,
}

impl Syntax {
    fn of(words: &[OsString]) -> Self {
        const DARWIN: [&str; 7] =
            ["-arch", "-platform_version", "-dylib", "-bundle", "-syslibroot", "-filelist", "-dead_strip"];
        const WINDOWS: [&str; 6] = ["/out:", "-out:", "/entry:", "/subsystem:", "/machine:", "/libpath:"];
        let is_darwin = |word: &str| DARWIN.contains(&word) || word.starts_with('-') && word.ends_with("_version_min");
        let is_windows = |word: &str| {
            WINDOWS.iter().any(|flag| word.get(..flag.len()).is_some_and(|start| start.eq_ignore_ascii_case(flag)))
        };
        let texts = || words.iter().filter_map(|word| word.to_str());
        if texts().any(is_darwin) {
            Self::Darwin
        } else if texts().any(is_windows) {
            Self::Windows
        } else {
            Self::Gnu
        }
    }

    fn linkers(self) -> Vec<AnyLinker> {
        match self {
            Self::Gnu => LIKE_GNU_LD.map(AnyLinker::ElfOrPe).to_vec(),
            Self::Windows => LIKE_LINK_EXE.map(AnyLinker::ElfOrPe).to_vec(),
            Self::Darwin => LIKE_LD64.map(AnyLinker::MachO).to_vec(),
        }
    }

    fn unknown_linker(self) -> AnyLinker {
        match self {
            Self::Gnu => AnyLinker::ElfOrPe(&Unknown::LikeGnuLd),
            Self::Windows => AnyLinker::ElfOrPe(&Unknown::LikeLinkExe),
            Self::Darwin => AnyLinker::MachO(&Unknown::LikeLd64),
        }
    }

    /// What a host's linker is taken for, since only a program can be asked for its version.
    fn usual_dialect(self) -> Dialect {
        match self {
            Self::Gnu => Dialect::Gnu,
            Self::Windows => Dialect::LldLink,
            Self::Darwin => Dialect::Ld64,
        }
    }
}

fn of_dialect(dialect: Dialect) -> AnyLinker {
    match dialect {
        Dialect::Ld64Lld => AnyLinker::MachO(&Ld64Lld),
        // On a Mac, what suits the newer linker suits ld64 too.
        Dialect::Ld64 if cfg!(target_vendor = "apple") => AnyLinker::MachO(&LdPrime),
        Dialect::Ld64 => AnyLinker::MachO(&Ld64),
        Dialect::LdPrime => AnyLinker::MachO(&LdPrime),
        Dialect::Zig => AnyLinker::ElfOrPe(&Zig),
        Dialect::Gnu => AnyLinker::ElfOrPe(&GnuLd),
        Dialect::Gold => AnyLinker::ElfOrPe(&Gold),
        Dialect::Mold => AnyLinker::ElfOrPe(&Mold),
        Dialect::Wild => AnyLinker::ElfOrPe(&Wild),
        Dialect::LdLld => AnyLinker::ElfOrPe(&LdLld),
        Dialect::LldLink => AnyLinker::ElfOrPe(&LldLink),
    }
}

/// The linker of a link, with the link's arguments as that linker reads them.
#[derive(Clone)]
pub(crate) struct Identity {
    pub linker: AnyLinker,
    pub arguments: Arguments,
    /// The name of the program's own file, or nothing.
    pub program: String,
}

/// Every linker that we know. zig is there for each of its formats.
pub(crate) fn all_linkers() -> Vec<AnyLinker> {
    let mut all = [Syntax::Darwin, Syntax::Windows, Syntax::Gnu].map(Syntax::linkers).concat();
    all.extend([AnyLinker::ElfOrPe(&Zig), AnyLinker::MachO(&Zig)]);
    all
}

/// The linker that one of `names` stands for. The first that tells counts.
fn by_name(names: &[String], given: &[OsString]) -> Option<AnyLinker> {
    // gcc links through this program, which runs the linker that gcc was asked for.
    if names[0] == "collect2" {
        return of_compiler_option(given).map(AnyLinker::ElfOrPe);
    }
    let all = all_linkers();
    let find = |is_it: &dyn Fn(&dyn Linker) -> bool| all.iter().copied().find(|linker| is_it(linker.common()));
    let chosen = find(&|linker| linker.is_chosen_by(&names[0], given));
    chosen.or_else(|| names.iter().find_map(|name| find(&|linker| linker.is_named(name))))
}

/// The linker of this syntax that the program says it is.
fn by_version(syntax: Syntax, arguments: &Arguments, runner: &mut Runner) -> Result<AnyLinker, Error> {
    let leading = &arguments.words[..arguments.style.leading_words];
    let mut asked_with = "";
    let mut printed = String::new();
    for linker in syntax.linkers() {
        let flag = linker.common().version_flag();
        if flag != asked_with {
            printed = runner.ask([leading, &[flag.into()]].concat())?;
            asked_with = flag;
        }
        if linker.common().has_version(&printed) {
            return Ok(linker);
        }
    }
    Ok(syntax.unknown_linker())
}

fn expand(given: &[OsString], linker: AnyLinker) -> Result<Arguments, Error> {
    Ok(Arguments::expand(given, linker.common().response_files(given))?)
}

/// The syntax of a link whose linker is not known, and its arguments. Each depends on the other.
fn read_without_linker(given: &[OsString]) -> Result<(Syntax, Arguments), Error> {
    let outer = Syntax::of(given);
    let arguments = expand(given, outer.unknown_linker())?;
    match Syntax::of(&arguments.words) {
        // A response file may be a pipe, so it is read again only if its quoting turns out to be another.
        Syntax::Windows if outer == Syntax::Gnu => {
            Ok((Syntax::Windows, expand(given, Syntax::Windows.unknown_linker())?))
        }
        inner => Ok((if outer == Syntax::Gnu { inner } else { outer }, arguments)),
    }
}

/// `program` is the linker's path or name, if it has one.
pub(crate) fn identify(
    dialect: Option<Dialect>,
    program: Option<&Path>,
    given: &[OsString],
    runner: &mut Runner,
) -> Result<Identity, Error> {
    let program = program.unwrap_or("".as_ref());
    // `ld` is often a link to the real linker. A name that is no path leads to no file, and stands for itself.
    let names = [program.canonicalize().as_deref().unwrap_or(program), program].map(os::program_name);
    let known = match (dialect, by_name(&names, given)) {
        // These two dialects stand for any linker of their syntax.
        (Some(Dialect::Gnu), Some(linker @ AnyLinker::ElfOrPe(_))) => Some(linker),
        (Some(Dialect::Gnu | Dialect::Ld64), None) if runner.is_child => None,
        (Some(dialect), _) => Some(of_dialect(dialect)),
        (None, named) => named,
    };
    let (linker, arguments) = match known {
        Some(linker) => (linker, expand(given, linker)?),
        None => {
            let (syntax, arguments) = read_without_linker(given)?;
            let syntax = if dialect == Some(Dialect::Ld64) { Syntax::Darwin } else { syntax };
            match runner.is_child {
                true => (by_version(syntax, &arguments, runner)?, arguments),
                false => (of_dialect(syntax.usual_dialect()), arguments),
            }
        }
    };
    let [program, _] = names;
    Ok(Identity { linker: Zig::for_target(linker, &arguments), arguments, program })
}

/// That of a script around `zig cc` that compiles for `target`.
pub(crate) fn zig_script(target: &str, given: &[OsString]) -> Result<Identity, Error> {
    let linker = AnyLinker::ElfOrPe(&Zig);
    let mut arguments = expand(given, linker)?;
    arguments.target_of_script = Some(target.to_owned());
    Ok(Identity { linker: Zig::for_target(linker, &arguments), arguments, program: String::new() })
}

/// What stands for the linker of a compiler that does not tell which it runs.
pub(crate) fn hidden_in_compiler() -> &'static dyn ElfOrPeLinker {
    &Unknown::LikeGnuLd
}

/// The linker for ELF that a compiler's `-fuse-ld=NAME` or `--ld-path=PATH` chooses, if we know it.
fn of_compiler_option(arguments: &[OsString]) -> Option<&'static dyn ElfOrPeLinker> {
    let operand = arguments.iter().rev().find_map(|word| {
        let word = word.as_encoded_bytes();
        word.strip_prefix(b"-fuse-ld=").or(word.strip_prefix(b"--ld-path="))
    });
    let name = format!("ld.{}", os::program_name(path_of(operand?)));
    LIKE_GNU_LD.into_iter().find(|linker| linker.is_named(&name))
}

/// The linker that a compiler for ELF is likely to run.
pub(crate) fn of_compiler(arguments: &[OsString]) -> &'static dyn ElfOrPeLinker {
    of_compiler_option(arguments).unwrap_or(&GnuLd)
}

/// The linker whose signature an ELF image has, if that is not `expected`.
///
/// A program that we do not know stays unknown, since it may not take the flags of a linker that it runs.
pub(crate) fn other_signer(
    image: &object::File,
    expected: &dyn ElfOrPeLinker,
    line: &CommandLine,
) -> Option<&'static dyn ElfOrPeLinker> {
    if expected.has_signed(image) || expected.offers(line) == Evidence::default() {
        return None;
    }
    LIKE_GNU_LD.into_iter().find(|linker| linker.has_signed(image))
}
