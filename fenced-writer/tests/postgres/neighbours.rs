//! Many keys in one statement, and what one key's trouble does to the others.

use std::assert_matches;
use std::time::Duration;

use fenced_writer::store::{Store, StoreError};
use fenced_writer::{Fence, PostgresStore};
use futures::future::join_all;
use tokio::time::{sleep, timeout};

use crate::harness::{SERVER, commit, create, fence, land, patient, pool, store, turn};

async fn commit_each(store: &PostgresStore, fences: &[Fence]) -> Vec<Result<(), StoreError>> {
    join_all((0..).zip(fences).map(|(key, fence)| store.commit(commit(key, *fence, ["next"]))))
        .await
}

/// Makes the server raise, for each entry whose id is five characters long, that SQLSTATE.
fn raise_ids_as_errors(schema: &str) {
    SERVER.sql(&format!(
        "CREATE FUNCTION {schema}.raise() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE 'as asked' USING ERRCODE = encode(NEW.id, 'escape'); END $$;
        CREATE TRIGGER raise BEFORE INSERT ON {schema}.entries FOR EACH ROW
            WHEN (length(NEW.id) = 5) EXECUTE FUNCTION {schema}.raise()"
    ));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn concurrent_commits_share_a_few_transactions() {
    create(&store("sharing").await, 1000).await;
    let transactions = SERVER.sql("SELECT count(DISTINCT xmin::text) FROM sharing.entries");
    assert!(transactions.parse::<u32>().unwrap() <= 20, "{transactions}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_conflict_a_resent_id_and_bad_data_each_fail_alone_and_write_nothing() {
    let store = store("alone").await;
    let fences = create(&store, 100).await;
    SERVER.sql("ALTER TABLE alone.entries ADD CHECK (id <> 'bad')");

    let verdicts = join_all((0..).zip(&fences).map(|(key, fence)| {
        store.commit(match key {
            20 => commit(key, fences[21], ["new"]),
            50 => commit(key, *fence, ["new", "first"]),
            80 => commit(key, *fence, ["new", "bad"]),
            _ => commit(key, *fence, ["new", "newer"]),
        })
    }))
    .await;

    for (key, verdict) in (0..).zip(verdicts) {
        let length = match (key, verdict) {
            (20 | 50, Err(StoreError::Refused)) => 1,
            (80, Err(error)) if error.to_string().contains("23514") => 1,
            (key, Ok(())) if ![20, 50, 80].contains(&key) => 3,
            other => panic!("{other:?}"),
        };
        let log = store.read(&key.into(), 0, 10).await.unwrap();
        assert_eq!((log.record.extent.fence.length, log.entries.len() as u64), (length, length));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn steady_resends_make_the_server_undo_only_one_statement() {
    let store = store("resends").await;
    let mut fences = create(&store, 10).await;
    // A sequence also counts the rows that are rolled back.
    SERVER.sql(
        "CREATE SEQUENCE resends.tried;
        ALTER TABLE resends.entries ADD CHECK (id <> 'first' OR nextval('resends.tried') > 0) NOT VALID",
    );
    for round in 0..10 {
        let id = |key| if key == 5 { "first".to_owned() } else { round.to_string() };
        let send = |key: u64| store.commit(commit(key, fences[key as usize], [id(key)]));
        let verdicts = join_all((0..10).map(send)).await;
        assert!(verdicts.iter().map(Result::is_err).eq((0..10).map(|key| key == 5)));
        fences = join_all((0..10_u64).map(|key| fence(&store, key))).await;
    }
    assert_eq!(SERVER.sql("SELECT last_value, is_called FROM resends.tried"), "1|t");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_error_code_reaches_its_own_caller_as_the_right_kind() {
    let store = store("codes").await;
    raise_ids_as_errors("codes");
    let kinds = [
        ("23505 40001 40P01", "Refused"),
        ("53100 53200 55P03 57P03", "Later"),
        ("08006 40003 22001 XX000", "Unknown"),
    ];
    for (code, kind) in kinds.iter().flat_map(|(all, kind)| all.split(' ').map(move |c| (c, kind)))
    {
        let error = store.commit(commit("key", Fence::START, [code])).await.unwrap_err();
        assert!(format!("{error:?}").starts_with(kind), "{code} gave {error:?}");
    }
    assert_eq!(fence(&store, "key").await, Fence::START);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn held_keys_wait_for_the_turns_to_end_while_their_neighbours_go_on() {
    let (store, rival) = (store("held").await, store("held").await);
    let fences = create(&store, 40).await;
    let held = [0, 1, 2, 23];
    let mut turns = Vec::new();
    for key in held {
        turns.push(turn(&rival, key).await);
    }

    let send = |(key, fence): (u64, &Fence)| {
        let (store, commit) = (store.clone(), commit(key, *fence, ["next"]));
        (key, tokio::spawn(async move { store.commit(commit).await }))
    };
    let (waiting, free): (Vec<_>, Vec<_>) =
        (0..).zip(&fences).map(send).partition(|(key, _)| held.contains(key));
    for (_, neighbour) in free {
        neighbour.await.unwrap().unwrap();
    }
    assert!(waiting.iter().all(|(_, commit)| !commit.is_finished()));

    land(&turns[3], commit(23, fences[23], ["in turn"])).await;
    drop(turns);
    for (key, commit) in waiting {
        let verdict = commit.await.unwrap();
        assert_matches!((key, &verdict), (0..=2, Ok(())) | (23, Err(StoreError::Refused)));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commits_and_turns_go_on_however_many_other_keys_are_held() {
    // Two connections may wait for locks, and each would do so for 30 seconds.
    let store = patient("many_held").max_connections(6).connect(SERVER.url()).await.unwrap();
    let fences = create(&store, 1002).await;
    let holders = pool(&SERVER.url(), 2);
    let hold = async |keys: &str| {
        let holder = holders.get().await.unwrap();
        let lock = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT FROM many_held.records
            WHERE encode(key, 'escape')::int {keys} FOR UPDATE"
        );
        holder.batch_execute(&lock).await.unwrap();
        holder
    };
    let write = |key: u64| {
        let (store, commit) = (store.clone(), commit(key, fences[key as usize], ["next"]));
        tokio::spawn(async move {
            let store = if key.is_multiple_of(2) { turn(&store, key).await } else { store };
            land(&store, commit).await
        })
    };
    let soon = async |writes: Vec<_>| {
        let written = timeout(Duration::from_secs(15), futures::future::try_join_all(writes));
        written.await.expect("they waited behind the held keys").unwrap();
    };

    let (for_long, for_a_moment) = (hold("< 990").await, hold(">= 1000").await);
    let mut held = Vec::from_iter((0..1000).map(write));
    soon(held.split_off(990)).await;

    let delayed = Vec::from_iter((1000..1002).map(write));
    sleep(Duration::from_millis(500)).await;
    for_a_moment.batch_execute("COMMIT").await.unwrap();
    soon(delayed).await;

    assert!(held.iter().all(|write| !write.is_finished()));
    for_long.batch_execute("COMMIT").await.unwrap();
    soon(held).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn stores_that_race_for_the_same_keys_leave_one_winner_for_each() {
    let stores = join_all((0..4).map(|_| store("racing"))).await;
    let mut fences = vec![Fence::START; 200];
    for round in 0..2 {
        let verdicts = join_all(stores.iter().map(|store| commit_each(store, &fences))).await;
        for key in 0..fences.len() {
            let won = verdicts.iter().filter(|verdicts| verdicts[key].is_ok()).count();
            assert_eq!(won, 1 - round, "the second round resends the id");
            fences[key] = fence(&stores[0], key as u64).await;
        }
        let is_clean = |verdict| matches!(verdict, Ok(()) | Err(StoreError::Refused));
        assert!(verdicts.into_iter().flatten().all(is_clean));
    }
}
