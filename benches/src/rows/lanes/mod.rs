//! The `lanes/` rows.

use std::convert::Infallible;

use ferry_perkey::{Batch, PerKey, PerKeyLayer};
use futures::FutureExt;
use tower::service_fn;

use super::batch::WINDOW;
use super::batch::work::{BATCH, Backend, Batcher, Input, Keys, Looping};
use crate::Case;

pub(super) fn cases() -> Vec<Case> {
    let shapes = [
        ("lanes/hot", 256, "1", Keys::Uniform(1)),
        ("lanes/hot", 256, "16", Keys::Uniform(16)),
        ("lanes/hot", 4096, "1000", Keys::Uniform(1000)),
        ("lanes/hot", 4096, "1000 Zipf", Keys::zipf(1000)),
        ("lanes/sparse", 256, "100000", Keys::Uniform(100_000)),
    ];
    let mut cases = Vec::new();
    for (row, callers, spread, keys) in shapes {
        for threads in [1, 2] {
            let name = format!("threads={threads} callers={callers} keys={spread}");
            cases.push(case(row, name, Looping { callers, threads, keys: keys.clone() }));
        }
    }
    cases.sort_by_key(|case| (case.row, case.name.starts_with("threads=2")));
    cases
}

fn case(row: &'static str, name: String, work: Looping) -> Case {
    #[cfg(feature = "batch-peers")]
    let peers = {
        // One call at once for each key, which is the guarantee that lanes give.
        let (work, make) = (work.clone(), || super::batch::peers::aint_one(Backend::Quick, 1));
        [crate::Side::new("batch-aint-one", move |window| work.run(window, make))]
    };
    #[cfg(not(feature = "batch-peers"))]
    let peers = [];
    Case::new(row, name, WINDOW, move |window| work.run(window, ours)).against(peers)
}

fn ours() -> PerKey<u32, Input, u64, Infallible> {
    let layer = PerKeyLayer::builder(|input: &Input| input.key).max_batch_size(BATCH);
    let backend = |batch: Batch<u32, Input>| Backend::Quick.run(batch.inputs).map(Ok);
    layer.build().expect("good settings").layer(service_fn(backend))
}

impl Batcher for PerKey<u32, Input, u64, Infallible> {
    async fn ask(&mut self, input: Input) -> u64 {
        self.submit(input).await.expect("an output")
    }
}
