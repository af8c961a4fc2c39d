//! Durable cursors: consumers, materialisers and the stable frontier.

use std::sync::Arc;

use super::Shared;
use crate::cores::cursors::Refusal;
use crate::{Error, Reader, Result, Role, Shard, Tail};

const MAX_NAME_BYTES: usize = 255;
const MAX_CURSORS: usize = 4096;

/// A named, durable position in a shard: the first offset that its owner still needs.
///
/// It outlives this handle and the process, and holds the trim back until it is
/// [removed](Self::remove). Handles of one name share one position.
#[derive(Clone, Debug)]
pub struct Cursor {
    shard: Shard,
    name: Arc<str>,
}

impl Cursor {
    pub(super) async fn register(shard: &Shard, name: &str, role: Role) -> Result<Self> {
        if role != Role::StableFrontier && !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            let length = name.len();
            let message = format!("a cursor's name has 1 to {MAX_NAME_BYTES} bytes, not {length}");
            return Err(Error::Invalid(message));
        }
        let name = Arc::<str>::from(name);
        shard.shared.executor.run(register(shard.shared.clone(), name.clone(), role)).await?;
        Ok(Self { shard: shard.clone(), name })
    }

    /// The first offset not yet acknowledged. For a removed cursor, the first retained one.
    pub fn position(&self) -> u64 {
        let state = self.shard.shared.state.lock();
        state.cursors.position(&self.name).unwrap_or(state.first)
    }

    /// Reads in batches from its position. Reading moves no cursor; only [`ack`](Self::ack) does.
    pub fn reader(&self) -> Reader {
        self.shard.reader(self.position())
    }

    /// Streams records from its position.
    pub fn tail(&self) -> Tail {
        self.shard.tail(self.position())
    }

    /// Acknowledges every record before `next`, which lets the shard trim them. One at or below the
    /// position changes nothing. It takes effect when called; the future says when it is durable,
    /// and may be dropped. Concurrent acknowledgements share a write.
    ///
    /// # Errors
    /// [`Error::BeyondWatermark`] if `next` is, and [`Error::Invalid`] if the cursor was removed.
    pub fn ack(&self, next: u64) -> impl Future<Output = Result<()>> + Send + use<> {
        let saved = self.shard.shared.update(|state| {
            state.check_writable()?;
            let watermark = state.watermark.point().offset;
            match state.cursors.merge(&self.name, next, watermark) {
                Ok(()) => Ok(state.request_save()),
                Err(Refusal::BeyondWatermark) => Err(Error::BeyondWatermark { watermark }),
                Err(Refusal::Unknown) => {
                    Err(Error::Invalid(format!("the cursor {:?} was removed", self.name)))
                }
            }
        });
        async { saved?.await.map(drop) }
    }

    /// [`ack`](Self::ack) for a thread.
    pub fn ack_blocking(&self, next: u64) -> Result<()> {
        pollster::block_on(self.ack(next))
    }

    /// Durably forgets the cursor, so that it holds nothing back.
    pub async fn remove(self) -> Result<()> {
        let saved = self.shard.shared.update(|state| {
            state.check_writable()?;
            state.cursors.remove(&self.name);
            Ok::<_, Error>(state.request_save())
        });
        saved?.await.map(drop)
    }
}

async fn register(shared: Arc<Shared>, name: Arc<str>, role: Role) -> Result<()> {
    let mut keeper = shared.keeper.lock().await;
    let mut grown = {
        let state = shared.state.lock();
        state.check_writable()?;
        state.stored(shared.identity)
    };
    let is_new = grown.cursors.position(&name).is_none();
    let existing = grown.cursors.register(&name, role, 0);
    if existing != role {
        return Err(Error::Invalid(format!(
            "the cursor {name:?} is a {existing:?}, not a {role:?}"
        )));
    }
    if grown.cursors.iter().len() > MAX_CURSORS {
        return Err(Error::Invalid(format!("a shard has at most {MAX_CURSORS} cursors")));
    }
    // Space first: a state that outgrew its file on a full disk could record no acknowledgement.
    keeper.twin.reserve(grown.reserved_bytes()).await?;
    let saved = shared.update(|state| {
        state.cursors.register(&name, role, state.first);
        (is_new || state.cursors != keeper.saved.cursors).then(|| state.request_save())
    });
    drop(keeper);
    match saved {
        Some(saved) => saved.await.map(drop),
        None => Ok(()),
    }
}
