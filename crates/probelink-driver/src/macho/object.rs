//! A Mach-O object, indexed for the questions that accounting asks.

use std::ops::Range;
use std::sync::OnceLock;

use probelink::arch::{Branch, Relocation};
use probelink::comdat::SectionIndex;
use probelink::{Binding, Definition, Object, Offset, PieceIndex, Reader, Site};
use probelink_formats::FormatError;
use probelink_formats::macho::{self, MachO};

use crate::inputs::same_code::same_code;
use crate::macho::names::Names;

/// A position among an object's definitions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct DefinitionIndex(pub u32);

/// A relocation.
#[derive(Clone, Copy)]
pub(crate) struct Reference {
    pub from: PieceIndex,
    pub relocation: Relocation,
    /// Its target, if that is known to be in the same object.
    pub to: Option<PieceIndex>,
}

#[derive(Clone, Default)]
struct PieceFacts {
    /// Positions in `IndexedObject::sites`.
    sites: Range<usize>,
    has_records: bool,
    has_weak_name: bool,
}

pub(crate) struct IndexedObject<'a> {
    pub object: Object<'a>,
    /// Its string table.
    pub strings: &'a [u8],
    bytes: &'a [u8],
    names: OnceLock<Names<'a, DefinitionIndex>>,
    pieces: Vec<PieceFacts>,
    /// The positions of the object's sites, by piece.
    sites: Vec<usize>,
    /// By piece and offset.
    references: OnceLock<Result<Vec<Reference>, probelink::Error>>,
}

fn located(object: &Object, cause: FormatError) -> probelink::Error {
    probelink::Error::Format { object: object.name().into(), cause: cause.to_string() }
}

impl<'a> IndexedObject<'a> {
    pub fn read(name: &str, bytes: &'a [u8]) -> Result<Self, probelink::Error> {
        let object = Reader::new().read(name, bytes)?;
        let mut pieces = vec![PieceFacts::default(); object.pieces().len()];
        let piece_of = |site: &usize| object.sites()[*site].piece;
        let mut sites = Vec::from_iter(0..object.sites().len());
        sites.sort_by_key(piece_of);
        let mut start = 0;
        for run in sites.chunk_by(|a, b| piece_of(a) == piece_of(b)) {
            pieces[piece_of(&run[0]).0 as usize].sites = start..start + run.len();
            start += run.len();
        }
        for owner in object.record_pieces().filter_map(|record| object[record].parent) {
            pieces[owner.0 as usize].has_records = true;
        }
        for definition in object.definitions().iter().filter(|definition| definition.binding == Binding::Weak) {
            pieces[definition.piece.0 as usize].has_weak_name = true;
        }
        let strings = MachO::parse(bytes).map_err(|cause| located(&object, cause))?.strings();
        Ok(Self { object, strings, bytes, names: OnceLock::new(), pieces, sites, references: OnceLock::new() })
    }

