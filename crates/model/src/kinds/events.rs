//! The queue through which AWS announces that a machine will go.

use kelson_iam::policy::Policy;
use serde::{Deserialize, Serialize};

use crate::field::{Encoding, Field, Value};
use crate::kind::{Kind, Ref, Tagging};
use crate::late::Attr;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    pub name: String,
    /// The seconds for which a message is kept.
    pub retention: i32,
    pub policy: Policy,
}

impl Kind for Queue {
    const TERRAFORM_TYPE: &'static str = "aws_sqs_queue";
    const NAMED_BY: Attr = Attr::Arn;

    fn fields(&self) -> Vec<Field> {
        let Self { name, retention, policy } = self;
        vec![
            Field::fixed("name", name),
            Field::mutable("message_retention_seconds", retention),
            Field::mutable("policy", policy),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventRule {
    pub name: String,
    /// The events that the rule matches, as JSON.
    pub pattern: String,
}

impl Kind for EventRule {
    const TERRAFORM_TYPE: &'static str = "aws_cloudwatch_event_rule";
    const NAMED_BY: Attr = Attr::Name;

    fn fields(&self) -> Vec<Field> {
        let Self { name, pattern } = self;
        vec![
            Field::fixed("name", name),
            Field::mutable("event_pattern", Value::Document(pattern.clone(), Encoding::Plain)),
        ]
    }

    fn accept(&mut self, found: &Self) {
        let meaning = |pattern| serde_json::from_str::<serde_json::Value>(pattern).ok();
        if meaning(&self.pattern) == meaning(&found.pattern) {
            self.pattern.clone_from(&found.pattern);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventTarget {
    pub rule: Ref<EventRule>,
    pub queue: Ref<Queue>,
}

impl Kind for EventTarget {
    const TERRAFORM_TYPE: &'static str = "aws_cloudwatch_event_target";
    const TAGGING: Tagging = Tagging::None;

    fn fields(&self) -> Vec<Field> {
        let Self { rule, queue } = self;
        vec![Field::identity("rule", rule), Field::identity("arn", queue)]
    }
}
