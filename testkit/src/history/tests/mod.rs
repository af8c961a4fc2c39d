//! Each test tells a sound story and the ways to spoil it.

mod removal;
mod timing;

use super::*;

type Sums = History<i64, i64, i64>;

fn add(sum: &mut i64, amount: &i64) -> i64 {
    *sum += amount;
    *sum
}

fn receipt(position: u64, outcome: i64, replayed: bool) -> Answer<i64> {
    Answer::Receipt { position, outcome, replayed, projected: true }
}

fn call(history: &Sums, id: &str, input: i64, answer: Answer<i64>) {
    history.begin("k", id, input).end(answer);
}

fn a() -> Entry<i64, i64> {
    Entry::new(0, "a", 1, 1)
}

fn b() -> Entry<i64, i64> {
    Entry::new(1, "b", 2, 3)
}

fn whole(entries: Vec<Entry<i64, i64>>) -> Log<i64, i64, i64> {
    let state = entries.last().map(|entry| entry.outcome);
    Log::whole(entries, state)
}

/// A log that retains only its last entry.
fn tail(origin: u64, last: Entry<i64, i64>) -> Log<i64, i64, i64> {
    Log { origin, first: last.position, length: last.position + 1, ..whole(vec![last]) }
}

/// A log that ends with a deletion.
fn deleted(length: u64) -> Log<i64, i64, i64> {
    Log { origin: length, first: length, length, entries: Vec::new(), state: None }
}

/// A look at each kind of view that finds nothing, and one that finds just `a`.
const EMPTY: [fn(&Sums); 2] =
    [|it| it.look("k").record("sum", None), |it| it.look("k").rows("rows", Vec::new())];
const WITH_A: [fn(&Sums); 2] =
    [|it| it.look("k").record("sum", Some((1, 1))), |it| it.look("k").rows("rows", vec![a()])];

/// `a` and then `b` were answered, and are the whole log.
fn a_then_b() -> Sums {
    let history = Sums::new();
    call(&history, "a", 1, receipt(0, 1, false));
    call(&history, "b", 2, receipt(1, 3, false));
    history.final_log("k", Log::whole(vec![a(), b()], Some(3)));
    history
}

/// After `a` and `b` the key was deleted, and `a` was applied afresh.
fn deleted_and_written_again() -> Sums {
    let history = a_then_b();
    history.begin_deletion("k").confirm(false);
    call(&history, "a", 5, receipt(3, 5, false));
    history.final_log("k", tail(3, Entry::new(3, "a", 5, 5)));
    history
}

#[track_caller]
fn assert_breaks(rule: Rule, history: Sums, spoil: impl FnOnce(&Sums)) {
    spoil(&history);
    let violation = history.check_settled(add).expect_err("the checker missed it");
    assert_eq!(violation.rule, rule, "{violation}");
}

#[test]
fn a_sound_history_passes_and_is_counted() {
    let history = a_then_b();
    call(&history, "a", 1, Answer::NotApplied);
    drop(history.begin("k", "a", 1));
    call(&history, "a", 1, receipt(0, 1, true));
    call(&history, "a", 9, Answer::Mismatch);
    let look = history.final_look("k");
    look.record("sum", Some((2, 3)));
    look.rows("rows", vec![a(), b()]);
    let expected = Totals {
        entries: 2,
        receipts: 3,
        replays: 1,
        projected: 3,
        mismatches: 1,
        not_applied: 1,
        unknown: 1,
        sightings: 2,
        ..Totals::default()
    };
    assert_eq!(history.check_settled(add), Ok(expected));
}

#[test]
fn a_gap_in_the_log_is_caught() {
    assert_breaks(Rule::BrokenLog, a_then_b(), |history| {
        history.final_log("k", Log { length: 2, ..whole(vec![b()]) });
    });
}

