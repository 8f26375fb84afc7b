//! Builds a request message from the path, query, headers and body. Whatever is not understood is
//! refused by name, so that a misspelt `dryRun` can never write.

use axum::RequestPartsExt;
use axum::extract::{Path, Request};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use model::yaml;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::route::Input;
use crate::api::read_body;
use crate::base::error::{Error, Result};

pub struct Decoder {
    pub message: MessageDescriptor,
    pub has_body: bool,
    pub body_field: Option<&'static str>,
    pub headers: Vec<(&'static str, &'static str)>,
}

impl Decoder {
    pub async fn decode<T: Input>(&self, request: Request) -> Result<T> {
        let (mut head, body) = request.into_parts();
        let Path(in_path) = head
            .extract::<Path<Vec<(String, String)>>>()
            .await
            .map_err(|error| Error::invalid(error.body_text()))?;
        let body = read_body(body).await?;
        let body = model::text::decode(&body).ok_or_else(|| {
            Error::invalid("the body is not UTF-8, or UTF-16 with a byte order mark")
        })?;
        let mut body = body.as_str();
        let mut fields = self.parameters(&head, in_path)?;
        if let Some(name) = self.body_field {
            add(&mut fields, &self.field(name)?, std::mem::take(&mut body))?;
        }
        let parameters: T = serde_path_to_error::deserialize(Value::Object(fields))
            .map_err(|error| Error::invalid(format!("parameter {error}")))?;
        if !self.has_body && !body.is_empty() {
            return Err(Error::invalid(format!(
                "{} takes no body; put the parameters in the query",
                head.method
            )));
        }
        let mut message: T = parse_body(&head, body)?;
        let parameters = parameters.encode_to_vec();
        self.check_agree(&message.encode_to_vec(), &parameters)?;
        // A merge adds to lists and never resets a field, so a dryRun in either place holds.
        message
            .merge(parameters.as_slice())
            .map_err(Error::internal)?;
        Ok(message)
    }

    fn check_agree(&self, body: &[u8], parameters: &[u8]) -> Result<()> {
        let decode =
            |bytes| DynamicMessage::decode(self.message.clone(), bytes).map_err(Error::internal);
        let (body, parameters) = (decode(body)?, decode(parameters)?);
        let mut in_both = body.fields().filter(|(field, _)| {
            field.kind() == Kind::String && !field.is_list() && parameters.has_field(field)
        });
        match in_both.find(|(field, value)| *parameters.get_field(field) != **value) {
            Some((field, _)) => Err(Error::invalid(format!(
                "{} has one value in the body and another outside it",
                field.json_name()
            ))),
            None => Ok(()),
        }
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

/// JSON or YAML. `curl -d` labels every body as a form, so the label alone cannot decide.
fn parse_body<T: DeserializeOwned + Default>(head: &Parts, text: &str) -> Result<T> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    let label = media_type(&head.headers);
    let is_json = !label.contains("yaml") && text.trim_start().starts_with('{');
    match is_json.then(|| serde_json::from_str::<serde::de::IgnoredAny>(text)) {
        Some(Ok(_)) => {
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
                .map_err(|error| Error::invalid(format!("in the body: {error}")))
        }
        Some(Err(error)) if label.contains("json") => Err(Error::invalid(format!(
            "the body is not valid JSON: {error}"
        ))),
        _ => yaml::parse(text).map_err(|error| match yaml::documents(text) {
            Ok(documents) if documents.len() > 1 => Error::invalid(format!(
                "the body must be one document, not {}",
                documents.len()
            )),
            _ => Error::invalid(format!("in the body: {error}")),
        }),
    }
}
