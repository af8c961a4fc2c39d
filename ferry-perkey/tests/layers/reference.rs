//! The layers against a plain statement of the contract, step by step.
//!
//! The reference shares nothing with the engine: it has no workers, timers or lanes, and finds
//! everything by scanning one list.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep};

use crate::rig::*;

#[derive(Clone, Copy)]
struct Waiting {
    id: usize,
    key: usize,
    weight: usize,
    rank: u8,
    deadline: Duration,
    flushed: bool,
    direct: bool,
}

struct Reference {
    setup: Setup,
    now: Duration,
    open: bool,
    waiting: Vec<Waiting>,
    /// The keys that have a batch to send, in the order they came to have it.
    line: Vec<usize>,
    /// Each call in flight, and its key.
    running: Vec<(usize, usize)>,
    sent: Vec<(Vec<usize>, Duration)>,
    answers: Vec<String>,
}

impl Reference {
    /// How many inputs take up room, for one key or for all, and their weight.
    fn held(&self, key: Option<usize>) -> (usize, usize) {
        let held =
            self.waiting.iter().filter(|it| !it.direct && key.is_none_or(|key| it.key == key));
        held.fold((0, 0), |(count, weight), it| (count + 1, weight + it.weight))
    }

    fn is_busy(&self, key: usize) -> bool {
        self.setup.per_key && self.running.iter().any(|running| running.1 == key)
    }

    fn is_due(&self, key: usize) -> bool {
        let (Setup { batch, batch_weight, share, share_weight, .. }, held) =
            (self.setup, self.held(Some(key)));
        let urgent =
            |it: &Waiting| it.key == key && (it.direct || it.flushed || it.deadline <= self.now);
        let full = held.0 >= batch.min(share) || held.1 >= batch_weight.min(share_weight);
        !self.is_busy(key) && (full || self.waiting.iter().any(urgent))
    }

    /// What a key holds beyond its share does not count.
    fn is_room_full(&self) -> bool {
        let shares = (0..KEYS).map(|key| self.held(Some(key)));
        let (count, weight) = shares.fold((0, 0), |sum, held| match self.setup.wait {
            true => {
                (sum.0 + held.0.min(self.setup.share), sum.1 + held.1.min(self.setup.share_weight))
            }
            false => (sum.0 + held.0, sum.1 + held.1),
        });
        count >= self.setup.room || weight >= self.setup.room_weight
    }

    fn line_up(&mut self) {
        let keys = self.line.iter().copied().chain(self.waiting.iter().map(|it| it.key));
        let mut line = Vec::new();
        for key in keys {
            if self.is_due(key) && !line.contains(&key) {
                line.push(key);
            }
        }
        self.line = line;
    }

    fn submit(&mut self, &Input { id, key, weight, rank, .. }: &Input) {
        let setup = self.setup;
        let idle = !self.is_busy(key) && self.waiting.iter().all(|it| it.key != key);
        let slot = self.running.len() + self.line.len() < setup.in_flight;
        let direct = setup.direct && setup.delay.is_zero() && idle && slot;
        let fits = |held: (usize, usize), most, heaviest| {
            held.0 == 0 || (held.0 < most && held.1 + weight <= heaviest)
        };
        let in_share = fits(self.held(Some(key)), setup.share, setup.share_weight);
        let fits = in_share && fits(self.held(None), setup.room, setup.room_weight);
        let answer = if !self.open {
            "Closed"
        } else if direct || fits || setup.wait {
            let (deadline, rank) = (self.now + setup.delay, if setup.ranked { rank } else { 0 });
            self.waiting.push(Waiting { id, key, weight, rank, deadline, flushed: false, direct });
            "pending"
        } else {
            let in_the_way = |it: &Waiting| match in_share {
                true => !self.is_busy(it.key) && !self.is_due(it.key),
                false => it.key == key,
            };
            if let Some(oldest) = self.waiting.iter().position(in_the_way) {
                self.waiting[oldest].flushed = true;
            }
            "Full"
        };
        self.answers.push(answer.into());
    }

