//! Clients: they have deadlines, pick nodes at random, and resend with the same id.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use fenced_writer::{Key, Write};
use testkit::history::Answer;
use tokio::time::{Instant, sleep, timeout};

use super::node::Node;
use crate::account::Outcome;
use crate::wire::Line;
use crate::world::{NODES, World};

pub(crate) struct Client {
    world: Arc<World>,
    rng: Rng,
    nodes: [Line<Node>; NODES.len()],
    deadline: Duration,
}

impl Client {
    pub(crate) fn new(world: &Arc<World>, deadline: Duration) -> Self {
        let nodes = NODES.map(|node| Line::to(node, world));
        Self { world: world.clone(), rng: world.rng(), nodes, deadline }
    }

    /// Sends `write` once, to the node of that number.
    pub(crate) async fn send(&self, node: usize, write: Write<i64>) -> Answer<Outcome> {
        let key = write.key.clone();
        self.world.keys.lock().insert(key.clone());
        let call = self.world.history.begin(&key, &write.id, write.input);
        let answer = self.nodes[node].call(None, async |node| node.write(write).await);
        let answer = timeout(self.deadline, answer).await.ok().and_then(Result::ok);
        let answer = answer.unwrap_or(Answer::Unknown);
        call.end(answer.clone());
        if let Answer::Receipt { projected: true, .. } = answer {
            self.world.ask_for_a_look(&key);
        }
        answer
    }

    /// Starts new writes for `duration`, and returns once each has its answer.
    pub(crate) async fn work(mut self, name: usize, duration: Duration) {
        let end = Instant::now() + duration;
        let mut answered: Vec<Write<i64>> = Vec::new();
        while Instant::now() < end {
            let id = format!("{name}-{}", answered.len());
            let earlier = self.rng.choice(&answered).cloned();
            let write = match (self.rng.u8(..20), earlier) {
                (0..2, Some(earlier)) => earlier,
                (2, Some(earlier)) => Write { input: earlier.input + 1, ..earlier },
                (3..5, Some(earlier)) if self.world.setup.deletions => {
                    let node = self.rng.usize(..NODES.len());
                    self.delete(node, earlier.key).await;
                    continue;
                }
                // A key that no later write will heal.
                (5, _) => Write::new(&id, &id, 1),
                (6..10, _) => Write::new(["b", "c"][self.rng.usize(..2)], id, self.rng.i64(-9..10)),
                _ => Write::new("a", id, self.rng.i64(-9..10)),
            };
            self.insist(&write).await;
            answered.push(write);
            sleep(Duration::from_millis(self.rng.u64(0..100))).await;
        }
    }

    async fn insist(&mut self, write: &Write<i64>) {
        loop {
            let node = self.rng.usize(..NODES.len());
            match self.send(node, write.clone()).await {
                Answer::Receipt { .. } | Answer::Mismatch => return,
                Answer::NotApplied | Answer::Unknown => self.world.count("resend"),
            }
            sleep(Duration::from_millis(self.rng.u64(10..50))).await;
        }
    }

    /// Asks the node of that number, once.
    pub(crate) async fn delete(&self, node: usize, key: Key) {
        let deletion = self.world.history.begin_deletion(&key);
        let sent = key.clone();
        let confirmed = self.nodes[node].call(None, async |node| node.delete(sent).await);
        if let Ok(Ok(Some(projected))) = timeout(self.deadline, confirmed).await {
            deletion.confirm(projected);
            self.world.ask_for_a_look(&key);
        }
    }
}
