//! Commands planned and applied to a configuration, with no cluster.

use model::JobId;
use model::config::{Config, Notation, Slots, Style};

use super::*;

fn loaded(text: &str) -> Result<Config, (u8, String)> {
    let file = frontend::text_file::TextFile::new("dump", text.as_bytes());
    parse(&file.text().unwrap()).into_iter().try_fold(Config::new_cell("head", "root"), |config, (_, command)| {
        let plan = plan(&command.map_err(|problem| (1, problem))?, &config, "root")
            .map_err(|fault| (fault.status, fault.message))?;
        Ok(config.edited(plan.edits).unwrap().config)
    })
}

#[test]
fn commands_may_be_short_joined_and_continued() {
    let long =
        "create queue a-1\nset queue a-1 acl_users = x\nset queue a-1 acl_users += y\nset queue a-1 enabled = True\n";
    let short = "\u{feff}c q a-1 acl_users=x,y,z; s q a-1 acl_users-=z,\\\r\n  enabled=t # note\r\n";
    assert_eq!(loaded(short).unwrap(), loaded(long).unwrap());
    assert_eq!(loaded(&long.replace('\n', "\r")).unwrap(), loaded(long).unwrap());
}

#[test]
fn attributes_become_what_the_cluster_acts_on() {
    let config = loaded(
        "create queue q resources_max.walltime=2:0:0,resources_default.nodes=2:ppn=4,resources_default.neednodes=ib
        set queue q acl_users = ann@login
        set queue q acl_user_enable = true
        set queue q max_user_run = 3
        create queue r queue_type=route,route_destinations=q
        set server default_queue = r
        set server managers += ops@head.example.org
        set server comment = \"100% up, #1 (so far)\"
        create node N1.example.org np=8,properties=ib,fast,gpus=2",
    )
    .unwrap();
    let queue = &config.queues["q"];
    let rules = config.admission("q").unwrap();
    assert_eq!((queue.slots.default, queue.h_rt.default.value.seconds()), (Slots::Shared, 7200));
    assert_eq!(rules.default_hosts.write(Style::PLAIN), "2x4");
    assert_eq!((rules.users.join(","), rules.properties.join(","), rules.open), ("ann".into(), "ib".into(), false));
    assert_eq!(config.quota_sets[0].rules[0].limits[0].value, "3");
    assert!(config.routing_queues["r"].destinations == ["q"] && !config.queues.contains_key("r"));
    assert_eq!(config.default_queue().unwrap(), "r");
    assert!(config.managers.contains("ops"));
    assert_eq!(server_attribute(&config, "comment").unwrap(), "100% up, #1 (so far)");
    assert_eq!(config.host_labels["n1"].properties, ["ib", "fast"]);
}

#[test]
fn access_lists_are_read_in_the_forms_of_torques_manual() {
    let lists = "acl_hosts=h1+h2.example.org,+h3,acl_groups=ops@h2,acl_host_enable=t,acl_group_enable=t";
    let config = loaded(&format!("create queue q {lists}")).unwrap();
    assert_eq!(config.admission("q").unwrap().submit_hosts, ["h1", "h2.example.org", "h3"]);
    assert_eq!(config.admission("q").unwrap().groups, ["ops"]);
}

#[test]
fn what_is_set_and_taken_back_leaves_nothing() {
    let config = loaded(
        "create queue q max_running=1\nset server operators = a@h\nset server operators -= a@h\ndelete queue q
        create node n np=2\nunset node n np\nset server managers = b@h\nunset server managers",
    );
    let config = config.unwrap();
    assert!(config.quota_sets.is_empty() && config.operators.is_empty() && config.admission("q").is_none());
    assert!(config.exec_hosts["n"].complex_values.is_empty() && config.managers.iter().eq(["root"]));
}

#[test]
fn mistakes_are_named() {
    let mistakes = [
        ("set queue nosuch enabled = True", 172, "Unknown queue"),
        ("set queue all.q max_runing = 1", 154, "did you mean max_running?"),
        ("set queue all.q resources_max.mem = 1.5gb", 168, "not a size"),
        ("set queue all.q resources_max.pizza = 1", 189, "pizza"),
        ("set server default_queue = nosuch", 172, "nosuch"),
        ("set node nosuch np = 1", 216, "nosuch"),
        ("make queue q", 1, "\"make\""),
    ];
    for (text, status, cause) in mistakes {
        assert!(loaded(text).is_err_and(|said| said.0 == status && said.1.contains(cause)), "{text}");
    }
}

#[test]
fn what_has_no_effect_is_said_and_the_next_id_is_passed_on() {
    let command = parse("set server log_events = 511, next_job_number = 900").remove(0).1.unwrap();
    let plan = plan(&command, &Config::new_cell("head", "root"), "root").unwrap();
    assert_eq!((plan.warnings.len(), plan.next_job), (1, Some(JobId(900))));
}

#[test]
fn a_list_of_managers_does_not_lock_out_whoever_loads_it() {
    let run = |config: Config, text: &str| {
        let plan = plan(&parse(text).remove(0).1.unwrap(), &config, "ann").unwrap();
        (config.edited(plan.edits).unwrap().config, plan.warnings)
    };
    let (config, warnings) = run(Config::new_cell("head", "ann"), "set server managers = root@old");
    assert!(config.managers.contains("ann") && warnings[0].contains("ann stays a manager"));
    assert!(run(config, "set server managers -= ann").0.managers.iter().eq(["root"]));
}

#[test]
fn rules_that_another_command_has_changed_are_shown_and_outlast_the_next_change() {
    let config = loaded("create queue q max_queuable=3,resources_max.walltime=60,resources_max.mem=1gb").unwrap();
    let assignments = [
        ("max_tasks", "9"),
        ("users", "ann,bob"),
        ("properties", "fast,ib"),
        ("most", "run_time=600,slots_per_host=4"),
    ];
    let edits = config.edits_to_set(model::config::SettingLevel::Queue("q"), &assignments).unwrap();
    let config = config.edited(edits).unwrap().config;
    let values = queue_values(&config, "q");
    let shown = ["max_queuable", "acl_users", "resources_max.walltime", "resources_max.mem"].map(|it| values.get(it));
    assert_eq!(shown, [Some("9"), Some("ann,bob"), Some("00:10:00"), None]);

    let command = parse("set queue q kill_delay=5").remove(0).1.unwrap();
    let after = config.edited(plan(&command, &config, "root").unwrap().edits).unwrap().config;
    let mut expected = config.admission("q").unwrap().clone();
    expected.kill_delay = Some(5);
    expected.written.clone_from(&after.admission("q").unwrap().written);
    assert_eq!(after.admission("q"), Some(&expected));
}
