//! Builds a request message from the path, query, headers and body. Whatever is not understood is
//! refused by name, so that a misspelt `dryRun` can never write.

use axum::RequestPartsExt;
use axum::extract::{Path, Request};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use model::budget::Budget;
use model::yaml;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::api::body::{SMALL_BYTES, already_read};
use crate::api::call::Message;
use crate::base::cpu;
use crate::base::error::{Error, Result};
use crate::base::input::{self, Lease};

pub struct Decoder {
    pub message: MessageDescriptor,
    pub has_body: bool,
    pub body_field: Option<&'static str>,
    pub headers: Vec<(&'static str, &'static str)>,
}

impl Decoder {
    pub async fn decode<T: Message>(&self, request: Request) -> Result<(T, Lease)> {
        let (mut head, body) = request.into_parts();
        let Path(in_path) = head
            .extract::<Path<Vec<(String, String)>>>()
            .await
            .map_err(|error| Error::invalid(error.body_text()))?;
        let mut body = model::text::decode(&already_read(body).await?)
            .ok_or_else(|| {
                Error::invalid("the body is not UTF-8, or UTF-16 with a byte order mark")
            })?
            .into_owned();
        let mut fields = self.parameters(&head, in_path)?;
        if let Some(name) = self.body_field {
            add(&mut fields, &self.field(name)?, &std::mem::take(&mut body))?;
        }
        let parameters: T = serde_path_to_error::deserialize(Value::Object(fields))
            .map_err(|error| Error::invalid(format!("parameter {error}")))?;
        if !self.has_body && !body.is_empty() {
            let method = head.method;
            return Err(Error::invalid(format!(
                "{method} takes no body; put the parameters in the query"
            )));
        }
        if body.trim().is_empty() {
            return Ok((parameters, Lease::default()));
        }
        let is_large = body.len() > SMALL_BYTES;
        // `curl -d` labels every body as a form, so a body with any other label is judged by its text.
        let must_be_json =
            media_type(&head.headers).contains("json") && body.trim_start().starts_with('{');
        let read = if must_be_json {
            read_json::<T>
        } else {
            read_json_or_yaml::<T>
        };
        let (message, lease) = input::parse_message(body, read).await?;
        let kind = self.message.clone();
        cpu::run_if(is_large, move || {
            Ok((merged(&kind, message, &parameters)?, lease))
        })
        .await?
    }

    fn parameters(
        &self,
        head: &Parts,
        in_path: Vec<(String, String)>,
    ) -> Result<Map<String, Value>> {
        let mut fields = Map::new();
        for (name, text) in in_path {
            fields.insert(name, text.into());
        }
        for (name, text) in form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
        {
            add(&mut fields, &self.field(&name)?, &text)?;
        }
        // A header beats the query: a reconnecting EventSource repeats its first URL.
        for (header, name) in &self.headers {
            if let Some(value) = head.headers.get(*header) {
                let text = std::str::from_utf8(value.as_bytes())
                    .map_err(|_| Error::invalid(format!("{header} is not UTF-8")))?;
                fields.insert(
                    (*name).to_owned(),
                    scalar(&self.field(name)?, header, text)?,
                );
            }
        }
        Ok(fields)
    }

    fn field(&self, name: &str) -> Result<FieldDescriptor> {
        let alias = || {
            self.message
                .get_field_by_json_name("clusters")
                .filter(|_| name == "cluster")
        };
        self.message
            .get_field_by_json_name(name)
            .or_else(alias)
            .ok_or_else(|| {
                let known: Vec<_> = self
                    .message
                    .fields()
                    .map(|field| field.json_name().to_owned())
                    .collect();
                let known = if known.is_empty() {
                    "none".to_owned()
                } else {
                    known.join(", ")
                };
                Error::invalid(format!(
                    "unknown query parameter {name:?}; this route takes {known}"
                ))
            })
    }
}

pub fn media_type(headers: &HeaderMap) -> String {
    let label = headers
        .get(CONTENT_TYPE)
        .and_then(|label| label.to_str().ok());
    label
        .and_then(|label| label.split(';').next())
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase()
}

fn add(fields: &mut Map<String, Value>, field: &FieldDescriptor, text: &str) -> Result<()> {
    let name = field.json_name();
    if !field.is_list() {
        return match fields.insert(name.to_owned(), scalar(field, name, text)?) {
            Some(_) => Err(Error::invalid(format!("parameter {name} is given twice"))),
            None => Ok(()),
        };
    }
    if let Value::Array(values) = fields
        .entry(name)
        .or_insert_with(|| Value::Array(Vec::new()))
    {
        // A command's arguments may be empty, or hold commas and spaces.
        if name == "command" {
            values.push(text.into());
            return Ok(());
        }
        for part in text
            .split(',')
            .map(str::trim)
            .filter(|part| !part.is_empty())
        {
            values.push(scalar(field, name, part)?);
        }
    }
    Ok(())
}

fn scalar(field: &FieldDescriptor, name: &str, text: &str) -> Result<Value> {
    let (value, expected) = match field.kind() {
        Kind::Bool => (text.parse::<bool>().ok().map(Value::from), "true or false"),
        Kind::Int32 | Kind::Int64 => (text.parse::<i64>().ok().map(Value::from), "a whole number"),
        _ => return Ok(text.into()),
    };
    value.ok_or_else(|| Error::invalid(format!("{name} must be {expected}, not {text:?}")))
}

/// A merge adds to lists and never resets a field, so a dryRun in either place holds.
fn merged<T: Message>(kind: &MessageDescriptor, mut body: T, parameters: &T) -> Result<T> {
    let parameters = parameters.encode_to_vec();
    if parameters.is_empty() {
        return Ok(body);
    }
    let decode =
        |bytes: &[u8]| DynamicMessage::decode(kind.clone(), bytes).map_err(Error::internal);
    let inside = decode(&body.encode_to_vec())?;
    let outside = decode(&parameters)?;
    for (field, value) in outside.fields() {
        let is_in_both =
            field.kind() == Kind::String && !field.is_list() && inside.has_field(&field);
        if is_in_both && *inside.get_field(&field) != *value {
            let name = field.json_name();
            return Err(Error::invalid(format!(
                "{name} has one value in the body and another outside it"
            )));
        }
    }
    body.merge(parameters.as_slice()).map_err(Error::internal)?;
    Ok(body)
}

fn read_json_or_yaml<T: Message>(text: &str, budget: Budget) -> model::error::Result<T> {
    // serde would read a JSON list as a message's fields in their order.
    if text.trim_start().starts_with('{') && yaml::is_json(text) {
        return read_json(text, budget);
    }
    let message: T = yaml::parse(text, budget).map_err(|error| error.at("in the body"))?;
    // The reader has kept to the budget, but has not said how much of it was used.
    budget.check(yaml::measure_json(
        &serde_json::to_string(&message).unwrap_or_default(),
    ))?;
    Ok(message)
}

fn read_json<T: Message>(text: &str, budget: Budget) -> model::error::Result<T> {
    use model::error::Error;
    serde_json::from_str::<IgnoredAny>(text)
        .map_err(|error| Error::invalid(format!("the body is not valid JSON: {error}")))?;
    budget.check(yaml::measure_json(text))?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
        .map_err(|error| Error::invalid(format!("in the body: {error}")))
}