    fn dispatch(&mut self) {
        self.line_up();
        while self.running.len() < self.setup.in_flight {
            let oldest = self.waiting.iter().map(|it| it.key).find(|&key| !self.is_busy(key));
            let Some(key) = self.line.first().copied().or(oldest.filter(|_| self.is_room_full()))
            else {
                return;
            };
            let mut next: Vec<_> =
                self.waiting.iter().filter(|it| it.key == key).copied().collect();
            next.sort_by_key(|it| (!it.direct, it.rank));
            let fits = |&len: &usize| {
                let weight: usize = next[..len].iter().map(|it| it.weight).sum();
                !next[0].direct && len <= self.setup.batch && weight <= self.setup.batch_weight
            };
            let len = (1..=next.len()).rfind(fits).unwrap_or(1);
            let batch: Vec<_> = next[..len].iter().map(|it| it.id).collect();
            self.waiting.retain(|it| !batch.contains(&it.id));
            self.line.retain(|it| *it != key);
            self.running.push((self.sent.len(), key));
            self.sent.push((batch, self.now));
            self.line_up();
        }
    }

    fn end(&mut self, running: usize, answer: impl Fn(usize, &[usize]) -> String) {
        let batch = &self.sent[self.running.remove(running).0].0;
        batch.iter().for_each(|&id| self.answers[id] = answer(id, batch));
    }

    fn flush(&mut self) {
        self.waiting.iter_mut().for_each(|it| it.flushed = true);
    }

    fn close(&mut self) {
        self.open = false;
        self.waiting.drain(..).for_each(|it| self.answers[it.id] = "Closed".into());
        while !self.running.is_empty() {
            self.end(0, |_, _| "Interrupted".into());
        }
    }
}

const KEYS: usize = 4;

async fn compare(mut rng: Rng) {
    let setup = Setup::random(&mut rng);
    let ((layer, backend), start) = (setup.start(), Instant::now());
    let (waiting, line, running, sent, answers) = Default::default();
    let mut model =
        Reference { setup, now: Duration::ZERO, open: true, waiting, line, running, sent, answers };
    let mut replies: Vec<Option<Reply>> = Vec::new();

    for step in 0..60 {
        // A burst of callers' actions, which no task of the layer gets between.
        for _ in 0..rng.usize(..4) {
            match rng.usize(..200) {
                0 => {
                    layer.close();
                    model.close();
                }
                1 => {
                    drop(layer.drain());
                    model.open = false;
                    model.flush();
                }
                2..10 => {
                    layer.flush();
                    model.flush();
                }
                10..50 if !replies.is_empty() => {
                    let id = rng.usize(replies.len().saturating_sub(6)..replies.len());
                    replies[id] = None;
                    model.waiting.retain(|it| it.id != id || it.direct);
                }
                _ => {
                    let key =
                        if setup.per_key { rng.usize(..KEYS).min(rng.usize(..KEYS)) } else { 0 };
                    let input = Input {
                        key,
                        weight: rng.usize(..8),
                        rank: rng.u8(..3),
                        ..input(replies.len())
                    };
                    model.submit(&input);
                    replies.push(Some(layer.submit(input)));
                }
            }
            model.line_up();
        }
        model.dispatch();
        settle().await;
        if !model.running.is_empty() && rng.bool() {
            let (running, end) = (rng.usize(..model.running.len()), End::random(&mut rng));
            backend.end(model.running[running].0, end).await;
            model.end(running, |id, batch| end.heard(id, batch));
        } else {
            sleep(millis(1)).await;
            model.now += millis(1);
        }
        model.dispatch();

        let context = format!("step {step} of {setup:?}");
        let sent = backend
            .batches()
            .await
            .into_iter()
            .zip(backend.instants().into_iter().map(|at| at - start));
        assert_eq!(sent.collect::<Vec<_>>(), model.sent, "{context}");
        let stats = layer.stats();
        assert_eq!(
            (stats.queued, stats.in_flight),
            (model.held(None).0, model.running.len()),
            "{context}"
        );
        assert_eq!(
            layer.clone().is_ready(),
            !(setup.wait && model.open && model.is_room_full()),
            "{context}"
        );
        for (id, slot) in replies.iter_mut().enumerate() {
            let Some(answer) = slot.as_mut().map(heard) else { continue };
            assert_eq!(answer, model.answers[id], "input {id} at {context}");
            slot.take_if(|_| answer != "pending");
        }
    }
}

#[test]
fn batches_instants_and_answers_are_those_of_the_reference() {
    testkit::seeds::for_each(300, |seed| paused_runtime().block_on(compare(Rng::with_seed(seed))));
}
