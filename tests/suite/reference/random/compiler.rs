//! Random compiler commands, bare and under `probelink wrap`.

use fastrand::Rng;
use testkit::{Installation, Work, seeds};

use super::observer::{Observation, Observer};
use crate::{PROBELINK, Product};

const COMMANDS_PER_SEED: usize = 10;

const TARGETS: &str = "x86_64-linux-gnu x86_64-linux-gnu aarch64-linux-gnu i686-linux-gnu s390x-linux-gnu x86_64-linux-musl \
    aarch64-linux-android24 x86_64-unknown-none-elf riscv64-unknown-elf thumbv7m-none-eabi x86_64-unknown-freebsd \
    x86_64-unknown-openbsd x86_64-unknown-netbsd x86_64-unknown-fuchsia x86_64-pc-windows-msvc x86_64-w64-mingw32 \
    arm64-apple-macos11 x86_64-apple-macos11 wasm32 powerpc64-ibm-aix bpf";

const FLAGS: [&str; 24] = [
    "-O2",
    "-g",
    "-Werror",
    "-Wall",
    "-flto",
    "-flto -ffat-lto-objects",
    "-shared -fPIC",
    "-static",
    "-s",
    "-v",
    "-c",
    "-r",
    "-S",
    "-ffunction-sections -Wl,--gc-sections",
    "-Wl,-Map=map",
    "-MD",
    "-save-temps",
    "-gsplit-dwarf -g",
    "-lmissing",
    "-bogus",
    "@flags.rsp",
    "@/dev/stdin",
    "-Btools",
    "-x none",
];

/// Each entry point that a linker may want. The unused variable draws a warning under `-Wall`.
const MAIN: &str = "#include \"app.h\"\n#ifdef __cplusplus\nextern \"C\" void _start(), __start();\n#endif\nint other(int);\nint main(void) { int unused; GO(1); return other(2); }\n\
    void _start(void) { main(); }\nvoid __start(void) { main(); }\nint mainCRTStartup(void) { return main(); }\nvoid __main(void) {}\n";

fn draw_for_clang(random: &mut Rng) -> String {
    let target = random.choice(Vec::from_iter(TARGETS.split_whitespace())).unwrap();
    let by_path = match target {
        _ if target.contains("apple") => "-fuse-ld=lld --ld-path=/usr/bin/ld64.lld-22",
        _ if target.contains("msvc") => "-fuse-ld=/usr/lib/llvm-22/bin/lld-link",
        _ => "--ld-path=/usr/bin/ld.lld-22",
    };
    let mut linkers = vec!["-fuse-ld=lld", "-fuse-ld=lld", by_path, "-fuse-ld=lld -B/usr/lib/llvm-19/bin"];
    // For Mach-O we would choose another.
    if !target.contains("apple") {
        linkers.extend(["", "", "-fuse-ld=gold", "-fuse-ld=/usr/bin/ld.mold", "--config=./lld.cfg"]);
    }
    let older = if target.contains("linux") { "clang-14" } else { "clang-22" };
    let compiler = random.choice(["clang-22", "clang-22", "/usr/lib/llvm-22/bin/clang++ -xc", older]).unwrap();
    format!("{compiler} --target={target} {}", random.choice(linkers).unwrap())
}

fn draw_command(random: &mut Rng) -> String {
    let launcher = random.choice(["", "", "", "", "ccache"]).unwrap();
    let output = random.choice(["-o out", "-o out", "-oout.bin", ""]).unwrap();
    let compiler = match random.u8(..12) {
        0 => {
            let flags = random.choice(["/O2", "/c", "-flto", "/LD", "/W4 /WX", "@flags.rsp"]).unwrap();
            return format!(
                "clang-cl-22 -fuse-ld=lld /Zl /GS- {flags} main.c other.c /Feout.exe /link /brepro /subsystem:console"
            );
        }
        1 => {
            let target = random
                .choice(["x86_64-linux-gnu", "aarch64-macos", "wasm32-freestanding", "x86_64-windows-gnu"])
                .unwrap();
            let flags = random.choice(["-O2", "-c", "-O2 missing.o", "-O2 -lmissing"]).unwrap();
            return format!(
                "zig cc -target {target} -nostdlib -fno-sanitize=all -s -w {flags} main.c other.c {output}"
            );
        }
        2..6 => {
            let gcc = ["gcc", "gcc-12", "g++ -xc", "aarch64-linux-gnu-gcc", "x86_64-w64-mingw32-gcc"];
            let ways =
                ["", "", "-fuse-ld=gold", "-fuse-ld=mold", "-fuse-ld=lld -B/usr/lib/llvm-22/bin", "-wrapper env,A=1"];
            format!("{} {}", random.choice(gcc).unwrap(), random.choice(ways).unwrap())
        }
        _ => draw_for_clang(random),
    };
    let mut flags = Vec::from_iter((0..random.u8(..3)).map(|_| random.choice(FLAGS).unwrap())).join(" ");
    if !compiler.contains("clang") {
        // gcc by itself takes no pipe.
        flags = flags.replace("/dev/stdin", "flags.rsp");
    }
    format!("{launcher} {compiler} -nostdlib -fno-stack-protector {flags} main.c other.c {output}")
}

