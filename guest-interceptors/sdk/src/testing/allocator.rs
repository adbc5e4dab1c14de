//! Counts allocations, so that a test can show that a guest does not allocate for each event.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static COUNT: Cell<u64> = const { Cell::new(0) };
}

/// The system's allocator, with a counter that [`TestGuest::allocations`](super::TestGuest::allocations) reads. Install
/// the allocator in a test like this:
///
/// ```
/// use weir_sdk::testing::CountingAllocator;
///
/// #[global_allocator]
/// static ALLOCATOR: CountingAllocator = CountingAllocator;
/// ```
pub struct CountingAllocator;

// SAFETY: every call goes to the system's allocator unchanged, and the counter never allocates.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `alloc` got this pointer from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Returns how many allocations the current thread has made.
pub(super) fn count() -> u64 {
    COUNT.get()
}
