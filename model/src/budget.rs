//! How much a text may become once it is parsed. Aliases and tiny mappings multiply its size.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::error::{Error, Result};

/// An amount of parsed input. Every key, scalar, list and mapping is a value, and each copy by an alias counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub values: usize,
    /// The bytes of all keys and strings.
    pub bytes: usize,
}

thread_local! {
    static LAST_CHECKED: Cell<Option<Budget>> = const { Cell::new(None) };
}

/// Runs a reader, and tells the last total that it checked, since a result of any type cannot be measured afterwards.
/// A reader that checked nothing is taken to have used a whole request's budget.
pub fn measured<T>(read: impl FnOnce() -> T) -> (T, Budget) {
    LAST_CHECKED.set(None);
    let outcome = read();
    (outcome, LAST_CHECKED.take().unwrap_or(Budget::REQUEST))
}

impl Budget {
    /// What one request may hold.
    pub const REQUEST: Self = Self {
        values: 200_000,
        bytes: 8 << 20,
    };
    /// What may be parsed on a request's own thread, without waiting for memory.
    pub const SMALL: Self = Self {
        values: 2_000,
        bytes: 64 << 10,
    };
    /// What one file may hold on the command line, where no other caller shares the memory.
    pub const FILE: Self = Self {
        values: 20_000_000,
        bytes: 1 << 30,
    };

    /// What a parsed value takes.
    pub fn of(value: &Value) -> Self {
        let mut size = Self::default();
        _ = (&mut size).deserialize(value);
        size
    }

    /// Both measures as one, in values. It is the larger of the two shares of a request's budget.
    pub fn weight(self) -> usize {
        self.values
            .max(self.bytes / (Self::REQUEST.bytes / Self::REQUEST.values + 1))
    }

    pub fn add(&mut self, more: Self) {
        self.values += more.values;
        self.bytes += more.bytes;
    }

    pub fn check(self, used: Self) -> Result<()> {
        LAST_CHECKED.set(Some(used));
        if used.values > self.values || used.bytes > self.bytes {
            Err(self.exceeded())
        } else {
            Ok(())
        }
    }

    pub fn exceeded(self) -> Error {
        Error::too_large(format!(
            "the input may have {} values and {} MiB of text at most, with its aliases expanded; split it",
            self.values,
            self.bytes >> 20
        ))
    }
}

/// Counts what a deserializer yields, and keeps none of it.
impl<'de> DeserializeSeed<'de> for &mut Budget {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        self.values += 1;
        input.deserialize_any(self)
    }
}

macro_rules! ignore {
    ($($method:ident($($value:ty)?))*) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<(), E> { Ok(()) }
    )*};
}

impl<'de> Visitor<'de> for &mut Budget {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    ignore! { visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.bytes += text.len();
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        while elements.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_key_seed(&mut *self)?.is_some() {
            entries.next_value_seed(&mut *self)?;
        }
        Ok(())
    }
}
