//! The directory that becomes an archive.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use testkit::{Work, repository, run};

use crate::dist::host::{Host, System};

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

pub struct Tree<'t> {
    pub root: PathBuf,
    pub version: &'t str,
    pub host: Host,
    /// What cargo has made for that host.
    pub products: &'t Path,
    /// A probelink that runs here.
    pub native: &'t Path,
}

impl Tree<'_> {
    pub fn fill(&self) -> Result<()> {
        _ = fs::remove_dir_all(&self.root);
        self.add_program()?;
        self.add_plugin()?;
        self.add_library()?;
        self.add_documents()
    }

    /// A path in it, whose directory exists.
    fn place(&self, path: &str) -> Result<PathBuf> {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().context("no directory")?)?;
        Ok(path)
    }

    fn add(&self, product: &str, path: &str) -> Result<()> {
        fs::copy(self.products.join(product), self.place(path)?).map(drop).with_context(|| product.to_owned())
    }

    fn add_program(&self) -> Result<()> {
        self.add(self.host.program(), &format!("bin/{}", self.host.program()))?;
        // On Windows each name would be a copy, so that is left to `install-names`.
        if self.host.system != System::Windows {
            let work = Work::default();
            for link in work.run(self.native).words("install-names names").text()?.lines() {
                symlink("probelink", self.place(&link.replace("names/", "bin/"))?)?;
            }
        }
        fs::write(self.place("share/man/man1/probelink.1")?, run(self.native).arg("manual").text()?)?;
        for (shell, path) in COMPLETIONS {
            fs::write(self.place(&format!("share/{path}"))?, run(self.native).args(["completions", shell]).text()?)?;
        }
        Ok(())
    }

    fn add_plugin(&self) -> Result<()> {
        let plugin = match self.host.system {
            System::Linux => "libprobelink_plugin.so",
            System::MacOs => "libprobelink_plugin.dylib",
            // There is no ld64 for it.
            System::Windows => return Ok(()),
        };
        self.add(plugin, &format!("lib/{plugin}"))?;
        let header = repository("crates/probelink-plugin/include/probelink_plugin.h");
        Ok(fs::copy(header, self.place("include/probelink_plugin.h")?).map(drop)?)
    }

    fn add_library(&self) -> Result<()> {
        fs::copy(repository("crates/probelink-c/include/probelink.h"), self.place("include/probelink.h")?)?;
        let (product, directory, name, libraries) = match self.host.system {
            System::Linux => ("libprobelink_c.so", "lib", "libprobelink.so.0", "pthread dl m"),
            System::MacOs => ("libprobelink_c.dylib", "lib", "libprobelink.0.dylib", "pthread dl m"),
            System::Windows => ("probelink_c.dll", "bin", "probelink_c.dll", "ntdll userenv ws2_32 dbghelp"),
        };
        self.add(product, &format!("{directory}/{name}"))?;
        match self.host.system {
            System::Windows => self.add("libprobelink_c.dll.a", "lib/libprobelink.dll.a")?,
            _ => symlink(name, self.place(&format!("lib/{}", product.replace("_c.", ".")))?)?,
        }
        self.add_static_library(name)?;
        let flags = Vec::from_iter(libraries.split(' ').map(|library| format!("-l{library}")));
        let values = [
            ("@VERSION@", self.version),
            ("@SHARED_DIRECTORY@", directory),
            ("@SONAME@", name),
            ("@LIBRARY_FLAGS@", &flags.join(" ")),
            ("@LIBRARIES@", &libraries.replace(' ', ";")),
        ];
        for (name, directory) in PACKAGE_FILES {
            let text = fs::read_to_string(repository("crates/probelink-c/package").join(name))?;
            let text = values.iter().fold(text, |text, (mark, value)| text.replace(mark, value));
            fs::write(self.place(&format!("{directory}/{name}"))?, text)?;
        }
        Ok(())
    }

    /// rustc's archive exports Rust's standard library too, which would clash with a host's own. So for ELF it is linked
    /// into one object, in which only our functions are global.
    fn add_static_library(&self, soname: &str) -> Result<()> {
        if self.host.system != System::Linux {
            return self.add("libprobelink_c.a", "lib/libprobelink.a");
        }
        let work = Work::default();
        let is_native = self.host.triple == Host::native()?.triple;
        let prefix = if is_native { String::new() } else { format!("{}-linux-gnu-", self.host.processor()) };
        let tool = |name: &str| work.run(format!("{prefix}{name}"));
        let exported = tool("nm").words("-D --defined-only -j").arg(self.root.join("lib").join(soname)).text()?;
        let roots = exported.lines().map(|name| format!("--undefined={name}"));
        let link = tool("ld").words("-r --gc-sections --force-group-allocation -o probelink.o");
        link.args(roots).arg(self.products.join("libprobelink_c.a")).text()?;
        tool("objcopy").words("--strip-debug -R .llvmbc -R .llvmcmd -w -G probelink_* probelink.o").text()?;
        tool("ar").arg("rcsD").arg(self.place("lib/libprobelink.a")?).arg("probelink.o").text().map(drop)
    }

    fn add_documents(&self) -> Result<()> {
        let copy = || run("cp").arg("-R").inside(repository(""));
        copy().words("README.md CHANGELOG.md LICENSE-MIT LICENSE-APACHE docs").arg(&self.root).text()?;
        for name in ["shop", "collatz", "lld-host", "phases", "bazel", "debian", "rust", "markdown", "smoke.py"] {
            let example = format!("examples/{name}");
            copy().arg(&example).arg(self.place(&example)?).text()?;
        }
        Ok(())
    }
}
