use std::collections::hash_map::{Entry, HashMap};
use std::hash::Hash;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use foldhash::quality::RandomState;
use tower::Service;

use crate::engine::Batched;

/// Adapts a bulk lookup, such as `SELECT ... WHERE id = ANY($1)`, to be a layer's inner service.
///
/// The wrapped service is given each distinct key once, in order of first appearance. It returns
/// the pairs it found, in any order and any collection: a map, or a `Vec` of rows. Each caller gets
/// `Some` of its key's value, or `None`. Of two pairs with one key the later wins, and a pair that
/// nobody asked for is ignored. In lanes it is given a `Batch` of the distinct inputs.
///
/// ```
/// use std::collections::HashMap;
///
/// use ferry::{FerryLayer, Lookup};
/// use tower::{BoxError, service_fn};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let names = FerryLayer::builder().build()?.layer(Lookup::new(service_fn(|ids: Vec<u64>| async move {
///     assert_eq!(ids, [7, 8]);
///     Ok::<_, BoxError>(HashMap::from([(7, "Ada")]))
/// })));
/// let found = tokio::try_join!(names.submit(7), names.submit(8), names.submit(7))?;
/// assert_eq!(found, (Some("Ada"), None, Some("Ada")));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Lookup<S> {
    inner: S,
}

impl<S> Lookup<S> {
    /// Wraps `inner`. In a `ServiceBuilder`, write `.layer_fn(Lookup::new)`.
    pub fn new(inner: S) -> Self {
        Self { inner }
    }
}

impl<S, B, K, V> Service<B> for Lookup<S>
where
    B: Batched<Input = K>,
    S: Service<B, Response: IntoIterator<Item = (K, V)>, Future: Send + 'static>,
    K: Hash + Eq + Clone + Send + 'static,
    V: Clone,
{
    type Response = Vec<Option<V>>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut batch: B) -> Self::Future {
        let keys = mem::take(batch.inputs());
        let mut first_asked = HashMap::with_capacity_and_hasher(keys.len(), RandomState::default());
        let mut distinct = Vec::with_capacity(keys.len());
        let firsts =
            keys.into_iter().enumerate().map(|(index, key)| match first_asked.entry(key) {
                Entry::Occupied(first) => *first.get(),
                Entry::Vacant(first) => {
                    distinct.push(first.key().clone());
                    *first.insert(index)
                }
            });
        let firsts: Vec<usize> = firsts.collect();
        *batch.inputs() = distinct;
        let found = self.inner.call(batch);
        Box::pin(async move {
            let found = found.await?;
            let mut outputs = vec![None; firsts.len()];
            for (key, value) in found {
                if let Some(&first) = first_asked.get(&key) {
                    outputs[first] = Some(value);
                }
            }
            for (index, first) in
                firsts.into_iter().enumerate().filter(|(index, first)| index != first)
            {
                outputs[index] = outputs[first].clone();
            }
            Ok(outputs)
        })
    }
}
