//! A PDB's procedures and lines, as they are kept for queries.

use std::ops::Range;
use std::sync::Arc;

use probelink::{Address, Offset};

use crate::debug::source::{File, Source};
use crate::error::Fallible;
use crate::model::{Declaration, Frame, Location, Row, Unit};
use crate::symbols::Symbols;

/// Code of one line, in a procedure or an inlined call.
pub(crate) struct Span {
    pub addresses: Range<Address>,
    /// A position in [`Pdb::files`].
    pub file: usize,
    pub line: u32,
    pub column: u32,
    /// A position in [`Pdb::calls`], unless the line is the procedure's own.
    pub call: Option<usize>,
}

pub(crate) struct Procedure<'a> {
    pub addresses: Range<Address>,
    /// Its public symbol, or else its name as the source spells it.
    pub name: &'a str,
    /// Its own lines, those of the calls inlined into it, those of the calls inlined into these, and so on. Each list is
    /// by address.
    pub depths: Vec<Vec<Span>>,
}

pub(crate) struct InlinedCall<'a> {
    pub function: &'a str,
    /// The line that declares that function.
    pub declared_at: u32,
}

pub(crate) struct Pdb<'a> {
    /// By address.
    pub procedures: Vec<Procedure<'a>>,
    /// The public symbols of code, by address.
    pub publics: Vec<(Address, &'a str)>,
    pub calls: Vec<InlinedCall<'a>>,
    pub files: Vec<Arc<str>>,
    pub modules: Vec<String>,
}

impl Procedure<'_> {
    /// The span at each depth, outermost first.
    pub(crate) fn spans_at(&self, address: Address) -> impl Iterator<Item = &Span> {
        self.depths.iter().filter_map(move |spans| {
            let before = &spans[..spans.partition_point(|span| span.addresses.start <= address)];
            before.last().filter(|span| span.addresses.contains(&address))
        })
    }
}

impl<'a> Pdb<'a> {
    /// The procedures that start at or before `address`.
    fn up_to(&self, address: Address) -> usize {
        self.procedures.partition_point(|procedure| procedure.addresses.start <= address)
    }

    fn procedure(&self, address: Address) -> Option<&Procedure<'a>> {
        let start = self.procedures[..self.up_to(address)].last()?.addresses.start;
        // Of procedures that the linker has folded into one, the first is the one that it kept.
        let first = self.procedures.partition_point(|procedure| procedure.addresses.start < start);
        Some(&self.procedures[first]).filter(|procedure| procedure.addresses.contains(&address))
    }

    fn location(&self, span: &Span) -> Location {
        Location { file: self.files[span.file].clone(), line: span.line, column: span.column, discriminator: 0 }
    }
}

impl<'a> Source<'a> for Pdb<'a> {
    /// Like llvm-symbolizer, it gives no declarations, which a PDB has only in part.
    fn frames(&self, address: Address, _detailed: bool) -> Fallible<Vec<Frame>> {
        let mut frames = self.frames_for_profile(address)?;
        for frame in &mut frames {
            frame.declaration.location = None;
        }
        Ok(frames)
    }

    fn frames_for_profile(&self, address: Address) -> Fallible<Vec<Frame>> {
        let frame = |name: &str, location| Frame {
            function: Some(name.to_owned()),
            location,
            declaration: Declaration::default(),
        };
        let Some(procedure) = self.procedure(address) else {
            let before = &self.publics[..self.publics.partition_point(|(start, _)| *start <= address)];
            return Ok(before
                .last()
                .filter(|(_, name)| !name.is_empty())
                .map(|(_, name)| frame(name, None))
                .into_iter()
                .collect());
        };
        let mut frames = vec![frame(procedure.name, None)];
        for span in procedure.spans_at(address) {
            let location = self.location(span);
            let declared_at = match span.call.map(|call| &self.calls[call]) {
                Some(call) => {
                    frames.push(frame(call.function, None));
                    call.declared_at
                }
                // Only the line of its opening brace is known.
                None => procedure.depths[0][0].line,
            };
            if let Some(frame) = frames.last_mut() {
                frame.declaration.location = Some(Location { line: declared_at, column: 0, ..location.clone() });
                frame.location = Some(location);
            }
        }
        frames.reverse();
        Ok(frames)
    }

    fn defers_to_symbols(&self) -> bool {
        false
    }

    fn has_linkage_names(&self) -> bool {
        false
    }

    fn hides_inlining(&self) -> bool {
        true
    }

    fn scopes(&self, address: Address) -> Fallible<Vec<usize>> {
        let Some(procedure) = self.procedure(address) else { return Ok(Vec::new()) };
        let calls = procedure.spans_at(address).filter_map(|span| span.call);
        Ok([procedure.addresses.start.0 as usize].into_iter().chain(calls).collect())
    }

    fn rows(&self, range: Range<Address>) -> Fallible<Vec<Row>> {
        let first = self.procedure(range.start).map_or(range.start, |procedure| procedure.addresses.start);
        let rest = &self.procedures[self.procedures.partition_point(|procedure| procedure.addresses.start < first)..];
        let mut rows = Vec::new();
        for folded in rest.chunk_by(|a, b| a.addresses.start == b.addresses.start) {
            let procedure = &folded[0];
            if procedure.addresses.start >= range.end {
                break;
            }
            let spans = procedure.depths.iter().flatten();
            let mut edges: Vec<Address> = spans.flat_map(|span| [span.addresses.start, span.addresses.end]).collect();
            edges.sort_unstable();
            edges.dedup();
            for &[start, end] in edges.array_windows().filter(|[start, end]| *start < range.end && *end > range.start) {
                if let Some(innermost) = procedure.spans_at(start).last() {
                    rows.push(Row { address: start, size: end.0 - start.0, location: self.location(innermost) });
                }
            }
        }
        Ok(rows)
    }

    fn files(&self) -> Fallible<Vec<File>> {
        Ok(self.files.iter().map(|path| (path.clone(), None)).collect())
    }

    fn units(&self) -> Fallible<Vec<Unit>> {
        Ok(self.modules.iter().map(|name| Unit { name: name.clone(), folder: String::new() }).collect())
    }

    fn symbols(&self) -> Option<Symbols<'a>> {
        let mut functions: Vec<_> =
            self.procedures.iter().map(|procedure| (procedure.addresses.clone(), procedure.name)).collect();
        for (index, &(start, name)) in self.publics.iter().enumerate().filter(|(_, (_, name))| !name.is_empty()) {
            let end = match self.procedure(start) {
                Some(procedure) => procedure.addresses.end,
                None => self.publics[index..]
                    .iter()
                    .map(|(next, _)| *next)
                    .find(|next| *next > start)
                    .unwrap_or(start + Offset(1)),
            };
            functions.push((start..end, name));
        }
        functions.sort_by_key(|(range, name)| (range.start, *name));
        functions.dedup();
        Some(Symbols::of_functions(functions))
    }
}
