//! Writing and deleting: the shell does as the cores say.

use bytes::Bytes;

use super::FencedWriter;
use super::cache::Cached;
use crate::codec::Value;
use crate::decide::{Deletion, Next, Retry, Round};
use crate::store::{Commit, Loaded, Record, Store, StoreError};
use crate::{Error, Fence, InputId, Key, Write, Written};

impl<St: Store, S: Value + Default, I: Value, O: Value> FencedWriter<St, S, I, O> {
    /// Applies one key's batch in order, and answers each write as of its own position.
    ///
    /// A receipt means that the input is durable and was applied exactly once. One write's
    /// rejection, panic or mismatch fails no other. Most programs call [`Lanes::submit`] instead,
    /// which gathers the batches.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, each input may or may not be applied, as after
    /// [`Error::Unknown`].
    ///
    /// [`Lanes::submit`]: crate::Lanes::submit
    pub async fn write(&self, key: Key, writes: Vec<Write<I>>) -> Written<I, O> {
        let (cache, rules) = (&self.0.cache, &self.0.rules);
        let cached = cache.get(&key);
        let mut turn = Turn::new(cached.as_ref(), writes.len());
        let mut round = Round::new(key, writes);
        let mut next = match cached {
            Some(Cached { record, contended: false }) => round.guess(rules, &record, self.stamp()),
            Some(Cached { contended: true, .. }) | None => round.start(),
        };
        loop {
            let error = match next {
                Next::Done => return round.finish(),
                // Boxed, here and below, to keep the future of the usual batch small.
                Next::Load => match Box::pin(self.load(&mut turn, round.key(), &round.ids())).await
                {
                    Ok(loaded) => {
                        next = round.loaded(rules, &loaded, self.stamp());
                        if next == Next::Done {
                            cache.insert(round.key(), &detached(loaded.record), turn.contended);
                        }
                        continue;
                    }
                    Err(error) => error,
                },
                Next::Commit(commit) => {
                    // Now, while its slot is still in the processor's cache. Should the commit
                    // not land, the record is one more wrong guess.
                    cache.insert(round.key(), &commit.record, turn.contended);
                    match self.commit(&mut turn, commit).await {
                        Ok(()) => {
                            turn.retry = Retry::default();
                            next = round.committed();
                            continue;
                        }
                        Err(error) => {
                            round.commit_failed(&error);
                            error
                        }
                    }
                }
            };
            if let Err(error) = Box::pin(self.pause(&mut turn.retry, error)).await {
                cache.remove(round.key());
                round.give_up(&error);
                return round.finish();
            }
            next = Next::Load;
        }
    }

    /// Deletes a key's state and entries, and returns whether it existed. Its ids are forgotten.
    ///
    /// The deletion takes one position, so a later write starts from the default state at the
    /// position after it, and no commit made before the deletion can land after it. Views follow
    /// as they follow any commit.
    ///
    /// # Errors
    ///
    /// [`Error::Unknown`] if the key may or may not be deleted; after any other error it is not.
    pub async fn delete(&self, key: impl Into<Key>) -> Result<bool, Error> {
        let key = key.into();
        key.check()?;
        let (mut deletion, mut turn) = (Deletion::default(), Turn::new(None, 0));
        loop {
            let error = match self.load(&mut turn, &key, &[]).await {
                Ok(Loaded { record, .. }) => {
                    self.0.rules.schema.check(&record).map_err(|error| deletion.give_up(error))?;
                    let Some(commit) = deletion.plan(&key, &record, self.stamp()) else { break };
                    let Err(error) = self.commit(&mut turn, commit).await else { break };
                    deletion.commit_failed(&error);
                    error
                }
                Err(error) => error,
            };
            self.pause(&mut turn.retry, error).await.map_err(|error| deletion.give_up(error))?;
        }
        self.0.cache.remove(&key);
        Ok(deletion.found_key())
    }

    async fn load(
        &self,
        turn: &mut Turn<St>,
        key: &Key,
        ids: &[InputId],
    ) -> Result<Loaded, StoreError> {
        self.counters().loads.add(1);
        turn.held = None;
        let held = match turn.from_the_start || turn.retry.wants_a_turn() {
            true => Some(self.bounded(self.store().exclusive(key)).await?),
            false => None,
        };
        let loaded = self.bounded(held.as_ref().unwrap_or(self.store()).load(key, ids)).await?;
        let fence = loaded.record.extent.fence;
        turn.contended |= turn.last_seen.replace(fence).is_some_and(|seen| seen != fence);
        turn.held = held;
        Ok(loaded)
    }

    async fn commit(&self, turn: &mut Turn<St>, commit: Commit) -> Result<(), StoreError> {
        let entries = commit.entries.len() as u64;
        let held = turn.held.take();
        self.bounded(held.as_ref().unwrap_or(self.store()).commit(commit)).await?;
        let counters = self.counters();
        counters.commits.add(1);
        counters.entries.add(entries);
        Ok(())
    }
}

/// One call's standing among the writers of its key.
struct Turn<St> {
    retry: Retry,
    /// Whether to ask for a turn without first losing.
    from_the_start: bool,
    /// The exclusive handle, between its load and its commit.
    held: Option<St>,
    /// The fence as this writer last knew it.
    last_seen: Option<Fence>,
    /// Whether a load found that the fence had moved since.
    contended: bool,
}

impl<St> Turn<St> {
    /// A turn costs round trips that other keys do not share, which only a batch of some size repays.
    const WORTHWHILE_BATCH: usize = 4;

    fn new(cached: Option<&Cached>, writes: usize) -> Self {
        let contended = cached.is_some_and(|cached| cached.contended);
        Self {
            retry: Retry::default(),
            from_the_start: contended && writes >= Self::WORTHWHILE_BATCH,
            held: None,
            last_seen: cached.map(|cached| cached.record.extent.fence),
            contended: false,
        }
    }
}

/// Copies the state, which may be a slice of some far larger buffer of the store's.
fn detached(record: Record) -> Record {
    Record { state: Bytes::copy_from_slice(&record.state), ..record }
}
