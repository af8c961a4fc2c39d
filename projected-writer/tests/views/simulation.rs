//! Three processes of the real code under seeded faults and crashes, judged by the history checker.

use std::cell::RefCell;
use std::time::Duration;

use fastrand::Rng;
use fenced_writer::faulty::FaultyStore;
use fenced_writer::store::StoreError;
use fenced_writer::{Entry, Error, Fence, Key, Lanes, Retention, Write};
use futures::future::{join, join_all};
use projected_writer::{ProjectedWriter, RecordView, View, Views};
use testkit::history::{self, History, Log, Look, Rule, Violation};
use testkit::seeds;
use tokio::time::{Instant, sleep};

use crate::harness::{Answered, SECOND, TOTALS, Total, Writer, add, fenced, rows, totals};
use crate::rigged::{ROWS, Rigged, Weakening};

const KEYS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Copy, PartialEq)]
enum Kinds {
    Record,
    Rows,
    Both,
}

/// What goes on beside the writes.
#[derive(Clone, Copy, PartialEq)]
enum Chore {
    Nothing,
    Deleting,
    Pruning,
    Rebuilding,
}

type Process = (Writer<FaultyStore<Rigged>>, Lanes<i64, Answered>);

struct World {
    store: Rigged,
    network: FaultyStore<Rigged>,
    kinds: Kinds,
    chore: Chore,
    processes: RefCell<Vec<Process>>,
    history: History<Total, i64, i64>,
    random: RefCell<Rng>,
    start: Instant,
}

impl World {
    fn draw(&self, below: usize) -> usize {
        self.random.borrow_mut().usize(..below)
    }

    async fn pause(&self, at_most_millis: usize) {
        sleep(Duration::from_millis(self.draw(at_most_millis) as u64)).await;
    }

    fn start_process(&self) -> Process {
        let mut views = Views::new();
        if self.store.is(Weakening::UnfencedProject) {
            views = views.record(Unfenced(totals(&self.network)));
        } else if self.kinds != Kinds::Rows {
            views = views.record(totals(&self.network));
        }
        if self.kinds != Kinds::Record {
            views = views.rows(rows(&self.network));
        }
        let fenced = fenced(&self.network, self.draw(usize::MAX) as u64, self.start);
        let mut builder = ProjectedWriter::builder(fenced, views).sweep_timeout(SECOND / 2);
        if self.store.is(Weakening::NoResume) {
            builder = builder.without_sweeper();
        }
        let writer = builder.patience(SECOND / 5).sweep_interval(SECOND / 2).build().unwrap();
        (writer.clone(), writer.into_lanes())
    }

    fn any_process(&self) -> Process {
        self.processes.borrow()[self.draw(3)].clone()
    }

    async fn client(&self, name: usize) {
        for number in 0..8 {
            let (key, id) = (KEYS[self.draw(KEYS.len())], format!("{name}-{number}"));
            let amount = 1 + self.draw(100) as i64;
            while !self.send(key, &id, amount).await || self.draw(8) == 0 {}
            self.look(key, self.history.look(key)).await;
            self.pause([2, 600][self.draw(2)]).await;
        }
    }

    async fn send(&self, key: &str, id: &str, amount: i64) -> bool {
        let call = self.history.begin(key, id, amount);
        let answer = self.any_process().1.submit(Write::new(key, id, amount)).await;
        call.end(match &answer {
            Ok(answer) => history::Answer::Receipt {
                position: answer.position,
                outcome: answer.outcome,
                replayed: answer.replayed,
                projected: answer.is_projected() || self.store.is(Weakening::EarlyAnswer),
            },
            Err(Error::Unknown(_)) => history::Answer::Unknown,
            Err(_) => history::Answer::NotApplied,
        });
        answer.is_ok()
    }

    async fn do_chores(&self) {
        for _ in 0..5 {
            self.pause(900).await;
            let (writer, key) = (self.any_process().0, KEYS[self.draw(KEYS.len())]);
            match self.chore {
                Chore::Nothing => {}
                Chore::Deleting => {
                    let deletion = self.history.begin_deletion(key);
                    if let Ok(answer) = writer.delete(key).await {
                        deletion.confirm(answer.is_projected());
                    }
                }
                Chore::Pruning => {
                    drop(writer.fenced().prune(Retention::by_count(1, SECOND).unwrap()).await);
                    // Now and then a process ends between the two halves of a pass.
                    if self.draw(3) > 0 {
                        drop(writer.trim(ROWS).await);
                    }
                }
                Chore::Rebuilding => {
                    drop(writer.rebuild([TOTALS, ROWS][self.draw(2)], |_| {}).await)
                }
            }
            self.look(key, self.history.look(key)).await;
            let (victim, successor) = (self.draw(3), self.start_process());
            let (_, lanes) = std::mem::replace(&mut self.processes.borrow_mut()[victim], successor);
            lanes.close();
        }
    }

