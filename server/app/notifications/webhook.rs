//! One receiver, and one attempt to give it an entry.
//!
//! Whoever has a chat tool's URL can post there, so a URL is as secret as the key, and is in no error.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{StatusCode, Uri};
use karmada_gateway_proto::Timestamp;
use reqwest::{Client, Response, Url, redirect};

use super::message::{self, EVENTS};
use super::settings::{Format, WebhookSettings};
use super::signature::Keys;
use crate::base::error::one_line;
use crate::base::outbound::{client_for, is_loopback};
use crate::store::Entry;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_SOURCE: &str = "karmada-gateway";

pub struct Webhook {
    pub name: String,
    pub events: Vec<String>,
    pub timeout: Duration,
    settings: WebhookSettings,
    http: Client,
}

pub struct Failure {
    pub cause: String,
    /// The receiver is there, and may take other entries although it refused this one.
    pub is_rejection: bool,
    pub retry_after: Option<Duration>,
}

impl Webhook {
    pub fn new(name: &str, settings: WebhookSettings) -> anyhow::Result<Self> {
        let events = settings
            .events
            .clone()
            .unwrap_or_else(|| EVENTS.map(str::to_owned).into());
        ensure!(
            !events.is_empty() && events.iter().all(|event| EVENTS.contains(&event.as_str())),
            "its events must be some of {}",
            EVENTS.join(", ")
        );
        let timeout = settings
            .timeout
            .map_or(DEFAULT_TIMEOUT, |timeout| timeout.0);
        ensure!(timeout <= MAX_TIMEOUT, "its timeout may be 1m at most");
        let is_reference =
            |source: &String| source.parse::<Uri>().is_ok() || Url::parse(source).is_ok();
        ensure!(
            settings.source.iter().all(is_reference),
            "its source must be a name without spaces, or a URI"
        );
        keys(&settings)?;

        // A redirect would turn the request into a GET, or take it where the operator did not send it.
        let http = client_for(&url(&settings)?, settings.ca_file.as_deref())?
            .timeout(timeout)
            .redirect(redirect::Policy::none());
        Ok(Self {
            name: name.to_owned(),
            events,
            timeout,
            settings,
            http: http.build()?,
        })
    }

    pub async fn send(&self, entry: &Entry) -> Result<(), Failure> {
        let response = self.post(entry).await.map_err(|error| Failure {
            cause: one_line(error.as_ref()),
            is_rejection: false,
            retry_after: None,
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let is_away = matches!(
            status,
            StatusCode::REQUEST_TIMEOUT
                | StatusCode::TOO_MANY_REQUESTS
                | StatusCode::BAD_GATEWAY
                | StatusCode::SERVICE_UNAVAILABLE
                | StatusCode::GATEWAY_TIMEOUT
        );
        let seconds = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        // The body is not read, as it may repeat the URL.
        Err(Failure {
            cause: format!("it answered {status}"),
            is_rejection: !is_away,
            retry_after: seconds.map(Duration::from_secs),
        })
    }

    async fn post(&self, entry: &Entry) -> anyhow::Result<Response> {
        let source = self.settings.source.as_deref();
        let (media_type, body) = match self.settings.format {
            Format::CloudEvents => (
                "application/cloudevents+json",
                message::cloud_event(entry, source.unwrap_or(DEFAULT_SOURCE)),
            ),
            Format::Text => ("application/json", message::chat(entry, source)),
        };
        let body = body.to_string();
        let id = message::id(entry);
        let now = Timestamp::now().seconds;
        let mut request = self
            .http
            .post(url(&self.settings)?)
            .header(CONTENT_TYPE, media_type)
            .header("webhook-id", &id)
            .header("webhook-timestamp", now);
        if let Some(keys) = keys(&self.settings)? {
            request = request.header("webhook-signature", keys.sign(&id, now, &body));
        }
        Ok(request
            .body(body)
            .send()
            .await
            .map_err(reqwest::Error::without_url)?)
    }
}

/// A file is read for each request, so that its content can be replaced without a restart.
fn given_or_read(
    key: &str,
    given: &Option<String>,
    file: &Option<PathBuf>,
) -> anyhow::Result<Option<String>> {
    match (given, file) {
        (Some(_), Some(_)) => bail!("it takes {key} or {key}-file, not both"),
        // The path is not named, in case the value was put in its place.
        (None, Some(file)) => fs::read_to_string(file)
            .map(Some)
            .with_context(|| format!("cannot read its {key}-file")),
        (given, None) => Ok(given.clone()),
    }
}

fn url(settings: &WebhookSettings) -> anyhow::Result<Url> {
    let text = given_or_read("url", &settings.url, &settings.url_file)?
        .context("it needs url or url-file")?;
    let url: Url = text.trim().parse().context("its URL is not valid")?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if settings.allow_plain_http || is_loopback(&url) => Ok(url),
        _ => bail!("its URL must be https; http needs allow-plain-http = true, except on loopback"),
    }
}

fn keys(settings: &WebhookSettings) -> anyhow::Result<Option<Keys>> {
    let secrets = given_or_read("secret", &settings.secret, &settings.secret_file)?;
    // Chat tools verify no signature.
    ensure!(
        secrets.is_some() || settings.format == Format::Text,
        "it needs secret or secret-file, to sign its events with"
    );
    secrets.as_deref().map(Keys::parse).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_settings_are_named_without_their_secrets() {
        let good = "url = 'https://example.com/hunter2'\nsecret = 'whsec_hunter2+hunter2+hunter2+'";
        let with = |line: &str| format!("{good}\n{line}");
        let build = |text: &str| Webhook::new("hook", toml::from_str(text).unwrap());
        for (text, mentions) in [
            (good.replace("https", "http"), "allow-plain-http"),
            (good.replace("https", "file"), "must be https"),
            (good.replace("https://", ""), "URL is not valid"),
            (good.replace("url", "url-file"), "cannot read its url-file"),
            (good.replace("url", "#"), "needs url"),
            (good.replace("secret", "#"), "needs secret"),
            (good.replace("+hunter2", ""), "at least 16 bytes"),
            (good.replace("whsec_", ""), "must be whsec_"),
            (good.replace('+', " "), "base64"),
            (with("secret-file = 'hunter2'"), "not both"),
            (with("events = ['job.done']"), "job.succeeded"),
            (with("events = []"), "job.succeeded"),
            (with("timeout = '2m'"), "1m at most"),
            (with("source = 'a b'"), "without spaces"),
            (with("ca-file = '/dev/null'"), "no PEM certificate"),
        ] {
            let error = format!("{:#}", build(&text).err().expect(&text));
            assert!(
                error.contains(mentions) && !error.contains("hunter2"),
                "{error}"
            );
        }
        build(&with("source = 'urn:example:prod'")).unwrap();
        build(&with("allow-plain-http = true").replace("https", "http")).unwrap();
        build("url = 'https://example.com'\nformat = 'text'").unwrap();
    }
}
