//! The inputs that wait in one lane.

use std::collections::{BTreeSet, VecDeque};

use super::{Load, Serial, Time};

/// Waiting inputs in admission order, with an index by rank if they have one.
///
/// An input taken from the middle leaves a gap, and gaps are swept once they outnumber the inputs.
/// So the usual push and pop touch only the ends, and any removal takes amortised logarithmic time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Queue<R, P> {
    /// Sorted by serial. The first is never a gap.
    entries: VecDeque<Entry<P>>,
    /// May still name inputs that have left.
    ranks: BTreeSet<(R, Serial)>,
    load: Load,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Entry<P> {
    pub(super) serial: Serial,
    pub(super) deadline: Time,
    pub(super) weight: usize,
    pub(super) payload: Option<P>,
}

impl<R: Ord, P> Queue<R, P> {
    pub(super) fn new() -> Self {
        Self { entries: VecDeque::new(), ranks: BTreeSet::new(), load: Load::default() }
    }

    pub(super) fn load(&self) -> Load {
        self.load
    }

    pub(super) fn oldest(&self) -> Option<&Entry<P>> {
        self.entries.front()
    }

    pub(super) fn contains(&self, serial: Serial) -> bool {
        find(&self.entries, serial).is_some()
    }

    /// Brings the oldest input's deadline forward to now.
    pub(super) fn hurry(&mut self) {
        if let Some(oldest) = self.entries.front_mut() {
            oldest.deadline = 0;
        }
    }

    /// Ranks the input that is about to be pushed.
    pub(super) fn rank(&mut self, serial: Serial, rank: R) {
        self.ranks.insert((rank, serial));
    }

    #[inline]
    pub(super) fn push(&mut self, entry: Entry<P>) {
        self.load = self.load.plus(Load::one(entry.weight));
        self.entries.push_back(entry);
    }

    pub(super) fn remove(&mut self, serial: Serial) -> Option<P> {
        let entry = find(&self.entries, serial).map(|index| &mut self.entries[index])?;
        self.load = self.load.minus(Load::one(entry.weight));
        let payload = entry.payload.take();
        self.sweep();
        payload
    }

    /// Removes the next inputs for as long as they keep within `limit`.
    #[inline]
    pub(super) fn cut(&mut self, limit: Load, mut each: impl FnMut(P)) {
        let mut batch = Load::default();
        // Usually nothing is ranked or withdrawn, and this loop does it all.
        if self.ranks.is_empty() && self.entries.len() == self.load.count {
            for entry in &self.entries {
                if !batch.has_space(entry.weight, limit) {
                    break;
                }
                batch = batch.plus(Load::one(entry.weight));
            }
            self.entries.drain(..batch.count).filter_map(|entry| entry.payload).for_each(each);
            self.load = self.load.minus(batch);
            return;
        }
        while let Some(index) = self.next() {
            let entry = &mut self.entries[index];
            if !batch.has_space(entry.weight, limit) {
                break;
            }
            batch = batch.plus(Load::one(entry.weight));
            each(entry.payload.take().expect("the next input is no gap"));
        }
        self.load = self.load.minus(batch);
        self.sweep();
    }

    /// Where the input that should leave first is.
    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.entries.front()?.payload.is_none() {
            self.entries.pop_front();
        }
        if self.ranks.is_empty() { Some(0) } else { self.lowest_rank() }
    }

    fn lowest_rank(&mut self) -> Option<usize> {
        loop {
            if let Some(index) = find(&self.entries, self.ranks.first()?.1) {
                return Some(index);
            }
            self.ranks.pop_first();
        }
    }

    pub(super) fn shrink_to(&mut self, bytes: usize) {
        self.entries.shrink_to(bytes / size_of::<Entry<P>>());
    }

    /// Entries and ranks held, gaps included, and the bytes reserved for entries.
    #[cfg(test)]
    pub(super) fn footprint(&self) -> (usize, usize, usize) {
        (self.entries.len(), self.ranks.len(), self.entries.capacity() * size_of::<Entry<P>>())
    }

    fn sweep(&mut self) {
        while self.entries.pop_front_if(|entry| entry.payload.is_none()).is_some() {}
        if self.entries.len() > 2 * self.load.count {
            self.entries.retain(|entry| entry.payload.is_some());
        }
        if self.ranks.len() > 2 * self.load.count {
            self.ranks.retain(|&(_, serial)| find(&self.entries, serial).is_some());
        }
    }
}

fn find<P>(entries: &VecDeque<Entry<P>>, serial: Serial) -> Option<usize> {
    let index = entries.binary_search_by_key(&serial, |entry| entry.serial).ok()?;
    entries[index].payload.is_some().then_some(index)
}
