//! Real tracers, and `check` as their stand-in.

use testkit::{Installation, Work, files_in, repository};

use super::uprobes::{Kernel, names_of_notes, uprobes_of, uprobes_of_perf};
use crate::{PROBELINK, Product};

/// A probe with each kind of operand.
pub const PROVIDER: &str =
    "provider app { probe go(int, int, int, int, long long, int8_t, uint16_t, int, uint64_t, int, char, int); };";
pub const VALUES: &str = " -5 22 33 44 -5000000000 -7 65535 3 1099511627776 1 65 40";
pub const FIRES: &str = r#"#include "app.h"
static int level = 21;
#ifdef __x86_64__
__thread
#endif
int mine = 33;
int total = 44, items[4] = {1, 2, 3, 4};
long long wide = -5000000000LL;
signed char small = -7;
unsigned short most = 65535;
__attribute__((noinline)) void bump(int n) { level += n; }
__attribute__((noinline)) void fire(long n) {
    if (APP_GO_ENABLED())
        APP_GO(-5, level, mine, total, wide, small, most, items[n + 1], (unsigned long long)n << 40, n, 'A', 40);
}
"#;
const MAIN: &str = "static volatile int level; void bump(int), fire(long); int main(int n, char **words) { bump(n + level); fire(n); }";

/// gdb's command that prints all twelve arguments.
pub fn print_arguments() -> String {
    let arguments: String = (0..12).map(|index| format!(", (long long)$_probe_arg{index}")).collect();
    format!("printf \"{}\\n\"{arguments}", " %lld".repeat(12))
}

#[test]
#[ignore = "needs reference tools"]
fn every_tracer_reads_every_argument() {
    let work = Work::default();
    work.write("app.d", PROVIDER);
    work.write("fires.c", FIRES);
    work.write("main.c", MAIN);
    work.probelink("dtrace -h -s app.d").ok();
    let for_kernel =
        work.run("clang-22").words("-target bpf -D__TARGET_ARCH_x86 -I/usr/include/x86_64-linux-gnu -O2 -g -c");
    for_kernel.arg(repository("tests/c/arguments.bpf.c")).ok();
    work.run("gcc").arg(repository("tests/c/libbpf_arguments.c")).words("-lbpf -o libbpf").ok();
    // bpftrace reads six.
    let arguments: String = (0..6).map(|index| format!(", (int64)arg{index}")).collect();
    let script = format!("usdt:./out:app:go /pid == cpid/ {{ printf(\"{}\\n\"{arguments}); }}", " %lld".repeat(6));

    for (compiler, flags) in [
        ("gcc", "-O2 -s -fuse-ld=mold"),
        ("gcc", "-O2 -masm=intel"),
        ("clang-22", "-O2 -masm=intel"),
        ("gcc", "-O0 -fno-pie -no-pie -fuse-ld=bfd"),
        ("gcc", "-O2 -fno-pie -no-pie -fuse-ld=gold"),
        ("clang-22", "-O2 -s -fuse-ld=lld -ffunction-sections -Wl,--gc-sections"),
        ("clang-22", "-O0 -fuse-ld=lld"),
    ] {
        let case = format!("{compiler} {flags}");
        work.probelink("cc main.c fires.c -Wl,--build-id -o out").words(flags).env("PROBELINK_CC", compiler).ok();
        work.probelink("check out").ok();
        let commands =
            ["break -probe-stap app:go", "run", &print_arguments()].map(|command| format!("--eval-command={command}"));
        let of_gdb = work.run("gdb").arg("-batch").args(commands).arg("out").ok();
        assert_eq!(of_gdb.lines().last(), Some(VALUES), "{case}");
        let of_bpftrace = work.run("bpftrace").args(["-c", "./out", "-e", &script]).finish();
        assert_eq!(
            of_bpftrace.stdout.trim_end().lines().last(),
            VALUES.split(" 65535").next(),
            "{case}: {of_bpftrace:?}"
        );
        assert_eq!(work.run(work.path("libbpf")).words("arguments.bpf.o ./out app go").ok(), VALUES, "{case}");
        assert_eq!(uprobes_of_perf(&work, "out"), uprobes_of(&work, "out"), "{case}");
    }
}

const BY_HAND: &str = r#"#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>
WHERE volatile unsigned short app_go_semaphore, app_stop_semaphore;
volatile int total;
__attribute__((noinline)) LINKAGE int up(int n) { STAP_PROBE1(app, go, n); return n * 3; }
__attribute__((noinline)) LINKAGE int down(int n) { STAP_PROBE1(app, stop, n); return n * 3; }
int main(int n, char **words) { if (app_go_semaphore) total = up(n); return down(down(n)) == 0; }
"#;

