//! The one sort in the plugin. Each instance of the standard library's adds some 9 kB for the host to compile.

use crate::lanes::Rank;

/// A stable sort that asks for each item's rank once, in order.
pub fn sort_by_rank<T: Copy>(items: &mut [T], rank: impl FnMut(&T) -> Rank) {
    let mut order: Vec<_> = items.iter().map(rank).zip(0..).collect();
    sort(&mut order);
    let sorted: Vec<_> = order.iter().map(|&(_, position)| items[position]).collect();
    items.copy_from_slice(&sorted);
}

/// As [`sort_by_rank`], by one number.
pub fn sort_by_number<T: Copy>(items: &mut [T], mut number: impl FnMut(&T) -> i64) {
    sort_by_rank(items, |item| ([number(item), 0, 0], 0));
}

#[inline(never)]
fn sort(order: &mut [(Rank, usize)]) {
    order.sort_unstable();
}
