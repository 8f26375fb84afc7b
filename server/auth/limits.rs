//! What one caller may ask of one replica, so that none can starve the others.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, PoisonError};

use governor::{DefaultKeyedRateLimiter, Quota};

use crate::base::error::{Reason, Result};
use crate::telemetry::metrics::{Length, METRICS};

/// With more callers than this, those who have been quiet are forgotten.
const REMEMBERED_CALLERS: usize = 10_000;

pub struct Options {
    pub calls_per_second: NonZeroU32,
    pub open_calls: NonZeroU32,
    pub open_streams: NonZeroU32,
}

type Permits = Arc<Mutex<HashMap<(String, Length), u32>>>;

pub struct Limits {
    options: Options,
    rates: DefaultKeyedRateLimiter<String>,
    permits: Permits,
}

/// One open call. Dropping it makes room for another.
pub struct Permit {
    permits: Permits,
    key: (String, Length),
}

impl Limits {
    pub fn new(options: Options) -> Self {
        Self {
            rates: DefaultKeyedRateLimiter::keyed(Quota::per_second(options.calls_per_second)),
            permits: Permits::default(),
            options,
        }
    }

    pub fn admit(&self, user: &str, length: Length) -> Result<Permit> {
        let key = (user.to_owned(), length);
        if self.rates.check_key(&key.0).is_err() {
            let rate = self.options.calls_per_second;
            return Err(Reason::LimitExceeded.because(format!(
                "user {user:?} may make {rate} calls a second (--rate-limit); slow down"
            )));
        }
        let mut permits = self.permits.lock().unwrap_or_else(PoisonError::into_inner);
        let (most, what) = match length {
            Length::Call => (self.options.open_calls, "calls in progress (--max-calls)"),
            Length::Stream => (self.options.open_streams, "open streams (--max-streams)"),
        };
        let taken = permits.entry(key.clone()).or_default();
        if *taken >= most.get() {
            return Err(Reason::LimitExceeded.because(format!(
                "user {user:?} has {most} {what}, which is the most; end one first"
            )));
        }
        *taken += 1;
        drop(permits);
        if self.rates.len() > REMEMBERED_CALLERS {
            self.rates.retain_recent();
        }
        METRICS.open(length).inc();
        Ok(Permit {
            permits: self.permits.clone(),
            key,
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        METRICS.open(self.key.1).dec();
        let mut permits = self.permits.lock().unwrap_or_else(PoisonError::into_inner);
        match permits.get_mut(&self.key) {
            Some(taken @ 2..) => *taken -= 1,
            _ => drop(permits.remove(&self.key)),
        }
    }
}
