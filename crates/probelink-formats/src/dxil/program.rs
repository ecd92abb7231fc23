//! The instructions of a shader, as far as their numbers and places go.
//!
//! Each record in a function's block is one instruction, except for the count of basic blocks and the two that give the
//! last instruction a place. A call names its callee by the distance back from the next value, so it matters which
//! instructions make a value. A record of an unknown kind is an error, since it could shift every later address.

use std::collections::HashMap;

use crate::bitcode::{Block, BlockInfo, Item, Metadata, MetadataIndex, Module, Record, Value, ValueIndex, block_kind};
use crate::dxil::fields::damaged;
use crate::error::{FormatError, Result};

const TYPE_VOID: u64 = 2;
const TYPE_POINTER: u64 = 8;
const TYPE_FUNCTION: u64 = 21;
/// The count of types, and the name of the next struct.
const TYPE_UNNUMBERED: [u64; 2] = [1, 19];

const COUNT_OF_BLOCKS: u64 = 1;
const SAME_PLACE: u64 = 33;
const CALL: u64 = 34;
const PLACE: u64 = 35;
/// Arithmetic, casts, addresses, selects, comparisons, phis, loads, atomics and operations on vectors and structs.
const WITH_VALUE: [u64; 22] = [2, 3, 4, 5, 6, 7, 8, 9, 16, 19, 20, 23, 26, 27, 28, 29, 30, 37, 38, 41, 43, 46];
/// Returns, branches, switches, `unreachable`, stores and fences.
const WITHOUT_VALUE: [u64; 10] = [10, 11, 12, 15, 24, 31, 36, 42, 44, 45];
const CALL_HAS_TYPE: u64 = 1 << 15;
const VALUE_NAME: u64 = 1;

/// A place in the source, as an instruction or an inlined call has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1, or 0.
    pub column: u32,
    /// The block or function that it is in.
    pub scope: Option<MetadataIndex>,
    /// The place of the call through which that function was inlined.
    pub inlined_at: Option<MetadataIndex>,
}

impl Place {
    const LOCATION: u64 = 7;

    /// The place that a node of metadata holds.
    pub fn of_node(module: &Module, node: MetadataIndex) -> Result<Self> {
        match module.node(Some(node))? {
            Metadata::Special(Self::LOCATION, operands) if let [_, line, column, scope, call, ..] = operands[..] => {
                let scope = Some(MetadataIndex(scope as usize));
                Ok(Self {
                    line: line as u32,
                    column: column as u32,
                    scope,
                    inlined_at: MetadataIndex::from_operand(call),
                })
            }
            _ => Err(damaged("the place of an inlined call is no place")),
        }
    }
}

/// One instruction.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Instruction {
    /// Where it comes from.
    pub place: Option<Place>,
    /// What it calls.
    pub callee: Option<ValueIndex>,
    /// Its other metadata, each under the number that [`Module::kind`] gives.
    pub attachments: Vec<(u64, MetadataIndex)>,
}

/// A function with a body.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Function {
    /// Its value.
    pub value: ValueIndex,
    /// Its instructions.
    pub instructions: Vec<Instruction>,
}

enum Type {
    Void,
    Pointer(u64),
    Function { result: u64, parameters: usize },
    Other,
}

/// A shader's module, with its functions.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Program<'a> {
    /// What is outside the functions.
    pub module: Module<'a>,
    /// In the module's order.
    pub functions: Vec<Function>,
    /// The names of its globals.
    pub names: HashMap<ValueIndex, Vec<u8>>,
}

#[derive(Default)]
struct Reader {
    types: Vec<Type>,
    functions: Vec<Function>,
    names: HashMap<ValueIndex, Vec<u8>>,
}

impl<'a> Program<'a> {
    /// Reads bitcode of LLVM 3.7.
    pub fn read(bitcode: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::default();
        let modules = Module::read_with(bitcode, |module, block, info| match block.kind {
            block_kind::TYPES => reader.read_types(block, info),
            block_kind::VALUE_NAMES => reader.read_names(block, info),
            block_kind::FUNCTION => reader.read_function(module, block, info),
            _ => Ok(()),
        })?;
        let [module] = modules.try_into().map_err(|_| damaged("it has several modules"))?;
        if reader.next_body(&module).is_some() {
            return Err(damaged("a function lacks its body"));
        }
        Ok(Self { module, functions: reader.functions, names: reader.names })
    }
}

impl Reader {
    fn read_types(&mut self, mut block: Block, info: &mut BlockInfo) -> Result<()> {
        while let Some(record) = block.next_record(info)? {
            self.types.push(match record.code {
                TYPE_VOID => Type::Void,
                TYPE_POINTER => Type::Pointer(record.operand(0)?),
                TYPE_FUNCTION => Type::Function { result: record.operand(1)?, parameters: record.operands.len() - 2 },
                code if TYPE_UNNUMBERED.contains(&code) => continue,
                _ => Type::Other,
            });
        }
        Ok(())
    }

