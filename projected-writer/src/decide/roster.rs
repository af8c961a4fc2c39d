//! The store's list of views, and what it lets one process do.

use std::collections::BTreeMap;
use std::sync::Arc;

use fenced_writer::store::{Bytes, Registry, StoreError};
use fenced_writer::{Fence, codec};
use serde::{Deserialize, Serialize};

/// The first byte of an encoded roster. The rest is its map of views, in the writer's codec.
const FORMAT: u8 = 1;

/// The decoded [`Registry`]. Every change to it makes every key pending.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Roster {
    generation: u64,
    views: BTreeMap<String, Listing>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Listing {
    /// The generation at which the view was last found new or emptied.
    epoch: u64,
    /// What the view's stamp was then, if it answered.
    stamp: Option<u64>,
    /// A rebuild has been asked for, and the view is not yet known to have been cleared.
    emptying: bool,
    /// Once that rebuild can no longer be refused, the stamp that its clear depends on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    condemned: Option<u64>,
}

impl Roster {
    pub(crate) fn decode(registry: &Registry) -> Result<Self, StoreError> {
        let views = match registry.views.split_first() {
            None => BTreeMap::new(),
            Some((&FORMAT, views)) => codec::decode(views).map_err(StoreError::permanent)?,
            Some((format, _)) => {
                let cause = format!("the list of views has format {format}, newer than {FORMAT}");
                return Err(StoreError::permanent(cause));
            }
        };
        Ok(Self { generation: registry.generation, views })
    }

    pub(crate) fn encode(&self) -> Result<Registry, StoreError> {
        let mut views = Bytes::new();
        if !self.views.is_empty() {
            let encoded = codec::encode(&self.views).map_err(StoreError::permanent)?;
            views = [&[FORMAT], &encoded[..]].concat().into();
        }
        Ok(Registry { generation: self.generation, views })
    }

    /// The roster to store after `change`, or `None` if that changes nothing.
    pub(crate) fn amended(&self, change: impl FnOnce(&mut Self)) -> Option<Self> {
        let mut next = Self { generation: self.generation + 1, views: self.views.clone() };
        change(&mut next);
        (next.views != self.views).then_some(next)
    }

    /// Lists a view that is new, or starts a new epoch if its `stamp` says that it was emptied.
    pub(crate) fn admit(&mut self, name: &str, stamp: Option<u64>) {
        let emptied = |listed: &Listing| stamp.is_some() && stamp != listed.stamp;
        if self.views.get(name).is_none_or(|listed| !listed.emptying && emptied(listed)) {
            self.emptied(name, stamp);
        }
    }

    /// Starts a new epoch: markers set before a `clear` are void.
    fn emptied(&mut self, name: &str, stamp: Option<u64>) {
        let listing = Listing { epoch: self.generation, stamp, emptying: false, condemned: None };
        self.views.insert(name.into(), listing);
    }

    pub(crate) fn set_emptying(&mut self, name: &str, emptying: bool) {
        if let Some(listed) = self.views.get_mut(name) {
            listed.emptying = emptying;
        }
    }

    /// Lets any process clear a view that is emptying, for as long as it has `stamp`.
    pub(crate) fn condemn(&mut self, name: &str, stamp: u64) {
        if let Some(listed) = self.views.get_mut(name).filter(|listed| listed.emptying) {
            listed.condemned.get_or_insert(stamp);
        }
    }

    pub(crate) fn condemned(&self, name: &str) -> Option<u64> {
        self.views.get(name)?.condemned
    }

    /// Ends the emptying that condemned the stamp `old`, which has given way to `new`.
    pub(crate) fn cleared(&mut self, name: &str, old: u64, new: u64) {
        if self.condemned(name) == Some(old) {
            self.emptied(name, Some(new));
        }
    }

    pub(crate) fn is_emptying(&self, name: &str) -> bool {
        self.views.get(name).is_some_and(|listed| listed.emptying)
    }

    pub(crate) fn retire(&mut self, name: &str) {
        self.views.remove(name);
    }

    /// The terms for a process that has the views `own`.
    pub(crate) fn terms(&self, own: &[Arc<str>]) -> Terms {
        let is_own = |name: &String| own.iter().any(|own| **own == **name);
        let missing: Vec<_> = self.views.keys().filter(|name| !is_own(name)).cloned().collect();
        let listing = |name: &Arc<str>| self.views.get(&**name);
        let is_ready = |name| listing(name).is_some_and(|listed| !listed.emptying);
        Terms {
            generation: self.generation,
            epochs: own.iter().map(|name| listing(name).map_or(0, |listed| listed.epoch)).collect(),
            settles: missing.is_empty() && own.iter().all(is_ready),
            missing,
        }
    }
}

/// What one generation of the roster means for one process. A catch-up takes its terms before it
/// asks any view, so that what it confirms is void if a view is emptied meanwhile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Terms {
    pub(crate) generation: u64,
    /// The epoch of each of the process's views.
    pub(crate) epochs: Vec<u64>,
    /// The listed views that the process lacks.
    pub(crate) missing: Vec<String>,
    /// Whether what its views confirm may advance a marker.
    pub(crate) settles: bool,
}

/// How far a key's marker may advance, given the prefix that each view has confirmed.
pub(crate) fn shared_prefix(prefixes: impl Iterator<Item = Option<Fence>>) -> Option<Fence> {
    // `None` is the least of all, so one silent view holds the marker back.
    prefixes.min().flatten().filter(|fence| fence.length > 0)
}
