//! DRMAA's error numbers, and the diagnosis that goes with one.

use std::ffi::{CStr, c_int};
use std::fmt::Display;

use model::api::Refusal;

/// The result of a DRMAA call.
pub type Result<T> = std::result::Result<T, Error>;

/// The numbers that this library returns. They index [`DESCRIPTIONS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Internal = 1,
    Communication = 2,
    Authorization = 3,
    InvalidArgument = 4,
    NoSession = 5,
    InvalidContact = 7,
    SessionActive = 11,
    AttributeFormat = 13,
    AttributeValue = 14,
    TryLater = 16,
    Denied = 17,
    InvalidJob = 18,
    CannotResume = 19,
    CannotSuspend = 20,
    Timeout = 23,
    NoUsage = 24,
    NoMoreElements = 25,
}

const DESCRIPTIONS: [&CStr; 26] = [
    c"success",
    c"internal error in the DRMAA library",
    c"qmaster cannot be reached",
    c"the caller lacks the right to do this",
    c"an argument is invalid",
    c"no session is active",
    c"out of memory",
    c"the contact string is invalid",
    c"the default contact string does not work",
    c"there is no default contact string",
    c"the session could not be started",
    c"a session is already active",
    c"the session could not be ended",
    c"the attribute's value is in the wrong format",
    c"the attribute's value is invalid",
    c"the attribute's value conflicts with another",
    c"the job is not accepted now; try again later",
    c"the job is refused",
    c"the job does not exist",
    c"the job is not suspended",
    c"the job is not running",
    c"the job cannot be held",
    c"the job is not held",
    c"the time ran out",
    c"the job ended without resource usage",
    c"the list has no more entries",
];

pub fn describe(number: c_int) -> Option<&'static CStr> {
    DESCRIPTIONS.get(usize::try_from(number).ok()?).copied()
}

/// What a DRMAA call fails with.
#[derive(Debug)]
pub struct Error {
    pub code: Code,
    pub diagnosis: String,
}

impl Code {
    pub fn because(self, diagnosis: impl Display) -> Error {
        Error { code: self, diagnosis: format!("{diagnosis:#}") }
    }
}

impl From<Code> for Error {
    fn from(code: Code) -> Self {
        code.because(DESCRIPTIONS[code as usize].to_string_lossy())
    }
}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        let code = match &error {
            client::Error::Protocol(_) | client::Error::Refused(Refusal::Unavailable(_)) => Code::Communication,
            client::Error::Refused(Refusal::NoSuchJob(_) | Refusal::NoSuchTasks { .. }) => Code::InvalidJob,
            client::Error::Refused(refusal) if matches!(refusal.cause(), Refusal::Denied(_)) => Code::Authorization,
            client::Error::Refused(Refusal::TooManyJobs { .. }) => Code::TryLater,
            client::Error::Refused(_) => Code::Denied,
        };
        code.because(gridengine::submit::worded(&error))
    }
}

/// What the readers of options and scripts find wrong is a refusal of the job.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Code::Denied.because(error)
    }
}
