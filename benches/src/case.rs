//! A case: one workload, run by Ferry and by its peers.

use std::fmt;
use std::time::Duration;

/// One workload of a row.
#[derive(Debug)]
pub struct Case {
    /// The row, such as `batch/busy`.
    pub row: &'static str,
    /// What sets this case apart within the row.
    pub name: String,
    /// How long one run lasts.
    pub window: Duration,
    /// Ferry's way of doing the work.
    pub ours: Side,
    /// The other ways. A peer with several plausible settings appears once for each.
    pub peers: Vec<Side>,
    /// A program that must be installed for the case to run. `cargo bench` leaves such cases out.
    pub needs: Option<&'static str>,
}

impl Case {
    /// A case without peers yet.
    pub fn new(
        row: &'static str,
        name: impl Into<String>,
        window: Duration,
        ours: impl Fn(Duration) -> Figure + 'static,
    ) -> Self {
        let ours = Side::new("ferry", ours);
        Self { row, name: name.into(), window, ours, peers: Vec::new(), needs: None }
    }

    /// Adds peers.
    #[must_use]
    pub fn against(mut self, peers: impl IntoIterator<Item = Side>) -> Self {
        self.peers.extend(peers);
        self
    }

    /// Names a program that the case needs.
    #[must_use]
    pub fn needing(self, program: &'static str) -> Self {
        Self { needs: Some(program), ..self }
    }

    /// The row and the name, which a prefix on the command line selects by.
    pub fn path(&self) -> String {
        format!("{}/{}", self.row, self.name)
    }
}

/// One way of doing a case's work.
pub struct Side {
    /// The library, with its settings if it appears more than once.
    pub name: String,
    run: Box<dyn Fn(Duration) -> Figure>,
}

impl Side {
    /// `run` sets up afresh, works for about the given time, checks every answer and cleans up.
    pub fn new(name: impl Into<String>, run: impl Fn(Duration) -> Figure + 'static) -> Self {
        Self { name: name.into(), run: Box::new(run) }
    }

    /// Runs the work once.
    pub fn run(&self, window: Duration) -> Figure {
        (self.run)(window)
    }
}

impl fmt::Debug for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// What one run measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    /// Operations a second.
    Rate(f64),
    /// The 99th percentile of latency.
    P99(Duration),
}

impl Figure {
    /// The rate of `operations` done in `elapsed`.
    pub fn rate(operations: u64, elapsed: Duration) -> Self {
        Self::Rate(operations as f64 / elapsed.as_secs_f64())
    }

    /// Operations a second, or seconds.
    pub fn value(self) -> f64 {
        match self {
            Self::Rate(rate) => rate,
            Self::P99(latency) => latency.as_secs_f64(),
        }
    }

    /// A number that is higher for a better figure, and whose inverse is a time in seconds.
    pub fn speed(self) -> f64 {
        match self {
            Self::Rate(rate) => rate,
            Self::P99(latency) => latency.as_secs_f64().recip(),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match *self {
            Self::Rate(rate) if rate >= 1e6 => format!("{:.2} M/s", rate / 1e6),
            Self::Rate(rate) if rate >= 1e3 => format!("{:.1} k/s", rate / 1e3),
            Self::Rate(rate) => format!("{rate:.0} /s"),
            Self::P99(latency) => format!("p99 {:.2} ms", latency.as_secs_f64() * 1e3),
        })
    }
}
