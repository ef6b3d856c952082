//! The global configuration, and the part of it that a host may override.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::parameters::List;
use super::rules::{a_second_or_more, mail_addresses};
use super::{Attribute, ClusterAdmission, Field, Hook, Kind, Record, ShellStartMode, record, words, written};
use crate::{Name, NameValue, Span, Spelled};

record! {
    /// What holds for the whole cluster, unless a [`HostConfig`] overrides it.
    pub struct GlobalConfig spelled in spellings: Attribute::PLAIN.lower_case().verbatim().joined_by(",") => {
        execd_spool_dir: Name = "/var/spool/gridmill".into() => without_effect,
        mailer: Name = "/usr/bin/mail".into(),
        xterm: Name = "/usr/bin/xterm".into() => without_effect,
        load_sensor: Vec<Name> = Vec::new(),
        prolog: Option<Hook> = None,
        epilog: Option<Hook> = None,
        shell_start_mode: ShellStartMode = ShellStartMode::UnixBehavior,
        login_shells: Vec<Name> = written("csh,tcsh"),
        min_uid: u32 = 0,
        min_gid: u32 = 0,
        user_lists: Vec<Name> = Vec::new() => names(Kind::Userset),
        xuser_lists: Vec<Name> = Vec::new() => names(Kind::Userset),
        projects: Vec<Name> = Vec::new() => names(Kind::Project),
        xprojects: Vec<Name> = Vec::new() => names(Kind::Project),
        enforce_project: bool = false,
        enforce_user: EnforceUser = EnforceUser::Auto,
        load_report_time: Spelled<Span> = written("00:00:10") => must_be(a_second_or_more),
        max_unheard: Spelled<Span> = written("00:05:00") => must_be(a_second_or_more),
        /// 0 is never.
        reschedule_unknown: Spelled<Span> = written("00:00:00"),
        loglevel: Name = "log_warning".into() => must_be(super::LogLevel::check),
        administrator_mail: Vec<Name> = Vec::new() => must_be(mail_addresses),
        set_token_cmd: Option<Name> = None => without_effect,
        pag_cmd: Option<Name> = None => without_effect,
        token_extend_time: Option<Name> = None => without_effect,
        shepherd_cmd: Option<Name> = None => without_effect,
        /// A parameter that is given without a value has an empty one.
        qmaster_params: Vec<NameValue> = Vec::new() => honours(List::Master),
        execd_params: Vec<NameValue> = Vec::new() => honours(List::Execd),
        reporting_params: Vec<NameValue> = written("accounting=true")
            => joined_by(" ") honours(List::Reporting),
        finished_jobs: u32 = 100,
        gid_range: Name = "20000-20100".into() => without_effect,
        qlogin_command: Name = "builtin".into() => without_effect,
        qlogin_daemon: Name = "builtin".into() => without_effect,
        rlogin_command: Name = "builtin".into() => without_effect,
        rlogin_daemon: Name = "builtin".into() => without_effect,
        rsh_command: Name = "builtin".into() => without_effect,
        rsh_daemon: Name = "builtin".into() => without_effect,
        /// For this and the next three, 0 is no limit.
        max_aj_instances: u32 = 0,
        max_aj_tasks: u32 = 10_000_000,
        max_u_jobs: u32 = 0,
        max_jobs: u32 = 0,
        auto_user_oticket: u32 = 0,
        auto_user_fshare: u32 = 100,
        auto_user_default_project: Option<Name> = None => names(Kind::Project),
        auto_user_delete_time: Spelled<Span> = written("86400"),
        delegated_file_staging: bool = false => without_effect,
        reprioritize: bool = false => without_effect,
        jsv_url: Option<Name> = None,
        jsv_allowed_mod: Vec<Name> = written("ac,h,i,e,o,j,M,N,p,w"),
    }
    besides {
        #[serde(skip_serializing_if = "Option::is_none")]
        admission: Option<Box<ClusterAdmission>>,
    }
}

