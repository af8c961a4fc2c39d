//! What the test and all hosts share: the set-up, the history and the switches for faults.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use fenced_writer::Key;
use parking_lot::Mutex;
use testkit::history::History;
use tokio::sync::Notify;

use crate::account::{Account, Outcome};
use crate::pruning::{Ages, Pruning};
use crate::wire::Parcels;

pub(crate) const CLIENTS: &str = "clients";
pub(crate) const NODES: [&str; 3] = ["node-a", "node-b", "node-c"];
pub(crate) const STORE: &str = "store";
pub(crate) const VIEWS: &str = "views";
pub(crate) const SWEEPER: &str = "sweeper";

/// The shape of one fleet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) views: ViewKinds,
    /// The store host, or the view host.
    pub(crate) views_at: &'static str,
    /// Whether each node sweeps and trims too, beside the sweeper host.
    pub(crate) nodes_sweep: bool,
    pub(crate) pruning: Option<Pruning>,
    pub(crate) deletions: bool,
    pub(crate) weakening: Option<Weakening>,
}

impl Setup {
    pub(crate) const PLAIN: Self = Self {
        views: ViewKinds::Both,
        views_at: VIEWS,
        nodes_sweep: false,
        pruning: None,
        deletions: false,
        weakening: None,
    };

    pub(crate) fn draw(seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        Self {
            views: [ViewKinds::Record, ViewKinds::Rows, ViewKinds::Both][rng.usize(..3)],
            views_at: [STORE, VIEWS, VIEWS][rng.usize(..3)],
            nodes_sweep: rng.bool(),
            pruning: (rng.u8(..3) == 0).then(|| Pruning::draw(&mut rng)),
            deletions: rng.u8(..3) == 0,
            weakening: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ViewKinds {
    Record,
    Rows,
    Both,
}

/// One mechanism taken away, outside the shipped code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weakening {
    /// The store takes a commit whatever fence it names.
    Unfenced,
    /// The store neither refuses nor finds a known id.
    NoDedup,
    /// The view's tables take a put whatever row it expects.
    UnfencedProjection,
    /// The view's tables take any put onto a deleted key's record.
    ForgottenDeletion,
    /// Nobody sweeps.
    NoSweeper,
    /// A put is reported as done once it is sent.
    EarlyAnswer,
    /// The disk reports syncs that it did not do.
    SkippedSync,
    /// The store prunes entries that a view may lack.
    PruneIgnoresMarker,
    /// The store prunes entries however young.
    PruneIgnoresAge,
}

/// How often each fault and each situation arose.
pub(crate) type Counts = BTreeMap<&'static str, u64>;

pub(crate) struct World {
    pub(crate) setup: Setup,
    pub(crate) history: History<Account, i64, Outcome>,
    pub(crate) ages: Mutex<Ages>,
    pub(crate) parcels: Parcels,
    pub(crate) switches: Mutex<Switches>,
    pub(crate) counts: Mutex<Counts>,
    /// Every key that a client has used.
    pub(crate) keys: Mutex<BTreeSet<Key>>,
    /// The keys whose views are to be looked at next, and the call to do so.
    pub(crate) to_look_at: (Mutex<BTreeSet<Key>>, Notify),
    /// Cloned for as long as a node works on a call.
    pub(crate) node_at_work: Arc<()>,
    rng: Mutex<Rng>,
}

#[derive(Debug, Default)]
pub(crate) struct Switches {
    /// The chance that a store or view host turns a call away.
    pub(crate) throttling: f64,
    /// The chance that a put is turned away whole.
    pub(crate) refused_projections: f64,
    /// The chance for each row of a put.
    pub(crate) refused_rows: f64,
    /// A node that is to die once it has a commit confirmed, before it projects anything more.
    pub(crate) doomed: Option<&'static str>,
    /// Hosts whose disk and index give errors.
    pub(crate) failing: BTreeSet<&'static str>,
    /// Hosts that have come to a halt, and wait to be crashed.
    pub(crate) dying: BTreeSet<&'static str>,
}

impl World {
    pub(crate) fn new(seed: u64, setup: Setup) -> Arc<Self> {
        let history = History::new();
        if let Some(pruning) = setup.pruning {
            history.allow_retention();
            if pruning.trims {
                history.allow_trimming();
            }
        }
        Arc::new(Self {
            setup,
            history,
            ages: Mutex::default(),
            parcels: Parcels::default(),
            switches: Mutex::default(),
            counts: Mutex::default(),
            keys: Mutex::default(),
            to_look_at: Default::default(),
            node_at_work: Arc::default(),
            rng: Mutex::new(Rng::with_seed(seed)),
        })
    }

    pub(crate) fn rng(&self) -> Rng {
        self.rng.lock().fork()
    }

    pub(crate) fn is_weakened(&self, weakening: Weakening) -> bool {
        self.setup.weakening == Some(weakening)
    }

    pub(crate) fn count(&self, what: &'static str) {
        *self.counts.lock().entry(what).or_default() += 1;
    }

    pub(crate) fn counted(&self, what: &str) -> u64 {
        self.counts.lock().get(what).copied().unwrap_or(0)
    }

    /// Draws whether a fault strikes, at the chance that its switch is set to, and counts it.
    pub(crate) fn strikes(&self, what: &'static str, switch: fn(&Switches) -> f64) -> bool {
        let struck = self.rng.lock().f64() < switch(&self.switches.lock());
        if struck {
            self.count(what);
        }
        struck
    }

    pub(crate) fn ask_for_a_look(&self, key: &Key) {
        self.to_look_at.0.lock().insert(key.clone());
        self.to_look_at.1.notify_one();
    }
}
