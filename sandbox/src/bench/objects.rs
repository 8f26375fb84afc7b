//! What a contender returned, to be compared with what it should have.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::{controller::digest, object::Object};

/// Each object by `cluster/namespace/name`, with a digest of its spec and status if it came whole.
#[derive(Clone, Default)]
pub struct Objects {
    by_name: BTreeMap<String, Option<u64>>,
    count: usize,
}

impl Objects {
    pub fn add(&mut self, cluster: &str, namespace: &str, name: &str) {
        self.insert(format!("{cluster}/{namespace}/{name}"), None);
    }

    pub fn add_whole(&mut self, cluster: &str, object: &Value) {
        let content = digest((
            object.uid(),
            object["spec"].to_string(),
            object["status"].to_string(),
        ));
        self.insert(
            format!("{cluster}/{}/{}", object.namespace(), object.name()),
            Some(content),
        );
    }

    fn insert(&mut self, name: String, content: Option<u64>) {
        self.by_name.insert(name, content);
        self.count += 1;
    }

    /// The first so many by name, and then by cluster.
    pub fn first_by_name(&self, count: usize) -> Self {
        let mut names = Vec::from_iter(self.by_name.keys());
        names.sort_by_key(|full| (full.rsplit('/').next(), full.split('/').next()));
        let mut first = Self::default();
        for name in names.into_iter().take(count) {
            first.insert(name.clone(), None);
        }
        first
    }

    /// Contents are compared where `expected` has them.
    pub fn check(&self, expected: &Self) -> Result<()> {
        ensure!(
            self.count == expected.count,
            "it has {} objects, not {}",
            self.count,
            expected.count
        );
        for (name, content) in &expected.by_name {
            match self.by_name.get(name) {
                None => bail!("it lacks {name}"),
                Some(found) => ensure!(content.is_none() || found == content, "its {name} differs"),
            }
        }
        Ok(())
    }
}
