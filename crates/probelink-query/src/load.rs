//! The parts of an image that are parsed when they are first needed.

use std::ops::Deref;
use std::path::Path;
use std::sync::OnceLock;

use object::{Object, ObjectSegment};
use probelink::Address;

use crate::debug::search::Search;
use crate::debug::source::Source;
use crate::error::{Error, Fallible};
use crate::image_file::ImageFile;
use crate::model::Symbol;
use crate::options::OpenOptions;
use crate::store::Store;
use crate::symbols::Symbols;

struct DebugInfo<'a> {
    source: Box<dyn Source<'a> + 'a>,
    /// Why other files were not used.
    warnings: Vec<String>,
}

pub(crate) struct Loaded<'a> {
    image: ImageFile<'a>,
    symbols: OnceLock<Symbols<'a>>,
    /// Those that name frames, where they are not `symbols`.
    naming: OnceLock<Symbols<'a>>,
    symbol_warnings: OnceLock<Vec<String>>,
    debug: OnceLock<Fallible<DebugInfo<'a>>>,
}

fn is_stripped_elf(file: &object::File) -> bool {
    file.format() == object::BinaryFormat::Elf && file.symbol_table().is_none()
}

impl<'a> Deref for Loaded<'a> {
    type Target = ImageFile<'a>;

    fn deref(&self) -> &Self::Target {
        &self.image
    }
}

impl<'a> Loaded<'a> {
    pub fn open(store: &'a Store, path: &Path, options: &OpenOptions) -> Result<Self, Error> {
        let image = ImageFile::open(store, path, options)?;
        let loaded = Self {
            image,
            symbols: OnceLock::new(),
            naming: OnceLock::new(),
            symbol_warnings: OnceLock::new(),
            debug: OnceLock::new(),
        };
        // Even a shader's functions come from its bitcode, so a fault in that is one of the image.
        if loaded.file.is_none() {
            loaded.debug().map_err(|cause| cause.of(&loaded.path))?;
        }
        Ok(loaded)
    }

    /// The image's own, or those of its debug information if that has more.
    pub fn symbols(&self) -> &Symbols<'a> {
        self.symbols.get_or_init(|| {
            let own = self.file.as_ref().map_or_else(Symbols::default, Symbols::new);
            let is_whole =
                |file: &object::File| file.format() == object::BinaryFormat::Elf && file.symbol_table().is_some();
            // If the debug information is damaged, `warnings` says so.
            let others = if self.file.as_ref().is_some_and(is_whole) { None } else { self.debug().ok() };
            let best = others.and_then(Source::symbols).filter(|others| others.count() > own.count()).unwrap_or(own);
            match &self.file {
                Some(file) if best.count() == 0 && file.format() == object::BinaryFormat::Pe => self.last_resort(file),
                _ => best,
            }
        })
    }

    /// For a PE that has no symbol table, nor any symbols in its source of lines.
    fn last_resort(&self, file: &object::File<'a>) -> Symbols<'a> {
        let mut search = Search { image: self, warnings: Vec::new() };
        let found = search.symbols_of_pdb(file).transpose().unwrap_or_else(|| Ok(Symbols::of_exports(file)?));
        let mut warnings = search.warnings;
        let symbols = found.unwrap_or_else(|cause| {
            warnings.push(format!("its symbols are not used: {}", cause.0));
            Symbols::default()
        });
        self.symbol_warnings.get_or_init(|| warnings);
        symbols
    }

    /// The symbol that names the outermost frame. In ELF it is one of the image's own, as for llvm-symbolizer: a debug
    /// file also has names with versions, and its DWARF has the rest.
    pub fn naming_symbol(&self, address: Address) -> Option<Symbol> {
        match &self.file {
            Some(file) if is_stripped_elf(file) => self.naming.get_or_init(|| Symbols::new(file)).at(address),
            Some(file) if file.kind() == object::ObjectKind::Relocatable => {
                self.naming.get_or_init(|| Symbols::new(file).only_code()).at(address)
            }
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

    pub fn debug(&self) -> Fallible<&(dyn Source<'a> + 'a)> {
        let find = || {
            let mut search = Search { image: self, warnings: Vec::new() };
            Ok(DebugInfo { source: search.run()?, warnings: search.warnings })
        };
        self.debug.get_or_init(find).as_ref().map(|found| &*found.source).map_err(Clone::clone)
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = match self.debug.get() {
            Some(Ok(DebugInfo { source, warnings })) => [warnings.clone(), source.warnings()].concat(),
            Some(Err(cause)) => vec![format!("its debug information is not used: {}", cause.0)],
            None => Vec::new(),
        };
        warnings.extend(self.symbol_warnings.get().into_iter().flatten().cloned());
        warnings
    }
}
