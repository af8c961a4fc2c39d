//! Values are stored exactly or not at all, and compared as values.

use std::collections::{BTreeMap, HashMap, HashSet};

use fenced_writer::limits::MAX_DEPTH;
use fenced_writer::{Error, FencedWriter, Part, Value, codec};
use serde::{Deserialize, Serialize};

use crate::harness::Got::{New, Replay};
use crate::harness::*;

fn counter<I: Value>(store: &TestStore) -> FencedWriter<TestStore, u64, I, u64> {
    FencedWriter::new(store.clone(), |count: &mut u64, _: &I, _| {
        *count += 1;
        *count
    })
}

fn round_trip<T: Value>(value: &T) -> T {
    codec::decode(&codec::encode(value).unwrap()).unwrap()
}

#[test]
fn floats_bytes_and_maps_with_any_key_are_exact() {
    let nan = f64::from_bits(0x7ff8_0000_dead_beef);
    for float in [0.1, -0.0, f64::MIN_POSITIVE / 8.0, f64::INFINITY, nan] {
        assert_eq!(round_trip(&float).to_bits(), float.to_bits());
    }
    let map =
        BTreeMap::from([((1_u8, "a".to_owned()), vec![0_u8, 255]), ((2, String::new()), vec![])]);
    let value = (map, u128::MAX, i128::MIN, u64::MAX, 'é', Some(0.1_f32));
    assert_eq!(round_trip(&value), value);
}

#[tokio::test]
async fn map_and_set_order_is_no_mismatch() {
    let writer = counter(&store());
    let input =
        || ((0..50).zip(0..).collect::<HashMap<u8, u8>>(), (0..50).collect::<HashSet<u8>>());
    assert_eq!(got(send(&writer, "a", input()).await), New(0, 1));
    assert_eq!(got(send(&writer, "a", input()).await), Replay(0, 1));
}

#[tokio::test]
async fn a_nan_is_no_mismatch_with_itself() {
    let writer = counter(&store());
    assert_eq!(got(send(&writer, "a", (f64::NAN, 1)).await), New(0, 1));
    assert_eq!(got(send(&writer, "a", (f64::NAN, 1)).await), Replay(0, 1));
    assert_fails!(send(&writer, "a", (f64::NAN, 2)).await, Error::Mismatch { position: 0 });
}

#[tokio::test]
async fn a_nan_hides_neither_map_order_nor_a_loss() {
    let writer = counter(&store());
    let readings =
        |last| (0..20).map(|n| (n, f64::NAN)).chain([(20, last)]).collect::<HashMap<_, _>>();
    assert_eq!(got(send(&writer, "a", readings(1.0)).await), New(0, 1));
    assert_eq!(got(send(&writer, "a", readings(1.0)).await), Replay(0, 1));
    assert_fails!(send(&writer, "a", readings(2.0)).await, Error::Mismatch { .. });
    let error = codec::encode(&(f64::NAN, Some(None::<u8>))).unwrap_err().to_string();
    assert!(error.contains("would read back as `None`"), "{error}");
}

#[test]
fn types_with_two_forms_work_inside_tagged_enums() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Event {
        Login { from: std::net::IpAddr },
    }
    let event = Event::Login { from: [127, 0, 0, 1].into() };
    assert_eq!(round_trip(&event), event);
}

#[tokio::test]
async fn nesting_is_refused_past_the_limit_and_readable_up_to_it() {
    #[derive(PartialEq, Serialize, Deserialize)]
    enum Expr {
        Leaf,
        Not(Box<Expr>),
    }
    let nested = |depth| (0..depth).fold(Expr::Leaf, |inner, _| Expr::Not(Box::new(inner)));
    let writer = counter(&store());
    assert_eq!(got(send(&writer, "a", nested(MAX_DEPTH)).await), New(0, 1));
    assert_eq!(got(send(&writer, "a", nested(MAX_DEPTH)).await), Replay(0, 1));
    for depth in [MAX_DEPTH + 1, 5000] {
        assert_fails!(send(&writer, "b", nested(depth)).await, Error::Unencodable { .. });
    }
}

