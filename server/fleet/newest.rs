//! The newest version of each indexed type that this replica has read or written on the control plane.
//!
//! The index waits until it has come that far, so that it never shows less than a caller has been told already.

use std::sync::atomic::{AtomicU64, Ordering};

use model::index::INDEXED;
use model::object::Object;
use model::resource_type::ResourceType;
use serde_json::Value;

use super::Api;

#[derive(Default)]
pub(super) struct NewestVersions([AtomicU64; INDEXED.len()]);

impl Api {
    fn newest(&self, kind: &ResourceType) -> Option<&AtomicU64> {
        let place = INDEXED.iter().position(|it| it.is_version_of(kind))?;
        (!self.is_member()).then(|| &self.fleet.0.newest.0[place])
    }

    /// Unlike a list's version, an object's is that of an event which a watch is sure to deliver.
    pub(super) fn note_version(&self, kind: &ResourceType, object: &Value) {
        if let Some(newest) = self.newest(kind)
            && let Ok(version) = object.text("/metadata/resourceVersion").parse()
        {
            newest.fetch_max(version, Ordering::Relaxed);
        }
    }

    pub fn newest_version(&self, kind: &ResourceType) -> u64 {
        self.newest(kind)
            .map_or(0, |newest| newest.load(Ordering::Relaxed))
    }

    /// For just before a new list, since versions go back when etcd is restored from a backup.
    pub fn forget_newest_version(&self, kind: &ResourceType) {
        if let Some(newest) = self.newest(kind) {
            newest.store(0, Ordering::Relaxed);
        }
    }
}
