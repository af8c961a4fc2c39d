//! Removing old entries.

use std::time::{Duration, SystemTime};

use tokio_util::sync::CancellationToken;

use crate::limits::MIN_RETENTION;
use crate::store::{Catalog, Expiry, Micros};
use crate::{Error, FencedWriter};

/// How many keys one call to the store prunes.
const KEYS_A_CALL: usize = 256;

/// Says which entries may go. Nothing is removed unless a program runs
/// [`FencedWriter::prune_until`] or [`FencedWriter::prune`] with one.
///
/// The state never goes, nor an entry that a view still lacks. An id is remembered exactly as
/// long as its entry: an input sent again after that is applied again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    max_age: Duration,
    keep_last: u64,
    min_age: Duration,
}

impl Retention {
    /// Removes the entries older than `max_age`, so resends are recognised for that long.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if `max_age` is under [`MIN_RETENTION`].
    pub fn by_age(max_age: Duration) -> Result<Self, Error> {
        if max_age < MIN_RETENTION {
            return Err(Error::Invalid("`max_age` must be at least a second, to protect resends"));
        }
        Ok(Self { max_age, keep_last: u64::MAX, min_age: max_age })
    }

    /// Removes all but each key's last `keep_last` entries, except those younger than `min_age`,
    /// so resends are recognised for at least that long.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if `min_age` is under [`MIN_RETENTION`].
    pub fn by_count(keep_last: u64, min_age: Duration) -> Result<Self, Error> {
        if min_age < MIN_RETENTION {
            return Err(Error::Invalid("`min_age` must be at least a second, to protect resends"));
        }
        Ok(Self { max_age: Duration::MAX, keep_last, min_age })
    }

    /// Also removes the entries older than `max_age`, however few a key has.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if that is less than the minimum age.
    pub fn and_by_age(self, max_age: Duration) -> Result<Self, Error> {
        if max_age < self.min_age {
            return Err(Error::Invalid("`max_age` must be at least `min_age`"));
        }
        Ok(Self { max_age, ..self })
    }

    fn expiry(&self, now: SystemTime) -> Expiry {
        let before = |age| now.checked_sub(age).map(Micros::from).unwrap_or_default();
        let keep_last = self.keep_last.min(i64::MAX as u64);
        Expiry { too_old: before(self.max_age), keep_last, protected: before(self.min_age) }
    }

    /// The pause between passes: a quarter of the minimum age, and at most ten minutes. A pass
    /// visits every key, so it waits until a fair share of the entries has expired.
    pub fn interval(&self) -> Duration {
        (self.min_age / 4).min(Duration::from_secs(600))
    }
}

impl<St: Catalog, S, I, O> FencedWriter<St, S, I, O> {
    /// Makes one pass over all keys, and returns how many entries it removed. It is safe beside
    /// writers and other passes, in any process.
    ///
    /// # Errors
    ///
    /// The store's failure. What was removed until then stays removed.
    pub async fn prune(&self, retention: Retention) -> Result<u64, Error> {
        let (mut after, mut removed) = (None, 0);
        loop {
            let keys = self.keys(after.as_ref(), KEYS_A_CALL).await?;
            self.retention_released().await?;
            let expiry = retention.expiry(self.now());
            let mut more = !keys.is_empty();
            while more {
                let pruned = self.persist(|| self.store().prune(keys.clone(), expiry)).await?;
                removed += pruned.entries;
                more = pruned.more;
                // A store that answers at once must not keep writers from the thread.
                tokio::task::yield_now().await;
            }
            if keys.len() < KEYS_A_CALL {
                return Ok(removed);
            }
            after = keys.into_iter().next_back();
        }
    }

    /// Prunes again and again until `stop` is cancelled; spawn it. Passes are a quarter of the
    /// minimum age apart, at most ten minutes. A failed pass is logged, and the next one goes on.
    pub fn prune_until(
        &self,
        retention: Retention,
        stop: CancellationToken,
    ) -> impl Future<Output = ()> + Send + use<St, S, I, O> {
        let writer = self.clone();
        let passes = async move {
            loop {
                match writer.prune(retention).await {
                    Ok(entries) => tracing::debug!(entries, "pruned"),
                    Err(error) => tracing::warn!(%error, "pruning failed"),
                }
                tokio::time::sleep(retention.interval()).await;
            }
        };
        async move {
            stop.run_until_cancelled(passes).await;
        }
    }
}
