//! Asks EC2 about the instances of many requests in one call.
//!
//! EC2 gives a whole account 20 descriptions a second, and the cluster's controllers need some too.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kelson_protocol::join::Instance;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::limits::MOST_CONNECTIONS;
use crate::aws::Aws;
use crate::permanent::{Permanent, needs_repair};

/// The least time from one call to the next. A lone request does not wait.
const PAUSE: Duration = Duration::from_millis(250);
/// How long a description serves. A boot makes several requests in a row.
const LIFETIME: Duration = Duration::from_secs(20);

type Question = (String, oneshot::Sender<Result<Option<Instance>>>);

pub(super) struct Instances {
    described: Arc<DescriptionCache>,
    questions: mpsc::Sender<Question>,
}

impl Instances {
    /// Starts the task that makes the calls. It ends when this is dropped.
    pub(super) fn new(aws: Aws) -> Self {
        let (questions, asked) = mpsc::channel(MOST_CONNECTIONS);
        let described = Arc::<DescriptionCache>::default();
        tokio::spawn(answer(asked, aws, described.clone()));
        Self { described, questions }
    }

    pub(super) async fn running(&self, id: &str) -> Result<Option<Instance>> {
        const GONE: &str = "the task that asks EC2 has ended";
        if let Some(instance) = self.described.get(id) {
            return Ok(Some(instance));
        }
        let (reply, answer) = oneshot::channel();
        self.questions.send((id.to_owned(), reply)).await.ok().context(GONE)?;
        answer.await.context(GONE)?
    }
}

async fn answer(mut asked: mpsc::Receiver<Question>, aws: Aws, described: Arc<DescriptionCache>) {
    let mut batch = Vec::new();
    while asked.recv_many(&mut batch, MOST_CONNECTIONS).await > 0 {
        let next_call = Instant::now() + PAUSE;
        let mut ids: Vec<_> = batch.iter().map(|(id, _)| id.clone()).collect();
        ids.sort_unstable();
        ids.dedup();
        let found = aws.running_instances(&ids).await;
        described.record(found.as_deref().unwrap_or_default());
        for (id, reply) in batch.drain(..) {
            let answer = match &found {
                Ok(instances) => Ok(instances.iter().find(|instance| instance.id == id).cloned()),
                Err(error) if needs_repair(error) => Err(Permanent(format!("{error:#}")).into()),
                Err(error) => Err(anyhow!("{error:#}")),
            };
            // The worker may have hung up.
            reply.send(answer).ok();
        }
        sleep_until(next_call).await;
    }
}

#[derive(Default)]
struct DescriptionCache(Mutex<HashMap<String, (Instant, Instance)>>);

impl DescriptionCache {
    fn get(&self, id: &str) -> Option<Instance> {
        let described = self.lock();
        described.get(id).filter(|(at, _)| at.elapsed() < LIFETIME).map(|(_, it)| it.clone())
    }

    fn record(&self, instances: &[Instance]) {
        let mut described = self.lock();
        described.retain(|_, (at, _)| at.elapsed() < LIFETIME);
        // Tags can arrive after the instance.
        for instance in instances.iter().filter(|instance| !instance.group().is_empty()) {
            described.insert(instance.id.clone(), (Instant::now(), instance.clone()));
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, (Instant, Instance)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
