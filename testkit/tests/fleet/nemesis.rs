//! Draws faults from the seed, and heals each after a while.

use std::time::Duration;

use fastrand::Rng;
use fenced_writer::embedded::sim::Crash;

use crate::fleet::{Failure, Fleet, LATENCY, SLOW_LATENCY};
use crate::world::{CLIENTS, NODES, STORE, SWEEPER};

type Host = &'static str;

/// A fault in force.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Partition(Host, Host),
    OneWay(Host, Host),
    Hold(Host, Host),
    Slow(Host, Host),
    Throttling,
    RefusedProjections,
    RefusedRows,
    DiskErrors(Host),
    Down(Host),
}

impl Fault {
    /// turmoil keeps one state for each link, so a link takes one fault at a time.
    fn link(self) -> Option<(Host, Host)> {
        match self {
            Self::Partition(a, b) | Self::OneWay(a, b) | Self::Hold(a, b) | Self::Slow(a, b) => {
                Some((a.min(b), a.max(b)))
            }
            _ => None,
        }
    }
}

pub(crate) struct Nemesis<'a> {
    fleet: &'a mut Fleet,
    rng: Rng,
    /// Each with the time at which it heals.
    faults: Vec<(Fault, Duration)>,
}

impl<'a> Nemesis<'a> {
    /// Torments `fleet` for `duration`, and leaves it healed.
    pub(crate) fn run(fleet: &'a mut Fleet, duration: Duration) -> Result<(), Failure> {
        let end = fleet.sim.elapsed() + duration;
        let mut nemesis = Self { rng: fleet.world.rng(), fleet, faults: Vec::new() };
        // Calm seeds get much work done, and stormy ones pile faults on each other.
        let steps_between_faults = nemesis.rng.u32(8..40);
        while nemesis.fleet.sim.elapsed() < end {
            if nemesis.rng.u32(..steps_between_faults) == 0 {
                nemesis.strike();
            }
            nemesis.fleet.step()?;
            nemesis.bury_the_dying();
            nemesis.heal_until(nemesis.fleet.sim.elapsed());
        }
        nemesis.heal_until(Duration::MAX);
        nemesis.fleet.world.switches.lock().doomed = None;
        Ok(())
    }

    fn strike(&mut self) {
        let world = self.fleet.world.clone();
        let node = NODES[self.rng.usize(..NODES.len())];
        let storage = [STORE, world.setup.views_at][self.rng.usize(..2)];
        let links = [(node, storage), (node, storage), (node, CLIENTS), (SWEEPER, storage)];
        let (a, b) = links[self.rng.usize(..links.len())];
        let (a, b) = if self.rng.bool() { (a, b) } else { (b, a) };
        match self.rng.u8(..17) {
            0 => self.begin("partition", Fault::Partition(a, b)),
            1 | 2 => self.begin("one-way partition", Fault::OneWay(a, b)),
            3..6 => self.begin("held link", Fault::Hold(a, b)),
            6 | 7 => self.begin("slow link", Fault::Slow(a, b)),
            8 => self.begin("throttling", Fault::Throttling),
            9 => self.begin("refusing projections", Fault::RefusedProjections),
            10 => self.begin("refusing rows", Fault::RefusedRows),
            11 => self.crash("node crash", node, Crash::Kill),
            12 => self.crash("sweeper crash", SWEEPER, Crash::Kill),
            13 => self.crash("storage crash", storage, Crash::Kill),
            14 => self.crash("power loss", storage, Crash::PowerLoss),
            15 => self.begin("disk errors", Fault::DiskErrors(storage)),
            _ => world.switches.lock().doomed = Some(node),
        }
    }

    fn bury_the_dying(&mut self) {
        let dying = self.fleet.world.switches.lock().dying.clone();
        for host in dying {
            self.crash("node crash", host, Crash::Kill);
        }
    }

    fn crash(&mut self, name: &'static str, host: Host, crash: Crash) {
        self.fleet.crash(host, crash);
        self.begin(name, Fault::Down(host));
    }

    fn begin(&mut self, name: &'static str, fault: Fault) {
        let clashes = |other: Fault| {
            other == fault || other.link().is_some_and(|it| Some(it) == fault.link())
        };
        if self.faults.iter().any(|(other, _)| clashes(*other)) {
            return;
        }
        let Fleet { sim, world, hardware, .. } = &mut *self.fleet;
        world.count(name);
        let longest = if let Fault::Down(_) | Fault::DiskErrors(_) = fault { 400 } else { 1200 };
        self.faults.push((fault, sim.elapsed() + Duration::from_millis(self.rng.u64(0..longest))));
        let mut switches = world.switches.lock();
        match fault {
            Fault::Partition(a, b) => sim.partition(a, b),
            Fault::OneWay(from, to) => sim.partition_oneway(from, to),
            Fault::Hold(a, b) => sim.hold(a, b),
            Fault::Slow(a, b) => sim.set_link_max_message_latency(a, b, SLOW_LATENCY),
            Fault::Throttling => switches.throttling = self.rng.f64(),
            Fault::RefusedProjections => switches.refused_projections = 2.0 * self.rng.f64(),
            Fault::RefusedRows => switches.refused_rows = self.rng.f64(),
            Fault::DiskErrors(host) => {
                switches.failing.insert(host);
                hardware[host].fail_randomly(0.1);
            }
            Fault::Down(_) => {}
        }
    }

    fn heal_until(&mut self, now: Duration) {
        for (fault, _) in self.faults.extract_if(.., |(_, heals_at)| *heals_at <= now) {
            let Fleet { sim, world, hardware, .. } = &mut *self.fleet;
            match fault {
                Fault::Partition(a, b) | Fault::OneWay(a, b) => sim.repair(a, b),
                Fault::Hold(a, b) => sim.release(a, b),
                Fault::Slow(a, b) => sim.set_link_max_message_latency(a, b, LATENCY),
                Fault::Throttling => world.switches.lock().throttling = 0.0,
                Fault::RefusedProjections => world.switches.lock().refused_projections = 0.0,
                Fault::RefusedRows => world.switches.lock().refused_rows = 0.0,
                // A store that met an error has stopped, as it should, until it is opened again.
                Fault::DiskErrors(host) => {
                    world.switches.lock().failing.remove(host);
                    hardware[host].fail_randomly(0.0);
                    self.fleet.restart(host);
                }
                Fault::Down(host) => self.fleet.restart(host),
            }
        }
    }
}
