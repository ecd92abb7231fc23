//! The built-in object readers.

mod coff;
mod elf;
mod fault;
pub(crate) mod macho;
mod probes;
pub mod section_names;

use fault::Fault;
use memchr::memmem;
use probelink_comdat::Rules;
use probelink_dtrace::{SYMBOL_PREFIX, Symbol};
use probelink_formats::bitcode::{self, Spelling};
use probelink_formats::macho::MachO;
use probelink_formats::{FileKind, FormatError};
pub use probes::Probes;

use crate::arch::ArchHandler;
use crate::error::Error;
use crate::object::Object;

impl Probes {
    /// Looks at section names and the string table, and no further. Bitcode is searched for the names that it needs.
    /// A file that is no object has none.
    pub fn of(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        let look = || -> Result<Self, FormatError> {
            Ok(match FileKind::of(bytes) {
                FileKind::MachO => macho::probes(&MachO::parse(bytes)?),
                FileKind::Elf => Self { dtrace: false, pseudo: elf::has_probes(bytes)? },
                FileKind::Coff | FileKind::CoffBig => Self { dtrace: false, pseudo: coff::has_probes(bytes)? },
                FileKind::Bitcode => Self {
                    dtrace: bitcode_names_dtrace(bytes),
                    pseudo: memmem::find(bytes, b"llvm.pseudoprobe").is_some(),
                },
                _ => Self::default(),
            })
        };
        look().map_err(|cause| Error::format(name, cause))
    }

    /// Whether it has either kind.
    pub fn any(self) -> bool {
        self.dtrace || self.pseudo
    }
}

/// Whether the symbol table of bitcode, or its inline assembly, names a DTrace symbol.
fn bitcode_names_dtrace(bytes: &[u8]) -> bool {
    // Bitcode spells symbols as C does, with one underscore less.
    let prefix = &SYMBOL_PREFIX[1..];
    let is_whole_name = |at: usize| Symbol::is_dtrace(&[b"_", &bytes[at..bytes.len().min(at + 32)]].concat());
    memmem::find_iter(bytes, prefix).any(is_whole_name) || bitcode::mentions(bytes, SYMBOL_PREFIX, Spelling::Assembly)
}

/// Reads Mach-O, ELF and COFF objects. Objects are independent, so a host can read them on any number of threads.
#[derive(Clone, Copy, Default)]
pub struct Reader<'a> {
    handler: Option<&'a dyn ArchHandler>,
    rules: Rules,
}

impl<'a> Reader<'a> {
    /// A reader with the built-in handlers and the standard rules.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses `handler` for the sites of Mach-O objects, whatever their CPU type.
    pub fn with_handler(self, handler: &'a dyn ArchHandler) -> Self {
        Self { handler: Some(handler), ..self }
    }

    /// Reads COFF objects under `rules`, which must also be those of the [`Pass`](crate::Pass).
    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Reads a whole object, for a host that lets the pass select and lay out. Messages call it `name`.
    pub fn read(&self, name: &str, bytes: &'a [u8]) -> Result<Object<'a>, Error> {
        let _span = tracing::trace_span!("read", name).entered();
        let object = match FileKind::of(bytes) {
            FileKind::MachO => macho::read(name, bytes, self.handler),
            FileKind::Elf => elf::read(name, bytes),
            FileKind::Coff | FileKind::CoffBig => coff::read(name, bytes, self.rules),
            FileKind::Bitcode => Err(FormatError::new("LLVM bitcode has no machine code until it is linked").into()),
            _ => Err(FormatError::new("not a Mach-O, ELF or COFF object").into()),
        };
        object.map_err(|fault| match fault {
            Fault::Format(cause) => Error::format(name, cause),
            Fault::Located(error) => error,
        })
    }

    /// Like [`read`](Self::read), for a host that does its own layout: an object without probes costs almost nothing.
    pub fn scan(&self, name: &str, bytes: &'a [u8]) -> Result<Option<Object<'a>>, Error> {
        Probes::of(name, bytes)?.any().then(|| self.read(name, bytes)).transpose()
    }
}
