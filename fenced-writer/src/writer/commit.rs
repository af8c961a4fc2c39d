//! Writing and deleting: the shell does as the cores say.

use bytes::Bytes;
use futures::TryFutureExt;
use futures::future::OptionFuture;

use super::FencedWriter;
use super::cache::Cached;
use crate::codec::Value;
use crate::decide::{Contention, Deletion, Next, Retry, Round};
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
        let mut turn = Turn::default();
        let mut round = Round::new(key, writes);
        let mut next = self.begin(&mut round, &mut turn);
        // With many keys, each line of this future is a cache miss. So no commit lives across an
        // await, and whatever the usual batch does not need is boxed.
        loop {
            #[expect(
                clippy::blocks_in_conditions,
                reason = "moves all of `next` out of the future"
            )]
            let commit = match { next } {
                Next::Done => return round.finish(),
                Next::Load => None,
                Next::Commit(commit) => {
                    // Now, while its slot is still in the processor's cache. Should the commit
                    // not land, the record is one more wrong guess.
                    self.0.cache.insert(round.key(), &commit.record, turn.contention);
                    Some(self.commit(&turn, commit))
                }
            };
            let failure = match OptionFuture::from(commit).await {
                None => None,
                Some(Err(error)) => Some(error),
                Some(Ok(())) => {
                    (turn.held, turn.retry, turn.last_seen) = Default::default();
                    next = round.committed();
                    continue;
                }
            };
            next = Box::pin(self.reload(&mut round, &mut turn, failure)).await;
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
                    let Err(error) = self.commit(&turn, commit).await else { break };
                    deletion.commit_failed(&error);
                    error
                }
                Err(error) => error,
            };
            self.stand_back(&mut turn, error).await.map_err(|error| deletion.give_up(error))?;
        }
        self.0.cache.remove(&key);
        Ok(deletion.found_key())
    }

    /// The first step: a guess from the cache, unless others have been writing the key.
    fn begin(&self, round: &mut Round<I, O>, turn: &mut Turn<St>) -> Next {
        let Some(Cached { record, contention }) = self.0.cache.get(round.key()) else {
            turn.contention = self.0.rivals.for_unknown_key();
            return round.start();
        };
        (turn.last_seen, turn.contention) = (Some(record.extent.fence), contention);
        if contention.wants_a_turn() {
            return round.start();
        }
        round.guess(&self.0.rules, &record, self.stamp())
    }

    /// Loads the record, after a pause if a commit has just failed, and returns the next step.
    async fn reload(
        &self,
        round: &mut Round<I, O>,
        turn: &mut Turn<St>,
        mut failure: Option<StoreError>,
    ) -> Next {
        if let Some(error) = &failure {
            round.commit_failed(error);
        }
        let loaded = loop {
            if let Some(error) = failure
                && let Err(error) = Box::pin(self.stand_back(turn, error)).await
            {
                self.0.cache.remove(round.key());
                round.give_up(&error);
                return Next::Done;
            }
            match self.load(turn, round.key(), &round.ids()).await {
                Ok(loaded) => break loaded,
                Err(error) => failure = Some(error),
            }
        };
        let next = round.loaded(&self.0.rules, &loaded, self.stamp());
        if matches!(next, Next::Done) {
            self.0.cache.insert(round.key(), &detached(loaded.record), turn.contention);
        }
        next
    }

    async fn load(
        &self,
        turn: &mut Turn<St>,
        key: &Key,
        ids: &[InputId],
    ) -> Result<Loaded, StoreError> {
        self.counters().loads.add(1);
        turn.held = None;
        let held = match turn.contention.wants_a_turn() || turn.retry.wants_a_turn() {
            true => Some(Box::pin(self.bounded(self.store().exclusive(key))).await?),
            false => None,
        };
        let loaded = self.bounded(held.as_ref().unwrap_or(self.store()).load(key, ids)).await?;
        let fence = loaded.record.extent.fence;
        if let Some(seen) = turn.last_seen.replace(fence) {
            turn.contention.note(seen != fence);
            if seen != fence {
                self.0.rivals.note_sign();
            }
        }
        turn.held = held;
        Ok(loaded)
    }

    fn commit<'a>(
        &'a self,
        turn: &'a Turn<St>,
        commit: Commit,
    ) -> impl Future<Output = Result<(), StoreError>> {
        let entries = commit.entries.len() as u64;
        self.bounded(turn.held.as_ref().unwrap_or(self.store()).commit(commit)).inspect_ok(
            move |()| {
                let counters = self.counters();
                counters.commits.add(1);
                counters.entries.add(entries);
            },
        )
    }

    /// Waits to try again, letting go of the key meanwhile.
    async fn stand_back(&self, turn: &mut Turn<St>, error: StoreError) -> Result<(), Error> {
        turn.held = None;
        self.pause(&mut turn.retry, error).await
    }
}

/// One call's standing among the writers of its key.
struct Turn<St> {
    retry: Retry,
    /// The exclusive handle, between its load and its commit.
    held: Option<St>,
    /// The fence as this writer last knew it.
    last_seen: Option<Fence>,
    contention: Contention,
}

impl<St> Default for Turn<St> {
    fn default() -> Self {
        let (retry, contention) = Default::default();
        Self { retry, held: None, last_seen: None, contention }
    }
}

/// Copies the state, which may be a slice of some far larger buffer of the store's.
fn detached(record: Record) -> Record {
    Record { state: Bytes::copy_from_slice(&record.state), ..record }
}
