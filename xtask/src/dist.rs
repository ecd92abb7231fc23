//! The release archive.

use std::env::consts::{ARCH, DLL_SUFFIX, OS};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::{Context, Result};
use testkit::{Work, repository, run};

use crate::workspace::{built, cargo};

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/probelink"),
    ("zsh", "zsh/site-functions/_probelink"),
    ("fish", "fish/vendor_completions.d/probelink.fish"),
];
const PACKAGE_FILES: [(&str, &str); 3] = [
    ("probelink.pc", "lib/pkgconfig"),
    ("probelinkConfig.cmake", "lib/cmake/probelink"),
    ("probelinkConfigVersion.cmake", "lib/cmake/probelink"),
];
const SONAME: &str = if cfg!(target_vendor = "apple") { "libprobelink.0.dylib" } else { "libprobelink.so.0" };

/// The directory that becomes the archive.
struct Tree {
    root: PathBuf,
    version: String,
}

impl Tree {
    /// A path in it, whose directory exists.
    fn place(&self, path: &str) -> Result<PathBuf> {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().context("no directory")?)?;
        Ok(path)
    }

    fn add_program(&self) -> Result<()> {
        let program = self.place("bin/probelink")?;
        fs::copy(built("release/probelink"), &program)?;
        run(&program).arg("install-names").text()?;
        fs::write(self.place("share/man/man1/probelink.1")?, run(&program).arg("manual").text()?)?;
        for (shell, path) in COMPLETIONS {
            fs::write(self.place(&format!("share/{path}"))?, run(&program).args(["completions", shell]).text()?)?;
        }
        Ok(())
    }

    fn add_plugin(&self) -> Result<()> {
        let plugin = format!("libprobelink_plugin{DLL_SUFFIX}");
        fs::copy(built("release").join(&plugin), self.place(&format!("lib/{plugin}"))?)?;
        let header = repository("crates/probelink-plugin/include/probelink_plugin.h");
        fs::copy(header, self.place("include/probelink_plugin.h")?)?;
        Ok(())
    }

    fn add_library(&self) -> Result<()> {
        fs::copy(repository("crates/probelink-c/include/probelink.h"), self.place("include/probelink.h")?)?;
        fs::copy(built(&format!("release/libprobelink_c{DLL_SUFFIX}")), self.place(&format!("lib/{SONAME}"))?)?;
        symlink(SONAME, self.place(&format!("lib/libprobelink{DLL_SUFFIX}"))?)?;
        self.add_static_library()?;
        for (name, directory) in PACKAGE_FILES {
            let text = fs::read_to_string(repository("crates/probelink-c/package").join(name))?;
            let text = text.replace("@VERSION@", &self.version).replace("@SONAME@", SONAME);
            fs::write(self.place(&format!("{directory}/{name}"))?, text)?;
        }
        Ok(())
    }

    /// rustc's archive exports Rust's standard library too, which would clash with a host's own. So it is linked into
    /// one object, in which only our functions are global.
    fn add_static_library(&self) -> Result<()> {
        let whole = built("release/libprobelink_c.a");
        let library = self.place("lib/libprobelink.a")?;
        if cfg!(target_vendor = "apple") {
            return Ok(fs::copy(whole, library).map(drop)?);
        }
        let work = Work::default();
        let exported = run("nm").words("-D --defined-only -j").arg(self.root.join("lib").join(SONAME)).text()?;
        let roots = exported.lines().map(|name| format!("--undefined={name}"));
        work.run("ld")
            .words("-r --gc-sections --force-group-allocation -o probelink.o")
            .args(roots)
            .arg(whole)
            .text()?;
        work.run("objcopy").words("--strip-debug -R .llvmbc -R .llvmcmd -w -G probelink_* probelink.o").text()?;
        work.run("ar").arg("rcsD").arg(library).arg("probelink.o").text()?;
        Ok(())
    }

    fn add_documents(&self) -> Result<()> {
        let copy = || run("cp").arg("-R").inside(repository(""));
        copy().words("README.md LICENSE-MIT LICENSE-APACHE docs").arg(&self.root).text()?;
        for example in ["examples/shop", "examples/lld-host", "examples/phases"] {
            copy().arg(example).arg(self.place(example)?).text()?;
        }
        Ok(())
    }
}

/// Builds all that is released. Fewer packages would get other features, and so be compiled again.
pub fn build() -> Result<()> {
    cargo("build --release --locked -p probelink-cli -p probelink-plugin -p probelink-c").show()
}

pub fn archive() -> Result<PathBuf> {
    build()?;
    let printed = run(built("release/probelink")).arg("--version").text()?;
    let version = printed.split_whitespace().last().context("probelink has no version")?.to_owned();
    let name = format!("probelink-{version}-{ARCH}-{OS}");
    let tree = Tree { root: built("dist").join(&name), version };
    _ = fs::remove_dir_all(&tree.root);
    tree.add_program()?;
    tree.add_plugin()?;
    tree.add_library()?;
    tree.add_documents()?;
    let archive = built("dist").join(format!("{name}.tar.gz"));
    run("tar").arg("-czf").arg(&archive).arg(name).inside(built("dist")).text()?;
    Ok(archive)
}

/// Unpacks a fresh archive into `unpacked` in the build directory, and builds `examples/lld-host` against it in `build`
/// there.
pub fn unpack_with_host() -> Result<PathBuf> {
    let directory = built("unpacked");
    _ = fs::remove_dir_all(&directory);
    fs::create_dir_all(&directory)?;
    run("tar").arg("-xzf").arg(archive()?).arg("--strip-components=1").inside(&directory).text()?;
    let llvm = run("llvm-config-22").arg("--prefix").text()?;
    let prefixes = format!("-DCMAKE_PREFIX_PATH={};{}", directory.display(), llvm.trim());
    run("cmake")
        .arg("-S")
        .arg(repository("examples/lld-host"))
        .words("-B build")
        .arg(prefixes)
        .inside(&directory)
        .text()?;
    run("cmake").words("--build build --parallel 2 --target lld-host lld-bare").inside(&directory).text()?;
    Ok(directory)
}
