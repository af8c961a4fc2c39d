//! The ledger's figures, read from the counters that each layer keeps anyway.

use std::fmt;

use fenced_writer::EmbeddedStore;

use crate::{Backend, Ledger};

/// Named figures of one moment. They display as Prometheus text.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Vec<Metric>);

#[derive(Clone, Debug)]
struct Metric {
    name: &'static str,
    help: &'static str,
    value: f64,
}

impl Metrics {
    /// Adds a figure. It is a counter if `name` ends in `_total`, and otherwise a gauge.
    fn add(&mut self, name: &'static str, help: &'static str, value: f64) {
        self.0.push(Metric { name, help, value });
    }

    /// The figure of that name.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.0.iter().find(|metric| metric.name == name).map(|metric| metric.value)
    }

    fn add_embedded(&mut self, store: &EmbeddedStore) {
        let store = store.stats();
        self.count(&[
            ("ledger_log_appends_total", "Records appended to the log.", store.log_appends),
            ("ledger_log_syncs_total", "Syncs of the log.", store.log_syncs),
            ("ledger_log_bytes", "The size of the log's files.", store.log_bytes),
            ("ledger_log_lag_bytes", "What of the log is not yet in the index.", store.lag_bytes),
            ("ledger_index_bytes", "The size of the index's files.", store.index_bytes),
            ("ledger_store_memory_bytes", "The store's memory, roughly.", store.memory_bytes),
            ("ledger_store_full", "1 while postings find no room on disk.", store.is_full.into()),
        ]);
    }

    fn count(&mut self, figures: &[(&'static str, &'static str, u64)]) {
        for &(name, help, value) in figures {
            self.add(name, help, value as f64);
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|Metric { name, help, value }| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}")
        })
    }
}

impl<St: Backend> Ledger<St> {
    /// The figures of the lanes, the writer, the views and the store.
    pub fn metrics(&self) -> Metrics {
        let lanes = self.0.lanes.stats();
        let writer = self.0.writer.fenced().stats();
        let views = self.0.writer.status();
        let mut metrics = Metrics::default();
        metrics.count(&[
            ("ledger_batches_total", "Batches sent to the writer.", lanes.batches),
            ("ledger_batched_postings_total", "Postings in those batches.", lanes.inputs),
            ("ledger_shed_postings_total", "Postings refused for lack of room.", lanes.refused),
            ("ledger_queued_postings", "Postings that wait for a batch.", lanes.queued as u64),
            ("ledger_batches_in_flight", "Batches being written.", lanes.in_flight as u64),
            ("ledger_commits_total", "Commits that the store confirmed.", writer.commits),
            ("ledger_entries_total", "Entries in those commits.", writer.entries),
            ("ledger_loads_total", "Reads on the way to a commit.", writer.loads),
            ("ledger_refused_commits_total", "Commits refused: a race or resend.", writer.refusals),
            ("ledger_retries_total", "Failed store calls that were repeated.", writer.retries),
            ("ledger_give_ups_total", "Batches that the store failed for good.", writer.give_ups),
            ("ledger_pending_accounts", "Accounts on which a view lags.", views.pending),
        ]);
        let oldest = views.oldest.unwrap_or_default().as_secs_f64();
        metrics.add("ledger_oldest_pending_seconds", "How long a view has lagged.", oldest);
        if let Some(store) = self.embedded() {
            metrics.add_embedded(store);
        }
        metrics
    }
}
