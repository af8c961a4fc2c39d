//! What a call can do while it holds a shard's lock.

use parking_lot::MutexGuard;

use super::attempts::{Attempt, Halt};
use super::group::Ticket;
use super::space::Need;
use super::{Shard, State};
use crate::embedded::error::Error;
use crate::embedded::format::hash::Place;
use crate::embedded::format::head::{Head, Shelf, ShelfName, Summary};
use crate::embedded::format::keys::{HEADS, ItemKey, Tree};
use crate::embedded::format::wire::Input;
use crate::embedded::index::Index;
use crate::limits::MAX_KEY_BYTES;
use crate::store::StoreError;

/// A group takes no further write once it is this long.
pub(super) const GROUP_BYTES: usize = 8 << 20;

/// The largest write, which is more than a commit within the limits can be.
const MAX_WRITE_BYTES: usize = 55 << 20;

/// One attempt at a call, holding the shard's lock.
pub(super) struct Access<'a> {
    pub(super) shard: &'a Shard,
    pub(super) state: MutexGuard<'a, State>,
    /// Absent on the caller's task, which must not block.
    pub(super) index: Option<&'a dyn Index>,
    /// Whether the disk was measured for this call, so that a lack of room is real.
    pub(super) measured: bool,
}

/// A name past the limit could reach the log and then be too long for the index, for ever.
#[inline]
pub(super) fn check_name(name: &str) -> Result<(), StoreError> {
    if name.len() <= MAX_KEY_BYTES {
        return Ok(());
    }
    let flaw = format!("a key or table has {} bytes, and the limit is {MAX_KEY_BYTES}", name.len());
    Err(Error::Invalid(flaw).permanent())
}

impl Access<'_> {
    /// Reads the index with the lock released, so memory may have gained by the time this returns.
    pub(super) fn with_index<T>(
        &mut self,
        read: impl FnOnce(&dyn Index) -> Result<T, Error>,
    ) -> Attempt<T> {
        let index = self.index.ok_or(Halt::NeedsIndex)?;
        Ok(MutexGuard::unlocked(&mut self.state, || read(index)).map_err(Error::unread)?)
    }

    /// Lets others at the shard in the midst of long work, which must be off the runtime.
    pub(super) fn give_way(&mut self) -> Attempt<()> {
        self.index.ok_or(Halt::NeedsIndex)?;
        MutexGuard::bump(&mut self.state);
        Ok(())
    }

    /// Looks at the key's durable head as it is when this returns.
    #[inline]
    pub(super) fn head<T>(&mut self, key: &str, look: impl FnOnce(&Head) -> T) -> Attempt<T> {
        if let Some(head) = self.state.memory.head(key) {
            return Ok(look(head));
        }
        check_name(key)?;
        if !self.state.memory.filter.may_contain(self.shard.secret.of_key(key)) {
            return Ok(look(&Head::default()));
        }
        let stored = self.with_index(|index| {
            let stored = index.get(Tree::HEADS, &ItemKey::new(HEADS, key))?;
            Ok(stored.as_deref().map(Head::parse).transpose()?.unwrap_or_default())
        })?;
        if let Some(head) = self.state.memory.head(key) {
            return Ok(look(head));
        }
        let seen = look(&stored);
        self.state.memory.cache_head(key.into(), stored);
        Ok(seen)
    }

    #[inline]
    pub(super) fn summary(&mut self, key: &str) -> Attempt<Summary> {
        self.head(key, |head| head.summary)
    }

    /// The shelf's durable summary as it is when this returns.
    #[inline]
    pub(super) fn shelf(&mut self, name: &ShelfName) -> Attempt<Shelf> {
        if let Some(shelf) = self.state.memory.shelf(name) {
            return Ok(shelf);
        }
        check_name(&name.table).and(check_name(&name.key))?;
        if !self.state.memory.filter.may_contain(self.shard.secret.of_shelf(name)) {
            return Ok(Shelf::default());
        }
        let stored = self.with_index(|index| {
            let tree = Place::of(&name.key).tree();
            let stored = index.get(tree, ItemKey::default().set_shelf(name))?;
            Ok(stored.map(|bytes| Shelf::read(&mut Input(&bytes))).transpose()?.unwrap_or_default())
        })?;
        Ok(self.state.memory.shelf(name).unwrap_or_else(|| {
            self.state.memory.cache_shelf(name, stored);
            stored
        }))
    }

    /// The head that staged writes will leave, and the ticket of the last of them.
    #[inline]
    pub(super) fn staged_head(&self, key: &str) -> Option<(&Head, &Ticket)> {
        let groups = [&self.state.open, &self.state.flying];
        groups.into_iter().find_map(|group| group.heads.get(key).zip(group.ticket.as_ref()))
    }

    /// Halts unless memory, the open group and the disk have room for a write of `bytes`.
    #[inline]
    pub(super) fn admit(&mut self, need: Need, bytes: usize) -> Attempt<()> {
        let state = &mut *self.state;
        if let Some(cause) = &state.stopped {
            return Err(cause.clone().permanent().into());
        }
        if bytes > MAX_WRITE_BYTES {
            let limit = format!("a write of {bytes} bytes is past the store's limits");
            return Err(Error::Invalid(limit).permanent().into());
        }
        self.keep_pace()?;
        let state = &mut *self.state;
        let group_bytes = GROUP_BYTES.min(self.shard.common.budget.generation / 4);
        if let Some(ticket) = &state.open.ticket
            && state.open.record.len() >= group_bytes
        {
            return Err(Halt::Wait(ticket.clone()));
        }
        match state.space.take(need, bytes as u64, self.measured) {
            true => Ok(()),
            false if !self.measured => Err(Halt::NeedsMeasuring),
            false => {
                self.shard.wake_materialiser.notify_one();
                self.shard.wake_compactor.notify_one();
                Err(Error::Full.permanent().into())
            }
        }
    }

    /// Halts while the materialiser is so far behind that memory would outgrow its budget.
    #[inline]
    pub(super) fn keep_pace(&mut self) -> Attempt<()> {
        let due = self.shard.common.budget.generation;
        if self.state.memory.active.size() < due + due / 4 {
            return Ok(());
        }
        self.shard.wake_materialiser.notify_one();
        Err(match &self.state.stopped {
            Some(cause) => cause.clone().permanent().into(),
            None => Halt::Wait(self.state.progress.clone()),
        })
    }

    /// Adds an [admitted](Self::admit) write that concerns more than one key to the open group.
    pub(super) fn stage_sweeping(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Ticket {
        write(&mut self.state.open.record);
        self.state.open.is_sweeping = true;
        self.ticket().clone()
    }

    /// The ticket of the open group, to which a write has just been added.
    #[inline]
    pub(super) fn ticket(&mut self) -> &Ticket {
        self.state.open.ticket.get_or_insert_with(|| {
            self.shard.wake_flusher.notify_one();
            Ticket::default()
        })
    }
}
