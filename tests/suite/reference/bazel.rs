//! The rules of `examples/bazel`, under Debian's Bazel.

use testkit::{Finished, Installation, Work, repository};

use crate::PROBELINK;
use crate::reference::uprobes::names_of_notes;

/// A bare lld leaves the dead function's note.
const MORE_TARGETS: &str = r#"
cc_binary(name = "libapp_bare.so", srcs = ["app.c"], linkshared = True, tags = ["manual"],
    copts = ["-ffunction-sections", "-fvisibility=hidden"], linkopts = LLD_FLAGS + ["-Wl,--gc-sections"])
probelink_binary(name = "libapp.so", binary = ":libapp_bare.so")
probelink_check_test(name = "app_test", target = ":libapp.so", providers = ["shop.d"], size = "small")
"#;
const APP: &str = "#include <sys/sdt.h>\nvoid unused(void) { STAP_PROBE(app, dead); }\n\
    __attribute__((visibility(\"default\"))) void work(void) { STAP_PROBE(app, live); }\n";

fn bazel(installation: &Installation, folder: &str, words: &str) -> Finished {
    let root = format!("--output_user_root={}", installation.path("outputs").display());
    let cache = format!("--disk_cache={}", installation.path("cache").display());
    let command = installation.run("bazel").inside(installation.path(folder)).args(["--batch", &root]).words(words);
    command.arg(cache).words("--experimental_repository_disable_download --nosandbox_debug").finish()
}

/// From a line such as `INFO: 6 processes: 3 internal, 3 linux-sandbox.`, the ways in which actions ran.
fn runners(finished: &Finished) -> Vec<&str> {
    let counts = finished.stderr.split_once(" processes: ").unwrap().1.split_once(".\n").unwrap().0;
    counts.split(", ").map(|count| count.split_once(' ').unwrap().1).filter(|way| *way != "internal").collect()
}

#[test]
#[ignore = "needs reference tools"]
fn a_second_folder_gets_the_same_bytes_from_the_cache() {
    let installation = Installation::for_this_machine(PROBELINK.as_ref());
    let folders = ["one", "deeper/two", "three"];
    std::fs::create_dir(installation.path("deeper")).unwrap();
    for folder in folders {
        installation.run("cp").arg("-R").arg(repository("examples/bazel")).arg(installation.path(folder)).ok();
    }
    let image = |folder: &str| std::fs::read(installation.path(folder).join("bazel-bin/shop")).unwrap();

    let first = bazel(&installation, folders[0], "build //:shop");
    assert!(matches!(runners(&first)[..], [way] if way.ends_with("sandbox")), "{first:?}");
    let second = bazel(&installation, folders[1], "build //:shop");
    assert!(matches!(runners(&second)[..], [way] if way.ends_with("cache hit")), "{second:?}");
    std::fs::remove_dir_all(installation.path("cache")).unwrap();
    let third = bazel(&installation, folders[2], "build //:shop");
    assert_eq!(runners(&third), runners(&first));
    assert!(image(folders[0]) == image(folders[1]) && image(folders[0]) == image(folders[2]));

    let action = bazel(&installation, folders[0], "aquery mnemonic(ProbelinkLink,//:shop)").stdout;
    let inputs = action.lines().find(|line| line.trim().starts_with("Inputs:")).unwrap();
    assert!(inputs.contains("external/probelink/probelink"), "{action}");
}

#[test]
#[ignore = "needs reference tools"]
fn a_library_gets_the_pass_and_its_test_can_fail() {
    let installation = Installation::for_this_machine(PROBELINK.as_ref());
    let folder = installation.path("example");
    installation.run("cp").arg("-R").arg(repository("examples/bazel")).arg(&folder).ok();
    std::fs::write(folder.join("app.c"), APP).unwrap();
    std::fs::write(folder.join("BUILD"), std::fs::read_to_string(folder.join("BUILD")).unwrap() + MORE_TARGETS)
        .unwrap();

    let tested = bazel(&installation, "example", "test --test_output=errors //:app_test //:libapp_bare.so");
    assert!(tested.code == Some(3) && tested.stdout.contains("it lacks shop:order-placed"), "{tested:?}");
    let notes = |name| names_of_notes(&Work::default(), folder.join("bazel-bin").join(name).to_str().unwrap());
    assert_eq!(notes("libapp_bare.so"), ["app:dead", "app:live"]);
    assert_eq!(notes("libapp.so"), ["app:live"]);
}
