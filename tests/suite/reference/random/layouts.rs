//! Random layouts of a program whose probes need a repair, through a link and through `repair`.
//!
//! The judges are the program's checksums of its own memory, the kernel, perf, and the tools that packagers run.

use std::collections::BTreeSet;

use fastrand::Rng;
use testkit::{Work, repository, seeds};

use super::{add_wild, some_of};
use crate::Product;
use crate::reference::uprobes::{Kernel, uprobes_of, uprobes_of_perf};

const SCRIPTS: [(&str, &str); 2] = [
    // It starts a segment at the very end of `.bss`.
    ("late.ld", "SECTIONS { .bss : { *(.bss) . = ALIGN(4096); } .table : { *(.table) } } INSERT AFTER .data;"),
    ("apart.ld", "SECTIONS { .state ALIGN(0x10000) + 0x120 : { *(.state) } } INSERT BEFORE .data;"),
];

const LINKERS: [&str; 6] =
    ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "--ld-path=/usr/bin/ld.lld-15", "-fuse-ld=mold", "-Bwild"];
const LAYOUTS: [&str; 14] = [
    "",
    "",
    "",
    "-Wl,-Tbss=0x800000",
    "-Wl,-T,late.ld",
    "-Wl,-T,apart.ld",
    "-Wl,--section-start=.table=0x900000",
    "-Wl,--section-start=.state=0x900040",
    "-Wl,-z,max-page-size=65536",
    "-Wl,-z,max-page-size=0x200000",
    "-Wl,-z,max-page-size=16384,-z,common-page-size=16384",
    "-Wl,-z,norelro",
    "-Wl,-z,noseparate-code",
    "-Wl,-z,separate-code",
];
const SECTIONS: [&str; 3] = [".probes", ".data", ".bss"];

/// Each changes the file `image` in place.
const TOOLS: [&str; 10] = [
    "dwz image",
    "debugedit -b /tmp -d /usr/src image",
    "strip image",
    "eu-strip -f image.debug image",
    "objcopy image",
    "llvm-objcopy-22 image",
    "llvm-strip-22 --strip-all-gnu image",
    "patchelf --set-rpath $ORIGIN/somewhere/else image",
    "patchelf --add-needed libm.so.6 image",
    "llvm-bolt-22 image -o image.new",
];

struct Project<'k> {
    work: Work,
    kernel: &'k Kernel,
    /// Whether one section holds all semaphores. If not, they may be in two segments, of which bcc can find only one.
    has_one_section: bool,
    is_library: bool,
}

impl<'k> Project<'k> {
    fn new(kernel: &'k Kernel, [go, stop]: [&str; 2], sizes: &str, is_library: bool) -> Self {
        let work = Work::with([repository("tests/c/layout.c")]);
        add_wild(&work);
        SCRIPTS.iter().for_each(|(name, text)| work.write(name, text));
        let compile = work.run("clang-22").words("-O1 -gdwarf-4 -fPIC -ffunction-sections -c layout.c").words(sizes);
        let compile = compile.words(&format!("-DGO_SECTION=\"{go}\" -DSTOP_SECTION=\"{stop}\""));
        compile.args(is_library.then_some("-DLIBRARY")).ok();
        if is_library {
            work.run("gcc").words("-shared layout.o -Wl,-soname,image -o image").ok();
            let main = "int report(void); int main(void) { return report(); }";
            work.run("gcc").words("-xc - -xnone image -o user").input(main).ok();
        }
        Self { work, kernel, has_one_section: go == stop, is_library }
    }

