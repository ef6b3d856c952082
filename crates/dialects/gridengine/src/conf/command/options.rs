//! Every option of `qconf`, declared once.

use std::ffi::OsString;

use frontend::flag::{Help, Operand};
use model::config::Amend;
use model::config::Amend::{Add, Delete, Modify, Replace};
use model::config::Kind::{self, *};

use self::Mode::{Existing, New, Whole};
use crate::scanner::{Scanner, is_spelled};
use crate::usage::{self, Flag};

/// Whether the objects of a file or an editor are new.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    New,
    Existing,
    /// The file takes the place of everything of its kind.
    Whole,
}

/// What an option does.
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

/// An option as it was given.
pub struct Call {
    pub flag: Flag,
    pub action: Action,
    pub operands: Vec<OsString>,
}

/// A row is the flag, the words that it takes, what the help calls them, its help, and its action.
macro_rules! options {
    ($($name:literal [$($takes:ident)*] $operands:literal $help:literal => $action:ident $(($($detail:expr),*))? $({ $($field:tt)* })?,)*) => {
        const OPTIONS: &[(Flag, Action)] =
            &[$((Flag::new($name, &[$(Operand::$takes),*], $operands, $help), Action::$action $(($($detail),*))? $({ $($field)* })?),)*];
    };
}

const NO_THREADS: &str = "the scheduler is part of the master; to start no jobs, use qmod -d '*'";

