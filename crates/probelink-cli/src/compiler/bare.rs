//! Runs the compiler without the pass when nothing hints at probes, and looks at its image afterwards.
//!
//! That spares most links of a configure script the question for the linker, which takes as long as such a link.

use std::env;
use std::process::Command;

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
    NeedsPass,
}

fn names_sdk(compiler: &Compiler) -> bool {
    env::var_os("SDKROOT").is_some() || compiler.arguments.iter().any(|word| word == "-isysroot")
}

fn ask(compiler: &Compiler) -> Result<Option<Plan>> {
    Plan::ask(Command::new(&compiler.program), &compiler.arguments)
}

pub fn try_without_pass(compiler: &Compiler) -> Result<BareRun> {
    if !compiler.is_likely_for_elf() || VARIABLES.iter().any(|name| env::var_os(name).is_some()) {
        return Ok(BareRun::NotTried);
    }
    // From here on a signal must wait for `bare` to remove an image that nobody has looked at.
    let mut supervisor = Supervisor::new()?;
    let Some(bare) = BareCompiler::if_no_probes_are_likely(&compiler.arguments)? else {
        return Ok(match supervisor.check() {
            Ok(()) => BareRun::NotTried,
            Err(interrupted) => BareRun::Ended(Ending::of(Err(interrupted))),
        });
    };
    let mut child = Shims::spawn(compiler.command().args(&compiler.arguments), false)?;
    let ending = Ending::of(supervisor.wait(&mut child)?);

    let needs_pass = match ending {
        Ending::Signal(_) => return Ok(BareRun::Ended(ending)),
        _ if ending.is_success() && bare.has_made_image_without_probes()? => false,
        // The output may be no image at all, but a precompiled header or the like.
        _ if ending.is_success() => ask(compiler)?.is_none_or(|plan| Linker::of(&plan).is_some()),
        // A compiler for macOS by default may have failed for want of the linker that we would give it.
        _ if names_sdk(compiler) => ask(compiler)?.as_ref().and_then(Linker::of).is_some_and(|it| it.is_replaced),
        _ => false,
    };
    if needs_pass {
        return Ok(BareRun::NeedsPass);
    }
    bare.keep_output();
    Ok(BareRun::Ended(ending))
}
