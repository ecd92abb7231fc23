//! `probelink profile` on a committed program. `reference::random::profile` judges the counts.

use fastrand::Rng;
use object::{Object, ObjectSymbol};
use testkit::perf::Recording;
use testkit::{Fixture, Target, Work, seeds, tools};

use crate::{Product, as_people_save};

/// An image of each format, with the address of its first byte.
const LINKS: [(&str, &str, &str, u64); 3] = [
    ("elf", "ld.lld", "-e entry --image-base=0x400000 -o out", 0x40_0000),
    ("coff", "lld-link", "/debug:dwarf /entry:entry /subsystem:console /base:0x150000000 /out:out", 0x1_5000_0000),
    ("arm64-23", "ld64.lld", "-arch arm64 -platform_version macos 11 11 -e _entry -o out", 0x1_0000_0000),
];

/// Also gives the address of the function `entry`.
fn linked((target, linker, flags, _): (&str, &str, &str, u64)) -> (Work, u64) {
    let work = Work::with(Fixture::named("pseudo").inputs(Target(target)));
    work.probelink("link --linker").arg(tools::rust_lld(linker)).words("-- main.o other.o").words(flags).ok();
    let image = work.read("out");
    let file = object::File::parse(&*image).unwrap();
    let entry = file.symbol_by_name("entry").or(file.symbol_by_name("_entry")).unwrap().address();
    (work, entry)
}

#[test]
fn every_spelling_of_a_sample_gives_one_profile() {
    for link in LINKS {
        let (work, entry) = linked(link);
        let profile = |samples: &str, flags: &str| {
            work.write("samples", samples);
            let said = work.probelink("profile out samples -o profile").words(flags).ok();
            assert_eq!(
                said, "profile: placed 30 of 40 samples (75.0%), in 1 function\n  100.0%  entry\n",
                "{}: {samples}",
                link.0
            );
            work.text("profile")
        };
        let clean = format!("# é\n{entry:#x} 30\n0xffffff8000001000 10\n");
        let wanted = profile(&clean, "");
        let heading: Vec<&str> = wanted.lines().next().unwrap().split(':').collect();
        assert_eq!((heading[0], heading[2]), ("entry", "30"), "{wanted}");
        for saved in as_people_save(&clean) {
            assert_eq!(profile(&saved, ""), wanted);
        }
        // As perf prints them, and as DTrace does.
        assert_eq!(profile(&format!("{entry:x} 10\n{entry:x} 20\nffffff8000001000 10"), ""), wanted);
        assert_eq!(profile(&format!("\n {entry:>20} {:>16}\n 18446743523953741824 10\n", 30), ""), wanted);
        let slid = format!("{:#x} 30\n{entry:#x} 10\n", entry + 0x7000_0000);
        assert_eq!(profile(&slid, &format!("--load-address {:#x}", link.3 + 0x7000_0000)), wanted);
        let low = format!("{:#x} 30\n{entry:#x} 10\n", entry - link.3);
        assert_eq!(profile(&low, "--load-address 0"), wanted);
    }
}

#[test]
fn files_add_up_and_counts_do_not_overflow() {
    let (work, entry) = linked(LINKS[0]);
    work.write("ranges", format!("1\n{entry:x}-{:x}:7\n0\n", entry + 16));
    work.write("huge", format!("{entry:#x} {}\n", u64::MAX));
    let entries = |files: &str| {
        let profile = work.probelink("profile out -o -").words(files).input(format!("{entry:#x} 5")).ok();
        profile.lines().next().unwrap().rsplit(':').next().unwrap().parse::<u64>().unwrap()
    };
    assert_eq!([entries("ranges ranges -"), entries("huge huge ranges")], [19, u64::MAX]);
}

#[test]
fn a_failure_names_its_cause_and_leaves_the_old_profile() {
    let (work, entry) = linked(LINKS[0]);
    work.write("profile", "old");
    let refuses = |samples: &str, parts: &[&str]| {
        work.write("samples", samples);
        work.probelink("profile out samples -o profile").refuses(parts);
        assert_eq!(work.text("profile"), "old");
    };
    refuses("0x10 4\n", &["out: none of the 4 samples can be placed", "linked at 0x400000"]);
    refuses("\n", &["there are no samples"]);
    refuses(&format!("{entry:#x} 4\nlibc`write 2\n"), &["samples: line 2: ", "`libc`write 2`"]);
    refuses("[main:1 @ foo]\n  1\n", &["context-sensitive"]);
    refuses("1\x000\0", &["samples: line 1: it has NUL bytes"]);
    work.probelink("profile out samples -o samples").refuses(&["both the input and the output"]);
    work.write("samples", "0x0 1");
    work.probelink("profile main.o samples -o profile").refuses(&["main.o: not a linked"]);
}

#[test]
fn a_stripped_image_is_not_said_to_lack_probes() {
    let (work, entry) = linked(LINKS[0]);
    work.probelink("link --linker").arg(tools::rust_lld("ld.lld")).words("-- -s main.o other.o").words(LINKS[0].2).ok();
    let unjudged = work.json("check --require-pseudo-probes out")["files"][0]["unjudged_records"].as_u64().unwrap();
    assert_eq!(work.json("list out")["unplaced_records"], unjudged);
    assert!(work.probelink("list out").ok().starts_with(&format!("{unjudged} pseudo-probe records without a symbol")));
    work.write("samples", format!("{entry:#x} 1"));
    work.probelink("profile out samples -o profile").refuses(&["no symbol says where its pseudo probes are"]);
}

