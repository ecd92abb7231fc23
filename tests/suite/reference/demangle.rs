//! C++ names against llvm-cxxfilt, over all that libstdc++ and LLVM export.

use std::collections::BTreeSet;

use probelink_query::demangle;
use testkit::Work;

/// The text of each parameter in the last list of `name`.
fn parameters(name: &str) -> Vec<&str> {
    let mut parameters = Vec::new();
    let mut depth = 0;
    let mut end = name.rfind(')').map_or(0, |last| last + 1);
    for (at, letter) in name[..end].char_indices().rev() {
        depth += i32::from(")>]".contains(letter)) - i32::from("(<[".contains(letter));
        if depth == 1 && letter == ',' || depth == 0 {
            parameters.push(name[at + 1..end - 1].trim());
            end = at + 1;
        }
        if depth == 0 {
            break;
        }
    }
    parameters.retain(|parameter| !parameter.is_empty());
    parameters
}

#[test]
#[ignore = "needs reference tools"]
fn no_name_loses_or_gains_a_parameter() {
    let work = Work::default();
    let libraries = "/usr/lib/x86_64-linux-gnu/libstdc++.so.6 /usr/lib/llvm-22/lib/libLLVM.so /usr/lib/llvm-22/lib/libclang-cpp.so.22.1";
    let symbols = work.run("nm").words("-Dj --without-symbol-versions").words(libraries).ok();
    let names = Vec::from_iter(BTreeSet::from_iter(symbols.lines().filter(|name| name.starts_with("_Z"))));
    work.write("names", names.join("\n") + "\n");
    let wanted = work.run("sh").args(["-c", "llvm-cxxfilt-22 <names"]).ok();
    assert!(names.len() > 50_000 && wanted.lines().count() == names.len());

    let mut differing = Vec::new();
    let mut wrong = Vec::new();
    for (name, wanted) in names.iter().zip(wanted.lines()) {
        let ours = demangle(name);
        // LLVM does not know the clones of transactional memory.
        if ours != wanted && wanted != *name {
            let case = format!("{name}\n  {ours}\n  {wanted}");
            // A name that stays mangled has lost nothing.
            if ours != *name && parameters(&ours).len() != parameters(wanted).len() {
                wrong.push(case.clone());
            }
            differing.push(case);
        }
    }
    std::fs::write("/tmp/dm/differing", differing.join("\n")).unwrap();
    std::fs::write("/tmp/dm/wrong", wrong.join("\n")).unwrap();
    println!("names: {}, of which {} are spelled otherwise", names.len(), differing.len());
    assert!(wrong.is_empty(), "{} are wrong, such as {}", wrong.len(), wrong[0]);
    assert!(differing.len() * 100 < names.len(), "{}", differing.len());
}