    fn program(&self) -> &'static str {
        if self.is_library { "user" } else { "image" }
    }

    /// Copies `file` to `image`, and has `tool` change that. None unless it succeeds and the program then runs.
    fn output_after(&self, tool: &str, file: &str) -> Option<String> {
        let work = &self.work;
        work.run("cp").args(["--remove-destination", file, "image"]).ok();
        if work.run("env").words(tool).finish().code != Some(0) {
            return None;
        }
        if tool.ends_with("image.new") {
            std::fs::rename(work.path("image.new"), work.path("image")).unwrap();
        }
        // A tool may leave a file that the kernel does not start.
        let ran = work.run("env").arg(work.path(self.program())).env("LD_LIBRARY_PATH", work.path("")).finish();
        (ran.code == Some(0)).then_some(ran.stdout)
    }

    /// Without their numbers, which an edit may change.
    fn complaints_of_elflint(&self, file: &str) -> BTreeSet<String> {
        let said = self.work.run("eu-elflint").args(["--gnu-ld", file]).finish().stdout;
        let without_numbers = |line: &str| line.replace(|c: char| c.is_ascii_digit() || c == ' ', "");
        said.lines().filter(|&line| line != "No errors").map(without_numbers).collect()
    }

    fn assert_is_right(&self, file: &str, tools: &[&str], case: &str) {
        let work = &self.work;
        let new_complaints = &self.complaints_of_elflint(file) - &self.complaints_of_elflint("bare");
        assert_eq!(new_complaints, BTreeSet::new(), "{case}");
        work.probelink("repair -o again").arg(file).finish();
        assert!(work.read("again") == work.read(file), "{case}");

        let checksums = self.output_after("true", "bare");
        for tool in tools {
            let case = format!("{case}, {tool}");
            if self.output_after(tool, "bare") != checksums {
                continue;
            }
            assert_eq!(self.output_after(tool, file), checksums, "{case}");
            let hits = self.kernel.trace(work, "before", self.program(), "image").hits;
            assert_eq!(hits, ["always", "go", "stop"].map(|name| (format!("app:{name}"), 1)).into(), "{case}");
            // BOLT moves the code to a new segment, so its image needs a repair of its own.
            if tool.contains("bolt") {
                work.probelink("repair image").finish();
            }
            if self.has_one_section {
                assert_eq!(uprobes_of_perf(work, "image"), uprobes_of(work, "image"), "{case}");
                assert_eq!(work.probelink("check image").finish().stderr, "", "{case}");
            }
        }
    }

    /// Gives false if the bare linker makes no program of these flags that runs.
    fn is_right_both_ways(&self, flags: &str, tools: &[&str], case: &str) -> bool {
        let work = &self.work;
        let link = format!("clang-22 {flags} -Wl,--build-id layout.o -o");
        let bare = work.run("env").words(&link).arg("bare").finish();
        if bare.code != Some(0) || self.output_after("true", "bare").is_none() {
            return false;
        }
        let linked = work.probelink("wrap").words(&link).arg("linked").finish();
        assert_eq!(linked.code, Some(0), "{case}: {linked:?}");
        let repaired = work.probelink("repair bare -o repaired").finish();
        for said in [linked.stderr, repaired.stderr] {
            let is_excused = |line: &str| !self.has_one_section && line.contains("is outside .probes");
            assert!(said.lines().all(|line| !line.contains("probelink:") || is_excused(line)), "{case}: {said}");
        }
        for file in ["linked", "repaired"] {
            self.assert_is_right(file, tools, &format!("{case}, {file}"));
        }
        true
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_bss_with_a_segment_of_its_own_or_one_just_after_it() {
    let kernel = Kernel::new();
    let project = Project::new(&kernel, [".bss"; 2], "-DDATA=8 -DZEROS=512", false);
    // A static program has more zeros, at the end of the last segment in the file.
    let with_more_zeros = "-fuse-ld=lld -static -Wl,-Tbss=0x800000";
    for flags in ["-fuse-ld=bfd -no-pie -Wl,-Tbss=0x800000", "-fuse-ld=lld -Wl,-T,late.ld", with_more_zeros] {
        assert!(project.is_right_both_ways(flags, &["true"], flags), "{flags}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn every_tool_takes_the_usual_images() {
    let kernel = Kernel::new();
    let project = Project::new(&kernel, [".data"; 2], "-DDATA=8 -DZEROS=512", false);
    for flags in ["-fuse-ld=lld -Wl,-q,--gc-sections", "-fuse-ld=mold -Wl,--gc-sections"] {
        assert!(project.is_right_both_ways(flags, &TOOLS, flags), "{flags}");
    }
    // A tool that refuses the bare image is passed over, so this shows that none always does.
    project.work.run("clang-22").words("-fuse-ld=lld -Wl,-q layout.o -o bare").ok();
    for tool in TOOLS {
        assert!(project.output_after(tool, "bare").is_some(), "{tool}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn random_layouts_run_as_the_bare_program_and_fire() {
    let kernel = Kernel::new();
    let mut programs = 0;
    for seed in seeds(6) {
        let random = &mut Rng::with_seed(seed);
        let go = random.choice(SECTIONS).unwrap();
        let stop = if random.u8(..4) == 0 { random.choice(SECTIONS).unwrap() } else { go };
        let sizes = format!("-DDATA={} -DZEROS={}", random.usize(3..9000), random.usize(1..9000));
        let project = Project::new(&kernel, [go, stop], &sizes, random.u8(..4) == 0);
        for linker in LINKERS {
            let kind = match project.is_library {
                true => "-shared",
                false => random.choice(["-pie", "-no-pie", "-static", "-static-pie"]).unwrap(),
            };
            // gold refuses a note of code that it has collected.
            let more =
                some_of(random, if linker.contains("gold") { &["-Wl,-q"] } else { &["-Wl,-q", "-Wl,--gc-sections"] });
            let flags = format!("{linker} {kind} {more} {}", random.choice(LAYOUTS).unwrap());
            let tools = ["true", random.choice(TOOLS).unwrap()];
            let case = format!("seed {seed}, {go} {stop} {flags}");
            programs += usize::from(project.is_right_both_ways(&flags, &tools, &case));
        }
    }
    // The linkers decide which layouts they take.
    assert!(programs >= seeds(6).count() * LINKERS.len() / 2, "{programs}");
    println!("programs: {programs}");
}
