//! The test-only protocol: calls over turmoil's TCP, one at a time on each pooled connection.
//!
//! A message is the eight-byte number of a parcel, which holds the request or the reply. So a
//! message is lost, held or late exactly as its bytes are, and no type needs a wire format.
//!
//! Sockets belong to local tasks only. A crash drops those in a fixed order, but `tokio::spawn`ed
//! ones in an order that depends on ids from a counter that all tests share.

use std::any::Any;
use std::cell::RefCell;
use std::io;
use std::marker::PhantomData;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::Arc;

use fenced_writer::store::StoreError;
use futures::future::{FutureExt, LocalBoxFuture};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use turmoil::net::{TcpListener, TcpStream};

use crate::world::World;

const PORT: u16 = 7000;

type Parcel = Box<dyn Any + Send>;

/// What to do on a host of type `H`.
type Request<H> = Box<dyn FnOnce(Rc<H>) -> LocalBoxFuture<'static, Parcel> + Send>;

/// The parcels that were sent, by number.
#[derive(Default)]
pub(crate) struct Parcels(Mutex<Vec<Option<Parcel>>>);

impl Parcels {
    async fn send(&self, stream: &mut TcpStream, parcel: Parcel) -> io::Result<()> {
        let number = {
            let mut parcels = self.0.lock();
            parcels.push(Some(parcel));
            parcels.len() - 1
        };
        stream.write_u64(number as u64).await
    }

    async fn receive(&self, stream: &mut TcpStream) -> io::Result<Parcel> {
        let number = stream.read_u64().await?;
        Ok(self.0.lock()[number as usize].take().expect("a message arrives at most once"))
    }
}

/// Answers calls until the host crashes. A request runs to its end even if its caller has gone.
pub(crate) async fn serve<H: 'static>(world: Arc<World>, host: Rc<H>) -> turmoil::Result {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
    loop {
        let (mut stream, _) = listener.accept().await?;
        let (world, host) = (world.clone(), host.clone());
        spawn_local(async move {
            while let Ok(parcel) = world.parcels.receive(&mut stream).await {
                let request = parcel.downcast::<Request<H>>().expect("a request for this host");
                let reply = request(host.clone()).await;
                let _ = world.parcels.send(&mut stream, reply).await;
            }
        });
    }
}

/// Makes calls to a host of type `H`. It has no deadline, so the code above must bring its own.
pub(crate) struct Line<H> {
    calls: mpsc::UnboundedSender<Call>,
    host: PhantomData<fn(H)>,
}

struct Call {
    name: Option<&'static str>,
    request: Parcel,
    caller: oneshot::Sender<Result<Parcel, StoreError>>,
}

impl<H: 'static> Line<H> {
    pub(crate) fn to(host: &'static str, world: &Arc<World>) -> Self {
        let (calls, mut queue) = mpsc::unbounded_channel();
        let line = Self { calls, host: PhantomData };
        let (world, idle) = (world.clone(), Rc::new(RefCell::new(Vec::new())));
        spawn_local(async move {
            while let Some(Call { name, request, mut caller }) = queue.recv().await {
                let (world, idle) = (world.clone(), idle.clone());
                spawn_local(async move {
                    let exchange = exchange(&world, host, &idle, name, request);
                    tokio::select! {
                        biased;
                        reply = exchange => drop(caller.send(reply)),
                        () = caller.closed() => {}
                    }
                });
            }
        });
        line
    }

    /// Runs `request` on the host. It fails as `Later` if nothing was sent, and else as `Unknown`.
    /// A call with a `name` is counted under it as it leaves.
    pub(crate) async fn call<T: Send + 'static, F: Future<Output = T> + 'static>(
        &self,
        name: Option<&'static str>,
        request: impl FnOnce(Rc<H>) -> F + Send + 'static,
    ) -> Result<T, StoreError> {
        let request: Request<H> =
            Box::new(|host| request(host).map(|reply| Box::new(reply) as Parcel).boxed_local());
        let (caller, reply) = oneshot::channel();
        let _ = self.calls.send(Call { name, request: Box::new(request), caller });
        let reply = reply.await.map_err(StoreError::unknown)??;
        Ok(*reply.downcast().expect("the reply to this request"))
    }
}

async fn exchange(
    world: &World,
    host: &str,
    idle: &RefCell<Vec<TcpStream>>,
    name: Option<&'static str>,
    request: Parcel,
) -> Result<Parcel, StoreError> {
    let pooled = idle.borrow_mut().pop();
    let mut stream = match pooled {
        Some(stream) => stream,
        None => TcpStream::connect((host, PORT)).await.map_err(StoreError::later)?,
    };
    world.parcels.send(&mut stream, request).await.map_err(StoreError::unknown)?;
    name.into_iter().for_each(|name| world.count(name));
    let reply = world.parcels.receive(&mut stream).await.map_err(StoreError::unknown)?;
    idle.borrow_mut().push(stream);
    Ok(reply)
}

impl<H> Clone for Line<H> {
    fn clone(&self) -> Self {
        Self { calls: self.calls.clone(), host: PhantomData }
    }
}
