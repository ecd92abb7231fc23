//! An open image, and all that can be asked of it.

use object::{Architecture, BinaryFormat, Object};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use indexmap::IndexMap;
use probelink::{Address, Offset};

use crate::address::{self, AddressError, AddressSpec};
use crate::check::{self, CheckOptions, Report};
use crate::demangle::undecorate;
use crate::dtrace::{self, DtraceSite};
use crate::error::{Cause, Error, Fallible};
use crate::load::Loaded;
use crate::model::{Compilation, FileId, Frame, Local, Location, Row, SourceFile, Symbol, Unit};
use crate::notes;
use crate::options::OpenOptions;
use crate::pseudo::{self, PseudoProbes};
use crate::store::Store;

self_cell::self_cell!(
    struct Cell {
        owner: Store,
        #[not_covariant]
        dependent: Loaded,
    }
);

const EVERYWHERE: Range<Address> = Address(0)..Address(u64::MAX);

/// A Mach-O, ELF, PE or XCOFF image, or a DXIL shader. Each part of it is parsed when it is first needed, and only once.
pub struct Image {
    path: PathBuf,
    cell: Cell,
    files: OnceLock<Fallible<Vec<SourceFile>>>,
    dtrace: OnceLock<Fallible<Vec<DtraceSite>>>,
    pseudo: OnceLock<Fallible<PseudoProbes>>,
}

impl std::fmt::Debug for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Image").field(&self.path).finish()
    }
}

impl Image {
    /// Opens an image, a dSYM, a file of debug information, a shader or a shader's PDB.
    pub fn open(path: &Path, options: &OpenOptions) -> Result<Self, Error> {
        tracing::debug!(path = %path.display(), "opening image");
        let cell = Cell::try_new(Store::default(), |store| Loaded::open(store, path, options))?;
        Ok(Self {
            path: path.to_owned(),
            cell,
            files: OnceLock::new(),
            dtrace: OnceLock::new(),
            pseudo: OnceLock::new(),
        })
    }

