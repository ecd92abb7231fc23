//! What the pass knows of one object. The built-in readers and a host's own fill it through the same calls.

use std::ops::{Deref, DerefMut, Range};

use foldhash::HashMap;
use probelink_comdat::pseudo::{self, ByteOrder, Descriptor, Guid, Item, StreamError};
use probelink_comdat::{Group, Input, Key, Membership, Offset, Piece, PieceIndex, SectionIndex, Selection};
use probelink_dtrace::{SiteSymbol, TypeSymbol};

use crate::arch::{ArchHandler, Branch, Flow, Relocation, SiteFault};
use crate::error::Error;

/// Who sees a symbol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// Only its object.
    Local,
    /// All objects.
    Global,
    /// All objects, unless another definition replaces it.
    Weak,
}

/// A symbol that an object defines.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Definition<'a> {
    /// Its name, as the symbol table spells it.
    pub name: &'a [u8],
    /// The piece that holds it. In Mach-O it starts the piece.
    pub piece: PieceIndex,
    /// Who sees it.
    pub binding: Binding,
}

/// A checked branch to a probe or is-enabled symbol.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Site<'a> {
    /// Its target.
    pub symbol: SiteSymbol<'a>,
    /// The symbol of the function around it.
    pub function: &'a [u8],
    /// The piece that holds it.
    pub piece: PieceIndex,
    /// The instruction.
    pub branch: Branch,
    /// The place of its relocation in the piece, for `apply`. Mach-O has 32 bits for it.
    pub(crate) relocation: u32,
}

/// A piece made of pseudo-probe records.
#[derive(Debug, Clone)]
pub(crate) struct Records {
    pub piece: PieceIndex,
    /// The functions that they mention, in [`Object::mentions`].
    pub mentions: Range<usize>,
}

/// An object's pieces, symbols, DTrace sites and pseudo probes. It dereferences to its [`Input`], which has the pieces.
#[derive(Clone)]
pub struct Object<'a> {
    input: Input<'a>,
    pub(crate) target: Option<String>,
    handler: Option<&'a dyn ArchHandler>,
    definitions: Vec<Definition<'a>>,
    pub(crate) sites: Vec<Site<'a>>,
    type_symbols: Vec<TypeSymbol<'a>>,
    descriptors: Vec<(PieceIndex, Descriptor<'a>)>,
    pub(crate) records: Vec<Records>,
    pub(crate) mentions: Vec<Guid>,
    /// Whether a reader has checked the sites, and nothing has changed since.
    pub(crate) is_checked: bool,
}

impl<'a> Object<'a> {
    /// An empty object, for a host that has its own reader. Without a `handler` it can hold no sites.
    pub fn new(name: impl Into<String>, handler: Option<&'a dyn ArchHandler>) -> Self {
        let (definitions, sites, type_symbols, descriptors, records, mentions) = Default::default();
        let target = handler.map(|handler| handler.name().to_owned());
        Self {
            input: Input::new(name),
            target,
            handler,
            definitions,
            sites,
            type_symbols,
            descriptors,
            records,
            mentions,
            is_checked: false,
        }
    }

