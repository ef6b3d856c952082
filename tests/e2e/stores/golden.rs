//! A store of each format, as a release wrote it, opens whole and goes on.
//!
//! `golden/N.backup` was made by `golden/make`, and `golden/N.txt` is what `golden/show` printed of it then. Neither
//! ever changes: a new format adds its own.

use std::path::Path;

use crate::common::postgres::Postgres;
use crate::common::{BINARY, Cluster};

fn open_each(store: impl Fn() -> (String, Option<Postgres>)) {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/stores/golden");
    for format in 1..=store::FORMAT {
        let ((option, _server), cluster) = (store(), Cluster::unstarted());
        let file = |extension| golden.join(format!("{format}.{extension}"));
        // The cell is this machine's and this user's now.
        let adopt = format!("sed -i 's/\"master\": \".*\"/\"master\": \"{}\"/' $GRIDMILL_ROOT/cell.json", cluster.host);
        let backup = file("backup");
        let restore = format!("'{BINARY}' restore '{}'", backup.display());
        // The first restore makes the cell's directory. The second finds the store as the release left it.
        let put_back = format!("install -m 600 '{}' $GRIDMILL_ROOT/private/store.sqlite", backup.display());
        cluster.ok(&format!("{restore} && {put_back} && {restore} {option} && {adopt}"));
        let location = master::store_location(&cluster.cell).unwrap();
        let keeps_variables = store::Store::open(&location).unwrap().usual_time_for_variables().unwrap().is_none();
        assert_eq!(keeps_variables, format < 3, "a cell of 0.1.0 keeps them, and a new one does not");
        let mut master = cluster.command("exec gridmill master 2>master.log").spawn().unwrap();
        cluster.until("qstat");
        let shown = cluster.sh(&format!("sh '{}'", golden.join("show").display()));
        let by_name = cluster.sh("gridmill log job.sh");
        drop((master.kill(), master.wait(), std::fs::remove_file(cluster.cell.manifest())));
        assert_eq!(by_name.status, 0, "{by_name:#?}");
        // Later releases may say more, but nothing less.
        let mut lines = shown.out.lines();
        for line in std::fs::read_to_string(file("txt")).unwrap().lines() {
            assert!(lines.any(|shown| shown == line), "format {format} lacks {line:?}: {shown:#?}");
        }
    }
}

#[test]
fn every_format_opens_in_sqlite() {
    open_each(|| (String::new(), None));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_format_opens_in_postgres() {
    open_each(|| {
        let server = Postgres::start();
        (format!("--store {}", server.url()), Some(server))
    });
}
