//! A prune or a deletion excuses only what it can have caused.

use super::*;

/// `a` was answered, and is all that there is so far.
fn only_a() -> Sums {
    let history = Sums::new();
    call(&history, "a", 1, receipt(0, 1, false));
    history
}

fn with_retention(history: Sums) -> Sums {
    history.allow_retention();
    history
}

/// Ends the story with a deletion at `position`.
fn delete_at(history: &Sums, position: u64) {
    history.begin_deletion("k").confirm(false);
    history.final_log("k", deleted(position + 1));
}

#[test]
fn each_entry_across_a_prune_needs_a_call_of_its_own() {
    let story = |answers: &[Answer<i64>]| {
        let history = with_retention(Sums::new());
        answers.iter().for_each(|answer| call(&history, "a", 1, answer.clone()));
        history.look("k").log(whole(vec![a()]));
        history.final_log("k", tail(0, Entry::new(1, "a", 1, 2)));
        history
    };
    story(&[Answer::Unknown, Answer::Unknown]).check(add).unwrap();
    story(&[Answer::Unknown, receipt(0, 1, false)]).check(add).unwrap();
    story(&[receipt(0, 1, false), receipt(0, 1, true)]).check(add).unwrap();
    let too_few =
        [&[Answer::Unknown][..], &[receipt(0, 1, false)], &[Answer::Unknown, Answer::NotApplied]];
    for answers in too_few {
        assert_breaks(Rule::AppliedTwice, story(answers), |_| ());
    }
}

#[test]
fn one_call_is_not_applied_on_both_sides_of_a_deletion() {
    for answers in [&[Answer::Unknown][..], &[receipt(0, 1, false), receipt(0, 1, true)]] {
        assert_breaks(Rule::AppliedTwice, Sums::new(), |history| {
            answers.iter().for_each(|answer| call(history, "a", 1, answer.clone()));
            history.look("k").log(whole(vec![a()]));
            history.begin_deletion("k").confirm(false);
            history.final_log("k", tail(2, Entry::new(2, "a", 1, 1)));
        });
    }
}

#[test]
fn a_deletion_lands_before_its_confirmation() {
    let story = |is_confirmed_first| {
        let history = only_a();
        let deletion = history.begin_deletion("k");
        let write = || call(&history, "b", 2, receipt(1, 3, false));
        if is_confirmed_first {
            deletion.confirm(false);
            write();
        } else {
            write();
            deletion.confirm(false);
        }
        history.final_log("k", deleted(3));
        history
    };
    story(false).check(add).unwrap();
    assert_breaks(Rule::FalseAnswer, story(true), |_| ());
    assert_breaks(Rule::FalseAnswer, story(true), |history| delete_at(history, 2));
}

#[test]
fn a_call_that_found_nothing_to_delete_explains_no_later_deletion() {
    let story = |spare: fn(Deletion<i64, i64, i64>)| {
        let history = only_a();
        let (first, second) = (history.begin_deletion("k"), history.begin_deletion("k"));
        spare(first);
        second.confirm(false);
        history.look("k").log(deleted(2));
        call(&history, "b", 2, receipt(2, 2, false));
        history.final_log("k", deleted(4));
        history
    };
    story(drop).check(add).unwrap();
    assert_breaks(Rule::Invented, story(|spare| spare.confirm(false)), |_| ());
}

#[test]
fn a_deletion_lands_after_it_is_asked_for() {
    assert_breaks(Rule::Invented, only_a(), |history| {
        call(history, "b", 2, receipt(2, 2, false));
        drop(history.begin_deletion("k"));
        history.final_log("k", tail(2, Entry::new(2, "b", 2, 2)));
    });
}

#[test]
fn a_mismatch_needs_an_entry_that_was_retained_during_the_call() {
    let history = only_a();
    let overlapping = history.begin("k", "a", 9);
    delete_at(&history, 1);
    overlapping.end(Answer::Mismatch);
    history.check(add).unwrap();
    assert_breaks(Rule::FalseAnswer, history, |history| call(history, "a", 9, Answer::Mismatch));
}

