//! Bulk SQL lookups behind axum: each request asks for one user, and concurrent requests share one
//! query. It reads PostgreSQL's own list of roles, so any database will do.
//!
//! ```sh
//! cargo run -p tower-ferry --example sql_lookups -- postgres://localhost/postgres
//! curl http://127.0.0.1:3000/users/10
//! ```

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Router, routing::get};
use ferry::{Ferry, FerryLayer, Lookup};
use tokio::net::TcpListener;
use tokio_postgres::{Client, Error, NoTls};
use tower::{BoxError, ServiceBuilder};

type Users = Ferry<u32, Option<String>, Error>;

async fn fetch(db: Arc<Client>, ids: Vec<u32>) -> Result<Vec<(u32, String)>, Error> {
    println!("one query for {} users", ids.len());
    let rows = db.query("SELECT oid, rolname FROM pg_roles WHERE oid = ANY($1)", &[&ids]).await?;
    Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
}

async fn user(State(users): State<Users>, Path(id): Path<u32>) -> Result<String, StatusCode> {
    match users.submit(id).await {
        Ok(found) => found.ok_or(StatusCode::NOT_FOUND),
        Err(error) => {
            eprintln!("user {id}: {error}");
            Err(StatusCode::SERVICE_UNAVAILABLE)
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("usage: sql_lookups POSTGRES_URL")?;
    let (db, connection) = tokio_postgres::connect(&url, NoTls).await?;
    tokio::spawn(connection);
    let db = Arc::new(db);

    let users = ServiceBuilder::new()
        .layer(FerryLayer::builder().max_batch_size(256).build()?)
        .layer_fn(Lookup::new)
        .service_fn(move |ids| fetch(db.clone(), ids));

    let listener = TcpListener::bind("127.0.0.1:3000").await?;
    println!("listening on {}", listener.local_addr()?);
    let app = Router::new().route("/users/{id}", get(user)).with_state(users);
    Ok(axum::serve(listener, app).await?)
}
