//! Random cargo commands, bare and under `probelink cargo`.

use fastrand::Rng;
use testkit::{Run, Work, run, seeds};

use super::observer::{Observation, Observer, masked};
use crate::{PROBELINK, sorted};

const HOST: &str = "x86_64-unknown-linux-gnu";

const BUILDS: [&str; 10] = [
    "build",
    "b --release",
    "check",
    "test",
    "run -- --target x",
    "rustc --bin app -- -Copt-level=1",
    "doc",
    "clippy",
    "mine",
    "install --path . --root installed --debug --offline",
];
const OTHERS: [&str; 8] = [
    "tree --target all",
    "metadata --format-version 1",
    "clean",
    "--version",
    "nonsense",
    "build --bogus",
    "add --offline --path inner --target cfg(windows)",
    "run go --target prod",
];

fn project(random: &mut Rng) -> Work {
    let work = Work::default();
    let package = |name: &str| format!("[package]\nname = \"{name}\"\nversion = \"1.0.0\"\nedition = \"2021\"\n");
    work.write("start/Cargo.toml", package("app") + "[workspace]\nexclude = [\"inner\"]\n");
    work.write("start/src/lib.rs", "/// ```\n/// app::f();\n/// ```\npub fn f() { let unused = 1; }\n");
    work.write("start/src/main.rs", "fn main() { app::f(); println!(\"{:?}\", std::env::args().skip(1)); }\n");
    work.write("start/inner/Cargo.toml", package("inner") + "[workspace]\n");
    work.write("start/inner/src/lib.rs", "");
    if random.u8(..4) == 0 {
        let cargo = "std::process::Command::new(env!(\"CARGO\")).args([\"build\", \"-q\", \"--target-dir=../nested\"])";
        work.write(
            "start/build.rs",
            format!("fn main() {{ assert!({cargo}.current_dir(\"inner\").status().unwrap().success()); }}"),
        );
    }
    work.script(
        "wrapper",
        "case \"$*\" in *--emit=*) echo \"$CARGO_CRATE_NAME\" >> \"${0%/*}/run/wrapped\"; esac; exec \"$@\"",
    );
    let settings = [
        String::new(),
        format!("build.target = \"{HOST}\""),
        "build.rustc-wrapper = \"../wrapper\"".into(),
        format!("target.{HOST}.linker = \"{}\"", random.choice(["clang-22", "/usr/bin/gcc-12", "missing"]).unwrap()),
        format!(
            "build.rustflags = [\"{}\"]",
            random.choice(["-Clink-arg=-fuse-ld=mold", "-Clinker-features=-lld"]).unwrap()
        ),
        "build.target-dir = \"elsewhere\"".into(),
    ];
    let chosen = sorted(random.choose_multiple(&settings, 2)).into_iter().cloned().collect::<Vec<_>>().join("\n");
    work.write("start/.cargo/config.toml", format!("{chosen}\nalias.mine = \"build --target {HOST}\"\n"));
    work.write("start/more.toml", format!("build.target = [\"{HOST}\"]\n"));
    work
}

fn draw_arguments(random: &mut Rng) -> String {
    if random.u8(..5) == 0 {
        return random.choice(OTHERS).unwrap().to_owned();
    }
    let build = random.choice(BUILDS).unwrap();
    let ways = [
        String::new(),
        String::new(),
        format!("--target {HOST}"),
        "--target=host-tuple".into(),
        format!("--config build.target='{HOST}'"),
        "--config more.toml".into(),
        "--config build.rustc-wrapper='../wrapper'".into(),
    ];
    let (subcommand, rest) = build.split_once(' ').unwrap_or((build, ""));
    format!("{subcommand} -j1 {} {rest}", random.choice(ways).unwrap())
}

/// Without what differs between two runs of cargo itself.
fn steady(mut seen: Observation) -> Observation {
    let without_times = |text: &str| {
        let lines = text.lines().filter(|line| !line.contains("Blocking waiting"));
        lines.map(|line| line.split(" in ").next().unwrap()).collect::<Vec<_>>().join("\n")
    };
    (seen.stdout, seen.stderr) = (without_times(&seen.stdout), without_times(&seen.stderr));
    seen.links = sorted(seen.links.iter().map(|link| masked(&masked(link, "/rustc"), "/rust_out")));
    seen.files.retain(|name, _| !name.contains("/incremental/"));
    for (_, hash) in seen.files.iter_mut().filter(|(name, _)| name.contains("/.")) {
        hash.clear();
    }
    seen
}

fn without_outer_cargo(mut command: Run) -> Run {
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("CARGO_") && name != "CARGO_HOME") {
        command.0.env_remove(name);
    }
    command.env("CARGO_INCREMENTAL", "0")
}

#[test]
#[ignore = "needs reference tools"]
fn random_cargo_commands_end_as_the_bare_ones() {
    let observer = Observer::new();
    let mut linked = 0;
    for seed in seeds(12) {
        let random = &mut Rng::with_seed(seed);
        let work = project(random);
        let arguments = draw_arguments(random);
        let case = format!("seed {seed}: {arguments}\n{}", work.text("start/.cargo/config.toml"));
        let observe = |command: Run| steady(observer.observe(&work, without_outer_cargo(command.words(&arguments))));
        let bare = observe(run("cargo"));
        // The pass makes that directory at each link.
        let ours = observe(run(PROBELINK).arg("cargo").env("PROBELINK_PROFILE_DIR", work.path("profile")));
        assert_eq!((ours.status, &ours.stdout, &ours.stderr), (bare.status, &bare.stdout, &bare.stderr), "{case}");
        assert_eq!(ours.links, bare.links, "{case}");
        let differing = Vec::from_iter(bare.files.iter().filter(|(name, hash)| ours.files.get(*name) != Some(hash)));
        assert!(differing.is_empty() && ours.files.len() == bare.files.len(), "{case}: {differing:?}");
        let links_for_target = bare.links.iter().any(|link| !link.contains("build_script_"));
        assert_eq!(work.path("profile").exists(), links_for_target, "{case}");
        linked += usize::from(links_for_target);
    }
    println!("commands: {}, of which {linked} linked", seeds(12).count());
}

#[test]
#[ignore = "needs reference tools"]
fn what_bare_cargo_has_linked_is_not_fresh() {
    let work = project(&mut Rng::with_seed(1));
    work.write("start/.cargo/config.toml", "");
    let has_pass = |command: Run, arguments: &str| {
        _ = std::fs::remove_dir_all(work.path("profile"));
        let command =
            command.words(arguments).inside(work.path("start")).env("PROBELINK_PROFILE_DIR", work.path("profile"));
        without_outer_cargo(command).ok();
        work.path("profile").exists()
    };
    let ours = |arguments| has_pass(run(PROBELINK).arg("cargo"), arguments);
    for _ in 0..2 {
        assert_eq!([has_pass(run("cargo"), "build"), ours("build"), ours("build")], [false, true, false]);
    }
    assert!(ours("test --doc"));

    // A script that hides its linker gets the pass after its link.
    work.script("silent", "case \"$*\" in *-###*) exit 1; esac; exec cc \"$@\"");
    let build = run(PROBELINK).words("cargo rustc --bin app --");
    assert!(has_pass(build.arg(format!("-Clinker={}", work.path("silent").display())), ""));
}