fn project() -> Work {
    let work = Work::default();
    work.write("start/main.c", MAIN);
    work.write("start/other.c", "int other(int n) { return 3 * n; }\n");
    work.write("start/app.h", "#define GO(n)\n");
    work.write("start/flags.rsp", "-O1 -DWORDS=\"a b\"");
    work.write("start/lld.cfg", "--ld-path=/usr/bin/ld.lld-22");
    std::fs::create_dir(work.path("start/tools")).unwrap();
    std::os::unix::fs::symlink("/usr/bin/ld.gold", work.path("start/tools/ld")).unwrap();
    work.write("app.d", "provider app { probe go(int); };");
    work
}

fn is_gcc_lto(command: &str) -> bool {
    command.contains("-flto") && !command.contains("clang")
}

/// The pass adds flags to a link if it cannot rule out probes: in gcc's LTO, or where an image may not show them.
fn without_added_flags(ours: &mut Observation, bare: &Observation, command: &str) {
    if is_gcc_lto(command) || ["apple", "mingw"].iter().any(|target| command.contains(target)) {
        // mold starts itself again, with more arguments after all others.
        let agree = |ours: &str, bare: &str| ours.starts_with(bare.split("--:").next().unwrap());
        for (ours, bare) in ours.links.iter_mut().zip(&bare.links).filter(|(ours, bare)| agree(ours, bare)) {
            ours.clone_from(bare);
        }
        // After a run with those flags has failed, the user's own command runs.
        if bare.status != Some(0) {
            ours.links.truncate(bare.links.len());
        }
    }
}

#[test]
#[ignore = "needs reference tools"]
fn random_compiler_commands_end_as_the_bare_ones() {
    let (installation, observer, work) = (Installation::of(PROBELINK.as_ref()), Observer::new(), project());
    let mut linked = 0;
    let mut with_probes = 0;
    for seed in seeds(10) {
        let random = &mut Rng::with_seed(seed);
        for _ in 0..COMMANDS_PER_SEED {
            let command = draw_command(random);
            let case = format!("seed {seed}: {command}");
            let observe = |wrapper: &str, profile: Option<&str>| {
                // Through a pipe, which can be read only once.
                let script = format!("echo -DPIPED | {wrapper} {command}");
                let mut shell = installation.run("sh").args(["-c", &script]).env("SOURCE_DATE_EPOCH", "1");
                shell.0.envs(profile.map(|directory| ("PROBELINK_PROFILE_DIR", directory)));
                observer.observe(&work, shell.env("CCACHE_DIR", work.path("ccache")).env("CCACHE_RECACHE", "1"))
            };
            let bare = observe("", None);
            let mut ours = observe("probelink wrap", None);
            without_added_flags(&mut ours, &bare, &command);
            if ours != bare {
                // Some bare commands never end the same way twice.
                let again = observe("", None);
                assert_eq!(
                    (ours.status, &ours.links, &ours.stdout),
                    (bare.status, &bare.links, &bare.stdout),
                    "{case}"
                );
                assert!(
                    ours.stderr == bare.stderr || again.stderr != bare.stderr,
                    "{case}\n{}\n{}",
                    ours.stderr,
                    bare.stderr
                );
                assert!(ours.files.keys().eq(bare.files.keys()), "{case}\n{:?}\n{:?}", ours.files, bare.files);
                assert!(
                    ours.files == bare.files || again.files != bare.files,
                    "{case}\n{:?}\n{:?}",
                    ours.files,
                    bare.files
                );
            }

            let makes_image =
                !bare.links.is_empty() && !["wasm", "aix", " -r "].iter().any(|word| command.contains(word));
            // lld takes such an object for an empty one, and mold does not keep its entry point.
            let has_code = !(is_gcc_lto(&command) && (command.contains("lld") || command.contains("mold")));
            if bare.status == Some(0) && makes_image && has_code {
                linked += 1;
                let systems_without_notes = ["msvc", "mingw", "clang-cl", "freebsd", "netbsd"];
                let can_have_probes = !systems_without_notes.iter().any(|word| command.contains(word));
                let kept = work.text("start/app.h");
                // For these two, the header has a `#warning`.
                if !(command.contains("-Werror") && (command.contains("freebsd") || command.contains("netbsd"))) {
                    work.probelink("dtrace -h -s app.d -o start/app.h").ok();
                    work.write("start/app.h", work.text("start/app.h") + "#define GO(n) APP_GO(n)\n");
                }
                let ours = observe("probelink wrap", Some("profile"));
                work.write("start/app.h", kept);
                // The pass writes that file at each link.
                assert!(
                    ours.status == Some(0) && ours.files.contains_key("run/profile/pseudo_probes"),
                    "{case}: {ours:?}"
                );
                if can_have_probes {
                    let image =
                        ["run/out", "run/out.bin", "run/a.out"].into_iter().find(|name| ours.files.contains_key(*name));
                    let checked = work.probelink("check --require app:go").arg(image.unwrap()).finish();
                    assert_eq!(checked.code, Some(0), "{case}: {checked:?}");
                    with_probes += 1;
                }
            }
        }
    }
    let commands = seeds(10).count() * COMMANDS_PER_SEED;
    assert!(with_probes >= commands / 6, "{with_probes}");
    println!("commands: {commands}, of which {linked} linked, and {with_probes} had probes to check");
}
