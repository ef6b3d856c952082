//! PostgreSQL. A commit is one round trip: its statements are sent together, one for each table, with arrays of rows.

mod tls;
mod url;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::error::Error as _;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use tokio::runtime::Runtime;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, NoTls, Statement};
pub use url::Url;

use crate::database::{Database, Edit, Row, Sql, Timeout, Value, Verb};
use crate::error::{Error, Result};
use crate::lease::Lease;
use crate::schema::{Column, Table, names};

/// Holds the leader record's key until the transaction ends, and divides by zero if the epoch is another's.
const FENCE: &str = "SELECT 1 / count(*) FROM (SELECT FROM seat WHERE epoch = $1 FOR KEY SHARE) AS own";
/// Whatever the server's default, a commit is on its disk when it returns. And names are looked up only in the
/// cell's own schema, so that a namesake earlier in the search path is never taken for one of its tables.
const SESSION: &str = "SELECT set_config('synchronous_commit', 'on', false) \
    WHERE current_setting('synchronous_commit') = 'off'; SET default_transaction_isolation = 'read committed'; \
    SELECT set_config('search_path', relnamespace::regnamespace::text, false) FROM pg_class \
    WHERE oid = to_regclass('seat')";
/// A statement's arrays stay far below the protocol's 1 GiB.
const STATEMENT_BYTES: usize = 16 << 20;

/// How long a commit is waited for, and how much longer for each of its rows.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(15);
const ROW_TIME: Duration = Duration::from_millis(1);

static SQL: Sql = Sql {
    bytes: "BYTEA",
    integer: "BIGINT",
    clustered: "",
    begin_writing: "BEGIN",
    begin_snapshot: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    find_leader_table: "SELECT 1 WHERE to_regclass('seat') IS NOT NULL",
    list_tables: "SELECT convert_to(relname, 'UTF8') FROM pg_class WHERE relnamespace = \
        (SELECT oid FROM pg_namespace WHERE nspname = current_schema())",
};

/// One connection to a PostgreSQL server.
pub struct Postgres {
    url: Url,
    session: RefCell<Session>,
    timeout: RefCell<Timeout>,
    /// Only a connection that has done nothing but read single queries may be replaced unnoticed.
    has_only_read: Cell<bool>,
    runtime: Driver,
}

/// Carries one connection's traffic while a call waits for it.
struct Driver(Option<Runtime>);

/// Does not wait for its threads, which a name look-up may hold, and which another runtime's thread must not do.
impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

struct Session {
    client: Client,
    prepared: HashMap<String, Statement>,
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        match (error.as_db_error(), error.source()) {
            (Some(said), _) if *said.code() == SqlState::DIVISION_BY_ZERO => Self::Deposed,
            // Class 57 is the server's starting or stopping.
            (Some(said), _) if said.code().code().starts_with("57P") => Self::Unreachable(said.message().into()),
            (Some(said), _) => Self::Postgres(format!("PostgreSQL says: {}", said.message())),
            (None, Some(cause)) if tls::is_handshake_failure(cause) => {
                Self::Unreachable(format!("{error}: {cause}: {}", tls::NOTHING_IN_COMMON))
            }
            (None, Some(cause)) => Self::Unreachable(format!("{error}: {cause}")),
            (None, None) => Self::Unreachable(error.to_string()),
        }
    }
}

impl Session {
    async fn open(url: &Url) -> Result<Self> {
        let mut failures = Vec::new();
        for &mode in url.attempts() {
            match Self::connect(url, mode).await {
                Ok(client) => {
                    client.batch_execute(SESSION).await?;
                    return Ok(Self { client, prepared: HashMap::new() });
                }
                Err(error) => failures.push(error),
            }
        }
        let first = failures.remove(0);
        Err(match (failures.pop(), first) {
            (Some(second), first) if second.to_string() == first.to_string() => first,
            (Some(Error::Unreachable(second)), first) => Error::Unreachable(format!("{second}; before that: {first}")),
            (Some(second), first) => Error::Postgres(format!("{second}; before that: {first}")),
            (None, first) => first,
        })
    }

