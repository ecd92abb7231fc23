//! Runs every block of the manual's pages for users, as it stands there.

use testkit::manual::{Block, blocks_of};
use testkit::{Installation, repository};

use crate::PROBELINK;

/// Other parts of CI run the README's commands of cargo, which need a whole checkout.
fn needs_checkout(section: &[Block]) -> bool {
    ["cargo install", "cargo run", "cargo test"].iter().any(|command| section[0].text.starts_with(command))
}

/// Runs the `sh` blocks of a section in one shell, beside a copy of the examples. They must print its `text` blocks.
fn follow(section: &[Block], start: &str) {
    let heading = &section[0].heading;
    let in_language = |language: &'static str| section.iter().filter(move |block| block.language == language);
    let installation = Installation::for_this_machine(PROBELINK.as_ref()).with("maturin/bin/maturin");
    installation.run("cp").arg("-R").arg(repository("examples")).arg(installation.path("")).ok();
    // Bazel takes these from a file. Its server would outlive the test, and it is not to look for a network.
    let settings = format!(
        "startup --batch --output_user_root={}\ncommon --experimental_repository_disable_download\n",
        installation.path("bazel").display()
    );
    std::fs::write(installation.path("examples/bazel/.bazelrc"), settings).unwrap();

    let script: String = in_language("sh").map(|block| &*block.text).collect();
    let shell = installation.run("sh").inside(installation.path(start));
    let printed = shell.args(["-ec", &format!("exec 2>&1\n{script}")]).finish();
    assert_eq!(printed.code, Some(0), "{heading}: {}", printed.stdout);
    let mut lines = printed.stdout.lines();
    for wanted in in_language("text").flat_map(|block| block.text.lines()) {
        // `...` stands for what differs between runs or machines.
        let (start, end) = wanted.split_once("...").unwrap_or((wanted, wanted));
        let is_printed = lines.any(|line| line.starts_with(start) && line.ends_with(end));
        assert!(is_printed, "{heading} does not print {wanted:?}:\n{}", printed.stdout);
    }
}

/// A block in any other language is a part of one of these files.
fn assert_is_quoted(block: &Block) {
    let files = ["bazel/BUILD", "bazel/WORKSPACE", "bazel/MODULE.bazel", "debian/rules"];
    let has_it = |file| std::fs::read_to_string(repository("examples").join(file)).unwrap().contains(&block.text);
    assert!(files.into_iter().any(has_it), "no example has this:\n{}", block.text);
}

/// Each section starts afresh in the folder `start`.
fn follow_page(page: &str, start: &str) {
    let (commands, quoted): (Vec<_>, Vec<_>) =
        blocks_of(page).into_iter().partition(|block| ["sh", "text"].contains(&&*block.language));
    quoted.iter().for_each(assert_is_quoted);
    let sections = commands.chunk_by(|one, next| one.heading == next.heading);
    let sections = Vec::from_iter(sections.filter(|section| !needs_checkout(section)));
    assert!(!sections.is_empty(), "{page}");
    for section in sections {
        assert!(section.iter().any(|block| block.language == "text"), "{} shows no result", section[0].heading);
        follow(section, start);
    }
}

macro_rules! pages {
    ($($test:ident: $page:literal from $start:literal,)*) => {$(
        #[test]
        #[ignore = "needs reference tools"]
        fn $test() {
            follow_page($page, $start);
        }
    )*};
}

pages! {
    readme: "README.md" from "",
    recipes: "docs/recipes.md" from "examples/shop",
    bazel: "docs/bazel.md" from "",
    packaging: "docs/packaging.md" from "",
    repair: "docs/repair.md" from "examples/shop",
}
