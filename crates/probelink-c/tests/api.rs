//! The C functions, called as a careful host and as a careless one would.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use probelink_c::probelink_status::*;
use probelink_c::*;
use testkit::Linker::RustLld;
use testkit::{Fixture, Target, Work, repository, run};

const ARM64: Target = Target("arm64");
const FIRST: probelink_piece_id = probelink_piece_id { object: 0, piece: 0 };

/// A struct that can grow, as its rule says to make it.
macro_rules! sized {
    ($type:ident) => {
        $type { size: size_of::<$type>(), ..Default::default() }
    };
}

/// The status and message of a call that gets `error`.
fn outcome(call: impl FnOnce(*mut *mut probelink_error) -> probelink_status) -> (probelink_status, String) {
    let mut error = null_mut();
    let status = call(&mut error);
    unsafe {
        assert_eq!(probelink_error_status(error), status);
        let message = CStr::from_ptr(probelink_error_message(error)).to_str().unwrap().to_owned();
        probelink_error_free(error);
        (status, message)
    }
}

fn slice<'a>(bytes: probelink_bytes) -> &'a [u8] {
    if bytes.size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(bytes.data, bytes.size) } }
}

#[test]
fn a_repair_refuses_what_is_no_elf_image_and_takes_null() {
    let mut repair = null_mut();
    let text = b"no image";
    let (status, message) = outcome(|error| unsafe {
        probelink_repair_new(c"shop".as_ptr(), text.as_ptr(), text.len(), &mut repair, error)
    });
    assert!(
        status == PROBELINK_ERROR_INPUT && message.starts_with("shop: not an ELF image") && repair.is_null(),
        "{message}"
    );
    unsafe {
        assert!(probelink_repair_image(null()).is_null() && probelink_repair_change(null(), 0).is_null());
        probelink_repair_free(null_mut());
    }
}

#[test]
#[ignore = "needs reference tools"]
fn a_repair_gives_an_image_that_passes_the_check() {
    let work = Work::default();
    let source = "#include <sys/sdt.h>\nint main(void) { STAP_PROBE(app, go); }";
    work.run("clang-22").words("-fuse-ld=lld -Wl,--gc-sections -xc - -o bare").input(source).ok();
    let problems = |image: &[u8]| probelink_query::verify(image, Default::default()).unwrap().findings.len();
    let repaired = |image: &[u8]| unsafe {
        let mut repair = null_mut();
        assert_eq!(
            probelink_repair_new(c"bare".as_ptr(), image.as_ptr(), image.len(), &mut repair, null_mut()),
            PROBELINK_OK
        );
        assert!(probelink_repair_fault(repair, 0).is_null());
        let (data, size) = (probelink_repair_image(repair), probelink_repair_image_size(repair));
        assert_eq!(probelink_repair_change(repair, 0).is_null(), data.is_null());
        let new = slice(probelink_bytes { data, size }).to_vec();
        probelink_repair_free(repair);
        new
    };
    let (bare, new) = (work.read("bare"), repaired(&work.read("bare")));
    assert_eq!([problems(&bare), problems(&new)], [1, 0]);
    assert!(repaired(&new).is_empty());
}

/// A pass with the example's object, and the number of its pieces.
fn with_shop() -> (*mut probelink_pass, u32) {
    let bytes = std::fs::read(repository("examples/shop/shop.o")).unwrap().leak();
    let (mut pass, mut count) = (null_mut(), 0);
    unsafe {
        assert_eq!(probelink_pass_new(null(), &mut pass, null_mut()), PROBELINK_OK);
        let status =
            probelink_pass_add_object(pass, c"shop.o".as_ptr(), bytes.as_ptr(), bytes.len(), &mut count, null_mut());
        assert_eq!(status, PROBELINK_OK);
    }
    (pass, count)
}

