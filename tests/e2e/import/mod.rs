//! `gridmill import`, with the real binary. What needs a real Grid Engine is in `lab`.

mod gridengine;
mod history;
mod torque;

use crate::common::Cluster;

/// A cell with a copy of the sample of saved files in `saved`.
fn with_sample() -> Cluster {
    let cluster = Cluster::up();
    cluster.ok(&format!("cp -r '{}/tests/e2e/import/saved' .", env!("CARGO_MANIFEST_DIR")));
    cluster
}

/// All that an import may change.
fn state(cluster: &Cluster) -> String {
    let mut client = cluster.client();
    let (config, last_job, shares) = (client.config().unwrap(), client.ping().unwrap().last_job, usage(cluster));
    let shown = cluster.sh("qacct -j '*'; cat $SGE_ROOT/default/common/sge_request").out;
    format!("{config:?} {last_job} {shares:?} {shown}")
}

/// Of each leaf of the share tree.
fn usage(cluster: &Cluster) -> Vec<String> {
    let shares = cluster.client().shares().unwrap();
    shares.iter().map(|share| format!("{} {:.0}", share.path, share.usage)).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The command fails, says these things, and changes nothing.
#[track_caller]
fn assert_refused(cluster: &Cluster, command: &str, parts: &[&str]) {
    let (before, ran) = (state(cluster), cluster.sh(command));
    assert_ne!(ran.status, 0, "{ran:#?}");
    assert_has(&ran.err, parts);
    cluster.until("qstat");
    assert_eq!(state(cluster), before);
}
