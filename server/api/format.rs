//! The formats that REST answers in, and how a request chooses one.

use http::HeaderMap;
use http::header::ACCEPT;

use crate::base::page::Extent;

pub const YAML: &str = "application/yaml";
pub const NDJSON: &str = "application/x-ndjson";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Yaml,
    Text,
    /// On routes that have no such form, this means JSON.
    Ndjson,
}

impl Format {
    /// How much of a list an answer in this format holds.
    pub fn extent(self) -> Extent {
        match self {
            Self::Ndjson => Extent::Whole,
            _ => Extent::Page,
        }
    }

    /// The one that `Accept` ranks highest; JSON if it names none.
    pub fn accepted_by(headers: &HeaderMap) -> Self {
        let offers = headers
            .get_all(ACCEPT)
            .into_iter()
            .filter_map(|value| value.to_str().ok());
        let mut best = (Self::Json, 0.0);
        for offer in offers.flat_map(|offers| offers.split(',')) {
            let mut parts = offer.split(';').map(str::trim);
            let format = match parts
                .next()
                .unwrap_or_default()
                .to_ascii_lowercase()
                .as_str()
            {
                "application/json" => Self::Json,
                YAML | "application/x-yaml" | "text/yaml" => Self::Yaml,
                "text/plain" => Self::Text,
                NDJSON => Self::Ndjson,
                _ => continue,
            };
            let quality: f32 = parts
                .find_map(|part| part.strip_prefix("q=")?.parse().ok())
                .unwrap_or(1.0);
            if quality > best.1 {
                best = (format, quality);
            }
        }
        best.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_ranked_format_wins() {
        for (accept, format) in [
            ("*/*", Format::Json),
            ("text/html, application/yaml", Format::Yaml),
            ("application/json, application/yaml", Format::Json),
            ("application/json;q=0.5, text/yaml", Format::Yaml),
            ("application/yaml;q=0", Format::Json),
        ] {
            assert_eq!(
                Format::accepted_by(&HeaderMap::from_iter([(ACCEPT, accept.parse().unwrap())])),
                format,
                "{accept}"
            );
        }
    }
}
