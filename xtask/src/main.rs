//! The project's own chores: `cargo xtask --help`.

mod bench;
mod ci;
mod debian;
mod debug_fixtures;
mod dist;
mod fixtures;
mod fuzz;
mod header;
mod install;
mod projects;
mod real;
mod released;
mod workspace;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Run the comparisons with reference tools, and check installing and packaging
    Ci {
        /// Only these steps [default: all]
        steps: Vec<ci::Step>,
    },
    /// Install the reference tools and real inputs of `ci`, without running anything
    Install,
    /// Rebuild fixtures from their sources
    Fixtures {
        /// Only these; `shaders` and `pdb` are names too [default: all, and the README's example]
        names: Vec<String>,
    },
    /// Measure speed and memory against peers
    Bench {
        /// Only the rows whose names hold this text, or one of several between `|`
        filter: Option<String>,
        /// How often each pair runs
        #[arg(long, default_value = "31")]
        rounds: usize,
    },
    /// Build CPython, PostgreSQL and GLib with their probes, and check them
    Projects {
        /// Only those whose names hold this text, such as `linux` or `glib`
        filter: Option<String>,
    },
    /// Fuzz the parsers. It needs a C++ compiler, for libFuzzer
    Fuzz {
        /// Only these targets [default: all]
        targets: Vec<String>,
        /// How long each runs
        #[arg(long, default_value = "300")]
        seconds: u32,
    },
    /// Build release packages, in the `dist` directory of the build directory [default: an archive for this machine]
    Dist {
        /// An archive and a wheel for this host, built on Linux
        #[arg(long, value_name = "TRIPLE", value_parser = dist::Host::named)]
        target: Vec<dist::Host>,
        /// The same for every host
        #[arg(long, conflicts_with = "target")]
        all: bool,
        /// Without optimisation, as CI builds them
        #[arg(long)]
        quick: bool,
        /// Also unpack the first archive in the `unpacked` directory there, and build examples/lld-host against it
        #[arg(long)]
        unpack: bool,
    },
    /// Make probelink.h from the source of the C library
    Header,
    /// What the benchmark times against `cat`
    #[command(hide = true)]
    Scan { files: Vec<PathBuf> },
}

fn main() -> Result<()> {
    let mut words = std::env::args_os();
    if words.next().is_some_and(|called| Path::new(&called).ends_with(dist::dlltool::NAME)) {
        return dist::dlltool::run(words.collect());
    }
    match Task::parse() {
        Task::Ci { steps } => ci::run_steps(&steps),
        Task::Install => install::parts(install::FOR_CI),
        Task::Fixtures { names } => fixtures::rebuild(&names),
        Task::Bench { filter, rounds } => bench::run_all(&filter.unwrap_or_default(), rounds),
        Task::Projects { filter } => projects::build_all(&filter.unwrap_or_default()),
        Task::Fuzz { targets, seconds } => fuzz::run_targets(&targets, seconds),
        Task::Dist { target, all, quick, unpack } => {
            let hosts = if all { &dist::HOSTS[..] } else { &target };
            let archives = if hosts.is_empty() { vec![dist::native()?] } else { dist::portable(hosts, quick)? };
            archives.iter().for_each(|archive| println!("{}", archive.display()));
            if unpack {
                println!("{}", dist::unpack_with_host(&archives[0])?.display());
            }
            Ok(())
        }
        Task::Header => header::write(),
        Task::Scan { files } => bench::scan(&files),
    }
}
