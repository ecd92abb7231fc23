//! `probelink dtrace`. What the header holds is tested in `probelink-dtrace`.

use testkit::Linker::RustLld;
use testkit::{Fixture, Work};

use crate::{ARM64, Product, as_people_save};

const PROVIDER: &str = "/* Café */\nprovider shop {\n\tprobe sale(int);\n};\n#pragma D attributes Stable/Stable/Common provider shop args\n";

fn with_provider() -> (Work, String) {
    let work = Work::default();
    work.write("source/shop.d", PROVIDER);
    work.probelink("dtrace -h -s source/shop.d").ok();
    let header = work.text("shop.h");
    assert!(header.contains("#ifndef\t_SHOP_H\n") && header.contains("_6_6_5\""));
    std::fs::remove_file(work.path("shop.h")).unwrap();
    (work, header)
}

#[test]
fn takes_the_flags_that_builds_pass() {
    let (work, header) = with_provider();
    for flags in [
        "-hs source/shop.d",
        "-o shop.h -xnolibs -h -ssource/shop.d",
        "-64 -arch arm64 -x nolibs -I. -h -s /dev/stdin -oshop.h",
    ] {
        let mut command = work.probelink("dtrace").words(flags).input(PROVIDER);
        command.0.env_clear();
        command.ok();
        assert_eq!(work.text("shop.h"), header, "{flags}");
        std::fs::remove_file(work.path("shop.h")).unwrap();
    }
    let piped = work.probelink("dtrace -h -s /dev/stdin -o /dev/stdout").input(PROVIDER).ok();
    assert_eq!(piped, header.replace("_SHOP_H", "_STDOUT"));
}

#[test]
fn a_provider_file_works_as_people_save_it() {
    let (work, header) = with_provider();
    let latin1 = PROVIDER.chars().map(|c| c as u8).collect();
    for saved in as_people_save(PROVIDER).map(String::into_bytes).into_iter().chain([latin1]) {
        work.write("saved.d", saved);
        for flags in ["", "-C"] {
            work.probelink("dtrace -h -s saved.d -o shop.h").words(flags).ok();
            assert_eq!(work.text("shop.h"), header);
        }
    }
}

#[test]
fn remarks_and_empty_files_are_taken() {
    let (work, header) = with_provider();
    work.write("remarks.d", PROVIDER.replace("\tprobe", "\t# file: it's in shop.c\n# include no more\n#\n\tprobe"));
    work.probelink("dtrace -h -s remarks.d -o shop.h").ok();
    assert_eq!(work.text("shop.h"), header);
    work.write("empty.d", "");
    work.probelink("dtrace -h -s empty.d").ok();
    work.probelink("dtrace -G -s empty.d").ok();
    work.write("main.c", "#include \"empty.h\"\nint main(void) { return 0; }\n");
    work.run("cc").words("-Wall -Werror main.c empty.o").ok();
}

#[test]
fn tracing_is_left_to_the_next_dtrace() {
    let (work, header) = with_provider();
    work.probelink("install-names ours").ok();
    work.run("cp").arg(crate::PROBELINK).arg("copy").ok();
    work.run(work.path("copy")).words("install-names others").ok();
    work.write("system/dtrace", "");
    work.script("system/dtrace", "echo \"got $*\"; exit 3");
    let path = std::env::join_paths(["ours", "others", "system"].map(|name| work.path(name))).unwrap();
    let dtrace = |words| work.run(work.path("ours/dtrace")).env("PATH", &path).words(words).finish();
    let traced = dtrace("-l -c -h");
    assert_eq!((traced.code, &*traced.stdout), (Some(3), "got -l -c -h\n"));
    assert_eq!(dtrace("-hs source/shop.d").code, Some(0));
    assert_eq!(work.text("shop.h"), header);
}

#[test]
fn the_preprocessor_is_the_users() {
    let work = Work::default();
    work.write("in clude/types.h", "#include <stdint.h>\n#include <stdio.h>\ntypedef uint16_t port_t;\n");
    work.write(
        "p.d",
        "#include \"types.h\"\nprovider net {\n#if WIDE && !defined(GONE)\nprobe unix(port_t, KIND);\n#endif\n};\n",
    );
    work.script("logged", "echo \"$@\" > log; exec cc \"$@\"");
    let command = || work.probelink("dtrace -C -h -s p.d -DWIDE -D KIND=long -DGONE -U GONE -I").arg("in clude");
    for run in
        [command(), command().env("CC", "./logged -w"), command().env("CC", "false").words("-x cpppath=./logged")]
    {
        run.ok();
        assert!(work.text("p.h").contains("$net$unix$v1$706f72745f74$6c6f6e67(port_t, long);"));
        std::fs::remove_file(work.path("p.h")).unwrap();
    }
    assert!(!work.text("log").contains("/dev/"));
    command().env("CC", "false").refuses(&["p.d", "preprocessor"]);
    work.probelink("dtrace -h -s p.d").refuses(&["p.d:1:", "-C"]);
    work.write("in clude/types.h", "\n\n");
    command().refuses(&["p.d:4:12", "port_t"]);
}

