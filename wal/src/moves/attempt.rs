//! One attempt at a move, from wherever the last one ended.

use std::io::ErrorKind;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, select};
use tokio::time::{sleep, timeout};

use super::Place;
use super::arrival::{Arrival, Home};
use super::copier::Copier;
use crate::cores::fence::{Fence, Stage};
use crate::disk::Folder;
use crate::format::stored::{Address, ShardState};
use crate::recovery::Root;
use crate::shard::{Duty, Keeper, Shared, State};
use crate::{Error, Result};

/// How long one step, of about 1 MiB, may take.
const PATIENCE: Duration = Duration::from_secs(60);
/// The same while appends wait at the fence.
pub(crate) const FENCED_PATIENCE: Duration = Duration::from_secs(5);
const SWITCH_RETRY: Duration = Duration::from_millis(100);

pub(super) struct Attempt {
    pub(super) shared: Arc<Shared>,
    pub(super) root: Arc<Root>,
    pub(super) place: Place,
    pub(super) address: Address,
    pub(super) stay: u64,
    /// It began the move, so there is nothing to resume if it cannot reach the target.
    pub(super) is_new: bool,
}

impl Attempt {
    pub(super) async fn run(self) -> Result<()> {
        let _only_one = self.shared.mover.lock().await;
        if self.shared.state.lock().home == self.address {
            return Ok(());
        }
        let duty = Duty::new(&self.shared);
        let outcome = self.hand_over().await;
        self.shared.update(|state| match &outcome {
            // Acknowledgements saved here would be lost to the new home. Reopening finishes the move.
            Err(cause) if state.fence.stage == Stage::Left => drop(state.stop(cause.clone())),
            Err(_) if state.fence.lower(self.stay) => state.fence_lowered(),
            _ => {}
        });
        duty.finish();
        self.tidy(outcome?).await
    }

    /// Returns the old home.
    async fn hand_over(&self) -> Result<Folder> {
        let mut copier = self.prepare().await?;
        copier.catch_up().await?;

        // From here no cursor is confirmed, until there is a home for it again.
        self.advance(|state| state.fence.raise(self.stay))?;
        self.shared.executor.spawn(watch_fence(self.shared.clone(), self.stay));
        let quiet = |state: &State| (state.admission.admitted_bytes() == 0).then_some(Ok(()));
        self.call(self.shared.until(quiet)).await?;
        copier.round(false).await?;
        let mut source = ShardState::default();
        self.advance(|state| {
            source = state.stored(self.shared.identity);
            state.fence == Fence { stay: self.stay, stage: Stage::Fenced }
        })?;
        source.owner = self.root.claim_on(&self.address)?;
        self.call(copier.target.complete(source)).await?;

        let mut keeper = self.shared.keeper.lock().await;
        self.advance(|state| state.fence.leave(self.stay))?;
        keeper.save(&self.shared, 0).await?;
        let switched = self.switch(copier.target).await;
        // Before the keeper is let go.
        let Home { folder, twin, stored, segments } =
            switched.map_err(|it| self.shared.stop(it))?;
        let (fence, owner) = (stored.fence, stored.owner.clone());
        let old = std::mem::replace(&mut *keeper, Keeper::new(folder.clone(), twin, stored));
        self.shared.update(|state| {
            state.segments.rehome(segments);
            state.owner = owner;
            (state.folder, state.home, state.fence) = (folder, self.address.clone(), fence);
            state.fence_lowered();
        });
        Ok(old.folder)
    }

