//! Linux probes on other processors. gdb reads them under QEMU, and `sys/sdt.h` shows how they are spelled.

use object::{Object, ObjectSegment};
use testkit::Work;

use super::tracers::{FIRES, PROVIDER, VALUES, print_arguments};
use super::uprobes::notes_of;
use crate::Product;

struct Processor {
    qemu: &'static str,
    gcc: &'static str,
    triple: &'static str,
}

const PROCESSORS: [Processor; 6] = [
    Processor { qemu: "i386", gcc: "gcc -m32", triple: "i686-linux-gnu" },
    Processor { qemu: "aarch64", gcc: "aarch64-linux-gnu-gcc", triple: "aarch64-linux-gnu" },
    Processor { qemu: "arm", gcc: "arm-linux-gnueabihf-gcc", triple: "armv7-linux-gnueabihf" },
    Processor { qemu: "riscv64", gcc: "riscv64-linux-gnu-gcc", triple: "riscv64-linux-gnu" },
    Processor { qemu: "ppc64le", gcc: "powerpc64le-linux-gnu-gcc", triple: "powerpc64le-linux-gnu" },
    Processor { qemu: "s390x", gcc: "s390x-linux-gnu-gcc", triple: "s390x-linux-gnu" },
];

impl Processor {
    fn compilers(&self) -> [String; 2] {
        [self.gcc.to_owned(), format!("clang-22 -target {}", self.triple)]
    }
}

/// With no C library, it has no way to end but a trap.
const START: &str = "void bump(int), fire(long); void _start(void) { bump(1); fire(1); __builtin_trap(); }";

fn project() -> Work {
    let work = Work::default();
    work.write("app.d", PROVIDER);
    work.write("fires.c", FIRES);
    work.write("start.c", START);
    work.probelink("dtrace -h -s app.d").ok();
    work
}

/// gdb 13 does not read the operands of RISC-V, so it is told what the note says.
fn print_operands_of_riscv(work: &Work) -> String {
    let mut values = String::new();
    for argument in notes_of(work, "out")[0].arguments.split(' ') {
        let (size, operand) = argument.split_once('@').unwrap();
        let sign = if size.starts_with('-') { "signed" } else { "unsigned" };
        let width = ["char", "short", "int", "long"][size.parse::<i8>().unwrap().unsigned_abs().ilog2() as usize];
        let mark = if operand.starts_with(char::is_alphabetic) { "$" } else { "" };
        values += &format!(", (long)({sign} {width}){mark}{operand}");
    }
    format!("printf \"{}\\n\"{values}", " %ld".repeat(12))
}

/// What gdb prints of the arguments of `out`.
fn arguments_under_qemu(work: &Work, processor: &Processor) -> String {
    _ = std::fs::remove_file(work.path("socket"));
    let mut qemu = work.run(format!("qemu-{}", processor.qemu)).words("-g socket out");
    let mut qemu = qemu.0.stderr(std::process::Stdio::null()).spawn().unwrap();
    while !work.path("socket").exists() && qemu.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let print = if processor.qemu == "riscv64" { print_operands_of_riscv(work) } else { print_arguments() };
    let commands = ["target remote socket", "break -probe-stap app:go", "continue", &print, "kill"];
    let gdb = work.run("gdb-multiarch").arg("-batch").args(commands.map(|command| format!("--eval-command={command}")));
    let finished = gdb.arg("out").finish();
    qemu.kill().unwrap();
    qemu.wait().unwrap();
    finished.stdout.lines().find(|line| line.starts_with(" -")).map_or(format!("{finished:?}"), str::to_owned)
}

