//! The library, called through its C symbol, gives the bytes and slots of Apple's libdtrace.

// Calling the library is the C boundary.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_void};

use serde_json::{Value, json};
use testkit::{files_in, name_of, repository};

type Names = *const *const c_char;
type Create = unsafe extern "C" fn(i32, u32, Names, u32, Names, Names, *mut u64, *mut usize) -> *mut c_void;

/// Apple refuses these, and `docs/differences-from-ld64.md` says why we do not.
const ACCEPTED: [&str; 4] =
    ["conflicting-typedefs", "isenabled-without-probe", "missing-stability", "missing-typedefs"];

fn create(case: &Value) -> Option<(Vec<u8>, Vec<u64>)> {
    let owned = ["type_names", "probe_names", "functions"].map(|key| {
        case[key]
            .as_array()
            .unwrap()
            .iter()
            .map(|name| name.as_str().map(|name| CString::new(name).unwrap()))
            .collect::<Vec<_>>()
    });
    let [types, sites, functions] = owned.each_ref().map(|names| {
        names.iter().map(|name| name.as_ref().map_or(std::ptr::null(), |name| name.as_ptr())).collect::<Vec<_>>()
    });
    let (cpu, mut slots, mut size) = (case["cputype"].as_i64().unwrap() as i32, vec![0; sites.len()], 0);
    let path = std::env::current_exe().unwrap().with_file_name(libloading::library_filename("probelink_plugin"));
    // SAFETY: the signature is the header's, the lists have the lengths given, and the result is freed once.
    unsafe {
        let library = libloading::Library::new(path).unwrap();
        let create = library.get::<Create>(b"dtrace_ld_create_dof").unwrap();
        let dof = create(
            cpu,
            types.len() as u32,
            types.as_ptr(),
            sites.len() as u32,
            sites.as_ptr(),
            functions.as_ptr(),
            slots.as_mut_ptr(),
            &mut size,
        );
        let bytes = (!dof.is_null()).then(|| std::slice::from_raw_parts(dof.cast::<u8>(), size).to_vec());
        libc::free(dof);
        bytes.map(|bytes| (bytes, slots))
    }
}

#[test]
fn gives_apples_bytes_and_slots() {
    let paths = files_in(&repository("tests/vectors/dof"), ".json");
    assert!(paths.len() > 30);
    for path in paths {
        let (name, case) = (name_of(&path), serde_json::from_slice::<Value>(&std::fs::read(&path).unwrap()).unwrap());
        let made = create(&case).map(|(bytes, slots)| (json!(hex::encode(bytes)), json!(slots)));
        match case.get("error") {
            None => assert_eq!(made, Some((case["dof_hex"].clone(), case["offsets_in_dof"].clone())), "{name}"),
            Some(_) => assert_eq!(made.is_some(), ACCEPTED.iter().any(|part| name.contains(part)), "{name}"),
        }
    }
}

#[test]
fn refuses_what_it_cannot_describe() {
    let call = |sites: Vec<Value>| {
        let functions: Vec<_> = (0..sites.len()).map(|index| format!("_f{index}")).collect();
        create(&json!({"cputype": 7, "type_names": [], "probe_names": sites, "functions": functions}))
    };
    let site = json!("___dtrace_probe$shop$sale$v1");
    assert!(call(vec![site.clone(); 100]).is_some());
    let foreign = json!("___dtrace_probe$other$sale$v1");
    for sites in [vec![], vec![Value::Null], vec![json!("_main")], vec![site.clone(), foreign], vec![site; 8000]] {
        assert!(call(sites).is_none());
    }
}

#[test]
fn the_header_compiles() {
    let header = concat!(env!("CARGO_MANIFEST_DIR"), "/include/probelink_plugin.h");
    testkit::run("cc").words("-Wall -Wextra -Werror -fsyntax-only").arg(header).ok();
}
