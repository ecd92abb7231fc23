//! The archives for Linux and macOS, and the wheels.

use testkit::Linker::Lld;
use testkit::{Fixture, Work, emulate, files_in, name_of, repository, run};

use super::{dist, package, unpacked};
use crate::{ARM64, Product};

#[test]
#[ignore = "needs reference tools"]
fn each_host_has_an_archive_a_wheel_and_their_checksums() {
    let checked = run("sha256sum").words("--check SHA256SUMS").inside(dist()).ok();
    assert_eq!(checked.lines().count(), 10, "{checked}");
    for wheel in files_in(&dist(), ".whl") {
        let (work, name) = (Work::default(), name_of(&wheel));
        let platform = name.trim_end_matches(".whl").rsplit('-').next().unwrap();
        let install =
            work.run("python3").words("-m pip install -q --no-index --only-binary :all: --target . --platform");
        install.arg(platform).arg(&wheel).ok();
        assert!(work.path(if platform.starts_with("win") { "bin/probelink.exe" } else { "bin/probelink" }).exists());
    }
}

/// Such a path would keep two checkouts of one commit from giving the same bytes.
#[test]
#[ignore = "needs reference tools"]
fn no_archive_holds_the_path_of_its_build() {
    let path = dist().canonicalize().unwrap().with_file_name("hosts").display().to_string();
    for archive in ["x86_64-linux.tar.gz", "aarch64-macos.tar.gz", "x86_64-windows.zip"] {
        // dlltool spells a path with underscores.
        let pattern = path.replace(|letter: char| !letter.is_ascii_alphanumeric(), ".");
        let found = unpacked(archive).run("grep").args(["-rl", &pattern, "."]).finish();
        assert_eq!((found.code, found.stdout.as_str()), (Some(1), ""), "{archive}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn the_linux_programs_need_only_glibc_2_17() {
    for archive in ["x86_64-linux.tar.gz", "aarch64-linux.tar.gz"] {
        let files = "bin/probelink lib/libprobelink.so lib/libprobelink_plugin.so";
        let versions = unpacked(archive).run("readelf").arg("-V").words(files).ok();
        let minors = versions
            .split("GLIBC_2.")
            .skip(1)
            .map(|rest| rest.split(['.', ' ', ')']).next().unwrap().parse::<u32>().unwrap());
        assert_eq!(minors.max(), Some(17), "{archive}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn the_arm64_program_links_as_this_one_does() {
    let (installed, work) = (unpacked("aarch64-linux.tar.gz"), Work::default());
    let under_qemu =
        || work.run("qemu-aarch64").words("-L /usr/aarch64-linux-gnu").arg(installed.path("bin/probelink"));
    for name in ["basic", "thin-lto", "tail-call"] {
        let fixture = Fixture::named(name);
        work.link_fixture(&fixture, Lld, ARM64).ok();
        let native = work.read("out");
        let link = under_qemu().words("link --linker").arg(Lld.program()).arg("--");
        link.args(Lld.arguments(ARM64, fixture.directive("ldflags"))).words("-o out").args(fixture.inputs(ARM64)).ok();
        assert!(work.read("out") == native, "{name}");
        for query in ["check out", "list --json out"] {
            assert_eq!(under_qemu().words(query).ok(), work.probelink(query).ok());
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn the_macos_programs_are_whole_and_need_only_the_system() {
    for (archive, processor) in [("aarch64-macos.tar.gz", "ARM64"), ("x86_64-macos.tar.gz", "X86_64")] {
        let work = unpacked(archive);
        for file in ["bin/probelink", "lib/libprobelink.dylib", "lib/libprobelink_plugin.dylib"] {
            work.probelink("check").arg(file).ok();
            let headers = work.run("llvm-objdump-22").words("--macho --private-headers").arg(file).ok();
            // The wheel's tag promises this version.
            assert!(headers.contains(processor) && headers.contains("minos 13.0"), "{headers}");
            assert!(processor != "ARM64" || headers.contains("LC_CODE_SIGNATURE"));
            let needed = headers.split("LC_LOAD_DYLIB").skip(1).map(|command| command.split_once("name ").unwrap().1);
            assert!(
                needed.clone().count() > 0 && needed.into_iter().all(|name| name.starts_with("/usr/lib/")),
                "{headers}"
            );
        }
        assert!(
            work.run("llvm-objdump-22")
                .words("--macho --dylib-id lib/libprobelink.dylib")
                .ok()
                .contains("@rpath/libprobelink.0.dylib")
        );
    }
}

#[test]
#[ignore = "needs reference tools"]
fn the_wheel_and_zigs_are_a_whole_cross_compiler() {
    let (environment, work) = (Work::default(), Work::with(files_in(&repository("examples/shop"), "")));
    environment.run("python3").words("-m venv .").ok();
    let install = environment.run(environment.path("bin/python")).words("-m pip install -q ziglang==0.15.2");
    install.arg(package("manylinux_2_17_x86_64.whl")).ok();
    let probelink =
        |words: &str| work.run(environment.path("bin/probelink")).env("PATH", environment.path("bin")).words(words);
    probelink("dtrace -h -s shop.d").ok();
    probelink("cc -target aarch64-macos shop.c -o shop").ok();
    probelink("check --require shop:order-placed shop").ok();
    probelink("cc -target aarch64-macos -O2 -fno-stack-protector shop.c -o shop").ok();
    assert!(emulate(&work.path("shop")).contains("shop:out-of-stock"));

    // The smoke test needs bpftrace, and no compiler but zig.
    let path = std::env::join_paths([environment.path("bin"), "/usr/bin".into()]).unwrap();
    let smoke = work.run(environment.path("bin/python")).arg(repository("examples/smoke.py"));
    assert!(smoke.env("PATH", path).env("PROBELINK_CC", "zig").ok().ends_with("no tea\nshop passed\n"));
}
