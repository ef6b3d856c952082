//! What `gridmill usage` advises.

use model::Name;
use serde::Serialize;
use utoipa::ToSchema;

/// A request to make next time.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Advice {
    /// As the job's dialect calls it, or `slots`.
    #[schema(value_type = String)]
    pub resource: Name,
    pub asked: Option<String>,
    pub suggested: String,
    /// The same as an option of qsub.
    pub option: String,
    pub reason: String,
}

impl Advice {
    /// To ask for a resource with `-l`.
    pub fn of_request(name: &str, asked: Option<String>, suggested: String, reason: String) -> Self {
        Self { resource: name.into(), asked, option: format!("-l {name}={suggested}"), suggested, reason }
    }
}
