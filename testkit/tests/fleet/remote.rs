//! A storage host as another host sees it: the store traits, over the wire.

use std::rc::Rc;
use std::sync::Arc;

use fenced_writer::store::{
    Catalog, Commit, Expiry, Loaded, Pending, Pruned, Put, Registry, Row, Sentinel, Store,
    StoreError, Table, Tables,
};
use fenced_writer::{Fence, InputId, Key};

use crate::hosts::Storage;
use crate::wire::Line;
use crate::world::{Weakening, World};

type Reply<T> = Result<T, StoreError>;

#[derive(Clone)]
pub(crate) struct Remote {
    line: Line<Storage>,
    world: Arc<World>,
    caller: &'static str,
}

impl Remote {
    pub(crate) fn new(caller: &'static str, host: &'static str, world: &Arc<World>) -> Self {
        Self { line: Line::to(host, world), world: world.clone(), caller }
    }

    async fn call<T: Send + 'static, F: Future<Output = Reply<T>> + 'static>(
        &self,
        request: impl FnOnce(Rc<Storage>) -> F + Send + 'static,
    ) -> Reply<T> {
        self.named_call(None, request).await
    }

    async fn named_call<T: Send + 'static, F: Future<Output = Reply<T>> + 'static>(
        &self,
        name: Option<&'static str>,
        request: impl FnOnce(Rc<Storage>) -> F + Send + 'static,
    ) -> Reply<T> {
        if self.world.switches.lock().dying.contains(self.caller) {
            std::future::pending::<()>().await;
        }
        let admitted = async |host: Rc<Storage>| {
            host.admit()?;
            request(host).await
        };
        self.line.call(name, admitted).await?
    }
}

impl Store for Remote {
    async fn load(&self, key: &Key, ids: &[InputId]) -> Reply<Loaded> {
        let (key, ids) = (key.clone(), ids.to_vec());
        self.call(async move |host| host.load(&key, &ids).await).await
    }

    async fn commit(&self, commit: Commit) -> Reply<()> {
        self.named_call(Some("commit sent"), async |host| host.commit(commit).await).await?;
        let mut switches = self.world.switches.lock();
        if switches.doomed.take_if(|node| *node == self.caller).is_some() {
            switches.dying.insert(self.caller);
            self.world.count("crash between commit and projection");
        }
        Ok(())
    }

    async fn read(&self, key: &Key, from: u64, limit: usize) -> Reply<Loaded> {
        let key = key.clone();
        self.call(async move |host| host.read(&key, from, limit).await).await
    }
}

impl Catalog for Remote {
    async fn keys(&self, after: Option<&Key>, limit: usize) -> Reply<Vec<Key>> {
        let after = after.cloned();
        self.call(async move |host| host.store.keys(after.as_ref(), limit).await).await
    }

    async fn pending(&self, after: Option<&Key>, limit: usize) -> Reply<Vec<Pending>> {
        let after = after.cloned();
        self.call(async move |host| host.store.pending(after.as_ref(), limit).await).await
    }

    async fn advance(&self, generation: u64, marks: Vec<(Key, Fence)>) -> Reply<()> {
        self.call(async move |host| host.store.advance(generation, marks).await).await
    }

    async fn registry(&self) -> Reply<Registry> {
        self.call(async |host| host.store.registry().await).await
    }

    async fn set_registry(&self, registry: Registry) -> Reply<()> {
        self.call(async |host| host.store.set_registry(registry).await).await
    }

    async fn prune(&self, keys: Vec<Key>, expiry: Expiry) -> Reply<Pruned> {
        self.call(async move |host| host.prune(keys, expiry).await).await
    }
}

impl Tables for Remote {
    async fn get(&self, table: &Table, key: &Key, index: u64) -> Reply<Option<Row>> {
        let (table, key) = (table.clone(), key.clone());
        self.call(async move |host| host.store.get(&table, &key, index).await).await
    }

    async fn range(&self, table: &Table, key: &Key, from: u64, limit: usize) -> Reply<Vec<Row>> {
        let (table, key) = (table.clone(), key.clone());
        self.call(async move |host| host.store.range(&table, &key, from, limit).await).await
    }

    async fn put(&self, table: &Table, key: &Key, puts: Vec<Put>) -> Vec<Reply<()>> {
        let (remote, table, key, rows) = (self.clone(), table.clone(), key.clone(), puts.len());
        let put = async move {
            let request = async move |host: Rc<Storage>| Ok(host.put(&table, &key, puts).await);
            let verdicts = remote.named_call(Some("put sent"), request);
            verdicts.await.unwrap_or_else(|error| vec![Err(error); rows])
        };
        if self.world.is_weakened(Weakening::EarlyAnswer) {
            tokio::spawn(put);
            return vec![Ok(()); rows];
        }
        put.await
    }

    async fn truncate(&self, table: &Table, key: &Key, floor: u64) -> Reply<()> {
        let (table, key) = (table.clone(), key.clone());
        self.call(async move |host| host.truncate(&table, &key, floor).await).await
    }

    async fn clear(&self, table: &Table, sentinel: Option<&Sentinel>) -> Reply<()> {
        let table = table.clone();
        let sentinel = sentinel.cloned();
        self.call(async move |host| host.store.clear(&table, sentinel.as_ref()).await).await
    }
}
