//! The whole link in one call.

use std::ffi::{CString, OsString, c_char, c_int, c_void};

use probelink_driver::{Backend, Dialect, Error, Link, LinkerCommand};
use probelink_files::path_of;

use crate::boundary::{Result, guard, list, read_sized, string};
use crate::error::{probelink_error, probelink_status};
use crate::options::{PROBELINK_WARN_HASH_CONFLICTS, probelink_options};
use crate::owned::c_text;

/// ld64.lld, for Mach-O.
pub const PROBELINK_DIALECT_LD64_LLD: u32 = 1;
/// Apple's ld64, and any other linker that takes its arguments and writes its map.
pub const PROBELINK_DIALECT_LD64: u32 = 2;
/// `zig cc`. The first argument is `cc` or `c++`.
pub const PROBELINK_DIALECT_ZIG: u32 = 3;
/// GNU ld, for ELF or MinGW, and any other linker that takes its arguments.
pub const PROBELINK_DIALECT_GNU: u32 = 4;
/// ld.lld, for ELF or MinGW.
pub const PROBELINK_DIALECT_LD_LLD: u32 = 5;
/// lld-link, for PE.
pub const PROBELINK_DIALECT_LLD_LINK: u32 = 6;
/// The linker of Xcode 15 and later.
pub const PROBELINK_DIALECT_LD_PRIME: u32 = 7;
/// GNU gold.
pub const PROBELINK_DIALECT_GOLD: u32 = 8;
/// mold.
pub const PROBELINK_DIALECT_MOLD: u32 = 9;
/// wild.
pub const PROBELINK_DIALECT_WILD: u32 = 10;

/// One run of the host's linker. It is the library's, and lasts until the callback returns.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct probelink_run {
    /// The arguments, without the linker's own name. A null pointer follows the last.
    pub arguments: *const *const c_char,
    /// How many there are.
    pub argument_count: usize,
    /// Whether to hide the linker's messages, since the user sees them from another run.
    pub is_quiet: bool,
    /// True at first. The callback clears it if its linker must not be called again.
    pub can_run_again: bool,
}

/// A link, and the linker that does it.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct probelink_linker {
    /// `sizeof(probelink_linker)`.
    pub size: usize,
    /// One of `PROBELINK_DIALECT_*`.
    pub dialect: u32,
    /// The linker's arguments, without its own name.
    pub arguments: *const *const c_char,
    /// How many there are.
    pub argument_count: usize,
    /// Runs the linker, and returns its exit code. It is mostly called once.
    pub run: Option<unsafe extern "C" fn(context: *mut c_void, run: *mut probelink_run) -> c_int>,
    /// Gives a variable that the linker reads, such as lld-link's `LIB`, or null. May be null, if it reads none.
    pub variable: Option<unsafe extern "C" fn(context: *mut c_void, name: *const c_char) -> *const c_char>,
    /// Passed to both callbacks.
    pub context: *mut c_void,
    /// A directory in which to write the exact pseudo-probe streams. May be null.
    pub profile_dir: *const c_char,
}

struct Callbacks {
    linker: probelink_linker,
    run: unsafe extern "C" fn(*mut c_void, *mut probelink_run) -> c_int,
    can_run_again: bool,
}

impl Backend for Callbacks {
    fn run(&mut self, command: &LinkerCommand) -> std::result::Result<(), Error> {
        let mut words = Vec::new();
        for word in command.arguments() {
            let with_nul = |_| Error::Unsupported(format!("the argument {word:?} holds a NUL"));
            words.push(CString::new(word.as_encoded_bytes()).map_err(with_nul)?);
        }
        let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
        let mut run = probelink_run {
            arguments: pointers.as_ptr(),
            argument_count: words.len(),
            is_quiet: command.is_quiet(),
            can_run_again: true,
        };
        // SAFETY: the caller gave this function with this context, and the words outlive the call.
        let code = unsafe { (self.run)(self.linker.context, &mut run) };
        self.can_run_again = run.can_run_again;
        if code == 0 { Ok(()) } else { Err(Error::linker_failed(code)) }
    }

    fn can_run_again(&mut self) -> bool {
        self.can_run_again
    }

    fn variable(&mut self, name: &str) -> Option<OsString> {
        // SAFETY: the caller gave this function with this context, and it returns null or a string.
        unsafe { optional_string(self.linker.variable?(self.linker.context, c_text(name).as_ptr())) }
    }
}

unsafe fn optional_string(pointer: *const c_char) -> Option<OsString> {
    // SAFETY: the caller vouches for a string that is not null.
    (!pointer.is_null()).then(|| path_of(unsafe { std::ffi::CStr::from_ptr(pointer) }.to_bytes()).into())
}

fn dialect(number: u32) -> Result<Dialect> {
    Ok(match number {
        PROBELINK_DIALECT_LD64_LLD => Dialect::Ld64Lld,
        PROBELINK_DIALECT_LD64 => Dialect::Ld64,
        PROBELINK_DIALECT_ZIG => Dialect::Zig,
        PROBELINK_DIALECT_GNU => Dialect::Gnu,
        PROBELINK_DIALECT_LD_LLD => Dialect::LdLld,
        PROBELINK_DIALECT_LLD_LINK => Dialect::LldLink,
        PROBELINK_DIALECT_LD_PRIME => Dialect::LdPrime,
        PROBELINK_DIALECT_GOLD => Dialect::Gold,
        PROBELINK_DIALECT_MOLD => Dialect::Mold,
        PROBELINK_DIALECT_WILD => Dialect::Wild,
        _ => return Err(probelink_error::argument(format_args!("`linker->dialect` is {number}, which is no dialect"))),
    })
}

unsafe fn describe(linker: &probelink_linker, options: &probelink_options) -> Result<Link> {
    let mut link = Link::default();
    link.dialect = Some(dialect(linker.dialect)?);
    link.options = options.for_pass();
    link.warn_hash_conflicts = options.has(PROBELINK_WARN_HASH_CONFLICTS);
    // SAFETY: the caller vouches for the list and the strings.
    unsafe {
        for &word in list(linker.arguments, linker.argument_count, "linker->arguments")? {
            link.arguments.push(path_of(string(word, "linker->arguments[]")?).into());
        }
        link.profile_dir = optional_string(linker.profile_dir).map(Into::into);
    }
    Ok(link)
}

/// Does a whole Mach-O, ELF or PE link, with working probes. On failure no new image is left behind.
///
/// It starts no process, installs no signal handler, reads no environment variable and prints nothing. It works in a
/// temporary directory beside the output, and on threads that have ended when it returns. Relative paths start at the
/// current directory, which must not change meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_link(
    linker: *const probelink_linker,
    options: *const probelink_options,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe {
        guard(error, || {
            let linker = read_sized(linker, "linker")?;
            let options = probelink_options::read(options)?;
            let run = linker.run.ok_or_else(|| probelink_error::argument("`linker->run` is null"))?;
            let outcome = describe(&linker, &options)?.run_with(&mut Callbacks { linker, run, can_run_again: true })?;
            for warning in outcome.diagnostics {
                options.report(warning.kind, warning);
            }
            Ok(())
        })
    }
}
