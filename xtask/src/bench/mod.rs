//! Speed and memory, each as a ratio to a peer in the same run.

mod generate;
mod measure;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use measure::{HEADINGS, Side, compare};
use object::{Object, ObjectSection};
use probelink::Reader;
use probelink_files::Files;
use rayon::prelude::*;
use testkit::{Run, Work, files_in, run, tools};

use crate::{built, cargo, install};

const LLD: &str = "ld64.lld-22";
const MACOS: &str = "-arch arm64 -platform_version macos 13.0 13.0 -undefined dynamic_lookup";

/// Scans objects as a linker that embeds the pass would.
pub fn scan(paths: &[PathBuf]) -> Result<()> {
    let files = Files::default();
    let sites = |path: &PathBuf| {
        let object = Reader::new().scan(&path.to_string_lossy(), files.map(path)?)?;
        anyhow::Ok(object.map_or(0, |object| object.sites().len()))
    };
    println!("{} sites", paths.par_iter().map(sites).sum::<Result<usize>>()?);
    std::mem::forget(files);
    Ok(())
}

struct Bench {
    work: Work,
    rounds: usize,
}

fn probelink(words: &str) -> Run {
    run(built("release/probelink")).words(words)
}

impl Bench {
    fn link(&self, linker: Run, flags: &str, inputs: &[PathBuf], output: &str) -> Run {
        self.work.write(
            &format!("{output}/inputs"),
            inputs.iter().map(|input| format!("{}\n", input.display())).collect::<String>(),
        );
        let [list, image] = ["inputs", "image"].map(|name| self.work.path(output).join(name));
        linker.words(MACOS).words(flags).arg("-filelist").arg(list).arg("-o").arg(image)
    }

    fn our_link(&self, flags: &str, inputs: &[PathBuf], output: &str) -> Run {
        self.link(probelink("link --linker").args([LLD, "--"]), flags, inputs, output)
    }

    fn against_lld(&self, name: &str, flags: &str, inputs: &[PathBuf]) -> Result<()> {
        compare(name, self.rounds, self.our_link(flags, inputs, "ours"), self.link(run(LLD), flags, inputs, "peer"))
    }

    fn skia(&self, name: &str, others: Vec<PathBuf>) -> Result<()> {
        let inputs = [vec![tools::installed("skia/libskia.a")], others].concat();
        self.against_lld(name, "-dylib -install_name skia -all_load", &inputs)?;
        let same = self.work.read("ours/image") == self.work.read("peer/image");
        ensure!(same == (inputs.len() == 1), "the image must be lld's own exactly when it has no probes");
        Ok(())
    }

    fn scanning(&self, name: &str) -> Result<()> {
        let folder = self.work.path("skia");
        fs::create_dir(&folder)?;
        run("llvm-lipo-22")
            .arg(tools::installed("skia/libskia.a"))
            .words("-thin arm64 -output thin.a")
            .inside(&folder)
            .text()?;
        run("llvm-ar-22").words("x thin.a").inside(&folder).text()?;
        let objects = [files_in(&folder, ".o"), tools::objects("tcl")].concat();
        compare(name, self.rounds, run(built("release/xtask")).arg("scan").args(&objects), run("cat").args(&objects))
    }

    fn symbolizing(&self, name: &str, image: &Path, step: u64) -> Result<()> {
        let bytes = fs::read(image)?;
        let file = object::File::parse(&*bytes)?;
        let (text, mut random) = (file.section_by_name(".text").context("no code")?, fastrand::Rng::with_seed(1));
        let address = |_| format!("{:#x}\n", text.address() + step * random.u64(..text.size() / step));
        self.work.write("addresses", (0..50_000).map(address).collect::<String>());
        let side = |program: Run| Side(program.arg("--obj").arg(image), Some(self.work.path("addresses")));
        compare(name, self.rounds, side(probelink("symbolize")), side(run("llvm-symbolizer-22")))
    }

    fn symbolizing_macho(&self, name: &str) -> Result<()> {
        self.our_link("-dead_strip", &tools::objects("gtest"), "macho").text()?;
        run("dsymutil-22").arg(self.work.path("macho/image")).text()?;
        self.symbolizing(name, &self.work.path("macho/image"), 4)
    }

    fn symbolizing_elf(&self, name: &str) -> Result<()> {
        self.work.run("clang++-22").words("-fuse-ld=lld -o elf").args(tools::objects("gtest-elf")).text()?;
        self.symbolizing(name, &self.work.path("elf"), 1)
    }

    /// Each size is a number of objects and of sites in each.
    fn more_sites(&self, name: &str, sizes: [(usize, usize); 2]) -> Result<()> {
        let [large, small] = sizes.map(|(objects, functions)| {
            let folder = format!("{objects}x{functions}");
            anyhow::Ok(self.our_link(
                "-dylib",
                &generate::sites(&self.work.path(&folder), objects, functions)?,
                &folder,
            ))
        });
        compare(name, self.rounds, large?, small?)
    }

    fn more_comdats(&self, name: &str) -> Result<()> {
        let [large, small] = [1_000_000, 100_000].map(|count| {
            anyhow::Ok(probelink("layout").args(generate::comdats(&self.work.path(&count.to_string()), count)?))
        });
        compare(name, self.rounds, large?, small?)
    }
}

type Row = (&'static str, fn(&Bench, &str) -> Result<()>);

const ROWS: [Row; 11] = [
    ("Skia, no probes: against lld", |bench, name| bench.skia(name, Vec::new())),
    ("Skia and Tcl, 910 sites: against lld", |bench, name| bench.skia(name, tools::objects("tcl"))),
    ("googletest, pseudo probes: against lld", |bench, name| {
        bench.against_lld(name, "-dead_strip", &tools::objects("gtest"))
    }),
    ("100,000 sites in C: against lld", |bench, name| {
        bench.against_lld(name, "-dylib", &generate::compiled(&bench.work, probelink("dtrace"))?)
    }),
    ("100,000 bare sites: against lld", |bench, name| {
        bench.against_lld(name, "-dylib", &generate::sites(&bench.work.path("sites"), 100, 1000)?)
    }),
    ("Scanning Skia and Tcl: against cat", Bench::scanning),
    ("50,000 addresses, Mach-O: against llvm-symbolizer", Bench::symbolizing_macho),
    ("50,000 addresses, ELF: against llvm-symbolizer", Bench::symbolizing_elf),
    ("Scaling, 10,000 objects: against 1,000", |bench, name| bench.more_sites(name, [(10_000, 10), (1000, 10)])),
    ("Scaling, 500,000 sites: against 50,000", |bench, name| bench.more_sites(name, [(50, 10_000), (50, 1000)])),
    ("Scaling, 1,000,000 COMDATs: against 100,000", Bench::more_comdats),
];

pub fn run_all(filter: &str, rounds: usize) -> Result<()> {
    install::parts(&["zig", "clang23", "skia", "tcl", "gtest", "gtest-elf"])?;
    cargo("build --release -p probelink-cli -p xtask").show()?;
    println!("{HEADINGS}");
    let mut chosen = ROWS.iter().filter(|(name, _)| name.contains(filter));
    chosen.try_for_each(|(name, measure)| measure(&Bench { work: Work::default(), rounds }, name))
}
