//! Stored records as plain MessagePack, so that a migration means the same whatever today's types become.

use rmpv::Value;

use crate::database;
use crate::error::{Error, Result};
use crate::record;

/// Nothing for a damaged record. A migration leaves that as it is, and it is named when it is loaded.
pub fn decode(stored: &[u8]) -> Option<Value> {
    let mut body = record::body(stored).ok()?;
    let value = rmpv::decode::read_value(&mut body).ok()?;
    if body.is_empty() { Some(value) } else { None }
}

pub fn encode(value: &Value) -> Result<database::Value> {
    let mut body = Vec::new();
    rmpv::encode::write_value(&mut body, value).map_err(|error| Error::Damaged(error.to_string()))?;
    Ok(database::Value::Bytes(record::with_checksum(&body)))
}

pub fn map<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Map(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

pub fn field_mut<'a>(value: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let Value::Map(fields) = value else { return None };
    fields.iter_mut().find(|(key, _)| key.as_str() == Some(name)).map(|(_, value)| value)
}

/// Takes a field out of a map.
pub fn take(value: &mut Value, name: &str) -> Option<Value> {
    let Value::Map(fields) = value else { return None };
    let at = fields.iter().position(|(key, _)| key.as_str() == Some(name))?;
    Some(fields.remove(at).1)
}

/// Adds a field to a map, or replaces it.
pub fn set(value: &mut Value, name: &str, field: Value) {
    take(value, name);
    if let Value::Map(fields) = value {
        fields.push((name.into(), field));
    }
}
