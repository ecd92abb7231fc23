//! Which kind of linker a link is for.

use std::ffi::OsString;
use std::path::Path;

use probelink_files::os;

use crate::arguments::{Arguments, Quoting};
use crate::error::Error;

/// A kind of linker: how it spells its arguments, and what it tells of its work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// ld64.lld.
    Ld64Lld,
    /// Apple's linker, and any other that takes its arguments.
    Ld64,
    /// `zig cc` and `zig c++`. The first argument is `cc` or `c++`.
    Zig,
    /// GNU ld, for ELF or MinGW, and any other linker that takes its arguments.
    Gnu,
    /// ld.lld, for ELF or MinGW. It takes no abbreviated options.
    LdLld,
    /// lld-link.
    LldLink,
}

fn is_darwin_flag(word: &str) -> bool {
    const FLAGS: [&str; 7] =
        ["-arch", "-platform_version", "-dylib", "-bundle", "-syslibroot", "-filelist", "-dead_strip"];
    FLAGS.contains(&word) || word.starts_with('-') && word.ends_with("_version_min")
}

fn is_windows_flag(word: &str) -> bool {
    const FLAGS: [&str; 6] = ["/out:", "-out:", "/entry:", "/subsystem:", "/machine:", "/libpath:"];
    FLAGS.iter().any(|flag| word.get(..flag.len()).is_some_and(|start| start.eq_ignore_ascii_case(flag)))
}

impl Dialect {
    fn of_name(linker: Option<&Path>, arguments: &[OsString]) -> Option<Self> {
        let name = match arguments {
            [flag, flavor, ..] if flag == "-flavor" => flavor.to_string_lossy().into_owned(),
            [first, ..] if first == "cc" || first == "c++" => return Some(Self::Zig),
            _ => os::program_name(linker?),
        };
        Some(match &*name {
            name if name.contains("ld64.lld") || name == "darwin" => Self::Ld64Lld,
            name if name.contains("lld-link") || name == "link" => Self::LldLink,
            name if name.contains("ld.lld") || name == "gnu" => Self::LdLld,
            "zig" => Self::Zig,
            _ => return None,
        })
    }

    /// What suits ld64 suits ld64.lld too, and what suits GNU ld mostly suits ld.lld.
    pub(crate) fn of_arguments(words: &[OsString]) -> Option<Self> {
        let texts = || words.iter().filter_map(|word| word.to_str());
        if texts().any(is_darwin_flag) {
            Some(Self::Ld64)
        } else if texts().any(is_windows_flag) {
            Some(Self::LldLink)
        } else {
            None
        }
    }

    fn quoting(self, given: &[OsString]) -> Quoting {
        let usual = match self {
            Self::LldLink | Self::Zig => Quoting::Windows,
            Self::LdLld if os::HAS_WINDOWS_QUOTING => Quoting::Windows,
            _ => Quoting::Gnu,
        };
        Quoting::asked_for(given).unwrap_or(usual)
    }

    fn reads_utf16(self) -> bool {
        matches!(self, Self::LldLink | Self::LdLld)
    }

    /// The dialect of a link, and its arguments with their response files expanded. Each depends on the other.
    pub(crate) fn read_arguments(
        known: Option<Self>,
        linker: Option<&Path>,
        given: &[OsString],
    ) -> Result<(Self, Arguments), Error> {
        let expand = |dialect: Self| Arguments::expand(given, dialect.quoting(given), dialect.reads_utf16());
        if let Some(dialect) = known.or(Self::of_name(linker, given)).or(Self::of_arguments(given)) {
            return Ok((dialect, expand(dialect)?));
        }
        let arguments = expand(Self::Gnu)?;
        Ok(match Self::of_arguments(&arguments.words).unwrap_or(Self::Gnu) {
            Self::LldLink => (Self::LldLink, expand(Self::LldLink)?),
            dialect => (dialect, arguments),
        })
    }
}
