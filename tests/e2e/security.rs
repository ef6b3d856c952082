//! Nobody gets in: hosts' certificates, and what users can do to each other. Run as root with `-- --ignored`.

use std::io::BufRead;
use std::process::Child;

use crate::common::{Cluster, WAITS, as_nobody, on};
use cell::Manifest;
use model::api::Response;
use model::exec::{Exit, Hello, Report};
use model::{AttemptId, JobId, Timestamp};
use wire::identity::{Authority, HostIdentity};
use wire::link::{Downstream, Greeting, Upstream};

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
fn a_host_that_joins_again_keeps_its_job_and_a_namesake_is_refused() {
    let cluster = Cluster::up();
    let host = "n7.a.example.org";
    let _execd = join(&cluster, host);
    cluster.write("job", format!("echo $HOSTNAME $(cut -d ' ' -f 1 $PE_HOSTFILE) >names; {WAITS}"));
    cluster.ok("qsub -cwd -r n -pe smp 1 -l 'hostname=*.a.example.org' job");
    cluster.until("test -s pid.1");
    assert_eq!(cluster.read("names"), format!("{host} {host}\n"));

    for command in [
        "gridmill host invite n7.b.example.org",
        "qconf -ke n7.b.example.org",
        "qconf -de n7.b.example.org",
        "gridmill why --host n7.b.example.org",
        "JOB_ID=1 qrsh -inherit n7.b.example.org true",
    ] {
        cluster.assert_refused(command, "is not n7.a.example.org");
    }
    for path in ["hosts/n7.b.example.org", "jobs?host=n7.b.example.org"] {
        assert!(cluster.api().get(path).text.contains("is not n7.a.example.org"), "{path}");
    }
    cluster.assert_says("gridmill why --host n7.a.example.org", "all.q@n7");
    cluster.ok("gridmill host invite n7 >token");
    cluster.assert_refused(&apart("n7.b.example.org", "gridmill join <token"), "is not n7.a.example.org");
    cluster.ok(&apart(host, "gridmill join <token"));
    let paths = "-o n7.a.example.org:own -e n7.b.example.org:other";
    let submit = format!("touch go.1; qsub -cwd -sync y -l hostname=n7 {paths} -b y true 2>&1");
    cluster.assert_says(&submit, "n7.b.example.org is no execution host");
    cluster.ok("test -e own && test ! -e other");
    cluster.drain();
    assert_eq!(cluster.accounted(1, "exit_status"), "5");
    for (pattern, is_found) in
        [("n7.a.example.org", true), ("*.a.example.org", true), ("n7.b.example.org", false), ("*.b.example.org", false)]
    {
        for filter in ["-h ", "-q all.q@"] {
            let ran = cluster.sh(&format!("qacct -j 1 {filter}'{pattern}'"));
            assert_eq!(ran.status == 0, is_found, "{filter}{pattern}: {ran:?}");
        }
    }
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
    let owner = wire::accounts::look_up(0, 0).unwrap().into();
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

/// A cluster whose daemons and commands see the files `passwd` and `group` as the system's, with these lines added.
/// `./as UID GID COMMAND...` runs a command there.
fn cluster_with_accounts(passwd: &str, group: &str) -> Cluster {
    let cluster = Cluster::unstarted();
    cluster.write("passwd", std::fs::read_to_string("/etc/passwd").unwrap() + passwd);
    cluster.write("group", std::fs::read_to_string("/etc/group").unwrap() + group);
    cluster.write(
        "as",
        "#!/bin/sh\nuid=$1 gid=$2; shift 2\nexec unshare -m sh -c 'mount --bind passwd /etc/passwd && \
         mount --bind group /etc/group && exec \"$@\"' - setpriv --reuid $uid --regid $gid --clear-groups \"$@\"\n",
    );
    cluster.ok(&format!(
        "cp '{}' gm; mkdir torque; ln -s ../gm torque/qsub; ln -s ../gm torque/qstat",
        crate::common::BINARY
    ));
    cluster.ok("./as 0 0 ./gm up && qconf -mattr queue slots 4 all.q");
    cluster
}

/// In place, since the files are mounted.
fn edit_accounts(cluster: &Cluster, file: &str, old: &str, new: &str) {
    cluster.write(file, cluster.read(file).replace(old, new));
}

#[test]
#[ignore = "needs root"]
fn the_next_holder_of_a_name_inherits_no_token_and_no_job() {
    let cluster = cluster_with_accounts("ann:x:7001:7001::/:/bin/sh\n", "team:x:7001:\n");
    cluster.write("job", WAITS);
    cluster.ok("./as 7001 7001 ./gm qsub -cwd -pe mpi 2 -v SECRET=hush job");
    cluster.ok("./as 7001 7001 ./gm qsub -cwd -h -b y touch ran");
    let api = cluster.api().with_token(&cluster.ok("./as 7001 7001 ./gm token new"));
    assert_eq!(api.get("session").json()["user"], "ann");
    cluster.until("test -s pid.1");

    edit_accounts(&cluster, "passwd", "ann:x:7001", "ann:x:7002");
    crate::common::until("the token is refused", || api.get("session").status == 401);
    let newcomer = |command: &str| format!("./as 7002 7001 env JOB_ID=1 ./gm {command}");
    assert!(!cluster.ok(&newcomer("qstat -j 1")).contains("hush"));
    assert_eq!(cluster.json(&newcomer("token list --json"))["tokens"], serde_json::json!([]));
    let enter = format!("qrsh -inherit {} true", cluster.host);
    for command in ["qdel 1", "qrls 2", "qalter -v A=1 2", "retry 1", &enter] {
        cluster.assert_refused(&newcomer(&format!("{command} >&2")), "another ann (uid 7001)");
    }
    cluster.ok("touch go.1");
    // A shepherd remembers an account for a moment.
    cluster.until("./as 7002 7001 ./gm qsub -sync y -cwd -t 1-8 -b y true");
    cluster.ok("qrls 2");
    cluster.until("gridmill why 2 | grep -q 'the job belongs to uid 7001' || test -e ran");
    assert_ne!(cluster.sh("stat -c %u ran").out, "7002\n");
}

#[test]
#[ignore = "needs root"]
fn a_token_stays_revoked_when_its_account_is_made_again() {
    const ANN: &str = "ann:x:7001:7001::/:/bin/sh\n";
    let cluster = cluster_with_accounts(ANN, "team:x:7001:\n");
    let [used, unused] = [(); 2].map(|()| cluster.api().with_token(&cluster.ok("./as 7001 7001 ./gm token new")));
    edit_accounts(&cluster, "passwd", "ann:x:7001", "ann:x:7002");
    crate::common::until("the token is refused", || used.get("session").status == 401);
    edit_accounts(&cluster, "passwd", "ann:x:7002", "ann:x:7001");
    let new = cluster.api().with_token(&cluster.ok("./as 7001 7001 ./gm token new"));
    assert_eq!([new, used, unused].map(|api| api.get("session").status), [200, 401, 401]);
}

#[test]
#[ignore = "needs root"]
fn the_next_holder_of_a_name_is_no_manager() {
    let cluster = cluster_with_accounts("ann:x:7001:7001::/:/bin/sh\nbob:x:7002:7001::/:/bin/sh\n", "team:x:7001:\n");
    // Only `./as` can look the two up, so bob is bound by his first request.
    cluster.ok("./as 0 0 ./gm qconf -am ann; qconf -ao bob; ./as 7002 7001 ./gm qconf -au bob staff");
    edit_accounts(&cluster, "passwd", "ann:x:7001", "ann:x:7003");
    edit_accounts(&cluster, "passwd", "bob:x:7002", "bob:x:7004");
    cluster.ok("gridmill down; ./as 0 0 ./gm up");
    cluster.assert_refused("./as 7003 7001 ./gm qconf -am eve", "the manager of that name has uid 7001, not 7003");
    cluster.assert_refused("./as 7004 7001 ./gm qconf -au eve staff", "the operator of that name has uid 7002");
    assert_eq!(cluster.ok("qconf -sm; gridmill config export out; ! grep -r 7001 out"), "ann\nroot");
    cluster.ok("qconf -dm ann && qconf -am ann && ./as 7003 7001 ./gm qconf -am eve");
}

#[test]
#[ignore = "needs root"]
fn a_token_follows_its_user_into_another_group() {
    let cluster = cluster_with_accounts("ann:x:7001:7001::/:/bin/sh\n", "team:x:7001:\nalumni:x:7002:\n");
    let api = cluster.api().with_token(&cluster.ok("./as 7001 7001 ./gm token new"));
    cluster.ok("qconf -au @team bosses; qconf -am @bosses");
    assert_eq!(api.get("session").json()["is_manager"], true);
    edit_accounts(&cluster, "passwd", "7001:7001", "7001:7002");
    crate::common::until("the group's rights are gone", || api.get("session").json()["is_manager"] == false);
}

#[test]
#[ignore = "needs root"]
fn an_id_without_a_name_is_refused() {
    let cluster = cluster_with_accounts("ann:x:7001:7001::/:/bin/sh\n", "team:x:7001:\n");
    cluster.assert_refused("./as 7002 7001 ./gm qsub -b y true", "uid 7002 has no name");
    cluster.assert_refused("./as 7001 7002 ./gm qsub -b y true", "gid 7002 has no name");
    cluster.assert_refused("./as 7002 7001 ./gm try true", "/etc/passwd");
    assert_eq!(cluster.ok("qstat -u '*'"), "");
}

#[test]
#[ignore = "needs root"]
fn a_huge_group_and_names_with_an_at_sign_work() {
    let members: Vec<String> = (0..60_000).map(|number| format!("student{number:06}")).collect();
    let groups = format!("students:x:7001:{}\nlab@ad.example.org:x:7002:ann@ad.example.org\n", members.join(","));
    let cluster =
        cluster_with_accounts("ann@ad.example.org:x:7001:7001::/:/bin/sh\nann:x:7003:7001::/:/bin/sh\n", &groups);
    cluster.write("mailer", format!("#!/bin/sh\necho \"$3\" >>{}/mailed\n", cluster.work().display()));
    cluster.set_global("mailer", "$PWD/mailer");
    cluster.write("job", "id -gn\n");
    let ann = "./as 7001 7001";
    cluster.ok(&format!("{ann} ./gm qsub -sync y -cwd -m e -o first job"));
    cluster.ok(&format!(
        "{ann} torque/qsub -W block=true,group_list=lab@ad.example.org -u ann@ad.example.org -d . -o second job"
    ));
    assert_eq!(cluster.ok("cat first second"), "students\nlab@ad.example.org");
    cluster.until("grep -qx ann@ad.example.org mailed");
    cluster.assert_says("qacct -o ann@ad.example.org", "ann@ad.example.org");

    cluster.ok(&format!("{ann} ./gm qsub -h -N hers job; ./as 7003 7001 ./gm qsub -h -N other job"));
    for listing in [
        "./gm qstat -u ann@ad.example.org",
        "torque/qstat -u ann@ad.example.org",
        "torque/qstat -u ann@ad.example.org@login",
    ] {
        let listed = cluster.ok(&format!("./as 0 0 {listing}"));
        assert!(listed.contains("hers") && !listed.contains("other"), "{listing}: {listed}");
    }
    assert_eq!(cluster.api().get("jobs?user=ann@ad.example.org").json()["jobs"][0]["name"], "hers");
    cluster.ok("ln -s ../gm torque/qmgr; ./as 0 0 torque/qmgr -c 'set server operators += ann@ad.example.org@login'");
    assert_eq!(cluster.ok("qconf -so | grep ann"), "ann@ad.example.org");
    cluster.ok("qconf -mattr queue prolog ann@ad.example.org@/bin/true all.q; qsub -sync y -cwd -b y true");
    cluster.ok("qconf -au ann@ad.example.org barred; qconf -mattr queue xuser_lists barred all.q");
    cluster.assert_refused(&format!("{ann} ./gm qsub -w e job"), "no suitable queues");
    cluster.ok("./as 7003 7001 ./gm qsub -h -w e job");
    cluster.assert_says("qdel -u ann@ad.example.org", "deleted job 3");
}

#[test]
#[ignore = "needs root"]
fn no_user_can_take_the_port_of_roots_master_and_other_hosts_are_given_no_address() {
    let cluster = Cluster::up();
    let port: u16 = cluster.api().address.rsplit_once(':').unwrap().1.parse().unwrap();
    let first_open: u16 = cluster.ok("cat /proc/sys/net/ipv4/ip_unprivileged_port_start").parse().unwrap();
    assert!(port < first_open || first_open < 1024, "{port}");

    cluster.ok("qconf -as login");
    let on_login = |words: &str| on(Some("login"), &format!("exec gridmill {words}"));
    let _agent = Daemon(cluster.command(&on_login("agent 2>agent.log")).spawn().unwrap());
    cluster.until(&on_login("status"));
    assert_eq!(cluster.json(&on_login("status --json"))["url"], serde_json::Value::Null);
    cluster.assert_refused(&on_login("web"), "only on the master's own host");
}

#[test]
#[ignore = "needs root"]
fn a_token_of_an_ordinary_users_cell_is_worthless_to_another_user() {
    let cluster = Cluster::unstarted();
    cluster.ok(&format!("cp '{}' gm", crate::common::BINARY));
    // The port is found through the cell, and bash is the one program at hand that speaks TCP.
    cluster.write(
        "ask",
        "#!/bin/bash\nexec 3<>/dev/tcp/127.0.0.1/$(cat port)\n\
         printf 'GET /api/v1/jobs HTTP/1.0\\r\\nHost: localhost\\r\\nAuthorization: Bearer %s\\r\\n\\r\\n' $(cat token) >&3\n\
         head -n 1 <&3\n",
    );
    cluster.write(
        "session",
        "#!/bin/sh\nuntil gridmill web 2>/dev/null; do sleep 0.05; done | sed 's/.*:\\([0-9]*\\).*/\\1/' >port\n\
         gridmill token new >token; ./ask >own; touch ready; until test -e go; do sleep 0.05; done\n",
    );
    let trial = "exec setpriv --reuid nobody --regid 65534 --clear-groups ./gm try ./session";
    let mut trial = cluster.command(trial).spawn().unwrap();
    cluster.until("test -e ready");
    let stolen = cluster.sh("setpriv --reuid 7002 --regid 7002 --clear-groups ./ask; touch go").out;
    trial.wait().unwrap();
    assert!(cluster.read("own").contains(" 200 ") && stolen.contains(" 401 "), "{stolen}");
}

#[test]
fn idle_connections_keep_out_neither_hosts_nor_the_web_port() {
    let cluster = Cluster::unstarted();
    // With so few descriptors, 64 strangers fill a port.
    cluster.ok(&format!("ulimit -n 1024; '{}' up", crate::common::BINARY));
    let api = cluster.api();
    let (host, port) = Manifest::read(&cluster.cell).unwrap().endpoints().pop_first().unwrap();
    let crowd = |address: &str| Vec::from_iter((0..100).map(|_| std::net::TcpStream::connect(address).unwrap()));
    let crowds = [crowd(&format!("{host}:{port}")), crowd(&api.address)];

    let visitor = Authority::load(&cluster.cell).unwrap().identity(&cluster.host, model::credential::SHARED).unwrap();
    assert_eq!(speak(&cluster, &visitor, visitor.greeting(), Vec::new()), Ok(()));
    assert_eq!(api.get("jobs").status, 200);
    // They got in because the oldest were closed, and not because all had timed out.
    for crowd in crowds {
        let is_open = |stream: &std::net::TcpStream| {
            stream.set_nonblocking(true).unwrap();
            stream.peek(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        };
        assert!(!is_open(&crowd[0]) && is_open(&crowd[99]));
    }
}
