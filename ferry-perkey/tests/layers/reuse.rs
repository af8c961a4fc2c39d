//! A clone of the inner service may hold a connection, so the layers keep the ones they have readied.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use ferry::{FerryLayer, Halve};
use futures::future::{BoxFuture, try_join_all};
use tokio::time::sleep;
use tower::Service;
use tower::limit::ConcurrencyLimit;

use crate::rig::*;

/// Each clone connects when it is first readied.
#[derive(Default)]
struct Client {
    connections: Arc<AtomicUsize>,
    connected: bool,
}

impl Clone for Client {
    fn clone(&self) -> Self {
        Self { connections: self.connections.clone(), connected: false }
    }
}

impl<I> Service<Vec<I>> for Client {
    type Response = Vec<usize>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Vec<usize>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !std::mem::replace(&mut self.connected, true) {
            self.connections.fetch_add(1, Relaxed);
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, inputs: Vec<I>) -> Self::Future {
        let size = inputs.len();
        Box::pin(async move {
            sleep(millis(3)).await;
            Ok(vec![size; size])
        })
    }
}

#[tokio::test(start_paused = true)]
async fn workers_behind_a_concurrency_limit_keep_their_connections() {
    for setup in ALL {
        let client = Client::default();
        let limited = ConcurrencyLimit::new(client.clone(), 2);
        let layer = Setup { in_flight: 4, ..setup }.try_wrap(limited).unwrap();
        let callers = (0..8).map(|caller| {
            let layer = layer.clone();
            tokio::spawn(async move {
                for _ in 0..100 {
                    sleep(millis(caller as u64 % 3)).await;
                    layer.submit(input(caller / 2 * 100)).await.unwrap();
                }
            })
        });
        try_join_all(callers).await.unwrap();
        assert!(client.connections.load(Relaxed) <= 4, "{:?}, {setup:?}", client.connections);
    }
}

#[tokio::test(start_paused = true)]
async fn halving_keeps_its_connection_while_batches_succeed() {
    let client = Client::default();
    let halved = Halve::new(client.clone(), |_: &io::Error| true);
    let layer = FerryLayer::builder().build().unwrap().layer(halved);
    for input in 0..5 {
        assert_eq!(layer.submit(input).await.unwrap().unwrap(), 1);
    }
    assert_eq!(client.connections.load(Relaxed), 1);
}
