//! A job template: the attributes as the caller wrote them.

use std::collections::BTreeMap;

use bstr::{BStr, ByteSlice};
use frontend::clock;
use model::api::Refusal;
use model::{Bytes, Span, ValueType};

use crate::error::{Code, Result};
use crate::start_time;

pub const HOLD: &str = "drmaa_hold";

/// Declares each attribute of one kind once, with its name in C.
macro_rules! attributes {
    ($kind:ident { $($variant:ident = $name:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $kind { $($variant,)* }

        impl $kind {
            pub const NAMES: &[&str] = &[$($name,)*];

            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }

            pub fn named(name: &BStr) -> Result<Self> {
                let found = [$(Self::$variant,)*].into_iter().find(|known| name == known.name());
                found.ok_or_else(|| Code::InvalidArgument.because(no_such_attribute(name, Self::NAMES)))
            }
        }
    };
}

attributes!(Scalar {
    Command = "drmaa_remote_command",
    SubmissionState = "drmaa_js_state",
    Directory = "drmaa_wd",
    Name = "drmaa_job_name",
    Input = "drmaa_input_path",
    Output = "drmaa_output_path",
    Error = "drmaa_error_path",
    JoinFiles = "drmaa_join_files",
    Category = "drmaa_job_category",
    Native = "drmaa_native_specification",
    BlockEmail = "drmaa_block_email",
    StartTime = "drmaa_start_time",
    AsEffectiveUser = "drmaa_submit_as_euid",
    HardWallclock = "drmaa_wct_hlimit",
    SoftWallclock = "drmaa_wct_slimit",
    HardDuration = "drmaa_duration_hlimit",
    SoftDuration = "drmaa_duration_slimit",
});

attributes!(Vector {
    Arguments = "drmaa_v_argv",
    Environment = "drmaa_v_env",
    Email = "drmaa_v_email",
});

fn no_such_attribute(name: &BStr, known: &[&str]) -> String {
    match &*name.to_str_lossy() {
        "drmaa_transfer_files" => format!("{name} is not supported: a job's files stay on the host that runs it"),
        "drmaa_deadline_time" => format!("{name} is not supported: limit the job with drmaa_wct_hlimit"),
        name if Scalar::NAMES.contains(&name) => format!("{name} is not a vector attribute"),
        name if Vector::NAMES.contains(&name) => format!("{name} is a vector attribute"),
        name => Refusal::unknown("attribute", name, known.iter().copied()).to_string(),
    }
}

/// `[[h:]m:]s`
pub fn time_limit(value: &BStr) -> Result<Span> {
    let text = value.to_str_lossy();
    let parts: Vec<_> = text.split(':').collect();
    let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let amount = (parts.len() <= 3 && parts.iter().all(is_number))
        .then(|| ValueType::Time.parse_amount(&format!("{}{text}", "0:".repeat(3 - parts.len()))).ok());
    let span = amount.flatten().map(|amount| amount.to_span());
    span.ok_or_else(|| Code::AttributeFormat.because(format_args!("{value:?} is no time limit; write [[h:]m:]s")))
}

/// The attributes of a job that is yet to be submitted.
#[derive(Clone, Default)]
pub struct Template {
    scalars: BTreeMap<Scalar, Bytes>,
    vectors: BTreeMap<Vector, Vec<Bytes>>,
}

impl Template {
    pub fn set(&mut self, attribute: Scalar, value: &BStr) -> Result<()> {
        let either = |one: &str, other: &str| {
            if value == one || value == other {
                Ok(())
            } else {
                Err(Code::AttributeValue
                    .because(format_args!("{} is \"{one}\" or \"{other}\", not {value:?}", attribute.name())))
            }
        };
        match attribute {
            Scalar::SubmissionState => either("drmaa_active", HOLD)?,
            Scalar::JoinFiles | Scalar::AsEffectiveUser => either("y", "n")?,
            Scalar::BlockEmail => either("0", "1")?,
            Scalar::StartTime => {
                start_time::resolve(value, clock::now(), clock::zone())?;
            }
            Scalar::HardWallclock | Scalar::SoftWallclock | Scalar::HardDuration | Scalar::SoftDuration => {
                time_limit(value)?;
            }
            _ => {}
        }
        self.scalars.insert(attribute, value.into());
        Ok(())
    }

    pub fn set_vector(&mut self, attribute: Vector, values: Vec<Bytes>) {
        self.vectors.insert(attribute, values);
    }

    pub fn get(&self, attribute: Scalar) -> Option<&BStr> {
        self.scalars.get(&attribute).map(|value| value.as_bstr())
    }

    /// Clients set an attribute to the empty string to say nothing.
    pub fn given(&self, attribute: Scalar) -> Option<&BStr> {
        self.get(attribute).filter(|value| !value.is_empty())
    }

    pub fn get_vector(&self, attribute: Vector) -> Option<&[Bytes]> {
        self.vectors.get(&attribute).map(Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_limit_counts_from_the_seconds() {
        let seconds = |text: &str| time_limit(text.into()).ok().map(Span::seconds);
        assert_eq!(["90", "1:30", "2:30:00"].map(seconds), [Some(90), Some(90), Some(9000)]);
        assert_eq!(["", "1:", "-5", "1:2:3:4", "soon"].map(seconds), [None; 5]);
    }
}
