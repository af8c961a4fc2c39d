//! Judges a trace against the contract. A breach starts with the number of its clause, as listed in
//! `docs/batching.md` and `docs/lanes.md`.

use std::collections::BTreeMap;

use crate::rig::{End, Setup};

#[derive(Debug)]
pub(super) struct Trace {
    pub(super) setup: Setup,
    /// If not, a batch may wait although a slot is free.
    pub(super) always_ready: bool,
    /// With the time in milliseconds.
    pub(super) events: Vec<(u64, Event)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Facts {
    pub(super) id: usize,
    pub(super) key: usize,
    pub(super) weight: usize,
    pub(super) rank: u8,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Event {
    /// With the refusal, if there was one.
    Called(Facts, Option<String>),
    Left {
        id: usize,
        freed: bool,
    },
    Sent(Vec<usize>),
    Ended(Vec<usize>, End),
    Answered(usize, String),
    Flushed,
    Draining,
    Drained,
    Closed,
}

#[derive(Clone, Copy)]
struct Waiting {
    facts: Facts,
    deadline: u64,
    /// It is no longer in the room, and is sent even if its caller leaves.
    direct: bool,
    /// A call was refused while it waited, so it may leave early.
    in_the_way: bool,
}

#[derive(Default)]
struct Judge {
    now: u64,
    waiting: Vec<Waiting>,
    /// The key and the inputs of each call in flight.
    running: Vec<(usize, Vec<usize>)>,
    /// What each caller is to hear, once that is decided.
    owed: BTreeMap<usize, String>,
    /// For each key that is ready, the keys that have been served since it became so.
    passed_by: BTreeMap<usize, Vec<usize>>,
    draining: bool,
    closed: bool,
}

type Verdict = Result<(), String>;

fn require(holds: bool, breach: &str) -> Verdict {
    if holds { Ok(()) } else { Err(breach.into()) }
}

pub(super) fn judge(trace: &Trace) -> Verdict {
    let mut judge = Judge::default();
    for (time, event) in &trace.events {
        if trace.always_ready && *time > judge.now {
            judge
                .nothing_overdue(&trace.setup, *time)
                .map_err(|breach| format!("{breach} before {time} ms"))?;
        }
        judge.now = *time;
        judge
            .event(&trace.setup, event)
            .map_err(|breach| format!("{breach} at {time} ms: {event:?}"))?;
    }
    Ok(())
}

impl Judge {
    fn event(&mut self, setup: &Setup, event: &Event) -> Verdict {
        match event {
            Event::Called(facts, refusal) => self.called(setup, *facts, refusal.as_deref())?,
            &Event::Left { id, freed } => {
                let withdrawn =
                    self.waiting.extract_if(.., |it| it.facts.id == id && !it.direct).count();
                require(freed || withdrawn == 0, "2: a withdrawn input was kept")?;
            }
            Event::Sent(batch) => self.sent(setup, batch)?,
            Event::Ended(batch, end) => {
                require(!self.closed, "6: a call ran on after close")?;
                self.running.retain(|running| running.1 != *batch);
                self.owed.extend(batch.iter().map(|&id| (id, end.heard(id, batch))));
            }
            Event::Answered(id, answer) => {
                require(self.owed.remove(id).as_ref() == Some(answer), "1: wrong answer")?
            }
            Event::Flushed | Event::Draining => {
                self.draining |= *event == Event::Draining;
                self.waiting.iter_mut().for_each(|it| it.deadline = 0);
            }
            Event::Drained => {
                require(self.waiting.is_empty() && self.running.is_empty(), "6: drained too soon")?
            }
            Event::Closed => {
                (self.draining, self.closed) = (true, true);
                self.owed.extend(self.waiting.drain(..).map(|it| (it.facts.id, "Closed".into())));
                self.owed.extend(
                    self.running.drain(..).flat_map(|it| it.1).map(|id| (id, "Interrupted".into())),
                );
            }
        }
        let ready = self.ready_keys(setup, self.now);
        self.passed_by.retain(|key, _| ready.contains(key));
        Ok(())
    }

    fn called(&mut self, setup: &Setup, facts: Facts, refusal: Option<&str>) -> Verdict {
        if self.draining {
            return require(refusal == Some("Closed"), "6: not refused as closed");
        }
        if let Some(refusal) = refusal {
            let full = self.is_full(setup, facts.key, facts.weight);
            self.waiting.iter_mut().for_each(|it| it.in_the_way = true);
            require(refusal == "Full", "1: wrong refusal")?;
            return require(full && !setup.wait, "3: refused with room");
        }
        let idle = !self.is_busy(setup, facts.key)
            && self.waiting.iter().all(|it| it.facts.key != facts.key);
        let slot = self.running.len() + self.ready_keys(setup, self.now).len() < setup.in_flight;
        let direct = setup.direct && setup.delay.is_zero() && idle && slot;
        let fits = direct || setup.wait || !self.is_full(setup, facts.key, facts.weight);
        self.waiting.push(Waiting {
            facts,
            deadline: self.now + setup.delay.as_millis() as u64,
            direct,
            in_the_way: false,
        });
        require(fits, "3: admitted without room")
    }

    fn sent(&mut self, setup: &Setup, batch: &[usize]) -> Verdict {
        let find = |id: &usize| self.waiting.iter().find(|it| it.facts.id == *id).copied();
        require(!self.closed, "6: sent after close")?;
        let inputs: Vec<_> =
            batch.iter().map(find).collect::<Option<_>>().ok_or("2: sent but not waiting")?;
        let (key, weight) =
            (inputs[0].facts.key, inputs.iter().map(|it| it.facts.weight).sum::<usize>());
        require(
            batch.len() == 1 || (batch.len() <= setup.batch && weight <= setup.batch_weight),
            "4: too big",
        )?;
        require(self.running.len() < setup.in_flight, "5: too many in flight")?;
        require(!self.is_busy(setup, key), "7: two calls for one key")?;
        require(
            batch.len() == 1 || inputs.iter().all(|it| !it.direct),
            "8: a direct call had company",
        )?;

        let mut next: Vec<_> = self.waiting.iter().filter(|it| it.facts.key == key).collect();
        next.sort_by_key(|it| (!it.direct, if setup.ranked { it.facts.rank } else { 0 }));
        require(next.iter().map(|it| &it.facts.id).take(batch.len()).eq(batch), "7: out of order")?;
        let ready = self.ready_keys(setup, self.now);
        let pressed = next.iter().any(|it| it.in_the_way) || self.is_full(setup, key, 1);
        require(ready.contains(&key) || pressed, "4: early")?;
        // With a delay, a timer and a call's end fall in one millisecond in either order.
        for other in ready.into_iter().filter(|other| *other != key && setup.delay.is_zero()) {
            let passed_by = self.passed_by.entry(other).or_default();
            require(!passed_by.contains(&key), "7: a key had two turns to another's none")?;
            passed_by.push(key);
        }
        self.waiting.retain(|it| !batch.contains(&it.facts.id));
        self.running.push((key, batch.to_vec()));
        Ok(())
    }

    /// Time is about to move on to `next`.
    fn nothing_overdue(&self, setup: &Setup, next: u64) -> Verdict {
        require(
            self.running.len() >= setup.in_flight || self.ready_keys(setup, next - 1).is_empty(),
            "4: late",
        )
    }

    fn is_busy(&self, setup: &Setup, key: usize) -> bool {
        setup.per_key && self.running.iter().any(|running| running.0 == key)
    }

    fn held(&self, key: Option<usize>) -> (usize, usize) {
        let held = self
            .waiting
            .iter()
            .filter(|it| !it.direct && key.is_none_or(|key| it.facts.key == key));
        held.fold((0, 0), |(count, weight), it| (count + 1, weight + it.facts.weight))
    }

    /// Whether an input of this key and weight finds no room.
    fn is_full(&self, setup: &Setup, key: usize, weight: usize) -> bool {
        [
            (self.held(None), setup.room, setup.room_weight),
            (self.held(Some(key)), setup.share, setup.share_weight),
        ]
        .iter()
        .any(|&(held, most, heaviest)| held.0 > 0 && (held.0 >= most || held.1 + weight > heaviest))
    }

    /// The keys whose next batch is full or has met its deadline, and that have no call in flight.
    fn ready_keys(&self, setup: &Setup, now: u64) -> Vec<usize> {
        let ready = |it: &&Waiting| {
            let held = self.held(Some(it.facts.key));
            let full = held.0 >= setup.batch || held.1 >= setup.batch_weight;
            (full || it.deadline <= now) && !self.is_busy(setup, it.facts.key)
        };
        let mut keys: Vec<_> = self.waiting.iter().filter(ready).map(|it| it.facts.key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}
