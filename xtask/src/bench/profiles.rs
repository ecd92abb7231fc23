//! What a profile gains, and what it costs to make one from a long recording.

use std::fs;

use anyhow::{Context, Result, ensure};
use testkit::perf::{Branch, Recording};
use testkit::{Installation, Run, manual, repository, tools};

use crate::bench::measure::{compare, compare_cpu_time};
use crate::workspace::built;

const LUA_SOURCES: &str = "-DLUA_USE_POSIX src/*.c -lm";
const LUA_TRAINING: &str = "recorded.lua 6000";
const LONG_RECORDING_SIZE: usize = 100_000_000;

/// A folder with probelink and clang on the PATH.
struct Project(Installation);

impl Project {
    fn new() -> Self {
        Self(Installation::for_this_machine(&built("release/probelink")))
    }

    fn run(&self, program: &str) -> Run {
        self.0.run(program).inside(self.0.path(""))
    }

    fn script(&self, text: &str) -> Result<String> {
        self.run("sh").args(["-ec", text]).text()
    }

    fn lua() -> Result<Self> {
        let project = Self::new();
        let folders = [tools::installed("lua5.4/src"), repository("xtask/src/bench/lua/.")];
        project.run("cp").arg("-R").args(folders).arg(".").text()?;
        // It has another `main`.
        fs::remove_file(project.0.path("src/luac.c"))?;
        Ok(project)
    }

    /// Prints the rows of the programs `faster` and `instrumented` against `plain`, which must all give one result.
    fn compare_builds(&self, name: &str, rounds: usize, workload: &[String]) -> Result<()> {
        let run = |program: &str| self.run(&format!("./{program}")).args(workload);
        let result = run("plain").text()?;
        for (program, source) in [("faster", "a recording"), ("instrumented", "an instrumented run")] {
            ensure!(run(program).text()? == result, "{program} gives another result");
            compare_cpu_time(&name.replace("a recording", source), rounds, run(program), run("plain"))?;
        }
        Ok(())
    }
}

fn commands_of_the_manual(heading: &str) -> Result<String> {
    let block = manual::blocks_of("docs/profiles.md").into_iter().find(|block| block.heading == heading);
    Ok(block.with_context(|| format!("the manual has no commands for {heading}"))?.text)
}

pub(super) fn lua(name: &str, rounds: usize) -> Result<()> {
    let project = Project::lua()?;
    let commands = commands_of_the_manual("Linux")?.replace("collatz.c", LUA_SOURCES).replace("collatz", "lua");
    project.script(&commands.replace("3000000", LUA_TRAINING))?;
    project.script(&format!(
        "clang -O2 -g {LUA_SOURCES} -o plain
        clang -O2 -fprofile-generate=counts {LUA_SOURCES} -o counting
        ./counting {LUA_TRAINING}
        llvm-profdata-22 merge counts -o counts.profdata
        clang -O2 -g -fprofile-use=counts.profdata {LUA_SOURCES} -o instrumented"
    ))?;
    project.compare_builds(name, rounds, &["timed.lua".into()])
}

pub(super) fn rust(name: &str, rounds: usize) -> Result<()> {
    let project = Project::new();
    project.run("cp").arg("-R").args(["examples", "docs"].map(repository)).arg(".").text()?;
    let keep = "cp target/release/markdown ../../";
    project.script(&format!("cd examples/markdown\n{}{keep}faster", commands_of_the_manual("Rust")?))?;
    project.script(&format!(
        "cd examples/markdown
        cargo build --release
        {keep}plain
        RUSTFLAGS=-Cprofile-generate=$PWD/counts cargo run --release 3000 ../../docs/[a-e]*.md
        llvm-profdata-22 merge counts -o counts.profdata
        RUSTFLAGS=-Cprofile-use=$PWD/counts.profdata cargo build --release
        {keep}instrumented"
    ))?;
    let workload = project.script("echo 500 docs/[f-z]*.md")?;
    project.compare_builds(name, rounds, &Vec::from_iter(workload.split_whitespace().map(str::to_owned)))
}

/// The branches between the instructions that valgrind's lackey lists, as `I  ADDRESS,SIZE`.
fn branches_in(trace: &str) -> Result<Vec<Branch>> {
    let mut branches = Vec::new();
    let mut previous = 0..0;
    for line in trace.lines().filter_map(|line| line.strip_prefix("I  ")) {
        let (address, size) = line.split_once(',').context("an instruction has no size")?;
        let address = u64::from_str_radix(address, 16)?;
        // A string instruction is listed once for each of its turns.
        if !previous.is_empty() && address != previous.end && address != previous.start {
            branches.push([previous.start, address]);
        }
        previous = address..address + size.parse::<u64>()?;
    }
    Ok(branches)
}

/// Repeats the branches of one run of Lua, until they fill a long recording, and one of ten times that.
pub(super) fn branch_stacks(name: &str, rounds: usize) -> Result<()> {
    let project = Project::lua()?;
    // valgrind 3.19 cannot read clang's DWARF 5, and tells no load address.
    project.script(&format!(
        "probelink wrap clang -O2 -gdwarf-4 -fpseudo-probe-for-profiling -no-pie {LUA_SOURCES} -o lua
        valgrind --tool=lackey --trace-mem=yes --vex-guest-chase=no --log-file=trace ./lua recorded.lua 1"
    ))?;
    let branches = branches_in(&fs::read_to_string(project.0.path("trace"))?)?;
    let image = project.0.path("lua");
    let mut recording = Recording::new(&fs::read(&image)?, &image.to_string_lossy(), 0);
    for (file, size) in [("long.data", LONG_RECORDING_SIZE), ("longer.data", 10 * LONG_RECORDING_SIZE)] {
        let mut turns = branches.chunks(1 << 15).cycle();
        while recording.size() < size {
            recording.add(turns.next().context("Lua took no branch")?);
        }
        fs::write(project.0.path(file), recording.as_file())?;
    }
    let ours = |file: &str| project.run("probelink").words("profile lua -o ours").arg(file);
    let peer = project.run("llvm-profgen-22").words("--binary=lua --perfdata=long.data --format=text --output=peer");
    compare(name, rounds, ours("long.data"), peer)?;
    ensure!(fs::read(project.0.path("ours"))? == fs::read(project.0.path("peer"))?, "the two profiles differ");
    compare("Scaling, 1 GB of branch stacks: against 100 MB", rounds, ours("longer.data"), ours("long.data"))
}
