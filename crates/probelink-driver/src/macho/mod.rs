//! Mach-O links: scan, reserve, link once, fill.
//!
//! Only the linker knows which functions survive and where they land, and it alone can make room in `__TEXT`. So it
//! gets the user's own objects, which keeps the debug map true, and one more that reserves sections. Afterwards its
//! map or symbol table says where each function is, and the pass fills the reservation.

mod fill;
mod invocation;
mod linkers;
mod locate;
pub(crate) mod map;
mod matcher;
mod reserve;
mod search;
mod side_files;

use std::ffi::OsString;

use fill::Attempt;
use invocation::Invocation;
pub(crate) use linkers::{Ld64, Linker, Lld, Zig};
use probelink_files::{At, Files};
use probelink_formats::macho::Cpu;
use reserve::Reservation;

use crate::inputs::Inputs;
use crate::process::{Messages, Runner};
use crate::scratch::{self, Scratch};
use crate::{Error, Job, Outcome};

/// A link in progress.
pub(crate) struct Session<'s> {
    job: &'s Job<'s>,
    invocation: Invocation,
    scratch: Scratch,
    cpu: Cpu,
}

impl Session<'_> {
    /// The user's arguments, with the image made in the scratch folder and the reservation as the last input.
    fn words(&self, reservation: &Reservation, extra: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
        let output = ["-o".into(), self.scratch.image().into()];
        let reserved = (!reservation.is_empty()).then(|| self.scratch.path(reserve::FILE_NAME).into());
        self.invocation.words.iter().cloned().chain(extra).chain(output).chain(reserved).collect()
    }
}

pub(crate) fn link(mut job: Job, linker: &dyn Linker) -> Result<Outcome, Error> {
    let invocation = linker.parse(&mut job.arguments)?;
    if !invocation.makes_image {
        return job.unchanged(&invocation.output);
    }
    let files = Files::default();
    let mut inputs = Inputs::new(&files, invocation.cpu);
    search::open_all(&invocation, &mut inputs)?;
    let Some(cpu) = check_inputs(&inputs)? else { return job.unchanged(&invocation.output) };
    if invocation.has_input(&invocation.output) {
        return Err(Error::Unsupported(format!("{} is both an input and the output", invocation.output.display())));
    }

    let mut runner = Runner::new(&job)?;
    let session = Session { job: &job, scratch: Scratch::new(&invocation.output)?, invocation, cpu };
    let mut reservation = Reservation::estimate(&inputs, cpu, job.link.options.omit_dof || session.invocation.no_dof)?;
    linker.extend(&mut reservation, &inputs, cpu);

    for first in [true, false] {
        reservation.write(&session)?;
        let words = linker.command(&session, &inputs, &reservation);
        if first {
            runner.run_beside(&words, Messages::Shown, || {
                inputs.index_names();
                fill::fault_in_memory(&reservation);
            })?;
        } else {
            scratch::remove(&session.scratch.path(linkers::LTO_PATH));
            runner.repeat(&words)?;
        }
        let located = linker.locate(&session, &mut inputs, &reservation, &mut runner)?;
        match fill::fill(&session, linker, &inputs, &located, &reservation)? {
            Attempt::TooSmall(needed) => {
                tracing::debug!("the reservation is too small; linking again");
                reservation.sections = needed;
            }
            Attempt::Done { streams, warnings } => {
                runner.check()?;
                side_files::publish(&session)?;
                job.write_profile(&streams)?;
                session.scratch.publish(&session.invocation.output)?;
                let outcome = Outcome { remaining: None, output: session.invocation.output.clone(), warnings };
                // Unmapping and freeing a large link takes longer than the exit that follows.
                std::mem::forget(inputs);
                std::mem::forget(files);
                return Ok(outcome);
            }
        }
    }
    Err(std::io::Error::other("two runs of the linker kept different probes")).at(&job.linker).map_err(Error::from)
}

/// Refuses bad objects that the linker is sure to load. Returns the link's CPU if there are probes to care for.
fn check_inputs(inputs: &Inputs) -> Result<Option<Cpu>, Error> {
    let direct = || inputs.units.iter().filter(|unit| !unit.is_lazy());
    direct().try_for_each(|unit| unit.probes.clone().map(drop))?;
    let reference = direct().chain(&inputs.units).find_map(|unit| Some((unit.member.label.as_str(), unit.cpu?)));
    let reference = inputs.cpu.map(|cpu| ("the link", cpu)).or(reference);
    let fits = |cpu: Option<Cpu>| cpu.zip(reference).is_none_or(|(cpu, reference)| cpu.same_family(reference.1));
    if !inputs.units.iter().any(|unit| unit.probes().any() && (!unit.is_lazy() || fits(unit.cpu))) {
        return Ok(None);
    }
    let Some((first, cpu)) = reference else {
        return Err(Error::Unsupported("a link of bitcode alone needs -arch".into()));
    };
    match direct().find(|unit| !fits(unit.cpu)).and_then(|unit| Some((unit, unit.cpu?))) {
        Some((unit, other)) => Err(Error::Pass(probelink::Error::MixedTargets {
            first: first.to_owned(),
            first_target: cpu.to_string(),
            second: unit.member.label.clone(),
            second_target: other.to_string(),
        })),
        None => Ok(Some(cpu)),
    }
}
