//! 32-bit ARM objects, in which each site is either A32 or Thumb.

use probelink_comdat::Address;
use probelink_dtrace::{DataModel, SiteKind};

use crate::arch::arm::Arm;
use crate::arch::handler::{ArchHandler, Branch, Code, Flow, Mode, Relocation, SiteFault, Thunk};
use crate::arch::thumb::{self, Thumb};

/// Hands each site to [`Arm`] or [`Thumb`], by its relocation.
#[derive(Debug, Clone, Copy)]
pub struct ArmAndThumb;

fn handler(mode: Mode) -> &'static dyn ArchHandler {
    if mode == Mode::Main { &Arm } else { &Thumb }
}

impl ArchHandler for ArmAndThumb {
    fn name(&self) -> &str {
        Arm.name()
    }

    fn data_model(&self) -> DataModel {
        Arm.data_model()
    }

    fn inspect(&self, relocation: Relocation, code: &[u8]) -> Result<Branch, SiteFault> {
        handler(if relocation.kind == thumb::RELOC_BR22 { Mode::Alternate } else { Mode::Main })
            .inspect(relocation, code)
    }

    fn no_op(&self, mode: Mode, kind: SiteKind) -> Code {
        handler(mode).no_op(mode, kind)
    }

    fn thunk(&self, mode: Mode, flow: Flow, kind: SiteKind) -> Thunk {
        handler(mode).thunk(mode, flow, kind)
    }

    fn redirect(&self, branch: &Branch, from: Address, to: Address) -> Result<Code, SiteFault> {
        handler(branch.mode).redirect(branch, from, to)
    }

    fn destination(&self, branch: &Branch, from: Address) -> Option<Address> {
        handler(branch.mode).destination(branch, from)
    }

    fn silence(&self, branch: &Branch, kind: SiteKind) -> Option<Code> {
        handler(branch.mode).silence(branch, kind)
    }

    fn stored_address(&self, mode: Mode, site: Address) -> Address {
        handler(mode).stored_address(mode, site)
    }

    fn site_address(&self, stored: Address) -> (Address, Mode) {
        handler(if stored.0 & 1 == 1 { Mode::Alternate } else { Mode::Main }).site_address(stored)
    }
}
