//! An input that cannot be applied fails alone, and leaves no trace.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fenced_writer::faulty::Call;
use fenced_writer::limits::{MAX_ID_BYTES, MAX_INPUT_BYTES, MAX_KEY_BYTES, MAX_STATE_BYTES};
use fenced_writer::{Error, FencedWriter, Part, Write};
use serde::{Deserialize, Serialize, Serializer};

use crate::harness::Got::{New, Replay};
use crate::harness::*;

#[tokio::test]
async fn a_panic_fails_its_input_alone() {
    let writer = accounts(&store());
    let [a, cursed, b, reused] =
        batch(&writer, [("a", 1), ("c", CURSED), ("b", 2), ("c", 4)]).await;
    assert_eq!(cursed.unwrap_err().to_string(), "`step` panicked: cursed");
    assert_eq!([a, b, reused].map(got), [New(0, Ok(1)), New(1, Ok(3)), New(2, Ok(7))]);
    assert_fails!(send(&writer, "d", CURSED).await, Error::Panicked(_));
    assert_eq!(writer.state(KEY).await.unwrap(), Some(7));
}

#[tokio::test]
async fn a_panic_does_not_cost_an_encoding_for_each_input() {
    static ENCODINGS: AtomicU64 = AtomicU64::new(0);
    #[derive(Default, PartialEq, Deserialize)]
    struct Counted(i64);
    impl Serialize for Counted {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            ENCODINGS.fetch_add(1, Ordering::Relaxed);
            self.0.serialize(serializer)
        }
    }
    let writer =
        FencedWriter::new(store(), |state: &mut Counted, n: &i64, at| step(&mut state.0, n, at));
    let writes = (0..100_u64).map(|id| Write::new(KEY, id, if id == 51 { CURSED } else { 1 }));
    let answers = writer.write(KEY.into(), writes.collect()).await.answers;
    assert_eq!(got(answers.into_iter().next_back().unwrap()), New(98, Ok(99)));
    assert!(ENCODINGS.load(Ordering::Relaxed) <= 2);
}

#[tokio::test]
async fn a_resent_id_is_replayed_even_if_step_would_panic_today() {
    let writer = accounts(&store());
    fill(&writer, [("c", CURSED), ("odd", 1)]).await;
    let answers = batch(&writer, [("c", CURSED), ("next", 1)]).await;
    assert_eq!(answers.map(got), [Replay(0, Ok(CURSED)), New(2, Ok(CURSED + 2))]);
}

#[tokio::test]
async fn an_oversized_input_outcome_or_state_fails_alone() {
    // Grows the state by the first number, and answers with as many bytes as the second.
    let step = |state: &mut String, (grow, answer, _): &(usize, usize, String), _| {
        state.push_str(&"s".repeat(*grow));
        "o".repeat(*answer)
    };
    let writer = FencedWriter::new(store(), step);
    let [a, input, outcome, state, b] = batch(
        &writer,
        [
            ("a", (1, 1, String::new())),
            ("input", (1, 0, "i".repeat(MAX_INPUT_BYTES))),
            ("outcome", (1, MAX_INPUT_BYTES, String::new())),
            ("state", (MAX_STATE_BYTES, 0, String::new())),
            ("b", (1, 2, String::new())),
        ],
    )
    .await;
    assert_fails!(input, Error::TooLarge { part: Part::Input, limit: MAX_INPUT_BYTES });
    assert_fails!(outcome, Error::TooLarge { part: Part::Outcome, limit: MAX_INPUT_BYTES });
    assert_fails!(state, Error::TooLarge { part: Part::State, limit: MAX_STATE_BYTES });
    assert_eq!([a, b].map(got), [New(0, "o".into()), New(1, "oo".into())]);
    assert_eq!(writer.state(KEY).await.unwrap().unwrap(), "ss");
    assert_eq!(writer.entries(KEY, 0, 10).await.unwrap().entries[1].outcome, "oo");
}

#[tokio::test]
async fn bad_ids_and_misrouted_writes_fail_alone() {
    let writer = accounts(&store());
    let (longest, too_long) = ("x".repeat(MAX_ID_BYTES), "x".repeat(MAX_ID_BYTES + 1));
    let [empty, long, fine] = batch(&writer, [("", 1), (&too_long, 1), (&longest, 1)]).await;
    assert_fails!(empty, Error::Invalid("the id is empty"));
    assert_fails!(long, Error::TooLarge { part: Part::Id, .. });
    assert_eq!(got(fine), New(0, Ok(1)));

    let mut misrouted = writer.write(KEY.into(), vec![Write::new("bob", "a", 1)]).await;
    assert_fails!(misrouted.answers.remove(0), Error::Invalid(_));
    assert_eq!(writer.keys(None, 10).await.unwrap(), [KEY.into()]);
}

#[tokio::test]
async fn an_oversized_key_never_reaches_the_store() {
    let store = store();
    let (writer, key) = (accounts(&store), "k".repeat(MAX_KEY_BYTES + 1));
    let lanes = writer.clone().into_lanes();
    let error = lanes.submit(Write::new(&key, "a", 1)).await.unwrap_err();
    assert_eq!(error.to_string(), "the key is larger than the limit of 1024 bytes");
    assert_fails!(writer.state(&key).await, Error::TooLarge { part: Part::Key, .. });
    assert_fails!(writer.delete(&key).await, Error::TooLarge { part: Part::Key, .. });
    assert_eq!([Call::Load, Call::Read].map(|call| store.calls(call)), [0, 0]);
    assert_eq!(got(lanes.submit(Write::new(&key[1..], "a", 1)).await), New(0, Ok(1)));
}

#[tokio::test]
async fn extreme_settings_work_or_are_refused_by_name() {
    let error = builder(&store()).store_timeout(Duration::ZERO).build().unwrap_err();
    assert!(error.to_string().contains("store_timeout"));
    for (bytes, time) in [(0, Duration::ZERO), (u64::MAX, Duration::MAX)] {
        let settings = builder(&store()).cache_bytes(bytes).retry_budget(time);
        let writer = settings.store_timeout(Duration::MAX).build().unwrap();
        assert_eq!(got(send(&writer, "a", 1).await), New(0, Ok(1)));
        assert_eq!(got(send(&writer, "a", 1).await), Replay(0, Ok(1)));
    }
}
