use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::openapi::schema::SchemaType;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema};

/// Any JSON value, kept as text so that it is relayed without being parsed into a tree.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Json {
    #[prost(string, tag = "1")]
    text: String,
}

impl Json {
    /// Wraps JSON text unchecked. Serializing or parsing the result fails if it is not JSON.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self { text: text.into() }
    }

    /// The JSON text; `null` for an empty message.
    pub fn as_str(&self) -> &str {
        if self.text.is_empty() {
            "null"
        } else {
            &self.text
        }
    }

    /// Parses the text.
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }
}

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        Self::from_text(value.to_string())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(self.as_str()).map_err(ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Through a tree, because `RawValue` can be read from JSON only and bodies may be YAML.
        Value::deserialize(deserializer).map(|value| Self::from(&value))
    }
}

impl utoipa::PartialSchema for Json {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(SchemaType::AnyValue)
            .description(Some("Any JSON value."))
            .examples([serde_json::json!({})])
            .into()
    }
}

impl utoipa::ToSchema for Json {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_relayed_as_it_came() {
        let text = r#"{"z":9007199254740993,"a":1.50}"#;
        assert_eq!(
            serde_json::to_string(&[Json::from_text(text)]).unwrap(),
            format!("[{text}]")
        );
    }

    #[test]
    fn text_that_is_not_one_value_cannot_break_out_of_its_field() {
        assert!(serde_json::to_string(&Json::from_text(r#"1,"admin":true"#)).is_err());
    }
}
