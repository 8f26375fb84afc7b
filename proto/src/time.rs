//! Protobuf's timestamp and duration, with the text forms that REST uses.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use utoipa::openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// `google.protobuf.Timestamp`; RFC 3339 in JSON.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Timestamp {
    /// Seconds since the Unix epoch.
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    /// Nanoseconds after that second.
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

impl Timestamp {
    /// The present moment, to the millisecond.
    pub fn now() -> Self {
        Self::from_unix_millis(jiff::Timestamp::now().as_millisecond())
    }

    /// The moment so many milliseconds after the Unix epoch.
    pub fn from_unix_millis(millis: i64) -> Self {
        Self::from_unix_nanos(i128::from(millis) * 1_000_000)
    }

    /// Nanoseconds since the Unix epoch.
    pub fn unix_nanos(self) -> i128 {
        i128::from(self.seconds) * NANOS_PER_SECOND + i128::from(self.nanos)
    }

    fn from_unix_nanos(nanos: i128) -> Self {
        Self {
            seconds: nanos.div_euclid(NANOS_PER_SECOND) as i64,
            nanos: nanos.rem_euclid(NANOS_PER_SECOND) as i32,
        }
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let time = jiff::Timestamp::new(self.seconds, self.nanos).map_err(ser::Error::custom)?;
        serializer.collect_str(&time)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let time: jiff::Timestamp = text.parse().map_err(|_| {
            de::Error::custom(format!(
                "{text:?} is not an RFC 3339 time, such as 2026-01-31T09:00:00Z"
            ))
        })?;
        Ok(Self::from_unix_nanos(time.as_nanosecond()))
    }
}

impl utoipa::PartialSchema for Timestamp {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(Type::String)
            .format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)))
            .description(Some("An RFC 3339 time."))
            .examples(["2026-01-31T09:00:00Z"])
            .into()
    }
}

impl utoipa::ToSchema for Timestamp {}

/// `google.protobuf.Duration`; text such as `90s` or `1h30m` in JSON.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Duration {
    /// Whole seconds.
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    /// Further nanoseconds.
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

impl Duration {
    /// The same length of time, unless it is negative or malformed.
    pub fn to_std(self) -> Option<std::time::Duration> {
        let nanos = u32::try_from(self.nanos)
            .ok()
            .filter(|nanos| *nanos < 1_000_000_000)?;
        Some(std::time::Duration::new(
            self.seconds.try_into().ok()?,
            nanos,
        ))
    }
}

impl From<std::time::Duration> for Duration {
    fn from(length: std::time::Duration) -> Self {
        Self {
            seconds: length.as_secs().try_into().unwrap_or(i64::MAX),
            nanos: length.subsec_nanos().cast_signed(),
        }
    }
}

impl std::str::FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<jiff::SignedDuration>() {
            Ok(length) if !length.is_negative() => Ok(Self {
                seconds: length.as_secs(),
                nanos: length.subsec_nanos(),
            }),
            _ => Err(format!(
                "{text:?} is not a duration, such as 500ms, 90s or 1h30m"
            )),
        }
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let length = self
            .to_std()
            .ok_or_else(|| ser::Error::custom("a duration is negative"))?;
        serializer.collect_str(&format_args!("{}s", length.as_secs_f64()))
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}

impl utoipa::PartialSchema for Duration {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(Type::String)
            .description(Some("A length of time, such as `500ms`, `90s` or `1h30m`."))
            .examples(["30s"])
            .into()
    }
}

impl utoipa::ToSchema for Duration {}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn durations_are_read_in_any_unit_and_written_in_seconds() {
        for (text, written) in [
            ("90s", "90s"),
            ("1h30m", "5400s"),
            ("250ms", "0.25s"),
            ("1.5s", "1.5s"),
        ] {
            assert_eq!(json!(from_value::<Duration>(json!(text)).unwrap()), written);
        }
        for text in ["", "30", "-1s", "soon"] {
            assert!(from_value::<Duration>(json!(text)).is_err(), "{text}");
        }
    }

    #[test]
    fn times_keep_their_instant_across_offsets_and_the_epoch() {
        for (text, written) in [
            ("2026-01-31T10:00:00.5+01:00", "2026-01-31T09:00:00.5Z"),
            ("1969-12-31T23:59:59.25Z", "1969-12-31T23:59:59.25Z"),
        ] {
            let time: Timestamp = from_value(json!(text)).unwrap();
            assert!(time.nanos >= 0);
            assert_eq!(json!(time), written);
        }
    }
}
