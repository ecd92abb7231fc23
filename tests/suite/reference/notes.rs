//! SystemTap notes, with gdb, readelf and SystemTap's own `dtrace` as judges.

use testkit::{Work, tools};

use super::uprobes::names_of_notes;
use crate::{PROBELINK, Product};

const PROVIDER: &str = "typedef unsigned short port_t; enum way { IN, OUT };
provider app {
    probe start();
    probe order__placed(const char *, int, int8_t, port_t, long, uid_t, enum way, bool);
    probe unused(int);
};";
const MAIN: &str = r#"#include <stdbool.h>
#include "app.h"
struct flags { int low : 3; };
static char item[8] = "tea";
__attribute__((noinline)) int dead(int n) { APP_UNUSED(n); return n; }
int main(int n, char **words) {
    struct flags own = {-2};
    (void)words;
    APP_START();
    if (APP_ORDER_PLACED_ENABLED()) {
        APP_ORDER_PLACED(item, own.low * n, (signed char)-n, (unsigned short)(65534 + n), -5000000000L * n, 7u, 1, (bool)n);
        return 1;
    }
    return 0;
}
"#;

fn project(dtrace: &[&str]) -> Work {
    let work = Work::default();
    work.write("app.d", PROVIDER);
    work.write("main.c", MAIN);
    work.run(dtrace[0]).args(&dtrace[1..]).words("-h -s app.d").ok();
    work.run(dtrace[0]).args(&dtrace[1..]).words("-G -s app.d").ok();
    work
}

/// The probe fires only if gdb has raised its semaphore.
fn assert_gdb_reads_the_arguments(work: &Work, image: &str, case: &str) {
    let arguments: Vec<_> = (0..8).map(|index| format!("$_probe_arg{index}")).collect();
    let print = format!(r#"printf "= %s %d %d %u %ld %u %d %d\n", {}"#, arguments.join(", "));
    let commands = ["break -probe-stap app:order__placed", "run", &print].map(|command| ["-ex", command]);
    let printed = work.run("gdb").arg("-batch").args(commands.as_flattened()).arg(image).ok();
    assert!(printed.ends_with("= tea -2 -1 65535 -5000000000 7 1 1\n"), "{case}: {printed}");
    work.run(work.path(image)).ok();
}

#[test]
#[ignore = "needs reference tools"]
fn the_header_gives_working_probes_with_every_compiler() {
    let work = project(&[PROBELINK, "dtrace"]);
    for compiler in ["gcc -std=c99", "g++ -std=c++98", "clang-22 -fuse-ld=lld", "clang++-22 -x c++ -fuse-ld=lld"] {
        for flags in ["-O0", "-O2 -flto -ffunction-sections -Wl,--gc-sections"] {
            let case = format!("{compiler} {flags} -Wall -Wextra -pedantic -Werror main.c -x none app.o -o out");
            work.run("env").words(&case).ok();
            assert_gdb_reads_the_arguments(&work, "out", &case);
        }
    }
    work.run("gcc").words("-DDTRACE_PROBES_DISABLED -w main.c -o out").ok();
    assert_eq!(names_of_notes(&work, "out"), [""; 0]);
}

#[test]
#[ignore = "needs reference tools"]
fn notes_of_dead_code_go_and_the_base_stays() {
    // The site of this dead function is so far into its section that the offset is also an address in live `nop`s.
    let large = "#include \"app.h\"\nvoid large(void) { __asm__(\".skip 20000, 0x90\"); APP_UNUSED(1); }\n\
        __attribute__((constructor)) void sled(void) { __asm__(\".skip 40000, 0x90\"); }";
    let zig =
        format!("{} cc -target x86_64-linux-gnu -idirafter /usr/include/x86_64-linux-gnu", tools::zig().display());
    for dtrace in [&[PROBELINK, "dtrace"][..], &["/usr/bin/dtrace"]] {
        let work = project(dtrace);
        work.write("large.c", large);
        work.run("clang-22").words("-O1 -fPIC -ffunction-sections -c large.c").ok();
        for compiler in ["clang-22 -fuse-ld=lld", "gcc -fuse-ld=lld -B/usr/lib/llvm-22/bin", &zig] {
            let case = format!("{dtrace:?} {compiler}");
            let command = work.probelink("cc -O1 -ffunction-sections -fdata-sections -Wl,--gc-sections");
            command.words("main.c large.o app.o -o out").env("PROBELINK_CC", compiler).ok();
            assert_eq!(names_of_notes(&work, "out"), ["app:order__placed", "app:start"], "{case}");
            assert_eq!(work.sites("out"), ["app:order__placed probe main", "app:start probe main"], "{case}");
            work.probelink("check out --require app:order-placed").ok();
            work.probelink("check out --require app:unused").refuses(&["app:unused"]);
            for strip in ["cp", "objcopy --strip-all", "llvm-objcopy-22 --strip-debug"] {
                assert_eq!(work.run("env").words(strip).words("out copy").finish().stderr, "", "{case}");
                assert_gdb_reads_the_arguments(&work, "copy", &format!("{case} {strip}"));
            }
        }
    }
}

/// In a position-independent image, the address of one site is often the offset of another in its section.
#[test]
#[ignore = "needs reference tools"]
fn notes_of_live_code_stay() {
    const FUNCTIONS: usize = 300;
    let work = project(&[PROBELINK, "dtrace"]);
    let mut source = String::from("#include \"app.h\"\nvolatile int sink[16];\n");
    let mut calls = String::new();
    for number in 0..FUNCTIONS {
        let stores: String = (0..2 + number * 7 % 13).map(|index| format!("sink[{index}] += n; ")).collect();
        source += &format!("__attribute__((noinline)) void f{number}(int n) {{ APP_UNUSED(n); {stores}}}\n");
        calls += &format!("f{number}(n); ");
    }
    work.write("many.c", format!("{source}int main(int n, char **words) {{ {calls}}}"));
    work.run("clang-22").words("-O2 -fPIE -c many.c").ok();
    for flags in ["-fuse-ld=lld", "-fuse-ld=bfd", "-fuse-ld=lld -s"] {
        work.probelink("cc -pie -Wl,--gc-sections many.o -o out").words(flags).env("PROBELINK_CC", "clang-22").ok();
        assert_eq!(names_of_notes(&work, "out").len(), FUNCTIONS, "{flags}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn the_queries_know_notes() {
    let work = project(&["/usr/bin/dtrace"]);
    work.run("clang-22").words("-O1 -g -ffunction-sections -c main.c").ok();
    let all = ["app:order__placed probe main", "app:start probe main", "app:unused probe dead"];
    assert_eq!(work.sites("main.o"), all);
    work.run("clang-22").words("-fuse-ld=lld -Wl,--gc-sections main.o app.o -o broken").ok();
    work.probelink("check broken").refuses(&["no .stapsdt.base", "app:unused points to"]);

    work.run("clang-22").words("main.o app.o -o out").ok();
    assert_eq!(work.sites("out"), all);
    let printed = work.run("readelf").words("-n out").ok();
    let address = printed.split("Name: start").nth(1).unwrap().split([' ', ',']).find(|word| word.starts_with("0x"));
    let answer = work.probelink("symbolize --probes --obj out").arg(address.unwrap()).ok();
    assert!(answer.contains("main.c:9") && answer.contains("app:start()"), "{answer}");
}
