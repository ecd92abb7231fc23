//! Speed and memory, each as a ratio to a peer in the same run.

mod generate;
mod measure;
mod profiles;
mod tracing;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use measure::{HEADINGS, Side, compare};
use object::{Object, ObjectSection};
use probelink::Reader;
use probelink_files::Files;
use rayon::prelude::*;
use testkit::sites::{self, Shape};
use testkit::{Installation, Run, Work, files_in, repository, run, spread_samples, tools, windows};

use crate::workspace::{built, cargo, probelink};
use crate::{dist, install};

const LLD: &str = "ld64.lld-22";
const MACOS: &str = "-arch arm64 -platform_version macos 13.0 13.0 -undefined dynamic_lookup";
const GOOGLETEST_ELF: &str =
    "-pie -e main --gc-sections --unresolved-symbols=ignore-all --noinhibit-exec --no-warnings";
/// A symbol definition could override a function, so this flag makes the driver ask for a map.
const WITH_MAP: &str = "--defsym=x=1";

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

    /// The same arguments with and without probelink. `for_peer` is what the bare linker needs to pass over probes.
    fn against(&self, name: &str, linker: &Path, words: &str, for_peer: &str, inputs: &[PathBuf]) -> Result<()> {
        let complete = |command: Run| command.words(words).args(inputs).inside(self.work.path(""));
        let ours = complete(probelink("link --linker").arg(linker).arg("--"));
        compare(name, self.rounds, ours, complete(run(linker)).words(for_peer))
    }

    /// For links that compile, and take seconds.
    fn briefly(&self) -> Self {
        Self { work: Work::default(), rounds: self.rounds.div_ceil(4) }
    }

    fn bare_sites(&self, name: &str, shape: Shape) -> Result<()> {
        self.against_lld(name, "-dylib", &sites::bare(&self.work.path("sites"), shape)?)
    }

    fn inlined_sites(&self, name: &str, lto: &str) -> Result<()> {
        self.briefly().against_lld(name, "-dylib", &generate::inlined(&self.work, probelink("dtrace"), lto)?)
    }

    fn windows_with_lto(&self, name: &str) -> Result<()> {
        let objects = windows::compile(&self.work, 4, 60, "-flto")?;
        let objects: Vec<_> = objects.iter().map(|name| self.work.path(name)).collect();
        // Without exports, LTO would find every function dead.
        self.briefly().against(
            name,
            "lld-link-22".as_ref(),
            "/dll /noentry /lldmingw /export-all-symbols",
            "",
            &objects,
        )
    }

    fn googletest_by_wild(&self, name: &str) -> Result<()> {
        self.against(
            name,
            &tools::wild(),
            "-pie -e main --unresolved-symbols=ignore-all -o out",
            "",
            &tools::objects("gtest-elf"),
        )
    }

    fn signing(&self, name: &str) -> Result<()> {
        let link = |flags: &str, side| self.our_link(&format!("-dylib -all_load {flags}"), &skia_and_tcl(), side);
        compare(name, self.rounds, link("", "ours"), link("-adhoc_codesign", "peer"))
    }

    fn our_elf_link(&self, words: &str) -> Run {
        probelink("link --linker ld.lld-22 --").words(GOOGLETEST_ELF).words(words).inside(self.work.path(""))
    }

    fn sparing_the_map(&self, name: &str) -> Result<()> {
        let link = |words| self.our_elf_link(words).args(tools::objects("gtest-elf"));
        compare(name, self.rounds * 2, link(""), link(WITH_MAP))
    }

    /// Only the objects that the linker is sure to load are read ahead, and so no members of archives.
    fn reading_ahead(&self, name: &str) -> Result<()> {
        let objects = tools::objects("gtest-elf");
        self.work.run("llvm-ar-22").words("rcs all.a").args(&objects).text()?;
        let of_archive = self.our_elf_link(WITH_MAP).words("--whole-archive all.a");
        compare(name, self.rounds * 2, self.our_elf_link(WITH_MAP).args(objects), of_archive)
    }

    fn embedded(&self, name: &str) -> Result<()> {
        let hosts = dist::unpack_with_host(&dist::native()?)?.join("build");
        let inputs = skia_and_tcl();
        let link = |host| self.link(run(hosts.join(host)), "-dylib -install_name skia -all_load", &inputs, host);
        compare(name, self.rounds, link("lld-host"), link("lld-bare"))
    }

    fn compiling(&self, name: &str) -> Result<()> {
        self.work.write("empty.c", "");
        let compile =
            |compiler: Run| compiler.arg("-c").arg(self.work.path("empty.c")).arg("-o").arg(self.work.path("empty.o"));
        compare(name, self.rounds * 10, compile(probelink("wrap clang-22")), compile(run("clang-22")))
    }

    fn tiny_link(&self, name: &str) -> Result<()> {
        self.work.write("tiny.c", "int main(void) { return 0; }");
        self.work.run("clang-22").words("-c tiny.c").text()?;
        let link = |compiler: Run| compiler.words("tiny.o -o tiny").inside(self.work.path(""));
        compare(name, self.rounds * 3, link(probelink("wrap clang-22")), link(run("clang-22")))
    }

    /// Both sides have our `dtrace`, in a directory without spaces, which the makefiles need. `launcher` stands before
    /// our build, and `compiler` is its `CC`.
    fn whole_build(&self, name: &str, launcher: &str, compiler: &str) -> Result<()> {
        let installation = Installation::for_this_machine(&built("release/probelink"));
        installation.link(&built("release/probelink"), "bin/dtrace");
        let script = "rm -rf build && cp -a \"$0\" build && cd build && ./configure --enable-dtrace --disable-docs \
            --disable-coverage && make memcached_dtrace.h && make -j2 memcached";
        let build = |launcher: &str, compiler: &str| {
            let shell = installation.run("env").words(launcher).args(["sh", "-c", script]);
            shell.arg(tools::installed("memcached")).env("CC", compiler).inside(installation.path(""))
        };
        compare(name, self.rounds.div_ceil(6), build(launcher, compiler), build("", "clang-22"))
    }

    fn fresh_cargo_build(&self, name: &str) -> Result<()> {
        self.work.run("cargo").words("new --vcs none app").text()?;
        let build = |cargo: Run, side: &str| cargo.args(["build", "--target-dir", side]).inside(self.work.path("app"));
        compare(name, self.rounds * 3, build(probelink("cargo"), "ours"), build(run("cargo"), "peer"))
    }

    fn symbolizing_pdb(&self, name: &str) -> Result<()> {
        // llvm-symbolizer takes a third of a minute for it.
        let bench = Self { work: Work::default(), rounds: self.rounds.div_ceil(11) };
        windows::build(&bench.work, 10, 200)?;
        bench.symbolizing(name, &bench.work.path("out.exe"), 1)
    }

    fn scanning(&self, name: &str) -> Result<()> {
        cargo("build --release -p xtask").text()?;
        let directory = self.work.path("skia");
        fs::create_dir(&directory)?;
        run("llvm-lipo-22")
            .arg(tools::installed("skia/libskia.a"))
            .words("-thin arm64 -output thin.a")
            .inside(&directory)
            .text()?;
        run("llvm-ar-22").words("x thin.a").inside(&directory).text()?;
        let objects = [files_in(&directory, ".o"), tools::objects("tcl")].concat();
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

    fn profiling(&self, name: &str) -> Result<()> {
        let here = |command: Run| command.inside(self.work.path(""));
        // With line tables alone, llvm-profgen would confuse methods of one name.
        here(probelink("wrap clang++-22 -fuse-ld=lld -Wl,-S -o elf")).args(tools::objects("gtest-elf")).text()?;
        let listing = here(probelink("list elf")).text()?;
        self.work.write("samples", spread_samples(&self.work.read("elf"), &listing));
        let peer = run("llvm-profgen-22").words("--binary=elf --unsymbolized-profile=samples --use-offset=0");
        let peer = here(peer.words("--format=text --output=peer"));
        compare(name, self.rounds, here(probelink("profile elf samples -o ours")), peer)?;
        ensure!(self.work.read("ours") == self.work.read("peer"), "the two profiles differ");
        Ok(())
    }

    fn more_sites(&self, name: &str, shapes: [Shape; 2]) -> Result<()> {
        let [large, small] = shapes.map(|shape| {
            let directory = format!("{}x{}", shape.objects, shape.functions);
            anyhow::Ok(self.our_link("-dylib", &sites::bare(&self.work.path(&directory), shape)?, &directory))
        });
        compare(name, self.rounds, large?, small?)
    }

    /// The linker does nothing, so all of the time is the driver's.
    fn more_arguments(&self, name: &str) -> Result<()> {
        let [large, small] = [1_900_000, 190_000].map(|count: usize| {
            self.work.write(&count.to_string(), "-dead_strip\n".repeat(count));
            probelink("link --linker true --").words(MACOS).arg(format!("@{count}")).inside(self.work.path(""))
        });
        compare(name, self.rounds, large, small)
    }

    fn more_comdats(&self, name: &str) -> Result<()> {
        let [large, small] = [1_000_000, 100_000].map(|count| {
            anyhow::Ok(probelink("layout").args(generate::comdats(&self.work.path(&count.to_string()), count)?))
        });
        compare(name, self.rounds, large?, small?)
    }
}

