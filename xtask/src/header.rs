//! `probelink.h`, which is made from the source of `probelink-c`.

use std::fs;

use anyhow::{Result, ensure};
use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};
use testkit::repository;

const HEADER: &str = "crates/probelink-c/include/probelink.h";
const SOURCE: &str = "crates/probelink-c/src/lib.rs";

fn generate() -> Result<Vec<u8>> {
    let source = fs::read_to_string(repository(SOURCE))?;
    let introduction = source.lines().filter_map(|line| line.strip_prefix("//!"));
    let introduction: String = introduction.map(|line| format!("//{line}\n")).collect();
    let config = Config {
        language: Language::C,
        header: Some(introduction + "//\n// `cargo xtask header` makes this file."),
        include_guard: Some("PROBELINK_H".into()),
        no_includes: true,
        sys_includes: ["stdbool.h", "stddef.h", "stdint.h"].map(String::from).into(),
        cpp_compat: true,
        usize_is_size_t: true,
        style: Style::Both,
        documentation_style: DocumentationStyle::C99,
        line_length: 120,
        tab_width: 4,
        ..Config::default()
    };
    let mut text = Vec::new();
    Builder::new().with_config(config).with_src(repository(SOURCE)).generate()?.write(&mut text);
    Ok(text)
}

pub fn write() -> Result<()> {
    Ok(fs::write(repository(HEADER), generate()?)?)
}

pub fn check() -> Result<()> {
    ensure!(fs::read(repository(HEADER))? == generate()?, "{HEADER} is out of date; run `cargo xtask header`");
    Ok(())
}
