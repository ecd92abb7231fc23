//! Large projects, built unchanged from Debian's sources with their probes enabled.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use testkit::{Installation, Run, tools};

use crate::install;
use crate::workspace::{built, cargo};

const FOR_LINUX: &str = "probelink wrap clang";
const FOR_MACOS: &str = "probelink wrap clang -target arm64-apple-macos11";
const MACOS_HOST: &str = "--host=aarch64-apple-darwin --build=x86_64-linux-gnu AR=llvm-ar RANLIB=llvm-ranlib";

fn jobs() -> Result<usize> {
    Ok(std::thread::available_parallelism()?.get())
}

/// A copy of a project's sources, and the tools to build it with.
struct Build {
    installation: Installation,
    directory: PathBuf,
}

impl Build {
    fn with(installation: Installation, project: &str) -> Result<Self> {
        install::parts(&[project])?;
        let directory = installation.path(project);
        installation.run("cp").arg("-a").arg(tools::installed(project)).arg(&directory).text()?;
        Ok(Self { installation, directory })
    }

    fn of(project: &str) -> Result<Self> {
        Self::with(Installation::of(&built("debug/probelink")), project)
    }

    fn for_this_machine(project: &str) -> Result<Self> {
        Self::with(Installation::for_this_machine(&built("debug/probelink")), project)
    }

    fn under_run(&self, command: &str) -> Run {
        self.run("probelink").words("run --").words(command)
    }

    fn run(&self, program: impl AsRef<Path>) -> Run {
        self.installation.run(program.as_ref()).inside(&self.directory)
    }

    /// Unoptimised, which takes a fraction of the time.
    fn configure(&self, compiler: &str, flags: &str) -> Result<()> {
        self.run(self.directory.join("configure"))
            .arg(format!("CC={compiler}"))
            .args(["CFLAGS=-O0", "OPT=-DNDEBUG -fwrapv"])
            .words(flags)
            .text()?;
        Ok(())
    }

    fn make(&self, words: &str) -> Result<()> {
        self.run("make").arg(format!("-j{}", jobs()?)).words(words).text().map(drop)
    }

    fn check(&self, image: &str, probe: &str) -> Result<()> {
        self.run("probelink").args(["check", image, "--require", probe]).show()
    }

    fn require_lld(&self, image: &str) -> Result<()> {
        ensure!(
            self.run("readelf").args(["-p", ".comment", image]).text()?.contains("LLD"),
            "lld did not link {image}"
        );
        Ok(())
    }