    /// The handler of its sites.
    pub fn handler(&self) -> Option<&'a dyn ArchHandler> {
        self.handler
    }

    /// The symbols that it defines.
    pub fn definitions(&self) -> &[Definition<'a>] {
        &self.definitions
    }

    /// Its DTrace sites, in the order of their relocations.
    pub fn sites(&self) -> &[Site<'a>] {
        &self.sites
    }

    /// Its stability and typedefs symbols.
    pub fn type_symbols(&self) -> &[TypeSymbol<'a>] {
        &self.type_symbols
    }

    /// Its pseudo-probe descriptors, each a piece.
    pub fn descriptors(&self) -> &[(PieceIndex, Descriptor<'a>)] {
        &self.descriptors
    }

    /// The pieces that hold its pseudo-probe records.
    pub fn record_pieces(&self) -> impl Iterator<Item = PieceIndex> {
        self.records.iter().map(|records| records.piece)
    }

    /// The function or variable that holds a place in a Mach-O object, whose sections count from 0 in file order.
    pub fn piece_at(&self, section: SectionIndex, offset: Offset) -> Option<PieceIndex> {
        // The entries of pseudo-probe streams come last, wherever their sections are.
        let streams = [self.descriptors.first().map(|entry| entry.0), self.record_pieces().next()];
        let pieces =
            &self.pieces()[..streams.into_iter().flatten().min().map_or(self.pieces().len(), |first| first.0 as usize)];
        let after = pieces.partition_point(|piece| (piece.section, piece.offset) <= (section, offset));
        Some(PieceIndex(after.checked_sub(1)? as u32)).filter(|&piece| self.holds(piece, section, offset))
    }

    pub(crate) fn holds(&self, piece: PieceIndex, section: SectionIndex, offset: Offset) -> bool {
        let piece = self.pieces().get(piece.0 as usize);
        piece.is_some_and(|piece| piece.section == section && offset.0.wrapping_sub(piece.offset.0) < piece.size)
    }

    /// Names a piece.
    pub fn define(&mut self, name: &'a [u8], piece: PieceIndex, binding: Binding) {
        self.definitions.push(Definition { name, piece, binding });
    }

    /// Notes an undefined stability or typedefs symbol.
    pub fn add_type_symbol(&mut self, symbol: TypeSymbol<'a>) {
        self.type_symbols.push(symbol);
    }

    /// Adds a relocation against `symbol` in `piece`, which holds `function`. The handler checks the instruction.
    #[inline(always)]
    pub fn add_site(
        &mut self,
        symbol: SiteSymbol<'a>,
        piece: PieceIndex,
        function: &'a [u8],
        relocation: Relocation,
    ) -> Result<(), Error> {
        let (Some(handler), Some(code)) = (self.handler, self.pieces().get(piece.0 as usize)) else {
            let target = self.target.as_deref().unwrap_or("this object");
            return Err(Error::format(self.name(), format!("no ArchHandler or no code for the probes of {target}")));
        };
        let checked = handler.inspect(relocation, code.contents).and_then(|branch| {
            let inside = branch.start.0.saturating_add(branch.code.len() as u64) <= code.contents.len() as u64;
            let fits =
                branch.flow != Flow::Call || handler.no_op(branch.mode, symbol.kind()).len() == branch.code.len();
            match (inside, fits) {
                (false, _) => Err(SiteFault::Truncated),
                (_, false) => Err(SiteFault::SizeMismatch),
                _ => Ok(branch),
            }
        });
        let branch = checked.map_err(|cause| self.site_error(symbol.as_str(), function, relocation.offset, cause))?;
        self.is_checked = false;
        self.sites.push(Site { symbol, function, piece, branch, relocation: relocation.offset.0 as u32 });
        Ok(())
    }

    /// Refuses what a host can get wrong between the calls that build an object.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.definitions.iter().any(|definition| definition.piece.0 as usize >= self.pieces().len()) {
            return Err(probelink_comdat::Error::DanglingIndex { object: self.name().to_owned() }.into());
        }
        if self.is_checked {
            return Ok(());
        }
        for site in &self.sites {
            let contents = self.pieces().get(site.piece.0 as usize).map_or(&[][..], |piece| piece.contents);
            if !contents.get(site.branch.start.0 as usize..).is_some_and(|code| code.starts_with(&site.branch.code)) {
                return Err(self.site_error(
                    site.symbol.as_str(),
                    site.function,
                    site.branch.start,
                    SiteFault::Changed,
                ));
            }
        }
        self.check_overlap()
    }

    pub(crate) fn check_overlap(&self) -> Result<(), Error> {
        let start = |site: &Site| (site.piece, site.branch.start);
        let end = |site: &Site| (site.piece, Offset(site.branch.start.0 + site.branch.code.len() as u64));
        // Compilers list relocations downwards, which needs no sorting.
        if self.sites.array_windows().all(|[high, low]| end(low) <= start(high)) {
            return Ok(());
        }
        let mut sites: Vec<&Site> = self.sites.iter().collect();
        sites.sort_by_key(|site| start(site));
        match sites.array_windows().find(|[low, high]| end(low) > start(high)) {
            Some([_, site]) => {
                Err(self.site_error(site.symbol.as_str(), site.function, site.branch.start, SiteFault::Overlap))
            }
            None => Ok(()),
        }
    }

    #[cold]
    pub(crate) fn site_error(&self, symbol: &str, function: &[u8], offset: Offset, cause: SiteFault) -> Error {
        let function = String::from_utf8_lossy(function).into_owned();
        Error::Site { object: self.name().to_owned(), function, offset, symbol: symbol.to_owned(), cause }
    }

    fn stream_error(&self, section: SectionIndex, cause: StreamError) -> Error {
        let section = self.sections().get(section.0 as usize).map(|section| String::from_utf8_lossy(section.name));
        Error::Stream { object: self.name().to_owned(), section: section.unwrap_or_default().into_owned(), cause }
    }

    /// Cuts a descriptor stream into pieces of `section`. Each is a COMDAT keyed by GUID and hash.
    pub fn add_descriptors(&mut self, section: SectionIndex, stream: &'a [u8], order: ByteOrder) -> Result<(), Error> {
        let mut reader = pseudo::Reader::new(stream, order);
        while let Some(descriptor) = reader.descriptor().map_err(|cause| self.stream_error(section, cause))? {
            let mut piece = Piece::new(section, descriptor.bytes);
            piece.offset = descriptor.offset;
            let piece = self.add_piece(piece);
            self.add_group(Group::new(Key::Descriptor(descriptor.key), Selection::Any, piece));
            self.descriptors.push((piece, descriptor));
        }
        Ok(())
    }

    /// Cuts a record stream into pieces of `section`. Each is a child of its owner among the symbols defined so far.
    pub fn add_records(&mut self, section: SectionIndex, stream: &'a [u8], order: ByteOrder) -> Result<(), Error> {
        let owners: HashMap<Guid, PieceIndex> =
            self.definitions.iter().map(|symbol| (Guid::of(symbol.name), symbol.piece)).collect();
        let mut reader = pseudo::Reader::new(stream, order);
        loop {
            let first = self.mentions.len();
            let Some(record) = self.read_record(&mut reader, section)? else { return Ok(()) };
            let mut piece = Piece::new(section, record.bytes);
            (piece.offset, piece.parent) = (record.offset, owners.get(&record.owner).copied());
            if piece.parent.is_none() {
                piece.membership = Membership::Orphan;
            }
            let piece = self.add_piece(piece);
            self.records.push(Records { piece, mentions: first..self.mentions.len() });
        }
    }

    /// Notes that `piece` is made of records, in a format that has already tied it to their code.
    pub fn mark_records(&mut self, piece: PieceIndex, order: ByteOrder) -> Result<(), Error> {
        let Some(&Piece { section, contents, .. }) = self.pieces().get(piece.0 as usize) else {
            return Err(probelink_comdat::Error::DanglingIndex { object: self.name().to_owned() }.into());
        };
        let (first, mut reader) = (self.mentions.len(), pseudo::Reader::new(contents, order));
        while self.read_record(&mut reader, section)?.is_some() {}
        self.records.push(Records { piece, mentions: first..self.mentions.len() });
        Ok(())
    }

    fn read_record(
        &mut self,
        reader: &mut pseudo::Reader<'a>,
        section: SectionIndex,
    ) -> Result<Option<pseudo::Record<'a>>, Error> {
        let record = reader.record(|item| {
            if let Item::Node(node) = item {
                self.mentions.push(node.guid);
            }
        });
        record.map_err(|cause| self.stream_error(section, cause))
    }
}

impl std::fmt::Debug for Object<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Object").field("name", &self.name()).field("target", &self.target).finish_non_exhaustive()
    }
}

impl<'a> Deref for Object<'a> {
    type Target = Input<'a>;

    fn deref(&self) -> &Input<'a> {
        &self.input
    }
}

impl DerefMut for Object<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.is_checked = false;
        &mut self.input
    }
}

impl<'a> AsRef<Input<'a>> for Object<'a> {
    fn as_ref(&self) -> &Input<'a> {
        &self.input
    }
}
