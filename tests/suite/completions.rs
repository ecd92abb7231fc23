//! `probelink completions`

use testkit::Work;

use crate::{Product, sorted};

#[test]
fn completions_offer_the_commands_of_the_help_and_no_other() {
    let work = Work::default();
    let help = work.probelink("--help").ok();
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let listed = sorted(listed.map(|line| line.split_whitespace().next().unwrap()));
    let script = work.probelink("completions fish").ok();
    let of_top_level = script.lines().filter(|line| line.contains("needs_command"));
    let offered = sorted(of_top_level.filter_map(|line| line.split(" -a \"").nth(1)?.split('"').next()));
    assert_eq!(offered, listed);
}
