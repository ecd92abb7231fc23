//! The bare linker is the specification: a link through probelink has its status, its messages and its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use testkit::Linker::{Ld64, Lld, Zig};
use testkit::{Finished, Target, Work, files_in, repository};

use crate::{PROBELINK, Product};

const MAIN: &str = "int other(int); int main(int n) { PROBE; return n > 3 ? other(n) : 1; } void __main(void) {}";
const OTHER: &str = "int other(int n) { PROBE; return n * 3; } int unused(int n) { PROBE; return n; }";

/// `main.o`, `other.o`, their bitcode, a library, an object for another processor, and the files that the tables name.
fn inputs(target: &str, with_probes: bool) -> Work {
    let work = Work::with([repository("tests/fixtures/probe.h"), repository("examples/shop/libSystem.tbd")]);
    let is_macho = target == "arm64";
    let probe = if is_macho && with_probes { "FIRE(app, go, n)" } else { "" };
    let flags = if !is_macho && with_probes { "-fpseudo-probe-for-profiling" } else { "" };
    let compile = |target, words: &str| Target(target).compiler().inside(work.path("")).words(flags).words(words).ok();
    for (name, text) in [("main", MAIN), ("other", OTHER)] {
        work.write(&format!("{name}.c"), format!("#include \"probe.h\"\n#define PROBE {probe}\n{text}"));
        for (directory, lto) in [(".", ""), ("thin", "-flto=thin -g"), ("full", "-flto -g")] {
            std::fs::create_dir_all(work.path(directory)).unwrap();
            compile(target, &format!("-ffunction-sections {lto} {name}.c -o {directory}/{name}.o"));
        }
    }
    work.write("foreign.c", "int foreign;");
    compile("x86_64", "foreign.c");
    work.write("asks.c", "#pragma comment(lib, \"other\")\n");
    if !is_macho {
        compile(target, "asks.c");
    }
    for library in ["libother.a", "other.lib"] {
        work.run("llvm-ar-22")
            .words(if is_macho { "--format=darwin" } else { "" })
            .args(["rcs", library, "other.o"])
            .ok();
    }
    work.write("windows.rsp", "\"main.o\" other.o -o \"a\\b c\"\r\n");
    work.write("inputs.ld", "/* Both. */ INPUT(main.o) GROUP(-lother) OUTPUT(scripted)");
    work.write("output.ld", "OUTPUT(scripted)");
    work.write("names.def", "LIBRARY named\nEXPORTS other\n");
    work.write(
        "utf16.rsp",
        "\u{feff}main.o other.o /out:wide.exe".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    // What lies there from an earlier build, and no mode without an image may touch.
    ["out", "a.out"].iter().for_each(|name| work.write(name, "old"));
    work
}

fn files(directory: &Path, root: &Path, all: &mut BTreeMap<PathBuf, Vec<u8>>) {
    for path in files_in(directory, "") {
        match path.is_dir() {
            true => files(&path, root, all),
            false => _ = all.insert(path.strip_prefix(root).unwrap().into(), std::fs::read(path).unwrap()),
        }
    }
}

/// Runs a link in a fresh copy of `inputs`, which has the same path each time.
fn outcome(inputs: &Work, place: &Work, command: &[&str]) -> (Finished, BTreeMap<PathBuf, Vec<u8>>) {
    let directory = place.path("link");
    _ = std::fs::remove_dir_all(&directory);
    place.run("cp").arg("-a").args([inputs.path(""), directory.clone()]).ok();
    let mut finished = place.run(command[0]).inside(&directory).args(&command[1..]).env("ZERO_AR_DATE", "1").finish();
    // ld64 reads files on several threads, and traces them as they come.
    finished.stdout = crate::sorted(finished.stdout.lines()).join("\n");
    let mut all = BTreeMap::new();
    files(&directory, &directory, &mut all);
    (finished, all)
}

fn agree(target: &str, linker: &str, common: &str, table: &[&str]) {
    for with_probes in [false, true] {
        let (inputs, place) = (inputs(target, with_probes), Work::default());
        for arguments in table {
            let case = format!("{linker} {arguments}, with probes: {with_probes}");
            let words: Vec<&str> = common.split_whitespace().chain(arguments.split_whitespace()).collect();
            // Bare ld64 on Linux has no libdtrace to ask.
            let no_dof = (with_probes && linker.ends_with("darwin13.4.0-ld")).then_some("-no_dtrace_dof");
            let (bare, bare_files) = outcome(&inputs, &place, &[&[linker], &words[..], no_dof.as_slice()].concat());
            let (ours, our_files) =
                outcome(&inputs, &place, &[&[PROBELINK, "link", "--linker", linker, "--"], &words[..]].concat());
            assert_eq!(ours, bare, "{case}");
            assert_eq!(Vec::from_iter(our_files.keys()), Vec::from_iter(bare_files.keys()), "{case}");
            // A PDB records the linker's command line, which with probes is not the user's.
            for (path, bytes) in our_files.iter().filter(|(path, _)| !with_probes || !path.ends_with("main.pdb")) {
                assert!(
                    !bytes.windows(11).any(|window| window == b".probelink-"),
                    "{case}: {path:?} names the scratch directory"
                );
                let is_new = std::fs::read(inputs.path("").join(path)).ok().as_ref() != Some(bytes);
                let is_image = object::File::parse(&**bytes)
                    .is_ok_and(|file| object::Object::kind(&file) != object::ObjectKind::Relocatable);
                // These hold times, or describe the sections of the probes.
                let may_differ = path.to_string_lossy().contains("trace")
                    || with_probes && path.ends_with("map") && target == "arm64";
                if is_new && is_image && with_probes {
                    let required = if target == "arm64" { "--require app:go" } else { "" };
                    let verdict = place.probelink("check").arg(place.path("link").join(path)).words(required).ok();
                    assert!(verdict.contains(" probe") && !verdict.contains("but it has no"), "{case}: {verdict}");
                } else if !may_differ {
                    assert!(
                        *bytes == bare_files[path],
                        "{case}: {path:?} differs:\n{}\n{}",
                        bytes[..bytes.len().min(500)].escape_ascii(),
                        bare_files[path][..bare_files[path].len().min(500)].escape_ascii()
                    );
                }
            }
        }
    }
}

const MACHO: &str = "-Z -arch arm64 -platform_version macos 11.0 11.0 libSystem.tbd";
const FOR_BOTH_MACHO_LINKERS: [&str; 12] = [
    "main.o other.o",
    "main.o -L. -lother -dead_strip -o out -fatal_warnings",
    "main.o other.o foreign.o -o out",
    "main.o other.o -dylib -o thin/libx.dylib -map map -dependency_info deps",
    "main.o other.o -o no/such/directory",
    "main.o other.o -o out -t",
    "main.o -o out",
    "main.o missing.o -o out",
    "thin/main.o -o out",
    "thin/main.o thin/other.o -o out -map map",
    "full/main.o full/other.o -o out",
    "main.o other.o -o out -v",
];

#[test]
#[ignore = "needs reference tools"]
fn ld64_lld() {
    let own = [
        "main.o --version",
        "thin/main.o thin/other.o --thinlto-index-only -o out",
        "thin/main.o thin/other.o --thinlto-index-only=list -o out",
        "full/main.o full/other.o --lto-emit-llvm -o out",
        "full/main.o full/other.o -save-temps --time-trace -o full/out",
        "main.o --start-lib other.o --end-lib -o out --reproduce=all.tar",
        "main.o other.o -o /dev/null",
    ];
    agree("arm64", Lld.program().to_str().unwrap(), MACHO, &[&FOR_BOTH_MACHO_LINKERS[..], &own].concat());
}

#[test]
#[ignore = "needs reference tools"]
fn ld64() {
    let own = ["main.o other.o -r -o out", "-version_details"];
    agree("arm64", Ld64.program().to_str().unwrap(), MACHO, &[&FOR_BOTH_MACHO_LINKERS[..], &own].concat());
}

const FOR_BOTH_ELF_LINKERS: [&str; 17] = [
    "main.o other.o",
    "main.o -L. -lother --gc-sections -oout -Map=map",
    "main.o other.o --output=named -orphan-handling=place",
    "main.o other.o --output named -soname -o -shared",
    "main.o other.o -output",
    "-L. inputs.ld",
    "main.o other.o -T output.ld",
    "main.o other.o -M -o out",
    "main.o other.o --cref -o out",
    "main.o other.o -o out --dependency-file=deps",
    "main.o other.o -o out -soname",
    "main.o other.o -r -o out",
    "main.o other.o --relocatable -o out",
    "main.o other.o -relocatable -o out",
    "main.o --version -o out",
    "main.o other.o --oformat binary -o out",
    "main.o -o out",
];

#[test]
#[ignore = "needs reference tools"]
fn ld_lld() {
    let own = [
        "--rsp-quoting=windows @windows.rsp",
        "main.o asks.o -L. -o out",
        "main.o other.o -o out --reproduce=all.tar",
        "main.o other.o --compress-sections=.pseudo_probe*=zlib --gc-sections -o out",
        "main.o other.o --compress-sections=.pseudo_probe*=zstd --gc-sections -o out",
        "thin/main.o thin/other.o --thinlto-index-only -o out",
        "full/main.o full/other.o --lto-emit-llvm -o out",
        "full/main.o full/other.o --save-temps --time-trace -o out",
    ];
    agree("elf", "ld.lld-22", "-e main", &[&FOR_BOTH_ELF_LINKERS[..], &own].concat());
}

#[test]
#[ignore = "needs reference tools"]
fn gnu_ld() {
    let own = [
        "main.o other.o --outp=short --gc-sec",
        "main.o other.o --relocat -o out",
        "main.o other.o -i -o out",
        "main.o other.o -Map=thin -o out",
        "main.o other.o -Ur -o out",
    ];
    agree("elf", "ld.bfd", "-e main", &[&FOR_BOTH_ELF_LINKERS[..], &own].concat());
}

#[test]
#[ignore = "needs reference tools"]
fn mingw() {
    let table = [
        "main.o other.o",
        "main.o -L. -lother --gc-sections -o out.exe",
        "main.o other.o -shared -o x.dll --out-implib x.lib",
    ];
    agree("mingw", "ld.lld-22", "-m i386pep -e main --no-insert-timestamp", &table);
    agree("mingw", "x86_64-w64-mingw32-ld", "-e main --no-insert-timestamp", &table);
}

#[test]
#[ignore = "needs reference tools"]
fn lld_link() {
    let table = [
        "main.o other.o",
        "thin/main.o thin/other.o /opt:ref",
        "main.o asks.o /out:out /map /release",
        "main.o other.o /dll /export:other /debug /pdbaltpath:main.pdb",
        "main.o other.o /def:names.def",
        "@utf16.rsp",
        "main.o other.o /lldmap /out:thin/out.exe",
        "thin/main.o thin/other.o /thinlto-index-only /out:out",
        "main.o /out:out",
    ];
    agree("coff", "lld-link-22", "/entry:main /subsystem:console /timestamp:1", &table);
}

#[test]
#[ignore = "needs reference tools"]
fn zig_in_modes_without_an_image() {
    let table = ["-c main.c -o out", "-E main.c", "--version", "-fsyntax-only main.c", "missing.c -o out"];
    agree("arm64", Zig.program().to_str().unwrap(), "cc -target aarch64-macos -w", &table);
}

#[test]
#[ignore = "needs reference tools"]
fn the_debug_map_of_lto_is_the_same_in_any_directory() {
    for (linker, lto) in [(Lld, "thin"), (Lld, "full"), (Ld64, "thin"), (Ld64, "full")] {
        let inputs = inputs("arm64", true);
        let images = ["a", "a much longer name"].map(|directory| {
            inputs.run("cp").args(["-a", lto, directory]).ok();
            let link = inputs.link(linker, Target("arm64"), "main.o other.o").inside(inputs.path(directory));
            link.env("ZERO_AR_DATE", "1").ok();
            inputs.read(&format!("{directory}/out"))
        });
        assert!(images[0] == images[1], "{linker:?} {lto}");
        let objects = inputs.run("llvm-nm-22").words("-ap a/out").ok();
        assert!(objects.contains(if linker == Lld { "OSO /tmp/lto.tmp\n" } else { "OSO /tmp/lto.o\n" }), "{objects}");
        inputs.run("llvm-strip-22").arg("a/out").ok();
    }
}

/// Each line of lld's help shows an option's operands as `<name>`. With too few or too many, the input is not scanned.
#[test]
#[ignore = "needs reference tools"]
fn the_operands_of_ld64_lld_are_counted_as_it_counts_them() {
    let work = inputs("arm64", true);
    work.script("ld64.lld", "case \"$*\" in *reservation.o) ;; *) exit 9; esac");
    let help = work.run(Lld.program()).arg("--help-hidden").ok();
    let mut tried = 0;
    for line in help.lines().filter(|line| line.starts_with("  -")) {
        let mut words = line.split_whitespace();
        let flag = words.next().unwrap();
        let operands = words.take_while(|word| word.starts_with('<')).count();
        let is_special = [
            "-r",
            "-o",
            "-arch",
            "-filelist",
            "--version",
            "--help",
            "--lto-emit-llvm",
            "--thinlto-index-only",
            "--start-lib",
            "-no_dtrace_dof",
        ];
        if flag.contains(['<', '='])
            || is_special.iter().any(|special| flag == *special || special.len() > 2 && flag.starts_with(special))
        {
            continue;
        }
        // An operand that is taken for a flag ends the link early, and an input that is taken for an operand is missed.
        let link = work.probelink("link --linker ./ld64.lld -- -arch arm64").arg(flag).args(vec!["-r"; operands]);
        assert_eq!(link.arg("main.o").finish().code, Some(0), "{line}");
        tried += 1;
    }
    assert!(tried > 250, "{tried}");
}