    fn read_names(&mut self, mut block: Block, info: &mut BlockInfo) -> Result<()> {
        while let Some(record) = block.next_record(info)? {
            if record.code == VALUE_NAME {
                self.names.insert(ValueIndex(record.operand(0)? as usize), record.text(1));
            }
        }
        Ok(())
    }

    /// Whether a function of this type gives a value, and the number of its parameters.
    fn signature(&self, index: u64) -> Result<(bool, usize)> {
        let get = |index: u64| self.types.get(index as usize);
        let function = if let Some(&Type::Pointer(target)) = get(index) { get(target) } else { get(index) };
        match function {
            Some(&Type::Function { result, parameters }) => Ok((!matches!(get(result), Some(Type::Void)), parameters)),
            _ => Err(damaged("a function's type is none")),
        }
    }

    /// Bodies come in the order of the functions that are not mere declarations. Gives the next, with its type.
    fn next_body(&self, module: &Module) -> Option<(ValueIndex, u64)> {
        let first = self.functions.last().map_or(0, |last| last.value.0 + 1);
        module.values.iter().enumerate().skip(first).find_map(|(index, value)| match value {
            Value::Function(operands) if let [own_type, _, 0, ..] = operands[..] => Some((ValueIndex(index), own_type)),
            _ => None,
        })
    }

    /// The callee, and whether the call makes a value.
    fn read_call(&self, module: &Module, record: &Record, next_value: usize) -> Result<(Option<ValueIndex>, bool)> {
        let has_type = record.operand(1)? & CALL_HAS_TYPE != 0;
        let distance = record.operand(if has_type { 3 } else { 2 })?;
        let callee = next_value.checked_sub(distance as usize).map(ValueIndex);
        let callee_type = match callee.and_then(|callee| module.values.get(callee.0)) {
            Some(Value::Function(operands)) if !operands.is_empty() => operands[0],
            // A shader has no indirect calls, so the count of values has gone wrong.
            _ => return Err(damaged("a call's callee is no function")),
        };
        Ok((callee, self.signature(callee_type)?.0))
    }

    fn read_function<'a>(&mut self, module: &mut Module<'a>, mut block: Block<'a>, info: &mut BlockInfo) -> Result<()> {
        let (value, own_type) = self.next_body(module).ok_or_else(|| damaged("a body belongs to no function"))?;
        let globals = module.values.len();
        let mut next_value = globals + self.signature(own_type)?.1;
        let mut instructions: Vec<Instruction> = Vec::new();
        let mut last_place = None;
        while let Some(item) = block.read(info)? {
            let record = match item {
                Item::Record(record) => record,
                Item::Block(inner) if inner.kind == block_kind::CONSTANTS => {
                    module.read_constants(inner, info)?;
                    next_value += module.values.drain(globals..).count();
                    continue;
                }
                Item::Block(inner) if inner.kind == block_kind::ATTACHMENTS => {
                    read_attachments(inner, info, &mut instructions)?;
                    continue;
                }
                Item::Block(_) => continue,
            };
            match record.code {
                COUNT_OF_BLOCKS => {}
                PLACE | SAME_PLACE => {
                    if record.code == PLACE {
                        last_place = Some(read_place(record)?);
                    }
                    instructions.last_mut().ok_or_else(|| damaged("a place has no instruction"))?.place = last_place;
                }
                CALL => {
                    let (callee, has_value) = self.read_call(module, record, next_value)?;
                    instructions.push(Instruction { callee, ..Instruction::default() });
                    next_value += usize::from(has_value);
                }
                code if WITH_VALUE.contains(&code) || WITHOUT_VALUE.contains(&code) => {
                    instructions.push(Instruction::default());
                    next_value += usize::from(WITH_VALUE.contains(&code));
                }
                code => return Err(FormatError::new(format!("a function has a record of the unknown kind {code}"))),
            }
        }
        self.functions.push(Function { value, instructions });
        Ok(())
    }
}

fn read_place(record: &Record) -> Result<Place> {
    Ok(Place {
        line: record.operand(0)? as u32,
        column: record.operand(1)? as u32,
        scope: MetadataIndex::from_operand(record.operand(2)?),
        inlined_at: MetadataIndex::from_operand(record.operand(3)?),
    })
}

/// A record is an instruction's position and pairs of a kind and a node. Without the position, it is the function's.
fn read_attachments(mut block: Block, info: &mut BlockInfo, instructions: &mut [Instruction]) -> Result<()> {
    while let Some(record) = block.next_record(info)? {
        if let [position, pairs @ ..] = &record.operands[..]
            && let (pairs, []) = pairs.as_chunks()
        {
            let instruction = instructions.get_mut(*position as usize);
            let attachments = &mut instruction.ok_or_else(|| damaged("metadata has no instruction"))?.attachments;
            attachments.extend(pairs.iter().map(|&[kind, node]| (kind, MetadataIndex(node as usize))));
        }
    }
    Ok(())
}
