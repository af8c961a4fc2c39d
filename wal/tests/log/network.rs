//! A move's target on another turmoil host.
//!
//! Only a call's number crosses the network, which spares a codec. Still, the call runs on the far
//! host when a datagram gets there, and its result is seen when one gets back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use futures::future::{BoxFuture, FutureExt, Shared};
use parking_lot::Mutex;
use turmoil::net::UdpSocket;
use wal::sim::{Crash, SimDisk};
use wal::{Access, Directory, Disk, File, Target};

const PORT: u16 = 9000;

#[derive(Clone, Default)]
pub(crate) struct Network(Arc<Mutex<Vec<Shared<BoxFuture<'static, ()>>>>>);

impl Network {
    /// Runs `work` once on `host`, resending for as long as it takes.
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        host: &str,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let (sender, output) = tokio::sync::oneshot::channel();
        let number = {
            let mut calls = self.0.lock();
            calls.push(work.map(|it| drop(sender.send(it))).boxed().shared());
            (calls.len() as u64 - 1).to_le_bytes()
        };
        let socket = UdpSocket::bind(("0.0.0.0", 0)).await.unwrap();
        let (to, mut answer) = ((turmoil::lookup(host), PORT), [0xff; 8]);
        while answer != number {
            socket.send_to(&number, to).await.unwrap();
            let patience = Duration::from_millis(100);
            drop(tokio::time::timeout(patience, socket.recv_from(&mut answer)).await);
        }
        output.await.unwrap()
    }

    pub(crate) async fn serve(self) -> turmoil::Result {
        let socket = Arc::new(UdpSocket::bind(("0.0.0.0", PORT)).await?);
        loop {
            let mut number = [0; 8];
            let (_, caller) = socket.recv_from(&mut number).await?;
            let work = self.0.lock()[u64::from_le_bytes(number) as usize].clone();
            let socket = socket.clone();
            tokio::spawn(work.then(move |()| async move { socket.send_to(&number, caller).await }));
        }
    }
}

/// Something that lives on the host named `target`.
pub(crate) struct Far<T>(Network, Arc<tokio::sync::Mutex<T>>);

impl<T> Far<T> {
    fn beside<U>(&self, other: U) -> Far<U> {
        Far(self.0.clone(), Arc::new(other.into()))
    }
}

impl<T> Clone for Far<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<T> fmt::Debug for Far<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Far")
    }
}

/// Evaluates the expression on the far host, with `$it` as the thing that lives there.
macro_rules! there {
    ($far:expr, $it:pat => $call:expr) => {{
        let thing = $far.1.clone();
        let work = async move {
            let $it = thing.lock().await;
            $call
        };
        $far.0.call("target", work).await
    }};
}

/// A disk, and the latest request to lock each of its directories.
pub(crate) type FarDisk = Far<(SimDisk, BTreeMap<String, usize>)>;

impl FarDisk {
    pub(crate) fn new(network: &Network, disk: &SimDisk) -> Self {
        Self(network.clone(), Arc::new((disk.clone(), BTreeMap::new()).into()))
    }
}

#[async_trait]
impl Target for FarDisk {
    fn name(&self) -> &str {
        "target"
    }

    async fn lock(&self, directory: &str, create: bool) -> io::Result<Box<dyn Directory>> {
        let (name, request) = (directory.to_owned(), self.0.0.lock().len());
        let locked = there!(self, mut far => {
            let (disk, requests) = &mut *far;
            let latest = requests.entry(name.clone()).or_default();
            if request < *latest {
                return Err(io::Error::other("a stale request"));
            }
            *latest = request;
            // Cuts off every handle of the earlier lock, as the trait asks.
            disk.crash(Crash::Kill);
            disk.lock(name.as_ref(), create).await
        });
        Ok(Box::new(self.beside(locked?)))
    }
}

#[async_trait]
impl Directory for Far<Box<dyn Directory>> {
    async fn list(&self) -> io::Result<Vec<String>> {
        there!(self, it => it.list().await)
    }

    async fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let name = name.to_owned();
        Ok(Box::new(self.beside(there!(self, it => it.open(&name, access).await)?)))
    }

    async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let (from, to) = (from.to_owned(), to.to_owned());
        there!(self, it => it.rename(&from, &to).await)
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        let name = name.to_owned();
        there!(self, it => it.remove(&name).await)
    }

    async fn sync(&self) -> io::Result<()> {
        there!(self, it => it.sync().await)
    }

    async fn free_space(&self) -> io::Result<u64> {
        there!(self, it => it.free_space().await)
    }

    async fn unlock(&self) {
        there!(self, it => it.unlock().await);
    }
}

#[async_trait]
impl File for Far<Box<dyn File>> {
    async fn size(&mut self) -> io::Result<u64> {
        there!(self, mut it => it.size().await)
    }

    async fn read_at(&mut self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let mut bytes = vec![0; buffer.len()];
        let (count, bytes) =
            there!(self, mut it => (it.read_at(&mut bytes, position).await, bytes));
        buffer.copy_from_slice(&bytes);
        count
    }

    async fn write_at(&mut self, bytes: &[u8], position: u64) -> io::Result<usize> {
        let bytes = bytes.to_vec();
        there!(self, mut it => it.write_at(&bytes, position).await)
    }

    async fn sync(&mut self) -> io::Result<()> {
        there!(self, mut it => it.sync().await)
    }
}
