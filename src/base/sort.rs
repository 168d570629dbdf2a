//! Sorting, compiled once. The standard library's takes several kilobytes for each type and order.

use std::cmp::Ordering;

/// Every sort is stable.
pub trait Sort<T> {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.order_by(|left, right| key(left).cmp(&key(right)));
    }

    fn order(&mut self)
    where
        T: Ord,
    {
        self.order_by(T::cmp);
    }
}

impl<T> Sort<T> for [T] {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let mut sources: Vec<usize> = (0..self.len()).collect();
        sort_positions(&mut sources, &|left, right| compare(&self[left], &self[right]));
        // Each cycle of the permutation is followed once, and marked as it goes.
        for start in 0..sources.len() {
            let mut at = start;
            loop {
                let source = std::mem::replace(&mut sources[at], at);
                if source == start || source == at {
                    break;
                }
                self.swap(at, source);
                at = source;
            }
        }
    }
}

#[inline(never)]
fn sort_positions(positions: &mut [usize], compare: &dyn Fn(usize, usize) -> Ordering) {
    positions.sort_by(|&left, &right| compare(left, right));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_standard_stable_sort() {
        for length in 0..200 {
            let mut ours: Vec<_> = (0..length).map(|at| (at * 7919 % 13, at)).collect();
            let mut expected = ours.clone();
            ours.order_by_key(|pair| pair.0);
            expected.sort_by_key(|pair| pair.0);
            assert_eq!(ours, expected);
        }
    }
}
