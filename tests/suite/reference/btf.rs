//! What bpftool and llvm-objdump make of our BTF.

use testkit::Linker::Lld;
use testkit::{Work, repository, tools};

use crate::{ARM64, Product};

#[test]
#[ignore = "needs reference tools"]
fn bpftool_shows_the_probes_of_node() {
    let work = Work::default();
    let dumps = ["little", "big"].map(|order| {
        work.probelink("btf -o types --endian").arg(order).arg(tools::installed("node/arm64")).ok();
        assert_eq!(work.read("types")[0], if order == "big" { 0xeb } else { 0x9f });
        work.run("bpftool").words("btf dump file types").ok()
    });
    assert_eq!(dumps[0], dumps[1]);
    assert_eq!(dumps[0].matches("DECL_TAG 'node:").count(), 8);
    assert!(
        dumps[0].contains("FUNC 'node_gc__start'")
            && dumps[0].contains("INT 'int' size=4 bits_offset=0 nr_bits=32 encoding=SIGNED")
    );
}

/// Both tools read BPF objects only, so the sections ride in one that defines the same function.
#[test]
#[ignore = "needs reference tools"]
fn the_strict_readers_accept_both_sections() {
    let work = Work::default();
    work.link(Lld, ARM64, "").arg(repository("examples/shop/shop.o")).ok();
    work.probelink("btf out -o types --ext ext").ok();
    work.write("carrier.c", format!("int order(volatile int *p) {{ {} return 0; }}", "*p = 1;".repeat(64)));
    work.run("clang-22").words("--target=bpf -O2 -g -c carrier.c").ok();
    let replace = "--strip-debug --update-section .BTF=types --update-section .BTF.ext=ext -R .rel.BTF -R .rel.BTF.ext";
    work.run("llvm-objcopy-22").words(replace).arg("carrier.o").ok();
    work.run("bpftool").words("gen object linked.o carrier.o").ok();
    let listing = work.run("llvm-objdump-22").words("-dlS carrier.o").ok();
    assert!(listing.contains("; /src/shop.c:") && listing.contains("quantity"), "{listing}");
}

/// The kernel refuses a parameter, or an element of an array, whose type has no size.
#[test]
#[ignore = "needs reference tools"]
fn a_struct_by_value_is_no_forward_declaration() {
    let work = Work::default();
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    let symbol = format!("__dtrace_probe$app$go$v1${}${}${}", hex("struct a"), hex("struct b *"), hex("struct c [2]"));
    work.write("main.c", format!("void {symbol}(void); int main(void) {{ {symbol}(); return 0; }}"));
    ARM64.compiler().inside(work.path("")).arg("main.c").ok();
    work.link(Lld, ARM64, "main.o").ok();
    work.probelink("btf out -o types").ok();
    let dump = work.run("bpftool").words("btf dump file types").ok();
    assert!(["STRUCT 'a' size=0", "FWD 'b'", "STRUCT 'c' size=0"].iter().all(|line| dump.contains(line)), "{dump}");
}
