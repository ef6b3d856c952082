//! Torque's errors. Scripts test their texts, and their numbers modulo 256 as exit statuses.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::Write;

use anyhow::Result;
use frontend::command::{Main, complain_in_lines};
use frontend::reasons;
use model::api::Refusal;
use model::config::AdmissionError;

use crate::Torque;

/// The release whose formats are followed. Tools choose how to parse by it.
const FOLLOWED_VERSION: &str = "6.1.3";
/// For a mistake on the command line of most `q` commands.
pub const USAGE_STATUS: u8 = 2;
/// For a mistake on any other, and for an error that has no number.
pub const FAILURE_STATUS: u8 = 1;

/// One of Torque's errors: its number and its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(u16, &'static str);

impl Code {
    pub const UNKNOWN_JOB: Self = Self(15001, "Unknown Job Id Error");
    pub const UNKNOWN_ATTRIBUTE: Self = Self(15002, "Undefined attribute");
    pub const INVALID: Self = Self(15004, "Invalid request");
    pub const UNAUTHORIZED: Self = Self(15007, "Unauthorized Request");
    pub const UNKNOWN_SIGNAL: Self = Self(15015, "Unknown/illegal signal name");
    pub const BAD_VALUE: Self = Self(15016, "Illegal attribute or resource value for");
    pub const BAD_STATE: Self = Self(15018, "Request invalid for state of job");
    pub const UNKNOWN_QUEUE: Self = Self(15020, "Unknown queue");
    pub const QUEUE_CLOSED: Self = Self(15023, "Queue is not enabled");
    pub const BAD_USER: Self = Self(15025, "Bad UID for job execution");
    pub const UNKNOWN_RESOURCE: Self = Self(15037, "Unknown resource type");
    pub const OVER_LIMIT: Self = Self(15038, "Job exceeds queue resource limits");
    pub const NOT_RERUNNABLE: Self = Self(15040, "job is not rerunnable");
    pub const UNAVAILABLE: Self = Self(15046, "Resource temporarily unavailable");
    pub const QUEUE_FULL: Self = Self(15048, "Maximum number of jobs already in queue");
    pub const BAD_DEPENDENCY: Self = Self(15056, "Invalid Job Dependency");
    pub const UNKNOWN_NODE: Self = Self(15064, "Unknown node");

    fn status(self) -> u8 {
        (self.0 % 256) as u8
    }

    /// With the id or name that it is about.
    pub fn about(self, subject: impl Display) -> Fault {
        Fault::new(self.status(), format!("{} {subject}", self.1))
    }

    pub fn because(self, cause: impl Display) -> Fault {
        self.about(format_args!("MSG={cause}"))
    }
}

/// An error that has an exit status of its own.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub status: u8,
    pub message: String,
}

impl Fault {
    pub fn new(status: u8, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(USAGE_STATUS, message)
    }

    pub fn plain(message: impl Display) -> Self {
        Self::new(FAILURE_STATUS, message)
    }

    pub fn is(&self, code: Code) -> bool {
        self.status == code.status()
    }

    pub fn after(self, context: impl Display) -> Self {
        Self::new(self.status, format_args!("{context}: {}", self.message))
    }

    /// The fault that any error amounts to.
    pub fn of(error: anyhow::Error) -> Self {
        let error = match error.downcast::<client::Error>() {
            Ok(error) => return error.into(),
            Err(error) => error,
        };
        error.downcast().unwrap_or_else(|error| Self::plain(format_args!("{error:#}")))
    }
}

impl From<Code> for Fault {
    fn from(code: Code) -> Self {
        Self::new(code.status(), code.1)
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal.cause() {
            Refusal::NoSuitableQueue(fit) => return Code::OVER_LIMIT.because(reasons::deciding(&Torque, fit)),
            Refusal::Unavailable(why) => return Self::plain(format_args!("cannot connect to server ({why})")),
            Refusal::NoSuchJob(_) | Refusal::NoSuchTasks { .. } | Refusal::NoJobsOf(_) => Code::UNKNOWN_JOB,
            Refusal::Unknown { what, .. } if what == "queue" => Code::UNKNOWN_QUEUE,
            Refusal::Unknown { what, .. } if what == "resource" => Code::UNKNOWN_RESOURCE,
            Refusal::Unknown { what, .. } if what.ends_with("host") => Code::UNKNOWN_NODE,
            Refusal::Denied(_) => Code::UNAUTHORIZED,
            Refusal::TooManyJobs { .. } => Code::QUEUE_FULL,
            Refusal::Admission { error, .. } => match error {
                AdmissionError::Closed => Code::QUEUE_CLOSED,
                AdmissionError::Above { .. } | AdmissionError::Below { .. } | AdmissionError::NoRoute => {
                    Code::OVER_LIMIT
                }
                AdmissionError::Full { .. } => Code::QUEUE_FULL,
                AdmissionError::OnlyByRoute
                | AdmissionError::User(_)
                | AdmissionError::Group(_)
                | AdmissionError::SubmitHost(_) => Code::UNAUTHORIZED,
            },
            _ => Code::INVALID,
        };
        match &refusal {
            Refusal::Admission {
                error: AdmissionError::Above { standard, .. } | AdmissionError::Below { standard, .. },
                ..
            } => {
                let ours = crate::request::resources::name_of(*standard);
                code.because(refusal.to_string().replace(&format!("{}=", standard.name()), &format!("{ours}=")))
            }
            _ => code.because(reasons::refusal(&Torque, &refusal)),
        }
    }
}

impl From<client::Error> for Fault {
    fn from(error: client::Error) -> Self {
        match error {
            client::Error::Refused(refusal) => refusal.into(),
            other => Self::plain(other),
        }
    }
}

/// Runs a command, and turns its error into a message and a status.
pub fn conclude(command: &str, arguments: &[OsString], out: &mut dyn Write, main: Main) -> Result<u8> {
    if arguments.first().is_some_and(|first| first == "--version") {
        writeln!(out, "Version: {FOLLOWED_VERSION}\nGridmill: {}", wire::VERSION)?;
        return Ok(0);
    }
    main(arguments, out)
        .or_else(|error| if error.is::<std::io::Error>() { Err(error) } else { Ok(report(command, Fault::of(error))) })
}

/// Prints a fault, and returns its status.
pub fn report(command: &str, fault: Fault) -> u8 {
    complain_in_lines(format_args!("{command}: {fault}"));
    fault.status
}
