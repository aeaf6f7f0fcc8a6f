//! The queues through which AWS tells a controller that a machine is about to go.

use kelson_manifest::Cluster;
use serde_json::{Value, json};

/// How long a machine waits to be drained, after which a notice is of no use either.
pub(crate) const GRACE_SECONDS: u32 = 300;

#[derive(Clone, Debug)]
pub struct NoticeQueue {
    pub retention_seconds: u32,
    /// The service principals that the queue's policy lets send.
    pub senders: Vec<String>,
    pub rules: Vec<EventRule>,
}

#[derive(Clone, Debug)]
pub struct EventRule {
    /// What follows the cluster's name in the rule's: at most 23 characters.
    pub suffix: &'static str,
    /// The event pattern, as JSON.
    pub pattern: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Notice {
    LifecycleAction,
    Rebalance,
    ScheduledChange,
    SpotInterruption,
    StateChange,
}

impl NoticeQueue {
    /// A queue for these notices, each with the suffix of its rule.
    pub(crate) fn of(
        cluster: &Cluster,
        notices: impl IntoIterator<Item = (&'static str, Notice)>,
    ) -> Self {
        let rule =
            |(suffix, it): (_, Notice)| EventRule { suffix, pattern: it.pattern().to_string() };
        let senders = ["events", "sqs"].map(|it| cluster.partition().service_principal(it));
        Self {
            retention_seconds: GRACE_SECONDS,
            senders: senders.into(),
            rules: notices.into_iter().map(rule).collect(),
        }
    }
}

impl Notice {
    fn pattern(self) -> Value {
        let (source, kind) = match self {
            Self::LifecycleAction => ("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action"),
            Self::Rebalance => ("aws.ec2", "EC2 Instance Rebalance Recommendation"),
            Self::ScheduledChange => ("aws.health", "AWS Health Event"),
            Self::SpotInterruption => ("aws.ec2", "EC2 Spot Instance Interruption Warning"),
            Self::StateChange => ("aws.ec2", "EC2 Instance State-change Notification"),
        };
        let mut pattern = json!({"source": [source], "detail-type": [kind]});
        if let Self::ScheduledChange = self {
            pattern["detail"] =
                json!({"service": ["EC2"], "eventTypeCategory": ["scheduledChange"]});
        }
        pattern
    }
}

/// What matches the name of a queue, in which the end of a long cluster name gives way to a hash.
pub(crate) fn name_pattern(cluster: &Cluster, suffix: &str) -> String {
    let name = cluster.name.replace('.', "-");
    match name.split_at_checked(67 - suffix.len()) {
        Some((start, _)) => format!("{start}*-{suffix}"),
        None => format!("{name}-{suffix}"),
    }
}
