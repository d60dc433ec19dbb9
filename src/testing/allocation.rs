//! Counts the bytes that a piece of code allocates.
//!
//! Bytes that are freed again still count. So the sum bounds the memory in use, and it also stands for the work done,
//! though it misses a loop that allocates nothing.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Gives the result of `work`, and the bytes that it allocated on this thread.
pub fn allocated_by<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let mut outcome = None;
    // A panic that passed through the counter would leave it unusable while the input is shrunk.
    let counts = allocation_counter::measure(|| outcome = Some(catch_unwind(AssertUnwindSafe(work))));
    let result = outcome.expect("the closure has run").unwrap_or_else(|panic| resume_unwind(panic));
    (result, counts.bytes_total as usize)
}

/// Gives the result of `work`, and fails if it allocated more than `budget` bytes.
#[track_caller]
pub fn within<T>(budget: usize, work: impl FnOnce() -> T) -> T {
    let (result, bytes) = allocated_by(work);
    assert!(bytes <= budget, "{bytes} bytes were allocated, and the budget is {budget}");
    result
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn freed_bytes_still_count() {
        let ((), bytes) = allocated_by(|| (0..3).for_each(|_| drop(black_box(vec![0_u8; 1000]))));
        assert_eq!(bytes, 3000);
    }
}
