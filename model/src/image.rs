//! A container image's name, cut as Karmada's image overrider cuts it.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub registry: String,
    pub repository: String,
    /// A tag or a digest. Of an image with both, Karmada keeps only the tag.
    pub version: String,
}

impl Image {
    pub fn parse(text: &str) -> Self {
        let (registry, rest) = match text.split_once('/') {
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
            _ => ("", text),
        };
        let (tagged, digest) = rest.split_once('@').unwrap_or((rest, ""));
        let (repository, version) = tagged.split_once(':').unwrap_or((tagged, digest));
        Self {
            registry: registry.to_owned(),
            repository: repository.to_owned(),
            version: version.to_owned(),
        }
    }

    /// Whether Karmada can parse `text` as this image, and would write it back the same.
    pub fn is_spelt(&self, text: &str) -> bool {
        let is_word = |word: &str| {
            !word.is_empty()
                && word
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        };
        self.repository.split(['/', '.', '-', '_']).all(is_word) && self.to_string() == text
    }
}

impl fmt::Display for Image {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.registry.is_empty() {
            write!(out, "{}/", self.registry)?;
        }
        match self.version.as_str() {
            "" => write!(out, "{}", self.repository),
            digest if digest.contains(':') => write!(out, "{}@{digest}", self.repository),
            tag => write!(out, "{}:{tag}", self.repository),
        }
    }
}
