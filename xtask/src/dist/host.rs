//! The hosts that a release is for, and how each is built on Linux.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use testkit::{Work, repository, run, tools};

use crate::dist::dlltool;
use crate::workspace::{built, cargo};

pub const PACKAGES: &str = "-p probelink-cli -p probelink-plugin -p probelink-c";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum System {
    Linux,
    MacOs,
    Windows,
}

#[derive(Debug, Clone, Copy)]
pub struct Host {
    pub triple: &'static str,
    pub system: System,
    /// The platform of its wheel.
    pub wheel_tag: &'static str,
}

pub const HOSTS: [Host; 5] = [
    Host { triple: "x86_64-unknown-linux-gnu", system: System::Linux, wheel_tag: "manylinux_2_17_x86_64" },
    Host { triple: "aarch64-unknown-linux-gnu", system: System::Linux, wheel_tag: "manylinux_2_17_aarch64" },
    Host { triple: "aarch64-apple-darwin", system: System::MacOs, wheel_tag: "macosx_13_0_arm64" },
    Host { triple: "x86_64-apple-darwin", system: System::MacOs, wheel_tag: "macosx_13_0_x86_64" },
    Host { triple: "x86_64-pc-windows-gnu", system: System::Windows, wheel_tag: "win_amd64" },
];

impl Host {
    pub fn named(triple: &str) -> Result<Self> {
        let known = HOSTS.map(|host| host.triple).join(", ");
        HOSTS.into_iter().find(|host| host.triple == triple).with_context(|| format!("it is none of {known}"))
    }

    /// The one that is running.
    pub fn native() -> Result<Self> {
        let system = if cfg!(target_vendor = "apple") { "apple-darwin" } else { "unknown-linux-gnu" };
        Self::named(&format!("{}-{system}", std::env::consts::ARCH))
    }

    pub fn processor(self) -> &'static str {
        self.triple.split('-').next().unwrap_or(self.triple)
    }

    /// As the names of archives have it.
    pub fn label(self) -> String {
        format!("{}-{}", self.processor(), format!("{:?}", self.system).to_lowercase())
    }

    pub fn program(self) -> &'static str {
        if self.system == System::Windows { "probelink.exe" } else { "probelink" }
    }

    /// Builds all that is released, through our own `probelink cargo`, and gives the directory that has it.
    ///
    /// conda-forge lacks the standard library of this Rust for most targets, so that is built too.
    pub fn build(self, profile: &str) -> Result<PathBuf> {
        cargo("build --locked -p probelink-cli").show()?;
        let directory = built("hosts");
        let rust = tools::installed("rust-dist");
        let programs = [rust.join("bin"), tools::installed("zigbuild/bin"), tools::installed("zig/bin")];
        let path = std::env::var_os("PATH").context("PATH is not set")?;
        let path = std::env::join_paths(programs.into_iter().chain(std::env::split_paths(&path)))?;
        let mut command = run(built("debug/probelink")).inside(repository("")).env("PATH", path);
        for name in ["RUSTC", "CARGO", "RUSTFLAGS", "LD_LIBRARY_PATH"] {
            command.0.env_remove(name);
        }

        // No path of this machine may get into the program.
        let cargo_home =
            std::env::var_os("CARGO_HOME").map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(".cargo")));
        let places = [
            (cargo_home.context("cargo has no home")?, "/cargo"),
            (rust, "/rust"),
            (repository("").canonicalize()?, "/probelink"),
        ];
        let mut flags =
            Vec::from(places.map(|(place, name)| format!("--remap-path-prefix={}={name}", place.display())));
        flags.push("-Cstrip=debuginfo".into());
        let (subcommand, target) = match self.system {
            System::Linux => ("zigbuild", format!("{}.2.17", self.triple)),
            System::MacOs => ("zigbuild", self.triple.to_owned()),
            System::Windows => {
                flags.extend([
                    format!("-L{}", start_files(&directory)?.display()),
                    format!("-L{}", system_libraries(&directory)?.display()),
                    format!("-Cdlltool={}", dlltool::install(&directory)?.display()),
                    "-Clink-arg=-Wl,--no-insert-timestamp".into(),
                ]);
                ("build", self.triple.to_owned())
            }
        };
        command =
            command.args(["cargo", subcommand, "--locked", "--profile", profile, "--target", &target]).words(PACKAGES);
        if self.triple != Self::native()?.triple {
            command = command.arg("-Zbuild-std");
        }
        command = command.env("RUSTC_BOOTSTRAP", "1").env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        command.arg("--target-dir").arg(&directory).show()?;
        Ok(directory.join(self.triple).join(profile))
    }
}

/// rustc links two objects that `-Zbuild-std` does not make. They register frames on 32-bit Windows, and hold nothing here.
fn start_files(parent: &Path) -> Result<PathBuf> {
    let directory = parent.join("start-files");
    std::fs::create_dir_all(&directory)?;
    for name in ["rsbegin.o", "rsend.o"] {
        Work::default().run("x86_64-w64-mingw32-as").arg("-o").arg(directory.join(name)).text()?;
    }
    Ok(directory)
}

/// A link in `parent` to MinGW's libraries.
///
/// GNU ld sorts imports by the paths of their archives. With all under one directory, it does not matter where that is.
fn system_libraries(parent: &Path) -> Result<PathBuf> {
    let library = run("x86_64-w64-mingw32-gcc").arg("-print-file-name=libkernel32.a").text()?;
    let link = parent.join("system-libraries");
    _ = std::fs::remove_file(&link);
    std::os::unix::fs::symlink(Path::new(library.trim()).with_file_name(""), &link)?;
    Ok(link)
}
