//! The Rust `scylla` driver, unmodified, against a server on loopback.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::frame::Compression;
use scylla::response::PagingState;
use scylla::statement::batch::Batch;
use scylla::value::{Counter, MaybeUnset};
use scylla::{DeserializeValue, SerializeValue};
use trefoil_cassandra::Server;
use trefoil_engine::Options;
use trefoil_net::{Host, Poller, Settings};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[derive(Debug, PartialEq, SerializeValue, DeserializeValue)]
struct Place {
    city: String,
    floor: Option<i32>,
}

async fn connect(schema: &[&str]) -> Outcome<Session> {
    let engine = trefoil_session::open(Path::new(trefoil_session::IN_MEMORY), Options::new())?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let builder = SessionBuilder::new().known_node_addr(listener.local_addr()?);
    let gate = trefoil_session::access::Gate::new(&engine, true)?.with_user("app", "secret")?;
    let host = Host::new(trefoil_session::Session::new(&engine), gate, Settings::default());
    // It serves until the tests end.
    std::mem::forget(Poller::start(&host, vec![Server::new(host.clone()).port(listener)?])?);
    let session = builder.user("app", "secret").compression(Some(Compression::Lz4)).build().await?;
    session
        .query_unpaged(
            "CREATE KEYSPACE app WITH replication = {'class': 'NetworkTopologyStrategy'}",
            (),
        )
        .await?;
    session.use_keyspace("app", false).await?;
    for definition in schema {
        session.query_unpaged(*definition, ()).await?;
    }
    Ok(session)
}

#[tokio::test]
async fn typed_values_go_in_and_come_back() -> Outcome {
    let session = connect(&[
        "CREATE TYPE place (city text, floor int)",
        "CREATE TABLE t (k int PRIMARY KEY, at place, tags set<text>, seen map<int, double>, v vector<float, 2>, note text)",
    ])
    .await?;
    let row = (
        Place { city: "Bern".repeat(500), floor: None },
        BTreeSet::from(["a".to_owned(), "b".to_owned()]),
        BTreeMap::from([(1, 0.5)]),
        vec![1.0_f32, 2.0],
    );
    let insert = session
        .prepare("INSERT INTO t (k, at, tags, seen, v, note) VALUES (?, ?, ?, ?, ?, ?)")
        .await?;
    let values = (7, &row.0, &row.1, &row.2, &row.3, MaybeUnset::<&str>::Unset);
    session.execute_unpaged(&insert, values).await?;

    let found = session.query_unpaged("SELECT at, tags, seen, v FROM t WHERE k = ?", (7,)).await?;
    assert_eq!(row, found.into_rows_result()?.single_row()?);
    let token = session
        .query_unpaged("SELECT token(k) FROM t", ())
        .await?
        .into_rows_result()?
        .single_row::<(i64,)>()?;
    assert_eq!(insert.calculate_token(&values)?.map(|token| token.value()), Some(token.0));

    let cluster = session.get_cluster_state();
    let keyspace = cluster.get_keyspace("app").ok_or("the driver did not learn of the keyspace")?;
    assert_eq!(keyspace.tables["t"].partition_key, ["k"]);
    assert_eq!(keyspace.user_defined_types["place"].field_types.len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_batch_is_read_back_in_pages() -> Outcome {
    let session = connect(&["CREATE TABLE t (k int, c int, PRIMARY KEY (k, c))"]).await?;
    let (insert, mut batch) =
        (session.prepare("INSERT INTO t (k, c) VALUES (1, ?)").await?, Batch::default());
    (0..25).for_each(|_| batch.append_statement(insert.clone()));
    session.batch(&batch, (0..25).map(|c| (c,)).collect::<Vec<_>>()).await?;

    let mut select = session.prepare("SELECT c FROM t WHERE k = 1").await?;
    select.set_page_size(10);
    select.set_use_cached_result_metadata(true);
    let (mut pages, mut state) = (Vec::new(), Some(PagingState::start()));
    while let Some(current) = state {
        let (page, next) = session.execute_single_page(&select, (), current).await?;
        pages.push(
            page.into_rows_result()?
                .rows::<(i32,)>()?
                .map(|row| Ok(row?.0))
                .collect::<Outcome<Vec<_>>>()?,
        );
        state = next.into_paging_control_flow().continue_value();
    }
    assert_eq!(pages, (0..25).collect::<Vec<_>>().chunks(10).collect::<Vec<_>>());
    Ok(())
}

#[tokio::test]
async fn many_streams_share_one_counter() -> Outcome {
    let session = Arc::new(connect(&["CREATE TABLE t (k int PRIMARY KEY, n counter)"]).await?);
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..200 {
        let session = session.clone();
        tasks.spawn(async move {
            session.query_unpaged("UPDATE t SET n = n + 1 WHERE k = 1", ()).await
        });
    }
    for outcome in tasks.join_all().await {
        outcome?;
    }
    let total = session
        .query_unpaged("SELECT n FROM t", ())
        .await?
        .into_rows_result()?
        .single_row::<(Counter,)>()?;
    assert_eq!(total, (Counter(200),));
    Ok(())
}
