//! The HTTP interface.

mod input;
mod problem;
mod room;
mod server;

use std::fmt::Display;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use fenced_writer::Error;
use input::{AccountName, IdempotencyKey, Page};
use problem::{Problem, RefusedEntry};
use room::Room;
use serde::Serialize;
pub use server::{Limits, serve};

use crate::account::balance_after;
use crate::{Backend, Ledger, Line};

/// Outlasts several retransmissions of a lost packet.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a read may wait for the store. Writes have the writer's deadlines.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// Shorter than the patience of a load balancer's probe, so that the probe learns the cause.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);

static IDEMPOTENT_REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

/// The ledger's routes, to be served, nested or merged. They have no authentication.
pub fn router<St: Backend, S>(ledger: Ledger<St>) -> Router<S> {
    routes(ledger, CLIENT_TIMEOUT)
}

fn routes<St: Backend, S>(ledger: Ledger<St>, patience: Duration) -> Router<S> {
    let book = move |State(ledger), account, id, body| book(ledger, account, id, body, patience);
    let room = Room::new();
    let statement = move |State(ledger), account, page| statement(ledger, account, page, room);
    Router::new()
        .route("/accounts/{account}/entries", post(book).get(statement))
        .route("/accounts/{account}", get(summary))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "see the Allow header")
        })
        .with_state(ledger)
}

async fn book<St: Backend>(
    ledger: Ledger<St>,
    AccountName(account): AccountName,
    id: Result<IdempotencyKey, Problem>,
    body: Body,
    patience: Duration,
) -> Result<Response, Problem> {
    #[derive(Serialize)]
    struct Booked {
        position: u64,
        balance: i64,
        status: &'static str,
    }

    // Read even without a key, since an unread body costs the client its connection.
    let amount = input::amount(body, patience).await;
    let posted = ledger.post(account, id?.0, amount?).await.map_err(not_booked)?;

    let (position, balance) = (posted.position, balance_after(posted.outcome));
    let mut response = match posted.outcome {
        Err(refusal) => {
            Problem::refused(RefusedEntry { position, balance }, refusal).into_response()
        }
        Ok(_) if posted.is_projected() => {
            json(StatusCode::CREATED, &Booked { position, balance, status: "projected" })
        }
        Ok(_) => json(StatusCode::ACCEPTED, &Booked { position, balance, status: "committed" }),
    };
    if posted.replayed {
        response.headers_mut().insert(&IDEMPOTENT_REPLAYED, HeaderValue::from_static("true"));
    }
    Ok(response)
}

fn not_booked(error: Error) -> Problem {
    match error {
        Error::Mismatch { position } => Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            format_args!(
                "this Idempotency-Key was used with another amount, at position {position}"
            ),
        ),
        Error::Failed(_) => Problem::unavailable(error),
        _ if error.is_transient() => Problem::unavailable(error),
        _ => {
            tracing::error!(%error, "a posting failed");
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error)
        }
    }
}

async fn summary<St: Backend>(
    State(ledger): State<Ledger<St>>,
    AccountName(account): AccountName,
) -> Result<Response, Problem> {
    match within(READ_TIMEOUT, ledger.summary(account)).await? {
        Some(summary) => Ok(json(StatusCode::OK, &summary)),
        None => Err(Problem::new(StatusCode::NOT_FOUND, "there is no such account")),
    }
}

async fn statement<St: Backend>(
    ledger: Ledger<St>,
    AccountName(account): AccountName,
    page: Page,
    room: Room,
) -> Result<Response, Problem> {
    #[derive(Serialize)]
    struct Statement {
        entries: Vec<Line>,
    }

    let reserved = room.reserve(page.limit).await?;
    let entries = within(READ_TIMEOUT, ledger.statement(account, page.from, page.limit)).await?;
    Ok(respond(StatusCode::OK, reserved.fill(encode(&Statement { entries }))))
}

async fn health<St: Backend>(State(ledger): State<Ledger<St>>) -> Result<&'static str, Problem> {
    within(HEALTH_TIMEOUT, ledger.check_health()).await.map(|()| "ok\n")
}

async fn metrics<St: Backend>(State(ledger): State<Ledger<St>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], ledger.metrics().to_string())
}

async fn within<T>(
    limit: Duration,
    read: impl Future<Output = Result<T, impl Display>>,
) -> Result<T, Problem> {
    match tokio::time::timeout(limit, read).await {
        Ok(answer) => answer.map_err(Problem::unavailable),
        Err(_) => Err(Problem::unavailable(format_args!("the store was silent for {limit:?}"))),
    }
}

fn json(status: StatusCode, body: &impl Serialize) -> Response {
    respond(status, encode(body))
}

fn encode(body: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(body).expect("answers hold only numbers and text");
    // So that a shell's prompt starts on a line of its own.
    bytes.push(b'\n');
    bytes
}

fn respond(status: StatusCode, json: impl Into<Body>) -> Response {
    let mut response = Response::new(json.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
