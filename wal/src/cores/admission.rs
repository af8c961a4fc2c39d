//! Who may append now, who waits, and who is refused.

use std::collections::BTreeMap;

/// The budget of bytes on their way to the disk, and the callers parked behind it, in call order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Admission<T> {
    limit: u64,
    admitted: u64,
    draining: bool,
    parked: BTreeMap<u64, (u64, T)>,
    next_id: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verdict {
    Admit,
    Park,
    Refuse,
}

impl<T> Admission<T> {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, admitted: 0, draining: false, parked: BTreeMap::new(), next_id: 0 }
    }

    /// The verdict holds only until the lock is released: a drain would miss a later `park`.
    #[inline]
    pub(crate) fn arrive(&self, size: u64) -> Verdict {
        if self.draining {
            Verdict::Refuse
        } else if self.parked.is_empty() && self.fits(self.admitted, size) {
            Verdict::Admit
        } else {
            Verdict::Park
        }
    }

    /// An append above the whole budget goes alone.
    fn fits(&self, admitted: u64, size: u64) -> bool {
        admitted == 0 || admitted + size <= self.limit
    }

    #[inline]
    pub(crate) fn admit(&mut self, size: u64) {
        self.admitted += size;
    }

    pub(crate) fn release(&mut self, size: u64) {
        self.admitted -= size;
    }

    pub(crate) fn park(&mut self, size: u64, caller: T) -> u64 {
        self.next_id += 1;
        self.parked.insert(self.next_id, (size, caller));
        self.next_id
    }

    pub(crate) fn unpark(&mut self, id: u64) -> Option<T> {
        self.parked.remove(&id).map(|(_, caller)| caller)
    }

    /// The id and size of the first parked caller, if the budget has room for it.
    pub(crate) fn next_up(&self) -> Option<(u64, u64, &T)> {
        let (id, (size, caller)) = self.parked.first_key_value()?;
        self.fits(self.admitted, *size).then_some((*id, *size, caller))
    }

    /// Refuses all later arrivals, and returns the parked callers to refuse. Those within the
    /// budget wait only for a file to be made, and stay unless the shard is `fenced`.
    pub(crate) fn drain(&mut self, fenced: bool) -> Vec<T> {
        self.draining = true;
        let mut admitted = self.admitted;
        let first_refused = self.parked.iter().find(|(_, (size, _))| {
            let stays = !fenced && self.fits(admitted, *size);
            admitted += size;
            !stays
        });
        match first_refused {
            Some((&id, _)) => self.evict_from(id),
            None => Vec::new(),
        }
    }

    pub(crate) fn evict_all(&mut self) -> Vec<T> {
        self.evict_from(0)
    }

    fn evict_from(&mut self, id: u64) -> Vec<T> {
        self.parked.split_off(&id).into_values().map(|(_, caller)| caller).collect()
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining
    }

    /// Whether a drain has begun and every append has been answered.
    pub(crate) fn is_drained(&self) -> bool {
        self.draining && self.admitted == 0 && self.parked.is_empty()
    }

    pub(crate) fn admitted_bytes(&self) -> u64 {
        self.admitted
    }

    pub(crate) fn parked_sizes(&self) -> impl ExactSizeIterator<Item = u64> {
        self.parked.values().map(|(size, _)| *size)
    }
}
