//! The numbers that PIX shows for instructions.
//!
//! A program that has been through PIX carries them. Otherwise they count through the entry points in the module's order,
//! passing over `llvm.dbg.declare`. A library's other functions, which DXC leaves without numbers, come after those.

use std::ops::Range;

use foldhash::HashMap;
use probelink::Address;
use probelink_formats::bitcode::{Metadata, ValueIndex};
use probelink_formats::dxil::{Function, Instruction, Place, Program};

use crate::debug::shader::scopes::Scopes;
use crate::error::{Cause, Fallible};
use crate::store::Store;

pub(super) struct Numbered<'a> {
    /// The instructions that have both a number and a place, by number.
    places: Vec<(Address, Place)>,
    pub functions: Vec<(Range<Address>, &'a str)>,
}

/// Each entry point's function and name.
fn entry_points<'p>(program: &'p Program) -> Fallible<HashMap<ValueIndex, &'p [u8]>> {
    let module = &program.module;
    let mut entries = HashMap::default();
    for &node in module.named("dx.entryPoints") {
        // A library's first entry has no function.
        if let [function @ Some(_), name, ..] = *module.list(Some(node))?
            && let Metadata::Value(function) = module.node(function)?
        {
            entries.insert(*function, module.text(name)?);
        }
    }
    Ok(entries)
}

/// The number that `instruction` carries as metadata of `kind`.
fn carried_number(program: &Program, instruction: &Instruction, kind: u64) -> Fallible<Option<Address>> {
    let Some(&(_, node)) = instruction.attachments.iter().find(|(attached, _)| *attached == kind) else {
        return Ok(None);
    };
    let &[_, number, ..] = program.module.list(Some(node))? else {
        return Err(Cause::new("cut or damaged shader: an instruction's number is missing"));
    };
    Ok(Some(Address((program.module.integer(number)? as u32).into())))
}

impl<'a> Numbered<'a> {
    pub fn new(program: &Program, scopes: &Scopes, store: &'a Store) -> Fallible<Self> {
        let entries = entry_points(program)?;
        let mut functions: Vec<&Function> = program.functions.iter().collect();
        functions.sort_by_key(|function| !entries.contains_key(&function.value));
        let attached = || functions.iter().flat_map(|item| &item.instructions).flat_map(|item| &item.attachments);
        let pix = program.module.kind("pix-dxil-inst-num").filter(|kind| attached().any(|(found, _)| found == kind));
        let declare = program.names.iter().find(|(_, name)| *name == b"llvm.dbg.declare").map(|(value, _)| *value);

        let mut numbered = Self { places: Vec::new(), functions: Vec::new() };
        let mut counter = (0..).map(Address);
        for function in functions {
            let mut numbers = Vec::new();
            for instruction in &function.instructions {
                let number = match pix {
                    Some(kind) => carried_number(program, instruction, kind)?,
                    None if declare.is_some() && instruction.callee == declare => None,
                    None => counter.next(),
                };
                numbers.extend(number);
                numbered.places.extend(number.zip(instruction.place));
            }
            let (Some(first), Some(last)) = (numbers.iter().min(), numbers.iter().max()) else { continue };
            let linkage_name = program.names.get(&function.value).map(Vec::as_slice);
            let name = match (scopes.name_of(function.value), linkage_name.or(entries.get(&function.value).copied())) {
                (Some(name), _) => name.to_owned(),
                // The byte 1 tells LLVM that the name is mangled already.
                (None, Some(name)) => String::from_utf8_lossy(name).trim_start_matches('\x01').to_owned(),
                (None, None) => "??".to_owned(),
            };
            numbered.functions.push((*first..Address(last.0 + 1), store.keep_text(name)));
        }
        numbered.places.sort_by_key(|(address, _)| *address);
        Ok(numbered)
    }

    pub fn within(&self, range: Range<Address>) -> &[(Address, Place)] {
        let from = |edge: Address| self.places.partition_point(|(address, _)| *address < edge);
        &self.places[from(range.start)..from(range.end)]
    }

    pub fn place(&self, address: Address) -> Option<Place> {
        let index = self.places.binary_search_by_key(&address, |(start, _)| *start).ok()?;
        Some(self.places[index].1)
    }
}
