//! An object of Karmada's own, with its spec and status as types.
//!
//! The types hold only the fields that the gateway reasons about. The JSON stays beside them for
//! the metadata and for copies, so a field of a later Karmada is never lost.

use std::ops::Deref;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::object::Object;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Typed<Spec, Status = Unused> {
    json: Value,
    pub spec: Spec,
    pub status: Status,
}

/// A status that nothing reads, apart from its conditions.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Unused {}

impl<Spec: DeserializeOwned + Default, Status: DeserializeOwned + Default> Typed<Spec, Status> {
    /// A missing or null field gets its default. A mistyped one is an error, never a silent `false`.
    pub fn parse(mut json: Value) -> Result<Self> {
        drop_nulls(&mut json);
        Ok(Self {
            spec: part(&json, "spec")?,
            status: part(&json, "status")?,
            json,
        })
    }
}

impl<Spec, Status> Deref for Typed<Spec, Status> {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

fn part<T: DeserializeOwned + Default>(json: &Value, field: &str) -> Result<T> {
    let Some(part) = json.get(field) else {
        return Ok(T::default());
    };
    // serde's own message would quote the value.
    serde_path_to_error::deserialize(part).map_err(|error| {
        Error::invalid(format!(
            "{field}.{} of {} has the wrong type",
            error.path(),
            json.reference()
        ))
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(elements) => elements.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl<Spec: DeserializeOwned + Default, Status: DeserializeOwned + Default> TryFrom<Value>
    for Typed<Spec, Status>
{
    type Error = Error;

    fn try_from(json: Value) -> Result<Self> {
        Self::parse(json)
    }
}