#[test]
fn the_header_compiles_without_warnings() {
    let work = Work::default();
    work.write(
        "p.d",
        "provider p { probe a(); probe b(bool, string, uint8_t v[4], struct open *, size_t, int (*)(int)); };",
    );
    work.probelink("dtrace -h -s p.d").ok();
    work.write(
        "use.c",
        "#include \"p.h\"\nint main(void) { P_A(); if (P_B_ENABLED()) P_B(1, \"\", 0, 0, 0, 0); return 0; }\n",
    );
    for flags in ["", "-DDTRACE_PROBES_DISABLED=1"] {
        work.run("cc").words("-Wall -Wextra -Werror -fsyntax-only use.c").words(flags).ok();
    }
}

#[test]
fn refusals_say_why_and_write_nothing() {
    let work = Work::default();
    work.write("p.d", "provider shop {\n  probe sale(mystery_t);\n};\n");
    work.probelink("dtrace -h -s p.d").refuses(&["p.d:2:14", "mystery_t", "  probe sale(mystery_t);\n"]);
    work.probelink("dtrace -G -s p.d -o p.o").refuses(&["mystery_t"]);
    work.probelink("dtrace -h -s missing.d").refuses(&["missing.d"]);
    work.probelink("dtrace -h -s p.d -o p.d").refuses(&["both the input and the output"]);
    for usage in ["-h", "-l", "-h -s", "-h -s /dev/stdin"] {
        assert_eq!(work.probelink("dtrace").words(usage).env("PATH", "").finish().code, Some(2), "{usage}");
    }
    assert_eq!(work.names(), ["p.d"]);
}

#[test]
fn each_system_gets_its_own_macros() {
    let work = Work::default();
    work.write(
        "in directory/kind.h",
        "#ifdef __SUNW_D_VERSION\n#define KIND long\n#else\n#define KIND short\n#endif\n",
    );
    let provider = "#!/usr/sbin/dtrace -Cs\n#include \"kind.h\"\nprovider p { probe both(KIND);\n#ifdef __APPLE__\n\
        probe apple(mach_port_t);\n#endif\n#ifdef __linux__\nprobe epoll(ONLY_LINUX);\n#endif\n};\n\
        #pragma D attributes Stable/Stable/ISA provider other args\n";
    work.write("in directory/p.d", provider);
    let command = || work.probelink("dtrace -C -h -s").arg("in directory/p.d");
    command().arg("-DONLY_LINUX=off_t").ok();
    let header = work.text("p.h");
    let (apple, elf) = header.split_once("#if defined(__ELF__)").unwrap();
    let (elf, _) = elf.split_once("#elif !defined(__APPLE__)").unwrap();
    let prototypes: Vec<_> = apple.lines().filter(|line| line.starts_with("extern void")).collect();
    let wanted = [
        "extern void __dtrace_probe$p$apple$v1$6d6163685f706f72745f74(mach_port_t);",
        "extern void __dtrace_probe$p$both$v1$6c6f6e67(long);",
    ];
    assert_eq!(prototypes, wanted);
    assert!(apple.contains("#include <mach/mach_types.h>") && !apple.contains("EPOLL") && !elf.contains("P_APPLE"));
    assert!(
        elf.contains("probelink_sdt_integer(short, arg0)") && elf.contains("probelink_sdt_integer(long long, arg0)")
    );

    let finished = command().finish();
    assert_eq!(finished.code, Some(0));
    assert!(finished.stderr.contains("will not compile for Linux: in directory/p.d:8:13"), "{}", finished.stderr);
    assert!(work.text("p.h").starts_with(apple) && work.text("p.h").contains("#error \"probelink"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn the_object_of_g_links_and_changes_nothing() {
    let work = Work::with(Fixture::named("basic").inputs(ARM64));
    work.write("p.d", PROVIDER);
    let inputs: Vec<_> = work.names().into_iter().filter(|name| name.ends_with(".o")).collect();
    work.link(RustLld, ARM64, "-no_uuid").args(&inputs).ok();
    let without = work.read("out");
    for flags in ["", "-64 -fPIC -k -xnolibs main.o"] {
        // Without an object or a compiler, nothing tells the target.
        work.probelink("dtrace -G -s p.d").words(flags).env("PATH", "").env("CC", "").ok();
        work.link(RustLld, ARM64, "-no_uuid -fatal_warnings p.o").args(&inputs).ok();
        assert!(work.read("out") == without, "{flags}");
    }
    // Configure scripts that ask are told that it is not needed.
    work.probelink("dtrace -G -s p.d -o conftest.o").refuses(&["not needed"]);
    work.probelink("dtrace -G -s /dev/stdin -o test.o").input("BEGIN{}").refuses(&["BEGIN"]);
    work.probelink("dtrace -G -s p.d -o main.o main.o").refuses(&["both the input and the output"]);
}
