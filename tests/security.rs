//! Nobody gets in: hosts' certificates, and what users can do to each other. Run as root with `-- --ignored`.

mod common;

use std::io::BufRead;
use std::process::Child;

use common::{Cluster, WAITS, as_nobody, on};
use model::api::Response;
use model::exec::{Exit, Hello, Report};
use model::{AttemptId, JobId, Timestamp};
use wire::identity::{Authority, HostIdentity};
use wire::link::{Downstream, Greeting, Upstream};
use wire::manifest::Manifest;

/// A command on a host that has a directory of its own for the cell.
fn apart(host: &str, command: &str) -> String {
    on(Some(host), &format!("export GRIDMILL_ROOT=$PWD/{host}; {command}"))
}

struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn join(cluster: &Cluster, host: &str) -> Daemon {
    cluster.ok(&format!("gridmill host invite {host} >token"));
    cluster.ok(&apart(host, "gridmill join <token"));
    start_execd(cluster, host)
}

fn start_execd(cluster: &Cluster, host: &str) -> Daemon {
    let execd = Daemon(cluster.command(&apart(host, &format!("exec gridmill execd 2>>{host}.log"))).spawn().unwrap());
    cluster.until(&format!("qselect -q '*@{host}' && ! qselect -qs u"));
    execd
}

#[test]
#[ignore = "needs root"]
fn a_host_joins_once_by_its_token_and_is_cut_off_when_revoked() {
    let cluster = Cluster::up();
    let _execd = join(&cluster, "apart");
    assert_eq!(cluster.ok("qrsh -l hostname=apart hostname; ls apart/private"), "apart\nhost.json");
    cluster.assert_refused(&apart("apart", "qconf -am eve"), "no admin host");
    cluster.assert_refused(&apart("other", "gridmill join <token"), "the token is for apart");
    let again = cluster.sh(&on(Some("apart"), "GRIDMILL_ROOT=$PWD/thief gridmill join <token"));
    assert!(again.err.contains("has been used"), "{again:?}");
    cluster.assert_refused(&apart("apart", "head -c 99 token | gridmill join"), "not a whole token");
    cluster.ok("gridmill host invite late --hours 0 >token");
    cluster.assert_refused(&apart("late", "gridmill join <token"), "expired");

    cluster.ok("gridmill host revoke apart; gridmill down; gridmill up");
    cluster.until(&apart("apart", "qstat 2>&1 | grep -q \"apart has been revoked\""));
    assert_eq!(cluster.ok("qselect -qs u; gridmill host list | grep apart | xargs"), "all.q@apart\napart revoked");
}

#[test]
#[ignore = "needs root"]
fn a_host_that_only_runs_jobs_reads_only_those_that_it_runs() {
    let cluster = Cluster::up();
    let _execd = join(&cluster, "apart");
    cluster.write("job", WAITS);
    as_nobody(&cluster, "./gm qsub -cwd -l hostname=apart -v TOKEN=here job");
    as_nobody(&cluster, "./gm qsub -h -cwd -v TOKEN=elsewhere job");
    cluster.until("test -s pid.1");
    let look = "chmod -R a+rX apart; setpriv --reuid nobody --regid 65534 --clear-groups ./gm qstat -j 1,2; touch go.1";
    let seen = cluster.ok(&apart("apart", look));
    assert!(seen.contains("TOKEN=here") && seen.matches("job_number").count() == 2, "{seen}");
    assert!(!seen.contains("elsewhere") && as_nobody(&cluster, "./gm qstat -j 2").out.contains("elsewhere"));
}

#[test]
#[ignore = "needs root"]
fn a_certificate_renews_itself() {
    let cluster = Cluster::up();
    drop(join(&cluster, "apart"));
    cluster.until("qselect -qs u");
    cluster.ok("sed -i 's/\"renew_after\": [0-9]*/\"renew_after\": 1/' apart/private/host.json");
    let execd = start_execd(&cluster, "apart");
    cluster.until("grep -q '\"renew_after\": [0-9][0-9]' apart/private/host.json");
    drop(execd);
    cluster.until("qselect -qs u");
    start_execd(&cluster, "apart");
}