    async fn prepare(&self) -> Result<Copier<'_>> {
        let Self { shared, root, .. } = self;
        let saved = self.call(async { shared.update(State::request_save).await }).await;
        let (source, start, home) = {
            let state = shared.state.lock();
            let start = state.segments.start(state.watermark.point());
            (state.stored(shared.identity), start, state.home.clone())
        };
        saved?;
        // The target may be an earlier home, whose pointer to this one is about to be overwritten.
        root.record(shared.identity.shard, self.stay - 1, &home).await?;
        let (opened, is_hopeless) =
            match self.call(self.place.lock(source.identity.shard, true)).await {
                Ok(folder) => (self.call(Arrival::open(folder, &source, start)).await, false),
                Err(error) => (Err(error), self.is_new),
            };
        match opened {
            Ok(target) => Copier::resume(self, target, start).await,
            Err(error) if is_hopeless || matches!(error, Error::NotMoved(_)) => {
                let saved = shared.update(|state| {
                    state.abandon_move(self.stay);
                    state.request_save()
                });
                saved.await.and(Err(error))
            }
            Err(error) => Err(error),
        }
    }

    /// Sends the switch until the target confirms it, has lost its copy, or the log closes.
    async fn switch(&self, target: Arrival) -> Result<Home> {
        let (complete, flushes) = (target.stored.clone(), self.shared.settings.max_flushes);
        let mut outcome = self.call(target.switch(self.stay, flushes)).await;
        while let Err(Error::Io { .. } | Error::Locked(_) | Error::Full) = outcome {
            let again = async {
                sleep(SWITCH_RETRY).await;
                let folder = self.place.lock(complete.identity.shard, true).await?;
                Arrival::reopen(folder, &complete).await?.switch(self.stay, flushes).await
            };
            outcome = self.call(again).await;
        }
        outcome
    }

    /// The old home keeps its state file, which points here. If this is cut short, that pointer
    /// leads the next opening to finish it.
    async fn tidy(&self, old: Folder) -> Result<()> {
        let clear = async {
            // A failing disk is a reason to move, and no reason to say that the move failed.
            let _ = timeout(PATIENCE, super::remove_segments(&old, 0..0)).await;
            let _ = timeout(FENCED_PATIENCE, old.unlock()).await;
        };
        let closing = self.shared.until(|state| state.check_writable().err());
        if let Either::Right(_) = select(pin!(clear), pin!(closing)).await {
            return Ok(());
        }
        self.root.record(self.shared.identity.shard, self.stay, &self.address).await
    }

    fn advance(&self, step: impl FnOnce(&mut State) -> bool) -> Result<()> {
        self.shared.update(|state| {
            state.check_writable()?;
            if step(state) { Ok(()) } else { Err(abandoned()) }
        })
    }

    /// Runs a step that may hang on a network, unless the move is abandoned or the log closes.
    pub(super) async fn call<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let ended = self.shared.until(|state| {
            let is_current = state.fence.is_current(self.stay);
            state.check_writable().err().or_else(|| (!is_current).then(abandoned))
        });
        let is_fenced = !self.shared.state.lock().fence.admits();
        let step = timeout(if is_fenced { FENCED_PATIENCE } else { PATIENCE }, step);
        match select(pin!(ended), pin!(step)).await {
            Either::Left((error, _)) => Err(error),
            Either::Right((Ok(outcome), _)) => outcome,
            Either::Right((Err(_), _)) => {
                Err(Error::io("move to", self.address.to_string(), ErrorKind::TimedOut.into()))
            }
        }
    }
}

/// Lowers the fence if the copying stalls. A call that blocks its thread cannot time itself out.
async fn watch_fence(shared: Arc<Shared>, stay: u64) {
    let is_down =
        |state: &State| state.fence.stage != Stage::Fenced || state.check_writable().is_err();
    loop {
        let copied = shared.state.lock().copied;
        if timeout(FENCED_PATIENCE, shared.until(|it| is_down(it).then_some(()))).await.is_ok() {
            return;
        }
        shared.update(|state| {
            if state.copied == copied && state.fence.lower(stay) {
                state.fence_lowered();
            }
        });
    }
}

fn abandoned() -> Error {
    Error::NotMoved("the move was abandoned, or its target stalled".into())
}
