//! The `[webhooks.NAME]` tables of the settings file. No error quotes a URL or a secret.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use crate::base::setting::Interval;

#[derive(Default)]
pub struct WebhookTable(pub(super) BTreeMap<String, WebhookSettings>);

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct WebhookSettings {
    pub url: Option<String>,
    pub url_file: Option<PathBuf>,
    pub secret: Option<String>,
    pub secret_file: Option<PathBuf>,
    pub format: Format,
    pub events: Option<Vec<String>>,
    pub source: Option<String>,
    pub timeout: Option<Interval>,
    pub ca_file: Option<PathBuf>,
    pub allow_plain_http: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    CloudEvents,
    Text,
}

impl WebhookTable {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// serde quotes a value of the wrong type, so those that may be secret are checked before it sees them.
impl<'de> Deserialize<'de> for WebhookTable {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        const SHAPE: &str =
            "each webhook is a table [webhooks.NAME], whose name has only letters, digits, - and _";
        let Value::Table(table) = Value::deserialize(input)? else {
            return Err(Error::custom(SHAPE));
        };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let mut webhooks = BTreeMap::new();
        for (name, fields) in table {
            if name.is_empty() || !name.bytes().all(is_plain) || !fields.is_table() {
                return Err(Error::custom(SHAPE));
            }
            let fault = |why: &str| Error::custom(format!("the webhook {name}: {why}"));
            if ["url", "secret"]
                .iter()
                .filter_map(|key| fields.get(key))
                .any(|value| !value.is_str())
            {
                return Err(fault("its url and secret must be strings"));
            }
            let settings = fields
                .try_into()
                .map_err(|error: toml::de::Error| fault(error.message()))?;
            webhooks.insert(name, settings);
        }
        Ok(Self(webhooks))
    }
}
