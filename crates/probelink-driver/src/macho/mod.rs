//! Mach-O links: scan, reserve, link once, fill.
//!
//! Only the linker knows which functions survive and where they land, and it alone can make room in `__TEXT`. So it
//! gets the user's own objects, which keeps the debug map true, and one more that reserves sections. Afterwards its
//! map or symbol table says where each function is, and the pass fills the reservation.

mod fill;
mod forecast;
mod invocation;
mod linkers;
mod locate;
pub(crate) mod map;
mod matcher;
mod pool;
mod reserve;
mod search;
mod side_files;

use std::ffi::OsString;

use fill::Attempt;
use forecast::{Expected, Forecast};
use invocation::Invocation;
pub(crate) use linkers::{Ld64, Linker, Lld, Zig};
use probelink::Options;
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
    fn options(&self) -> Options {
        let mut options = self.job.link.options;
        options.omit_dof |= self.invocation.no_dof;
        options
    }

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
    let mut reservation = Reservation::estimate(&inputs, cpu, session.options().omit_dof)?;
    linker.extend(&mut reservation, &inputs, cpu);
    reservation.write(&session)?;

    let running = runner.start(&linker.command(&session, &inputs, &reservation), Messages::Shown)?;
    inputs.index_names();
    let expected = Expected::new(&inputs);
    let pass = expected.as_ref().and_then(|expected| expected.pass(session.options()));
    let forecast = expected.as_ref().zip(pass.as_ref()).and_then(|(expected, pass)| Forecast::new(expected, pass));
    runner.wait(running)?;

    let located = linker.locate(&session, &mut inputs, &reservation, &mut runner)?;
    let mut attempt = fill::fill(&session, linker, &inputs, &located, &reservation, forecast)?;
    if let Attempt::TooSmall(needed) = attempt {
        tracing::debug!("the reservation is too small; linking again");
        reservation.sections = needed;
        reservation.write(&session)?;
        scratch::remove(&session.scratch.path(linkers::LTO_PATH));
        runner.repeat(&linker.command(&session, &inputs, &reservation))?;
        let located = linker.locate(&session, &mut inputs, &reservation, &mut runner)?;
        attempt = fill::fill(&session, linker, &inputs, &located, &reservation, None)?;
    }
    let Attempt::Done { streams, warnings } = attempt else {
        return Ok(Err(std::io::Error::other("two runs of the linker kept different probes")).at(&job.linker)?);
    };
    runner.check()?;
    side_files::publish(&session)?;
    job.write_profile(&streams)?;
    session.scratch.publish(&session.invocation.output)?;
    // Unmapping and freeing a large link takes longer than the exit that follows.
    drop(pass);
    std::mem::forget((expected, inputs));
    std::mem::forget(files);
    Ok(Outcome { remaining: None, output: session.invocation.output.clone(), warnings })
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
