//! A program with one object that has probes, and every way in which a linker can be led to that object.

use testkit::{Target, Work, repository};

use crate::Product;

/// `main` calls only the first. Each has a probe of its own name.
pub const FUNCTIONS: [&str; 2] = ["used", "unused"];

/// With our header a bare ELF linker drops the dead note too, so a link that lacked the pass would not show.
const PROBES_C: &str = r#"#ifdef __ELF__
#include <sys/sdt.h>
#define APP_USED(n) STAP_PROBE1(app, used, n)
#define APP_UNUSED(n) STAP_PROBE1(app, unused, n)
#else
#include "app.h"
#endif
#define MARK(number) __asm__ volatile(".byte 0x0f, 0x1f, 0x80, " #number ", 1, 0x5a, 0xa5")
int used(int n) { MARK(0); APP_USED(n); return n + 1; }
int unused(int n) { MARK(1); APP_UNUSED(n); return n + 2; }
"#;

/// The instruction with which the function of this position in `FUNCTIONS` starts.
pub fn marker(number: usize) -> [u8; 7] {
    [0x0f, 0x1f, 0x80, number as u8, 1, 0x5a, 0xa5]
}

const WAYS_OF_ELF: &str = "probes.o
    lib/../probes.o
    lib/libprobes.a
    lib/libthin.a
    -lprobes -Llib
    -l probes -L lib
    --library=probes --library-path=lib
    --library probes --library-path lib
    -l:probes.o -L.
    -l:libprobes.a -Llib
    -lscript -Llib
    -lprobes -L=/lib --sysroot=.
    -lprobes -L$SYSROOT/lib --sysroot=.
    -lprobes -Y lib
    --start-lib probes.o --end-lib
    --whole-archive lib/libprobes.a
    --start-group lib/libprobes.a --end-group
    @one.rsp
    @nested.rsp
    input.ld
    group.ld -Llib
    search.ld
    include.ld
    rooted.ld --sysroot=.
    --script=input.ld
    -T startup.ld
    --default-script=input.ld
    asks.o -Llib
    missing.o --remap-inputs=missing.o=probes.o";

const WAYS_OF_MACH_O: &str = "probes.o
    lib/libprobes.a
    lib/libthin.a
    -lprobes -Llib
    -lprobes.o -L.
    -hidden-lprobes -Llib
    -weak-lprobes -Llib
    -needed-lprobes -Llib
    -force_load lib/libprobes.a
    -load_hidden lib/libprobes.a
    -weak_library lib/libprobes.a
    -framework Probes -Flib
    -weak_framework Probes -Flib
    -lprobes -L/lib -syslibroot .
    /lib/libprobes.a -syslibroot .
    -filelist files.txt
    --start-lib probes.o --end-lib
    @one.rsp
    @nested.rsp
    asks.o -Llib";

const WAYS_OF_PE: &str = "probes.o
    lib/probes.lib
    lib/libthin.a
    probes.lib /libpath:lib
    PROBES.LIB -LibPath:lib
    /defaultlib:probes /libpath:lib
    /defaultlib:lib/probes.lib
    /wholearchive:lib/probes.lib
    /start-lib probes.o /end-lib
    @one.rsp
    @nested.rsp
    asks.o /libpath:lib
    missing.o /vfsoverlay:overlay.yaml";

const TEXT_FILES: [(&str, &str); 13] = [
    ("list.txt", "used\n"),
    ("files.txt", "probes.o\n"),
    ("one.rsp", "\"probes.o\"\n"),
    ("nested.rsp", "@one.rsp\n"),
    ("input.ld", "/* A comment */ INPUT(probes.o)\n"),
    ("group.ld", "GROUP(AS_NEEDED(-lprobes))\n"),
    ("search.ld", "SEARCH_DIR(lib) INPUT(-lprobes)\n"),
    ("include.ld", "INCLUDE input.ld\n"),
    ("rooted.ld", "INPUT(=/probes.o)\n"),
    ("startup.ld", "STARTUP(probes.o)\n"),
    ("lib/libscript.so", "INPUT(libprobes.a)\n"),
    (
        "overlay.yaml",
        "{version: 0, root-relative: cwd, roots: [{name: missing.o, type: file, external-contents: probes.o}]}\n",
    ),
    ("main.c", "int used(int);\nint main(int n) { return used(n); }\n"),
];

/// The linkers that take the same objects and the same syntax.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Elf,
    MachO,
    Pe,
}

impl Family {
    pub fn help_flag(self) -> &'static str {
        match self {
            Self::Elf | Self::MachO => "--help",
            Self::Pe => "/?",
        }
    }

    pub fn collecting_flag(self) -> &'static str {
        match self {
            Self::Elf => "--gc-sections",
            Self::MachO => "-dead_strip",
            Self::Pe => "/opt:ref",
        }
    }

    /// Not every linker of the family knows each of them.
    pub fn ways_to_name_the_object(self) -> Vec<&'static str> {
        let ways = match self {
            Self::Elf => WAYS_OF_ELF,
            Self::MachO => WAYS_OF_MACH_O,
            Self::Pe => WAYS_OF_PE,
        };
        ways.lines().map(str::trim).collect()
    }

    /// The arguments of a link, with `flags` directly before the object that has probes.
    pub fn command(self, flags: &str, way: &str) -> String {
        let start = match self {
            Self::Elf => "-m elf_x86_64 -e main -o out",
            Self::MachO => "-arch x86_64 -platform_version macos 11.0 11.0 -o out libSystem.tbd",
            Self::Pe => "/entry:main /subsystem:console /debug:dwarf /brepro /out:out.exe",
        };
        format!("{start} main.o {flags} {way}")
    }

    /// A directory whose folder `start` has the inputs.
    pub fn project(self) -> Work {
        let work = Work::default();
        for (name, text) in TEXT_FILES {
            work.write(&format!("start/{name}"), text);
        }
        work.write("start/libSystem.tbd", std::fs::read(repository("examples/shop/libSystem.tbd")).unwrap());
        // The header includes it for macOS.
        work.write("start/unistd.h", "");
        work.write("start/probes.c", PROBES_C);
        work.write("app.d", "provider app { probe used(int); probe unused(int); };");
        work.probelink("dtrace -h -s app.d -o start/app.h").ok();

        let (target, asks_for_library) = match self {
            Self::Elf => ("elf", "#pragma comment(lib, \"probes\")\n"),
            Self::MachO => ("x86_64", "__asm__(\".linker_option \\\"-lprobes\\\"\");\n"),
            Self::Pe => ("coff", "#pragma comment(lib, \"probes\")\n"),
        };
        work.write("start/asks.c", asks_for_library);
        let compile = || Target(target).compiler().inside(work.path("start")).words("-ffunction-sections -I.");
        compile().words("main.c asks.c").ok();
        compile().words(if self == Self::MachO { "probes.c" } else { "probes.c -fpseudo-probe-for-profiling" }).ok();

        std::fs::create_dir(work.path("start/lib/Probes.framework")).unwrap();
        let archives = ["lib/libprobes.a", "lib/probes.lib", "lib/Probes.framework/Probes", "--thin lib/libthin.a"];
        for archive in archives {
            work.run("llvm-ar-22").inside(work.path("start")).arg("rcs").words(archive).arg("probes.o").ok();
        }
        work
    }
}
