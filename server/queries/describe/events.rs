//! The events about one object.

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::ObjectEvent;
use model::kinds::EVENTS;
use model::object::Object;
use serde::Deserialize;
use serde_json::Value;

use crate::base::error::Result;
use crate::fleet::media::JSON;
use crate::fleet::{Api, ApiPath, field_equals};

/// Oldest first.
pub async fn of(api: &Api, object: &Value) -> Result<Vec<ObjectEvent>> {
    let fields = [
        field_equals("involvedObject.kind", object.kind()),
        field_equals("involvedObject.name", object.name()),
    ];
    let path =
        ApiPath::collection(&EVENTS, object.namespace())?.query("fieldSelector", &fields.join(","));
    let events = api.list_at(&EVENTS, &path, JSON).await?;
    // Not those of an earlier namesake. A kubelet gives its node's name as the UID.
    let is_about_it = |event: &&Value| {
        ["", object.uid(), object.name()].contains(&event.text("/involvedObject/uid"))
    };
    let mut events: Vec<_> = events.iter().filter(is_about_it).map(summarize).collect();
    events.sort_by_key(|event| event.last_seen_at.map(Timestamp::unix_nanos));
    Ok(events)
}

/// The two event APIs fill different fields.
fn summarize(event: &Value) -> ObjectEvent {
    let first_of = |pointers: &[&str]| {
        let mut values = pointers.iter().filter_map(|pointer| event.pointer(pointer));
        values
            .find(|value| !value.is_null() && *value != "")
            .unwrap_or(&Value::Null)
    };
    let last_seen = first_of(&[
        "/series/lastObservedTime",
        "/lastTimestamp",
        "/eventTime",
        "/metadata/creationTimestamp",
    ]);
    ObjectEvent {
        r#type: event.text("/type").to_owned(),
        reason: event.text("/reason").to_owned(),
        message: event.text("/message").to_owned(),
        source: first_of(&["/source/component", "/reportingComponent"])
            .text("")
            .to_owned(),
        count: Deserialize::deserialize(first_of(&["/series/count", "/count"])).unwrap_or(1),
        last_seen_at: Deserialize::deserialize(last_seen).ok(),
    }
}