options! {
    "-help" [] "" "print this help" => Help,

    "-sql" [] "" "list the queues" => List(Queue),
    "-sq" [Optional] "[wc_queue_list]" "show queues or queue instances, or the template" => Show(Queue),
    "-aq" [Optional] "[queue]" "add a queue in the editor" => Edit(Queue, New),
    "-Aq" [Required] "file" "add a queue" => Load(Queue, New),
    "-mq" [Required] "queue" "change a queue in the editor" => Edit(Queue, Existing),
    "-Mq" [Required] "file" "change a queue" => Load(Queue, Existing),
    "-dq" [Required] "queue_list" "delete queues" => Delete(Queue),
    "-cq" [Required] "wc_queue_list" "drop the jobs of queues without waiting for their hosts" => CleanQueues,
    "-sds" [] "" "show overrides for hosts that a queue is not on" => ShowDetached,

    "-aattr" [Required Required Any Required Rest] "type attribute value object..." "add to a list" => Amend(Add),
    "-Aattr" [Required Required Required Rest] "type file object..." "add to several lists" => AmendFromFile(Add),
    "-mattr" [Required Required Any Required Rest] "type attribute value object..." "change an attribute, or members of a list" => Amend(Modify),
    "-Mattr" [Required Required Required Rest] "type file object..." "change several attributes" => AmendFromFile(Modify),
    "-dattr" [Required Required Any Required Rest] "type attribute value object..." "delete from a list" => Amend(Delete),
    "-Dattr" [Required Required Required Rest] "type file object..." "delete from several lists" => AmendFromFile(Delete),
    "-rattr" [Required Required Any Required Rest] "type attribute value object..." "replace a list" => Amend(Replace),
    "-Rattr" [Required Required Required Rest] "type file object..." "replace several lists" => AmendFromFile(Replace),
    "-purge" [Required Required Required Rest] "queue attribute_list queue@host..." "drop a host's or a group's overrides" => Purge,
    "-sobjl" [Required Required Any] "type attribute value" "list the objects that have such a value" => ShowMatching,

    "-sel" [] "" "list the execution hosts" => List(ExecHost),
    "-se" [Required] "host" "show an execution host" => Show(ExecHost),
    "-ae" [Optional] "[template_host]" "add an execution host in the editor" => Edit(ExecHost, New),
    "-Ae" [Required] "file" "add an execution host" => Load(ExecHost, New),
    "-me" [Required] "host" "change an execution host in the editor" => Edit(ExecHost, Existing),
    "-Me" [Required] "file" "change an execution host" => Load(ExecHost, Existing),
    "-de" [Required] "host_list" "delete execution hosts" => Delete(ExecHost),
    "-sh" [] "" "list the administrative hosts" => List(AdminHost),
    "-ah" [Required] "host_list" "add administrative hosts" => Enlist(AdminHost),
    "-dh" [Required] "host_list" "delete administrative hosts" => Delete(AdminHost),
    "-ss" [] "" "list the submit hosts" => List(SubmitHost),
    "-as" [Required] "host_list" "add submit hosts" => Enlist(SubmitHost),
    "-ds" [Required] "host_list" "delete submit hosts" => Delete(SubmitHost),

    "-shgrpl" [] "" "list the host groups" => List(HostGroup),
    "-shgrp" [Required] "group" "show a host group" => Show(HostGroup),
    "-shgrp_tree" [Required] "group" "show a host group with the groups in it" => ShowGroupTree,
    "-shgrp_resolved" [Required] "group" "show all the hosts of a group" => ShowGroupHosts,
    "-ahgrp" [Required] "group" "add a host group in the editor" => Edit(HostGroup, New),
    "-Ahgrp" [Required] "file" "add a host group" => Load(HostGroup, New),
    "-mhgrp" [Required] "group" "change a host group in the editor" => Edit(HostGroup, Existing),
    "-Mhgrp" [Required] "file" "change a host group" => Load(HostGroup, Existing),
    "-dhgrp" [Required] "group" "delete a host group" => Delete(HostGroup),

    "-sc" [] "" "show the table of complexes" => ShowComplexes,
    "-mc" [] "" "change the table of complexes in the editor" => Edit(Complex, Whole),
    "-Mc" [Required] "file" "replace the table of complexes" => Load(Complex, Whole),
    "-scel" [] "" "list the complexes" => List(Complex),
    "-sce" [Required] "complex" "show one complex" => Show(Complex),
    "-ace" [Required] "complex" "add a complex in the editor" => Edit(Complex, New),
    "-Ace" [Required] "file" "add a complex" => Load(Complex, New),
    "-mce" [Required] "complex" "change a complex in the editor" => Edit(Complex, Existing),
    "-Mce" [Required] "file" "change a complex" => Load(Complex, Existing),
    "-dce" [Required] "complex_list" "delete complexes" => Delete(Complex),

    "-spl" [] "" "list the parallel environments" => List(Pe),
    "-sp" [Required] "pe" "show a parallel environment" => Show(Pe),
    "-ap" [Required] "pe" "add a parallel environment in the editor" => Edit(Pe, New),
    "-Ap" [Required] "file" "add a parallel environment" => Load(Pe, New),
    "-mp" [Required] "pe" "change a parallel environment in the editor" => Edit(Pe, Existing),
    "-Mp" [Required] "file" "change a parallel environment" => Load(Pe, Existing),
    "-dp" [Required] "pe" "delete a parallel environment" => Delete(Pe),

    "-sckptl" [] "" "list the checkpoint environments" => List(Checkpoint),
    "-sckpt" [Required] "name" "show a checkpoint environment" => Show(Checkpoint),
    "-ackpt" [Required] "name" "add a checkpoint environment in the editor" => Edit(Checkpoint, New),
    "-Ackpt" [Required] "file" "add a checkpoint environment" => Load(Checkpoint, New),
    "-mckpt" [Required] "name" "change a checkpoint environment in the editor" => Edit(Checkpoint, Existing),
    "-Mckpt" [Required] "file" "change a checkpoint environment" => Load(Checkpoint, Existing),
    "-dckpt" [Required] "name" "delete a checkpoint environment" => Delete(Checkpoint),

    "-scall" [] "" "list the calendars" => List(Calendar),
    "-scal" [Required] "calendar" "show a calendar" => Show(Calendar),
    "-acal" [Required] "calendar" "add a calendar in the editor" => Edit(Calendar, New),
    "-Acal" [Required] "file" "add a calendar" => Load(Calendar, New),
    "-mcal" [Required] "calendar" "change a calendar in the editor" => Edit(Calendar, Existing),
    "-Mcal" [Required] "file" "change a calendar" => Load(Calendar, Existing),
    "-dcal" [Required] "calendar_list" "delete calendars" => Delete(Calendar),

    "-sm" [] "" "list the managers" => List(Manager),
    "-am" [Required] "user_list" "add managers" => Enlist(Manager),
    "-dm" [Required] "user_list" "delete managers" => Delete(Manager),
    "-so" [] "" "list the operators" => List(Operator),
    "-ao" [Required] "user_list" "add operators" => Enlist(Operator),
    "-do" [Required] "user_list" "delete operators" => Delete(Operator),

    "-sul" [] "" "list the usersets" => List(Userset),
    "-su" [Required] "userset_list" "show usersets" => Show(Userset),
    "-au" [Required Required] "user_list userset_list" "add users to usersets" => Members(Add),
    "-du" [Required Required] "user_list userset_list" "take users out of usersets" => Members(Delete),
    "-Au" [Required] "file" "add a userset" => Load(Userset, New),
    "-mu" [Required] "userset_list" "change or add usersets in the editor" => Edit(Userset, Existing),
    "-Mu" [Required] "file" "change a userset" => Load(Userset, Existing),
    "-dul" [Required] "userset_list" "delete usersets" => Delete(Userset),

    "-suserl" [] "" "list the users" => List(User),
    "-suser" [Required] "user_list" "show users" => Show(User),
    "-auser" [] "" "add a user in the editor" => Edit(User, New),
    "-Auser" [Required] "file" "add a user" => Load(User, New),
    "-muser" [Required] "user" "change a user in the editor" => Edit(User, Existing),
    "-Muser" [Required] "file" "change a user" => Load(User, Existing),
    "-duser" [Required] "user_list" "delete users" => Delete(User),

    "-sprjl" [] "" "list the projects" => List(Project),
    "-sprj" [Required] "project" "show a project" => Show(Project),
    "-aprj" [] "" "add a project in the editor" => Edit(Project, New),
    "-Aprj" [Required] "file" "add a project" => Load(Project, New),
    "-mprj" [Required] "project" "change a project in the editor" => Edit(Project, Existing),
    "-Mprj" [Required] "file" "change a project" => Load(Project, Existing),
    "-dprj" [Required] "project_list" "delete projects" => Delete(Project),

    "-srqsl" [] "" "list the resource quota sets" => List(QuotaSets),
    "-srqs" [Optional] "[set_list]" "show resource quota sets" => Show(QuotaSets),
    "-arqs" [Optional] "[set_list]" "add resource quota sets in the editor" => Edit(QuotaSets, New),
    "-Arqs" [Required] "file" "add resource quota sets" => Load(QuotaSets, New),
    "-mrqs" [Optional] "[set_list]" "change those resource quota sets, or all, in the editor" => Edit(QuotaSets, Whole),
    "-Mrqs" [Required Optional] "file [set_list]" "replace those resource quota sets, or all" => Load(QuotaSets, Whole),
    "-drqs" [Required] "set_list" "delete resource quota sets" => Delete(QuotaSets),

    "-sstree" [] "" "show the share tree as a file" => Show(ShareTree),
    "-sst" [] "" "show the share tree as a tree" => ShowTree,
    "-bonsai" [] "" "the same as -sst" => ShowTree,
    "-astree" [] "" "make the share tree in the editor" => Edit(ShareTree, Whole),
    "-Astree" [Required] "file" "set the share tree" => Load(ShareTree, Whole),
    "-mstree" [] "" "change the share tree in the editor" => Edit(ShareTree, Whole),
    "-Mstree" [Required] "file" "replace the share tree" => Load(ShareTree, Whole),
    "-dstree" [] "" "delete the share tree" => Delete(ShareTree),
    "-sstnode" [Required] "path_list" "show nodes of the share tree, with those below" => ShowNodes,
    "-rsstnode" [Required] "path_list" "the same as -sstnode" => ShowNodes,
    "-astnode" [Required] "path=shares_list" "add nodes to the share tree" => Nodes(Add),
    "-mstnode" [Required] "path=shares_list" "change the shares of nodes" => Nodes(Modify),
    "-dstnode" [Required] "path_list" "delete leaves of the share tree" => Nodes(Delete),
    "-clearusage" [Optional] "[user_list]" "forget the share-tree usage of those users, or of all" => ClearUsage,

    "-sconfl" [] "" "list the hosts that have a configuration of their own" => List(HostConfig),
    "-sconf" [Optional] "[host_list|global]" "show configurations" => Show(HostConfig),
    "-aconf" [Required] "host_list" "add configurations in the editor" => Edit(HostConfig, New),
    "-Aconf" [Required] "file_list" "add configurations; each file is named after its host" => Load(HostConfig, New),
    "-mconf" [Optional] "[host_list|global]" "change configurations in the editor" => Edit(HostConfig, Existing),
    "-Mconf" [Required] "file_list" "change configurations; each file is named after its host, or global" => Load(HostConfig, Existing),
    "-dconf" [Required] "host_list" "delete the configurations of hosts" => Delete(HostConfig),
    "-ssconf" [] "" "show the scheduler's configuration" => Show(Scheduler),
    "-msconf" [] "" "change the scheduler's configuration in the editor" => Edit(Scheduler, Existing),
    "-Msconf" [Required] "file" "change the scheduler's configuration" => Load(Scheduler, Existing),

    "-sss" [] "" "show the scheduler's host" => ShowScheduler,
    "-secl" [] "" "list the event clients, of which the scheduler is the only one" => ShowEventClients,
    "-ke" [Required] "host_list|all" "stop execution daemons; their jobs go on" => StopExecds { kill_jobs: false },
    "-kej" [Required] "host_list|all" "stop execution daemons and kill their jobs" => StopExecds { kill_jobs: true },
    "-km" [] "" "stop the master" => StopMaster,
    "-ks" [] "" "not supported" => Absent(NO_THREADS),
    "-kt" [Optional] "[thread]" "not supported" => Absent(NO_THREADS),
    "-at" [Optional] "[thread]" "not supported" => Absent(NO_THREADS),
    "-kec" [Optional] "[id_list|all]" "not supported" => Absent("clients that wait hold nothing but their connection"),
    "-tsm" [] "" "not supported" => Absent("reasons are always there; ask \"gridmill why JOB\" or \"qstat -j JOB\""),
}

pub const USAGE: Help = Help { synopsis: "qconf [options]", flags };

fn flags() -> Vec<Flag> {
    OPTIONS.iter().map(|(flag, _)| *flag).collect()
}

pub fn parse(arguments: &[OsString]) -> anyhow::Result<Vec<Call>> {
    let mut scanner = Scanner::new(arguments);
    let mut calls = Vec::new();
    while let Some(word) = scanner.next_word() {
        let Some(&(flag, action)) = OPTIONS.iter().find(|(flag, _)| is_spelled(flag, word)) else {
            return Err(usage::unknown_flag(&word.to_string_lossy(), &flags()));
        };
        let operands = scanner.operands(&flag)?;
        for (word, kind) in operands.iter().zip(flag.takes) {
            // An empty list that may be left out would otherwise mean all. Only a value may be empty.
            let names_nothing = *word == "-" || word.as_encoded_bytes().iter().all(|byte| b", ".contains(byte));
            if names_nothing && *kind != Operand::Any {
                return Err(usage::missing_operand(&flag));
            }
        }
        calls.push(Call { flag, action, operands: operands.into_iter().map(OsString::from).collect() });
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