#[test]
#[ignore = "needs root"]
fn one_command_retires_a_dead_host() {
    let cluster = Cluster::up();
    let execd = join(&cluster, "dead");
    cluster.write("job", WAITS);
    cluster.ok("qconf -mattr queue slots 7 all.q@dead; qsub -cwd -r y -l hostname=dead job; qsub -cwd -r n -l hostname=dead job");
    cluster.until("test -s pid.1 -a -s pid.2");
    cluster.assert_refused("gridmill host retire dead", "is alive");
    drop(execd);
    cluster.until("qselect -qs u");
    let said = cluster.ok("gridmill host retire dead; touch go.1 go.2");
    for deed in ["requeued job 1", "ended job 2 as lost", "@allhosts", "all.q", "removed execution host", "revoked"] {
        assert!(said.contains(deed), "{said}");
    }
    assert_eq!(cluster.ok("(qconf -sel; qconf -sq all.q; qhost) | grep -c dead || true"), "0");
    assert_eq!((cluster.state(1).as_str(), cluster.state(2).as_str()), ("Rq", ""));
}

/// Sends these on a link of its own, and then a request, whose answer shows that they have been dealt with.
fn speak(
    cluster: &Cluster,
    identity: &HostIdentity,
    greeting: Greeting,
    messages: Vec<Upstream>,
) -> Result<(), String> {
    use tokio::io::AsyncWriteExt;
    let endpoint = Manifest::read(&cluster.cell).unwrap().endpoints().pop_first().unwrap();
    let owner = wire::agent::look_up(0, 0).unwrap().into();
    let ping = Upstream::Request { client: 1, owner, request: model::api::Request::Ping };
    let conversation = async {
        let mut stream = wire::link::connect(&endpoint, &identity.tls()?, &greeting).await?;
        for message in messages.iter().chain([&ping]) {
            stream.write_all(&wire::frame::to_vec(message)?).await?;
        }
        loop {
            match wire::frame::receive(&mut stream, 1 << 20, wire::decoders::downstream).await? {
                Downstream::Response { response: Response::Reply(_), .. } => return Ok(()),
                Downstream::Refused(why) => return Err(std::io::Error::other(why)),
                _ => {}
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(conversation).map_err(|error| error.to_string())
}

#[test]
fn a_host_speaks_only_for_itself_and_its_own_jobs() {
    let cluster = Cluster::up();
    cluster.write("job", WAITS);
    cluster.ok("qsub -cwd job; qconf -ah rogue");
    cluster.until("test -s pid.1");
    let rogue = Authority::load(&cluster.cell).unwrap().identity("rogue", model::credential::SHARED).unwrap();
    let step = AttemptId { job: JobId(1), task: 1, number: 0 }.main_step();
    let exit = Exit::failed(step, Timestamp(0), Timestamp(0), model::accounting::Failure::Signalled);
    let hello = Hello { facts: Default::default(), load: Default::default(), steps: vec![step], fresh: true };
    let reports =
        || [Report::Hello(hello.clone().into()), Report::Exited(exit.clone().into())].map(Upstream::Report).into();

    assert_eq!(speak(&cluster, &rogue, rogue.greeting(), reports()), Ok(()));
    assert!(
        speak(&cluster, &rogue, Greeting { host: cluster.host.as_str().into(), ..rogue.greeting() }, reports())
            .is_err()
    );
    cluster.ok("gridmill host revoke rogue");
    assert!(speak(&cluster, &rogue, rogue.greeting(), Vec::new()).is_err());
    cluster.ok("gridmill host readmit rogue");
    assert_eq!(speak(&cluster, &rogue, rogue.greeting(), Vec::new()), Ok(()));
    cluster.until_state(1, "r");
    assert_ne!(cluster.sh("qacct -j 1").status, 0);
}

#[test]
#[ignore = "needs root"]
fn a_token_from_a_host_that_has_left_follows_no_events() {
    let cluster = Cluster::up();
    cluster.ok("qconf -as login");
    let on_login = |words: &str| on(Some("login"), &format!("exec gridmill {words}"));
    let _agent = Daemon(cluster.command(&on_login("agent 2>agent.log")).spawn().unwrap());
    cluster.until(&on_login("token new >token"));
    let api = cluster.api().with_token(&cluster.read("token"));
    let mut lines = api.open("GET /api/v1/events", "", "").lines().map(Result::unwrap);
    assert!(lines.any(|line| line == "event: sync"));

    cluster.ok("qconf -ds login; qsub -h -b y true");
    assert_eq!(lines.find(|line| line.starts_with("event:")), None);
    assert_eq!(["jobs", "events"].map(|path| api.get(path).status), [403, 403]);
}

#[test]
#[ignore = "needs root"]
fn a_user_cannot_see_signal_or_enter_the_job_of_another() {
    let cluster = Cluster::up();
    cluster.write("job", format!("# classified\n{WAITS}"));
    cluster.ok("qsub -cwd -pe mpi 2 -v TOKEN=hush job; chmod 600 job");
    cluster.until("test -s pid.1");
    for verb in ["qdel", "qmod -sj", "qmod -f -rj", "qhold", "qalter -N mine", "qresub"] {
        assert_ne!(as_nobody(&cluster, &format!("./gm {verb} 1")).status, 0, "{verb}");
    }
    let entry = as_nobody(&cluster, &format!("env JOB_ID=1 ./gm qrsh -inherit {} touch entered", cluster.host));
    assert!(entry.status != 0 && !cluster.work().join("entered").exists(), "{entry:?}");
    for view in ["qstat -j 1", "qstat -xml -j 1", "qstat --json -j 1", "qstat -r -u root", "log 1", "why 1 --json"] {
        let seen = as_nobody(&cluster, &format!("./gm {view}"));
        assert!(seen.status == 0 && !seen.out.contains("hush") && !seen.out.contains("classified"), "{view}: {seen:?}");
    }
    assert_eq!(as_nobody(&cluster, "grep -rlsE 'hush|classified' $GRIDMILL_ROOT").out, "");
    assert_eq!(cluster.state(1), "r");
}

#[test]
#[ignore = "needs root"]
fn a_user_who_asks_for_more_than_is_needed_still_releases_and_deletes_their_job() {
    let cluster = Cluster::up();
    as_nobody(&cluster, "./gm qsub -h -a 203701010000 -b y true");
    assert_eq!((as_nobody(&cluster, "./gm qrls -h uos 1").status, cluster.state(1).as_str()), (0, "qw"));
    cluster.ok("qhold -h o 1");
    assert!(as_nobody(&cluster, "./gm qrls -h o 1").status != 0 && cluster.state(1) == "hqw");
    let deletion = as_nobody(&cluster, "./gm qdel -f 1");
    assert!(deletion.status == 0 && deletion.err.contains("-f has no effect") && cluster.state(1).is_empty());
}

#[test]
#[ignore = "needs root"]
fn links_in_and_around_a_tmpdir_gain_nothing() {
    let cluster = Cluster::up();
    cluster.ok("mkdir precious; echo kept >precious/file");
    // The first job turns its own TMPDIR into a link, and lays one where the second's is going to be.
    let trap = "ln -s $PWD/precious $TMPDIR/inner; next=$(dirname $TMPDIR)/$(basename $TMPDIR | sed s/^1/2/)\n\
        ln -s $PWD/precious $next; mv $TMPDIR $TMPDIR.away; ln -s $PWD/precious $TMPDIR\n";
    cluster.write("trap", trap);
    assert_eq!(as_nobody(&cluster, "./gm qsub -sync y -cwd trap").status, 0);
    assert_eq!(as_nobody(&cluster, "./gm qsub -sync y -cwd -b y 'touch $TMPDIR/planted'").status, 0);
    assert_eq!(cluster.ok("stat -c '%U %a' precious; ls precious; cat precious/file"), "root 755\nfile\nkept");
}

#[test]
#[ignore = "needs root"]
fn one_users_flood_is_refused_by_name_and_another_is_served() {
    let cluster = Cluster::up();
    assert_eq!(cluster.set_master_params("MAX_USER_CONNECTIONS=20,MAX_USER_REQUEST_RATE=50").status, 0);
    let connect = || cluster.client();
    let mut flood = connect();
    let refusal = std::iter::repeat_with(|| flood.ping()).find_map(Result::err).unwrap();
    assert!(refusal.to_string().contains("limit of 50 requests a second (MAX_USER_REQUEST_RATE"), "{refusal}");
    let _held: Vec<_> = (0..20).map(|_| connect()).collect();
    cluster.assert_refused("qsub -b y true", "limit of 20 connections");
    assert_eq!(as_nobody(&cluster, "./gm qsub -sync y -cwd -b y true").status, 0);
}

#[test]
#[ignore = "needs 14,000 descriptors"]
fn ten_thousand_waiters_of_one_user_fit_the_defaults() {
    let cluster = Cluster::up();
    wire::agent::raise_descriptor_limit().unwrap();
    cluster.ok("qsub -h -cwd -b y true");
    let watch = |_| {
        let mut client = cluster.client();
        client.call(&model::api::Request::Watch(vec![JobId(1)])).unwrap();
        client
    };
    let waiters: Vec<_> = (0..10_000).map(watch).collect();
    cluster.ok("qrls 1");
    for mut waiter in waiters {
        while waiter.notice(None).unwrap() != Some(model::api::Notice::Gone(JobId(1))) {}
    }
}