/// Whether a user needs a [`User`](super::User) object to submit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EnforceUser {
    No,
    /// Only users who have been added may submit.
    Yes,
    /// A user is added with their first job.
    Auto,
}

words!(EnforceUser {
    No = "false" | "0",
    Yes = "true" | "1",
    Auto = "auto",
});

/// Lists the global attributes that a host may override. Each is otherwise as the global configuration declares it.
macro_rules! host_attributes {
    ($($field:ident: $type:ty,)*) => {
        /// Each field that is set overrides the global one on this host.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct HostConfig {
            pub host: Name,
            $(#[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")] pub $field: Option<$type>,)*
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub spellings: Vec<NameValue>,
        }

        /// What holds on one host: its own value of each attribute, else the global one.
        #[derive(Clone, Copy, Debug)]
        pub struct EffectiveHostConfig<'a> {
            $(pub $field: &'a $type,)*
        }

        impl GlobalConfig {
            pub(super) fn overridden_by<'a>(&'a self, own: Option<&'a HostConfig>) -> EffectiveHostConfig<'a> {
                EffectiveHostConfig { $($field: own.and_then(|own| own.$field.as_ref()).unwrap_or(&self.$field),)* }
            }
        }

        impl Record for HostConfig {
            fn attributes(&self) -> &'static [Attribute] {
                static LOCAL: LazyLock<Vec<Attribute>> = LazyLock::new(|| {
                    let is_local = |attribute: &Attribute| [$(stringify!($field)),*].contains(&attribute.field);
                    GlobalConfig::ATTRIBUTES.iter().copied().filter(is_local).collect()
                });
                &LOCAL
            }

            fn field(&self, attribute: &Attribute) -> Option<&dyn Field> {
                match attribute.field { $(stringify!($field) => Some(self.$field.as_ref()?),)* _ => None }
            }

            fn field_mut(&mut self, attribute: &Attribute) -> Option<&mut dyn Field> {
                match attribute.field {
                    $(stringify!($field) => Some(self.$field.get_or_insert_with(|| GlobalConfig::default().$field)),)*
                    _ => None,
                }
            }

            fn spellings(&self) -> &[NameValue] {
                &self.spellings
            }

            fn spellings_mut(&mut self) -> Option<&mut Vec<NameValue>> {
                Some(&mut self.spellings)
            }

            fn is_partial(&self) -> bool {
                true
            }
        }
    };
}

host_attributes! {
    execd_spool_dir: Name,
    mailer: Name,
    xterm: Name,
    load_sensor: Vec<Name>,
    prolog: Option<Hook>,
    epilog: Option<Hook>,
    load_report_time: Spelled<Span>,
    reschedule_unknown: Spelled<Span>,
    loglevel: Name,
    set_token_cmd: Option<Name>,
    pag_cmd: Option<Name>,
    token_extend_time: Option<Name>,
    shepherd_cmd: Option<Name>,
    execd_params: Vec<NameValue>,
    gid_range: Name,
    qlogin_command: Name,
    qlogin_daemon: Name,
    rlogin_command: Name,
    rlogin_daemon: Name,
    rsh_command: Name,
    rsh_daemon: Name,
}

/// Tells a field that is set to nothing from one that is not set.
fn present<'de, T: Deserialize<'de>, D: serde::Deserializer<'de>>(field: D) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn a_host_has_its_own_values_even_empty_ones_and_otherwise_the_global_ones() {
        let mut config = Config::default();
        config.global.prolog = written("/site/prolog");
        config.global.epilog = written("/site/epilog");
        let own = HostConfig { mailer: Some("/bin/post".into()), prolog: Some(None), ..HostConfig::default() };
        config.host_configs.insert("n1".into(), own);

        let n1 = config.for_host("n1");
        assert_eq!((n1.mailer.as_str(), n1.prolog, n1.epilog), ("/bin/post", &None, &config.global.epilog));
        let n2 = config.for_host("n2");
        assert_eq!((n2.mailer, n2.prolog), (&config.global.mailer, &config.global.prolog));
    }
}