    pub(crate) fn ask<T>(&self, query: impl for<'a> FnOnce(&Loaded<'a>) -> Fallible<T>) -> Result<T, Error> {
        self.cell.with_dependent(|_, loaded| query(loaded)).map_err(|cause| cause.of(&self.path))
    }

    fn cached<'s, T>(
        &self,
        cache: &'s OnceLock<Fallible<T>>,
        make: impl for<'a> FnOnce(&Loaded<'a>) -> Fallible<T>,
    ) -> Result<&'s T, Error> {
        let made = cache.get_or_init(|| self.cell.with_dependent(|_, loaded| make(loaded)));
        made.as_ref().map_err(|cause| cause.clone().of(&self.path))
    }

    /// What queries so far have had to pass over: a file of debug information that is missing or of another build, or
    /// pseudo probes that cannot be placed.
    pub fn warnings(&self) -> Vec<String> {
        let mut causes = self.cell.with_dependent(|_, loaded| loaded.warnings());
        if let Some(Ok(probes)) = self.pseudo.get() {
            causes.extend(probes.warnings());
        }
        causes.iter().map(|cause| format!("{}: {cause}", self.path.display())).collect()
    }

    /// The virtual address that `spec` means.
    pub fn resolve(&self, spec: &AddressSpec) -> Result<Address, AddressError> {
        self.cell.with_dependent(|_, loaded| address::resolve(loaded.file.as_ref(), || loaded.base(), spec))
    }

    /// The symbol that covers `address`.
    pub fn symbol(&self, address: Address) -> Option<Symbol> {
        self.cell.with_dependent(|_, loaded| loaded.symbols().at(address))
    }

    /// `name` without the marks of its calling convention, which only i386 Windows has. It may still be mangled.
    pub fn undecorate<'n>(&self, name: &'n str) -> &'n str {
        let decorates = |file: &object::File| {
            file.architecture() == Architecture::I386 && matches!(file.format(), BinaryFormat::Pe | BinaryFormat::Coff)
        };
        if self.cell.with_dependent(|_, loaded| loaded.file.as_ref().is_some_and(decorates)) {
            undecorate(name)
        } else {
            name
        }
    }

    /// The functions in the symbol table, by address.
    pub fn functions(&self) -> Vec<Symbol> {
        self.cell.with_dependent(|_, loaded| loaded.symbols().functions())
    }

    /// The symbols of this name. Static ones may share it.
    pub fn symbols_named(&self, name: &str) -> Vec<Symbol> {
        self.cell.with_dependent(|_, loaded| loaded.symbols().named(name))
    }

    /// The variables of the innermost function at `address`, with those of what it has inlined. Only DWARF has them.
    pub fn locals(&self, address: Address) -> Result<Vec<Local>, Error> {
        self.ask(|loaded| loaded.debug()?.locals(address))
    }

    /// How a shader was compiled, if its debug information says.
    pub fn compilation(&self) -> Result<Option<Compilation>, Error> {
        self.ask(|loaded| Ok(loaded.debug()?.compilation().cloned()))
    }

    /// Where the variable that starts at `address` is declared.
    pub fn variable(&self, address: Address) -> Result<Option<Location>, Error> {
        self.ask(|loaded| loaded.debug()?.variable(address))
    }

    /// The chain of inlining at `address`, innermost first. There is always one frame, even if it knows nothing.
    pub fn frames(&self, address: Address) -> Result<Vec<Frame>, Error> {
        self.chain(address, false)
    }

    /// Like [`frames`](Self::frames), with each function's declaration and the discriminators of calls.
    pub fn detailed_frames(&self, address: Address) -> Result<Vec<Frame>, Error> {
        self.chain(address, true)
    }

    /// Whether a tool that ignores inlining sees the line of the outermost frame, as in a PDB, and not the innermost.
    pub fn hides_inlining(&self) -> Result<bool, Error> {
        self.ask(|loaded| Ok(loaded.debug()?.hides_inlining()))
    }

    fn chain(&self, address: Address, detailed: bool) -> Result<Vec<Frame>, Error> {
        let (mut frames, defers) =
            self.ask(|loaded| Ok((loaded.debug()?.frames(address, detailed)?, loaded.debug()?.defers_to_symbols())))?;
        let mut outermost = frames.pop().unwrap_or_default();
        // With line tables only, DWARF has short names, and the symbol table has the whole one.
        if defers && let Some(symbol) = self.cell.with_dependent(|_, loaded| loaded.naming_symbol(address)) {
            let by_symbol = symbol.file.as_deref().map(Location::in_file);
            (outermost.function, outermost.location) = (Some(symbol.name), outermost.location.or(by_symbol));
            outermost.declaration.address = detailed.then_some(symbol.address);
        }
        frames.push(outermost);
        Ok(frames)
    }

    /// The rows that overlap `range`, by address.
    pub fn lines(&self, range: Range<Address>) -> Result<Vec<Row>, Error> {
        self.ask(|loaded| if range.is_empty() { Ok(Vec::new()) } else { loaded.debug()?.rows(range) })
    }

    /// The rows inside one frame at `address`, with those of its own inlinees. `depth` counts from 0, the innermost.
    pub fn inlinee_lines(&self, address: Address, depth: usize) -> Result<Vec<Row>, Error> {
        let function = self.symbol(address).filter(|symbol| symbol.size > 0);
        let range = function.map_or(EVERYWHERE, |symbol| symbol.address..symbol.address + Offset(symbol.size));
        self.ask(|loaded| {
            let debug = loaded.debug()?;
            let mut wanted = debug.scopes(address)?;
            if depth >= wanted.len() {
                return Err(Cause(format!("there are only {} frames at {address}", wanted.len())));
            }
            wanted.truncate(wanted.len() - depth);
            let mut rows = Vec::new();
            for row in debug.rows(range)? {
                if debug.scopes(row.address)?.starts_with(&wanted) {
                    rows.push(row);
                }
            }
            Ok(rows)
        })
    }

    /// The code of a line, inlined copies included, and of one column of it if that is given.
    pub fn addresses(&self, file: &SourceFile, line: u32, column: Option<u32>) -> Result<Vec<Row>, Error> {
        let mut rows = self.lines(EVERYWHERE)?;
        rows.retain(|Row { location, .. }| {
            location.line == line && column.is_none_or(|column| column == location.column) && location.file == file.path
        });
        Ok(rows)
    }

    /// The compilation units.
    pub fn units(&self) -> Result<Vec<Unit>, Error> {
        self.ask(|loaded| loaded.debug()?.units())
    }

    /// The source files, by path. A [`FileId`] is a position in them.
    pub fn files(&self) -> Result<&[SourceFile], Error> {
        let files = self.cached(&self.files, |loaded| {
            let mut texts = IndexMap::new();
            for (path, text) in loaded.debug()?.files()? {
                let known = texts.entry(path).or_insert(None);
                *known = known.take().or(text);
            }
            texts.sort_unstable_keys();
            Ok(texts
                .into_iter()
                .enumerate()
                .map(|(index, (path, embedded_text))| SourceFile { id: FileId(index), path, embedded_text })
                .collect())
        });
        files.map(Vec::as_slice)
    }

    /// The files whose path is `name` or ends in it after a separator.
    pub fn find_files(&self, name: &str, match_case: bool) -> Result<Vec<&SourceFile>, Error> {
        let parts = |path: &str| {
            let path = if match_case { path.to_owned() } else { path.to_lowercase() };
            path.split(['/', '\\']).filter(|part| *part != ".").map(str::to_owned).collect::<Vec<_>>()
        };
        let wanted = parts(name);
        Ok(self.files()?.iter().filter(|file| parts(&file.path).ends_with(&wanted)).collect())
    }

    /// The sites that the image's DOF sections or SystemTap notes describe, by address.
    pub fn dtrace_sites(&self) -> Result<&[DtraceSite], Error> {
        self.cached(&self.dtrace, |loaded| loaded.macho.as_ref().map_or_else(|| notes::sites(loaded), dtrace::sites))
            .map(Vec::as_slice)
    }

    /// The sites whose no-op, or whose branch to a thunk, is at `address`.
    pub fn dtrace_sites_at(&self, address: Address) -> Result<Vec<&DtraceSite>, Error> {
        let sites = self.dtrace_sites()?;
        let exact = sites[sites.partition_point(|site| site.address < address)..]
            .iter()
            .take_while(|site| site.address == address);
        // Thunks lie together, before or after all other sites.
        let in_thunk = |site: &&DtraceSite| site.origin != site.address;
        let leading = sites.iter().take_while(in_thunk);
        let trailing = sites[leading.clone().count()..].iter().rev().take_while(in_thunk);
        Ok(exact.chain(leading.chain(trailing).filter(|site| site.origin == address)).collect())
    }

    /// The image's pseudo probes.
    pub fn pseudo_probes(&self) -> Result<&PseudoProbes, Error> {
        self.cached(&self.pseudo, pseudo::of_image)
    }

    /// Whether dyld, the kernel and profilers would take the image's probes.
    pub fn check(&self) -> Result<Report, Error> {
        self.check_with(CheckOptions::default())
    }

    /// Like [`check`](Self::check), letting some things pass.
    pub fn check_with(&self, options: CheckOptions) -> Result<Report, Error> {
        let verdict = self.ask(|loaded| Ok(check::verify(loaded.bytes, options)?))?;
        let sites = match self.dtrace_sites() {
            // A problem says why they cannot be read.
            Err(_) if verdict.findings.iter().any(|finding| finding.is_problem) => &[],
            sites => sites?,
        };
        Ok(Report { sites: sites.to_vec(), verdict })
    }
}
