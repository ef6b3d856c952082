//! The words in a reason or a piece of advice that differ between dialects.

use model::job::Shape;
use model::{JobId, Name, QueueInstance, api};

use crate::json::Advice;

/// A dialect's own terms. The sentences around them are in [`crate::reasons`], [`crate::doctor`] and [`crate::usage`].
pub trait Wording {
    /// Its name for a resource or a setting of the core. One that it has no name for keeps the core's.
    fn term<'a>(&self, native: &'a str) -> &'a str;

    /// The attribute that says how much of a resource a host has.
    fn capacity_attribute(&self, resource: &str) -> &'static str;

    /// The option that gives a job its project, if it has one.
    fn project_option(&self) -> Option<&'static str>;

    /// How to ask for an amount of a resource. `value` is for each slot, as the core counts it.
    fn request(&self, resource: &str, value: &str) -> String;

    /// What a user types to do this. Words in capitals are for the reader to fill in.
    fn command(&self, action: Action<'_>) -> String;

    /// What follows the text of a refusal that came with advice, from its punctuation on.
    fn after_refusal(&self, advice: &api::Advice) -> String;

    /// The option by which a job of this shape asks for so many slots on one host.
    fn slots_option(&self, shape: &Shape, slots: u32) -> String;

    /// What `gridmill usage` advises a job to ask for.
    fn memory_advice(&self, need: MemoryNeed) -> Advice;

    /// How to submit a program that is no script, if there is a way.
    fn program_submission(&self) -> Option<&'static str>;
}

/// Something that a reason or a finding tells its reader to do. The first dialect has a command for each.
#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    /// By the first letters of the kinds of hold.
    ReleaseHolds(&'a str),
    ReleaseJob(JobId),
    AlterJob,
    DeleteJob,
    /// With no jobs, only the command.
    ClearJobErrors(&'a [JobId]),
    ClearQueueErrors(&'a [&'a QueueInstance]),
    EnableQueue,
    ResumeQueue,
    /// Only the command that starts a stopped queue.
    StartQueue,
    StartScheduling,
    BringHostOnline,
    SetHostSlots {
        slots: u32,
        hosts: &'a [&'a Name],
    },
    /// Gives an attribute of the configuration a value, or changes members of a list.
    Set(Setting<'a>),
    AddTo(Setting<'a>),
    RemoveFrom(Setting<'a>),
    /// Opens an object of the configuration in an editor.
    Edit(&'a model::config::ObjectKey),
}

/// A value for one attribute of some objects of the configuration.
#[derive(Clone, Copy, Debug)]
pub struct Setting<'a> {
    pub kind: model::config::Kind,
    pub attribute: &'a str,
    pub value: &'a str,
    /// Their names, with blanks between them.
    pub objects: &'a str,
}

/// The memory that a job should ask for, both for each slot and for the whole job. A dialect advises one of them.
pub struct MemoryNeed {
    /// The core's name for the request.
    pub resource: &'static str,
    pub per_slot: Sizes,
    pub total: Sizes,
    /// For how many slots of its one host a request counts. It is 1 for a job that spans hosts.
    pub counted_for: u64,
    pub reason: String,
}

/// In bytes.
pub struct Sizes {
    pub asked: Option<u64>,
    pub suggested: u64,
}
