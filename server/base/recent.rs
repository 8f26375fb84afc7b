//! Answers that callers share for a few seconds. Those who ask at once wait for one request.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use karmada_gateway_proto::Timestamp;
use tokio::time::Instant;

use super::error::{Error, Result};

#[derive(Clone)]
pub struct Recent<K, V> {
    answers: moka::future::Cache<K, Arc<Answer<V>>>,
    lifetime: Duration,
}

/// Its age counts from the question, so it never seems younger than it is.
pub struct Answer<V> {
    /// An error reaches only those who were waiting for it.
    pub value: Result<V>,
    pub asked: Instant,
    pub asked_at: Timestamp,
    is_being_renewed: AtomicBool,
}

impl<V> Answer<V> {
    async fn to(question: impl Future<Output = Result<V>>) -> Arc<Self> {
        let asked = Instant::now();
        let asked_at = Timestamp::now();
        Arc::new(Self {
            value: question.await,
            asked,
            asked_at,
            is_being_renewed: AtomicBool::new(false),
        })
    }

    fn is_younger_than(&self, age: Duration) -> bool {
        self.value.is_ok() && self.asked.elapsed() < age
    }
}

impl<K, V> Recent<K, V>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    /// Keeps answers up to `capacity`, in the units of `weigh`.
    pub fn new(lifetime: Duration, capacity: usize, weigh: fn(&V) -> usize) -> Self {
        let answers = moka::future::Cache::builder()
            .time_to_live(lifetime)
            .max_capacity(capacity as u64)
            .weigher(move |_, answer: &Arc<Answer<V>>| {
                let weight = answer.value.as_ref().map_or(1, weigh);
                weight.try_into().unwrap_or(u32::MAX)
            });
        Self {
            answers: answers.build(),
            lifetime,
        }
    }

    pub fn lifetime(&self) -> Duration {
        self.lifetime
    }

    /// The age at which an answer that is in use is asked for again.
    pub fn renewal_age(&self) -> Duration {
        self.lifetime * 2 / 3
    }

    pub async fn younger_than(
        &self,
        age: Duration,
        key: K,
        question: impl Future<Output = Result<V>>,
    ) -> Arc<Answer<V>> {
        let slot = self.answers.entry(key);
        let is_too_old = |known: &Arc<Answer<V>>| !known.is_younger_than(age);
        let filled = slot.or_insert_with_if(Box::pin(Answer::to(question)), is_too_old);
        filled.await.into_value()
    }

    /// An answer within its lifetime. One that is near its end is renewed aside, so steady callers never wait.
    pub async fn steady<F>(&self, key: K, ask: impl FnOnce() -> F) -> Arc<Answer<V>>
    where
        F: Future<Output = Result<V>> + Send + 'static,
    {
        let known = self.answers.get(&key).await;
        let Some(known) = known.filter(|known| known.is_younger_than(self.lifetime)) else {
            // A task, so that a caller who gives up does not start the others' wait anew.
            let this = self.clone();
            let question = ask();
            let asking =
                tokio::spawn(async move { this.younger_than(this.lifetime, key, question).await });
            return match asking.await {
                Ok(answer) => answer,
                Err(panic) => Answer::to(std::future::ready(Err(Error::internal(panic)))).await,
            };
        };
        let age = self.renewal_age();
        if !known.is_younger_than(age) && !known.is_being_renewed.swap(true, Ordering::Relaxed) {
            let this = self.clone();
            let question = ask();
            tokio::spawn(async move { this.younger_than(age, key, question).await });
        }
        known
    }

    /// Asks now, whatever is known, and leaves the answer for others.
    pub async fn afresh(
        &self,
        key: K,
        question: impl Future<Output = Result<V>>,
    ) -> Arc<Answer<V>> {
        let answer = Answer::to(question).await;
        if answer.value.is_ok() {
            self.answers.insert(key, answer.clone()).await;
        }
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;
    use crate::base::error::Reason;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test]
    async fn callers_share_one_question_but_not_its_failure() {
        let (recent, asked) = (Recent::new(HOUR, 9, |_| 1), AtomicUsize::new(0));
        let get = async |age, answer: Result<u8>| {
            let question = async {
                asked.fetch_add(1, Ordering::Relaxed);
                tokio::task::yield_now().await;
                answer
            };
            recent
                .younger_than(age, (), question)
                .await
                .value
                .clone()
                .ok()
        };
        assert_eq!(get(HOUR, Err(Reason::Unreachable.because(""))).await, None);
        assert_eq!(
            tokio::join!(get(HOUR, Ok(1)), get(HOUR, Ok(2))),
            (Some(1), Some(1))
        );
        assert_eq!(get(HOUR, Ok(3)).await, Some(1));
        assert_eq!(get(Duration::ZERO, Ok(4)).await, Some(4));
        assert_eq!(asked.into_inner(), 3);
    }
}