#[test]
fn each_call_is_refused_outside_its_phase_and_changes_nothing() {
    let (pass, count) = with_shop();
    let none = null_mut();
    let early_calls = || unsafe {
        [
            probelink_pass_set_liveness(pass, FIRST, PROBELINK_LIVE, none),
            probelink_pass_site(pass, 0, &mut sized!(probelink_site), none),
            probelink_pass_place_section(pass, 0, 0x8000, none),
        ]
    };
    const OK: probelink_status = PROBELINK_OK;
    const ORDER: probelink_status = PROBELINK_ERROR_ORDER;
    unsafe {
        assert_eq!(early_calls(), [ORDER; 3]);
        assert_eq!(probelink_pass_plan(pass, &mut sized!(probelink_plan), none), ORDER);
        assert_eq!(probelink_pass_select(pass, none), OK);
        assert_eq!(probelink_pass_select(pass, none), ORDER);
        assert_eq!(probelink_pass_add_object(pass, c"late".as_ptr(), null(), 0, &mut 0, none), ORDER);
        assert_eq!(probelink_pass_finish(pass, none), ORDER);
        assert_eq!(early_calls(), [OK, ORDER, ORDER]);

        let mut plan = sized!(probelink_plan);
        assert_eq!(probelink_pass_plan(pass, &mut plan, none), OK);
        assert_eq!((plan.site_count, plan.section_count), (3, 1));
        assert_eq!(probelink_pass_plan(pass, &mut plan, none), ORDER);
        assert_eq!(early_calls(), [ORDER, OK, OK]);
        assert_eq!(outcome(|error| probelink_pass_finish(pass, error)), (ORDER, "_order has no address yet".into()));
        for piece in 0..count {
            let id = probelink_piece_id { object: 0, piece };
            assert_eq!(probelink_pass_place_piece(pass, id, 0x1000 * u64::from(piece + 1), none), OK);
        }
        assert_eq!(probelink_pass_finish(pass, none), OK);
        assert_eq!(probelink_pass_finish(pass, none), ORDER);
        assert_eq!(early_calls(), [ORDER, OK, ORDER]);

        let mut site = sized!(probelink_site);
        let mut piece = sized!(probelink_piece);
        for index in 0..3 {
            assert_eq!(probelink_pass_site(pass, index, &mut site, none), OK);
            assert_eq!(probelink_pass_piece(pass, site.piece, &mut piece, none), OK);
            assert_eq!(site.address, 0x1000 * u64::from(site.piece.piece + 1) + site.offset);
            let is_test = slice(site.symbol).starts_with(b"___dtrace_isenabled");
            assert_eq!(slice(site.patch), if is_test { [0, 0, 0x80, 0xd2] } else { [0x1f, 0x20, 0x03, 0xd5] });
            assert_eq!(slice(piece.symbol), b"_order");
            // `bl`, as the compiler left it.
            assert_eq!(slice(piece.contents)[site.offset as usize..][..4], [0, 0, 0, 0x94]);
        }
        probelink_pass_free(pass);
    }
}

#[test]
fn dead_code_has_no_sites() {
    let (pass, count) = with_shop();
    let (mut plan, mut piece) = (sized!(probelink_plan), sized!(probelink_piece));
    unsafe {
        probelink_pass_select(pass, null_mut());
        for piece in 0..count {
            probelink_pass_set_liveness(pass, probelink_piece_id { object: 0, piece }, PROBELINK_DEAD, null_mut());
        }
        assert_eq!(probelink_pass_plan(pass, &mut plan, null_mut()), PROBELINK_OK);
        assert_eq!(probelink_pass_piece(pass, FIRST, &mut piece, null_mut()), PROBELINK_OK);
        probelink_pass_free(pass);
    }
    assert_eq!((plan.site_count, plan.section_count, piece.fate), (0, 0, probelink_fate::PROBELINK_FATE_DROPPED));
}

#[test]
fn null_pointers_and_numbers_out_of_range_are_errors() {
    let (pass, count) = with_shop();
    let (none, name) = (null_mut(), c"name".as_ptr());
    let beyond = [probelink_piece_id { object: 0, piece: count }, probelink_piece_id { object: 1, piece: 0 }];
    unsafe {
        let mut refused = vec![
            probelink_pass_new(null(), null_mut(), none),
            probelink_pass_new(&probelink_options::default(), &mut null_mut(), none),
            probelink_pass_new(&probelink_options { flags: 16, ..sized!(probelink_options) }, &mut null_mut(), none),
            probelink_pass_add_object(pass, null(), null(), 0, &mut 0, none),
            probelink_pass_add_object(pass, name, null(), 1, &mut 0, none),
            probelink_pass_add_object(pass, name, name.cast(), usize::MAX, &mut 0, none),
            probelink_pass_add_object(pass, name, name.cast(), 4, null_mut(), none),
            probelink_pass_select(null_mut(), none),
            probelink_link(null(), null(), none),
            probelink_link(&sized!(probelink_linker), null(), none),
            probelink_dtrace_header(name, name, 4, name, null_mut(), none),
        ];
        probelink_pass_select(pass, none);
        refused.push(probelink_pass_set_liveness(pass, FIRST, 0, none));
        refused.push(probelink_pass_plan(pass, null_mut(), none));
        for id in beyond {
            refused.push(probelink_pass_set_liveness(pass, id, PROBELINK_DEAD, none));
            refused.push(probelink_pass_piece(pass, id, &mut sized!(probelink_piece), none));
        }
        assert_eq!(probelink_pass_plan(pass, &mut sized!(probelink_plan), none), PROBELINK_OK);
        refused.extend([
            probelink_pass_site(pass, 3, &mut sized!(probelink_site), none),
            probelink_pass_site(pass, 0, &mut probelink_site::default(), none),
            probelink_pass_section(pass, 1, &mut sized!(probelink_section), none),
            probelink_pass_place_section(pass, usize::MAX, 0, none),
            probelink_pass_place_piece(pass, beyond[0], 0, none),
        ]);
        assert_eq!(refused, [PROBELINK_ERROR_ARGUMENT; 22]);
        probelink_pass_free(pass);
        probelink_pass_free(null_mut());
    }
}