    /// Runs `program` under the kernel's uprobes, where `probe` must fire with `wanted` for its first argument.
    fn fire(&self, program: &str, arguments: &str, probe: &str, wanted: &str) -> Result<()> {
        let script = format!(r#"usdt:{program}:{probe} /pid == cpid/ {{ printf("= %s\n", str(arg0)); }}"#);
        let printed = self.run("bpftrace").args(["-c", &format!("{program} {arguments}"), "-e", &script]).text()?;
        ensure!(printed.contains(&format!("= {wanted}\n")), "{probe} did not fire:\n{printed}");
        Ok(())
    }
}

fn cpython_for_linux() -> Result<()> {
    let build = Build::for_this_machine("python3.11")?;
    build.under_run("./configure --with-dtrace CFLAGS=-O0 LDFLAGS=-fuse-ld=lld").arg("OPT=-DNDEBUG -fwrapv").text()?;
    build.under_run(&format!("make -j{} python", jobs()?)).text()?;
    build.require_lld("python")?;
    build.check("python", "python:function-entry")?;
    build.fire("./python", "-c pass", "python:import__find__load__start", "encodings")
}

fn ruby_for_linux() -> Result<()> {
    let build = Build::for_this_machine("ruby3.1")?;
    let flags = "--enable-dtrace --disable-jit-support optflags=-O0 debugflags=-g0 LDFLAGS=-fuse-ld=lld";
    build.under_run("./configure").words(flags).text()?;
    build.under_run(&format!("make -j{} ruby", jobs()?)).text()?;
    build.require_lld("ruby")?;
    build.check("ruby", "ruby:object-create")?;
    build.fire("./ruby", "--disable-gems -e Object.new", "ruby:object__create", "Object")
}

fn cpython_for_macos() -> Result<()> {
    let build = Build::of("python3.11")?;
    // CPython 3.11 refuses a `--host` of macOS, and if told that its system is Darwin, stops at the output of
    // /usr/bin/arch. So it is configured for a system that it does not know.
    let system = "--host=aarch64-linux-gnu --build=x86_64-linux-gnu MACHDEP=darwin ac_sys_system=Other";
    let answers = "ac_cv_file__dev_ptmx=no ac_cv_file__dev_ptc=no ac_cv_buggy_getaddrinfo=no AR=llvm-ar READELF=true";
    // The stand-in SDK has these in its library, and lacks their declarations.
    let undeclared = "ac_cv_func_openpty=no ac_cv_func_forkpty=no ac_cv_search_login_tty=no ac_cv_func_sendfile=no";
    build.configure(
        FOR_MACOS,
        &format!("--with-dtrace --with-build-python=python3.11 {system} {answers} {undeclared}"),
    )?;
    // This function is in Apple's build of clang's run-time library, which the stand-in SDK lacks.
    build.make("python LINKFORSHARED=-Wl,-U,___isPlatformVersionAtLeast")?;
    build.check("python", "python:function-entry")
}

const POSTGRESQL_FLAGS: &str = "--enable-dtrace --without-readline --without-zlib";

fn postgresql_for_linux() -> Result<()> {
    let build = Build::of("postgresql-15")?;
    build.configure(FOR_LINUX, POSTGRESQL_FLAGS)?;
    build.make("-C src/backend generated-headers")?;
    build.make("-C src/backend postgres")?;
    build.check("src/backend/postgres", "postgresql:query-start")
}

fn postgresql_for_macos() -> Result<()> {
    let build = Build::of("postgresql-15")?;
    let sdk = tools::installed("sdk");
    build.configure(FOR_MACOS, &format!("{POSTGRESQL_FLAGS} {MACOS_HOST} PG_SYSROOT={}", sdk.display()))?;
    build.make("-C src/backend generated-headers")?;
    build.make("-C src/backend postgres")?;
    build.check("src/backend/postgres", "postgresql:query-start")
}

fn glib_for_linux() -> Result<()> {
    let build = Build::of("glib2.0")?;
    let options = "-Ddtrace=true -Dtests=false -Dnls=disabled -Dlibmount=disabled -Dselinux=disabled -Doptimization=0";
    build.run("meson").words("setup build --wrap-mode=nodownload").words(options).env("CC", FOR_LINUX).text()?;
    build.run("ninja").words("-C build gobject/gobject-query").text()?;
    build.check("build/glib/libglib-2.0.so", "glib:mem-alloc")?;
    build.check("build/gobject/libgobject-2.0.so", "gobject:type-new")
}

type Project = (&'static str, fn() -> Result<()>);

const PROJECTS: [Project; 6] = [
    ("ruby-linux", ruby_for_linux),
    ("cpython-linux", cpython_for_linux),
    ("cpython-macos", cpython_for_macos),
    ("postgresql-linux", postgresql_for_linux),
    ("postgresql-macos", postgresql_for_macos),
    ("glib-linux", glib_for_linux),
];

pub fn build_all(filter: &str) -> Result<()> {
    install::parts(&["ld64", "zig", "sdk", "rust-macos", "zigbuild"])?;
    cargo("build -p probelink-cli").show()?;
    let mut failed = Vec::new();
    for (name, build) in PROJECTS.iter().filter(|(name, _)| name.contains(filter)) {
        eprintln!("building {name}");
        if let Err(error) = build() {
            eprintln!("{error:#}");
            failed.push(*name);
        }
    }
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}