fn by_hand(work: &Work, section: &str, linkage: &str) {
    let attribute = format!("__attribute__((used, section(\"{section}\")))");
    work.write("main.c", BY_HAND.replace("WHERE", &attribute).replace("LINKAGE", linkage));
}

/// Each complaint is first shown to be true.
#[test]
#[ignore = "needs reference tools"]
fn check_names_the_probe_the_tracer_and_the_cure() {
    let (work, kernel) = (Work::default(), Kernel::new());
    let link = |flags: &str| {
        work.run("clang-22").words("-O2 -ffunction-sections main.c -Wl,--build-id -o out").words(flags).ok()
    };
    let hits = || Vec::from_iter(kernel.trace(&work, "before", "out", "out").hits.into_values());
    let check = || work.probelink("check out");

    by_hand(&work, ".probes", "");
    link("-fuse-ld=bfd");
    assert_eq!((hits(), check().finish().stderr), (vec![1, 2], String::new()));
    link("-fuse-ld=lld");
    assert_eq!(hits(), [0, 2]);
    assert_ne!(uprobes_of_perf(&work, "out"), uprobes_of(&work, "out"));
    check().refuses(&[
        "semaphore of app:go is on a 4 KiB page",
        "bpftrace",
        "perf looks for app:stop",
        "run probelink repair",
    ]);
    link("-fuse-ld=gold -Wl,--icf=all");
    assert_eq!(hits(), [3]);
    check().refuses(&["app:go and app:stop share the site", "every tracer", "without --icf"]);

    by_hand(&work, ".data", "");
    link("-no-pie");
    assert_ne!(uprobes_of_perf(&work, "out"), uprobes_of(&work, "out"));
    check().refuses(&["semaphore of app:go is outside .probes", "bcc", "probelink repair"]);
    by_hand(&work, ".bss", "");
    link("");
    check().refuses(&["semaphore of app:go is zero-filled", "libbpf", "probelink repair"]);

    work.write(
        "main.c",
        "#include <sys/sdt.h>\nint total = 4; int main(int n, char **w) { STAP_PROBE2(app, go, n, total); }",
    );
    assert_eq!(work.probelink("cc -O2 main.c -o out").env("PROBELINK_CC", "gcc").finish().stderr, "");
    check().refuses(&["libbpf", "arg1 of app:go", "total(%rip)", "STAP_SDT_ARG_CONSTRAINT=nr"]);
    check().arg("--allow-unreadable-arguments").ok();
    work.run("objcopy").words("--only-keep-debug out").ok();
    check().arg("--allow-unreadable-arguments").ok();
}

#[test]
#[ignore = "needs reference tools"]
fn check_fails_lost_notes_and_only_warns_of_an_old_tracer() {
    let work = Work::default();
    by_hand(&work, ".probes", "");
    work.run("gcc").words("-O2 main.c -o out").ok();
    work.run("llvm-strip-22").arg("out").ok();
    assert_eq!(names_of_notes(&work, "out"), [""; 0]);
    work.probelink("check out").refuses(&["has lost .note.stapsdt", "--keep-section"]);

    let fifth = "__attribute__((noipa)) void f(int a, int b, int c, int d, char e) { STAP_PROBE1(app, go, e); }";
    work.write("main.c", format!("#include <sys/sdt.h>\n{fifth}\nint main(void) {{ f(1, 2, 3, 4, 5); }}"));
    work.run("gcc").words("-O2 main.c -o out").ok();
    let checked = work.probelink("check out").finish();
    assert!(checked.code == Some(0) && checked.stderr.contains("warning: out: gdb 13 cannot read"), "{checked:?}");
}

/// Two functions without probes, whose addresses show whether the linker has folded anything.
const PLAIN_TWINS: &str = "volatile int sink;\nvoid one(void) { sink = 7; }\nvoid two(void) { sink = 7; }\n\
    __attribute__((used, retain)) void (*const both[])(void) = {one, two};\n";

fn is_folded(work: &Work) -> bool {
    let symbols = work.run("nm").arg("out").ok();
    let address = |name: &str| symbols.lines().find(|line| line.ends_with(name)).unwrap().split(' ').next();
    address(" one") == address(" two")
}