    async fn connect(url: &Url, mode: SslMode) -> Result<Client> {
        let mut config = url.config().clone();
        config.ssl_mode(mode);
        if mode == SslMode::Disable {
            let (client, connection) = config.connect(NoTls).await?;
            tokio::spawn(connection);
            return Ok(client);
        }
        let (client, connection) = config.connect(tls::connector(url.tls())?).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    async fn prepare(&mut self, sql: &str) -> Result<Statement> {
        if !self.prepared.contains_key(sql) {
            self.prepared.insert(sql.into(), self.client.prepare(sql).await?);
        }
        Ok(self.prepared[sql].clone())
    }

    async fn bind<'a>(&mut self, edits: &'a [Edit]) -> Result<Vec<Bound<'a>>> {
        let mut bound = Vec::new();
        for Edit { table, verb, rows } in edits {
            let statement = self.prepare(&statement(table, *verb)).await?;
            let mut bytes = 0;
            let is_small = |_: &Vec<Value>, next: &Vec<Value>| {
                bytes +=
                    next.iter().map(|value| if let Value::Bytes(it) = value { it.len() } else { 8 }).sum::<usize>();
                bytes < STATEMENT_BYTES || std::mem::take(&mut bytes) == 0
            };
            bound.extend(rows.chunk_by(is_small).map(|rows| (statement.clone(), arrays(rows))));
        }
        Ok(bound)
    }

    /// Futures send their statements in the order in which they are first polled.
    async fn pipeline(&self, bound: &[Bound<'_>]) -> Result<()> {
        let sent = bound.iter().map(|(statement, arrays)| {
            self.client.execute_raw(statement, arrays.iter().map(|array| &**array as &dyn ToSql))
        });
        for result in join_all(sent).await {
            result?;
        }
        Ok(())
    }
}

type Bound<'a> = (Statement, Vec<Rc<dyn ToSql + 'a>>);

fn statement(table: &Table, verb: Verb) -> String {
    let count = if verb == Verb::Delete { table.key.len() } else { usize::MAX };
    let arrays = table.columns().take(count).zip(1..).map(|(column, number)| match column {
        Column::Integer(_) => format!("${number}::bigint[]"),
        Column::Bytes(_) => format!("${number}::bytea[]"),
    });
    let rows = format!("SELECT * FROM unnest({})", arrays.collect::<Vec<_>>().join(", "));
    match verb {
        Verb::Delete => format!("DELETE FROM {} WHERE ({}) IN ({rows})", table.name, names(table.key)),
        _ => table.insert(verb, &rows),
    }
}

/// One array for each column.
fn arrays(rows: &[Vec<Value>]) -> Vec<Rc<dyn ToSql + '_>> {
    let array = |column: usize| -> Rc<dyn ToSql + '_> {
        let mut numbers = Vec::new();
        let mut strings = Vec::new();
        for row in rows {
            match &row[column] {
                Value::Integer(number) => numbers.push(*number),
                Value::Bytes(bytes) => strings.push(&bytes[..]),
            }
        }
        if strings.is_empty() { Rc::new(numbers) } else { Rc::new(strings) }
    };
    (0..rows[0].len()).map(array).collect()
}

fn parameter(value: &Value) -> &dyn ToSql {
    match value {
        Value::Integer(number) => number,
        Value::Bytes(bytes) => bytes,
    }
}

fn application(holder: &str) -> String {
    // The server cuts a name at 63 bytes, and a holder's name may be longer.
    let hash = ring::digest::digest(&ring::digest::SHA256, holder.as_bytes());
    format!("gridmill leader {}", hex::encode(&hash.as_ref()[..8]))
}

fn wait<T>(runtime: &Driver, timeout: &Timeout, work: impl Future<Output = Result<T>>) -> Result<T> {
    let started = Instant::now();
    let mut work = pin!(work);
    runtime.0.as_ref().ok_or(Error::Deposed)?.block_on(async {
        loop {
            match (tokio::time::timeout(Duration::from_millis(250), &mut work).await, timeout) {
                (Ok(result), _) => return result,
                (_, Timeout::While(lease)) if !lease.holds() => return Err(Error::Deposed),
                (_, Timeout::For(limit)) if started.elapsed() > *limit => {
                    return Err(Error::Unreachable(format!("it has not answered for {} s", limit.as_secs())));
                }
                _ => {}
            }
        }
    })
}

