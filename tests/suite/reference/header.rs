//! Our `dtrace` in the place of SystemTap's.

use std::fmt::Write;
use std::path::PathBuf;

use testkit::{Work, files_in, tools};

use super::uprobes::{Kernel, names_of_notes, notes_of};
use crate::{PROBELINK, Product, sorted};

const STRICT: &str = "-Wall -Wextra -pedantic -Wconversion -Wshadow -Wcast-qual -Wundef -Werror";
const C: [&str; 3] = ["gcc -std=c89 -Wbad-function-cast", "clang-22 -Wbad-function-cast", "clang-14"];
const CXX: [&str; 3] = ["g++ -Wold-style-cast -Wuseless-cast", "g++ -std=c++98", "clang++-22 -x c++ -Wold-style-cast"];

/// A directory in which `./dtrace` is ours.
fn project(provider: &str) -> Work {
    let work = Work::default();
    work.probelink("install-names .").ok();
    work.write("app.d", provider);
    dtrace(&work, "-h -s app.d");
    work
}

fn dtrace(work: &Work, flags: &str) {
    work.run(work.path("dtrace")).words(flags).ok();
}

const CONVERTS: &str = r#"#include "app.h"
struct bits { int low : 3; unsigned high : 5; };
struct pair { short a, b; };
enum way { IN = 8 };
static long number(void) { return 9; }
static char *place(void) { return 0; }
#ifdef __cplusplus
struct Text { char *other, *text; operator char *() { return text; } };
struct Count { long other; operator int() const { return 12; } };
struct Limits { static const int most = 13; };
#define AS(type, value) reinterpret_cast<type>(value)
#else
#define AS(type, value) ((type)(value))
#endif
int main(void) {
    struct bits flags = {-2, 3};
    struct pair two = {1, 0};
    static const volatile long seen = 6;
    int calls = 0;
    APP_GO(AS(void *, 4), 5);
    APP_GO(flags.low, flags.high);
    APP_GO(seen, place());
    APP_GO(IN, number());
    APP_GO(two, 0);
    APP_GO(7.5, ++calls);
    APP_OTHER(number, "text", number(), place());
#ifdef __cplusplus
    Text text = {0, AS(char *, 11)};
    APP_GO(Count(), text);
    APP_GO(Limits::most, __null);
#if __cplusplus >= 201103
    enum class Colour { red = 14 };
    APP_GO(Colour::red, nullptr);
    APP_OTHER([] { return 1; }(), nullptr, Colour::red, Colour::red);
#endif
#endif
    return calls != 1;
}
"#;

#[test]
#[ignore = "needs reference tools"]
fn any_argument_converts_without_a_warning() {
    let work = project("provider app { probe go(int, char *); probe other(int, long, double, bool); };");
    work.write("main.c", CONVERTS);
    work.write("script", "break -probe-stap app:go\ncommands\nsilent\nprintf \"=%d,%ld\\n\", $_probe_arg0, $_probe_arg1\ncontinue\nend\nrun\n");
    for compiler in C.into_iter().chain(CXX) {
        for level in ["-O0", "-O2"] {
            work.run("env").words(compiler).words(STRICT).arg(level).words("main.c -o out").ok();
            let printed = work.run("gdb").words("-batch -x script out").ok();
            let seen: String = printed.lines().filter(|line| line.starts_with('=')).collect();
            let more = match compiler {
                _ if !compiler.contains("++") => "",
                "g++ -std=c++98" => "=12,11=13,0",
                _ => "=12,11=13,0=14,0",
            };
            assert_eq!(seen, format!("=4,5=-2,3=6,0=8,9=1,0=7,1{more}"), "{compiler} {level}");
            assert!(printed.ends_with("exited normally]\n"), "{printed}");
        }
    }
}

