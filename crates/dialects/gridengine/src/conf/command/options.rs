//! Every option of `qconf`, declared once.

use std::ffi::OsString;

use model::config::Amend;
use model::config::Amend::{Add, Delete, Modify, Replace};
use model::config::Kind::{self, *};

use self::Mode::{Existing, New, Whole};
use crate::usage::{self, Flag};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    New,
    Existing,
    /// The file takes the place of everything of its kind.
    Whole,
}

#[derive(Clone, Copy)]
pub enum Action {
    Help,
    /// Refused, for this reason.
    Absent(&'static str),
    List(Kind),
    Show(Kind),
    ShowComplexes,
    ShowGroupTree,
    ShowGroupHosts,
    ShowDetached,
    ShowMatching,
    ShowScheduler,
    ShowEventClients,
    ShowTree,
    ShowNodes,
    Load(Kind, Mode),
    Edit(Kind, Mode),
    Enlist(Kind),
    Delete(Kind),
    Members(Amend),
    Nodes(Amend),
    Amend(Amend),
    AmendFromFile(Amend),
    Purge,
    CleanQueues,
    ClearUsage,
    StopExecds {
        kill_jobs: bool,
    },
    StopMaster,
}

pub struct Call {
    pub flag: Flag,
    pub action: Action,
    pub operands: Vec<OsString>,
}

/// An operand in brackets may be left out, and one that ends in `...` may be repeated.
macro_rules! options {
    ($($name:literal $operands:literal $help:literal => $action:ident $(($($detail:expr),*))? $({ $($field:tt)* })?,)*) => {
        const OPTIONS: &[(Flag, Action)] =
            &[$((Flag::new($name, $operands, $help), Action::$action $(($($detail),*))? $({ $($field)* })?),)*];
    };
}

const NO_THREADS: &str = "the scheduler is part of the master; to start no jobs, use qmod -d '*'";

options! {
    "-help" "" "print this help" => Help,

    "-sql" "" "list the queues" => List(Queue),
    "-sq" "[wc_queue_list]" "show queues or queue instances, or the template" => Show(Queue),
    "-aq" "[queue]" "add a queue in the editor" => Edit(Queue, New),
    "-Aq" "file" "add a queue" => Load(Queue, New),
    "-mq" "queue" "change a queue in the editor" => Edit(Queue, Existing),
    "-Mq" "file" "change a queue" => Load(Queue, Existing),
    "-dq" "queue_list" "delete queues" => Delete(Queue),
    "-cq" "wc_queue_list" "drop the jobs of queues without waiting for their hosts" => CleanQueues,
    "-sds" "" "show overrides for hosts that a queue is not on" => ShowDetached,

    "-aattr" "type attribute value object..." "add to a list" => Amend(Add),
    "-Aattr" "type file object..." "add to several lists" => AmendFromFile(Add),
    "-mattr" "type attribute value object..." "change an attribute, or members of a list" => Amend(Modify),
    "-Mattr" "type file object..." "change several attributes" => AmendFromFile(Modify),
    "-dattr" "type attribute value object..." "delete from a list" => Amend(Delete),
    "-Dattr" "type file object..." "delete from several lists" => AmendFromFile(Delete),
    "-rattr" "type attribute value object..." "replace a list" => Amend(Replace),
    "-Rattr" "type file object..." "replace several lists" => AmendFromFile(Replace),
    "-purge" "queue attribute_list queue@host..." "drop a host's or a group's overrides" => Purge,
    "-sobjl" "type attribute value" "list the objects that have such a value" => ShowMatching,

    "-sel" "" "list the execution hosts" => List(ExecHost),
    "-se" "host" "show an execution host" => Show(ExecHost),
    "-ae" "[template_host]" "add an execution host in the editor" => Edit(ExecHost, New),
    "-Ae" "file" "add an execution host" => Load(ExecHost, New),
    "-me" "host" "change an execution host in the editor" => Edit(ExecHost, Existing),
    "-Me" "file" "change an execution host" => Load(ExecHost, Existing),
    "-de" "host_list" "delete execution hosts" => Delete(ExecHost),
    "-sh" "" "list the administrative hosts" => List(AdminHost),
    "-ah" "host_list" "add administrative hosts" => Enlist(AdminHost),
    "-dh" "host_list" "delete administrative hosts" => Delete(AdminHost),
    "-ss" "" "list the submit hosts" => List(SubmitHost),
    "-as" "host_list" "add submit hosts" => Enlist(SubmitHost),
    "-ds" "host_list" "delete submit hosts" => Delete(SubmitHost),

    "-shgrpl" "" "list the host groups" => List(HostGroup),
    "-shgrp" "group" "show a host group" => Show(HostGroup),
    "-shgrp_tree" "group" "show a host group with the groups in it" => ShowGroupTree,
    "-shgrp_resolved" "group" "show all the hosts of a group" => ShowGroupHosts,
    "-ahgrp" "group" "add a host group in the editor" => Edit(HostGroup, New),
    "-Ahgrp" "file" "add a host group" => Load(HostGroup, New),
    "-mhgrp" "group" "change a host group in the editor" => Edit(HostGroup, Existing),
    "-Mhgrp" "file" "change a host group" => Load(HostGroup, Existing),
    "-dhgrp" "group" "delete a host group" => Delete(HostGroup),

    "-sc" "" "show the table of complexes" => ShowComplexes,
    "-mc" "" "change the table of complexes in the editor" => Edit(Complex, Whole),
    "-Mc" "file" "replace the table of complexes" => Load(Complex, Whole),
    "-scel" "" "list the complexes" => List(Complex),
    "-sce" "complex" "show one complex" => Show(Complex),
    "-ace" "complex" "add a complex in the editor" => Edit(Complex, New),
    "-Ace" "file" "add a complex" => Load(Complex, New),
    "-mce" "complex" "change a complex in the editor" => Edit(Complex, Existing),
    "-Mce" "file" "change a complex" => Load(Complex, Existing),
    "-dce" "complex_list" "delete complexes" => Delete(Complex),

    "-spl" "" "list the parallel environments" => List(Pe),
    "-sp" "pe" "show a parallel environment" => Show(Pe),
    "-ap" "pe" "add a parallel environment in the editor" => Edit(Pe, New),
    "-Ap" "file" "add a parallel environment" => Load(Pe, New),
    "-mp" "pe" "change a parallel environment in the editor" => Edit(Pe, Existing),
    "-Mp" "file" "change a parallel environment" => Load(Pe, Existing),
    "-dp" "pe" "delete a parallel environment" => Delete(Pe),

    "-sckptl" "" "list the checkpoint environments" => List(Checkpoint),
    "-sckpt" "name" "show a checkpoint environment" => Show(Checkpoint),
    "-ackpt" "name" "add a checkpoint environment in the editor" => Edit(Checkpoint, New),
    "-Ackpt" "file" "add a checkpoint environment" => Load(Checkpoint, New),
    "-mckpt" "name" "change a checkpoint environment in the editor" => Edit(Checkpoint, Existing),
    "-Mckpt" "file" "change a checkpoint environment" => Load(Checkpoint, Existing),
    "-dckpt" "name" "delete a checkpoint environment" => Delete(Checkpoint),

    "-scall" "" "list the calendars" => List(Calendar),
    "-scal" "calendar" "show a calendar" => Show(Calendar),
    "-acal" "calendar" "add a calendar in the editor" => Edit(Calendar, New),
    "-Acal" "file" "add a calendar" => Load(Calendar, New),
    "-mcal" "calendar" "change a calendar in the editor" => Edit(Calendar, Existing),
    "-Mcal" "file" "change a calendar" => Load(Calendar, Existing),
    "-dcal" "calendar_list" "delete calendars" => Delete(Calendar),

    "-sm" "" "list the managers" => List(Manager),
    "-am" "user_list" "add managers" => Enlist(Manager),
    "-dm" "user_list" "delete managers" => Delete(Manager),
    "-so" "" "list the operators" => List(Operator),
    "-ao" "user_list" "add operators" => Enlist(Operator),
    "-do" "user_list" "delete operators" => Delete(Operator),

    "-sul" "" "list the usersets" => List(Userset),
    "-su" "userset_list" "show usersets" => Show(Userset),
    "-au" "user_list userset_list" "add users to usersets" => Members(Add),
    "-du" "user_list userset_list" "take users out of usersets" => Members(Delete),
    "-Au" "file" "add a userset" => Load(Userset, New),
    "-mu" "userset_list" "change or add usersets in the editor" => Edit(Userset, Existing),
    "-Mu" "file" "change a userset" => Load(Userset, Existing),
    "-dul" "userset_list" "delete usersets" => Delete(Userset),

    "-suserl" "" "list the users" => List(User),
    "-suser" "user_list" "show users" => Show(User),
    "-auser" "" "add a user in the editor" => Edit(User, New),
    "-Auser" "file" "add a user" => Load(User, New),
    "-muser" "user" "change a user in the editor" => Edit(User, Existing),
    "-Muser" "file" "change a user" => Load(User, Existing),
    "-duser" "user_list" "delete users" => Delete(User),

    "-sprjl" "" "list the projects" => List(Project),
    "-sprj" "project" "show a project" => Show(Project),
    "-aprj" "" "add a project in the editor" => Edit(Project, New),
    "-Aprj" "file" "add a project" => Load(Project, New),
    "-mprj" "project" "change a project in the editor" => Edit(Project, Existing),
    "-Mprj" "file" "change a project" => Load(Project, Existing),
    "-dprj" "project_list" "delete projects" => Delete(Project),

    "-srqsl" "" "list the resource quota sets" => List(QuotaSets),
    "-srqs" "[set_list]" "show resource quota sets" => Show(QuotaSets),
    "-arqs" "[set_list]" "add resource quota sets in the editor" => Edit(QuotaSets, New),
    "-Arqs" "file" "add resource quota sets" => Load(QuotaSets, New),
    "-mrqs" "[set_list]" "change those resource quota sets, or all, in the editor" => Edit(QuotaSets, Whole),
    "-Mrqs" "file [set_list]" "replace those resource quota sets, or all" => Load(QuotaSets, Whole),
    "-drqs" "set_list" "delete resource quota sets" => Delete(QuotaSets),

    "-sstree" "" "show the share tree as a file" => Show(ShareTree),
    "-sst" "" "show the share tree as a tree" => ShowTree,
    "-bonsai" "" "the same as -sst" => ShowTree,
    "-astree" "" "make the share tree in the editor" => Edit(ShareTree, Whole),
    "-Astree" "file" "set the share tree" => Load(ShareTree, Whole),
    "-mstree" "" "change the share tree in the editor" => Edit(ShareTree, Whole),
    "-Mstree" "file" "replace the share tree" => Load(ShareTree, Whole),
    "-dstree" "" "delete the share tree" => Delete(ShareTree),
    "-sstnode" "path_list" "show nodes of the share tree, with those below" => ShowNodes,
    "-rsstnode" "path_list" "the same as -sstnode" => ShowNodes,
    "-astnode" "path=shares_list" "add nodes to the share tree" => Nodes(Add),
    "-mstnode" "path=shares_list" "change the shares of nodes" => Nodes(Modify),
    "-dstnode" "path_list" "delete leaves of the share tree" => Nodes(Delete),
    "-clearusage" "[user_list]" "forget the share-tree usage of those users, or of all" => ClearUsage,

    "-sconfl" "" "list the hosts that have a configuration of their own" => List(HostConfig),
    "-sconf" "[host_list|global]" "show configurations" => Show(HostConfig),
    "-aconf" "host_list" "add configurations in the editor" => Edit(HostConfig, New),
    "-Aconf" "file_list" "add configurations; each file is named after its host" => Load(HostConfig, New),
    "-mconf" "[host_list|global]" "change configurations in the editor" => Edit(HostConfig, Existing),
    "-Mconf" "file_list" "change configurations; each file is named after its host, or global" => Load(HostConfig, Existing),
    "-dconf" "host_list" "delete the configurations of hosts" => Delete(HostConfig),
    "-ssconf" "" "show the scheduler's configuration" => Show(Scheduler),
    "-msconf" "" "change the scheduler's configuration in the editor" => Edit(Scheduler, Existing),
    "-Msconf" "file" "change the scheduler's configuration" => Load(Scheduler, Existing),

    "-sss" "" "show the scheduler's host" => ShowScheduler,
    "-secl" "" "list the event clients, of which the scheduler is the only one" => ShowEventClients,
    "-ke" "host_list|all" "stop execution daemons; their jobs go on" => StopExecds { kill_jobs: false },
    "-kej" "host_list|all" "stop execution daemons and kill their jobs" => StopExecds { kill_jobs: true },
    "-km" "" "stop the master" => StopMaster,
    "-ks" "" "not supported" => Absent(NO_THREADS),
    "-kt" "[thread]" "not supported" => Absent(NO_THREADS),
    "-at" "[thread]" "not supported" => Absent(NO_THREADS),
    "-kec" "[id_list|all]" "not supported" => Absent("clients that wait hold nothing but their connection"),
    "-tsm" "" "not supported" => Absent("reasons are always there; ask \"gridmill why JOB\" or \"qstat -j JOB\""),
}

pub fn flags() -> impl Iterator<Item = &'static Flag> {
    OPTIONS.iter().map(|(flag, _)| flag)
}