#[test]
#[ignore = "needs reference tools"]
fn folding_never_merges_or_loses_a_probe() {
    let (work, kernel) = (Work::default(), Kernel::new());
    work.write("twins.c", PLAIN_TWINS);
    let link = |flags: &str| {
        let link = work.probelink("wrap clang-22 -O2 -ffunction-sections -Wl,--icf=all main.c twins.c -o out");
        let said = link.words(flags).finish().stderr;
        assert_eq!(said.is_empty(), is_folded(&work), "{flags}: {said:?}");
        (said, Vec::from_iter(kernel.trace(&work, "before", "out", "out").hits.into_values()))
    };
    let cache = "-fuse-ld=lld -flto=thin -Wl,--thinlto-cache-dir=cache";
    for (linkage, flags, can_fold_others) in [
        ("", "-fuse-ld=lld", true),
        ("", "-fuse-ld=gold", true),
        ("", "-fuse-ld=lld -flto=thin -rdynamic", true),
        ("", "-fuse-ld=mold", false),
        ("static", "-fuse-ld=lld", false),
        ("static", "-fuse-ld=gold -fno-asynchronous-unwind-tables", false),
        ("", "-fuse-ld=lld -flto", false),
        ("", "-fuse-ld=mold -flto", false),
        ("", cache, false),
        ("", cache, false),
        ("", "-fuse-ld=lld -flto -Wl,--gc-sections,--lto-obj-path=kept.o", false),
    ] {
        by_hand(&work, ".probes", linkage);
        let (said, hits) = link(flags);
        assert_eq!(hits, [1, 2], "{linkage} {flags}");
        assert_eq!(
            said.contains("without --icf") && said.contains("app:go, app:stop"),
            !can_fold_others,
            "{flags}: {said}"
        );
    }

    // The second function has a nop and no probe.
    let source = BY_HAND.replace("STAP_PROBE1(app, stop, n);", "__asm__ volatile(\"nop\" :: \"nor\"(n));");
    work.write("main.c", source.replace("WHERE", "").replace("LINKAGE", ""));
    for flags in ["-fuse-ld=lld", "-fuse-ld=gold", "-fuse-ld=mold"] {
        assert_eq!(link(flags).1, [1], "{flags}");
    }
    work.write("dead.c", "#include <sys/sdt.h>\nvoid dead(void) { STAP_PROBE(app, never); }");
    work.run("clang-22").words("-c dead.c").ok();
    work.write("main.c", "#include <sys/sdt.h>\nint main(void) { STAP_PROBE(app, go); }");
    assert_eq!(link(&format!("{cache} dead.o -Wl,--gc-sections")), (String::new(), vec![1]));
}

#[test]
#[ignore = "needs reference tools"]
fn rust_programs_fire_their_probes() {
    let (work, kernel) = (Work::default(), Kernel::new());
    let dependencies = "[dependencies]\nusdt = \"0.6\"\nprobe = \"0.5\"\n[workspace]";
    work.write("Cargo.toml", format!("[package]\nname = \"app\"\nedition = \"2021\"\n{dependencies}"));
    let main = "#[usdt::provider] mod app { fn sale(_: u64) {} }\n\
        fn main() { for n in 0..3u64 { app::sale!(|| n); probe::probe_lazy!(app, lazy, n); probe::probe!(app, eager, n); } }";
    work.write("src/main.rs", main);
    let mut cargo = work.probelink("cargo build");
    cargo.0.env_remove("CARGO_TARGET_DIR");
    cargo.ok();
    let image = "target/debug/app";
    let wanted = ["app:eager", "app:lazy", "app:sale"].map(|name| (name.to_owned(), 3));
    assert_eq!(kernel.trace(&work, "before", image, image).hits, wanted.into());
    assert_eq!(uprobes_of_perf(&work, image), uprobes_of(&work, image));
    work.probelink("check").arg(image).ok();
}

/// Each block of commands is followed by one of what it prints.
#[test]
#[ignore = "needs reference tools"]
fn the_manuals_tracers_print_what_it_says() {
    let page = std::fs::read_to_string(repository("docs/tracing.md")).unwrap();
    let block = |heading: &str, kind: &str| {
        let section = page.split(&format!("\n## {heading}\n")).nth(1).unwrap();
        section.split(&format!("```{kind}\n")).nth(1).unwrap().split("```").next().unwrap()
    };
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    let installation = Installation::of(PROBELINK.as_ref());
    for heading in ["The program", "bpftrace", "gdb"] {
        let finished = installation.run("sh").inside(work.path("")).args(["-ec", block(heading, "sh")]).finish();
        let mut printed = finished.stdout.lines();
        assert!(block(heading, "text").lines().all(|line| printed.any(|it| it == line)), "{finished:?}");
    }
}
