//! Wrappers that make a store misbehave, for tests.
//!
//! A [`FaultyStore`] fails in the ways that a real store and its network may, which a writer must
//! survive. A [`FlawedStore`] breaks the contract, to show that a test can notice.

mod flawed;
mod forward;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

pub use self::flawed::{Flaw, FlawedStore};
use crate::store::StoreError;

/// Wraps a store, delaying and failing its calls by script or by a seeded draw. Clones share the
/// script and the counts.
#[derive(Clone, Debug)]
pub struct FaultyStore<St> {
    inner: St,
    weather: Arc<Mutex<Weather>>,
}

/// The kinds of call, as far as faults tell them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Call {
    /// `Store::load`.
    Load,
    /// `Store::commit`.
    Commit,
    /// `Store::exclusive`.
    Exclusive,
    /// One row of a `Tables::put`.
    Put,
    /// Any other read.
    Read,
    /// Any other write.
    Write,
}

/// What happens to one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fault {
    /// Nothing: a gap in a script.
    None,
    /// It is turned away with [`StoreError::Later`].
    Throttled,
    /// It is turned away with [`StoreError::Permanent`]. Never drawn at random.
    Broken,
    /// It never arrives, and the caller hears [`StoreError::Unknown`].
    RequestLost,
    /// It takes effect, and the caller hears [`StoreError::Unknown`].
    AnswerLost,
    /// The caller hears [`StoreError::Unknown`] now, and the call arrives after this time.
    Late(Duration),
    /// It arrives twice, and the caller hears the second answer.
    Echoed,
    /// It takes effect, and the caller never hears.
    Hangs,
}

#[derive(Debug)]
struct Weather {
    random: fastrand::Rng,
    chance: f64,
    max_delay: Duration,
    script: BTreeMap<Call, VecDeque<Fault>>,
    calls: BTreeMap<Call, u64>,
    faults: u64,
}

impl<St> FaultyStore<St> {
    /// Wraps `inner`, with no faults yet.
    pub fn new(inner: St, seed: u64) -> Self {
        let weather = Weather {
            random: fastrand::Rng::with_seed(seed),
            chance: 0.0,
            max_delay: Duration::ZERO,
            script: BTreeMap::new(),
            calls: BTreeMap::new(),
            faults: 0,
        };
        Self { inner, weather: Arc::new(Mutex::new(weather)) }
    }

    /// The store beneath.
    pub fn inner(&self) -> &St {
        &self.inner
    }

    /// Gives the next calls of that kind these faults, one each.
    pub fn script(&self, call: Call, faults: impl IntoIterator<Item = Fault>) {
        self.weather.lock().script.entry(call).or_default().extend(faults);
    }

    /// Gives each unscripted call a random fault with this chance, and delays it on its way in and
    /// out by up to `max_delay`.
    pub fn randomly(&self, chance: f64, max_delay: Duration) {
        let mut weather = self.weather.lock();
        (weather.chance, weather.max_delay) = (chance, max_delay);
    }

    /// Ends all faults, scripted and random. Late calls still arrive.
    pub fn heal(&self) {
        let mut weather = self.weather.lock();
        weather.chance = 0.0;
        weather.script.clear();
    }

    /// How many calls of that kind were made.
    pub fn calls(&self, call: Call) -> u64 {
        self.weather.lock().calls.get(&call).copied().unwrap_or(0)
    }

    /// How many calls met a fault.
    pub fn faults(&self) -> u64 {
        self.weather.lock().faults
    }
}

impl<St: Clone + Send + Sync + 'static> FaultyStore<St> {
    async fn pass<T, F>(&self, call: Call, send: impl Fn(St) -> F) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        let (fault, delays) = self.weather.lock().draw(call);
        let send = || send(self.inner.clone());
        let lost = || Err(StoreError::unknown("an injected fault"));
        delay(delays[0]).await;
        let answer = match fault {
            Fault::None => send().await,
            Fault::Throttled => Err(StoreError::later("an injected fault")),
            Fault::Broken => Err(StoreError::permanent("an injected fault")),
            Fault::RequestLost => lost(),
            Fault::AnswerLost => {
                let _ = send().await;
                lost()
            }
            Fault::Late(by) => {
                let arrival = send();
                tokio::spawn(async move {
                    sleep(by).await;
                    let _ = arrival.await;
                });
                lost()
            }
            Fault::Echoed => {
                let _ = send().await;
                send().await
            }
            Fault::Hangs => {
                let _ = send().await;
                std::future::pending().await
            }
        };
        delay(delays[1]).await;
        answer
    }
}

impl Weather {
    fn draw(&mut self, call: Call) -> (Fault, [Duration; 2]) {
        *self.calls.entry(call).or_default() += 1;
        let delays = [(); 2].map(|()| self.max_delay.mul_f64(self.random.f64()));
        let scripted = self.script.get_mut(&call).and_then(VecDeque::pop_front);
        let fault = scripted.unwrap_or_else(|| self.random_fault());
        self.faults += u64::from(fault != Fault::None);
        (fault, delays)
    }

    fn random_fault(&mut self) -> Fault {
        if self.random.f64() >= self.chance {
            return Fault::None;
        }
        match self.random.u8(..11) {
            0 | 1 => Fault::Throttled,
            2 | 3 => Fault::RequestLost,
            4 | 5 => Fault::AnswerLost,
            6 | 7 => Fault::Late(self.max_delay.mul_f64(20.0 * self.random.f64())),
            8 | 9 => Fault::Echoed,
            _ => Fault::Hangs,
        }
    }
}

async fn delay(time: Duration) {
    if !time.is_zero() {
        sleep(time).await;
    }
}
