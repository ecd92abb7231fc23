//! C++ names against llvm-cxxfilt.

use std::collections::BTreeSet;

use probelink_query::demangle;
use testkit::{Work, tools};

/// All that libstdc++, LLVM and clang export, and also the static functions of libstdc++ and googletest.
#[test]
#[ignore = "needs reference tools"]
fn every_name_is_spelled_as_llvm_spells_it() {
    let work = Work::default();
    let shared = "/usr/lib/x86_64-linux-gnu/libstdc++.so.6 /usr/lib/llvm-22/lib/libLLVM.so";
    let exported = work.run("nm").words("-Dj --without-symbol-versions").words(shared);
    let exported = exported.arg("/usr/lib/llvm-22/lib/libclang-cpp.so.22.1").ok();
    let archive = work.run("g++").arg("-print-file-name=libstdc++.a").ok();
    let others = work.run("nm").arg("-j").arg(archive.trim()).args(tools::objects("gtest-elf")).ok();
    let names = BTreeSet::from_iter(exported.lines().chain(others.lines()).filter(|name| name.starts_with("_Z")));
    work.write("names", names.iter().flat_map(|name| [name, "\n"]).collect::<String>());
    let wanted = work.run("sh").args(["-c", "llvm-cxxfilt-22 <names"]).ok();
    assert!(names.len() > 100_000 && wanted.lines().count() == names.len());

    // LLVM leaves a few names mangled, such as the clones for transactional memory.
    let pairs = names.iter().zip(wanted.lines()).filter(|(name, wanted)| *name != wanted);
    let wrong = Vec::from_iter(pairs.filter(|(name, wanted)| demangle(name) != *wanted));
    let shown = wrong.iter().take(5).map(|(name, wanted)| format!("{name}\n{}\n{wanted}\n", demangle(name)));
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), shown.collect::<String>());
    println!("names: {}", names.len());
}
