//! What a load measured.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;

use super::Booked;

pub(crate) struct Tally {
    /// One latency in microseconds for each write, from its first try to its final answer.
    latencies: Histogram<u64>,
    refused: u64,
    pub(super) resends: u64,
    pub(super) failures: u64,
    elapsed: Duration,
}

impl Default for Tally {
    fn default() -> Self {
        let latencies = Histogram::new(2).expect("two significant digits are allowed");
        Self { latencies, refused: 0, resends: 0, failures: 0, elapsed: Duration::ZERO }
    }
}

impl Tally {
    pub(crate) fn writes(&self) -> u64 {
        self.latencies.len()
    }

    pub(super) fn count_write(&mut self, booked: Booked, latency: Duration) {
        self.latencies += latency.as_micros() as u64;
        self.refused += u64::from(!booked.accepted);
    }

    pub(super) fn sum(parts: Vec<Self>, elapsed: Duration) -> Self {
        let mut total = Self { elapsed, ..Self::default() };
        for part in parts {
            total.latencies += part.latencies;
            total.refused += part.refused;
            total.resends += part.resends;
            total.failures += part.failures;
        }
        total
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (writes, seconds) = (self.writes(), self.elapsed.as_secs_f64());
        let [p50, p90, p99, max] =
            [0.5, 0.9, 0.99, 1.0].map(|at| self.latencies.value_at_quantile(at) as f64 / 1e3);
        writeln!(
            f,
            "writes           {writes} in {seconds:.1} s, {} of them refused",
            self.refused
        )?;
        writeln!(f, "writes a second  {:.0}", writes as f64 / seconds)?;
        writeln!(
            f,
            "latency          p50 {p50:.2} ms, p90 {p90:.2} ms, p99 {p99:.2} ms, max {max:.2} ms"
        )?;
        writeln!(f, "resends          {}, each with its first answer", self.resends)?;
        write!(f, "failed tries     {}", self.failures)
    }
}