    /// Shows the checker the key's views and log, and returns where that ends.
    async fn look(&self, key: &str, look: Look<Total, i64, i64>) -> Fence {
        if self.kinds != Kinds::Rows {
            let held = totals(&self.store).get(key).await.unwrap();
            look.record(TOTALS, held.map(|held| (held.fence.length, held.value)));
        }
        if self.kinds != Kinds::Record {
            let mut held = Vec::new();
            for row in rows(&self.store).page(key, 0, usize::MAX).await.unwrap() {
                let (position, (id, input, outcome)) = (row.position(), row.value);
                let writes = self.store.rig().row_writes[&(key.into(), position)];
                held.extend(vec![history::Entry::new(position, id, input, outcome); writes]);
            }
            look.rows(ROWS, held);
        }
        let reader = fenced(&self.store, 0, self.start);
        let snapshot = reader.snapshot(key).await.unwrap();
        let (log, state) = (snapshot.extent, snapshot.state);
        let page = reader.entries(key, log.floor.length, usize::MAX).await.unwrap();
        let fact = |e: Entry<i64, i64>| history::Entry::new(e.position, e.id, e.input, e.outcome);
        let entries = page.entries.into_iter().map(fact).collect();
        let (origin, first, length) = (log.origin, log.floor.length, log.fence.length);
        look.log(Log { origin, first, length, entries, state });
        log.fence
    }
}

/// Returns how many faults were met and where each log ended.
fn simulate(
    seed: u64,
    kinds: Kinds,
    chore: Chore,
    weakening: Option<Weakening>,
) -> Result<(u64, Vec<Fence>), Violation> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let store = Rigged::default();
        store.rig().weakening = weakening;
        let network = FaultyStore::new(store.clone(), seed);
        let (history, random) = (History::new(), Rng::with_seed(!seed).into());
        let (processes, start) = (RefCell::default(), Instant::now());
        let world = World { store, network, kinds, chore, processes, history, random, start };
        match chore {
            Chore::Nothing | Chore::Deleting => {}
            Chore::Pruning => {
                world.history.allow_retention();
                world.history.allow_trimming();
            }
            Chore::Rebuilding => world.history.allow_rebuilds(),
        }
        *world.processes.borrow_mut() = (0..3).map(|_| world.start_process()).collect();
        world.network.randomly((1 + world.draw(3)) as f64 / 15.0, Duration::from_millis(4));
        join(join_all((0..4).map(|name| world.client(name))), world.do_chores()).await;
        world.network.heal();
        if chore == Chore::Pruning {
            // As retention does after a trim that failed.
            world.any_process().0.trim(ROWS).await.unwrap();
        }
        sleep(60 * SECOND).await;

        let mut ends = Vec::new();
        for key in KEYS {
            ends.push(world.look(key, world.history.final_look(key)).await);
        }
        world.history.check_settled(add)?;
        Ok((world.network.faults(), ends))
    })
}

fn holds(kinds: Kinds, chore: Chore) {
    let mut faults = 0;
    seeds::for_each(20, |seed| faults += simulate(seed, kinds, chore, None).unwrap().0);
    assert!(faults > 0);
}

fn is_caught(kinds: Kinds, weakening: Weakening, rule: Rule) {
    let breaks = |seed| simulate(seed, kinds, Chore::Nothing, Some(weakening)).err();
    let found = seeds::find(300, |seed| breaks(seed).filter(|violation| violation.breaks(rule)));
    assert!(found.is_some() || seeds::is_replay(), "{weakening:?} never broke {rule:?}");
}

#[test]
fn each_kind_of_view_survives_faults_and_crashes() {
    holds(Kinds::Record, Chore::Nothing);
    holds(Kinds::Rows, Chore::Nothing);
}

#[test]
fn views_survive_deletion() {
    holds(Kinds::Both, Chore::Deleting);
}

#[test]
fn views_survive_retention() {
    holds(Kinds::Both, Chore::Pruning);
}

#[test]
fn views_survive_rebuilds() {
    holds(Kinds::Both, Chore::Rebuilding);
}

#[test]
fn one_seed_gives_one_run() {
    let run = || simulate(7, Kinds::Both, Chore::Rebuilding, None).unwrap();
    assert_eq!(run(), run());
}

#[test]
fn the_weakenings_of_a_whole_record_view_are_caught() {
    is_caught(Kinds::Record, Weakening::UnfencedProject, Rule::WrongView);
    is_caught(Kinds::Record, Weakening::EarlyAnswer, Rule::ProjectedButAbsent);
    is_caught(Kinds::Record, Weakening::NoResume, Rule::ViewBehind);
}

#[test]
fn the_weakenings_of_a_row_view_are_caught() {
    is_caught(Kinds::Rows, Weakening::UnconditionalRows, Rule::WrongView);
    is_caught(Kinds::Rows, Weakening::EarlyClear, Rule::ViewBehind);
    is_caught(Kinds::Rows, Weakening::UnfencedClear, Rule::ViewBehind);
    is_caught(Kinds::Rows, Weakening::NoResume, Rule::ViewBehind);
}

/// Folds entries onto whatever the view holds.
pub(crate) struct Unfenced<V>(pub(crate) V);

impl<V: View> View for Unfenced<V> {
    fn name(&self) -> &str {
        self.0.name()
    }

    async fn stamp(&self, fresh: u64) -> Result<u64, StoreError> {
        self.0.stamp(fresh).await
    }

    async fn clear_if(&self, stamp: u64) -> Result<(), StoreError> {
        self.0.clear_if(stamp).await
    }
}

impl<V: RecordView<i64, i64>> RecordView<i64, i64> for Unfenced<V> {
    async fn fence(&self, key: &Key) -> Result<Fence, StoreError> {
        self.0.fence(key).await
    }

    async fn apply(
        &self,
        key: &Key,
        _: Fence,
        entries: &[&Entry<i64, i64>],
    ) -> Result<(), StoreError> {
        self.0.apply(key, self.fence(key).await?, entries).await
    }

    async fn reset(&self, key: &Key, expected: Fence, to: Fence) -> Result<(), StoreError> {
        self.0.reset(key, expected, to).await
    }
}
