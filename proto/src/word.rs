//! Serde adapters for enum fields, which prost stores as numbers and JSON spells as words.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

pub(crate) fn is_unspecified(number: &i32) -> bool {
    *number == 0
}

fn variant<E: TryFrom<i32>, Error: ser::Error>(number: i32) -> Result<E, Error> {
    E::try_from(number).map_err(|_| Error::custom(format!("unknown enum value {number}")))
}

pub(crate) struct Word<E>(PhantomData<E>);

impl<E: TryFrom<i32> + Into<i32> + Serialize + DeserializeOwned> Word<E> {
    pub(crate) fn serialize<S: Serializer>(number: &i32, serializer: S) -> Result<S::Ok, S::Error> {
        variant::<E, _>(*number)?.serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i32, D::Error> {
        E::deserialize(deserializer).map(Into::into)
    }
}

pub(crate) struct Words<E>(PhantomData<E>);

impl<E: TryFrom<i32> + Into<i32> + Serialize + DeserializeOwned> Words<E> {
    pub(crate) fn serialize<S: Serializer>(
        numbers: &[i32],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let variants: Result<Vec<E>, _> = numbers.iter().map(|number| variant(*number)).collect();
        variants?.serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<i32>, D::Error> {
        Ok(Vec::<E>::deserialize(deserializer)?
            .into_iter()
            .map(Into::into)
            .collect())
    }
}
