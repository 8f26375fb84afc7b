//! YAML, read and written so that it means what it means to kubectl.

mod documents;
mod scalar;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::documents::{Document, Place, documents};
use crate::error::{Error, Result};

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    // Without snippets, because they would quote input that may hold a Secret.
    let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options)
}

pub fn render(value: &impl Serialize) -> Result<String> {
    // Through JSON text, which is the only form that raw objects can be serialized to.
    let json = serde_json::to_vec(value).map_err(|error| Error::invalid(error.to_string()))?;
    let tree: Value =
        serde_json::from_slice(&json).map_err(|error| Error::invalid(error.to_string()))?;
    serde_saphyr::to_string(&tree).map_err(|error| Error::invalid(error.to_string()))
}

/// Documents that are ready for kubectl, below some remarks as comments.
pub fn stream(remarks: &[String], documents: &[impl Serialize]) -> Result<String> {
    let mut text = String::new();
    for remark in remarks {
        // Whatever ends a line in YAML would also end the comment.
        text += &format!(
            "# {}\n",
            remark.replace(
                |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'),
                " "
            )
        );
    }
    for document in documents {
        text += &format!("---\n{}", render(document)?);
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn strings_that_look_like_other_things_survive() {
        let long = "word  ".repeat(40);
        let value = json!({"on": "yes", "mode": "0644", "n": "1e3", "none": "null", "empty": "", "map": {},
            "list": [], "text": " a\n\tb\n\n", "crlf": "a\r\nb", "doc": "x\n---\ny", "long": long, "big": i64::MAX});
        assert_eq!(parse::<Value>(&render(&value).unwrap()).unwrap(), value);
    }
}
