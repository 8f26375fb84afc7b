//! Shows a stopped template with no replicas, as it was written.
//!
//! It is stored with its former count. Shown that, a client would see no reason to send the same count again in order to
//! start it, and would wait for ever for its pods.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use model::object::Object;
use model::own_values::rules::{SCALED_TO_ZERO, WHOLLY};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use crate::base::error::{Error, Result};
use crate::fleet::{self, Relayed};

/// An object, a list, or a watch's event.
pub fn shown(answer: Bytes) -> Bytes {
    #[derive(Deserialize)]
    struct Parts<'a> {
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
        #[serde(borrow)]
        object: Option<&'a RawValue>,
    }
    let rewritten = || {
        let text = str::from_utf8(&answer)
            .ok()
            .filter(|text| text.contains(SCALED_TO_ZERO))?;
        let Parts { items, object } = serde_json::from_str(text).ok()?;
        let parts = items.or(object.map(|object| vec![object]));
        let parts = parts.map_or(vec![text], |parts| {
            parts.iter().map(|part| part.get()).collect()
        });
        let (mut out, mut done) = (String::new(), 0);
        for (part, template) in parts
            .into_iter()
            .filter_map(|part| Some((part, without_replicas(part)?)))
        {
            let start = part.as_ptr().addr() - text.as_ptr().addr();
            out.extend([&text[done..start], &template.to_string()]);
            done = start + part.len();
        }
        Some(Bytes::from(out + &text[done..]))
    };
    rewritten().unwrap_or(answer)
}

fn without_replicas(text: &str) -> Option<Value> {
    let mut template: Value =
        serde_json::from_str(Some(text).filter(|text| text.contains(SCALED_TO_ZERO))?).ok()?;
    let is_stopped = template.annotation(SCALED_TO_ZERO) == WHOLLY;
    // A list's items have no kind to tell a Job by.
    let count = ["/spec/replicas", "/spec/parallelism"]
        .into_iter()
        .find(|path| is_stopped && template.pointer(path).is_some())?;
    *template.pointer_mut(count)? = 0.into();
    template.keep_keys("/metadata/annotations", |key| key != SCALED_TO_ZERO);
    Some(template)
}

pub async fn in_whole(answer: Relayed) -> Result<Relayed> {
    let (head, chunks) = answer.into_parts();
    let whole = fleet::within(fleet::wait_timeout(None)?, chunks.try_collect::<Vec<_>>()).await?;
    Ok(Relayed::from_parts(
        head,
        stream::iter([Ok(shown(whole.concat().into()))]).boxed(),
    ))
}

pub fn in_each_line(answer: Relayed) -> Relayed {
    answer.map(|chunks| {
        let lines = stream::try_unfold(
            StreamReader::new(chunks.map_err(std::io::Error::other)),
            |mut reader| async {
                let mut line = Vec::new();
                reader
                    .read_until(b'\n', &mut line)
                    .await
                    .map_err(Error::internal)?;
                Ok(line.ends_with(b"\n").then(|| (shown(line.into()), reader)))
            },
        );
        lines.boxed()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_stopped_everywhere_has_no_replicas() {
        let marked = |mark, count: &str| json!({"metadata": {"annotations": {SCALED_TO_ZERO: mark}}, "spec": {count: 3}});
        let none = |count: &str| json!({"metadata": {}, "spec": {count: 0}});
        let (stopped, partly) = (marked(WHOLLY, "replicas"), marked("partly", "replicas"));
        for (stored, expected) in [
            (stopped.clone(), none("replicas")),
            (
                json!({"type": "ADDED", "object": stopped}),
                json!({"type": "ADDED", "object": none("replicas")}),
            ),
            (
                json!({"items": [partly, stopped, marked(WHOLLY, "parallelism")], "kind": "List"}),
                json!({"items": [partly, none("replicas"), none("parallelism")], "kind": "List"}),
            ),
        ] {
            assert_eq!(shown(stored.to_string().into()), expected.to_string());
        }
    }
}
