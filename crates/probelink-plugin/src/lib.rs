//! A stand-in for `/usr/lib/libdtrace.dylib`, which Apple's ld64 loads to make DOF sections.
//!
//! Run ld64 with `LD_PRELOAD` set to `libprobelink_plugin.so`. The C declaration is in `include/probelink_plugin.h`.

// This file is the C boundary.
#![allow(unsafe_code)]

mod describe;

use std::error::Error;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::io::Write;
use std::panic::catch_unwind;

/// ld64 gives the plug-in no other way to speak.
fn say(level: &str, message: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "probelink: {level}: {message}");
}

/// # Safety
///
/// `list` is null or has `count` pointers, each null or to a C string that outlives `'a`.
unsafe fn strings<'a>(list: *const *const c_char, count: c_uint) -> Result<Vec<&'a [u8]>, &'static str> {
    let read = |index| {
        // SAFETY: the index is below `count`, and neither pointer is read if it is null.
        let text = unsafe {
            list.as_ref().map(|_| *list.add(index)).filter(|text| !text.is_null()).map(|text| CStr::from_ptr(text))
        };
        text.map(CStr::to_bytes).ok_or("a list or a name is a null pointer")
    };
    (0..count as usize).map(read).collect()
}

/// Describes the sites of one provider. Returns a DOF from `malloc`, or null after a message on standard error.
///
/// # Safety
///
/// `type_names` has `type_count` C strings. `site_symbols` and `site_functions` each have `site_count` C strings, and
/// `slot_offsets` has space for as many numbers. `size` can be written to. Null pointers are refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dtrace_ld_create_dof(
    cpu_type: c_int,
    type_count: c_uint,
    type_names: *const *const c_char,
    site_count: c_uint,
    site_symbols: *const *const c_char,
    site_functions: *const *const c_char,
    slot_offsets: *mut u64,
    size: *mut usize,
) -> *mut c_void {
    let create = || -> Result<*mut c_void, Box<dyn Error>> {
        if slot_offsets.is_null() || size.is_null() {
            return Err("an output is a null pointer".into());
        }
        // SAFETY: the caller vouches for the lists and their lengths.
        let (types, symbols, functions) = unsafe {
            (strings(type_names, type_count)?, strings(site_symbols, site_count)?, strings(site_functions, site_count)?)
        };
        let (dof, warnings) = describe::describe(cpu_type, &types, &symbols, &functions)?;
        warnings.iter().for_each(|warning| say("warning", warning));
        // SAFETY: the copy fills a block of its own size, each site's index is below `site_count`, and the caller
        // vouches for both outputs.
        unsafe {
            let copy = libc::malloc(dof.bytes().len());
            if copy.is_null() {
                return Err("out of memory".into());
            }
            copy.cast::<u8>().copy_from_nonoverlapping(dof.bytes().as_ptr(), dof.bytes().len());
            dof.slots().for_each(|(site, offset)| slot_offsets.add(site.0).write(offset.0 as u64));
            size.write(dof.bytes().len());
            Ok(copy)
        }
    };
    catch_unwind(create).unwrap_or_else(|_| Err("an internal fault".into())).unwrap_or_else(|error| {
        say("error", error);
        std::ptr::null_mut()
    })
}
