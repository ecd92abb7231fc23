//! Everything that depends on an instruction set.
//!
//! A compiler emits a *site* as a branch to an undefined symbol. A plain call becomes a no-op, which the kernel later
//! swaps for a trap. A jump or a conditional call cannot: the no-op would fall into the next function, or fire whatever
//! the condition. Such a branch stays, and goes to a *thunk* that holds the no-op and a return.

mod arm;
mod arm64;
mod handler;
mod interworking;
mod thumb;
mod thunk_code;
mod x86;

pub use arm::Arm;
pub use arm64::Arm64;
pub use interworking::ArmAndThumb;
use probelink_formats::macho::Cpu;
pub use thumb::Thumb;
pub use thunk_code::NamedThunks;
pub use x86::X86;

pub use crate::arch::handler::{ArchHandler, Branch, Code, Flow, Mode, Relocation, SiteFault, Thunk};

/// The built-in handler for the `cputype` of a Mach-O header.
pub fn for_cpu_type(cpu_type: u32) -> Option<&'static dyn ArchHandler> {
    Some(match cpu_type {
        Cpu::X86 => &X86::I386,
        Cpu::X86_64 => &X86::X86_64,
        Cpu::ARM => &ArmAndThumb,
        Cpu::ARM64 => &Arm64::LP64,
        Cpu::ARM64_32 => &Arm64::ILP32,
        _ => return None,
    })
}