#[test]
fn an_id_applied_twice_is_caught() {
    assert_breaks(Rule::AppliedTwice, a_then_b(), |history| {
        history.final_log("k", whole(vec![a(), b(), Entry::new(2, "a", 1, 4)]));
    });
}

#[test]
fn each_way_to_lose_an_entry_is_caught() {
    let pruned = tail(0, b());
    let replaced = whole(vec![a(), Entry::new(1, "c", 2, 3)]);
    for log in [whole(vec![a()]), replaced, pruned] {
        assert_breaks(Rule::Lost, a_then_b(), |history| history.final_log("k", log));
    }
    assert_breaks(Rule::Lost, a_then_b(), |history| {
        history.look("k").log(Log { length: 3, ..Log::whole(Vec::new(), None) });
    });
}

#[test]
fn a_wrong_outcome_or_state_is_caught() {
    let stale = whole(vec![a(), Entry::new(1, "b", 2, 2)]);
    for log in [stale, Log::whole(vec![a(), b()], Some(2))] {
        assert_breaks(Rule::WrongFold, a_then_b(), |history| history.final_log("k", log));
    }
}

#[test]
fn each_false_answer_is_caught() {
    let lies = [
        (1, receipt(0, 7, true)),
        (9, receipt(0, 1, true)),
        (1, receipt(0, 1, false)),
        (1, Answer::Mismatch),
    ];
    for (input, lie) in lies {
        assert_breaks(Rule::FalseAnswer, a_then_b(), |history| call(history, "a", input, lie));
    }
    assert_breaks(Rule::FalseAnswer, Sums::new(), |history| {
        call(history, "a", 1, Answer::NotApplied);
        history.final_log("k", whole(vec![a()]));
    });
    assert_breaks(Rule::FalseAnswer, Sums::new(), |history| {
        call(history, "a", 1, receipt(0, 1, true));
        call(history, "a", 1, receipt(0, 1, false));
        history.final_log("k", whole(vec![a()]));
    });
    assert_breaks(Rule::FalseAnswer, a_then_b(), |history| {
        call(history, "c", 1, Answer::Unknown);
        call(history, "c", 2, Answer::Mismatch);
    });
}

#[test]
fn what_nobody_asked_for_is_caught() {
    let extra = whole(vec![a(), b(), Entry::new(2, "c", 1, 4)]);
    for log in [extra, deleted(3)] {
        assert_breaks(Rule::Invented, a_then_b(), |history| history.final_log("k", log));
    }
}

#[test]
fn only_overlapping_writes_may_swap() {
    let log = || whole(vec![a(), b()]);
    assert_breaks(Rule::OutOfOrder, Sums::new(), |history| {
        call(history, "b", 2, receipt(1, 3, false));
        call(history, "a", 1, receipt(0, 1, false));
        history.final_log("k", log());
    });

    let history = Sums::new();
    call(&history, "a", 1, Answer::Unknown);
    call(&history, "b", 2, receipt(1, 3, false));
    call(&history, "a", 1, receipt(0, 1, true));
    history.final_log("k", log());
    history.check_settled(add).unwrap();
}

#[test]
fn a_view_that_is_no_projection_is_caught() {
    for held in [(2, 5), (3, 3)] {
        assert_breaks(Rule::WrongView, a_then_b(), |history| {
            history.look("k").record("sum", Some(held));
        });
    }
    for extra in [b(), Entry::new(2, "c", 1, 4)] {
        assert_breaks(Rule::WrongView, a_then_b(), |history| {
            history.look("k").rows("rows", vec![a(), b(), extra]);
        });
    }
    assert_breaks(Rule::WrongView, a_then_b(), |history| {
        history.look("k").rows("rows", vec![a(), Entry::new(1, "b", 2, 4)]);
    });
}

