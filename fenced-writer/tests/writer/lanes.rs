//! The writer behind the layers.

use fenced_writer::faulty::{Call, Fault};
use fenced_writer::{Error, PerKeyLayer, Write, WriteLayer};
use ferry::FerryLayer;
use futures::future::join_all;
use tokio::time::sleep;
use tower::{ServiceBuilder, ServiceExt};

use crate::harness::Got::New;
use crate::harness::*;

#[tokio::test]
async fn concurrent_writes_to_a_key_share_commits_and_keep_their_order() {
    let store = store();
    let lanes = accounts(&store).into_lanes();
    let answers = join_all((0..500_u64).map(|id| lanes.submit(Write::new(KEY, id, 1)))).await;
    for (position, answer) in (0..).zip(answers) {
        assert_eq!(got(answer), New(position, Ok(position as i64 + 1)));
    }
    assert!(store.calls(Call::Commit) <= 2);
    assert_eq!(lanes.stats().inputs, 500);
}

#[tokio::test]
async fn both_layers_stack_in_front() {
    let lanes = ServiceBuilder::new()
        .layer(WriteLayer::default())
        .layer(FerryLayer::builder().build().unwrap())
        .service(accounts(&store()));
    let write = |n: u64| lanes.clone().oneshot(Write::new(n % 10, n, 1));
    for (n, answer) in (0..).zip(join_all((0..100).map(write)).await) {
        assert_eq!(got(answer), New(n / 10, Ok(n as i64 / 10 + 1)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_lanes_failures_say_whether_a_write_may_have_run() {
    let store = store();
    store.script(Call::Commit, [Fault::Hangs]);
    let settings = PerKeyLayer::builder(Write::lane).max_queued(1).build().unwrap();
    let lanes = WriteLayer::new(settings).layer(accounts(&store));
    let sent = lanes.submit(Write::new(KEY, "sent", 1));
    sleep(SECOND).await;
    let waiting = lanes.submit(Write::new(KEY, "waiting", 1));
    assert_fails!(lanes.submit(Write::new(KEY, "shed", 1)).await, Error::Unavailable(_));
    lanes.close();
    assert_fails!(sent.await, Error::Unknown(_));
    assert_fails!(waiting.await, Error::Unavailable(_));
}

#[tokio::test(start_paused = true)]
async fn a_layer_beneath_the_lanes_says_the_same() {
    let mixed = FerryLayer::builder().build().unwrap().layer(accounts(&store()));
    let lanes = WriteLayer::default().layer(mixed.clone());
    mixed.close();
    assert_fails!(lanes.submit(Write::new(KEY, "a", 1)).await, Error::Unavailable(_));

    let store = store();
    store.script(Call::Commit, [Fault::Hangs]);
    let timed = tower::timeout::Timeout::new(accounts(&store), SECOND);
    let lanes = WriteLayer::default().layer(timed);
    assert_fails!(lanes.submit(Write::new(KEY, "a", 1)).await, Error::Unknown(_));
}
