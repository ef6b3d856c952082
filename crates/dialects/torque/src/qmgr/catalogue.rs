//! Which attributes a queue and the server have, of what type, and in what order Torque prints them.

/// The kind of value that an attribute holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Switch,
    Count,
    List,
    Text,
    Role,
    /// It stands before a dot and the name of a resource.
    Resources,
}

/// Those that take effect, in the order in which they are printed.
const OF_QUEUE: [(&str, Type); 20] = [
    ("queue_type", Type::Role),
    ("max_queuable", Type::Count),
    ("max_user_queuable", Type::Count),
    ("max_running", Type::Count),
    ("acl_host_enable", Type::Switch),
    ("acl_hosts", Type::List),
    ("acl_user_enable", Type::Switch),
    ("acl_users", Type::List),
    ("from_route_only", Type::Switch),
    ("resources_max", Type::Resources),
    ("resources_min", Type::Resources),
    ("resources_default", Type::Resources),
    ("acl_group_enable", Type::Switch),
    ("acl_groups", Type::List),
    ("kill_delay", Type::Count),
    ("max_user_run", Type::Count),
    ("keep_completed", Type::Count),
    ("route_destinations", Type::List),
    ("enabled", Type::Switch),
    ("started", Type::Switch),
];
const OF_SERVER: [(&str, Type); 19] = [
    ("scheduling", Type::Switch),
    ("max_running", Type::Count),
    ("max_user_run", Type::Count),
    ("max_user_queuable", Type::Count),
    ("acl_user_enable", Type::Switch),
    ("acl_users", Type::List),
    ("managers", Type::List),
    ("operators", Type::List),
    ("default_queue", Type::Text),
    ("resources_default", Type::Resources),
    ("resources_max", Type::Resources),
    ("comment", Type::Text),
    ("kill_delay", Type::Count),
    ("keep_completed", Type::Count),
    ("submit_hosts", Type::List),
    ("allow_node_submit", Type::Switch),
    ("max_slot_limit", Type::Count),
    ("max_job_array_size", Type::Count),
    ("next_job_number", Type::Count),
];

/// Those that are only kept, each after the attribute that it is printed after.
const KEPT_OF_QUEUE: [(&str, Type, &str); 5] = [
    ("queue_type", Type::Text, "Priority"),
    ("acl_groups", Type::Resources, "resources_available"),
    ("acl_groups", Type::Switch, "acl_logic_or acl_group_sloppy is_transit ghost_queue"),
    (
        "kill_delay",
        Type::Text,
        "max_group_run checkpoint_dir checkpoint_min checkpoint_defaults features_required \
        required_login_property disallowed_types max_report rendezvous_retry restartable hostlist",
    ),
    ("route_destinations", Type::Text, "route_held_jobs route_waiting_jobs route_retry_time route_lifetime alt_router"),
];
const KEPT_OF_SERVER: [(&str, Type, &str); 7] = [
    ("max_user_queuable", Type::Switch, "acl_host_enable"),
    ("max_user_queuable", Type::List, "acl_hosts acl_roots authorized_users"),
    ("default_queue", Type::Text, "log_events mail_from"),
    ("default_queue", Type::Switch, "query_other_jobs"),
    ("resources_max", Type::Resources, "resources_available resources_cost"),
    (
        "resources_max",
        Type::Text,
        "scheduler_iteration node_check_rate node_ping_rate tcp_timeout tcp_incoming_timeout \
        default_node node_pack job_stat_rate poll_jobs down_on_error job_nanny owner_purge mom_job_sync log_level \
        mail_domain mail_uid mail_subject_fmt mail_body_fmt max_group_run acl_logic_or acl_group_sloppy sched_version \
        server_name node_suffix",
    ),
    (
        "next_job_number",
        Type::Text,
        "accounting_keep_days allow_proxy_user auto_node_np auto_node_gpu automatic_requeue_exit_code \
        cgroup_per_task checkpoint_defaults checkpoint_dir clone_batch_delay clone_batch_size copy_on_rerun cray_enabled \
        default_gpu_mode disable_automatic_requeue disable_server_id_check display_job_server_suffix dont_write_nodes_file \
        email_batch_seconds exit_code_canceled_job extra_resc ghost_array_recovery idle_slot_limit interactive_jobs_can_roam \
        job_exclusive_on_use job_force_cancel_time job_full_report_time job_log_file_max_size job_log_file_roll_depth \
        job_log_keep_days job_must_report job_start_timeout job_suffix_alias job_sync_timeout legacy_vmem lock_file \
        lock_file_check_time lock_file_update_time log_file_max_size log_file_roll_depth log_keep_days max_threads \
        min_threads moab_array_compatible no_mail_force node_submit_exceptions note_append_on_error np_default nppcu \
        pass_cpuclock record_job_info record_job_script sendmail_path thread_idle_seconds timeout_for_job_delete \
        timeout_for_job_requeue use_jobs_subdirs",
    ),
];
/// The lists among those texts. They stand there for their place in the order.
const KEPT_LISTS: [&str; 6] = [
    "checkpoint_defaults",
    "disallowed_types",
    "extra_resc",
    "features_required",
    "hostlist",
    "node_submit_exceptions",
];

/// What an attribute belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Server,
    Queue,
}

/// One attribute that `qmgr` knows.
pub struct Attribute {
    pub name: &'static str,
    pub kind: Type,
    /// One that does not is only kept, and printed back.
    pub takes_effect: bool,
}

impl Holder {
    /// In the order of printing.
    pub fn attributes(self) -> impl Iterator<Item = Attribute> {
        let (effective, kept): (&[_], &[_]) = match self {
            Self::Server => (&OF_SERVER, &KEPT_OF_SERVER),
            Self::Queue => (&OF_QUEUE, &KEPT_OF_QUEUE),
        };
        effective.iter().flat_map(move |&(name, kind)| {
            let following = kept.iter().filter(move |(after, ..)| *after == name).flat_map(|&(_, kind, names)| {
                names.split_whitespace().map(move |name| {
                    let kind = if KEPT_LISTS.contains(&name) { Type::List } else { kind };
                    Attribute { name, kind, takes_effect: false }
                })
            });
            std::iter::once(Attribute { name, kind, takes_effect: true }).chain(following)
        })
    }

    pub fn find(self, name: &str) -> Option<Attribute> {
        self.attributes().find(|attribute| attribute.is_named(name))
    }

    pub fn place(self, name: &str) -> Option<usize> {
        self.attributes().position(|attribute| attribute.is_named(name))
    }

    pub fn is_list(self, name: &str) -> bool {
        self.find(name).is_some_and(|attribute| attribute.kind == Type::List)
    }
}

impl Attribute {
    /// In any case, and with or without a resource after a dot.
    fn is_named(&self, name: &str) -> bool {
        name.split('.').next().is_some_and(|group| group.eq_ignore_ascii_case(self.name))
    }
}
