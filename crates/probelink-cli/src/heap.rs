//! glibc's allocator, set up to take fewer page faults, which are otherwise a fifth of a large link's time.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

/// A thousand sites take this much. A small link asks for no such block, and keeps small pages.
const LARGE_BLOCK: usize = 72 << 10;
/// glibc grows its heap upwards. A huge page can be had only where nothing has been touched yet, so ahead of it.
const LOOKAHEAD: usize = 4 << 20;
/// No system has larger pages.
const PAGE: usize = 64 << 10;

#[global_allocator]
static ALLOCATOR: WithHugePages = WithHugePages;

/// The system's allocator, with advice to the kernel after each large block.
struct WithHugePages;

#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE_BLOCK && !block.is_null() {
        let start = block.map_addr(|address| address.next_multiple_of(PAGE));
        // SAFETY: this advice changes no byte and no right of access, whatever is mapped there, and may fail.
        unsafe { libc::madvise(start.cast(), size + LOOKAHEAD, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: each call goes to `System` with the caller's own arguments, and its result is returned unchanged.
unsafe impl GlobalAlloc for WithHugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    /// Such a block may be used sparsely, so it keeps small pages.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// glibc would map large blocks one by one, and return freed memory to the kernel at once, only to fault it in again.
pub fn keep_freed_memory() {
    /// The most that glibc allows.
    const LARGEST_BLOCK_IN_HEAP: i32 = 32 << 20;
    for (parameter, value) in [(libc::M_TOP_PAD, 48 << 20), (libc::M_MMAP_THRESHOLD, LARGEST_BLOCK_IN_HEAP)] {
        // SAFETY: a C function that takes two integers, called before there is another thread.
        unsafe { libc::mallopt(parameter, value) };
    }
}