pub fn parse(arguments: &[OsString]) -> anyhow::Result<Vec<Call>> {
    let (mut calls, mut words) = (Vec::new(), arguments.iter().peekable());
    while let Some(word) = words.next() {
        let found = OPTIONS.iter().find(|(flag, _)| word == flag.name);
        let &(flag, action) = found.ok_or_else(|| usage::unknown_flag(&word.to_string_lossy(), flags()))?;
        let is_operand = |word: &&OsString| !word.as_encoded_bytes().starts_with(b"-");
        let mut operands = Vec::new();
        for operand in flag.operand.split_whitespace() {
            // A value may be negative or empty.
            let (is_value, is_optional) = (operand == "value", operand.starts_with('['));
            let word = words.next_if(|word| is_value || is_operand(word));
            // An empty list that may be left out would otherwise mean all.
            let is_empty = |word: &OsString| word.as_encoded_bytes().iter().all(|byte| b", ".contains(byte));
            if word.map_or(!is_optional, |word| is_empty(word) && !is_value) {
                return Err(usage::missing_operand(&flag));
            }
            operands.extend(word.cloned());
            if operand.ends_with("...") {
                operands.extend(std::iter::from_fn(|| words.next_if(is_operand)).cloned());
            }
        }
        calls.push(Call { flag, action, operands });
    }
    Ok(calls)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_word_names_no_object() {
        let is_read = |words: &[&str]| parse(&words.iter().map(OsString::from).collect::<Vec<_>>()).is_ok();
        assert!(!is_read(&["-dq", ""]) && !is_read(&["-mattr", "queue", "slots", "2", ""]));
        assert!(!is_read(&["-sq", ""]) && !is_read(&["-Mrqs", "file", ","]));
        assert!(is_read(&["-sq"]) && is_read(&["-mattr", "queue", "prolog", "", "all.q"]));
    }
}
