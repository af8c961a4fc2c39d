//! An append, from the call to its answer.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use super::queue::Parked;
use super::shared::Duty;
use super::state::State;
use super::{Shared, flush};
use crate::cores::admission::Verdict;
use crate::cores::allocator::Placement;
use crate::format::frame::LENGTH_BYTES;
use crate::ticket::{Ticket, Wait};
use crate::{Error, Result, executor};

/// Gives an append's offset once it is durable; see [`Shard::append`](crate::Shard::append).
#[derive(Debug)]
#[must_use = "an append is not known to be durable until it is awaited"]
pub struct Append {
    wait: Wait,
    /// Added to the ticket's outcome, which a whole flush shares.
    offset: u64,
    /// How to withdraw it, if it was parked.
    parked: Option<(Weak<Shared>, u64)>,
}

impl Append {
    fn ready(outcome: Result<u64>) -> Self {
        Self { wait: Ticket::resolved(outcome).wait(), offset: 0, parked: None }
    }
}

impl Future for Append {
    type Output = Result<u64>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<u64>> {
        Pin::new(&mut self.wait).poll(cx).map_ok(|base| base + self.offset)
    }
}

impl Drop for Append {
    #[inline]
    fn drop(&mut self) {
        if let Some((shared, id)) = &self.parked
            && !self.wait.is_resolved()
            && let Some(shared) = shared.upgrade()
        {
            shared.update(|state| state.withdraw(*id));
        }
    }
}

#[inline]
pub(super) fn submit(shared: &Arc<Shared>, records: &[impl AsRef<[u8]>]) -> Append {
    shared.update(|state| arrive(shared, state, records))
}

pub(super) fn submit_blocking(shared: &Arc<Shared>, records: &[impl AsRef<[u8]>]) -> Result<u64> {
    let (append, flush) = shared.update(|state| {
        let append = arrive(shared, state, records);
        state.pace.note_blocking();
        (append, shared.executor.has_threads().then(|| state.volunteer()).flatten())
    });
    if let Some(flush) = flush {
        executor::run_here(flush::once(Duty::new(shared), flush));
    }
    pollster::block_on(append)
}

/// The verdict, the fence and the offset are all settled in this one step under the lock.
#[inline]
fn arrive(shared: &Arc<Shared>, state: &mut State, records: &[impl AsRef<[u8]>]) -> Append {
    let lengths = records.iter().map(|record| LENGTH_BYTES + record.as_ref().len());
    let size = lengths.fold(0, usize::saturating_add);
    let limit = state.settings.max_record_bytes;
    if size > limit + LENGTH_BYTES {
        return Append::ready(Err(Error::TooLarge { size: size - LENGTH_BYTES, limit }));
    }
    if let Err(stopped) = state.check_running() {
        return Append::ready(Err(stopped));
    }
    let count = records.len() as u64;
    let placement = match state.admission.arrive(size as u64) {
        Verdict::Refuse => return Append::ready(Err(Error::Closed)),
        _ if count == 0 => return Append::ready(Ok(state.watermark.point().offset)),
        Verdict::Admit => state.place(size as u64, count),
        Verdict::Park => None,
    };
    if let Some(placement) = placement {
        let waiters = state.queue.push(placement, size as u64, records.iter().map(AsRef::as_ref));
        let ticket = waiters.ticket.clone();
        return Append { wait: ticket.wait(), offset: placement.offset(), parked: None };
    }
    let parked = Parked::new(records, size);
    let wait = parked.ticket.clone().wait();
    let id = state.admission.park(size as u64, parked);
    state.effects.chores |= state.admission.next_up().is_some_and(|(first, ..)| first == id);
    Append { wait, offset: 0, parked: Some((Arc::downgrade(shared), id)) }
}

impl State {
    /// Assigns offsets, unless a move has fenced the shard or the space is not yet secured.
    #[inline]
    fn place(&mut self, size: u64, count: u64) -> Option<Placement> {
        if !self.fence.admits() {
            return None;
        }
        let before = self.allocator.head();
        let room = self.segments.room(before.segment);
        let placement = self.allocator.place(size, count, room)?;
        if let Placement::Opens(start) = placement {
            self.segments.seal(before);
            self.segments.mark(start);
        }
        // The keeper gets the next segment ready when this one is begun or half full.
        let after = self.allocator.head();
        let halved = before.position < room.here / 2 && after.position >= room.here / 2;
        self.effects.chores |= halved || after.segment != before.segment;
        self.admission.admit(size);
        self.effects.gathered |= self.pace.note_append();
        Some(placement)
    }

    /// Admits parked appends, in order, for as long as there is budget and space.
    pub(crate) fn admit_parked(&mut self) {
        while let Some((id, size, &Parked { count, .. })) = self.admission.next_up() {
            let Some(placement) = self.place(size, count) else {
                self.effects.chores = true;
                return;
            };
            let parked = self.admission.unpark(id).expect("it was next up");
            let waiters = self.queue.push(placement, size, parked.records());
            waiters.unparked.push((parked.ticket, placement.offset()));
        }
    }

    fn withdraw(&mut self, id: u64) {
        if self.admission.unpark(id).is_some() {
            self.admit_parked();
            self.note_if_drained();
        }
    }

    /// Answers appends that were taken out of the parked queue, which may complete a drain.
    pub(crate) fn refuse(&mut self, parked: Vec<Parked>, error: &Error) {
        let answers = parked.into_iter().map(|parked| (parked.ticket, Err(error.clone())));
        self.effects.answers.extend(answers);
        self.note_if_drained();
    }

    pub(super) fn note_if_drained(&mut self) {
        self.effects.progress |= self.is_drained();
        self.effects.chores |= self.is_drained();
    }
}
