//! Times two commands in turns, so that both meet the same noise.

use std::fs::File;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use testkit::{Run, run};

/// A command, and the file that it reads.
pub struct Side(pub Run, pub Option<PathBuf>);

impl From<Run> for Side {
    fn from(command: Run) -> Self {
        Self(command, None)
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Side {
    fn input(&self) -> Result<Stdio> {
        Ok(self.1.as_ref().map(File::open).transpose()?.map_or(Stdio::null(), Stdio::from))
    }

    fn milliseconds(&mut self) -> Result<f64> {
        let (input, start) = (self.input()?, Instant::now());
        let status = self.0.0.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
        ensure!(status.success(), "{:?} failed", self.0.0);
        Ok(start.elapsed().as_secs_f64() * 1e3)
    }

    /// Runs the command under `meter`, and gives the last line that either has written to standard error.
    fn report_of(&self, meter: Run) -> Result<String> {
        let mut metered = meter.arg(self.0.0.get_program()).args(self.0.0.get_args());
        if let Some(directory) = self.0.0.get_current_dir() {
            metered.0.current_dir(directory);
        }
        metered.0.envs(self.0.0.get_envs().filter_map(|(name, value)| Some((name, value?))));
        metered.0.stdin(self.input()?).stdout(Stdio::null());
        let finished = metered.finish();
        ensure!(finished.code == Some(0), "{:?} failed", self.0.0);
        Ok(finished.stderr.lines().last().context("nothing was measured")?.to_owned())
    }

    fn cpu_milliseconds(&mut self) -> Result<f64> {
        let report = self.report_of(run("perf").words("stat -x, -e task-clock --"))?;
        Ok(report.split_once(',').context("perf printed no fields")?.0.parse()?)
    }

    /// The peak of the largest process. GNU time starts it, since a child of ours would inherit our own peak.
    fn mebibytes(&self) -> Result<f64> {
        Ok(self.report_of(run("/usr/bin/time").words("-f %M"))?.parse::<f64>()? / 1024.0)
    }
}

pub const HEADINGS: &str =
    "| Work | Time ratio | Ours, ms | Peer, ms | Ours, MiB | Peer, MiB |\n|---|---|---|---|---|---|";

/// Prints a row with the median of the rounds' ratios of wall time.
pub fn compare(name: &str, rounds: usize, ours: impl Into<Side>, peer: impl Into<Side>) -> Result<()> {
    print_row(name, rounds, [ours.into(), peer.into()], Side::milliseconds)
}

/// The same for CPU time.
pub fn compare_cpu_time(name: &str, rounds: usize, ours: Run, peer: Run) -> Result<()> {
    print_row(name, rounds, [ours.into(), peer.into()], Side::cpu_milliseconds)
}

fn print_row(name: &str, rounds: usize, mut sides: [Side; 2], time: fn(&mut Side) -> Result<f64>) -> Result<()> {
    // A first run fills caches: zig compiles its runtime then, in five times the memory of a link.
    for side in &mut sides {
        side.milliseconds()?;
    }
    let [our_memory, peer_memory] = [sides[0].mebibytes()?, sides[1].mebibytes()?];
    let mut times = vec![[0.0; 2]; rounds.max(1)];
    for (round, pair) in times.iter_mut().enumerate() {
        for side in [round % 2, 1 - round % 2] {
            pair[side] = time(&mut sides[side])?;
        }
    }
    let of = |pick: fn(&[f64; 2]) -> f64| median(times.iter().map(pick).collect());
    let (ratio, ours, peer) = (of(|pair| pair[0] / pair[1]), of(|pair| pair[0]), of(|pair| pair[1]));
    println!("| {name} | {ratio:.2} | {ours:.1} | {peer:.1} | {our_memory:.0} | {peer_memory:.0} |");
    Ok(())
}
