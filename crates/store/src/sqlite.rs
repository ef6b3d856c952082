//! SQLite, with a write-ahead log that is synced at every commit.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::{DirBuilder, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, ToSql, params_from_iter};

use crate::database::{Database, Edit, Row, Sql, Value, Verb, transaction};
use crate::error::{Error, Result};
use crate::schema::{LEADER_COLUMNS, Table, names};

/// By the `f_type` of statfs(2). The log needs memory that is shared through a file, which none of these gives.
const NETWORK_FILE_SYSTEMS: [(u32, &str); 6] = [
    (0x6969, "NFS"),
    (0xff53_4d42, "CIFS"),
    (0xfe53_4d42, "SMB"),
    (0x00c3_6400, "Ceph"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
];
/// A restore or a move holds the lock for as long as it copies.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// The log is copied into the database, and begun again, once it has this many pages. The length is a little over that.
const LOG_PAGES: i32 = 1000;
const LOG_BYTES: u64 = 4_400_000;

thread_local! {
    /// As of the leader's last commit. SQLite tells it to a plain function.
    static PAGES_IN_LOG: Cell<i32> = const { Cell::new(0) };
}

static SQL: Sql = Sql {
    bytes: "BLOB",
    integer: "INTEGER",
    clustered: "WITHOUT ROWID",
    begin_writing: "BEGIN IMMEDIATE",
    begin_snapshot: "BEGIN",
    find_leader_table: "SELECT 1 FROM sqlite_schema WHERE name = 'seat'",
    list_tables: "SELECT name FROM sqlite_schema",
};

/// One connection to a SQLite file.
pub struct Sqlite {
    connection: Connection,
    statements: RefCell<HashMap<(&'static str, Verb), String>>,
    path: PathBuf,
    /// Of the files that the connection has open. It opens the log at its first query.
    identity: Option<Identity>,
    log_identity: OnceCell<Option<Identity>>,
    /// For a leader, whose checkpoints alone write the file: when that last happened.
    last_written: Cell<Option<SystemTime>>,
}

/// A file's device and inode. No other file gets them while it is open.
type Identity = (u64, u64);

fn identify(path: &Path) -> Option<Identity> {
    let metadata = path.metadata().ok()?;
    Some((metadata.dev(), metadata.ino()))
}

/// SQLite names its log after the path, so a file that is opened by two hard links has two logs, and is corrupted.
pub fn refuse_hard_link(store: &Path, other: &Path) -> Result<()> {
    let has_links = other.metadata().is_ok_and(|metadata| metadata.nlink() > 1);
    if has_links && identify(store) == identify(other) && store.canonicalize().ok() != other.canonicalize().ok() {
        return Err(Error::Location(format!("{} is a hard link to the store itself", other.display())));
    }
    Ok(())
}

fn require_local(path: &Path) -> Result<()> {
    let found = path.ancestors().find_map(|place| nix::sys::statfs::statfs(place).ok());
    let Some(found) = found else { return Ok(()) };
    check_file_system(path, found.filesystem_type().0 as u32)
}

fn check_file_system(path: &Path, kind: u32) -> Result<()> {
    let Some((_, name)) = NETWORK_FILE_SYSTEMS.iter().find(|(known, _)| *known == kind) else { return Ok(()) };
    Err(Error::Location(format!(
        "{} is on {name}, where SQLite cannot keep it safe; put the store on a local disk with \
         \"--store sqlite:/var/lib/gridmill/store.sqlite\"",
        path.display()
    )))
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        require_local(path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let identity = identify(path);
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(LOCK_TIMEOUT)?;
        // In WAL mode, only FULL syncs the log at every commit.
        connection.pragma_update(None, "synchronous", "FULL")?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Self {
            connection,
            statements: RefCell::default(),
            path: path.into(),
            identity,
            log_identity: OnceCell::new(),
            last_written: Cell::new(None),
        })
    }

    /// The file is for its owner alone, and SQLite gives its log the same mode. Another program's database is refused.
    pub fn create(path: &Path) -> Result<Self> {
        require_local(path)?;
        // Closing any descriptor of a file drops the locks that this process has on it, so one that exists is left be.
        let unusable = |error| Error::Location(format!("cannot make {}: {error}", path.display()));
        if path.exists() && !path.is_file() {
            return Err(Error::Location(format!("{} is not a regular file", path.display())));
        }
        if !path.exists() {
            // What a removed store has left, a master may still have open.
            for suffix in ["-wal", "-shm"] {
                let _ = std::fs::remove_file(format!("{}{suffix}", path.display()));
            }
            if let Some(directory) = path.parent() {
                DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(unusable)?;
            }
            File::options().write(true).create_new(true).mode(0o600).open(path).map_err(unusable)?;
        }
        let sqlite = Self::open(path)?;
        let has_leader_table = sqlite.connection.prepare(&format!("SELECT {} FROM seat", LEADER_COLUMNS)).is_ok();
        if !has_leader_table
            && let Some(name) = sqlite.connection.query_row(SQL.list_tables, [], |row| row.get(0)).optional()?
        {
            return Err(Error::Foreign(name));
        }
        if !has_leader_table {
            std::fs::set_permissions(path, Permissions::from_mode(0o600)).map_err(unusable)?;
        }
        sqlite.connection.pragma_update(None, "journal_mode", "WAL")?;
        Ok(sqlite)
    }

    fn time_written(&self) -> Option<SystemTime> {
        self.path.metadata().and_then(|metadata| metadata.modified()).ok()
    }

    fn log_path(&self) -> PathBuf {
        format!("{}-wal", self.connection.path().unwrap_or_default()).into()
    }

    /// A sync costs less when the file has not grown. SQLite takes zeroes for the log's end, and has no lock on this
    /// file that closing it could drop. The caller must be the only writer.
    fn lengthen_log(&self) -> std::io::Result<()> {
        let mut log = File::options().append(true).open(self.log_path())?;
        let missing = LOG_BYTES.saturating_sub(log.metadata()?.len());
        std::io::copy(&mut std::io::repeat(0).take(missing), &mut log)?;
        log.sync_data()
    }
}

fn statement(table: &Table, verb: Verb) -> String {
    let placeholders = |count| vec!["?"; count].join(", ");
    match verb {
        Verb::Delete => {
            format!("DELETE FROM {} WHERE ({}) = ({})", table.name, names(table.key), placeholders(table.key.len()))
        }
        _ => table.insert(verb, &format!("VALUES ({})", placeholders(table.columns().count()))),
    }
}

impl Database for Sqlite {
    fn sql(&self) -> &'static Sql {
        &SQL
    }

    fn query(&self, sql: &str, parameters: &[Value], each: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        let mut statement = self.connection.prepare_cached(&sql.replace('$', "?"))?;
        let mut rows = statement.query(params_from_iter(parameters))?;
        while let Some(row) = rows.next()? {
            each(row)?;
        }
        Ok(())
    }

    fn execute(&self, sql: &str, parameters: &[Value]) -> Result<u64> {
        Ok(self.connection.prepare_cached(&sql.replace('$', "?"))?.execute(params_from_iter(parameters))? as u64)
    }

    fn script(&self, sql: &str) -> Result<()> {
        if sql.contains(';') {
            return Ok(self.connection.execute_batch(sql)?);
        }
        self.connection.prepare_cached(sql)?.execute([])?;
        Ok(())
    }

    fn apply(&self, edits: &[Edit]) -> Result<()> {
        let mut statements = self.statements.borrow_mut();
        for Edit { table, verb, rows } in edits {
            let sql = statements.entry((table.name, *verb)).or_insert_with(|| statement(table, *verb));
            let mut prepared = self.connection.prepare_cached(sql)?;
            for row in rows {
                prepared.execute(params_from_iter(row))?;
            }
        }
        Ok(())
    }

    /// A page that a large commit spills from the cache is often changed again, and so written to the log twice.
    fn become_leader(&self, _: &str) -> Result<()> {
        // A backup that someone has copied into place has no log yet.
        self.connection.pragma_update(None, "journal_mode", "WAL")?;
        self.connection.pragma_update(None, "cache_spill", "OFF")?;
        // In place of SQLite's own hook, which copies the log before the commit returns.
        self.connection.wal_hook(Some(|_, pages| {
            PAGES_IN_LOG.set(pages);
            Ok(())
        }));
        // On a full disk the log stays as it is.
        transaction(self, SQL.begin_writing, || self.lengthen_log().or(Ok(())))?;
        self.last_written.set(self.time_written());
        self.require_in_place()
    }

    /// SQLite itself goes on writing into a file that has lost its name.
    fn require_in_place(&self) -> Result<()> {
        let is_emptied = self.path.metadata().is_ok_and(|metadata| metadata.len() == 0);
        let is_overwritten = self.last_written.get().is_some_and(|time| self.time_written() != Some(time));
        if is_emptied || is_overwritten || identify(&self.path) != self.identity {
            return Err(Error::Displaced(self.path.clone()));
        }
        let log = identify(&self.log_path());
        if *self.log_identity.get_or_init(|| log) != log {
            // This connection can still read what was committed there.
            let _ = self.flush();
            return Err(Error::Displaced(self.log_path()));
        }
        Ok(())
    }

    fn set_erasing(&self, is_on: bool) -> Result<()> {
        Ok(self.connection.pragma_update(None, "secure_delete", is_on)?)
    }

    fn check(&self) -> Result<()> {
        let outcome: String = self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if outcome == "ok" { Ok(()) } else { Err(Error::Corrupt(outcome.replace('\n', " "))) }
    }

    fn flush(&self) -> Result<()> {
        let is_held_up: bool = self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        if is_held_up {
            return Err(Error::Location(format!("a reader keeps {} in use", self.log_path().display())));
        }
        Ok(())
    }

    /// A copy that fails, or that a reader holds up, is tried again after the next commit.
    fn tidy(&self) {
        if PAGES_IN_LOG.take() >= LOG_PAGES && self.require_in_place().is_ok() {
            let _ = self.connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
            self.last_written.set(self.time_written());
        }
    }

    fn commit(&self, epoch: u64, edits: &[Edit]) -> Result<()> {
        self.require_in_place()?;
        self.tidy();
        transaction(self, SQL.begin_writing, || {
            let mut leader_record = self.connection.prepare_cached("SELECT 1 FROM seat WHERE epoch = ?")?;
            if leader_record.exists([Value::from(epoch)])? { self.apply(edits) } else { Err(Error::Deposed) }
        })?;
        self.require_in_place()
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Corrupt(error.to_string()),
            _ => Self::Sqlite(error),
        }
    }
}

impl ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

impl Row for rusqlite::Row<'_> {
    fn integer(&self, column: usize) -> Result<i64> {
        Ok(self.get(column)?)
    }

    fn bytes(&self, column: usize) -> Result<&[u8]> {
        self.get_ref(column)?.as_bytes().map_err(|error| Error::Damaged(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use nix::sys::statfs::{EXT4_SUPER_MAGIC, FsType, NFS_SUPER_MAGIC};

    #[test]
    fn a_store_on_nfs_is_refused_with_the_way_out() {
        let judge = |kind: FsType| super::check_file_system("/cell/store".as_ref(), kind.0 as u32);
        let refusal = judge(NFS_SUPER_MAGIC).unwrap_err().to_string();
        assert!(refusal.starts_with("/cell/store is on NFS") && refusal.contains("--store sqlite:"));
        assert!(judge(EXT4_SUPER_MAGIC).is_ok());
    }
}
