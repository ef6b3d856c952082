//! Making, starting and stopping clusters, and what commands say when there is none.

use std::process::Command;

use crate::common::{BINARY, Cluster, is_gone, run};

#[test]
fn the_example_pipeline_runs_in_a_trial() {
    let ran = run(Command::new(BINARY).args([
        "try",
        "--",
        "sh",
        concat!(env!("CARGO_MANIFEST_DIR"), "/examples/pipeline.sh"),
    ]));
    assert_eq!(ran.status, 0, "{ran:#?}");
    assert!(ran.out.contains("33860 primes below 400000") && ran.out.contains("task 8 exited 0"), "{ran:#?}");
}

#[test]
fn a_trial_exits_as_its_command_did_and_leaves_nothing() {
    let place = Cluster::unstarted();
    let script = "qsub -cwd -b y -N left 'echo $$ >pid; exec sleep 1000' >/dev/null; until test -s pid; do sleep 0.05; done; echo $GRIDMILL_ROOT; exit 7";
    let ran = run(Command::new(BINARY).args(["try", "--", "sh", "-c", script]).current_dir(place.work()));
    assert_eq!(ran.status, 7, "{ran:#?}");
    assert!(is_gone(&place.read("pid")) && !std::path::Path::new(ran.out.trim()).exists());
}

#[test]
fn two_cells_on_one_machine_do_not_collide() {
    let cells = [Cluster::up(), Cluster::up()];
    for cell in &cells {
        cell.ok(
            "qconf -mattr queue tmpdir /tmp all.q; qsub -cwd -b y -N same 'echo $$ $TMPDIR >seen; exec sleep 1000'",
        );
        cell.until("test -s seen");
    }
    let seen = cells.each_ref().map(|cell| {
        cell.read("seen").trim().split_once(' ').map(|(pid, tmp)| (pid.to_owned(), tmp.to_owned())).unwrap()
    });
    assert_ne!(seen[0].1, seen[1].1);
    cells[0].ok("qdel 1");
    cells[0].drain();
    assert!(is_gone(&seen[0].0) && !is_gone(&seen[1].0) && std::path::Path::new(&seen[1].1).is_dir());
}

#[test]
fn a_cell_keeps_its_jobs_and_its_port_while_it_is_down() {
    let cluster = Cluster::up();
    let manifest = cluster.ok("qsub -h -cwd -b y touch ran >/dev/null; cat $GRIDMILL_ROOT/cell.json");
    cluster.ok("gridmill down");
    for command in ["qstat", "qsub -b y true", "qdel 1", "qconf -sql", "qhost"] {
        let ran = cluster.sh(command);
        assert!(ran.status != 0 && ran.err.contains("qmaster") && ran.err.lines().count() == 1, "{command}: {ran:#?}");
    }
    assert_eq!(cluster.ok("gridmill up >/dev/null; cat $GRIDMILL_ROOT/cell.json"), manifest);
    assert_eq!(cluster.ok("qrls 1 >/dev/null; gridmill wait 1 >/dev/null; ls ran; qsub -terse -h -b y true"), "ran\n2");
}

#[test]
fn a_new_cell_has_a_slot_for_each_processor_and_exports_that_work() {
    let cluster = Cluster::unstarted();
    let listing = cluster.ok(&format!("'{BINARY}' up >/dev/null; PATH=/usr/bin:/bin; eval \"$('{BINARY}' env)\"; qstat -f; qconf -sq all.q; qconf -se $(qconf -sel)"));
    assert!(listing.contains(&format!(" 0/0/{} ", std::thread::available_parallelism().unwrap())), "{listing}");
    assert!(listing.contains("slots                 $num_proc") && !listing.contains("m_mem_free"), "{listing}");
    cluster.assert_says("qhost -F m_mem_free", "hc:m_mem_free=");
    cluster.assert_refused("gridmill init --master other", "already a cell");
    cluster.assert_refused("gridmill master", "another master");
}

#[test]
fn the_settings_for_csh_are_in_the_cell() {
    let cluster = Cluster::up();
    let printed = cluster.ok("gridmill env --csh");
    assert!(printed.starts_with("set path = ( '") && printed.contains("\nsetenv SGE_CELL 'default';"), "{printed}");
    assert_eq!(cluster.ok("cat $SGE_ROOT/default/common/settings.csh"), printed);
}

#[test]
#[ignore = "needs tcsh"]
fn csh_finds_either_dialect_wherever_the_cell_is() {
    let place = Cluster::unstarted();
    let root = place.work().join("it's  !a $b `c` \\ \"d\" {e,f}*;");
    let shown = "printenv GRIDMILL_ROOT\nprintenv SGE_CELL\nprintenv PATH\n";
    let uses = ["source settings.csh", "eval \"`./gm env --csh --torque`\"", "eval \"`./gm env --csh`\""];
    place.write("login", uses.map(|line| format!("setenv PATH /bin\n{line}\n{shown}")).concat());
    let script = format!(
        "ln -s '{BINARY}' gm; ./gm init --master head; cp \"$GRIDMILL_ROOT/default/common/settings.csh\" .; tcsh -f login"
    );
    let ran = run(place.command(&script).env("GRIDMILL_ROOT", &root).env_remove("SGE_CELL"));
    let expected = [(cell::ARCH, "default\n"), ("torque", ""), (cell::ARCH, "default\n")]
        .map(|(links, name)| format!("{}\n{name}{}:/bin\n", root.display(), root.join("bin").join(links).display()));
    assert_eq!((ran.out, ran.err), (expected.concat(), String::new()));
}

