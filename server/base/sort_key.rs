//! A value to sort by, in a form that both an index and a page token can hold.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SortKey {
    Ascending(Vec<Token>),
    Descending(Reverse<Vec<Token>>),
    /// Last, in either direction.
    Missing,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Token {
    Number(i128),
    Text(String),
}

impl SortKey {
    pub fn text(text: &str) -> Self {
        Self::Ascending(vec![Token::Text(text.to_owned())])
    }

    /// The bytes that it holds on the heap.
    pub fn weight(&self) -> usize {
        let (Self::Ascending(tokens) | Self::Descending(Reverse(tokens))) = self else {
            return 0;
        };
        let weigh = |token: &Token| match token {
            Token::Number(_) => size_of::<Token>(),
            Token::Text(text) => size_of::<Token>() + text.len(),
        };
        tokens.iter().map(weigh).sum()
    }
}
