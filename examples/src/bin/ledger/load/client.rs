//! One HTTP connection to a ledger.

use std::str::FromStr;

use anyhow::{Context, bail, ensure};
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::net::TcpStream;

use super::plan::Posting;

/// Where a ledger is served.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    address: String,
    host: HeaderValue,
    prefix: String,
}

impl FromStr for Target {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> anyhow::Result<Self> {
        let url: Uri = url.parse()?;
        ensure!(url.scheme_str().is_none_or(|scheme| scheme == "http"), "only http:// is spoken");
        let host = url.host().context("it names no host")?;
        let address = format!("{host}:{}", url.port_u16().unwrap_or(80));
        let prefix = url.path().trim_end_matches('/').to_owned();
        Ok(Self { host: address.parse()?, address, prefix })
    }
}

/// A ledger's final word on a posting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Booked {
    pub(crate) position: u64,
    pub(crate) balance: i64,
    #[serde(skip)]
    pub(crate) accepted: bool,
}

pub(super) enum Reply {
    Booked {
        booked: Booked,
        replayed: bool,
    },
    /// The posting may or may not be booked, for this reason.
    Again(String),
}

pub(super) struct Client {
    target: Target,
    connection: Option<SendRequest<String>>,
}

impl Client {
    pub(super) async fn connect(target: &Target) -> anyhow::Result<Self> {
        Ok(Self { target: target.clone(), connection: Some(connect(target).await?) })
    }

    /// Fails if the answer is none that a ledger gives to a sound request.
    pub(super) async fn post(&mut self, posting: &Posting) -> anyhow::Result<Reply> {
        let response = match self.exchange(posting).await {
            Ok(response) => response,
            Err(error) => return Ok(Reply::Again(format!("{error:#}"))),
        };
        let (status, body) = (response.status(), response.body());
        match status {
            StatusCode::CREATED | StatusCode::ACCEPTED | StatusCode::CONFLICT => {
                let booked = serde_json::from_slice(body).context("the answer is no entry")?;
                Ok(Reply::Booked {
                    booked: Booked { accepted: status.is_success(), ..booked },
                    replayed: response.headers().contains_key("idempotent-replayed"),
                })
            }
            _ if status.is_server_error() => Ok(Reply::Again(describe(status, body))),
            _ => bail!("the server answered {}", describe(status, body)),
        }
    }

    async fn exchange(&mut self, posting: &Posting) -> anyhow::Result<hyper::Response<Vec<u8>>> {
        // Taken, so that a connection that fails or is abandoned midway is not used again.
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => connect(&self.target).await?,
        };
        let path = format!("{}/accounts/{}/entries", self.target.prefix, posting.account());
        let request = Request::post(path)
            .header(HOST, &self.target.host)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .header("idempotency-key", posting.id())
            .body(format!("{{\"amount\":{}}}", posting.amount))?;
        connection.ready().await?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes().into();
        self.connection = Some(connection);
        Ok(hyper::Response::from_parts(head, body))
    }
}

async fn connect(target: &Target) -> anyhow::Result<SendRequest<String>> {
    let stream = TcpStream::connect(&target.address).await;
    let stream = stream.with_context(|| format!("cannot connect to {}", target.address))?;
    stream.set_nodelay(true)?;
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

fn describe(status: StatusCode, body: &[u8]) -> String {
    format!("{status}: {}", String::from_utf8_lossy(&body[..body.len().min(400)]))
}
