//! A profile by lines, for an image without pseudo probes. For ranges and branches the rules are llvm-profgen's.
//!
//! A line counts as its hottest instruction, and a function's total is the sum over its bytes.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use probelink::Address;

use crate::debug::source::Source;
use crate::demangle::microsoft_name_only;
use crate::error::{Cause, Fallible};
use crate::profile::code::Piece;
use crate::profile::counts::Blocks;
use crate::profile::coverage::Loss;
use crate::profile::discriminator::{Discriminator, FLOW_SENSITIVE, is_pseudo_probe};
use crate::profile::draft::{Draft, Sampled};
use crate::profile::instructions::{Flow, Instruction};
use crate::profile::names::{Spelling, canonical};
use crate::profile::tree::{BodyIndex, Place};

/// What compilers put into the symbols of the parts that they split off a function.
const SPLIT_PARTS: [&str; 4] = [".cold", ".warm", ".__part.", ".eh"];

/// A function in the chain of inlining at an address, and the line in it.
struct Frame {
    function: String,
    place: Place,
    factor: u32,
    is_declared: bool,
}

struct Builder<'b, 'a> {
    sampled: &'b Sampled<'b, 'a>,
    debug: &'b (dyn Source<'a> + 'a),
    spelling: Spelling,
    is_flow_sensitive: bool,
    /// A PDB names an inlined function as the source does. These are the linkage names of the functions with such a name.
    linkage_names: HashMap<String, Vec<String>>,
    draft: Draft,
}

/// The name that a function shares with its parts and its clones.
fn stem<'a>(piece: &Piece<'a>) -> Option<&'a [u8]> {
    piece.symbol.map(|symbol| symbol.split_once_str(".").map_or(symbol, |(stem, _)| stem))
}

fn starts_function(piece: &Piece) -> bool {
    piece.symbol.is_some_and(|symbol| !SPLIT_PARTS.iter().any(|part| symbol.contains_str(part)))
}

impl<'b, 'a> Builder<'b, 'a> {
    fn new(sampled: &'b Sampled<'b, 'a>) -> Fallible<Self> {
        let debug = sampled.image.debug()?;
        let symbols = sampled.image.symbols();
        let mut linkage_names: HashMap<String, Vec<String>> = HashMap::default();
        for symbol in symbols.code().filter(|_| !debug.has_linkage_names()) {
            let name = symbol.name.to_str_lossy();
            if let Some(in_source) = microsoft_name_only(&name) {
                linkage_names.entry(in_source).or_default().push(name.into_owned());
            }
        }
        Ok(Self {
            sampled,
            debug,
            spelling: Spelling::of(sampled.file),
            is_flow_sensitive: !symbols.named(FLOW_SENSITIVE).is_empty(),
            linkage_names,
            draft: Draft::default(),
        })
    }

    fn linkage_name<'n>(&'n self, name: &'n str, is_outermost: bool) -> &'n str {
        match self.linkage_names.get(name).map(Vec::as_slice) {
            Some([only]) => only,
            _ if is_outermost && !self.debug.has_linkage_names() => self.spelling.name_of(name),
            _ => canonical(name),
        }
    }

    /// Outermost first. It is empty if the debug information has no function there.
    fn frames(&self, address: Address) -> Fallible<Vec<Frame>> {
        let mut frames = Vec::new();
        for frame in self.debug.frames_for_profile(address)?.iter().rev() {
            let Some(name) = frame.function.as_ref().filter(|name| !name.is_empty()) else { break };
            let (line, bits) = frame.location.as_ref().map_or((0, 0), |it| (it.line, it.discriminator));
            if !self.is_flow_sensitive && is_pseudo_probe(bits) {
                return Err(Cause::new(
                    "it has no pseudo probes, nor has a dSYM or a debug file of it, though it was compiled with them; \
                     name the --profile-dir of its link",
                ));
            }
            let Discriminator { base, factor } = Discriminator::decode(bits, self.is_flow_sensitive);
            let declared = frame.declaration.location.as_ref();
            // LLVM keeps 16 bits of the distance, also of one that is negative.
            let number = line.wrapping_sub(declared.map_or(0, |it| it.line)) & 0xffff;
            frames.push(Frame {
                function: self.linkage_name(name, frames.is_empty()).to_owned(),
                place: Place { number: number.into(), discriminator: base.into() },
                factor,
                is_declared: declared.is_some(),
            });
        }
        Ok(frames)
    }

    fn function_of(&self, piece: &Piece) -> Fallible<Option<String>> {
        Ok(self.frames(piece.addresses.start)?.into_iter().next().map(|frame| frame.function))
    }