#[test]
fn bad_input_gets_one_line_and_makes_no_job() {
    let cluster = Cluster::up();
    for (words, cause) in [
        ("-bogus -b y true", "-bogus"),
        ("-q none.q -b y true", "none.q"),
        ("-l colour=red -b y true", "colour"),
        ("gone.sh", "gone.sh"),
    ] {
        let ran = cluster.sh(&format!("qsub {words}"));
        assert!(
            ran.status != 0 && ran.err.contains(cause) && ran.err.lines().count() == 1 && ran.out.is_empty(),
            "{ran:#?}"
        );
    }
    assert_eq!(cluster.ok("qsub -terse -h -t 1-1000000 -b y true"), "1.1-1000000:1");
    let closed = cluster.sh("qstat -g d | head -n 1");
    assert!(closed.out.starts_with("job-ID") && closed.err.is_empty(), "{closed:#?}");
}

#[test]
fn garbage_and_strangers_do_not_harm_the_master() {
    use std::io::{Read, Write};
    let cluster = Cluster::up();
    for bytes in [&b"\x01\x03\0\0\0\xc1\xc1\xc1"[..], b"\x09\0\0\0\0", b"\x01\xff\xff\xff\xff"] {
        let mut socket = wire::local::connect(&cluster.cell.master_socket(&cluster.host)).unwrap();
        socket.write_all(bytes).unwrap();
        let answer = wire::frame::read_with(&mut socket, 4096, wire::decoders::response).unwrap();
        assert!(matches!(answer, model::api::Response::Refusal(_)));
    }
    let mut plain =
        std::net::TcpStream::connect(("127.0.0.1", cell::Manifest::read(&cluster.cell).unwrap().port)).unwrap();
    plain.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    let _ = plain.read_to_end(&mut Vec::new());

    // An execd that trusts this master, with a certificate from another cell's authority.
    let other = Cluster::unstarted();
    other.ok(&format!("'{BINARY}' init --master {}", cluster.host));
    let root = cluster.cell.root().display();
    let mut stranger = other
        .command(&format!("cp {root}/cell.json {root}/authority.pem $GRIDMILL_ROOT; exec gridmill execd 2>log"))
        .spawn()
        .unwrap();
    cluster.until("grep -q 'refused the connection.*certificate' $GRIDMILL_ROOT/hosts/*/master.log");
    stranger.kill().unwrap();
    stranger.wait().unwrap();
    std::fs::remove_file(other.cell.manifest()).unwrap();
    cluster.ok("qsub -sync y -cwd -b y true");
}

#[test]
fn the_store_can_lie_outside_the_cell() {
    let cluster = Cluster::unstarted();
    let init = format!("'{BINARY}' init --master {} --listen 127.0.0.1 --store", cluster.host);
    cluster.assert_refused(&format!("{init} mysql://db"), "a store is sqlite:");
    cluster.ok(&format!("{init} sqlite:$PWD/state/db; gridmill up; qsub -h -b y true"));
    assert_eq!(
        cluster.ok("stat -c %a state/db state/db-wal; ls $GRIDMILL_ROOT/private | grep -c sqlite || true"),
        "600\n600\n0"
    );
}

#[test]
fn a_backup_with_a_file_outside_the_cell_is_refused_before_the_store_is_touched() {
    let cluster = Cluster::up();
    let stray = store::CellFile { path: "../stray".into(), mode: 0o644, contents: Vec::new() };
    let location = master::store_location(&cluster.cell).unwrap();
    store::Store::back_up(&location, &cluster.work().join("backup"), &[stray]).unwrap();
    cluster.ok("qsub -h -b y true");
    cluster.assert_refused("gridmill restore backup", "../stray is outside the cell");
    assert_eq!(cluster.state(1), "hqw");
}

#[test]
fn a_time_zone_is_read_as_the_c_library_reads_it_or_is_warned_of() {
    let cluster = Cluster::unstarted();
    cluster.ok(&format!("TZ=CET-1CEST '{BINARY}' up; TZ=UTC qsub -a 209907011200 -b y true"));
    let start = |zone: &str| cluster.sh(&format!("TZ='{zone}' qstat -j 1 | grep ^execution_time"));
    for (zone, hour) in [("CET-1CEST", "14"), ("CET-1", "13"), ("<+03>-3", "15"), ("", "12"), (":UTC", "12")] {
        let shown = start(zone);
        assert!(shown.out.contains(&format!(" {hour}:00:00")) && shown.err.is_empty(), "{zone}: {shown:?}");
    }
    assert!(start("Europe/Nowhere").err.contains("\"Europe/Nowhere\" cannot be read"));

    // The master follows the same rule: a queue that is off for the two hours around now, by its clock, is off.
    let hour: u32 = cluster.ok("TZ=XXX-11YYY-11 date +%-H").parse().unwrap();
    cluster.write("calendar", format!("calendar_name now\nyear NONE\nweek {hour}-{}=off\n", (hour + 1) % 24 + 1));
    cluster
        .ok("qconf -Acal calendar; qconf -mattr queue calendar now all.q; gridmill down; TZ=XXX-11YYY-11 gridmill up");
    cluster.ok("qselect -qs D");
}
