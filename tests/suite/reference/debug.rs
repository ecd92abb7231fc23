//! googletest, symbolized by us and by llvm-symbolizer.

use testkit::Linker::{Ld64, Lld, Zig};
use testkit::{Work, repository, tools};

use crate::{ARM64, Product, section};

fn addresses(work: &Work, step: usize, count: usize) -> String {
    let ((start, code), mut random) = (section(&work.read("out"), ".text").unwrap(), fastrand::Rng::with_seed(1));
    (0..count).map(|_| format!("{:#x}\n", start + (step * random.usize(..code.len() / step)) as u64)).collect()
}

/// Requires 99.9% of the answers to be the same text, and returns ours.
fn agrees(work: &Work, flags: &str, list: &str) -> String {
    let theirs = work.run("llvm-symbolizer-22").words("--obj=out -a").words(flags).input(list).ok();
    // With `-s`, llvm-symbolizer leaves a path whole if DWARF has it absolute. We shorten every path.
    let is_long = |line: &str| flags.ends_with("-s") && line.starts_with('/');
    let shortened = |line| if is_long(line) { str::rsplit(line, '/').next().unwrap() } else { line };
    let theirs: String = theirs.split_inclusive('\n').map(shortened).collect();
    let ours = work.probelink("symbolize --obj=out -a").words(flags).input(list).ok();
    let separator = if flags.contains("JSON") { "\n" } else { "\n0x" };
    let different: Vec<_> = ours.split(separator).zip(theirs.split(separator)).filter(|(a, b)| a != b).collect();
    println!("`{flags}`: {} of {} answers differ", different.len(), list.lines().count());
    assert_eq!(ours.split(separator).count(), theirs.split(separator).count());
    assert!(different.len() * 1000 <= list.lines().count(), "{flags}: {:#?}", &different[..different.len().min(3)]);
    ours
}

fn agrees_in_every_style(work: &Work, step: usize) -> String {
    for flags in ["--output-style=GNU", "--output-style=JSON", "--no-inlines", "--no-inlines --output-style=GNU", "-s"]
    {
        agrees(work, &format!("--no-demangle {flags}"), &addresses(work, step, 2000));
    }
    agrees(work, "", &addresses(work, step, 50_000))
}

#[test]
#[ignore = "needs reference tools"]
fn mach_o_by_dsym_and_by_debug_map() {
    let work = Work::default();
    work.link(Lld, ARM64, "-dead_strip -undefined dynamic_lookup").args(tools::objects("gtest")).ok();
    let by_map = work.probelink("symbolize --obj=out -a").input(addresses(&work, 4, 50_000)).ok();
    work.run("dsymutil-22").arg("out").ok();
    assert!(by_map == agrees_in_every_style(&work, 4));
}

#[test]
#[ignore = "needs reference tools"]
fn elf() {
    let work = Work::default();
    work.run("clang++-22").words("-fuse-ld=lld -Wl,--gc-sections -o out").args(tools::objects("gtest-elf")).ok();
    agrees_in_every_style(&work, 1);
}

#[test]
#[ignore = "needs reference tools"]
fn dsymutil_works_after_each_linker_and_a_stale_dsym_is_not_used() {
    for linker in [Lld, Ld64, Zig] {
        let work = Work::with([repository("examples/shop/shop.o")]);
        work.link(linker, ARM64, "").arg("shop.o").ok();
        let by_map = work.json("list --lines out");
        assert_eq!(work.run("dsymutil-22").arg("out").finish().stderr, "", "{linker:?}");
        work.run("mv").words("shop.o moved.o").ok();
        assert!(by_map == work.json("list --lines out") && by_map["sites"][0]["file"] == "/src/shop.c", "{linker:?}");
        agrees(&work, "", &addresses(&work, 4, 50));
        work.write("order", "_main\n");
        work.link(Lld, ARM64, "-order_file order -S moved.o").ok();
        let stale = work.probelink("list --lines out").finish();
        assert!(stale.stderr.contains("UUID does not match") && !stale.stdout.contains("shop.c"), "{stale:?}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_universal_image_needs_its_architecture_named() {
    let (work, fixture) = (Work::default(), testkit::Fixture::named("basic"));
    for target in Lld.targets() {
        work.link_fixture(&fixture, Lld, *target).args(["-o", target.0]).ok();
    }
    work.run("llvm-lipo-22").words("-create arm64 x86_64 -output out").ok();
    assert_eq!(work.probelink("check out").ok().matches("3 sites").count(), 2);
    assert_eq!((work.sites("out").len(), work.sites("out --arch x86_64")), (6, work.sites("x86_64")));
    work.probelink("symbolize -e out 0").refuses(&["--arch"]);
    assert!(work.probelink("symbolize -e out --arch x86_64 (__TEXT,__text)(+0)").ok().starts_with("price\n"));
}

/// As Debian and Fedora ship debug files, and in the form of DWARF 5.
#[test]
#[ignore = "needs reference tools"]
fn names_and_declarations_follow_the_alternate_file_of_dwz() {
    let source = "volatile int total;\nstatic inline __attribute__((always_inline)) void add(int n) { total += n; }\n\
        __attribute__((noinline)) void outer(int n) { add(n); }\nint main(int n) { outer(n + STEP); return 0; }\n";
    for (flags, place) in [("", "shared.debug"), ("-5", "shared.debug"), ("-M /usr/lib/debug/.dwz/it", "root/.dwz/it")]
    {
        let work = Work::default();
        work.write("main.c", source);
        work.run("gcc").words("-O2 -g -DSTEP=1 main.c -o one").ok();
        work.run("gcc").words("-O2 -g -DSTEP=2 main.c -o two").ok();
        let symbols = work.run("nm").arg("one").ok();
        let address = symbols.lines().find_map(|line| line.strip_suffix(" T outer")).unwrap();
        let question = format!("--output-style=JSON -e one 0x{address}");
        let ask = || work.probelink("symbolize --debug-file-directory root").words(&question).finish();
        let wanted = ask().stdout;
        assert!(wanted.contains(r#""FunctionName":"add""#) && wanted.contains(r#""StartLine":2"#), "{wanted}");

        std::fs::create_dir_all(work.path("root/.dwz")).unwrap();
        work.run("dwz").words(flags).args(["-m", place, "one", "two"]).ok();
        assert_eq!((ask().stdout, &*ask().stderr), (wanted, ""), "{flags}");
        work.write(place, work.read("two"));
        assert!(ask().stderr.contains("does not match"), "{flags}");
        std::fs::remove_file(work.path(place)).unwrap();
        assert!(ask().stderr.contains("which is not found"), "{flags}");
    }
}
