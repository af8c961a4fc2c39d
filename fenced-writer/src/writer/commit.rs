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
        let mut round = Round::new(key, writes);
        let mut turn = Turn::default();
        let mut next = match cache.get(round.key()) {
            Some(Cached { record, contended: false }) => round.guess(rules, &record, self.stamp()),
            Some(Cached { record, contended: true }) => {
                turn.last_seen = Some(record.extent.fence);
                round.start()
            }
            None => round.start(),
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
        let (mut deletion, mut turn) = (Deletion::default(), Turn::default());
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
        if turn.last_seen.is_none() && !turn.retry.wants_a_turn() {
            return self.bounded(self.store().load(key, ids)).await;
        }
        let held = self.bounded(self.store().exclusive(key)).await?;
        let loaded = self.bounded(held.load(key, ids)).await?;
        turn.contended = turn.last_seen != Some(loaded.record.extent.fence);
        turn.held = Some(held);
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
    /// Where this writer left a key that it found contended. It then takes a turn from the start.
    last_seen: Option<Fence>,
    /// The exclusive handle, between its load and its commit.
    held: Option<St>,
    /// Whether the key's next batch should take a turn too.
    contended: bool,
}

impl<St> Default for Turn<St> {
    fn default() -> Self {
        Self { retry: Retry::default(), last_seen: None, held: None, contended: false }
    }
}

/// Copies the state, which may be a slice of some far larger buffer of the store's.
fn detached(record: Record) -> Record {
    Record { state: Bytes::copy_from_slice(&record.state), ..record }
}
