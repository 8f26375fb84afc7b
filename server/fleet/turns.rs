//! Bounds the requests that are on their way to API servers: in all, and for each user.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::error::{Error, Reason, Result};

/// So many users must all be busy before another has to wait.
const SHARES: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Turns {
    all: Arc<Semaphore>,
    each: usize,
    by_user: Mutex<HashMap<String, Weak<Semaphore>>>,
}

pub type Turn = [OwnedSemaphorePermit; 2];

impl Turns {
    pub fn new(most: usize) -> Self {
        Self {
            all: Semaphore::new(most).into(),
            each: most.div_ceil(SHARES),
            by_user: Mutex::default(),
        }
    }

    pub async fn take(&self, user: &str) -> Result<Turn> {
        let own = self.share_of(user);
        let all = self.all.clone();
        let waiting = async {
            Ok::<_, tokio::sync::AcquireError>([
                own.acquire_owned().await?,
                all.acquire_owned().await?,
            ])
        };
        match tokio::time::timeout(LONGEST_WAIT, waiting).await {
            Ok(turn) => turn.map_err(Error::internal),
            Err(_) => Err(Reason::Throttled.because(format!(
                "the gateway has too many requests on their way to API servers \
                 (--max-upstream-requests; {} for each user); try again",
                self.each
            ))),
        }
    }

    fn share_of(&self, user: &str) -> Arc<Semaphore> {
        let mut by_user = self.by_user.lock().unwrap_or_else(PoisonError::into_inner);
        by_user
            .get(user)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                by_user.retain(|_, share| share.strong_count() > 0);
                let share = Arc::new(Semaphore::new(self.each));
                by_user.insert(user.to_owned(), Arc::downgrade(&share));
                share
            })
    }
}
