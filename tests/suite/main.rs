//! Tests of the whole product. Those in `reference` need other tools, and run under `cargo xtask ci`.

mod apply;
mod backend;
mod cargo_config;
mod check;
mod completions;
mod damage;
mod dtrace;
mod failure;
mod large;
mod layout;
mod link;
mod map_faults;
mod pdb;
mod profile;
mod pseudo;
mod query;
mod reference;
mod selection;
mod shaders;
mod snapshots;
mod symbolize;
mod tidy;

use object::{Object, ObjectSection};
use serde_json::Value;
use testkit::{Fixture, Linker, Run, Target, Work};

const PROBELINK: &str = env!("CARGO_BIN_EXE_probelink");
const ARM64: Target = Target("arm64");

trait Product {
    fn probelink(&self, words: &str) -> Run;

    /// `probelink link`, up to the inputs. The image is `out`.
    fn link(&self, linker: Linker, target: Target, flags: &str) -> Run {
        let command = self.probelink("link --linker").arg(linker.program()).arg("--");
        command.args(linker.arguments(target, flags)).words("-o out")
    }

    fn link_fixture(&self, fixture: &Fixture, linker: Linker, target: Target) -> Run {
        self.link(linker, target, fixture.directive("ldflags")).args(fixture.inputs(target))
    }

    fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.probelink(words).arg("--json").ok()).unwrap()
    }

    /// `provider:probe kind function` for each site of a file, sorted.
    fn sites(&self, file: &str) -> Vec<String> {
        let describe = |site: &Value| {
            let [provider, probe, kind, function] =
                ["provider", "probe", "kind", "function"].map(|key| text(&site[key]));
            format!("{provider}:{probe} {kind} {function}")
        };
        sorted(items(&self.json(&format!("list {file}"))["sites"]).iter().map(describe))
    }
}

impl Product for Work {
    fn probelink(&self, words: &str) -> Run {
        self.run(PROBELINK).words(words)
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[track_caller]
fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn sorted<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort();
    values
}

/// The address and bytes of a section, as the `object` crate reads them.
fn section(file: &[u8], name: &str) -> Option<(u64, Vec<u8>)> {
    let file = object::File::parse(file).unwrap();
    file.section_by_name(name).map(|section| (section.address(), section.data().unwrap().to_vec()))
}

/// The same text as people save it: with CRLF, with a byte-order mark, and with blank lines.
fn as_people_save(clean: &str) -> [String; 3] {
    [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("\n{}\n", clean.replace('\n', "\n\n")),
    ]
}
