//! A container's log, as the bytes that its kubelet sends.

use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use karmada_gateway_proto::v1::StreamPodLogsRequest;
use model::object::Object;
use serde_json::Value;
use tokio::time::sleep;

use super::{Container, Feed, STATUSES, address, named, watchdog};
use crate::auth::Session;
use crate::base::error::{Error, Reason, Result};
use crate::queries::Resources;

/// How far a pod's status may be behind its container's exit.
const STATUS_LAG_SECONDS: u32 = 10;

impl Resources {
    pub async fn logs(
        &self,
        session: &Session,
        request: &StreamPodLogsRequest,
    ) -> Result<Feed<Bytes>> {
        let options = options(request)?;
        let mut container = self.container(&session.caller, address!(request)).await?;
        let pod = container.resolve().await?;
        let path = (container.path("log")?)
            .switch("follow", request.follow)
            .switch("previous", request.previous)
            .switch("timestamps", request.timestamps);
        let path = options
            .iter()
            .fold(path, |path, (key, value)| path.query(key, value));
        let mut chunks = container.api.stream(&path).await?;

        let lasts_until_exit = request.follow && !request.previous && request.limit_bytes == 0;
        let followed = pod
            .filter(|_| lasts_until_exit)
            .and_then(|pod| container.run_in(&pod));
        let checked = container.clone();
        Ok(watchdog::watch(
            session,
            &self.shutdown,
            move || checked.clone().check_log_is_readable(),
            async move |output| {
                while let Some(chunk) = chunks.try_next().await? {
                    let _ = output.send(chunk).await;
                }
                match followed {
                    Some(run) => container.confirm_end_of(&run).await,
                    None => Ok(()),
                }
            },
        ))
    }
}

/// The request's bounds as Kubernetes' query parameters.
fn options(request: &StreamPodLogsRequest) -> Result<Vec<(&'static str, String)>> {
    let mut options = Vec::new();
    match request.tail {
        Some(..0) => {
            return Err(Error::invalid(
                "tail cannot be negative; leave it out for all lines",
            ));
        }
        Some(lines) => options.push(("tailLines", lines.to_string())),
        None => {}
    }
    match request.limit_bytes {
        ..0 => return Err(Error::invalid("limitBytes cannot be negative")),
        0 => {}
        bytes => options.push(("limitBytes", bytes.to_string())),
    }
    match (request.since, request.since_time) {
        (Some(_), Some(_)) => return Err(Error::invalid("give since or sinceTime, not both")),
        (Some(since), None) => {
            let since = since.to_std().filter(|since| !since.is_zero());
            let since = since.ok_or_else(|| Error::invalid("since must be more than 0s"))?;
            let seconds = since.as_nanos().div_ceil(1_000_000_000);
            options.push(("sinceSeconds", seconds.to_string()));
        }
        (None, Some(time)) => {
            let time = jiff::Timestamp::from_second(time.seconds)
                .map_err(|_| Error::invalid("sinceTime is out of range"))?;
            options.push(("sinceTime", time.to_string()));
        }
        (None, None) => {}
    }
    Ok(options)
}

/// One run of a container: its pod's UID and its count of restarts.
type Run = (String, Value);

impl Container {
    /// Asks for none of the log. An access review is a POST, which a reader's proxy rights rule out.
    async fn check_log_is_readable(self) -> Result<()> {
        let nothing = self.path("log")?.query("tailLines", "0");
        match self.api.stream(&nothing).await {
            // Rights are checked before the pod is looked at.
            Err(error) if matches!(error.reason, Reason::NotFound | Reason::InvalidArgument) => {
                Ok(())
            }
            answer => answer.map(drop),
        }
    }

    fn run_in(&self, pod: &Value) -> Option<Run> {
        let status = named(pod, STATUSES, &self.name)?;
        let is_running = status["state"]["running"].is_object();
        is_running.then(|| (pod.uid().to_owned(), status["restartCount"].clone()))
    }

    /// An API server that loses the kubelet ends the log just as if the container had exited.
    async fn confirm_end_of(&self, run: &Run) -> Result<()> {
        for _ in 0..STATUS_LAG_SECONDS {
            let pod = match self.read_pod().await {
                Err(error) if error.reason == Reason::NotFound => None,
                pod => pod?,
            };
            if pod.and_then(|pod| self.run_in(&pod)).as_ref() != Some(run) {
                return Ok(());
            }
            sleep(Duration::from_secs(1)).await;
        }
        let detail = "the log broke off although the container still runs; reconnect";
        Err(Reason::Unreachable
            .because(detail)
            .in_cluster(self.api.cluster()))
    }
}
