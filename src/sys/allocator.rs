//! The allocator of the static file: musl's, with one freed block of each small size kept at hand.
//!
//! A call takes and frees the same few blocks, and musl sets up and dissolves a group for each.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

/// Small sizes are rounded up to a multiple of this, which is also their alignment.
const STEP: usize = 16;
const SIZES: usize = 32;

#[global_allocator]
static ALLOCATOR: Recycler = Recycler([const { AtomicPtr::new(null_mut()) }; SIZES]);

struct Recycler([AtomicPtr<u8>; SIZES]);

impl Recycler {
    /// For a small block: where its spare is kept, and the layout that the system knows it by.
    #[inline(always)]
    fn shelf(&self, layout: Layout) -> Option<(&AtomicPtr<u8>, Layout)> {
        let steps = layout.size().div_ceil(STEP);
        let shelf = self.0.get(steps).filter(|_| layout.align() <= STEP)?;
        Some((shelf, Layout::from_size_align(steps * STEP, STEP).ok()?))
    }
}

// SAFETY: every block comes from `System` and returns to it under the same layout, which fits the
// caller's. A swap moves a spare block to exactly one owner.
unsafe impl GlobalAlloc for Recycler {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (spare, layout) =
            self.shelf(layout).map_or((null_mut(), layout), |(shelf, rounded)| {
                (shelf.swap(null_mut(), Ordering::AcqRel), rounded)
            });
        // SAFETY: the size is the caller's or more, so it is not zero.
        if spare.is_null() { unsafe { System.alloc(layout) } } else { spare }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (surplus, layout) = self.shelf(layout).map_or((block, layout), |(shelf, rounded)| {
            (shelf.swap(block, Ordering::AcqRel), rounded)
        });
        if !surplus.is_null() {
            // SAFETY: nobody else has this block.
            unsafe { System.dealloc(surplus, layout) }
        }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block and for the new size.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            if self.shelf(layout).or(self.shelf(wanted)).is_none() {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(wanted);
            if !moved.is_null() {
                block.copy_to_nonoverlapping(moved, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe { System.alloc_zeroed(self.shelf(layout).map_or(layout, |(_, rounded)| rounded)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_content_while_threads_trade_them() {
        let churn = |mark: u8| {
            for size in (1..2 * STEP * SIZES).cycle().take(20_000) {
                let mut block = vec![0; size];
                assert!(block.iter().all(|&byte| byte == 0));
                block.fill(mark);
                block.resize(size * 7 % 1100, mark);
                block.shrink_to_fit();
                assert!(block.iter().all(|&byte| byte == mark));
            }
        };
        std::thread::scope(|scope| (1..5).for_each(|mark| drop(scope.spawn(move || churn(mark)))));
    }
}
