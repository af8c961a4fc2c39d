//! A look is evidence of time, as a receipt is.

use super::*;

fn looks_at_a() -> impl Iterator<Item = fn(&Sums)> {
    let at_the_log: fn(&Sums) = |history| history.look("k").log(whole(vec![a()]));
    WITH_A.into_iter().chain([at_the_log])
}

#[test]
fn an_entry_seen_before_the_resend_disproves_not_applied() {
    for look in looks_at_a() {
        let history = Sums::new();
        history.final_log("k", whole(vec![a()]));
        call(&history, "a", 1, Answer::NotApplied);
        let resend = history.begin("k", "a", 1);
        look(&history);
        resend.end(receipt(0, 1, true));
        history.check(add).unwrap();

        assert_breaks(Rule::FalseAnswer, Sums::new(), |history| {
            history.final_log("k", whole(vec![a()]));
            call(history, "a", 1, Answer::NotApplied);
            look(history);
            call(history, "a", 1, receipt(0, 1, true));
        });
    }
}

#[test]
fn nothing_is_seen_before_it_is_sent() {
    for look in looks_at_a() {
        assert_breaks(Rule::Invented, Sums::new(), |history| {
            look(history);
            call(history, "a", 1, receipt(0, 1, false));
            history.final_log("k", whole(vec![a()]));
        });
    }
}

#[test]
fn a_row_needs_a_sender_even_if_no_log_shows_its_entry() {
    assert_breaks(Rule::Invented, Sums::new(), |history| {
        history.allow_retention();
        history.look("k").rows("rows", vec![a()]);
        call(history, "b", 2, receipt(1, 3, false));
        history.final_log("k", tail(0, b()));
    });
}

#[test]
fn a_log_shows_what_was_acknowledged_before_the_look() {
    assert_breaks(Rule::Lost, a_then_b(), |history| history.look("k").log(whole(vec![a()])));
}

#[test]
fn a_mismatch_does_not_come_before_the_entry() {
    assert_breaks(Rule::FalseAnswer, Sums::new(), |history| {
        let slow = history.begin("k", "a", 1);
        call(history, "a", 9, Answer::Mismatch);
        history.look("k").log(whole(Vec::new()));
        slow.end(receipt(0, 1, false));
        history.final_log("k", whole(vec![a()]));
    });
}
