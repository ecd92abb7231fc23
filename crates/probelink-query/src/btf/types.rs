//! From the type names in a DOF to BTF types.

use probelink::dtrace::{BaseType, CType, DataModel, Error, TagKind};
use probelink_formats::macho::Cpu;

use crate::btf::writer::{Kind, TypeId, VOID, Writer, identifier};

const SIGNED: u32 = 1 << 24;
const BOOL: u32 = 4 << 24;
const IS_UNION: u32 = 1 << 31;
const STATIC: u32 = 0;
const WHOLE_ITEM: u32 = u32::MAX;

pub(super) struct Types {
    pub writer: Writer,
    model: DataModel,
    long_double_size: u32,
}

impl Types {
    pub fn new(cpu: Cpu) -> Self {
        let model = if cpu.is_wide() { DataModel::Lp64 } else { DataModel::Ilp32 };
        Self {
            writer: Writer::default(),
            model,
            long_double_size: if matches!(cpu.family, Cpu::X86 | Cpu::X86_64) { 16 } else { 8 },
        }
    }

    pub fn probe(&mut self, provider: &str, probe: &str, arguments: &[String]) -> Result<(), Error> {
        let mut parameters = Vec::new();
        for (index, text) in arguments.iter().enumerate() {
            let id = self.whole(&CType::parse(text)?);
            parameters.extend([self.writer.string(&format!("arg{index}")), id.0]);
        }
        let prototype = self.writer.add(Kind::Prototype, "", arguments.len() as u32, VOID.0, &parameters);
        let name = identifier(&format!("{provider}_{}", probe.replace('-', "__")));
        let function = self.writer.add(Kind::Function, &name, STATIC, prototype.0, &[]);
        self.writer.add(Kind::Tag, &format!("{provider}:{probe}"), 0, function.0, &[WHOLE_ITEM]);
        Ok(())
    }

    fn whole(&mut self, spelled: &CType) -> TypeId {
        let mut id = match &spelled.base {
            // The kernel wants a size for whatever is not behind a pointer, and a DOF knows nothing of the members.
            BaseType::Tag(kind @ (TagKind::Struct | TagKind::Union), name) if spelled.pointers == 0 => {
                self.writer.add(if *kind == TagKind::Union { Kind::Union } else { Kind::Struct }, name, 0, 0, &[])
            }
            base => self.base(base),
        };
        if spelled.function {
            id = self.writer.add(Kind::Prototype, "", 0, id.0, &[]);
        }
        for _ in 0..spelled.pointers {
            id = self.writer.add(Kind::Pointer, "", 0, id.0, &[]);
        }
        for &length in spelled.lengths.iter().rev() {
            let index = self.arithmetic("unsigned int");
            id = self.writer.add(Kind::Array, "", 0, 0, &[id.0, index.0, length]);
        }
        id
    }

    fn base(&mut self, base: &BaseType) -> TypeId {
        match base {
            BaseType::Arithmetic(name) => self.arithmetic(name),
            BaseType::Tag(TagKind::Enum, _) => self.arithmetic("int"),
            BaseType::Tag(kind, name) => {
                self.writer.add(Kind::Forward, name, if *kind == TagKind::Union { IS_UNION } else { 0 }, 0, &[])
            }
            BaseType::Typedef(name) => {
                // A DOF has only the name of a user's typedef, and DTrace takes it for an `int`.
                let target = match (name.as_str(), CType::builtin(name, self.model)) {
                    ("id_t", _) => self.arithmetic("unsigned int"),
                    (_, Some(target)) => self.whole(&target),
                    (_, None) => self.arithmetic("int"),
                };
                self.writer.add(Kind::Typedef, name, 0, target.0, &[])
            }
        }
    }

    fn arithmetic(&mut self, name: &str) -> TypeId {
        let has = |word| name.split(' ').any(|part| part == word);
        let size = match name {
            "void" => return VOID,
            "float" => 4,
            "double" => 8,
            "long double" => self.long_double_size,
            _ if has("char") || has("_Bool") => 1,
            _ if has("short") => 2,
            _ if name.contains("long long") || has("long") && self.model == DataModel::Lp64 => 8,
            _ => 4,
        };
        if has("float") || has("double") {
            return self.writer.add(Kind::Float, name, 0, size, &[]);
        }
        let encoding = if has("_Bool") {
            BOOL
        } else if has("unsigned") {
            0
        } else {
            SIGNED
        };
        self.writer.add(Kind::Int, name, 0, size, &[encoding | (8 * size)])
    }
}
