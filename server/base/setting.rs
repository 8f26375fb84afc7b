//! The kinds of value that settings have, read alike from a flag, a variable and the file.

use std::str::FromStr;
use std::time::Duration;

use http::HeaderValue;
use model::quantity::Quantity;
use reqwest::Url;
use serde::{Deserialize, Deserializer, de};

/// Reads a type from the file as from a flag. A bare number counts as its text.
macro_rules! from_text_in_file {
    ($($name:ty),*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let text = match toml::Value::deserialize(input)? {
                    toml::Value::String(text) => text,
                    other => other.to_string(),
                };
                text.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

from_text_in_file!(CachedType, Interval, Origin, PathPrefix, Size, Staleness);

#[derive(Clone, Copy)]
pub struct Interval(pub Duration);

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        positive_duration(text).map(Self)
    }
}

/// As a browser sends it.
#[derive(Clone)]
pub struct Origin(pub HeaderValue);

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_bare = |url: &Url| {
            url.origin().is_tuple()
                && url.path() == "/"
                && url.query().is_none()
                && !text.contains('*')
        };
        let url = text.trim().parse().ok().filter(is_bare);
        let origin = url.and_then(|url| url.origin().ascii_serialization().try_into().ok());
        origin.map(Self).ok_or_else(|| {
            format!("{text:?} is not an origin such as https://dashboard.example.com")
        })
    }
}

/// Empty, or with a leading slash and no trailing one.
#[derive(Clone)]
pub struct PathPrefix(pub String);

impl FromStr for PathPrefix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A path is served with or without its prefix, so none may look like a route.
        const TAKEN: [&str; 5] = ["v1", "docs", "console", "healthz", "readyz"];
        let parts: Vec<_> = text.split('/').filter(|part| !part.is_empty()).collect();
        let is_plain = |part: &&str| {
            part.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if !parts.iter().all(is_plain) || parts.first().is_some_and(|first| TAKEN.contains(first)) {
            return Err(format!(
                "{text:?} is not a path such as /gateway, or begins like one of the gateway's own"
            ));
        }
        Ok(Self(parts.iter().map(|part| format!("/{part}")).collect()))
    }
}

#[derive(Clone)]
pub struct CachedType(pub String);

impl FromStr for CachedType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase();
        match name.trim_end_matches('.').trim_end_matches(".v1") {
            "secret" | "secrets" => Err("Secrets are never cached".into()),
            "" => Err("a type's name is not empty".into()),
            _ => Ok(Self(name)),
        }
    }
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Kubernetes reads 512m as thousandths of a byte, which nobody means.
        let quantity = Quantity::parse(text).filter(|_| !text.ends_with('m'));
        let bytes = quantity.and_then(|quantity| quantity.units().try_into().ok());
        bytes
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a size such as 512Mi or 2Gi"))
    }
}

#[derive(Clone, Copy)]
pub struct Staleness(pub Duration);

impl FromStr for Staleness {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = Duration::from_secs(3)..=Duration::from_secs(300);
        let length = Some(positive_duration(text)?).filter(|length| allowed.contains(length));
        length
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not between 3s and 5m"))
    }
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    let length = text.parse::<karmada_gateway_proto::Duration>()?.to_std();
    length
        .filter(|length| (Duration::from_secs(1)..=TEN_YEARS).contains(length))
        .ok_or_else(|| format!("{text:?} is not between one second and ten years"))
}
