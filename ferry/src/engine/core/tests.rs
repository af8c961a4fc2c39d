//! The core's hints and its use of memory, which no caller's answer shows.

use super::*;

const NO_LIMIT: Load = Load { count: usize::MAX, weight: u128::MAX };
const PLAIN: Limits = Limits {
    batch: count(2),
    room: NO_LIMIT,
    share: NO_LIMIT,
    delay: 0,
    in_flight: 9,
    wait_when_full: false,
    one_call_per_lane: false,
    direct_calls: false,
};
const LANES: Limits = Limits { one_call_per_lane: true, ..PLAIN };

const fn count(count: usize) -> Load {
    Load { count, ..NO_LIMIT }
}

/// Keys are opened in rising order, so that each is its lane's number.
#[derive(Default)]
struct Numbered(Vec<Option<usize>>);

impl Table for Numbered {
    type Key = usize;

    fn find(&self, key: &usize) -> Option<LaneId> {
        *self.0.get(*key)?
    }

    fn insert(&mut self, key: usize, lane: LaneId) {
        assert_eq!(key, lane);
        self.0.resize(self.0.len().max(key + 1), None);
        self.0[key] = Some(key);
    }

    fn key(&self, lane: LaneId) -> &usize {
        self.0[lane].as_ref().unwrap()
    }

    fn remove(&mut self, lane: LaneId) -> usize {
        self.0[lane].take().unwrap()
    }
}

type Subject = Core<Numbered, u8, ()>;

fn holding(limits: Limits, keys: impl IntoIterator<Item = usize>) -> (Subject, Vec<Place>) {
    let mut core = Subject::new(limits);
    let places = keys.into_iter().map(|key| core.admit(key, 1, Some(0), |_| ()).unwrap()).collect();
    (core, places)
}

fn send(core: &mut Subject) -> Option<LaneId> {
    core.summon();
    core.take(drop)
}

#[test]
fn a_worker_is_wanted_for_each_due_lane_or_full_batch_and_no_more() {
    for (limits, keys, wanted) in
        [(PLAIN, &[0; 3][..], 1), (PLAIN, &[0; 6], 3), (LANES, &[0; 6], 1), (LANES, &[0, 1, 2], 3)]
    {
        let (mut core, _) = holding(limits, keys.iter().copied());
        for _ in 0..wanted {
            assert!(core.wants_worker(0));
            core.summon();
        }
        assert!(!core.wants_worker(0));
        assert!(core.wants_worker(1));
    }
}

#[test]
fn a_spare_worker_gets_no_batch_without_a_slot() {
    let (mut core, _) = holding(Limits { in_flight: 1, ..PLAIN }, [0; 4]);
    assert_eq!([send(&mut core), send(&mut core)], [Some(0), None]);
}

#[test]
fn a_batch_is_stranded_only_with_a_free_slot_and_nobody_coming() {
    let (mut core, _) = holding(Limits { in_flight: 1, ..LANES }, [0, 1]);
    assert!(core.is_stranded());
    core.summon();
    assert!(!core.is_stranded());
    core.take(drop);
    assert!(!core.is_stranded());
}

#[test]
fn a_deadline_is_met_at_its_instant_and_an_endless_one_needs_no_timer() {
    assert_eq!(holding(Limits { delay: Time::MAX, ..PLAIN }, [0]).0.next_deadline(), None);
    let (mut core, _) = holding(Limits { delay: 5, ..LANES }, [0; 3]);
    send(&mut core);
    core.tick(5);
    core.finish(0);
    assert_eq!((core.next_deadline(), send(&mut core)), (None, Some(0)));
}

#[test]
fn a_worker_lets_others_go_first_only_beside_a_call_in_flight() {
    let hints = |core: &Subject| (core.next_batch(), core.is_crowded());
    assert_eq!(hints(&holding(PLAIN, [0]).0), (Some((1, true)), false));
    let (mut core, _) = holding(PLAIN, [0; 5]);
    send(&mut core);
    assert_eq!(hints(&core), (Some((2, false)), false));
    send(&mut core);
    assert_eq!(hints(&core), (Some((1, true)), true));
    let (mut core, _) = holding(LANES, [0; 3]);
    assert_eq!(hints(&core), (Some((2, false)), false));
    send(&mut core);
    (1..MAX_DAWDLERS).for_each(|_| core.summon());
    assert_eq!(hints(&core), (None, true));
    core.summon();
    assert_eq!(hints(&core), (None, false));
}

#[test]
fn only_a_call_that_waits_beyond_its_share_holds_its_handle_until_that_lane_shrinks() {
    let limits = Limits { room: count(4), share: count(2), wait_when_full: true, ..LANES };
    let (mut core, places) = holding(limits, [0, 0, 0, 0, 0, 1]);
    assert_eq!(core.hold(Some(places[0])), Some(Hold::Share));
    assert_eq!(core.hold(Some(places[5])), None);
    core.withdraw(places[5]);
    assert!(!core.share_eased());
    core.withdraw(places[0]);
    assert_eq!(core.hold(Some(places[0])), None);
    assert_eq!([core.share_eased(), core.share_eased()], [true, false]);
    core.settle(0, core.lanes.all[0].queue.load());
    assert!(!core.share_eased());
    core.drain();
    assert!(core.share_eased());
}

#[test]
fn gaps_are_swept_once_they_outnumber_the_inputs() {
    for (inputs, withdrawn, kept) in [(8, 4, 8), (8, 5, 3), (7, 4, 3)] {
        let (mut core, places) = holding(PLAIN, vec![0; inputs]);
        places[1..=withdrawn].iter().for_each(|&place| core.withdraw(place).unwrap());
        let (entries, ranks, _) = core.lanes.all[0].queue.footprint();
        assert_eq!((entries, ranks), (kept, kept));
    }
}

#[test]
fn vacant_lanes_keep_buffers_in_proportion_and_many_are_given_back() {
    let (mut core, _) = holding(LANES, (0..20_000).map(|n| n % 2));
    core.evict();
    let kept = [0, 1].map(|lane| core.lanes.all[lane].queue.footprint().2.div_ceil(1024));
    assert_eq!(kept, [256, 128]);
    for (lanes, kept) in [(4096, 4096), (4097, 0)] {
        let (mut core, _) = holding(LANES, 0..lanes);
        core.evict();
        assert_eq!(core.lanes.all.len(), kept);
    }
}
