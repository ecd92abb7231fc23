//! `check` on what compilers, SystemTap's `dtrace` and the tools for debug files make.

use fastrand::Rng;
use testkit::Linker::Lld;
use testkit::{Target, Work, files_in, repository, seeds, tools};

use crate::{ARM64, Product};

const DECLARATIONS: &str = "typedef unsigned short port_t;\nenum colour { RED };\nstruct node { int value; };\n";
/// Each with its size on a target of 64 bits, which is negative if it is signed.
const TYPES: [(&str, i8); 14] = [
    ("int", -4),
    ("unsigned", 4),
    ("short", -2),
    ("unsigned char", 1),
    ("long", -8),
    ("unsigned long long", 8),
    ("int8_t", -1),
    ("uint32_t", 4),
    ("size_t", 8),
    ("port_t", 2),
    ("const char *", 8),
    ("struct node *", 8),
    ("port_t *", 8),
    ("void **", 8),
];

fn provider(probes: &[Vec<(&str, i8)>]) -> String {
    let declare = |(index, types): (usize, &Vec<(&str, i8)>)| {
        format!("probe on__{index}({});\n", Vec::from_iter(types.iter().map(|own| own.0)).join(", "))
    };
    format!("{DECLARATIONS}provider gate {{\n{}}};\n", probes.iter().enumerate().map(declare).collect::<String>())
}

fn program(probes: &[Vec<(&str, i8)>]) -> String {
    let fire = |(index, types): (usize, &Vec<(&str, i8)>)| {
        let values = Vec::from_iter(types.iter().map(|own| format!("({})(long)n", own.0)));
        format!("GATE_ON_{index}({});\n", values.join(", "))
    };
    let calls: String = probes.iter().enumerate().map(fire).collect();
    format!(
        "#include <stddef.h>\n#include <stdint.h>\n{DECLARATIONS}#include \"gate.h\"\nint main(int n, char **v) {{\n{calls}}}\n"
    )
}

#[test]
#[ignore = "needs reference tools"]
fn random_providers_pass_and_each_change_of_one_is_named() {
    for seed in seeds(6) {
        let random = &mut Rng::with_seed(seed);
        let mut draw = |count| Vec::from_iter((0..count).map(|_| random.choice(TYPES).unwrap()));
        let mut probes = Vec::from([0, 1, 2, 3, 4].map(&mut draw));
        let work = Work::default();
        work.write("gate.d", provider(&probes));
        work.write("main.c", program(&probes));
        work.probelink("dtrace -h -s gate.d").ok();
        let for_macos = |flags: &str| {
            let compiler = ARM64.compiler().inside(work.path("")).arg("-isystem").arg(tools::macos_headers());
            compiler.words("main.c").words(flags).ok()
        };
        for_macos("-o macho.o");
        for_macos("-flto=thin -o bitcode.o");
        work.run("llvm-ar-22").words("rcs libbitcode.a bitcode.o").ok();
        work.link(Lld, ARM64, "macho.o").ok();
        work.probelink("wrap gcc -O2 main.c -o ours").ok();
        work.run("gcc").words("-O2 -c main.c -o elf.o").ok();
        work.run("clang-22").words("-m32 -ffreestanding -O2 -c main.c -o narrow.o").ok();
        work.run("/usr/bin/dtrace").words("-h -s gate.d").ok();
        work.run("gcc").words("-O2 -c main.c -o systemtap.o").ok();
        let files = "out macho.o libbitcode.a ours elf.o systemtap.o";
        work.probelink("check --provider gate.d narrow.o").words(files).ok();

        let changed = random.usize(1..probes.len());
        let argument = &mut probes[changed][random.usize(..changed)];
        let others = TYPES.into_iter().filter(|other| other.1 != argument.1);
        *argument = random.choice(Vec::from_iter(others)).unwrap();
        work.write("gate.d", provider(&probes));
        for file in files.split(' ') {
            let said = work.probelink("check --provider gate.d").arg(file).finish();
            let is_named = said.stderr.contains(&format!("declares gate:on-{changed}("));
            assert!(said.code == Some(1) && is_named && said.stderr.lines().count() == 1, "seed {seed}: {said:?}");
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn every_slice_is_held_to_a_preprocessed_provider() {
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    work.probelink("dtrace -h -s shop.d").ok();
    for (arch, flags) in [("arm64", ""), ("x86_64", "-DDTRACE_PROBES_DISABLED")] {
        let compiler = Target(arch).compiler().inside(work.path("")).arg("-isystem").arg(tools::macos_headers());
        compiler.words(flags).words("shop.c").ok();
        work.run("llvm-ar-22").args(["rcs", arch, "shop.o"]).ok();
    }
    work.run("llvm-lipo-22").words("-create arm64 x86_64 -output libshop.a").ok();
    work.write("macro.d", "#ifdef __APPLE__\nprovider shop { probe order__placed(TEXT, int); };\n#endif\n");
    let said = work.probelink("check --provider macro.d -C -DTEXT=char* libshop.a").finish();
    assert_eq!((said.code, said.stdout.as_str()), (Some(1), "libshop.a (arm64): ok: 2 probes, 3 sites\n"));
    assert!(said.stderr.contains("libshop.a (x86_64): it lacks shop:order-placed(char *, int)"), "{said:?}");
}

#[test]
#[ignore = "needs reference tools"]
fn a_compiler_that_makes_no_pseudo_probes_is_caught() {
    let work = Work::with([repository("examples/collatz/collatz.c")]);
    for (target, code) in [("arm64", 1), ("arm64-23", 0)] {
        Target(target).compiler().inside(work.path("")).words("-g -fpseudo-probe-for-profiling collatz.c").ok();
        work.link(Lld, ARM64, "collatz.o").ok();
        for file in ["collatz.o", "out"] {
            assert_eq!(work.probelink("check --require-pseudo-probes").arg(file).finish().code, Some(code));
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn debug_files_are_known_for_what_they_are() {
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    work.link(Lld, ARM64, "shop.o").ok();
    work.run("dsymutil-22").arg("out").ok();
    work.probelink("dtrace -h -s shop.d").ok();
    work.probelink("wrap gcc -g shop.c -o elf").ok();
    work.run("objcopy").words("--only-keep-debug elf gnu.debug").ok();
    work.run("llvm-objcopy-22").words("--only-keep-debug elf llvm.debug").ok();
    for file in ["out.dSYM", "out.dSYM/Contents/Resources/DWARF/out", "gnu.debug", "llvm.debug"] {
        assert_eq!(work.json(&format!("check {file}"))["files"][0]["type"], "debug-file");
        work.probelink("check --require shop").arg(file).refuses(&["it is a file of debug information"]);
    }
    assert!(work.probelink("list out.dSYM").ok().starts_with("a file of debug information"));
}