#[tokio::test]
async fn a_new_defaulted_field_is_no_mismatch() {
    #[derive(PartialEq, Serialize, Deserialize)]
    struct Old {
        amount: i64,
    }
    #[derive(PartialEq, Serialize, Deserialize)]
    struct Grown {
        #[serde(default)]
        note: String,
        amount: i64,
    }
    let store = store();
    got(send(&counter(&store), "a", Old { amount: 5 }).await);
    let noted = |note: &str| Grown { note: note.into(), amount: 5 };
    assert_eq!(got(send(&counter(&store), "a", noted("")).await), Replay(0, 1));
    assert_fails!(send(&counter(&store), "a", noted("new")).await, Error::Mismatch { .. });
}

#[tokio::test]
async fn a_value_that_would_not_read_back_is_refused() {
    #[derive(Default, PartialEq, Serialize, Deserialize)]
    enum Odd {
        #[default]
        Fine,
        Nested(Option<Option<u8>>),
        #[serde(skip_serializing)]
        NeverWritten,
        #[serde(skip_deserializing)]
        NeverRead,
    }
    let odd = |n| match n {
        0 => Odd::Nested(Some(None)),
        1 => Odd::NeverWritten,
        _ => Odd::NeverRead,
    };
    for n in 0..3 {
        let [bad, good] = batch(&counter(&store()), [("a", odd(n)), ("b", Odd::Fine)]).await;
        assert_fails!(bad, Error::Unencodable { part: Part::Input, .. });
        assert_eq!(got(good), New(0, 1));

        let answers = FencedWriter::new(store(), move |_: &mut (), n: &u8, _| odd(*n));
        assert_fails!(send(&answers, "a", n).await, Error::Unencodable { part: Part::Outcome, .. });
        let keeps = FencedWriter::new(store(), move |state: &mut Odd, n: &u8, _| *state = odd(*n));
        assert_fails!(send(&keeps, "a", n).await, Error::Unencodable { part: Part::State, .. });
        assert!(keeps.state(KEY).await.unwrap().is_none());
    }
}

#[tokio::test]
async fn a_record_that_will_not_decode_is_an_error_and_stays() {
    let store = store();
    let text = FencedWriter::new(store.clone(), |state: &mut String, n: &u8, _| {
        *state = n.to_string();
        0_u64
    });
    got(send(&text, "a", 7).await);
    let numbers = counter::<u8>(&store);
    let [new, resent] = batch(&numbers, [("b", 1), ("a", 7)]).await;
    assert_fails!(new, Error::Undecodable { position: None, .. });
    assert_eq!(got(resent), Replay(0, 0), "a replay needs no state");
    assert_fails!(numbers.state(KEY).await, Error::Undecodable { position: None, .. });
    assert_eq!(text.state(KEY).await.unwrap().unwrap(), "7");
}

#[tokio::test]
async fn an_entry_that_will_not_decode_fails_only_its_resend_and_its_page() {
    let store = store();
    let (numbers, text) = (counter::<u8>(&store), counter::<String>(&store));
    got(send(&numbers, "a", 1).await);
    got(send(&text, "b", "one".into()).await);
    let [resent, new] = batch(&numbers, [("b", 1), ("c", 1)]).await;
    assert_fails!(resent, Error::Undecodable { position: Some(1), .. });
    assert_eq!(got(new), New(2, 3));
    assert_eq!(numbers.entries(KEY, 0, 10).await.unwrap().entries.len(), 1);
    assert_fails!(numbers.entries(KEY, 1, 10).await, Error::Undecodable { position: Some(1), .. });
}

/// Stored data must open in every later release, so these bytes may never change their meaning.
#[tokio::test]
async fn the_stored_bytes_are_stable() {
    use fenced_writer::store::Store;

    #[derive(Default, PartialEq, Serialize, Deserialize)]
    struct Stock {
        left: u32,
    }
    let store = store();
    let writer = FencedWriter::new(store.clone(), |stock: &mut Stock, add: &u32, _| {
        stock.left += add;
        Ok::<_, Overdraft>(stock.left)
    });
    got(send(&writer, "a", 300).await);
    let stored = store.read(&KEY.into(), 0, 1).await.unwrap();
    assert_eq!(stored.record.state, &b"\x81\xa4left\xcd\x01\x2c"[..]);
    assert_eq!(stored.entries[0].payload, &b"\x92\xcd\x01\x2c\x81\xa2Ok\xcd\x01\x2c"[..]);
}
