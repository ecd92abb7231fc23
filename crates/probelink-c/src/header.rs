//! `dtrace -h`, from text to text.

use std::ffi::{CString, c_char};

use probelink::dtrace::provider::Providers;

use crate::boundary::{give, guard, list, string};
use crate::error::probelink_error;
use crate::error::probelink_status::{self, PROBELINK_ERROR_INPUT};
use crate::owned::c_text;

/// Makes the C header for the text of a provider file, as `dtrace -h` does. No preprocessor runs.
///
/// Messages call the text `source_name`. The include guard is made from `header_name`. The caller frees `*header` with
/// `probelink_string_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_dtrace_header(
    source_name: *const c_char,
    source: *const c_char,
    source_size: usize,
    header_name: *const c_char,
    header: *mut *mut c_char,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe {
        guard(error, || {
            let source_name = String::from_utf8_lossy(string(source_name, "source_name")?);
            let source = String::from_utf8_lossy(list(source.cast(), source_size, "source")?);
            let header_name = String::from_utf8_lossy(string(header_name, "header_name")?);
            give(header, "header", || Ok(make(&source_name, &source, &header_name)?.into_raw()))
        })
    }
}

fn make(source_name: &str, source: &str, header_name: &str) -> Result<CString, probelink_error> {
    let providers =
        Providers::parse(source_name, source).map_err(|cause| probelink_error::new(PROBELINK_ERROR_INPUT, cause))?;
    if providers.is_empty() {
        return Err(probelink_error::new(
            PROBELINK_ERROR_INPUT,
            format_args!("{source_name}: it declares no provider"),
        ));
    }
    Ok(c_text(providers.header(header_name)))
}

/// Frees a string that the library gave to the caller, who must not have changed its length.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_string_free(string: *mut c_char) {
    if !string.is_null() {
        // SAFETY: it came from `CString::into_raw`, and its owner is giving it up.
        drop(unsafe { CString::from_raw(string) });
    }
}