impl Postgres {
    pub fn connect(url: &Url, timeout: Timeout) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = Driver(Some(runtime.map_err(|error| Error::Unreachable(error.to_string()))?));
        let session = wait(&runtime, &Timeout::For(2 * Lease::LENGTH), Session::open(url))?.into();
        Ok(Self { url: url.clone(), session, timeout: timeout.into(), has_only_read: true.into(), runtime })
    }

    fn run<T>(&self, work: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        wait(&self.runtime, &self.timeout.borrow(), work(&mut self.session.borrow_mut()))
    }

    fn write<T>(&self, work: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        self.has_only_read.set(false);
        self.run(work)
    }
}

impl Database for Postgres {
    fn sql(&self) -> &'static Sql {
        &SQL
    }

    fn query(&self, sql: &str, parameters: &[Value], each: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        let ask = async |session: &mut Session| {
            let statement = session.prepare(sql).await?;
            Ok(session.client.query_raw(&statement, parameters.iter().map(parameter)).await?)
        };
        self.run(async |session| {
            let rows = match ask(session).await {
                Err(Error::Unreachable(_)) if self.has_only_read.get() => {
                    *session = Session::open(&self.url).await?;
                    ask(session).await
                }
                asked => asked,
            };
            let mut rows = pin!(rows?);
            while let Some(row) = rows.try_next().await? {
                each(&row)?;
            }
            Ok(())
        })
    }

    fn execute(&self, sql: &str, parameters: &[Value]) -> Result<u64> {
        self.write(async |session| {
            let statement = session.prepare(sql).await?;
            Ok(session.client.execute_raw(&statement, parameters.iter().map(parameter)).await?)
        })
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.write(async |session| Ok(session.client.batch_execute(sql).await?))
    }

    fn apply(&self, edits: &[Edit]) -> Result<()> {
        self.write(async |session| {
            let bound = session.bind(edits).await?;
            session.pipeline(&bound).await
        })
    }

    /// After a statement has failed, the server refuses the rest, and takes `COMMIT` for `ROLLBACK`.
    fn commit(&self, epoch: u64, edits: &[Edit]) -> Result<()> {
        self.write(async |session| {
            let mut bound = vec![(session.prepare(FENCE).await?, vec![Rc::new(epoch.cast_signed()) as Rc<dyn ToSql>])];
            bound.extend(session.bind(edits).await?);
            // One list, so that nothing can overtake what is before it.
            let begin = session.prepare("BEGIN").await?;
            let end = session.prepare("COMMIT").await?;
            let all: Vec<Bound> = [(begin, Vec::new())].into_iter().chain(bound).chain([(end, Vec::new())]).collect();
            // The lease would hold for ever beside a commit that waits for a replica which is gone.
            let limit = COMMIT_TIMEOUT + ROW_TIME * edits.iter().map(|edit| edit.rows.len() as u32).sum::<u32>();
            let late = |_| Error::Unreachable(format!("a commit has not ended in {} s", limit.as_secs()));
            tokio::time::timeout(limit, session.pipeline(&all)).await.map_err(late)?
        })
    }

    fn set_timeout(&self, timeout: Timeout) {
        self.timeout.replace(timeout);
    }

    fn become_leader(&self, holder: &str) -> Result<()> {
        let name = application(holder);
        let idle_ms = Lease::LENGTH.as_millis() * 2 / 3;
        self.script(&format!("SET application_name = '{name}'; SET idle_in_transaction_session_timeout = {idle_ms}"))
    }

    /// The time-out on idle transactions does not reach a leader that stopped in the middle of a message.
    fn disconnect_leader(&self, holder: &str) -> Result<()> {
        self.script(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '{}' AND usename = user",
            application(holder)
        ))
    }
}

impl Row for tokio_postgres::Row {
    fn integer(&self, column: usize) -> Result<i64> {
        self.try_get(column).map_err(|error| Error::Damaged(error.to_string()))
    }

    fn bytes(&self, column: usize) -> Result<&[u8]> {
        self.try_get(column).map_err(|error| Error::Damaged(error.to_string()))
    }
}
