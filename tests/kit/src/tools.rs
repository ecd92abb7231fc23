//! Where the reference tools and real inputs are. `cargo xtask ci` installs them, and a missing one is a failure.

use std::env;
use std::path::PathBuf;

use crate::paths::files_in;
use crate::run::{Run, run};

/// The directory of everything that is not a system package: `PROBELINK_TOOLS`, else one in the user's cache.
pub fn directory() -> PathBuf {
    let default = || env::home_dir().unwrap_or_default().join(".cache/probelink-tools");
    env::var_os("PROBELINK_TOOLS").map_or_else(default, PathBuf::from)
}

/// Something in that directory.
#[track_caller]
pub fn installed(path: &str) -> PathBuf {
    let path = directory().join(path);
    assert!(path.exists(), "{} is missing; `cargo xtask install` installs it", path.display());
    path
}

/// lld as the Rust toolchain ships it: `ld64.lld`, `ld.lld` or `lld-link`.
pub fn rust_lld(name: &str) -> PathBuf {
    let libraries = run("rustc").words("--print target-libdir").ok();
    PathBuf::from(libraries.trim_end()).with_file_name("bin").join("gcc-ld").join(name)
}

/// Apple's ld64, for every architecture.
pub fn ld64() -> PathBuf {
    installed("ld64/bin/x86_64-apple-darwin13.4.0-ld")
}

/// The wild linker.
pub fn wild() -> PathBuf {
    installed("wild/bin/wild")
}

/// zig.
pub fn zig() -> PathBuf {
    installed("zig/bin/zig")
}

/// The first clang that writes pseudo probes for Mach-O.
pub fn clang23() -> PathBuf {
    installed("clang23/bin/clang-23")
}

/// Python with the unicorn emulator.
pub fn python() -> PathBuf {
    installed("emulator/bin/python")
}

/// The C headers of macOS, which zig carries.
pub fn macos_headers() -> PathBuf {
    installed("zig/lib/zig/libc/include/any-macos-any")
}

/// The objects of `tcl`, `gtest` or `gtest-elf`.
pub fn objects(project: &str) -> Vec<PathBuf> {
    files_in(&installed(project), ".o")
}

/// Runs a Windows program under Wine, with lld for Windows on its PATH.
pub fn wine(program: impl AsRef<std::ffi::OsStr>) -> Run {
    let tools = installed("wine");
    // Debian's Wine reserves no addresses. A heap at a random place may take one that Windows needs, and then a process
    // fails to start, with error 1359.
    let wine = run("setarch").words("--addr-no-randomize /usr/lib/wine/wine64");
    let wine = wine.env("WINEPREFIX", tools.join("prefix")).env("WINEPATH", &tools);
    wine.env("WINEDEBUG", "-all").env("LC_ALL", "C.UTF-8").arg(program)
}
