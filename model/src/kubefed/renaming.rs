//! Gives clusters the names that they have in Karmada.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::error::{Error, Result};

#[derive(Default)]
pub struct Renaming {
    wanted: BTreeMap<String, String>,
    /// From each name that was given out to the one that it replaced.
    given: BTreeMap<String, String>,
}

impl Renaming {
    /// Each pair is `OLD=NEW`.
    pub fn parse(pairs: &[String]) -> Result<Self> {
        let mut renaming = Self::default();
        for pair in pairs {
            let (old, new) = pair
                .split_once('=')
                .filter(|(old, new)| !old.is_empty() && !new.is_empty())
                .ok_or_else(|| {
                    Error::invalid(format!("a cluster is renamed as OLD=NEW, not {pair:?}"))
                })?;
            if renaming
                .wanted
                .insert(old.to_owned(), new.to_owned())
                .is_some()
            {
                return Err(Error::invalid(format!(
                    "the cluster {old:?} is renamed twice"
                )));
            }
        }
        Ok(renaming)
    }

    pub fn new_names(&self) -> Vec<String> {
        self.wanted.values().cloned().collect()
    }

    pub fn in_karmada(&self, name: &str) -> String {
        self.wanted
            .get(name)
            .map_or(name, String::as_str)
            .to_owned()
    }

    pub fn rename(&mut self, name: &mut String) -> Result<()> {
        let new = self.in_karmada(name);
        let old = std::mem::replace(name, new.clone());
        match self.given.insert(new, old.clone()) {
            Some(other) if other != old => Err(Error::invalid(format!(
                "KubeFed's {other:?} and {old:?} would both be Karmada's {name:?}"
            ))),
            _ => Ok(()),
        }
    }

    /// Renames the clusters in a policy's spec, except in the values that its overriders write.
    pub fn apply(&mut self, spec: &mut Value) -> Result<()> {
        match spec {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.apply(item)),
            Value::Object(fields) => {
                fields
                    .iter_mut()
                    .try_for_each(|(key, value)| match (key.as_str(), value) {
                        ("overriders" | "labelSelector", _) => Ok(()),
                        ("clusterNames" | "exclude", Value::Array(names)) => {
                            names.iter_mut().try_for_each(|entry| match entry {
                                Value::String(name) => self.rename(name),
                                _ => Ok(()),
                            })
                        }
                        (_, value) => self.apply(value),
                    })
            }
            _ => Ok(()),
        }
    }
}
