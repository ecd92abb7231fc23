//! Runs the compiler without the pass when nothing hints at probes, and looks at its image afterwards.
//!
//! That spares most links of a configure script the question for the linker, which takes as long as such a link.

use std::env;

use anyhow::Result;
use probelink_driver::BareCompiler;
use probelink_files::os::Supervisor;

use crate::compiler::find::Compiler;
use crate::compiler::linker::Linker;
use crate::compiler::plan::Plan;
use crate::shims::{Ending, Shims};

/// With one of these set, even a link without probes needs the pass, or the arguments do not tell the whole link.
const VARIABLES: [&str; 2] = ["PROBELINK_PROFILE_DIR", "CCC_OVERRIDE_OPTIONS"];

pub enum BareRun {
    NotTried,
    /// The command needed no pass.
    Ended(Ending),
    /// The command must run again with the pass. The user has seen its messages.
    NeedsPass(Option<Plan>),
}

fn names_sdk(compiler: &Compiler) -> bool {
    env::var_os("SDKROOT").is_some() || compiler.arguments.iter().any(|word| word == "-isysroot")
}

/// `supervisor` holds back a signal until an image that nobody has looked at is removed.
pub fn try_without_pass(compiler: &Compiler, supervisor: &mut Supervisor) -> Result<BareRun> {
    if !compiler.is_likely_for_elf() || VARIABLES.iter().any(|name| env::var_os(name).is_some()) {
        return Ok(BareRun::NotTried);
    }
    let Some(bare) = BareCompiler::if_no_probes_are_likely(&compiler.arguments)? else {
        return Ok(BareRun::NotTried);
    };
    let mut child = Shims::spawn(compiler.command().args(&compiler.arguments), false)?;
    let ending = Ending::of(supervisor.wait(&mut child)?);

    let is_settled = match ending {
        Ending::Signal(_) => return Ok(BareRun::Ended(ending)),
        _ if ending.is_success() => bare.has_made_image_without_probes()?,
        // A compiler for macOS by default may have failed for want of the linker that we would give it.
        _ => !names_sdk(compiler),
    };
    if !is_settled {
        let plan = Plan::ask(compiler.command_for_question(), &compiler.arguments)?;
        let linker = plan.as_ref().and_then(Linker::of);
        let needs_pass = match ending.is_success() {
            // Without a linker, the output is no image, but a precompiled header or the like.
            true => plan.is_none() || linker.is_some(),
            false => linker.is_some_and(|linker| linker.is_replaced),
        };
        if needs_pass {
            return Ok(BareRun::NeedsPass(plan));
        }
    }
    bare.keep_output();
    Ok(BareRun::Ended(ending))
}
