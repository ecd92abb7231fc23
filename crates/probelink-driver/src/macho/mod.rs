//! Mach-O links: scan, reserve, link, account, fill, verify, publish.
//!
//! Only the linker knows which functions survive and where they land, and it alone can make room in `__TEXT`. So it
//! gets the user's own objects, which keeps the debug map true, and one more that reserves sections. Afterwards its
//! map or symbol table must account for every function with probes, in a [ledger], before the reservation is filled.

mod contents;
mod estimate;
mod fill;
mod forecast;
mod gate;
mod invocation;
mod ledger;
mod linkers;
mod lto;
pub(crate) mod map;
mod namesakes;
mod platform;
mod pool;
mod reserve;
mod search;
mod side_files;
mod top_up;
mod universe;
mod write;

use std::ffi::OsString;

pub(crate) use contents::Contents;
use estimate::Needs;
use fill::Filled;
use forecast::Forecast;
use invocation::Invocation;
use linkers::Evidence;
pub(crate) use linkers::{Ld64, Linker, Lld, Zig};
use lto::LtoObjects;
use probelink::{Options, Streams};
use probelink_files::{At, Files, folder_of};
use probelink_formats::FileKind;
use probelink_formats::macho::{Cpu, MachO};
use probelink_query::CheckOptions;
use reserve::{Reservation, Room, Timing};
use universe::Universe;

use crate::cores::Cores;
use crate::host::Running;
use crate::inputs::Inputs;
use crate::job::{Ending, Job};
use crate::scratch::{Scratch, Traces};
use crate::{Error, LinkerCommand, Warning, verify};

/// One to find the inputs that only the linker knows of, one to find their sites, and one with room for these.
const MAX_RUNS: usize = 3;

/// A link in progress.
pub(crate) struct Session<'s> {
    job: &'s Job<'s>,
    linker: &'s dyn Linker,
    invocation: &'s Invocation,
    scratch: Scratch,
    traces: Traces,
    cpu: Cpu,
}

/// What one run of the linker is given.
pub(crate) struct Run {
    reservation: Reservation,
    /// Set if some bitcode has probes.
    lto: Option<LtoObjects>,
    /// Whether the image is likely to be changed afterwards. If not, the run must give the linker's own bytes.
    will_edit: bool,
    is_first: bool,
}

/// What a run of the linker leads to.
enum Next {
    /// The scratch folder has the finished image, or the linker made none.
    Publish(Finished),
    /// The linker must run again with just this room.
    RepeatWith(Vec<Room>),
    /// It must run again, prepared for the inputs that it has shown.
    RepeatForNewInputs,
    /// Nothing that was loaded has probes, so the image is to be the linker's own.
    LeaveAlone,
}

#[derive(Default)]
struct Finished {
    streams: Streams,
    warnings: Vec<Warning>,
}

pub(crate) fn link(mut job: Job, linker: &dyn Linker) -> Result<Ending, Error> {
    let invocation = &linker.parse(&mut job.arguments)?;
    let output = &invocation.output;
    if !invocation.makes_image {
        return job.unchanged(output);
    }
    if output.is_dir() || !folder_of(output).is_dir() {
        // No image can be written, which the linker says best.
        let mut arguments = job.own_arguments();
        arguments.extend(linker.flag_to_pass_over_probes().map(OsString::from));
        return job.without_the_pass(arguments, output);
    }
    let files = Files::default();
    let inputs = Inputs::new(&files, invocation.cpu);
    let mut universe = Universe::scan(invocation, &inputs)?;
    if !universe.may_have_probes() && !invocation.has_sources {
        return job.unchanged(output);
    }
    if invocation.has_input(output) {
        return Err(Error::Unsupported(format!("{} is both an input and the output", output.display())));
    }

    job.host.check_cancelled()?;
    let scratch = Scratch::new(output)?;
    if invocation.has_sources && !(linker.compile(&job, &scratch, &mut universe)? && universe.may_have_probes()) {
        return job.unchanged(output);
    }
    let traces = scratch.traces(linker.unnamed_lto_object());
    let session = Session { job: &job, linker, invocation, scratch, traces, cpu: universe.cpu()? };
    let warnings = session.run(&mut universe)?;
    drop(session);
    job.release(universe);
    job.release(inputs);
    job.release(files);
    Ok(Ending::Linked { output: output.clone(), warnings })
}

