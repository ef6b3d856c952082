//! What makes a configuration valid as a whole.

use super::{Config, ConfigError, Kind, ObjectKey};

/// Checks `config`, in which `touched` may differ from `_before`. Returns warnings about the touched objects.
pub(super) fn settle(config: &mut Config, _before: &Config, touched: &[ObjectKey]) -> Result<Vec<String>, ConfigError> {
    match touched.iter().find(|key| key.kind == Kind::Manager && key.name == "root" && config.get(key).is_none()) {
        Some(root) => {
            Err(ConfigError { object: root.clone(), field: None, problem: "root is always a manager".into() })
        }
        None => Ok(Vec::new()),
    }
}
