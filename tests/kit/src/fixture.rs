//! The directories of `tests/fixtures`, whose README has the directives.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::paths::{files_in, name_of, repository};
use crate::run::run;
use crate::target::{Linker, Target};
use crate::work::Work;

const DIRECTIVES: [&str; 7] = ["targets", "cflags", "ldflags", "linkers", "sites", "refused", "image"];

/// A comment whose first word ends in a colon is a directive.
fn directive_in(line: &str) -> Option<(&str, &str)> {
    let comment = line.strip_prefix("//").or(line.strip_prefix("# "))?;
    let (key, value) = comment.trim_start().split_once(':')?;
    (!key.contains(' ')).then_some((key, value.trim()))
}

/// Sources with directives, and beside them a directory of objects for each target.
pub struct Fixture {
    /// Where it is.
    pub directory: PathBuf,
    directives: Vec<(String, String)>,
}

impl Fixture {
    /// Every fixture.
    pub fn all() -> Vec<Self> {
        files_in(&repository("tests/fixtures"), "")
            .iter()
            .filter(|path| path.is_dir())
            .map(|path| Self::at(path))
            .collect()
    }

    /// One of them.
    pub fn named(name: &str) -> Self {
        Self::at(&repository("tests/fixtures").join(name))
    }

    /// A directory laid out like one.
    pub fn at(directory: &Path) -> Self {
        let mut fixture = Self { directory: directory.to_owned(), directives: Vec::new() };
        for source in fixture.sources() {
            let text = fs::read_to_string(&source).unwrap();
            for (key, value) in text.lines().filter_map(directive_in) {
                assert!(DIRECTIVES.contains(&key), "{}: there is no directive `{key}`", source.display());
                fixture.directives.push((key.into(), value.into()));
            }
        }
        fixture
    }

    /// Its name.
    pub fn name(&self) -> String {
        name_of(&self.directory)
    }

    /// The value of a directive, or nothing.
    pub fn directive(&self, key: &str) -> &str {
        assert!(DIRECTIVES.contains(&key), "there is no directive `{key}`");
        self.directives.iter().find(|entry| entry.0 == key).map_or("", |entry| &entry.1)
    }

    /// How many sites its image must list. Every program states that.
    pub fn sites(&self) -> usize {
        self.directive("sites").parse().unwrap_or_else(|_| panic!("{} does not state its sites", self.name()))
    }

    /// Its sources, with `main` first.
    pub fn sources(&self) -> Vec<PathBuf> {
        let mut sources = [".c", ".cc", ".S", ".yaml"].map(|ending| files_in(&self.directory, ending)).concat();
        sources.sort_by_key(|source| !name_of(source).starts_with("main."));
        sources
    }

    /// The targets for which it is built.
    pub fn targets(&self) -> Vec<Target<'_>> {
        match self.directive("targets") {
            "" => Target::RUNNABLE.to_vec(),
            names => names.split(' ').map(Target).collect(),
        }
    }

    /// The targets for which `linker` links it.
    pub fn targets_of(&self, linker: Linker) -> Vec<Target<'_>> {
        let names: Vec<&str> = self.directive("linkers").split_whitespace().collect();
        assert!(names.iter().all(|name| ["lld", "ld64", "zig"].contains(name)), "{}: unknown linker", self.name());
        let suits = names.is_empty() || names.contains(&linker.name());
        self.targets().into_iter().filter(|target| suits && linker.targets().contains(target)).collect()
    }

    /// A file built for `target`.
    pub fn built(&self, target: Target, name: &str) -> PathBuf {
        self.directory.join(target.0).join(name)
    }

    /// Its objects in link order, and then its archive.
    pub fn inputs(&self, target: Target) -> Vec<PathBuf> {
        let objects =
            self.sources().into_iter().map(|source| self.built(target, &name_of(&source.with_extension("o"))));
        objects.chain([self.built(target, "libcase.a")]).filter(|path| path.exists()).collect()
    }

    /// What it prints when it is built natively, if it is a program.
    pub fn native_output(&self) -> Option<String> {
        fs::read_to_string(self.directory.join("native.txt")).ok()
    }

    /// Builds its objects for `target` afresh. Those of `lib*` sources go into an archive.
    pub fn compile(&self, target: Target) -> Result<()> {
        let out = self.built(target, "");
        _ = fs::remove_dir_all(&out);
        fs::create_dir(&out)?;
        for source in self.sources() {
            let (name, object) = (name_of(&source), out.join(name_of(&source.with_extension("o"))));
            let builder = match name.ends_with(".yaml") {
                true => run("yaml2obj-22"),
                false => target.compiler().words(self.directive("cflags")).arg("-I.."),
            };
            builder.arg(&name).arg("-o").arg(&object).inside(&self.directory).text()?;
            if name.starts_with("lib") {
                run("llvm-ar-22").words("--format=darwin rcs libcase.a").arg(&object).inside(&out).text()?;
                fs::remove_file(object)?;
            }
        }
        Ok(())
    }

    /// Builds it for this machine, with probes that print, and records what it does. Only C with `probe.h` is run.
    pub fn record_native_run(&self) -> Result<()> {
        let sources = self.sources();
        if !fs::read_to_string(&sources[0])?.contains("#include \"probe.h\"") || !self.directive("refused").is_empty() {
            return Ok(());
        }
        let (work, shared) = (Work::default(), repository("tests/fixtures"));
        let compiler = work.run("cc").words("-w -DNATIVE -Dmain=case_main -o native -I").arg(&shared);
        // An archive, so that members are loaded only on demand here too.
        let (members, objects): (Vec<_>, Vec<_>) =
            sources.iter().partition(|source| name_of(source).starts_with("lib"));
        work.run("ar").words("rcs libcase.a").text()?;
        for member in members {
            work.run("cc").words("-w -DNATIVE -c -I").arg(&shared).arg(member).text()?;
            work.run("ar").words("rcs libcase.a").arg(name_of(&member.with_extension("o"))).text()?;
        }
        compiler.args(objects).arg(shared.join("native.c")).arg("libcase.a").text()?;
        let printed = [run(work.path("native")).arg("off").text()?, run(work.path("native")).arg("on").text()?];
        Ok(fs::write(self.directory.join("native.txt"), printed.concat().replace("__", "-"))?)
    }
}