    pub fn names(&self) -> &Names<'a, DefinitionIndex> {
        let indexes = (0..).map(DefinitionIndex);
        self.names
            .get_or_init(|| self.object.definitions().iter().map(|definition| definition.name).zip(indexes).collect())
    }

    pub fn definition(&self, index: DefinitionIndex) -> Option<&Definition<'a>> {
        self.object.definitions().get(index.0 as usize)
    }

    /// The names of a piece. The reader defines them in the order of the pieces.
    pub fn definitions_of(&self, piece: PieceIndex) -> &[Definition<'a>] {
        let all = self.object.definitions();
        let rest = &all[all.partition_point(|definition| definition.piece < piece)..];
        &rest[..rest.iter().take_while(|definition| definition.piece == piece).count()]
    }

    /// The best name of a piece, for messages.
    pub fn name_of(&self, piece: PieceIndex) -> &'a [u8] {
        let names = self.definitions_of(piece).iter().map(|definition| definition.name);
        names.min_by_key(|name| is_private_label(name)).unwrap_or(b"a function with no name")
    }

    pub fn sites_of(&self, piece: PieceIndex) -> impl ExactSizeIterator<Item = &Site<'a>> {
        self.sites[self.pieces[piece.0 as usize].sites.clone()].iter().map(|&site| &self.object.sites()[site])
    }

    /// Whether it has DTrace sites or pseudo probes.
    pub fn has_probes(&self, piece: PieceIndex) -> bool {
        let facts = &self.pieces[piece.0 as usize];
        !facts.sites.is_empty() || facts.has_records
    }

    /// The section of each piece that has probes.
    pub fn sections_with_probes(&self) -> impl Iterator<Item = SectionIndex> {
        self.pieces().filter(|&piece| self.has_probes(piece)).map(|piece| self.object[piece].section)
    }

    pub fn has_weak_name(&self, piece: PieceIndex) -> bool {
        self.pieces[piece.0 as usize].has_weak_name
    }

    pub fn has_site_in_weak_function(&self) -> bool {
        self.object.sites().iter().any(|site| self.has_weak_name(site.piece))
    }

    pub fn pieces(&self) -> impl Iterator<Item = PieceIndex> + use<> {
        (0..self.pieces.len() as u32).map(PieceIndex)
    }

    /// Whether `linked` starts with the code of `piece`, as a linker may have changed it.
    pub fn matches(&self, piece: PieceIndex, linked: &[u8]) -> Result<bool, probelink::Error> {
        let relocations = self.references_from(piece)?.iter().map(|reference| reference.relocation.offset);
        Ok(same_code(self.object[piece].contents, linked, relocations))
    }

    pub fn references_from(&self, piece: PieceIndex) -> Result<&[Reference], probelink::Error> {
        let all = self.references()?;
        let rest = &all[all.partition_point(|reference| reference.from < piece)..];
        Ok(&rest[..rest.partition_point(|reference| reference.from == piece)])
    }

    pub fn references(&self) -> Result<&[Reference], probelink::Error> {
        self.references
            .get_or_init(|| self.read_references().map_err(|cause| located(&self.object, cause)))
            .as_deref()
            .map_err(Clone::clone)
    }

    /// The call or jump under `relocation` in `code`, which is that of a piece, if there is one.
    pub fn branch_at(&self, relocation: Relocation, code: &[u8]) -> Option<Branch> {
        self.object.handler()?.inspect(relocation, code).ok()
    }

    fn read_references(&self) -> Result<Vec<Reference>, FormatError> {
        let file = MachO::parse(self.bytes)?;
        let mut references = Vec::new();
        for (index, section) in (0..).map(SectionIndex).zip(file.sections()) {
            // Unwind tables name every function, and keep none alive.
            if section.is_metadata() || section.name == b"__eh_frame" {
                continue;
            }
            for entry in file.relocations(section)? {
                let Some(from) = self.object.piece_at(index, entry.offset) else { continue };
                let mut relocation =
                    Relocation::branch(Offset(entry.offset.0 - self.object[from].offset.0), entry.kind.into());
                relocation.pc_relative = entry.pc_relative;
                relocation.size = 1 << entry.length;
                let to = self.target(&file, section, from, entry.symbol, relocation);
                references.push(Reference { from, relocation, to });
            }
        }
        references.sort_by_key(|reference| (reference.from, reference.relocation.offset));
        Ok(references)
    }

    fn target(
        &self,
        file: &MachO,
        section: &macho::Section,
        from: PieceIndex,
        symbol: Option<macho::SymbolIndex>,
        relocation: Relocation,
    ) -> Option<PieceIndex> {
        let address = match symbol {
            Some(symbol) => file.symbol(symbol).filter(|symbol| symbol.section().is_some())?.address,
            // 32-bit code has the target in the instruction.
            None => {
                let branch = self.branch_at(relocation, self.object[from].contents)?;
                self.object
                    .handler()?
                    .destination(&branch, section.address + self.object[from].offset + branch.start)?
            }
        };
        let mut sections = (0..).map(SectionIndex).zip(file.sections());
        sections.find_map(|(index, section)| self.object.piece_at(index, section.offset_of(address)?))
    }
}

/// A name that linkers leave out of images, and lld out of its map if it names no bytes.
pub(crate) fn is_private_label(name: &[u8]) -> bool {
    matches!(name.first(), Some(b'l' | b'L'))
}
