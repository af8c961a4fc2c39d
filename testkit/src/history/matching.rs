//! Gives each position a call of its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter;
use std::ops::Range;

/// The first of `positions` that no call is left for, however the calls are shared out.
///
/// A call is the range of positions that it can have filled. Positions and the starts of the ranges
/// ascend, so it is always best to spend the call whose range ends first.
pub(super) fn first_unmatched(
    positions: &[u64],
    calls: impl Iterator<Item = Range<u64>>,
) -> Option<u64> {
    let (mut calls, mut ends) = (calls.peekable(), BinaryHeap::new());
    positions.iter().copied().find(|&position| {
        while let Some(call) = calls.next_if(|call| call.start <= position) {
            ends.push(Reverse(call.end));
        }
        iter::from_fn(|| ends.pop()).all(|Reverse(end)| end <= position)
    })
}
