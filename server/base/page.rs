//! Page sizes and page tokens. A token holds a position and no rights, so any replica can read it.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::digest::digest;
use super::error::{Error, Result};

const DEFAULT_SIZE: usize = 500;
const MAX_SIZE: usize = 10_000;

/// How much of a list an answer holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Page,
    /// All of it, as a stream.
    Whole,
}

impl Extent {
    /// For a request with this `pageSize` and `pageToken`.
    pub fn warning(self, size: i32, token: &str) -> Option<String> {
        let is_ignored = self == Self::Whole && (size != 0 || !token.is_empty());
        is_ignored.then(|| "pageSize and pageToken have no effect on a stream".to_owned())
    }

    pub fn page<P: Serialize + DeserializeOwned>(
        self,
        size: i32,
        token: &str,
        query: &impl Serialize,
    ) -> Result<Page<P>> {
        match self {
            Self::Page => Page::new(size, token, query),
            Self::Whole => Ok(Page {
                size: usize::MAX,
                after: None,
                query: String::new(),
            }),
        }
    }
}

pub struct Page<P> {
    pub size: usize,
    /// Where the page before ended.
    pub after: Option<P>,
    query: String,
}

impl<P: Serialize + DeserializeOwned> Page<P> {
    /// `query` is every argument that must stay the same from page to page.
    pub fn new(size: i32, token: &str, query: &impl Serialize) -> Result<Self> {
        let size = match usize::try_from(size) {
            Ok(0) => DEFAULT_SIZE,
            Ok(size) => size.min(MAX_SIZE),
            Err(_) => return Err(Error::invalid("pageSize must not be negative")),
        };
        let mut query = digest(query)?;
        query.truncate(12);
        let after = (!token.is_empty())
            .then(|| decode(token, &query))
            .transpose()?;
        Ok(Self { size, after, query })
    }

    /// The token that continues after `position`; empty if there is nothing more.
    pub fn token(&self, position: Option<P>) -> Result<String> {
        let Some(position) = position else {
            return Ok(String::new());
        };
        let json = serde_json::to_vec(&(&self.query, position)).map_err(Error::internal)?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(json))
    }

    /// Cuts all the items, in any order, down to this page, and returns the token for the rest.
    pub fn select<T>(&self, items: &mut Vec<T>, position: impl Fn(&T) -> P) -> Result<String>
    where
        P: Ord,
    {
        items.retain(|item| Some(position(item)) > self.after);
        items.sort_by_cached_key(&position);
        self.cut(items, position)
    }

    /// Cuts ordered items down to this page, and returns the token for the rest.
    pub fn cut<T>(&self, items: &mut Vec<T>, position: impl Fn(&T) -> P) -> Result<String> {
        let has_more = items.len() > self.size;
        items.truncate(self.size);
        self.token(items.last().filter(|_| has_more).map(position))
    }
}

fn decode<P: DeserializeOwned>(token: &str, query: &str) -> Result<P> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
    match serde_json::from_slice::<(String, P)>(&json) {
        Ok((issued_for, position)) if issued_for == query => Ok(position),
        Ok(_) => Err(Error::invalid(
            "pageToken belongs to a list with other parameters; only pageSize may change between pages",
        )),
        Err(_) => Err(Error::invalid(
            "pageToken is not a nextPageToken of this list",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_defaulted_clamped_or_refused() {
        let size = |size| Page::<u8>::new(size, "", &()).map(|page| page.size).ok();
        assert_eq!(
            [size(0), size(7), size(i32::MAX), size(-1)],
            [Some(500), Some(7), Some(10_000), None]
        );
    }

    #[test]
    fn a_token_continues_only_its_own_query() {
        let mut items = vec![1, 2, 3];
        let token = Page::new(2, "", &"pods")
            .unwrap()
            .cut(&mut items, |item| *item)
            .unwrap();
        assert_eq!(items, [1, 2]);
        assert_eq!(Page::new(9, &token, &"pods").unwrap().after, Some(2));
        let error = Page::<i32>::new(2, &token, &"nodes").err().unwrap();
        assert!(error.detail.contains("other parameters"), "{error}");
        assert!(Page::<i32>::new(2, "nonsense", &"pods").is_err());
    }

    #[test]
    fn a_page_that_holds_the_last_item_has_no_token() {
        assert_eq!(
            Page::new(2, "", &())
                .unwrap()
                .cut(&mut vec![1, 2], |item| *item)
                .unwrap(),
            ""
        );
    }
}
