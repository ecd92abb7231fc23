//! An `ArchHandler` for an instruction set that probelink does not know.

use probelink::arch::{ArchHandler, Branch, Code, Flow, Mode, Relocation, SiteFault, Thunk};
use probelink::dtrace::DataModel;
use probelink::{Address, SiteKind};

pub const R_RISCV_JAL: u32 = 17;
/// `jal ra` and `jal zero`, without a target.
pub const CALL: u32 = 0x0000_00ef;
pub const JUMP: u32 = 0x0000_006f;
const NOP: u32 = 0x0000_0013;
const LI_A0_0: u32 = 0x0000_0513;
const RET: u32 = 0x0000_8067;

pub struct RiscV;

impl ArchHandler for RiscV {
    fn name(&self) -> &str {
        "riscv64"
    }

    fn data_model(&self) -> DataModel {
        DataModel::Lp64
    }

    fn inspect(&self, relocation: Relocation, code: &[u8]) -> Result<Branch, SiteFault> {
        if relocation.kind != R_RISCV_JAL {
            return Err(SiteFault::NotABranch);
        }
        let bytes =
            *code.get(relocation.offset.0 as usize..).and_then(<[u8]>::first_chunk).ok_or(SiteFault::Truncated)?;
        let flow = match u32::from_le_bytes(bytes) & 0xfff {
            CALL => Flow::Call,
            JUMP => Flow::Jump,
            _ => return Err(SiteFault::UnknownInstruction(Code::new(bytes))),
        };
        Ok(Branch::new(relocation.offset, Code::new(bytes), flow))
    }

    fn no_op(&self, _mode: Mode, kind: SiteKind) -> Code {
        Code::new(if kind == SiteKind::Probe { NOP } else { LI_A0_0 }.to_le_bytes())
    }

    fn thunk(&self, mode: Mode, _flow: Flow, kind: SiteKind) -> Thunk {
        Thunk::new(&[], self.no_op(mode, kind), &RET.to_le_bytes())
    }

    fn redirect(&self, _branch: &Branch, from: Address, to: Address) -> Result<Code, SiteFault> {
        let distance = to.distance_from(from);
        if !(-(1 << 20)..1 << 20).contains(&distance) {
            return Err(SiteFault::OutOfRange(distance));
        }
        let bits = |shift: u32, count: u32| distance as u32 >> shift & ((1 << count) - 1);
        Ok(Code::new(
            (bits(20, 1) << 31 | bits(1, 10) << 21 | bits(11, 1) << 20 | bits(12, 8) << 12 | JUMP).to_le_bytes(),
        ))
    }
}
