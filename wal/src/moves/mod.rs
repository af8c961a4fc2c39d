//! Moving a live shard: copy, fence, copy the tail, switch.

mod arrival;
mod attempt;
mod copier;
mod target;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub(crate) use target::Place;
pub use target::Target;

use crate::cores::fence::Stage;
use crate::disk::Folder;
use crate::format::segment_name;
use crate::format::stored::{Address, MAX_ADDRESS_BYTES};
use crate::shard::State;
use crate::{Error, Result, Shard, executor};
use attempt::Attempt;
pub(crate) use attempt::FENCED_PATIENCE;

impl Shard {
    /// Moves the shard, while it is in use, to a subdirectory of `directory`. Appends wait only for
    /// the last few syncs; readers, cursors and pins carry on, and later openings find the new home.
    ///
    /// The move begins when this is called and goes on if the future is dropped.
    /// [`status`](Self::status) shows its progress. After an error or a crash it still holds the
    /// trim: call this again to resume it, or [`abandon_move`](Self::abandon_move). Moving a shard
    /// to where it is does nothing.
    ///
    /// # Errors
    /// [`Error::NotMoved`] if a move to elsewhere has begun, if this one is abandoned, or if the
    /// directory holds data that must not be overwritten. A move that is refused, or whose
    /// directory cannot be opened the first time, holds nothing afterwards.
    pub fn move_to<P>(&self, directory: P) -> impl Future<Output = Result<()>> + Send + use<P>
    where
        P: AsRef<Path>,
    {
        let root = &self.owner.root;
        let address = root.address_of(directory.as_ref());
        self.start_move(address.and_then(|address| Ok((root.place(&address)?, address))))
    }

    /// As [`move_to`](Self::move_to), to storage of your own. From this call on, give the same
    /// target to [`Builder::target`](crate::Builder::target) at every opening.
    pub fn move_to_target<T>(&self, target: T) -> impl Future<Output = Result<()>> + Send + use<T>
    where
        T: Target,
    {
        let address = Address::Target(target.name().into());
        self.start_move(if target.name().len() > MAX_ADDRESS_BYTES {
            Err(Error::Invalid(format!("a target's name has at most {MAX_ADDRESS_BYTES} bytes")))
        } else {
            Ok((Place::Target(Arc::new(target)), address))
        })
    }

    fn start_move(&self, to: Result<(Place, Address)>) -> impl Future<Output = Result<()>> + use<> {
        let job = to.and_then(|(place, address)| {
            self.owner.root.claim_on(&address)?;
            let begun = self.shared.update(|state| state.begin_move(&address))?;
            let (shared, root) = (self.shared.clone(), self.owner.root.clone());
            Ok(begun.map(|(stay, is_new)| {
                let attempt = Attempt { shared, root, place, address, stay, is_new };
                self.shared.executor.spawn(attempt.run())
            }))
        });
        // The log stays open for as long as someone waits for the move.
        let shard = self.clone();
        async move {
            let _open = shard;
            match job? {
                Some(mut job) => executor::join(&mut job).await?,
                None => Ok(()),
            }
        }
    }

    /// Gives up the move that has begun, if any, and lets trimming go on. What it copied may be
    /// deleted; a later move to the same place starts afresh.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the switch may have been sent. Such a move can only be finished.
    pub async fn abandon_move(&self) -> Result<()> {
        let saved = self.shared.update(|state| {
            state.check_writable()?;
            if state.fence.stage == Stage::Left {
                return Err(Error::Invalid("the move is past its switch, and must finish".into()));
            }
            state.abandon_move(state.fence.stay);
            Ok(state.request_save())
        });
        saved?.await.map(drop)
    }
}

impl State {
    pub(crate) fn uses_target(&self) -> bool {
        [&self.home, &self.destination].iter().any(|it| matches!(it, Address::Target(_)))
    }

    /// The move's stay and whether it is new, or `None` if the shard is there already.
    fn begin_move(&mut self, to: &Address) -> Result<Option<(u64, bool)>> {
        self.check_writable()?;
        let is_new = !self.fence.holds_trim();
        if is_new && self.home == *to {
            return Ok(None);
        }
        if !is_new && self.destination != *to {
            let other = &self.destination;
            return Err(Error::NotMoved(format!("finish or abandon its move to {other} first")));
        }
        if is_new {
            (self.destination, self.copied) = (to.clone(), 0);
        }
        Ok(Some((self.fence.begin(), is_new)))
    }

    fn abandon_move(&mut self, stay: u64) {
        if self.fence.abandon(stay) {
            self.fence_lowered();
        }
    }

    fn fence_lowered(&mut self) {
        self.admit_parked();
        self.effects.progress = true;
        self.effects.chores = true;
    }
}

/// Removes every segment file whose number is not in `keep`.
pub(crate) async fn remove_segments(folder: &Folder, keep: Range<u64>) -> Result<()> {
    for number in folder.segments().await? {
        if !keep.contains(&number) {
            folder.remove(&segment_name(number)).await?;
        }
    }
    folder.sync().await
}