fn uuid_of(work: &Work) -> String {
    let uuid = object::File::parse(&*work.read("out")).unwrap().mach_uuid().unwrap().unwrap();
    uuid.iter().map(|byte| format!("{byte:02X}")).collect()
}

/// Three samples at `offset` in the image, one while its thread waits, and one of another library.
fn xctrace_export(uuid: &str, offset: u64) -> String {
    let binary =
        format!(r#"<binary id="4" name="out" UUID="{uuid}" load-addr="0x104000000" path="/Users/a &amp; b/out"/>"#);
    let other = r#"<binary id="9" name="dyld" UUID="00" load-addr="0x180000000" path="/usr/lib/dyld"/>"#;
    let address = 0x1_0400_0000 + offset;
    format!(
        r#"<?xml version="1.0"?>
<trace-query-result><node><schema name="time-profile"/>
<row><thread-state id="1" fmt="Running">Running</thread-state><backtrace id="2">
  <frame id="3" name="entry" addr="{address:#x}">{binary}</frame><frame id="8" addr="0x180000010">{other}</frame>
</backtrace></row>
<row><thread-state ref="1"/><backtrace ref="2"/></row>
<row><thread-state id="5">Blocked</thread-state><backtrace ref="2"/></row>
<row><thread-state ref="1"/><tagged-backtrace id="6"><backtrace id="7"><frame ref="3"/></backtrace></tagged-backtrace></row>
<row><thread-state ref="1"/><backtrace id="10"><frame ref="8"/><frame ref="3"/></backtrace></row>
</node></trace-query-result>
"#
    )
}

/// The same, with the tables in `place`, which is the thread or, in later versions, beside the threads.
fn samply_json(id: &str, offset: u64, is_shared: bool) -> String {
    let libraries = format!(r#"[{{"path": "/usr/lib/dyld"}}, {{"path": "C:\\work\\out", "breakpadId": "{id}"}}]"#);
    let tables = format!(
        r#""stackTable": {{"frame": [1, 0]}}, "frameTable": {{"address": [16, {offset}], "func": [0, 1]}},
        "funcTable": {{"resource": [0, 1]}}, "resourceTable": {{"lib": [0, 1]}}"#
    );
    let samples = r#""samples": {"stack": [0, 0, 1, 0], "weight": [1, 2, 1, 50], "threadCPUDelta": [9, 9, 9, 0]}"#;
    match is_shared {
        true => format!(r#"{{"libs": {libraries}, "shared": {{{tables}}}, "threads": [{{{samples}}}]}}"#),
        false => format!("{{\"libs\": {libraries},\n\"threads\": [{{{samples}, {tables}}}]}}\n"),
    }
}

#[test]
fn recordings_of_a_mac_count_only_for_their_own_build() {
    let (work, entry) = linked(LINKS[2]);
    let (uuid, offset) = (uuid_of(&work), entry - LINKS[2].3);
    work.write("samples", format!("{entry:#x} 3"));
    let wanted = work.probelink("profile out samples -o -").ok();
    let exports = [xctrace_export(&uuid, offset + 1), xctrace_export(&uuid, offset)];
    for text in exports.into_iter().chain([true, false].map(|it| samply_json(&format!("{uuid}0"), offset, it))) {
        for saved in as_people_save(&text).into_iter().chain([text.clone()]) {
            let finished = work.probelink("profile out - -o -").input(saved).finish();
            assert_eq!(finished.stdout, wanted, "{finished:?}");
            assert!(finished.stderr.contains("placed 3 of 4 samples") && finished.stderr.contains("too few"), "{text}");
        }
        work.write("other", text.replace(&uuid, &"1".repeat(32)));
        work.probelink("profile out other -o profile").refuses(&["other is of another build"]);
        work.write("cut", &text[..text.len() - 30]);
        work.probelink("profile out cut -o profile").refuses(&["cut: cut or damaged"]);
    }
    work.write("toc", "<trace-toc></trace-toc>");
    work.probelink("profile out toc -o profile").refuses(&["time-profile"]);
    assert!(!work.path("profile").exists());
}

#[test]
fn a_cut_or_damaged_perf_recording_is_refused_or_read_and_never_crashes() {
    let (work, entry) = linked(LINKS[0]);
    let mut recording = Recording::new(&work.read("out"), "/elsewhere/out", 0);
    recording.add(&[[0x7000, entry], [0x7000, entry]]);
    for whole in [recording.as_file(), recording.as_pipe()] {
        let read = |bytes: &[u8]| probelink_recordings::read_stream("it", bytes, &mut Default::default());
        read(&whole).unwrap();
        let last_sample = whole.len() - 88;
        for length in (16..whole.len()).filter(|&length| length > last_sample || length % 8 != 0) {
            let message = read(&whole[..length]).unwrap_err().to_string();
            assert!(message.starts_with("cut or damaged perf recording"), "{length}: {message}");
        }
        for seed in seeds(2000) {
            let random = &mut Rng::with_seed(seed);
            let mut damaged = whole.clone();
            damaged[random.usize(8..whole.len())] = random.u8(..);
            let message = read(&damaged).map_or_else(|error| error.to_string(), |()| "cut or damaged".into());
            assert!(message.starts_with("cut or damaged") || message.starts_with("none of its events"), "{message}");
        }
    }
}
