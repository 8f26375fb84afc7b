//! What an unquoted word means to Kubernetes' YAML 1.1 reader.
//!
//! serde-saphyr differs from it on keys such as `on`, on `yEs` and on repeated keys, so manifests
//! are built from the parser's events instead.

use serde_json::{Number, Value};

pub fn resolve(word: &str) -> Result<Value, &'static str> {
    let is_one_of = |spellings: &str| spellings.split(' ').any(|spelling| spelling == word);
    if word.is_empty() || is_one_of("~ null Null NULL") {
        Ok(Value::Null)
    } else if is_one_of("y Y yes Yes YES true True TRUE on On ON") {
        Ok(true.into())
    } else if is_one_of("n N no No NO false False FALSE off Off OFF") {
        Ok(false.into())
    } else if is_one_of(".nan .NaN .NAN .inf .Inf .INF +.inf +.Inf +.INF -.inf -.Inf -.INF") {
        Err("JSON has no infinity or NaN; quote the value")
    } else {
        Ok(number(word).map_or_else(|| word.into(), Value::Number))
    }
}

fn number(word: &str) -> Option<Number> {
    if !word.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let digits = word.replace('_', "");
    let is_decimal = digits
        .chars()
        .all(|c| c.is_ascii_digit() || "+-.eE".contains(c));
    integer(&digits).or_else(|| fraction(digits.parse().ok().filter(|_| is_decimal)?))
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text
        .strip_prefix(['+', '-'])
        .unwrap_or(text)
        .to_ascii_lowercase();
    let prefixes = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
    let (digits, radix) = prefixes
        .iter()
        .find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, *radix)))?;
    let size = i128::from(
        u64::from_str_radix(digits, radix)
            .ok()
            .filter(|_| !digits.starts_with('+'))?,
    );
    Number::from_i128(if text.starts_with('-') { -size } else { size })
}

/// Go writes `1.0` as `1`, which an integer field then takes.
pub fn fraction(value: f64) -> Option<Number> {
    const EXACT: f64 = 9e15;
    match value.fract() == 0.0 && value.abs() < EXACT {
        true => Some((value as i64).into()),
        false => Number::from_f64(value),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn words_mean_what_they_mean_to_kubectl() {
        let expected = json!({
            "yes": true, "Off": false, "y": true, "yEs": "yEs", "~": null, "nULL": "nULL",
            "0": 0, "0644": 420, "0o644": 420, "-0x1F": -31, "0b101": 5, "1_000": 1000, "089": 89, "+7": 7,
            "1.0": 1, "1e3": 1000, ".5": 0.5, "1.10": 1.1, "18446744073709551615": u64::MAX,
            "1.2.3": "1.2.3", "12:30": "12:30", "2026-01-02": "2026-01-02", "100m": "100m", "-": "-", "+inf": "+inf",
            "1e999": "1e999", "_1": "_1", "0x+1": "0x+1",
        });
        for (word, value) in expected.as_object().unwrap() {
            assert_eq!(&resolve(word).unwrap(), value, "{word}");
        }
        assert!(resolve("-.inf").is_err());
    }
}
