//! The writer's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fenced_writer::store::Catalog;
use fenced_writer::{Error, FencedWriter, Retention, Value};
use tokio_util::sync::CancellationToken;

use super::{Handle, KnownTerms, ProjectedWriter, Settings, Shared, Slot};
use crate::Views;

/// Far beyond any use, and far from where adding it to a time overflows.
const LONGEST_SETTING: Duration = Duration::from_secs(365 * 24 * 3600);

/// Settings for a [`ProjectedWriter`], from [`ProjectedWriter::builder`].
#[must_use]
pub struct Builder<St, S, I, O> {
    fenced: FencedWriter<St, S, I, O>,
    views: Views<I, O>,
    settings: Settings,
}

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync> Builder<St, S, I, O> {
    pub(super) fn new(fenced: FencedWriter<St, S, I, O>, views: Views<I, O>) -> Self {
        let settings = Settings {
            patience: Duration::from_secs(1),
            sweeps: true,
            sweep_interval: Duration::from_secs(1),
            sweep_concurrency: 512,
            sweep_timeout: Duration::from_secs(10),
            retention: None,
            retention_interval: None,
        };
        Self { fenced, views, settings }
    }

    /// How long a committed batch waits for its views before it is answered
    /// [`Committed`](crate::Answer::Committed). The default, 1 s, outlasts a slow sync on a busy
    /// disk, and is well within a usual client's timeout. It is also how long one view can keep a
    /// sweeper from the others.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }

    /// The pause between the sweeper's passes, and so about how long a view lags after a crash.
    /// The default is 1 s. An idle pass costs two reads, and two for each view.
    pub fn sweep_interval(mut self, interval: Duration) -> Self {
        self.settings.sweep_interval = interval;
        self
    }

    /// How many keys a sweeper works on at once in each view. The default, 512, gives the store's
    /// batching enough to gather.
    pub fn sweep_concurrency(mut self, keys: usize) -> Self {
        self.settings.sweep_concurrency = keys;
        self
    }

    /// How long one call may take when no write is waiting for it. The default is 10 s.
    /// [Clearing](crate::View::clear) a whole view may take thirty times as long.
    pub fn sweep_timeout(mut self, timeout: Duration) -> Self {
        self.settings.sweep_timeout = timeout;
        self
    }

    /// Runs no sweeper in the background. Some process must then run a [`Sweeper`](crate::Sweeper)
    /// with the same views, or a key that is not written again may never catch up.
    pub fn without_sweeper(mut self) -> Self {
        self.settings.sweeps = false;
        self
    }

    /// Removes old entries in the background, and their rows from every row view that is not told
    /// to [keep them](Views::keep_rows). By default nothing is removed.
    pub fn retention(mut self, retention: Retention) -> Self {
        self.settings.retention = Some(retention);
        self
    }

    /// The pause between two passes of [retention](Self::retention), each of which visits every
    /// key. The default is [`Retention::interval`].
    pub fn retention_interval(mut self, interval: Duration) -> Self {
        self.settings.retention_interval = Some(interval);
        self
    }

    /// Builds the writer, and starts its background task as [`ProjectedWriter::new`] does.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`], naming the setting.
    pub fn build(self) -> Result<ProjectedWriter<St, S, I, O>, Error> {
        let Self { fenced, mut views, settings } = self;
        let is_sane = |time: Duration| !time.is_zero() && time <= LONGEST_SETTING;
        let checks = [
            (is_sane(settings.patience), "`patience` must be over zero and at most a year"),
            (
                is_sane(settings.sweep_interval),
                "`sweep_interval` must be over zero and at most a year",
            ),
            (
                is_sane(settings.sweep_timeout),
                "`sweep_timeout` must be over zero and at most a year",
            ),
            (
                settings.retention_interval.is_none_or(is_sane),
                "`retention_interval` must be over zero and at most a year",
            ),
            (settings.sweep_concurrency > 0, "`sweep_concurrency` must not be zero"),
        ];
        if let Some((_, complaint)) = checks.into_iter().find(|(holds, _)| !holds) {
            return Err(Error::Invalid(complaint));
        }
        for view in &mut views.0 {
            // It would lose those rows anyway, and so any process finishes a trim that was cut short.
            view.skips_unretained |= settings.retention.is_some() && view.follows_retention();
        }
        let shared = Arc::new(Shared {
            unregistered: Some(fenced.hold_retention()).into(),
            fenced,
            terms: KnownTerms::new(views.0.len()),
            slots: views.0.into_iter().map(Slot::new).collect(),
            settings,
            marks: Default::default(),
            survey: Default::default(),
            rebuild_found: Default::default(),
            listing: Default::default(),
        });
        let stop = CancellationToken::new().drop_guard();
        let handle = Handle { shared, started: false.into(), task: Default::default(), stop };
        let writer = ProjectedWriter(Arc::new(handle));
        writer.running();
        Ok(writer)
    }
}

impl<St, S, I, O> fmt::Debug for Builder<St, S, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&self.views).field(&self.settings).finish()
    }
}