#[test]
fn pruned_entries_stay_away() {
    let pruned = || {
        let history = with_retention(a_then_b());
        history.look("k").log(tail(0, b()));
        history
    };
    assert_breaks(Rule::Revived, pruned(), |_| ());
    assert_breaks(Rule::FalseAnswer, pruned(), |history| {
        call(history, "a", 1, receipt(0, 1, true));
        history.final_log("k", tail(0, b()));
    });

    let history = with_retention(a_then_b());
    let earlier = history.final_look("k");
    history.look("k").log(tail(0, b()));
    earlier.log(whole(vec![a(), b()]));
    history.check(add).unwrap();
}

#[test]
fn a_deletion_does_not_turn_into_a_prune() {
    assert_breaks(Rule::Revived, with_retention(only_a()), |history| {
        drop(history.begin_deletion("k"));
        history.look("k").log(deleted(2));
        history.final_log("k", Log { origin: 0, state: Some(0), ..deleted(2) });
    });
}

#[test]
fn a_key_has_a_state_exactly_while_it_lives() {
    assert_breaks(Rule::WrongFold, only_a(), |it| it.final_log("k", Log::whole(vec![a()], None)));
    assert_breaks(Rule::WrongFold, only_a(), |history| {
        delete_at(history, 1);
        history.final_log("k", Log { state: Some(0), ..deleted(2) });
    });
}

/// `a` and `b` are durable, and no view was said to have them.
fn committed() -> Sums {
    let history = with_retention(Sums::new());
    for Entry { position, id, input, outcome } in [a(), b()] {
        let answer = Answer::Receipt { position, outcome, replayed: false, projected: false };
        call(&history, &id, input, answer);
    }
    history.final_log("k", tail(0, b()));
    history
}

#[test]
fn retention_takes_nothing_that_a_view_lacks() {
    let only_b = |history: &Sums| history.final_look("k").rows("rows", vec![b()]);
    assert_breaks(Rule::ViewBehind, committed(), only_b);
    let history = committed();
    history.allow_trimming();
    only_b(&history);
    history.check(add).unwrap();

    for look in EMPTY {
        assert_breaks(Rule::ViewBehind, committed(), |history| {
            history.look("k").log(tail(0, b()));
            look(history);
            delete_at(history, 2);
        });
    }
}

#[test]
fn a_row_is_trimmed_only_after_its_entry() {
    let history = with_retention(a_then_b());
    history.allow_trimming();
    history.final_log("k", tail(0, b()));
    history.look("k").rows("rows", vec![b()]);
    history.check(add).unwrap();
    assert_breaks(Rule::ProjectedButAbsent, history, |history| {
        history.look("k").log(whole(vec![a(), b()]));
    });
}

#[test]
fn a_later_deletion_does_not_excuse_an_empty_view() {
    for look in EMPTY {
        let story = |is_asked_first: bool| {
            let history = only_a();
            delete_at(&history, 1);
            history.look("k").log(deleted(2));
            call(&history, "b", 2, receipt(2, 2, false));
            let _deletion = is_asked_first.then(|| history.begin_deletion("k"));
            look(&history);
            delete_at(&history, 3);
            history
        };
        story(true).check(add).unwrap();
        assert_breaks(Rule::ProjectedButAbsent, story(false), |_| ());
    }
}

#[test]
fn a_deleted_key_does_not_come_back_to_a_view() {
    for (empty, with_a) in EMPTY.into_iter().zip(WITH_A) {
        let history = only_a();
        delete_at(&history, 1);
        with_a(&history);
        empty(&history);
        history.check(add).unwrap();
        assert_breaks(Rule::Revived, history, |history| {
            with_a(history);
            empty(history);
        });

        assert_breaks(Rule::Revived, only_a(), |history| {
            history.begin_deletion("k").confirm(true);
            with_a(history);
            history.final_log("k", deleted(2));
        });
    }
}

#[test]
fn only_a_rebuild_takes_back_what_a_view_showed() {
    for (empty, with_a) in EMPTY.into_iter().zip(WITH_A) {
        let history = committed();
        with_a(&history);
        empty(&history);
        assert_breaks(Rule::WrongView, history.clone(), |_| ());
        history.allow_rebuilds();
        history.check(add).unwrap();
    }
}
