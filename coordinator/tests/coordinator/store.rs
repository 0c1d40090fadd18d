use std::time::Duration;

use futures_util::future::join_all;
use muster::pki::ClusterSecrets;
use muster::store::{Cluster, Database, Definition, Event, EventKind, LockedStore, MasterKey, Store};
use muster_common::spec::Blueprint;
use muster_common::timestamp::Timestamp;
use rusqlite::types::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tempfile::TempDir;

use crate::support::*;

struct Place {
    url: String,
    key: muster_common::secret::Secret,
    _folder: TempDir,
}

impl Place {
    async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let url = postgres().await.unwrap_or_else(|| format!("sqlite://{}/test.db", folder.path().display()));
        Self { url, key: MasterKey::generate(), _folder: folder }
    }

    /// Each call stands for another coordinator.
    async fn open(&self) -> anyhow::Result<Store> {
        Ok(LockedStore::open(&self.url.parse::<Database>()?).await?.unlock(MasterKey::parse(&self.key)?))
    }
}

/// Every cell that it returns, as text.
pub async fn sql(url: &str, statement: &str) -> Vec<String> {
    let Some(path) = url.strip_prefix("sqlite://") else {
        let mut connection = PgConnection::connect(url).await.unwrap();
        let rows = sqlx::raw_sql(AssertSqlSafe(statement)).fetch_all(&mut connection).await.unwrap();
        return rows.iter().flat_map(|row| (0..row.len()).map(|column| row.get_unchecked(column))).collect();
    };
    let connection = rusqlite::Connection::open(path).unwrap();
    let mut statement = connection.prepare(statement).unwrap();
    let (width, mut cells) = (statement.column_count(), Vec::new());
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next().unwrap() {
        cells.extend((0..width).map(|column| match row.get_unwrap(column) {
            Value::Integer(number) => number.to_string(),
            Value::Text(text) => text,
            other => panic!("{other:?}"),
        }));
    }
    cells
}

/// Every cell of every table.
pub async fn all_cells(coordinator: &Coordinator) -> Vec<String> {
    let tables = match coordinator.database {
        Some(_) => "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public' ORDER BY 1",
        None => "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1",
    };
    let (url, mut cells) = (coordinator.database_url(), Vec::new());
    for table in sql(&url, tables).await {
        cells.extend(sql(&url, &format!("SELECT * FROM {table}")).await);
    }
    cells
}

fn blueprint(rest: &str) -> Blueprint {
    let (reading, sources) = muster_common::spec::read(spec(rest).as_bytes(), &mut |_| unreachable!());
    Blueprint { spec: reading.spec.unwrap(), version: K0S.parse().unwrap(), sources }
}

async fn create(store: &Store) -> Option<Cluster> {
    let blueprint = blueprint(POOLS);
    let definition =
        Definition { secrets: ClusterSecrets::generate(blueprint.spec.distro).unwrap(), blueprint };
    let mut session = store.write().await.unwrap();
    let cluster = session.create_cluster(definition, Timestamp::now()).await.unwrap();
    session.commit().await.unwrap();
    cluster
}

#[tokio::test]
async fn a_cluster_is_created_once_and_read_back_whole() {
    let place = Place::new().await;
    let (one, other) = (place.open().await.unwrap(), place.open().await.unwrap());
    let created: Vec<_> = join_all([create(&one), create(&other)]).await.into_iter().flatten().collect();
    assert_eq!(place.open().await.unwrap().read().await.unwrap().clusters().await.unwrap(), created);
    assert_eq!(created.len(), 1);
}

#[tokio::test]
async fn a_stale_revision_cannot_be_saved() {
    let place = Place::new().await;
    let store = place.open().await.unwrap();
    let mut cluster = create(&store).await.unwrap();
    let mut stale = cluster.clone();
    let mut session = store.write().await.unwrap();
    session.save_cluster(&mut cluster).await.unwrap();
    assert_says(
        &session.save_cluster(&mut stale).await.unwrap_err().to_string(),
        "changed while it was being planned",
    );
}

#[tokio::test]
async fn writers_in_two_coordinators_take_turns() {
    let place = Place::new().await;
    let stores = [place.open().await.unwrap(), place.open().await.unwrap()];
    let id = create(&stores[0]).await.unwrap().id().clone();
    let writes = (0..20).map(async |n| {
        let mut session = stores[n % 2].write().await.unwrap();
        let mut cluster = session.lock_cluster(&id).await.unwrap().unwrap();
        cluster.state.filled_pools.insert(format!("p{n}").parse().unwrap());
        session.save_cluster(&mut cluster).await.unwrap();
        session.commit().await.unwrap();
    });
    join_all(writes).await;
    let state = stores[1].read().await.unwrap().cluster(&id).await.unwrap().unwrap().state;
    assert_eq!((state.revision, state.filled_pools.len()), (21, 20));
}

#[tokio::test]
async fn only_a_committed_definition_is_ever_seen() {
    let place = Place::new().await;
    let (writer, reader) = (place.open().await.unwrap(), place.open().await.unwrap());
    let id = create(&writer).await.unwrap().id().clone();
    for (endpoint, commit, expected) in [("undone", false, None), ("kept", true, Some("kept"))] {
        let mut session = writer.write().await.unwrap();
        let mut cluster = session.lock_cluster(&id).await.unwrap().unwrap();
        session
            .redefine_cluster(&mut cluster, blueprint(&format!("{POOLS}endpoint: {endpoint}")))
            .await
            .unwrap();
        session.cluster(&id).await.unwrap();
        if commit {
            session.commit().await.unwrap()
        } else {
            drop(session)
        }
        for store in [&writer, &reader] {
            let seen = store.read().await.unwrap().cluster(&id).await.unwrap().unwrap();
            assert_eq!(seen.spec().endpoint.as_ref().map(|endpoint| endpoint.host()), expected);
        }
    }
}

#[tokio::test]
async fn events_keep_their_order_and_the_oldest_are_pruned() {
    let place = Place::new().await;
    let store = place.open().await.unwrap();
    let mut session = store.write().await.unwrap();
    for n in 0..10 {
        session.add_event(&Event::new(EventKind::Enrolled, n.to_string())).await.unwrap();
    }
    session.keep_latest_events(3).await.unwrap();
    let kept: Vec<_> =
        session.events(None, 100).await.unwrap().into_iter().map(|event| event.message).collect();
    assert_eq!(kept, ["7", "8", "9"]);
}

#[tokio::test]
async fn a_lease_is_held_by_one_at_a_time() {
    let place = Place::new().await;
    let (one, other) = (place.open().await.unwrap(), place.open().await.unwrap());
    // Only PostgreSQL is ever shared.
    let other = if has_postgres() { &other } else { &one };
    // Of these subjects, some have a negative hash.
    for subject in ["a", "b", "c", "d"].map(String::from) {
        let held = one.lease(subject.clone(), Duration::ZERO).await.unwrap().unwrap();
        assert!(other.is_leased(subject.clone()).await.unwrap());
        assert!(other.lease(subject.clone(), Duration::ZERO).await.unwrap().is_none());
        assert!(!other.is_leased("else".into()).await.unwrap());
        drop(held);
        assert!(other.lease(subject, PATIENCE).await.unwrap().is_some());
    }
}
