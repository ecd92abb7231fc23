//! probelink as a user has it: on the PATH under all its names, beside the other tools that recipes name.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::paths::name_of;
use crate::run::{Run, run};
use crate::tools;

/// A temporary prefix. Build systems and `LD_PRELOAD` split some paths at spaces, so its own has none.
pub struct Installation {
    prefix: tempfile::TempDir,
    has_macos_sdk: bool,
}

impl Installation {
    /// Installs this build of the `probelink` program alone, beside the tools that build for this machine.
    pub fn for_this_machine(program: &Path) -> Self {
        let installation = Self { prefix: tempfile::tempdir().unwrap(), has_macos_sdk: false };
        installation.link(program, "bin/probelink");
        installation.link("/usr/bin/clang-22".as_ref(), "bin/clang");
        installation.link("/usr/bin/ld.lld-22".as_ref(), "bin/ld.lld");
        // The tests that trace run as root.
        installation.link("/usr/bin/env".as_ref(), "bin/sudo");
        installation
    }

    /// Adds a link to an installed tool, such as `maturin/bin/maturin`.
    pub fn with(self, tool: &str) -> Self {
        self.link(&tools::installed(tool), &format!("bin/{}", name_of(tool.as_ref())));
        self
    }

    /// Installs it under all its names, beside the tools that build for macOS.
    pub fn of(program: &Path) -> Self {
        let installation = Self { prefix: tempfile::tempdir().unwrap(), has_macos_sdk: true };
        run(program).arg("install-names").arg(installation.path("bin")).ok();
        installation.link(program, "bin/probelink");
        installation.link("/usr/bin/clang-22".as_ref(), "bin/clang");
        installation.link("/usr/bin/dsymutil-22".as_ref(), "bin/dsymutil");
        installation.link(&tools::zig(), "bin/zig");
        installation.link(&tools::ld64(), "bin/arm64-apple-darwin-ld");
        installation.link(&tools::installed("rust-macos/bin/rustc"), "bin/rustc");
        installation.link(&tools::installed("zigbuild/bin/cargo-zigbuild"), "bin/cargo-zigbuild");
        for tool in ["ar", "ranlib", "strip", "lipo", "install-name-tool"] {
            installation.link(format!("/usr/bin/llvm-{tool}-22").as_ref(), &format!("bin/llvm-{tool}"));
        }
        installation
    }

    /// A path in it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.prefix.path().join(name)
    }

    /// Adds a link to a file.
    pub fn link(&self, file: &Path, name: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        symlink(file, self.path(name)).unwrap();
    }

    /// Starts a command that has it on the PATH, any stand-in SDK in `SDKROOT`, and nothing of the cargo that runs us.
    pub fn run(&self, program: impl AsRef<OsStr>) -> Run {
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = run(program).env("PATH", path).env("XDG_STATE_HOME", self.path("state"));
        if self.has_macos_sdk {
            command = command.env("SDKROOT", tools::installed("sdk"));
        }
        for name in ["CARGO_TARGET_DIR", "RUSTFLAGS", "RUSTC", "CC", "LD_LIBRARY_PATH"] {
            command.0.env_remove(name);
        }
        command
    }
}