impl Session<'_> {
    fn options(&self) -> Options {
        let mut options = self.job.link.options;
        options.omit_dof |= self.invocation.has("-no_dtrace_dof");
        options
    }

    fn run(&self, universe: &mut Universe) -> Result<Vec<Warning>, Error> {
        side_files::write_reproducer(self)?;
        let mut reservation = Reservation::prepare(self, universe)?;
        for number in 1..=MAX_RUNS {
            let lto = LtoObjects::prepare(self, universe)?;
            let will_edit = !reservation.is_empty() || universe.is_sure_of_probes();
            let mut run = Run { reservation, lto, will_edit, is_first: number == 1 };
            reservation = match self.link_and_fill(universe, &mut run)? {
                Next::Publish(finished) => return self.publish(finished),
                Next::RepeatWith(rooms) => run.reservation.with_rooms(rooms),
                Next::RepeatForNewInputs => Reservation::prepare(self, universe)?,
                Next::LeaveAlone => {
                    self.job.host.repeat(|| self.job.command(self.job.own_arguments()))?;
                    self.job.write_profile(&Streams::default())?;
                    return Ok(Vec::new());
                }
            };
            tracing::debug!("linking again");
            if let Some(lto) = &run.lto {
                lto.discard()?;
            }
        }
        Err(Error::Mismatch(format!("{}: each run of the linker kept other probes", self.invocation.output.display())))
    }

    fn link_and_fill(&self, universe: &mut Universe, run: &mut Run) -> Result<Next, Error> {
        run.reservation.write(self)?;
        let expected = universe.expected_native();
        let pass = std::sync::OnceLock::new();
        let (needs, forecast) = self.run_linker(universe, run, |linker| {
            let needs = self.settle_rooms(universe, run, linker);
            let forecast = Forecast::new(&expected, &pass, self.options());
            if let Some(gate) = run.reservation.gate() {
                gate.attend(linker);
            }
            Ok((needs?, forecast))
        })?;
        run.reservation.rooms = needs.rooms;
        run.reservation.digest = needs.digest;
        let run = &*run;

        let files = Files::default();
        let bytes = if self.scratch.image().exists() { files.map(self.scratch.image())? } else { &[] };
        if FileKind::of(bytes) != FileKind::MachO {
            // The linker has done something else, such as print its version or write bitcode.
            return Ok(Next::Publish(Finished::default()));
        }
        let image = MachO::parse(bytes).at(&self.invocation.output)?;
        let mut warnings = Vec::new();
        let ledger = match self.linker.account(self, universe, run, &image, &mut warnings)? {
            Evidence::Complete(ledger) => ledger,
            Evidence::UnexpectedInputs => return Ok(Next::RepeatForNewInputs),
        };
        if !ledger.has_probes() && !run.will_edit {
            self.verify(false, &mut warnings)?;
            return Ok(Next::Publish(Finished { streams: Streams::default(), warnings }));
        }
        if !ledger.has_probes() && self.job.host.can_run()? {
            return Ok(Next::LeaveAlone);
        }

        let streams = match fill::fill(self, run, &ledger, forecast, &mut warnings)? {
            Filled::Done(streams) => streams,
            Filled::NeedsOtherRoom(rooms) => return Ok(Next::RepeatWith(rooms)),
        };
        let described = self.verify(self.linker.signing_identifier(self, run).is_some(), &mut warnings)?;
        let placed = if self.options().omit_dof { 0 } else { ledger.site_count() };
        if described != placed {
            let output = self.invocation.output.display();
            return Err(Error::Mismatch(format!(
                "{output}: its DOFs describe {described} sites, and {placed} are live"
            )));
        }
        self.job.release(ledger);
        self.job.release(files);
        Ok(Next::Publish(Finished { streams, warnings }))
    }

    /// Does `work` while the linker runs. A run after the first is quiet, since the user has seen its messages.
    fn run_linker<T>(
        &self,
        universe: &Universe,
        run: &Run,
        work: impl FnOnce(&mut Running) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let command = || self.command(run, self.linker.arguments(self, universe, run));
        let result = match run.is_first {
            true => self.job.host.run_while(command(), work),
            false => self.job.host.repeat_while(command, work),
        };
        if matches!(result, Err(Error::LinkerFailed(_))) {
            side_files::publish(self)?;
        }
        result?
    }

    /// The rooms that the running linker gets in the end.
    fn settle_rooms(&self, universe: &Universe, run: &Run, linker: &mut Running) -> Result<Needs, Error> {
        let mut needs = Needs { rooms: run.reservation.rooms.clone(), digest: run.reservation.digest };
        match (&run.reservation.timing, &run.lto) {
            (Timing::Late(gate), _) => needs = Reservation::deliver_late(self, universe, gate)?,
            (Timing::AfterLto(top_up), Some(lto)) => top_up.serve(linker, &mut needs.rooms, || {
                let units = [universe.expected_native(), lto.made(universe)?].concat();
                Ok(Needs::of(&units, universe, Cores::All)?.rooms)
            })?,
            _ => {}
        }
        Ok(needs)
    }

    fn command(&self, run: &Run, arguments: Vec<OsString>) -> LinkerCommand {
        let names_our_files = run.lto.as_ref().is_some_and(|lto| lto.is_temporary) || self.invocation.has("-t");
        LinkerCommand {
            traces: names_our_files.then(|| self.traces.clone()),
            waits_for_us: run.reservation.gate().is_some(),
            ..self.job.command(arguments)
        }
    }

    /// The user's arguments and `flags`, with the image made in the scratch folder and the reservation as the last input.
    fn arguments(&self, run: &Run, flags: Vec<OsString>) -> Vec<OsString> {
        let mut arguments = self.invocation.words.clone();
        arguments.extend(flags);
        arguments.extend(["-o".into(), self.scratch.image().into()]);
        if !run.reservation.is_empty() {
            arguments.push(self.scratch.path(reserve::FILE_NAME).into());
        }
        arguments
    }

    /// Reads the written image back, and returns the number of sites that it describes.
    fn verify(&self, is_freshly_signed: bool, warnings: &mut Vec<Warning>) -> Result<usize, Error> {
        let files = Files::default();
        let mut options = CheckOptions::default();
        options.allow_unused_descriptors = self.options().keep_unused_descriptors;
        // Hashing every page again would only repeat the signer's work with the signer's code.
        options.trust_signature = is_freshly_signed;
        let image = files.map(self.scratch.image())?;
        let verdict = verify::verify(image, &self.invocation.output, options, &files, warnings)?;
        self.job.release(files);
        Ok(verdict.dtrace_sites)
    }

    fn publish(&self, Finished { streams, mut warnings }: Finished) -> Result<Vec<Warning>, Error> {
        self.job.host.check_cancelled()?;
        side_files::publish(self)?;
        self.job.write_profile(&streams)?;
        if self.scratch.image().exists() {
            self.scratch.publish(&self.invocation.output)?;
        }
        for Warning { message, .. } in &mut warnings {
            *message = String::from_utf8_lossy(&self.traces.remove_from(message.as_bytes())).into_owned();
        }
        Ok(warnings)
    }
}