#[test]
#[ignore = "needs reference tools"]
fn gdb_reads_every_argument_on_each_processor() {
    let work = project();
    for processor in &PROCESSORS {
        for compiler in processor.compilers() {
            for level in ["-O0 -fno-pic", "-O2 -fPIC -fvisibility=hidden"] {
                let case = format!("{compiler} {level}");
                work.run("env").words(&case).words("-Wall -Werror -c fires.c start.c").ok();
                let link = work.probelink("link --linker ld.lld-22 -- --gc-sections fires.o start.o -o out");
                assert_eq!(link.finish().stderr, "", "{case}");
                work.run("llvm-strip-22").words("--strip-all-gnu out").ok();
                work.probelink("check out").ok();
                assert_eq!(arguments_under_qemu(&work, processor), VALUES, "{case}");
            }
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn gdb_reads_every_argument_of_i386_in_intels_syntax() {
    let (work, processor) = (project(), &PROCESSORS[0]);
    for compiler in processor.compilers() {
        work.run("env").words(&compiler).words("-O2 -masm=intel -c fires.c start.c").ok();
        work.probelink("link --linker ld.lld-22 -- fires.o start.o -o out").ok();
        work.probelink("check out").ok();
        assert_eq!(arguments_under_qemu(&work, processor), VALUES, "{compiler}");
    }
}

/// Makes `sys/sdt.h` usable for any target, under `-Iinclude`.
fn copy_systemtaps_header(work: &Work) {
    for name in ["sdt.h", "sdt-config.h"] {
        let text = std::fs::read(format!("/usr/include/x86_64-linux-gnu/sys/{name}")).unwrap();
        work.write(&format!("include/sys/{name}"), text);
    }
}

#[test]
#[ignore = "needs reference tools"]
fn the_header_compiles_wherever_systemtaps_does() {
    let work = Work::default();
    copy_systemtaps_header(&work);
    work.write(
        "app.d",
        "provider app { probe none(); probe two(int, long); probe five(int, int, int, char *, long long); };",
    );
    work.probelink("dtrace -h -s app.d").ok();
    let sites = [
        ("APP_NONE()", "DTRACE_PROBE(app, none)"),
        ("APP_TWO(1, n)", "DTRACE_PROBE2(app, two, 1, n)"),
        ("APP_FIVE(1, 2, 3, 0, 5)", "DTRACE_PROBE5(app, five, 1, 2, 3, 0, 5)"),
        ("APP_FIVE(n, n + 1, 3, p, n)", "DTRACE_PROBE5(app, five, n, n + 1, 3, p, n)"),
    ];
    let targets = work.run("clang-22").arg("-print-targets").ok();
    let mut compiled = 0;
    for name in targets.lines().skip(1).filter_map(|line| line.split_whitespace().next()) {
        let triple =
            format!("{}-unknown-linux-gnu", if name == "x86" { "i386".into() } else { name.replace('-', "_") });
        let notes = |header: &str, site: &str| {
            let source = format!("#include <{header}>\nvoid f(long n, char *p) {{ {site}; }}");
            let compile = work
                .run("clang-22")
                .words("-O1 -fno-pic -fno-crash-diagnostics -I. -Iinclude -c -xc - -o site.o -target");
            let finished = compile.arg(&triple).input(source).finish();
            (finished.code == Some(0))
                .then(|| work.run("llvm-readelf-22").words("-S site.o").finish().stdout.contains(".note.stapsdt"))
        };
        for (ours, _) in sites.iter().filter(|(_, theirs)| notes("sys/sdt.h", theirs) == Some(true)) {
            assert_eq!(notes("app.h", ours), Some(true), "{triple} {ours}");
            compiled += 1;
        }
    }
    assert!(compiled > 80, "{compiled}");
}

#[test]
#[ignore = "needs reference tools"]
fn operands_are_spelled_as_in_systemtaps_header() {
    let work = Work::default();
    work.write("app.d", "provider app { probe go(int, long, int); };");
    work.probelink("dtrace -h -s app.d -o ours.h").ok();
    work.write("theirs.h", "#include <sys/sdt.h>\n#define APP_GO(a, b, c) DTRACE_PROBE3(app, go, a, b, c)");
    work.write("main.c", "void f(long n) { APP_GO(5, n + 1, -70); }");
    copy_systemtaps_header(&work);
    for compiler in PROCESSORS.iter().flat_map(Processor::compilers) {
        let arguments = |flags: &str| {
            work.run("env").words(&compiler).words("-O2 -Iinclude -c main.c").words(flags).ok();
            notes_of(&work, "main.o").remove(0).arguments
        };
        let of_constraint = |header: &str, constraint: &str| {
            arguments(&format!("-include {header} -DSTAP_SDT_ARG_CONSTRAINT={constraint}"))
        };
        assert_eq!(arguments("-include ours.h"), of_constraint("theirs.h", "nr"), "{compiler}");
        assert_eq!(arguments("-include sys/sdt.h -include ours.h"), of_constraint("theirs.h", "nr"), "{compiler}");
        assert_eq!(of_constraint("ours.h", "r"), of_constraint("theirs.h", "r"), "{compiler}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn sites_that_differ_only_in_an_argument_are_not_folded() {
    let work = Work::default();
    work.write("app.d", "provider app { probe go(int); };");
    work.probelink("dtrace -h -s app.d").ok();
    work.write("main.c", "#include \"app.h\"\nvoid f(void) { APP_GO(1); }\nvoid g(void) { APP_GO(2); }");
    for compiler in PROCESSORS.iter().flat_map(Processor::compilers) {
        work.run("env").words(&compiler).words("-O2 -fPIC -ffunction-sections -c main.c").ok();
        work.run("ld.lld-22").words("-shared --icf=all main.o -o out").ok();
        let notes = notes_of(&work, "out");
        assert_ne!(notes[0].site, notes[1].site, "{compiler}");
    }
}

/// The kernel here has small pages, so the rule is applied to the program headers.
#[test]
#[ignore = "needs reference tools"]
fn a_semaphore_has_the_largest_page_to_itself() {
    let work = project();
    let writable_mappings = |image: &str| {
        let (bytes, semaphore) = (work.read(image), notes_of(&work, image)[0].semaphore);
        let file = object::File::parse(&*bytes).unwrap();
        let writable = Vec::from_iter(file.segments().filter(|segment| segment.permissions().writable()));
        let holder = writable.iter().rfind(|segment| segment.address() <= semaphore).unwrap();
        let page = (semaphore - holder.address() + holder.file_range().0) >> 16;
        let ranges = writable.iter().map(ObjectSegment::file_range);
        ranges.filter(|(start, size)| (start >> 16..=(start + size - 1) >> 16).contains(&page)).count()
    };
    for (triple, linker) in
        [("aarch64", "ld.lld-22"), ("aarch64", "ld.lld-16"), ("aarch64", "ld.mold"), ("powerpc64le", "ld.lld-22")]
    {
        work.run("clang-22").arg(format!("--target={triple}-linux-gnu")).words("-O2 -fPIC -c fires.c").ok();
        let flags = "-shared -z relro fires.o -o";
        work.run(linker).words(flags).arg("bare").ok();
        assert_eq!(writable_mappings("bare"), 2, "{triple} {linker}");
        work.probelink("check bare").refuses(&["64 KiB page"]);
        for tool in [
            "true",
            "llvm-strip-22 --keep-section=.note.stapsdt",
            &format!("{triple}-linux-gnu-strip"),
            "patchelf --set-rpath /somewhere/else",
        ] {
            work.probelink("link --linker").arg(linker).arg("--").words(flags).arg("out").ok();
            assert_eq!(work.run("env").words(tool).arg("out").finish().stderr, "", "{triple} {linker} {tool}");
            assert_eq!(writable_mappings("out"), 1, "{triple} {linker} {tool}");
            work.probelink("check out").ok();
        }
    }
}
