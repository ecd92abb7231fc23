//! Values that C gets to hold: handles and strings.

use std::ffi::CString;

pub(crate) unsafe fn free<T>(handle: *mut T) {
    if !handle.is_null() {
        // SAFETY: every handle comes from `Box::into_raw`, and its one owner is giving it up.
        drop(unsafe { Box::from_raw(handle) });
    }
}

/// Text for C, in which a NUL would end it early.
pub(crate) fn c_text(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).expect("no NUL is left")
}
