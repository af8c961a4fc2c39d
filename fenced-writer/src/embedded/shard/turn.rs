//! Turns at a contended key.

use std::sync::{Arc, Weak};

use super::access::Access;
use super::attempts::{Attempt, Halt};
use super::{Shard, Ticket};
use crate::Key;
use crate::store::StoreError;

/// Holds other writers off a key until it is ended or dropped.
pub(crate) struct Turn {
    shard: Weak<Shard>,
    key: Key,
    ticket: Ticket,
}

impl Shard {
    pub(crate) async fn take_turn(self: &Arc<Self>, key: &Key) -> Result<Turn, StoreError> {
        let turn =
            Turn { shard: Arc::downgrade(self), key: key.clone(), ticket: Ticket::default() };
        let (key, ticket) = (key.clone(), turn.ticket.clone());
        self.run(move |at| {
            let holder = at.state.turns.entry(key.clone()).or_insert_with(|| ticket.clone());
            if !holder.is(&ticket) {
                return Err(Halt::Wait(holder.clone()));
            }
            // The holder's load must see the commit that was already on its way.
            at.staged_head(&key).map_or(Ok(()), |(_, staged)| Err(Halt::Wait(staged.clone())))
        })
        .await?;
        Ok(turn)
    }
}

impl Access<'_> {
    /// Halts if a turn at `key` is held, other than `own`.
    #[inline]
    pub(super) fn respect_turn(&self, key: &str, own: Option<&Turn>) -> Attempt<()> {
        match self.state.turns.get(key) {
            Some(holder) if !own.is_some_and(|own| own.ticket.is(holder)) => {
                Err(Halt::Wait(holder.clone()))
            }
            _ => Ok(()),
        }
    }
}

impl Turn {
    pub(crate) fn end(&self) {
        if let Some(shard) = self.shard.upgrade() {
            let turns = &mut shard.state.lock().turns;
            if turns.get(&self.key).is_some_and(|holder| holder.is(&self.ticket)) {
                turns.remove(&self.key);
            }
        }
        self.ticket.settle(Ok(()));
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.end();
    }
}
