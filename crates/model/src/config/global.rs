//! The global configuration, and the part of it that a host may override.

use serde::{Deserialize, Serialize};

use super::{Hook, ShellStartMode};
use crate::{Name, Setting, Span, Spelled};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GlobalConfig {
    pub mailer: Name,
    pub load_sensor: Vec<Name>,
    pub prolog: Option<Hook>,
    pub epilog: Option<Hook>,
    pub shell_start_mode: ShellStartMode,
    pub login_shells: Vec<Name>,
    pub min_uid: u32,
    pub min_gid: u32,
    pub user_lists: Vec<Name>,
    pub xuser_lists: Vec<Name>,
    pub projects: Vec<Name>,
    pub xprojects: Vec<Name>,
    pub enforce_project: bool,
    pub enforce_user: EnforceUser,
    pub load_report_time: Spelled<Span>,
    pub max_unheard: Spelled<Span>,
    /// 0 is never.
    pub reschedule_unknown: Spelled<Span>,
    pub administrator_mail: Vec<Name>,
    /// A parameter that is given without a value has an empty one.
    pub qmaster_params: Vec<Setting>,
    pub execd_params: Vec<Setting>,
    pub reporting_params: Vec<Setting>,
    pub finished_jobs: u32,
    /// For this and the next three, 0 is no limit.
    pub max_aj_instances: u32,
    pub max_aj_tasks: u32,
    pub max_u_jobs: u32,
    pub max_jobs: u32,
    pub auto_user_oticket: u32,
    pub auto_user_fshare: u32,
    pub auto_user_default_project: Option<Name>,
    pub auto_user_delete_time: Spelled<Span>,
    pub jsv_url: Option<Name>,
    pub jsv_allowed_mod: Vec<Name>,
}

impl Default for GlobalConfig {
    fn default() -> Self {
        let names = |text: &str| text.split(',').map(Name::from).collect();
        let time = |seconds, text| Spelled::new(Span::from_seconds(seconds), text);
        Self {
            mailer: "/usr/bin/mail".into(),
            load_sensor: Vec::new(),
            prolog: None,
            epilog: None,
            shell_start_mode: ShellStartMode::UnixBehavior,
            login_shells: names("sh,bash,ksh,csh,tcsh"),
            min_uid: 0,
            min_gid: 0,
            user_lists: Vec::new(),
            xuser_lists: Vec::new(),
            projects: Vec::new(),
            xprojects: Vec::new(),
            enforce_project: false,
            enforce_user: EnforceUser::Auto,
            load_report_time: time(10, "00:00:10"),
            max_unheard: time(300, "00:05:00"),
            reschedule_unknown: time(0, "00:00:00"),
            administrator_mail: Vec::new(),
            qmaster_params: Vec::new(),
            execd_params: Vec::new(),
            reporting_params: vec![Setting::new("accounting", "true")],
            finished_jobs: 100,
            max_aj_instances: 0,
            max_aj_tasks: 10_000_000,
            max_u_jobs: 0,
            max_jobs: 0,
            auto_user_oticket: 0,
            auto_user_fshare: 100,
            auto_user_default_project: None,
            auto_user_delete_time: time(86400, "86400"),
            jsv_url: None,
            jsv_allowed_mod: names("ac,h,i,e,o,j,M,N,p,w"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EnforceUser {
    No,
    /// Only users who have been added may submit.
    Yes,
    /// A user is added with their first job.
    Auto,
}

/// Each field that is set overrides the global one on this host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostConfig {
    pub host: Name,
    pub mailer: Option<Name>,
    pub load_sensor: Option<Vec<Name>>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub prolog: Option<Option<Hook>>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub epilog: Option<Option<Hook>>,
    pub load_report_time: Option<Spelled<Span>>,
    pub reschedule_unknown: Option<Spelled<Span>>,
    pub execd_params: Option<Vec<Setting>>,
}

/// Tells a field that is set to nothing from one that is not set.
fn present<'de, T: Deserialize<'de>, D: serde::Deserializer<'de>>(field: D) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}
