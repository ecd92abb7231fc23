//! Our bitcode reader against LLVM's own source and output.

use std::collections::BTreeMap;

use testkit::{Work, files_in, repository};

use super::profile::descriptors;
use crate::{Product, section, sorted};

/// Each code of our reader, with LLVM's name for it.
const CODES: &str = "MODULE=MODULE_BLOCK_ID CONSTANTS=CONSTANTS_BLOCK_ID FUNCTION=FUNCTION_BLOCK_ID \
    VALUE_NAMES=VALUE_SYMTAB_BLOCK_ID METADATA=METADATA_BLOCK_ID ATTACHMENTS=METADATA_ATTACHMENT_ID TYPES=TYPE_BLOCK_ID_NEW \
    STRINGS_BLOCK=STRTAB_BLOCK_ID BLOCK_INFO=BLOCKINFO_BLOCK_ID SET_BLOCK_KIND=BLOCKINFO_CODE_SETBID \
    MODULE_ASSEMBLY=MODULE_CODE_ASM MODULE_VARIABLE=MODULE_CODE_GLOBALVAR MODULE_FUNCTION=MODULE_CODE_FUNCTION \
    MODULE_OLD_ALIAS=MODULE_CODE_ALIAS_OLD MODULE_ALIAS=MODULE_CODE_ALIAS MODULE_INDIRECT_FUNCTION=MODULE_CODE_IFUNC \
    CONSTANT_SET_TYPE=CST_CODE_SETTYPE CONSTANT_NULL=CST_CODE_NULL CONSTANT_INTEGER=CST_CODE_INTEGER \
    METADATA_STRING=METADATA_STRING_OLD METADATA_VALUE=METADATA_VALUE METADATA_NODE=METADATA_NODE METADATA_NAME=METADATA_NAME \
    METADATA_DISTINCT_NODE=METADATA_DISTINCT_NODE METADATA_KIND=METADATA_KIND METADATA_NAMED_NODE=METADATA_NAMED_NODE \
    METADATA_STRINGS=METADATA_STRINGS METADATA_GLOBAL_ATTACHMENT=METADATA_GLOBAL_DECL_ATTACHMENT \
    METADATA_INDEX_OFFSET=METADATA_INDEX_OFFSET METADATA_INDEX=METADATA_INDEX TYPE_VOID=TYPE_CODE_VOID \
    TYPE_POINTER=TYPE_CODE_POINTER TYPE_FUNCTION=TYPE_CODE_FUNCTION COUNT_OF_BLOCKS=FUNC_CODE_DECLAREBLOCKS \
    SAME_PLACE=FUNC_CODE_DEBUG_LOC_AGAIN CALL=FUNC_CODE_INST_CALL PLACE=FUNC_CODE_DEBUG_LOC VALUE_NAME=VST_CODE_ENTRY \
    LOCATION=METADATA_LOCATION";

/// The constants of our sources that are plain numbers, other than limits.
fn our_codes() -> BTreeMap<String, u64> {
    let mut files = files_in(&repository("crates/probelink-formats/src/bitcode"), ".rs");
    files.push(repository("crates/probelink-formats/src/dxil/program.rs"));
    let constant = |line: &str| {
        let (name, value) = line.split_once("const ")?.1.strip_suffix(';')?.split_once(": u64 = ")?;
        Some((name.to_owned(), value.parse().ok()?)).filter(|_| !name.starts_with("MAX_"))
    };
    let text: String = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    text.lines().filter_map(constant).collect()
}

#[test]
#[ignore = "needs reference tools"]
fn the_record_codes_are_those_of_llvms_header() {
    let work = Work::default();
    let mut body = String::new();
    for (ours, of_llvm) in CODES.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
        body += &format!("printf(\"{ours} %d\\n\", int(llvm::bitc::{of_llvm}));\n");
    }
    work.write(
        "codes.cpp",
        format!("#include <cstdio>\n#include <llvm/Bitcode/LLVMBitCodes.h>\nint main() {{ {body} }}"),
    );
    work.run("g++").words("-I/usr/lib/llvm-22/include codes.cpp -o codes").ok();
    let printed = work.run(work.path("codes")).ok();
    let pairs = printed.lines().map(|line| line.split_once(' ').unwrap());
    assert_eq!(our_codes(), pairs.map(|(name, code)| (name.to_owned(), code.parse().unwrap())).collect());
}

const EVERY_KIND_OF_GLOBAL: &str = r#"int total = 4;
extern int also __attribute__((alias("total")));
__attribute__((noinline)) int plain(int n) { return n > 3 ? n * n : also; }
int same(int) __attribute__((alias("plain")));
void *choose(void) { return plain; }
int pick(int) __attribute__((ifunc("choose"))), take(int) __attribute__((ifunc("choose")));
int main(int n, char **words) { return pick(n) + take(n) + same(n) == 0; }
"#;

#[test]
#[ignore = "needs reference tools"]
fn descriptors_survive_aliases_and_ifuncs_and_check_finds_a_wrong_name() {
    let work = Work::default();
    work.write("main.c", EVERY_KIND_OF_GLOBAL);
    let described = |image: &str| {
        let stream = section(&work.read(image), ".pseudo_probe_desc").unwrap().1;
        sorted(descriptors(&stream).into_iter().map(|entry| entry.1))
    };
    for flags in ["-flto -g", "-flto", "-flto=thin"] {
        let build = format!("clang-22 -O1 -fpseudo-probe-for-profiling -fuse-ld=lld -rdynamic {flags} main.c -o");
        work.run("env").words(&build).arg("bare").ok();
        assert_eq!(work.probelink("wrap").words(&build).arg("out").finish().stderr, "", "{flags}");
        assert_eq!(described("out"), described("bare"), "{flags}");
    }
    let mut image = work.read("out");
    let name = image.windows(7).position(|bytes| bytes == b"\x06choose").unwrap();
    image[name + 1] = b's';
    work.write("out", image);
    work.probelink("check out").refuses(&["descriptors with the name of another function: 1, such as choose"]);
}
