//! Random layouts of a program whose semaphore needs a repair. The judges are the bare program and the kernel.
//!
//! The program prints a checksum of each kind of its own memory.

use fastrand::Rng;
use testkit::{Work, seeds};

use super::add_wild;
use crate::Product;
use crate::reference::uprobes::Kernel;

const PROGRAM: &str = r#"#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <sys/sdt.h>
__attribute__((section(SEMAPHORES))) volatile unsigned short app_go_semaphore;
volatile char data[DATA] = {1, 2, 3}, zeros[ZEROS];
__thread volatile char own_data[24] = {4}, own_zeros[40];
__attribute__((section(".table"))) const char table[] = {11, 22, 33};
static unsigned sum(const volatile char *bytes, unsigned size) {
    unsigned all = 0;
    while (size--) all = 31 * all + *bytes++;
    return all;
}
#define SUM(array) sum(array, sizeof array)
int main(void) {
    if (app_go_semaphore) STAP_PROBE(app, go);
    printf("%x %x %x %x %x\n", SUM(data), SUM(zeros), SUM(own_data), SUM(own_zeros), SUM(table));
}
"#;

/// It starts a segment at the very end of `.bss`.
const SCRIPT: &str = "SECTIONS { .bss : { *(.bss) . = ALIGN(4096); } .table : { *(.table) } } INSERT AFTER .data;";

const LINKERS: [&str; 5] = ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold", "-Bwild"];
const LAYOUTS: [&str; 6] = [
    "",
    "-Wl,-Tbss=0x800000",
    "-Wl,-T,late.ld",
    "-Wl,--section-start=.table=0x900000",
    "-Wl,-z,max-page-size=65536",
    "-Wl,-z,norelro",
];

fn project(semaphores: &str, data: usize, zeros: usize) -> Work {
    let work = Work::default();
    add_wild(&work);
    work.write("late.ld", SCRIPT);
    work.write("main.c", PROGRAM);
    let sizes = format!("-DSEMAPHORES=\"{semaphores}\" -DDATA={data} -DZEROS={zeros}");
    work.run("clang-22").words("-O1 -fPIE -c main.c").words(&sizes).ok();
    work
}

/// Gives false if the bare linker makes no program of these flags that runs.
fn runs_as_the_bare_program_and_fires(kernel: &Kernel, work: &Work, flags: &str, case: &str) -> bool {
    if work.run("clang-22").words(flags).words("main.o -o bare").finish().code != Some(0) {
        return false;
    }
    let bare = work.run(work.path("bare")).finish();
    if bare.code != Some(0) {
        return false;
    }
    let linked = work.probelink("wrap clang-22").words(flags).words("main.o -o out").finish();
    assert_eq!(linked.code, Some(0), "{case}: {linked:?}");
    assert_eq!(work.run(work.path("out")).finish(), bare, "{case}");
    let traced = kernel.trace(work, "before", "out", "out");
    assert_eq!((&*traced.output, traced.hits["app:go"]), (bare.stdout.trim_end(), 1), "{case}: {linked:?}");
    true
}

#[test]
#[ignore = "needs reference tools"]
fn a_bss_with_a_segment_of_its_own_or_one_just_after_it() {
    let (kernel, work) = (Kernel::new(), project(".bss", 8, 512));
    for flags in ["-fuse-ld=bfd -no-pie -Wl,-Tbss=0x800000", "-fuse-ld=lld -Wl,-T,late.ld"] {
        assert!(runs_as_the_bare_program_and_fires(&kernel, &work, flags, flags), "{flags}");
    }
}

#[test]
#[ignore = "needs reference tools"]
fn random_layouts_run_as_the_bare_program_and_fire() {
    let kernel = Kernel::new();
    let mut programs = 0;
    for seed in seeds(8) {
        let random = &mut Rng::with_seed(seed);
        let semaphores = random.choice([".probes", ".data", ".bss"]).unwrap();
        let work = project(semaphores, random.usize(3..9000), random.usize(1..9000));
        for linker in LINKERS {
            let kind = random.choice(["-pie", "-no-pie", "-static"]).unwrap();
            let flags = format!("{linker} {kind} {}", random.choice(LAYOUTS).unwrap());
            let case = format!("seed {seed}, {semaphores} {flags}");
            programs += usize::from(runs_as_the_bare_program_and_fires(&kernel, &work, &flags, &case));
        }
    }
    // The linkers decide which layouts they take.
    assert!(programs >= seeds(8).count() * LINKERS.len() / 2, "{programs}");
    println!("programs: {programs}");
}
