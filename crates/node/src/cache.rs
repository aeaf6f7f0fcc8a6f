//! Answers that many workers want at once, fetched once.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// The last answer for each of a few keys. Failures are not kept.
pub(crate) struct Cache<K, V> {
    lifetime: Duration,
    answers: Mutex<HashMap<K, (Instant, V)>>,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub(crate) fn new(lifetime: Duration) -> Self {
        Self { lifetime, answers: Mutex::default() }
    }

    /// The answer for `key`. Others who ask while `fetch` runs wait for it.
    pub(crate) async fn get(&self, key: K, fetch: impl Future<Output = Result<V>>) -> Result<V> {
        let mut answers = self.answers.lock().await;
        answers.retain(|_, (fetched, _)| fetched.elapsed() < self.lifetime);
        if let Some((_, answer)) = answers.get(&key) {
            return Ok(answer.clone());
        }
        let answer = fetch.await?;
        answers.insert(key, (Instant::now(), answer.clone()));
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::try_join_all;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_crowd_shares_one_fetch_until_it_is_old() {
        let (cache, fetches) = (Cache::new(Duration::from_secs(20)), Cell::new(0));
        let fetch = async || {
            sleep(Duration::from_secs(1)).await;
            Ok(fetches.replace(fetches.get() + 1))
        };
        cache.get("key", async { anyhow::bail!("throttled") }).await.unwrap_err();
        let answers = try_join_all((0..3).map(|_| cache.get("key", fetch()))).await;
        assert_eq!(answers.unwrap(), [0, 0, 0]);
        sleep(Duration::from_secs(20)).await;
        assert_eq!(cache.get("key", fetch()).await.unwrap(), 1);
    }
}
