//! `probelink cargo` runs the rustc wrapper that cargo itself would run.

use testkit::Work;

use crate::PROBELINK;

const IN_CONFIG: &str = "build.rustc-wrapper = './tools/wrapper'\n";

/// A package whose program prints the name of the wrapper that has compiled it.
fn package() -> Work {
    let work = Work::default();
    work.write("app/Cargo.toml", "[package]\nname = 'app'\nedition = '2024'\n[workspace]\n");
    work.write("app/src/main.rs", "fn main() { print!(\"{}\", option_env!(\"WRAPPER\").unwrap_or(\"none\")); }\n");
    for name in ["wrapper", "other"] {
        work.script(&format!("app/tools/{name}"), &format!("WRAPPER={name} exec \"$@\""));
    }
    work.write("app/.cargo/more.toml", IN_CONFIG);
    work
}

#[test]
fn the_users_wrapper_is_the_one_that_cargo_would_run() {
    let work = package();
    let other = "CARGO_BUILD_RUSTC_WRAPPER=tools/other";
    for (config, variable, folder, words, wanted) in [
        (IN_CONFIG, "", "app/src", "build", "wrapper"),
        (IN_CONFIG, "", "", "install --force --debug --root root --path app", "wrapper"),
        (IN_CONFIG, other, "app", "build", "other"),
        (IN_CONFIG, "RUSTC_WRAPPER=", "app", "build", "none"),
        ("", other, "app", "build --config .cargo/more.toml", "wrapper"),
        ("include = ['more.toml']", "", "app", "build", "wrapper"),
        ("alias.build = 'build --config .cargo/more.toml'", "", "app", "build", "none"),
        ("alias.b = ['mine']\nalias.mine = 'build --config .cargo/more.toml'", "", "app", "b", "wrapper"),
        ("build.jobs = 'default'", "", "app", "build", "none"),
    ] {
        work.write("app/.cargo/config.toml", config);
        let built = |launcher: &[&str]| {
            work.run("rm").words("-rf target").ok();
            let command = work.run("env").words("-u RUSTC_WRAPPER").words(variable).args(launcher).arg("cargo");
            let command =
                command.env("CARGO_TARGET_DIR", work.path("target")).env("XDG_STATE_HOME", work.path("state"));
            command.inside(work.path(folder)).words(words).arg("--offline").ok();
            work.run(work.path("target/debug/app")).ok()
        };
        assert_eq!([built(&[]), built(&[PROBELINK])], [wanted; 2], "{config}, {variable}, {words}");
    }
}

#[test]
fn cargo_reports_its_own_bad_config() {
    let work = package();
    work.write("app/.cargo/config.toml", "[build");
    let said =
        |launcher: &[&str]| work.run("env").inside(work.path("app")).args(launcher).words("cargo build").finish();
    let (bare, ours) = (said(&[]), said(&[PROBELINK]));
    assert_eq!((ours.code, ours.stderr), (Some(101), bare.stderr));
}
