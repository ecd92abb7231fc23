//! The files, functions and blocks in the debug metadata of LLVM 3.7.
//!
//! The first operand of each record says whether the node is distinct. An operand that refers to a node is one more
//! than its position.

use std::sync::Arc;

use foldhash::HashMap;
use probelink_formats::bitcode::{Metadata, MetadataIndex, Module, ValueIndex};
use probelink_formats::dxil::Place;

use crate::error::{Cause, Fallible};
use crate::model::{Declaration, Frame, Location, Unit};

const FILE: u64 = 16;
const UNIT: u64 = 20;
const SUBPROGRAM: u64 = 21;
const BLOCK: u64 = 22;
const BLOCK_OF_OTHER_FILE: u64 = 23;
/// The operand of a subprogram that holds its function.
const FUNCTION_OPERAND: usize = 15;
const MAX_NESTING: usize = 1024;

enum Kind {
    Function { name: Arc<str>, line: u32 },
    Block { parent: Option<MetadataIndex> },
}

struct Scope {
    file: Option<MetadataIndex>,
    kind: Kind,
}

#[derive(Default)]
pub(super) struct Scopes {
    scopes: HashMap<MetadataIndex, Scope>,
    files: HashMap<MetadataIndex, Arc<str>>,
    function_names: HashMap<ValueIndex, Arc<str>>,
    pub units: Vec<Unit>,
}

fn damaged(what: &str) -> Cause {
    Cause(format!("cut or damaged shader: {what}"))
}

/// An empty string is no node at all. One string may be the name of many things, so each is converted once.
fn text(module: &Module, operand: u64, known: &mut HashMap<u64, Arc<str>>) -> Fallible<Arc<str>> {
    if let Some(text) = known.get(&operand) {
        return Ok(text.clone());
    }
    let bytes = MetadataIndex::from_operand(operand).map_or(Ok(&[][..]), |node| module.text(Some(node)))?;
    Ok(known.entry(operand).or_insert(String::from_utf8_lossy(bytes).into()).clone())
}

impl Scopes {
    pub fn read(module: &Module) -> Fallible<Self> {
        let mut all = Self::default();
        let mut unit_files = Vec::new();
        let texts = &mut HashMap::default();
        let node = MetadataIndex::from_operand;
        for (index, metadata) in module.metadata.iter().enumerate() {
            let Metadata::Special(code, operands) = metadata else { continue };
            let index = MetadataIndex(index);
            match (*code, &operands[..]) {
                (FILE, &[_, name, ..]) => _ = all.files.insert(index, text(module, name, texts)?),
                (UNIT, &[_, _language, file, ..]) => unit_files.push(node(file)),
                (SUBPROGRAM, &[_, _scope, name, _linkage_name, file, line, ..]) => {
                    let name = text(module, name, texts)?;
                    if let Some(function) = operands.get(FUNCTION_OPERAND).and_then(|&operand| node(operand))
                        && let Metadata::Value(value) = module.node(Some(function))?
                    {
                        all.function_names.insert(*value, name.clone());
                    }
                    all.scopes
                        .insert(index, Scope { file: node(file), kind: Kind::Function { name, line: line as u32 } });
                }
                (BLOCK | BLOCK_OF_OTHER_FILE, &[_, parent, file, ..]) => {
                    all.scopes.insert(index, Scope { file: node(file), kind: Kind::Block { parent: node(parent) } });
                }
                _ => {}
            }
        }
        for file in unit_files {
            all.units.push(Unit { name: all.file(file)?.to_string(), folder: String::new() });
        }
        Ok(all)
    }

    pub fn files(&self) -> impl Iterator<Item = Arc<str>> {
        self.files.values().cloned()
    }

    /// The name in the source of a function of the module.
    pub fn name_of(&self, function: ValueIndex) -> Option<&str> {
        self.function_names.get(&function).map(|name| &**name)
    }

    fn file(&self, node: Option<MetadataIndex>) -> Fallible<Arc<str>> {
        node.and_then(|node| self.files.get(&node)).cloned().ok_or_else(|| damaged("a scope has no file"))
    }

    fn scope(&self, node: Option<MetadataIndex>) -> Fallible<&Scope> {
        node.and_then(|node| self.scopes.get(&node)).ok_or_else(|| damaged("a place is in no function or block"))
    }

    /// The subprogram above the scope of `place`.
    pub fn function_node(&self, place: &Place) -> Fallible<MetadataIndex> {
        let mut next = place.scope;
        for _ in 0..MAX_NESTING {
            match (&self.scope(next)?.kind, next) {
                (Kind::Block { parent }, _) => next = *parent,
                (_, Some(function)) => return Ok(function),
                (_, None) => break,
            }
        }
        Err(damaged("its blocks are nested more than 1024 deep"))
    }

    pub fn location(&self, place: &Place) -> Fallible<Location> {
        let file = self.file(self.scope(place.scope)?.file)?;
        Ok(Location { file, line: place.line, column: place.column, discriminator: 0 })
    }

    pub fn frame(&self, place: &Place, detailed: bool) -> Fallible<Frame> {
        let mut frame = Frame { location: Some(self.location(place)?), ..Frame::default() };
        if let Scope { file, kind: Kind::Function { name, line } } = self.scope(Some(self.function_node(place)?))? {
            frame.function = Some(name.to_string());
            if detailed {
                let location = Some(Location { line: *line, ..Location::in_file(&self.file(*file)?) });
                frame.declaration = Declaration { location, address: None, name: frame.function.clone() };
            }
        }
        Ok(frame)
    }
}
