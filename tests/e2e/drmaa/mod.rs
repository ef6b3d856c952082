//! `libdrmaa.so`, from C programs, against a real cluster. Each program checks its own results.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::common::{Cluster, run};

/// Cargo builds the library beside this test, since it is a dependency.
fn library() -> PathBuf {
    let library = std::env::current_exe().unwrap().with_file_name("libdrmaa.so");
    assert!(library.exists(), "{} has not been built", library.display());
    library
}

/// A cluster with `./NAME`, built from `NAME.c` and the cell's own header.
fn cluster_with(name: &str) -> Cluster {
    let cluster = Cluster::up();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/e2e/drmaa/{name}.c"));
    // The program finds the library by its soname alone.
    std::os::unix::fs::symlink(library(), cluster.work().join("libdrmaa.so.1.0")).unwrap();
    let compile = format!(
        "cc -Wall -Wextra -Werror -pthread -I \"$SGE_ROOT/include\" -o {name} \"$SOURCE\" \
         -Wl,--as-needed \"$LIBRARY\" -ldl -Wl,-rpath,\"$PWD\""
    );
    let compiled = run(cluster.command(&compile).env("SOURCE", source).env("LIBRARY", library()));
    assert_eq!(compiled.status, 0, "{}", compiled.err);
    cluster
}

#[test]
fn bad_calls_are_refused_with_their_cause() {
    cluster_with("misuse").ok("./misuse");
}

#[test]
fn every_attribute_reaches_the_job() {
    cluster_with("attributes").ok("./attributes");
}

#[test]
fn jobs_are_controlled_and_reaped() {
    cluster_with("lifecycle").ok("./lifecycle");
}

#[test]
fn threads_share_a_session() {
    cluster_with("threads").ok("./threads");
}

#[test]
fn galaxy_polls_its_jobs_across_its_own_restart() {
    let cluster = cluster_with("galaxy");
    let library = library();
    let galaxy = |arguments: &str| cluster.ok(&format!("./galaxy '{}' {arguments}", library.display()));
    galaxy("submit");
    galaxy("recover");
    assert_eq!((cluster.read("g1.o"), cluster.read("g1.e")), ("out\n".into(), "err\n".into()));
    assert_eq!(cluster.accounted(1, "jobname"), "g1_tool_ann_example_org");
    assert_eq!(cluster.accounted(1, "slots"), "2");
}

#[test]
fn a_wait_outlasts_the_master() {
    let cluster = cluster_with("outage");
    let program = cluster.command("exec ./outage").stderr(Stdio::piped()).spawn().unwrap();
    cluster.until("test -e waiting");
    cluster.kill("master");
    cluster.write("go", "");
    cluster.until("test -e ended && test -e unreachable");
    cluster.ok("gridmill up");
    cluster.write("back", "");
    let output = program.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
