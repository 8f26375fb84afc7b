//! Reads a request's body, and bounds the memory of all large bodies together.
//!
//! A large body waits for room in its user's share, and then in the whole. So a user who uploads slowly holds only
//! a part of the whole, and the others go on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::error::{Error, Reason, Result};
use crate::base::input::in_time;

/// The same on both transports. It is also each user's share.
pub const MAX_REQUEST_BYTES: usize = 4 << 20;
/// A body of up to this size needs no room, and is decoded on the request's thread.
pub const SMALL_BYTES: usize = 32 << 10;
const ALL_BYTES: usize = 4 * MAX_REQUEST_BYTES;
const PURGE_BYTES: usize = 256 << 10;

pub struct Bodies {
    client_timeout: Duration,
    all: Arc<Semaphore>,
    shares: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// The memory of a body, and of the copies that its call makes. Keep it until the call has answered.
#[derive(Default)]
pub struct Room(Vec<OwnedSemaphorePermit>);

impl Drop for Room {
    /// The allocator would keep a large body's freed copies for seconds, in which those of later bodies pile up.
    fn drop(&mut self) {
        if self
            .0
            .iter()
            .any(|permit| permit.num_permits() > PURGE_BYTES)
        {
            mimalloc::collect(true);
        }
    }
}

impl Bodies {
    pub fn new(client_timeout: Duration) -> Self {
        Self {
            client_timeout,
            all: Semaphore::new(ALL_BYTES).into(),
            shares: Mutex::default(),
        }
    }

    pub async fn read(&self, user: &str, mut body: Body) -> Result<(Bytes, Room)> {
        // gRPC does not announce a length.
        let announced = body.size_hint().exact().unwrap_or(u64::MAX);
        let most = announced.min(MAX_REQUEST_BYTES as u64) as usize;
        let mut bytes = Vec::new();
        let mut room = Room::default();
        if self.read_past(SMALL_BYTES, &mut body, &mut bytes).await? {
            for pool in [self.share_of(user), self.all.clone()] {
                let permit = in_time(pool.acquire_many_owned(most as u32)).await?;
                room.0.push(permit.map_err(Error::internal)?);
            }
            bytes.reserve_exact(most.saturating_sub(bytes.len()));
            if self
                .read_past(MAX_REQUEST_BYTES, &mut body, &mut bytes)
                .await?
            {
                let most = MAX_REQUEST_BYTES >> 20;
                return Err(
                    Reason::TooLarge.because(format!("a request may have {most} MiB at most"))
                );
            }
            bytes.shrink_to_fit();
            for permit in &mut room.0 {
                drop(permit.split(most.saturating_sub(bytes.len())));
            }
        }
        Ok((bytes.into(), room))
    }

    /// Reads until the body ends or is longer than `limit`, and tells whether it is.
    async fn read_past(&self, limit: usize, body: &mut Body, bytes: &mut Vec<u8>) -> Result<bool> {
        let reading = async {
            while bytes.len() <= limit
                && let Some(frame) = body.frame().await
            {
                let frame = frame
                    .map_err(|error| Error::invalid(format!("cannot read the request: {error}")))?;
                bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
            }
            Ok(bytes.len() > limit)
        };
        let timeout = self.client_timeout;
        let late = |_| {
            Reason::TooSlow.because(format!(
                "the request's body did not arrive within {timeout:?}"
            ))
        };
        tokio::time::timeout(timeout, reading).await.map_err(late)?
    }

    fn share_of(&self, user: &str) -> Arc<Semaphore> {
        let mut shares = self.shares.lock().unwrap_or_else(PoisonError::into_inner);
        shares.retain(|_, share| share.strong_count() > 0);
        shares.get(user).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(Semaphore::new(MAX_REQUEST_BYTES));
            shares.insert(user.to_owned(), Arc::downgrade(&share));
            share
        })
    }
}

/// The bytes of a body that the intake has read. They are not copied.
pub async fn already_read(body: Body) -> Result<Bytes> {
    axum::body::to_bytes(body, MAX_REQUEST_BYTES)
        .await
        .map_err(Error::internal)
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt, stream};

    use super::*;

    #[tokio::test]
    async fn stalled_uploads_hold_up_their_own_user_alone() {
        let bodies = Bodies::new(Duration::from_secs(600));
        let large = || vec![0; 2 * SMALL_BYTES];
        let stalled =
            || Body::from_stream(stream::iter([Ok::<_, Error>(large())]).chain(stream::pending()));
        let mut uploads: Vec<_> = (0..8)
            .map(|_| bodies.read("slow", stalled()).boxed())
            .collect();
        assert!(
            uploads
                .iter_mut()
                .all(|upload| upload.now_or_never().is_none())
        );
        assert!(bodies.read("slow", large().into()).now_or_never().is_none());
        assert!(bodies.read("slow", "small".into()).await.is_ok());
        assert!(bodies.read("other", large().into()).await.is_ok());
        drop(uploads);
        assert_eq!(bodies.all.available_permits(), ALL_BYTES);
    }
}