type Row = (&'static str, fn(&Bench, &str) -> Result<()>);

fn skia_and_tcl() -> Vec<PathBuf> {
    [vec![tools::installed("skia/libskia.a")], tools::objects("tcl")].concat()
}

const fn shape(objects: usize, functions: usize, sites: usize) -> Shape {
    Shape { objects, functions, sites }
}

const ROWS: &[Row] = &[
    ("Skia, no probes: against lld", |bench, name| bench.skia(name, Vec::new())),
    ("Skia and Tcl, 910 sites: against lld", |bench, name| bench.skia(name, tools::objects("tcl"))),
    ("Skia and Tcl: lld-host against itself without the pass", Bench::embedded),
    ("Skia and Tcl: against ld64", |bench, name| {
        let words = format!("{MACOS} -dylib -all_load -Z {}", repository("examples/shop/libSystem.tbd").display());
        bench.against(name, &tools::ld64(), &words, "-no_dtrace_dof", &skia_and_tcl())
    }),
    ("Tcl: against zig", |bench, name| {
        let words = "cc -target aarch64-macos -shared -Wl,-undefined,dynamic_lookup -o out";
        bench.against(name, &tools::zig(), words, "", &tools::objects("tcl"))
    }),
    ("Tcl with ThinLTO: against lld", |bench, name| {
        let words = MACOS.replace("arm64", "x86_64") + " -dylib";
        bench.briefly().against(name, LLD.as_ref(), &words, "", &tools::objects("tcl-thin"))
    }),
    ("2,000 sites inlined by ThinLTO: against lld", |bench, name| bench.inlined_sites(name, "-flto=thin")),
    ("2,000 sites inlined by full LTO: against lld", |bench, name| bench.inlined_sites(name, "-flto")),
    ("googletest, pseudo probes: against lld", |bench, name| {
        bench.against_lld(name, "-dead_strip", &tools::objects("gtest"))
    }),
    ("googletest, pseudo probes in ELF: against ld.lld", |bench, name| {
        bench.against(name, "ld.lld-22".as_ref(), GOOGLETEST_ELF, "", &tools::objects("gtest-elf"))
    }),
    ("googletest, pseudo probes in ELF: against wild", Bench::googletest_by_wild),
    ("Pseudo probes in PE with LTO: against lld-link", Bench::windows_with_lto),
    ("100,000 sites in C: against lld", |bench, name| {
        bench.against_lld(name, "-dylib", &generate::compiled(&bench.work, probelink("dtrace"))?)
    }),
    ("100,000 bare sites: against lld", |bench, name| bench.bare_sites(name, shape(100, 1000, 1))),
    ("Wrapped, `-c` of an empty file: against clang", Bench::compiling),
    ("Wrapped, a tiny link: against clang", Bench::tiny_link),
    ("Wrapped, configuring and making memcached: against clang", |bench, name| {
        bench.whole_build(name, "", "probelink wrap clang-22")
    }),
    ("Under `run`, configuring and making memcached: against the bare build", |bench, name| {
        bench.whole_build(name, "probelink run --", "clang-22")
    }),
    ("Wrapped, `cargo build` with nothing to do: against cargo", Bench::fresh_cargo_build),
    ("Repairing an image of 100 MB: against cp", |bench, name| tracing::repair(name, bench.rounds)),
    ("A site that nobody traces: against a single no-op", |bench, name| tracing::untraced(name, bench.rounds)),
    ("A hit at the note's address: against a single no-op", |bench, name| tracing::hit(name, bench.rounds, 0)),
    ("A hit at the long no-op, as a new libbpf's: against a single no-op", |bench, name| {
        tracing::hit(name, bench.rounds, 1)
    }),
    ("Scanning Skia and Tcl: against cat", Bench::scanning),
    ("50,000 addresses, Mach-O: against llvm-symbolizer", Bench::symbolizing_macho),
    ("50,000 addresses, ELF: against llvm-symbolizer", Bench::symbolizing_elf),
    ("50,000 addresses, PDB: against llvm-symbolizer", Bench::symbolizing_pdb),
    ("A profile of googletest: against llvm-profgen", Bench::profiling),
    ("100 MB of branch stacks: against llvm-profgen", |bench, name| {
        profiles::branch_stacks(name, bench.rounds.div_ceil(11))
    }),
    ("Lua, rebuilt from a recording: against the plain build", |bench, name| profiles::lua(name, bench.rounds)),
    ("Markdown in Rust, rebuilt from a recording: against the plain build", |bench, name| {
        profiles::rust(name, bench.rounds)
    }),
    ("Mechanism, signing in lld's place: against leaving it to lld", Bench::signing),
    ("Mechanism, no map from ld.lld: against a map", Bench::sparing_the_map),
    ("Mechanism, reading objects while the linker runs: against afterwards", Bench::reading_ahead),
    ("Scaling, 10,000 objects: against 1,000", |bench, name| {
        bench.more_sites(name, [shape(10_000, 10, 1), shape(1000, 10, 1)])
    }),
    ("Scaling, 500,000 sites: against 50,000", |bench, name| {
        bench.more_sites(name, [shape(50, 10_000, 1), shape(50, 1000, 1)])
    }),
    ("Scaling, 1,000,000 COMDATs: against 100,000", Bench::more_comdats),
    ("Scaling, 1,900,000 arguments: against 190,000", Bench::more_arguments),
];

pub fn run_all(filter: &str, rounds: usize) -> Result<()> {
    install::parts(&["zig", "clang23", "skia", "ld64", "tcl", "tcl-thin", "gtest", "gtest-elf"])?;
    install::parts(&["sdk", "rust-macos", "zigbuild", "memcached", "wild", "lua5.4"])?;
    dist::build()?;
    println!("{HEADINGS}");
    let mut chosen = ROWS.iter().filter(|(name, _)| filter.split('|').any(|part| name.contains(part)));
    chosen.try_for_each(|(name, measure)| measure(&Bench { work: Work::default(), rounds }, name))
}