/// As Bazel's `parse_headers` and a precompiled header take it.
#[test]
#[ignore = "needs reference tools"]
fn the_header_compiles_alone() {
    let work = project("provider app { probe go(int, char *); };");
    for compiler in ["gcc -x c-header", "gcc -x c++-header", "clang-22 -x c-header", "clang-22 -x c++-header"] {
        work.run("env").words(compiler).words("-Wall -Wextra -Werror -fsyntax-only app.h").ok();
    }
}

#[test]
#[ignore = "needs reference tools"]
fn the_header_works_beside_others() {
    let (work, kernel) = (project("provider app { probe go(int); };"), Kernel::new());
    work.write("second/app.d", "provider app { probe go(long); probe stop(); };");
    dtrace(&work, "-h -s second/app.d -o second/app.h");
    dtrace(&work, "-G -s app.d");
    work.run("/usr/bin/dtrace").words("-h -s second/app.d -o theirs.h").ok();
    let definition = "unsigned short app_go_semaphore __attribute__((section(\".probes\"))) = 0;";
    work.write("defines.c", definition);
    work.run("gcc").words("-c defines.c").ok();

    let (ours, sdt) = ("#include \"app.h\"", "#include <sys/sdt.h>");
    let (by_ours, by_sdt) = ("if (APP_GO_ENABLED()) APP_GO(n);", "if (APP_GO_ENABLED()) DTRACE_PROBE1(app, go, n);");
    let by_name = "if (app_go_semaphore) DTRACE_PROBE1(app, go, n);";
    let declaration = "extern unsigned short app_go_semaphore;";
    let cases: [(&[&str], &str, &str); 10] = [
        (&[ours], by_sdt, "app.o"),
        (&[sdt, ours], by_sdt, ""),
        (&[ours, sdt], &format!("DTRACE_PROBE(other, undeclared); {by_sdt}"), ""),
        (&[ours, "#include \"second/app.h\"", ours], &format!("if (n < 0) APP_STOP(); {by_ours}"), ""),
        (&["#include \"theirs.h\"", ours], by_ours, ""),
        (&[declaration, ours, declaration], by_name, "defines.o app.o"),
        (&["#define _SDT_HAS_SEMAPHORES 1", sdt, declaration], by_name, "app.o"),
        (&["#ifdef __cplusplus\nextern \"C\" {\n#endif", ours, "#ifdef __cplusplus\n}\n#endif"], by_ours, ""),
        (&[ours, "#ifndef __cplusplus", definition, "#endif"], by_ours, ""),
        (&["#ifndef __cplusplus", definition, "#endif", ours], by_ours, ""),
    ];
    for (head, body, objects) in cases {
        work.write(
            "main.c",
            format!("{}\nint main(int n, char **words) {{ {body} return !words; }}\n", head.join("\n")),
        );
        for (compiler, language) in [
            ("gcc", ""),
            ("g++ -flto", ""),
            ("clang-22 -flto=thin -fuse-ld=lld", ""),
            ("clang++-22 -fuse-ld=mold", "-xc++"),
        ] {
            let build =
                work.probelink("cc -Wall -Wextra -Werror -O2 -o out").words(objects).words(language).arg("main.c");
            assert_eq!(build.env("PROBELINK_CC", compiler).finish().stderr, "", "{compiler} {head:?}");
            assert_eq!(kernel.trace(&work, "before", "out", "out").hits["app:go"], 1, "{compiler} {head:?}");
            work.probelink("check out").ok();
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn what_only_systemtap_takes_gives_its_notes() {
    let provider = "#include <nothing.h>\n#if it isn't C\ntypedef struct conn *conn_t;\ntypedef what ever;\n\
        provider sqlite3 {\n  probe open(PyObject *self, conn_t, mystery_t n)\n  probe 2nd();\n}\n";
    let work = project(provider);
    work.write("main.c", "#include \"app.h\"\nvoid f(char *p, long n) { SQLITE3_OPEN(p, p, n); SQLITE3_2ND(); }");
    let notes = || {
        work.run("gcc").words("-O2 -c main.c").ok();
        Vec::from_iter(notes_of(&work, "main.o").into_iter().map(|note| (note.name, note.arguments)))
    };
    let ours = notes();
    work.run("clang-22").words("-target arm64-apple-macos11 -c main.c").refuses(&["probelink could not read"]);
    work.run("/usr/bin/dtrace").words("-h -s app.d").ok();
    assert_eq!(ours, notes());
    work.probelink("dtrace -h -s app.d").refuses(&["app.d:1:"]);
}

#[test]
#[ignore = "needs reference tools"]
fn on_a_target_without_probes_the_macros_do_nothing() {
    let work = project("provider app { probe go(int, char *); };");
    work.write(
        "with.c",
        "#include \"app.h\"\nint f(int n, char *p) { if (!APP_GO_ENABLED()) APP_GO(n++, p); return n; }",
    );
    work.write("without.c", "int f(int n, char *p) { (void)p; return n; }");
    for target in ["x86_64-pc-windows-msvc", "i686-w64-mingw32", "wasm32-wasip1", "powerpc64-ibm-aix"] {
        let code = |source: &str| {
            let compile = work.run("clang-22").arg(format!("--target={target}")).words(STRICT);
            compile.words("-O1 -S -o - -I. -xc -").input(work.text(source) + "\n").ok()
        };
        assert_eq!(code("with.c"), code("without.c"), "{target}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_system_with_its_own_dtrace_gets_a_warning_and_no_notes() {
    let work = project("provider app { probe go(int); };");
    work.write("main.c", "#include \"app.h\"\nvoid f(int n) { if (APP_GO_ENABLED()) APP_GO(n); }");
    for target in ["x86_64-unknown-freebsd14", "aarch64-unknown-netbsd", "x86_64-pc-solaris2.11"] {
        let compile = || work.run("clang-22").arg(format!("--target={target}")).words("-c main.c");
        let finished = compile().finish();
        assert!(finished.code == Some(0) && finished.stderr.contains("probelink makes no probes"), "{finished:?}");
        assert_eq!(names_of_notes(&work, "main.o"), [""; 0]);
        compile().words("-Werror -DDTRACE_PROBES_DISABLED").ok();
    }
}

#[test]
#[ignore = "needs reference tools"]
fn each_argument_is_evaluated_once() {
    let work = project("provider app { probe go(void *, int, bool, double, struct pair); };");
    let body =
        "int cells[9][n], (*row)[n] = cells; APP_GO(row++, row++, row++, (row++, 1.0), row++); return row - cells;";
    work.write("main.c", format!("#include \"app.h\"\nint main(int n, char **words) {{ {body} }}"));
    for compiler in C {
        work.run("env").words(compiler).words("main.c -o out").ok();
        assert_eq!(work.run(work.path("out")).finish().code, Some(5), "{compiler}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn the_default_constraint_of_any_sdt_h_is_not_taken_for_the_users() {
    let work = project("provider app { probe go(int); };");
    work.write("main.c", "#include \"app.h\"\nint total; void f(void) { APP_GO(total); }");
    let operand = |flags: &str| {
        work.run("gcc").words("-O2 -isystem other -c main.c").words(flags).ok();
        notes_of(&work, "main.o").remove(0).arguments
    };
    for default in ["nor", "norx", "norfxy", "nmr", "g"] {
        let text = format!("#ifndef STAP_SDT_ARG_CONSTRAINT\n#define STAP_SDT_ARG_CONSTRAINT {default}\n#endif\n");
        work.write("other/sys/sdt.h", text + "#include_next <sys/sdt.h>\n");
        assert_eq!([operand(""), operand("-include sys/sdt.h")], ["-4@%eax"; 2], "{default}");
        assert_eq!(operand(&format!("-DSTAP_SDT_ARG_CONSTRAINT={default}")), "-4@total(%rip)", "{default}");
    }
}

/// `SHARED` is in both files. In C++ its copies are in a COMDAT group.
const WITH_DEAD_CODE: [&str; 2] = [
    "void dead(void) { APP_DEAD(); elsewhere(); }\nSHARED\nint main(void) { APP_LIVE(); shared(); other(); third(); }",
    "SHARED\nvoid other(void) { shared(); }",
];

#[test]
#[ignore = "needs reference tools"]
fn a_note_lives_and_dies_with_its_function_and_can_be_discarded() {
    let (work, kernel) = (project("provider app { probe dead(); probe live(); probe shared(); };"), Kernel::new());
    let head = "#include \"app.h\"\nvoid elsewhere(void), other(void), third(void);\n";
    let shared = "__attribute__((noinline)) LINKAGE void shared(void) { APP_SHARED(); }";
    for (name, text) in ["a.c", "b.c"].into_iter().zip(WITH_DEAD_CODE) {
        work.write(name, head.to_owned() + &text.replace("SHARED", shared));
    }
    work.write("c.c", "#include <sys/sdt.h>\nvoid third(void) { DTRACE_PROBE(app, third); }");
    work.write("d.c", "void elsewhere(void) {}");
    work.write("discard.ld", "SECTIONS { /DISCARD/ : { *(.note.stapsdt .stapsdt.*) } } INSERT AFTER .text;");
    let wanted = [("app:live", 1), ("app:shared", 2), ("app:third", 1)].map(|(name, hits)| (name.to_owned(), hits));
    for compiler in ["gcc", "clang-22", "clang-14", "g++", "clang++-22 -xc++"] {
        let linkage = if compiler.contains("++") { "-DLINKAGE=inline" } else { "-DLINKAGE=static" };
        work.run("env").words(compiler).arg(linkage).words("-O2 -ffunction-sections -c a.c b.c c.c d.c").ok();
        // GNU ld does not join notes of clang's C++ with those of `sys/sdt.h`.
        let is_ordered = compiler.starts_with("clang++");
        work.run("ld.bfd").words("-r a.o b.o -o joined.o").args((!is_ordered).then_some("c.o")).ok();
        for linker in ["-fuse-ld=bfd", "-fuse-ld=lld"] {
            let case = format!("{compiler} {linker}");
            let link = |inputs: &str| {
                let said = work.probelink("wrap clang-22 -Wl,--gc-sections -o out").arg(linker).words(inputs).finish();
                let mut hits = kernel.trace(&work, "before", "out", "out").hits;
                hits.retain(|_, count| *count > 0 || said.stderr.is_empty());
                assert_eq!(hits, wanted.clone().into(), "{case} {inputs}: {said:?}");
                said.stderr
            };
            // Nothing defines what the dead function calls.
            assert_eq!(link("a.o b.o c.o"), "", "{case}");
            if is_ordered {
                assert!(link("joined.o c.o d.o").contains("without --gc-sections"), "{case}");
            } else {
                assert_eq!(link("joined.o"), "", "{case}");
            }
            let discarding = work.probelink("wrap clang-22 -Wl,-T,discard.ld a.o b.o c.o d.o -o out").arg(linker);
            assert_eq!(discarding.finish().stderr, "", "{case}");
            work.run(work.path("out")).ok();
        }
        for objcopy in ["objcopy", "llvm-objcopy-22"] {
            work.run(objcopy).words("-R .note.stapsdt a.o less.o").ok();
            work.run("gcc").words("less.o b.o c.o d.o -o out").ok();
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn the_object_of_g_suits_a_library_and_a_cross_build() {
    let work = project("provider app { probe go(int); };");
    work.write("main.c", "#include \"app.h\"\nint main(int n, char **words) { APP_GO(n); return 0; }");
    for (compiler, linker) in [("gcc", "bfd"), ("clang-22 -flto", "lld"), ("aarch64-linux-gnu-gcc", "bfd")] {
        work.run("env").words(compiler).words("-c main.c").ok();
        for objects in ["", "main.o"] {
            work.run(PROBELINK).env("CC", compiler).words("dtrace -G -s app.d").words(objects).ok();
            work.run("llvm-ar-22").words("rcs libapp.a main.o app.o").ok();
            let link = work.run("env").words(compiler).arg(format!("-fuse-ld={linker}"));
            link.words("-Wl,--fatal-warnings,--whole-archive libapp.a -Wl,--no-whole-archive -o out").ok();
            assert_eq!(names_of_notes(&work, "out"), ["app:go"], "{compiler}");
        }
    }
    // Nothing tells this one of the target. The linker must get it all the same, and refuse it.
    work.run(PROBELINK).env("CC", "").words("dtrace -G -s app.d").ok();
    work.probelink("cc main.o app.o -o out").env("PROBELINK_CC", "aarch64-linux-gnu-gcc").refuses(&["app.o"]);
}

/// Fires each probe of `providers` once, in one program, and returns how many there are.
fn link_all_probes(work: &Work, providers: &[PathBuf]) -> usize {
    let mut source = String::new();
    let mut names = Vec::new();
    for (number, path) in providers.iter().enumerate() {
        for (mode, ending) in [("-h", "h"), ("-G", "o")] {
            let made =
                work.probelink("dtrace").args([mode, "-o", &format!("{number}.{ending}"), "-s"]).arg(path).finish();
            assert_eq!((made.code, &*made.stderr), (Some(0), ""));
        }
        writeln!(source, "#include \"{number}.h\"\nvoid fire{number}(void *p) {{").unwrap();
        let text = std::fs::read_to_string(path).unwrap();
        let provider = text.lines().find_map(|line| line.strip_prefix("provider ")?.split(' ').next());
        for declaration in text.split(['\n', '\t']).filter_map(|line| line.trim().strip_prefix("probe ")) {
            let (probe, parameters) = declaration.split_once('(').unwrap();
            let whole = text.split_once(&format!("probe {probe}(")).unwrap().1.split(')').next().unwrap();
            let count = if parameters.starts_with(')') { 0 } else { whole.split(',').count() };
            let name = format!("{}_{}", provider.unwrap(), probe.replace("__", "_")).to_uppercase();
            writeln!(source, "if ({name}_ENABLED()) {name}({});", vec!["p"; count].join(", ")).unwrap();
            names.push(format!("{}:{probe}", provider.unwrap()));
        }
        source += "}\n";
    }
    work.write("main.c", source + "int main(void) { return 0; }");
    let objects = (0..providers.len()).map(|number| format!("{number}.o"));
    work.probelink("cc -Wall -Werror main.c -fuse-ld=mold -o out").args(objects).env("PROBELINK_CC", "gcc").ok();
    work.probelink("check out").ok();
    let count = names.len();
    assert_eq!(names_of_notes(work, "out"), sorted(names));
    count
}

#[test]
#[ignore = "needs reference tools"]
fn the_providers_of_libvirt_and_qemu_work_unchanged() {
    let of_libvirt =
        ["libvirt_probes.d", "qemu/libvirt_qemu_probes.d"].map(|name| tools::installed("libvirt/src").join(name));
    assert_eq!(link_all_probes(&Work::default(), &of_libvirt), 56);

    // QEMU's build makes a provider file of each list of events.
    let (work, qemu) = (Work::default(), tools::installed("qemu"));
    let lists = work.run("find").arg(&qemu).words("-name trace-events -not -path */roms/*").ok();
    for (number, list) in sorted(lists.lines()).into_iter().enumerate() {
        let tracetool = work.run("python3").arg("-B").arg(qemu.join("scripts/tracetool.py"));
        tracetool.words("--backend=dtrace --format=d --group=group").arg(list).arg(format!("{number}.d")).ok();
    }
    assert_eq!(link_all_probes(&work, &files_in(&work.path(""), ".d")), 4616);
}
