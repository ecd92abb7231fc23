//! DXIL shaders. The frames in `tests/shaders/built` are those of Microsoft's compiler.

use serde_json::{Value, json};
use testkit::{Work, files_in, name_of, repository};

use crate::{Product, items, text};

fn built() -> Work {
    Work::with(files_in(&repository("tests/shaders/built"), ""))
}

fn reference(work: &Work, name: &str) -> Vec<Value> {
    serde_json::from_slice(&work.read(&format!("{name}.json"))).unwrap()
}

/// The frames of the first `count` addresses, in the form of the reference.
fn frames(work: &Work, image: &str, count: usize) -> Vec<Value> {
    let requests: String = (0..count).map(|address| format!("{address}\n")).collect();
    let printed = work.probelink("symbolize --output-style=JSON --obj").words(image).input(requests).ok();
    let of_answer = |line: &str| {
        let answer: Value = serde_json::from_str(line).unwrap();
        let known = items(&answer["Symbol"]).iter().filter(|frame| frame["FileName"] != "");
        known.map(|frame| json!([frame["FunctionName"], frame["FileName"], frame["Line"], frame["Column"]])).collect()
    };
    printed.lines().map(of_answer).collect()
}

/// `[address, file, line, column]` of each row.
fn rows(work: &Work, question: &str) -> Vec<Value> {
    let answer = work.json(&format!("query {question}"));
    items(&answer["rows"]).iter().map(|row| json!([row["address"], row["file"], row["line"], row["column"]])).collect()
}

/// The rows of the reference whose frames pass `filter`.
fn rows_where(reference: &[Value], filter: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let located = reference.iter().enumerate().filter(|(_, frames)| !items(frames).is_empty() && filter(items(frames)));
    located.map(|(address, frames)| json!([address, frames[0][1], frames[0][2], frames[0][3]])).collect()
}

#[test]
fn every_address_has_the_compilers_frames() {
    let work = built();
    let references = files_in(&work.path(""), ".json");
    assert_eq!(references.len(), 7);
    for name in references.iter().map(|path| name_of(&path.with_extension(""))) {
        let wanted = reference(&work, &name);
        assert_eq!(frames(&work, &format!("{name}.dxil"), wanted.len()), wanted, "{name}");
        assert_eq!(
            rows(&work, &format!("{name}.dxil lines 0 {}", wanted.len())),
            rows_where(&wanted, |_| true),
            "{name}"
        );
    }
}

#[test]
fn the_questions_agree_with_the_frames() {
    let work = built();
    let wanted = reference(&work, "pixel");
    let on_line = rows_where(&wanted, |frames| frames[0][1] == "./common.hlsli" && frames[0][2] == 3);
    assert_eq!(rows(&work, "pixel.dxil addresses common.hlsli 3"), on_line);
    let in_layers = rows_where(&wanted, |frames| frames.iter().any(|frame| frame[0] == "layers"));
    let deepest = wanted.iter().position(|frames| items(frames).len() == 3).unwrap();
    assert_eq!(rows(&work, &format!("pixel.dxil inlinee-lines {deepest} 1")), in_layers);

    let functions = work.json("query library.dxil functions");
    let names: Vec<_> = items(&functions["functions"]).iter().map(|function| text(&function["name"])).collect();
    assert_eq!(names, ["start", "missed", "exported"]);
    assert_eq!(functions["functions"][2]["address"], reference(&work, "library").len());
}

#[test]
fn sources_and_arguments_come_from_metadata_or_the_pdb() {
    let work = built();
    for (image, gain) in [("pixel.dxil", 3), ("pixel-apart.dxil", 3), ("pixel-apart.pdb", 3), ("pixel-slim.pdb", 5)] {
        for name in ["pixel.hlsl", "common.hlsli"] {
            let source = std::fs::read_to_string(repository("tests/shaders").join(name)).unwrap();
            assert_eq!(work.probelink("query").args([image, "source", name]).ok(), source, "{image}");
        }
        assert_eq!(items(&work.json(&format!("query {image} files"))["files"]).len(), 2, "{image}");
        let compilation = work.json(&format!("query {image} compilation"));
        assert_eq!(compilation["main_file"], "pixel.hlsl", "{image}");
        assert_eq!(compilation["defines"], json!([format!("GAIN={gain}")]), "{image}");
        assert!(items(&compilation["arguments"]).contains(&json!("ps_6_0")), "{image}");
    }
    for image in ["pixel-slim.dxil", "pixel-slim.pdb"] {
        let finished = work.probelink("query").args([image, "lines", "0", "99"]).finish();
        assert!(finished.stdout.is_empty() && finished.stderr.contains("the sources and no lines"), "{finished:?}");
    }
}

#[test]
fn a_pdb_is_found_and_must_be_the_shaders() {
    let work = built();
    let wanted = reference(&work, "pixel");
    assert_eq!(frames(&work, "pixel-apart.pdb", wanted.len()), wanted);
    assert_eq!(frames(&work, "pixel-apart.dxil", wanted.len()), wanted);

    work.run("mv").words("pixel-apart.pdb moved.pdb").ok();
    let said = |flags: &str| work.probelink("query pixel-apart.dxil lines 0 99").words(flags).finish();
    let missing = said("");
    let given_name = missing.stderr.split(' ').find(|word| word.ends_with(".pdb")).unwrap();
    let foreign = said("--pdb pixel-slim.pdb");
    assert!(foreign.stderr.contains("another shader") && foreign.stdout.is_empty(), "{foreign:?}");
    assert_eq!(frames(&work, "pixel-apart.dxil --pdb moved.pdb", wanted.len()), wanted);
    work.run("mv").args(["moved.pdb", given_name]).ok();
    assert_eq!(frames(&work, "pixel-apart.dxil", wanted.len()), wanted);
}
