//! Space for the sites of bitcode, sized after LTO has compiled them and before lld lays out the image.
//!
//! lld reads the files of `-sectcreate` only after LTO, and appends each to the section that it names. The first of
//! ours is a pipe with a few bytes in it. When they are gone, LTO is over. The driver then measures LTO's objects, gives
//! the other files their sizes, and closes the pipe. So code is generated once, however often a site was inlined.
//!
//! This only saves time. If the sections turn out too small, the linker runs again.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use probelink::THUNK_SECTION;
use probelink_files::At;
use probelink_files::os::InheritedPipe;

use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::macho::estimate::Needs;
use crate::macho::reservation::{LTO_DOF_SECTION, Reservation, ReservedSection};
use crate::output::scratch::Scratch;
use crate::run::backend::{LinkerCommand, OptionalArguments};
use crate::run::runner::Run;
use crate::run::threads::Foreground;

/// They end up among the thunks, and keep those aligned.
const PIPE_BYTES: [u8; 16] = [0; 16];
/// No system call waits for a pipe to become empty.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A file of zeros that lld appends to a reserved section.
struct Extension {
    path: PathBuf,
    is_for_thunks: bool,
}

impl Extension {
    fn total(&self, sections: &[ReservedSection]) -> u64 {
        sections.iter().filter(|section| section.holds_thunks == self.is_for_thunks).map(|section| section.size).sum()
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        File::create(&self.path)?.set_len(size)
    }
}

fn grow<'a>(extensions: &[Extension], inputs: &LinkInputs<'a>, reservation: &Reservation<'a>) -> Result<(), Error> {
    let _span = tracing::debug_span!("grow").entered();
    let mut objects = Vec::from_iter(reservation.expected.iter());
    if let Some(lto) = &reservation.lto {
        objects.extend(lto.new_objects(inputs)?);
    }
    let needed = Needs::of(objects.into_iter(), inputs)?.sections();
    for extension in extensions {
        let lacking = extension.total(&needed).saturating_sub(extension.total(&reservation.sections));
        extension.resize(lacking).at(&extension.path)?;
    }
    Ok(())
}

/// Adds the pipe to `command`. Where there can be none, the command stays as it is.
pub(super) fn run<'r, 'a>(
    mut command: LinkerCommand,
    inputs: &'r LinkInputs<'a>,
    reservation: &'r Reservation<'a>,
    scratch: &Scratch,
) -> Result<Run<'r>, Error> {
    let pipe_path = scratch.path("pipe");
    let Ok(pipe) = InheritedPipe::new(&pipe_path, &PIPE_BYTES) else {
        return Ok(Run::alone(vec![command]));
    };
    let required = command.arguments.len();
    command.arguments.extend(["-sectcreate".into(), "__TEXT".into(), THUNK_SECTION.into(), pipe_path.into()]);
    let mut extensions = Vec::new();
    for section in reservation.sections.iter().filter(|section| section.holds_thunks || section.name == LTO_DOF_SECTION)
    {
        let extension = Extension { path: scratch.path(&section.name), is_for_thunks: section.holds_thunks };
        extension.resize(0).at(&extension.path)?;
        command.arguments.extend([
            "-sectcreate".into(),
            "__TEXT".into(),
            (&section.name).into(),
            (&extension.path).into(),
        ]);
        extensions.push(extension);
    }
    // A wrapper that closes descriptors makes lld fail at the pipe.
    let were_used = Arc::new(AtomicBool::new(false));
    command.optional =
        Some(OptionalArguments { count: command.arguments.len() - required, were_used: were_used.clone() });

    let background = move |linker: &Foreground| {
        while let Ok(false) = pipe.was_read() {
            if linker.ends_within(POLL_INTERVAL) {
                return;
            }
        }
        were_used.store(true, Ordering::SeqCst);
        // Accounting reads the same objects, and reports any fault in them.
        if let Err(error) = grow(&extensions, inputs, reservation) {
            tracing::debug!(%error, "the reserved sections cannot grow");
        }
    };
    Ok(Run { commands: vec![command], background: Box::new(background) })
}