#[test]
fn a_view_must_hold_what_was_answered_projected_before_the_look() {
    for held in [None, Some((1, 1))] {
        assert_breaks(Rule::ProjectedButAbsent, a_then_b(), |history| {
            history.look("k").record("sum", held);
        });
    }
    assert_breaks(Rule::ProjectedButAbsent, a_then_b(), |history| {
        history.look("k").rows("rows", vec![b()]);
    });

    let history = Sums::new();
    let look = history.look("k");
    call(&history, "a", 1, receipt(0, 1, false));
    look.record("sum", None);
    look.rows("rows", Vec::new());
    history.final_log("k", whole(vec![a()]));
    history.check(add).unwrap();
}

#[test]
fn a_view_may_lag_until_the_end() {
    let committed = || {
        let history = Sums::new();
        let answer = Answer::Receipt { position: 0, outcome: 1, replayed: false, projected: false };
        call(&history, "a", 1, answer);
        history.final_log("k", whole(vec![a()]));
        history.look("k").record("sum", None);
        history.look("k").rows("rows", Vec::new());
        history.check(add).unwrap();
        history
    };
    assert_breaks(Rule::ViewBehind, committed(), |it| it.final_look("k").record("sum", None));
    assert_breaks(Rule::ViewBehind, committed(), |it| it.final_look("k").rows("rows", Vec::new()));
}

#[test]
fn an_unanswered_input_counts_only_once_settled() {
    let history = a_then_b();
    call(&history, "c", 1, Answer::Unknown);
    history.check(add).unwrap();
    assert_breaks(Rule::Unanswered, history, |_| ());
}

#[test]
fn a_deletion_resets_the_state_and_frees_the_ids() {
    let history = deleted_and_written_again();
    history.final_look("k").record("sum", Some((4, 5)));
    let totals = history.check_settled(add).unwrap();
    assert_eq!((totals.entries, totals.unreplayed, totals.deletions), (3, 0, 1));

    assert_breaks(Rule::FalseAnswer, deleted_and_written_again(), |history| {
        call(history, "b", 2, receipt(1, 3, true));
    });
    assert_breaks(Rule::FalseAnswer, a_then_b(), |history| {
        history.begin_deletion("k").confirm(false)
    });
    assert_breaks(Rule::ViewBehind, deleted_and_written_again(), |history| {
        history.final_look("k").rows("rows", vec![b(), Entry::new(3, "a", 5, 5)]);
    });
    assert_breaks(Rule::ProjectedButAbsent, deleted_and_written_again(), |history| {
        history.look("k").record("sum", None);
    });
}

#[test]
fn retention_frees_an_id_only_once_its_entry_is_gone() {
    let history = a_then_b();
    history.allow_retention();
    call(&history, "a", 1, receipt(2, 4, false));
    history.final_log("k", tail(0, Entry::new(2, "a", 1, 4)));
    assert_eq!(history.check_settled(add).unwrap().unreplayed, 0);

    assert_breaks(Rule::AppliedTwice, history, |history| {
        history.look("k").log(Log { length: 3, ..Log::whole(Vec::new(), None) });
    });
}

#[test]
fn entries_past_a_position_that_nobody_saw_are_not_replayed() {
    let history = Sums::new();
    history.allow_retention();
    call(&history, "a", 1, Answer::Unknown);
    call(&history, "b", 2, receipt(1, 3, false));
    history.final_log("k", tail(0, b()));
    assert_eq!(history.check(add).unwrap().unreplayed, 1);
}

#[test]
fn a_long_history_of_one_key_is_judged() {
    let history = Sums::new();
    let mut entries = Vec::new();
    for position in 0..50_000 {
        let sum = position as i64 + 1;
        history.begin("k", position, 1).end(receipt(position, sum, false));
        history.look("k").record("sum", Some((position + 1, sum)));
        entries.push(Entry::new(position, position, 1, sum));
    }
    history.final_look("k").rows("rows", entries.clone());
    history.final_log("k", whole(entries));
    assert_eq!(history.check_settled(add).unwrap().entries, 50_000);
}