    /// The body of the innermost frame.
    fn body<'f>(&mut self, frames: &'f [Frame]) -> Option<(BodyIndex, &'f Frame)> {
        let mut innermost: Option<(BodyIndex, &Frame)> = None;
        for frame in frames {
            let call = innermost.map(|(caller, at)| (caller, at.place));
            innermost = Some((self.draft.tree.body(call, &frame.function), frame));
        }
        innermost
    }

    /// Where the code cannot be decoded, each row of the line table stands for an instruction.
    fn instructions(&self, piece: &Piece) -> Fallible<Vec<Instruction>> {
        if let Some(decoded) = self.sampled.code.instructions(piece) {
            return Ok(decoded.to_vec());
        }
        let rows = self.debug.rows(piece.addresses.clone())?;
        Ok(rows.iter().map(|row| Instruction { address: row.address, size: row.size, flow: Flow::Next }).collect())
    }

    /// With `is_cold_otherwise`, a line without samples gets a 0.
    fn add_piece(&mut self, piece: &Piece, is_cold_otherwise: bool) -> Fallible<()> {
        let Sampled { code, counts, .. } = self.sampled;
        let instructions = self.instructions(piece)?;
        let mut blocks = Blocks::default();
        if counts.has_hits_in(&piece.addresses) {
            // The cases of a `switch` follow a jump, or else fall through from another and may be taken for one with it.
            let marks = instructions.iter().map(|it| it.address).filter(|_| code.instructions(piece).is_none());
            blocks = counts.of_blocks(&code.block_starts(piece, marks), piece.addresses.end);
            if starts_function(piece)
                && let Some(function) = self.function_of(piece)?
            {
                let body = self.draft.tree.body(None, &function);
                self.draft.tree[body].entries += blocks.count_at(piece.addresses.start);
            }
        }
        for Instruction { address, size, .. } in instructions {
            let count = counts.of_ranges(address) + blocks.count_at(address);
            if count == 0 && !is_cold_otherwise {
                continue;
            }
            let frames = self.frames(address)?;
            if let Some((body, frame)) = self.body(&frames) {
                let body = &mut self.draft.tree[body];
                body.total += count * u128::from(size);
                let line = body.line(frame.place);
                line.count = line.count.max(count * u128::from(frame.factor));
            }
        }
        Ok(())
    }

    fn add_instructions(&mut self) -> Fallible<()> {
        let Sampled { code, counts, trace, .. } = self.sampled;
        let started = BTreeSet::from_iter(trace.starts().filter_map(|hit| code.position_at(hit.address)));
        let stems = HashSet::from_iter(started.iter().filter_map(|&position| stem(&code.pieces[position])));
        let mut functions = HashSet::default();
        for &position in &started {
            functions.extend(self.function_of(&code.pieces[position])?);
        }
        for (position, piece) in code.pieces.iter().enumerate() {
            let is_of_sampled_function = started.contains(&position)
                || stem(piece).is_some_and(|stem| stems.contains(stem))
                    && self.function_of(piece)?.is_some_and(|function| functions.contains(&function));
            if is_of_sampled_function || counts.has_ranges_in(&piece.addresses) {
                self.add_piece(piece, is_of_sampled_function)?;
            }
        }
        Ok(())
    }

    fn add_calls(&mut self) -> Fallible<()> {
        let Sampled { code, trace, .. } = self.sampled;
        for branch in &trace.branches {
            let entered = code.piece_at(branch.to).filter(|it| it.addresses.start == branch.to && starts_function(it));
            let Some(callee) = entered.map(|piece| self.function_of(piece)).transpose()?.flatten() else { continue };
            let frames = if code.piece_at(branch.from).is_some() { self.frames(branch.from)? } else { Vec::new() };
            if let Some((body, frame)) = self.body(&frames) {
                self.draft.tree[body].add_call(frame.place, &callee, branch.count);
            }
            let body = self.draft.tree.body(None, &callee);
            self.draft.tree[body].entries += u128::from(branch.count);
        }
        Ok(())
    }

    fn measure_coverage(&mut self) -> Fallible<()> {
        let Sampled { code, trace, .. } = self.sampled;
        for hit in trace.starts() {
            let Some(piece) = code.piece_at(hit.address).filter(|piece| !piece.is_stub) else { continue };
            let name = piece.symbol.map_or(piece.addresses.start.to_string(), |it| it.to_str_lossy().into_owned());
            let name = self.spelling.name_of(&name);
            match self.frames(hit.address)?.first() {
                Some(frame) if frame.is_declared => self.draft.coverage.place(&frame.function, hit.count),
                // It is the compiler's own, such as a static initialiser.
                Some(frame) if frame.function.starts_with("_GLOBAL__") => self.draft.coverage.place(name, hit.count),
                None if self.debug.frames(hit.address, false)?.is_empty() => {
                    self.draft.coverage.lose(Loss::NoLines, name, hit.count);
                }
                _ => self.draft.coverage.lose(Loss::NoDeclaration, name, hit.count),
            }
        }
        Ok(())
    }
}

pub(super) fn draft(sampled: &Sampled) -> Fallible<Draft> {
    let mut builder = Builder::new(sampled)?;
    builder.add_instructions()?;
    builder.add_calls()?;
    builder.measure_coverage()?;
    if !builder.debug.has_linkage_names() {
        builder.draft.warnings.push(
            "a PDB lacks the line that declares a function, so the counts of one whose { is on a later line are misplaced; \
             compile with -fpseudo-probe-for-profiling, or with -gdwarf"
                .into(),
        );
    }
    Ok(builder.draft)
}
