//! An image's bytes, and the parts of it that are parsed when they are first needed.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use object::{Object, ObjectSegment};
use probelink::Address;
use probelink_files::{Files, folder_of};
use probelink_formats::dxil::Container;
use probelink_formats::macho::{Cpu, MachO};
use probelink_formats::{FileKind, fat};

use crate::debug::find::{Search, files_in_dsym};
use crate::debug::{Source, SplitPlaces, is_pdb, shader};
use crate::error::{Cause, Fallible};
use crate::symbols::Symbols;
use crate::{OpenOptions, Symbol};

/// Owns the bytes that an open image borrows.
#[derive(Default)]
pub(crate) struct Store {
    pub files: Files,
    /// What had to be decompressed, relocated or put together.
    buffers: elsa::sync::FrozenVec<Vec<u8>>,
    texts: elsa::sync::FrozenVec<String>,
}

impl Store {
    pub fn keep<'a>(&'a self, bytes: Cow<'a, [u8]>) -> &'a [u8] {
        match bytes {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.buffers.push_get(bytes),
        }
    }

    pub fn keep_text(&self, text: String) -> &str {
        self.texts.push_get(text)
    }
}

struct DebugInfo<'a> {
    source: Box<dyn Source<'a> + 'a>,
    /// Why other files were not used.
    warnings: Vec<String>,
}

pub(crate) struct Loaded<'a> {
    pub store: &'a Store,
    pub path: PathBuf,
    pub options: OpenOptions,
    /// The slice, in a universal file.
    pub bytes: &'a [u8],
    /// None for a shader.
    pub file: Option<object::File<'a>>,
    pub macho: Option<MachO<'a>>,
    symbols: OnceLock<Symbols<'a>>,
    exported: OnceLock<Symbols<'a>>,
    debug: OnceLock<Fallible<DebugInfo<'a>>>,
}

/// `bytes` if they are thin, or else the slice for `cpu`, which may be left out if there is only one.
pub(crate) fn slice_for(bytes: &[u8], cpu: Option<Cpu>) -> Fallible<&[u8]> {
    if FileKind::of(bytes) != FileKind::Fat {
        return Ok(bytes);
    }
    let slices = fat::slices(bytes)?;
    let chosen = cpu.map_or(slices.first().copied().filter(|_| slices.len() == 1), |cpu| fat::choose(&slices, cpu));
    let names = || slices.iter().map(|slice| slice.cpu.to_string()).collect::<Vec<_>>().join(", ");
    chosen
        .map(|slice| slice.bytes)
        .ok_or_else(|| Cause(format!("a universal file of {}; choose one of them with --arch", names())))
}

fn is_stripped_elf(file: &object::File) -> bool {
    file.format() == object::BinaryFormat::Elf && file.symbol_table().is_none()
}

fn cpu_named(name: Option<&str>) -> Fallible<Option<Cpu>> {
    name.map(|name| Cpu::from_name(name).ok_or_else(|| Cause(format!("unknown architecture {name}")))).transpose()
}

impl<'a> Loaded<'a> {
    pub fn open(store: &'a Store, path: &Path, options: &OpenOptions) -> Result<Self, crate::Error> {
        let path = files_in_dsym(path).into_iter().next().unwrap_or_else(|| path.to_owned());
        let mut loaded = Self {
            store,
            options: options.clone(),
            bytes: store.files.map(&path)?,
            path,
            file: None,
            macho: None,
            symbols: OnceLock::new(),
            exported: OnceLock::new(),
            debug: OnceLock::new(),
        };
        loaded.parse().map_err(|cause| cause.of(&loaded.path))?;
        Ok(loaded)
    }

    fn parse(&mut self) -> Fallible<()> {
        if Container::is_one(self.bytes) || is_pdb(self.bytes) {
            shader::container_of(self.bytes, self.store)?;
            // Even its functions come from its bitcode, so a fault in that is one of the image.
            return self.debug().map(drop);
        }
        let wanted = cpu_named(self.options.arch.as_deref())?;
        if FileKind::of(self.bytes) == FileKind::Fat {
            let cpu = if wanted.is_some() { wanted } else { cpu_named(self.options.default_arch.as_deref())? };
            self.bytes = slice_for(self.bytes, cpu)?;
        }
        match FileKind::of(self.bytes) {
            FileKind::Archive | FileKind::Bitcode | FileKind::Other => {
                return Err(Cause::new("not a Mach-O, ELF, PE or XCOFF image, nor a shader"));
            }
            FileKind::MachO => self.macho = Some(MachO::parse(self.bytes)?),
            _ => {}
        }
        if let Some((found, wanted)) = self.macho.as_ref().map(MachO::cpu).zip(wanted)
            && !found.same_family(wanted)
        {
            return Err(Cause(format!("the image is for {found}, not {wanted}")));
        }
        self.file = Some(object::File::parse(self.bytes)?);
        Ok(())
    }

    /// The image's own, or those of its debug information if that has more.
    pub fn symbols(&self) -> &Symbols<'a> {
        self.symbols.get_or_init(|| {
            let own = self.file.as_ref().map_or_else(Symbols::default, Symbols::new);
            let is_whole =
                |file: &object::File| file.format() == object::BinaryFormat::Elf && file.symbol_table().is_some();
            // If the debug information is damaged, `warnings` says so.
            let others = if self.file.as_ref().is_some_and(is_whole) { None } else { self.debug().ok() };
            others.and_then(Source::symbols).filter(|others| others.count() > own.count()).unwrap_or(own)
        })
    }

    /// The symbol that names the outermost frame. In ELF it is one of the image's own, as for llvm-symbolizer: a debug
    /// file also has names with versions, and its DWARF has the rest.
    pub fn naming_symbol(&self, address: Address) -> Option<Symbol> {
        match &self.file {
            Some(file) if is_stripped_elf(file) => self.exported.get_or_init(|| Symbols::new(file)).at(address),
            _ => self.symbols().at(address),
        }
    }

    /// The address of the image's first byte.
    pub fn base(&self) -> Address {
        let Some(file) = &self.file else { return Address(0) };
        let header = file.segments().find(|segment| matches!(segment.file_range(), (0, 1..)));
        Address(
            header.filter(|_| self.macho.is_some()).map_or(file.relative_address_base(), |segment| segment.address()),
        )
    }

    pub fn split_places(&self) -> SplitPlaces {
        let package = self.options.dwp.clone().unwrap_or_else(|| self.path.with_added_extension("dwp"));
        SplitPlaces { package: Some(package), image_folder: folder_of(&self.path).to_owned() }
    }

    pub fn debug(&self) -> Fallible<&(dyn Source<'a> + 'a)> {
        let find = || {
            let mut search = Search { image: self, warnings: Vec::new() };
            Ok(DebugInfo { source: search.run()?, warnings: search.warnings })
        };
        self.debug.get_or_init(find).as_ref().map(|found| &*found.source).map_err(Clone::clone)
    }

    pub fn warnings(&self) -> Vec<String> {
        match self.debug.get() {
            Some(Ok(DebugInfo { source, warnings })) => [warnings.clone(), source.warnings()].concat(),
            Some(Err(cause)) => vec![format!("its debug information is not used: {}", cause.0)],
            None => Vec::new(),
        }
    }
}