#[test]
fn an_address_beyond_reach_fails_the_pass() {
    let (pass, count) = with_shop();
    unsafe {
        probelink_pass_select(pass, null_mut());
        probelink_pass_plan(pass, &mut sized!(probelink_plan), null_mut());
        for piece in 0..count {
            probelink_pass_place_piece(pass, probelink_piece_id { object: 0, piece }, u64::MAX - 3, null_mut());
        }
        probelink_pass_place_section(pass, 0, 1 << 40, null_mut());
        let (status, message) = outcome(|error| probelink_pass_finish(pass, error));
        assert_eq!((status, &message[..14]), (PROBELINK_ERROR_INPUT, "shop.o: _order"));
        assert_eq!(probelink_pass_finish(pass, null_mut()), PROBELINK_ERROR_ORDER);
        probelink_pass_free(pass);
    }
}

#[test]
fn options_of_a_later_version_serve_unless_they_ask_for_more() {
    #[repr(C)]
    struct Later(probelink_options, u64);
    for (new_field, wanted) in [(0, PROBELINK_OK), (1, PROBELINK_ERROR_ARGUMENT)] {
        let later = Later(probelink_options { size: size_of::<Later>(), ..Default::default() }, new_field);
        let mut pass = null_mut();
        assert_eq!(unsafe { probelink_pass_new((&raw const later).cast(), &mut pass, null_mut()) }, wanted);
        unsafe { probelink_pass_free(pass) };
    }
}

#[test]
fn a_header_from_text() {
    let make = |text: &str, header: &mut *mut c_char| {
        outcome(|error| unsafe {
            probelink_dtrace_header(c"p.d".as_ptr(), text.as_ptr().cast(), text.len(), c"p.h".as_ptr(), header, error)
        })
    };
    let mut header = null_mut();
    assert_eq!(make("\u{feff}provider p {\r\nprobe go(int);\r\n};", &mut header).0, PROBELINK_OK);
    assert!(unsafe { CStr::from_ptr(header) }.to_str().unwrap().contains("void __dtrace_probe$p$go$v1$696e74(int);"));
    unsafe { probelink_string_free(header) };
    let (status, message) = make("provider p { probe go(what); };", &mut header);
    assert_eq!((status, &message[..9]), (PROBELINK_ERROR_INPUT, "p.d:1:23:"));
}

/// Counts its runs, and never runs twice.
unsafe extern "C" fn lld_once(runs: *mut c_void, command: *mut probelink_run) -> c_int {
    let command = unsafe { &mut *command };
    unsafe { *runs.cast::<usize>() += 1 };
    command.can_run_again = false;
    let words = unsafe { std::slice::from_raw_parts(command.arguments, command.argument_count) };
    let words = words.iter().map(|&word| unsafe { CStr::from_ptr(word) }.to_str().unwrap());
    run(RustLld.program()).args(words).finish().code.unwrap()
}

fn link_once(work: &Work, fixture: &Fixture, flags: &str) -> probelink_status {
    let mut words = RustLld.arguments(ARM64, flags);
    words.extend(fixture.inputs(ARM64).into_iter().map(Into::into).chain(["-o".into(), work.path("out").into()]));
    let words: Vec<_> = words.iter().map(|word| CString::new(word.as_encoded_bytes()).unwrap()).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    let mut runs = 0_usize;
    let linker = probelink_linker {
        dialect: PROBELINK_DIALECT_LD64_LLD,
        arguments: pointers.as_ptr(),
        argument_count: pointers.len(),
        run: Some(lld_once),
        context: (&raw mut runs).cast(),
        ..sized!(probelink_linker)
    };
    let (status, _) = outcome(|error| unsafe { probelink_link(&linker, null(), error) });
    assert_eq!(runs, 1);
    status
}

#[test]
fn a_whole_link_in_one_call() {
    let (work, fixture) = (Work::default(), Fixture::named("basic"));
    assert_eq!(link_once(&work, &fixture, "-u _missing"), PROBELINK_ERROR_LINKER);
    assert_eq!(work.names(), [""; 0]);
    assert_eq!(link_once(&work, &fixture, ""), PROBELINK_OK);
    let verdict = probelink_query::verify(&work.read("out"), Default::default()).unwrap();
    assert_eq!(verdict.dtrace_sites, fixture.sites());
}
