//! The queues of the termination handler and of Karpenter, and the EventBridge rules that feed them.

use std::collections::{BTreeSet, HashMap};

use aws_sdk_eventbridge::types as api;
use aws_sdk_sqs::types::QueueAttributeName;
use futures::future::try_join_all;
use kelson_iam::Partition;
use kelson_iam::policy::Policy;
use kelson_model::kinds::{EventRule, EventTarget, Queue};
use kelson_model::{Attr, Attrs, Found, Owner, Ref, Tags, names};

use super::{attrs, id, named};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Error, Result, Tolerate, sent};
use crate::observe::{Scan, untagged};

fn queue_attributes(queue: &Queue) -> HashMap<QueueAttributeName, String> {
    HashMap::from([
        (QueueAttributeName::MessageRetentionPeriod, queue.retention.to_string()),
        (QueueAttributeName::Policy, queue.policy.to_json()),
    ])
}

/// The queue at `url` with its attributes, under the name that it has there.
async fn read_queue(cx: &Cx<'_>, name: &str, url: &str) -> Result<(Queue, Attrs)> {
    let answer = call!(
        cx,
        cx.sqs.get_queue_attributes().queue_url(url).attribute_names(QueueAttributeName::All)
    )?;
    let attribute = |name| answer.attributes().and_then(|all| all.get(&name));
    let queue = Queue {
        name: name.to_owned(),
        retention: attribute(QueueAttributeName::MessageRetentionPeriod)
            .and_then(|it| it.parse().ok())
            .unwrap_or_default(),
        policy: attribute(QueueAttributeName::Policy)
            .and_then(|it| Policy::parse(it).ok())
            .unwrap_or_default(),
    };
    let arn = sent(attribute(QueueAttributeName::QueueArn), "the queue's ARN")?;
    Ok((queue, attrs([(Attr::Arn, arn), (Attr::Url, url)])))
}

async fn find_queue(scan: &Scan<'_>, name: &str) -> Result<Found<Queue>> {
    let answer = call!(scan, scan.sqs.get_queue_url().queue_name(name))?;
    let url = sent(answer.queue_url, "the queue's URL")?;
    let tags = async { call!(scan, scan.sqs.list_queue_tags().queue_url(&url)) };
    let ((queue, attrs), tags) = futures::try_join!(read_queue(scan, name, &url), tags)?;
    Ok(scan.tagged(name, queue, attrs, tags.tags.into_iter().flatten().collect()))
}

impl Driver for Queue {
    const ACTIONS: Actions = Actions {
        list: &["sqs:GetQueueUrl", "sqs:GetQueueAttributes", "sqs:ListQueueTags"],
        create: &["sqs:CreateQueue", "sqs:TagQueue"],
        update: &["sqs:SetQueueAttributes", "sqs:TagQueue"],
        delete: &["sqs:DeleteQueue"],
    };
    const UNTAG: &str = "sqs:UntagQueue";

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let wanted = scan.wanted::<Self>().map(|(_, queue)| queue.name.clone());
        let mut names: BTreeSet<_> = wanted.chain([names::queue(scan.cluster)]).collect();
        match scan.model {
            Some(model) => names.extend(model.former.queues.iter().cloned()),
            None => names.extend(scan.sweep.then(|| names::interruption_queue(scan.cluster))),
        }
        let find = async |name: &String| find_queue(scan, name).await.or_absent();
        Ok(try_join_all(names.iter().map(find)).await?.into_iter().flatten().collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = cx
            .sqs
            .create_queue()
            .queue_name(&self.name)
            .set_attributes(Some(queue_attributes(self)));
        let made = call!(cx, request.set_tags(Some(tags.clone().into_iter().collect())))?;
        Ok(read_queue(cx, &self.name, sent(made.queue_url(), "the queue's URL")?).await?.1)
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        call!(
            cx,
            cx.sqs
                .set_queue_attributes()
                .queue_url(old.attr(Attr::Url))
                .set_attributes(Some(queue_attributes(self)))
        )
        .map(drop)
    }

    async fn untag(old: &Found<Self>, cx: &Cx<'_>, keys: Vec<String>) -> Result<()> {
        call!(cx, cx.sqs.untag_queue().queue_url(old.attr(Attr::Url)).set_tag_keys(Some(keys)))
            .map(drop)
    }

    async fn tag(old: &Found<Self>, cx: &Cx<'_>, set: &Tags) -> Result<()> {
        call!(
            cx,
            cx.sqs
                .tag_queue()
                .queue_url(old.attr(Attr::Url))
                .set_tags(Some(set.clone().into_iter().collect()))
        )
        .map(drop)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.sqs.delete_queue().queue_url(old.attr(Attr::Url))).map(drop)
    }

    fn arn(&self, partition: Partition) -> String {
        partition.arn("sqs", "*", "*", &self.name)
    }
}

fn tag_list(tags: &Tags) -> Result<Option<Vec<api::Tag>>> {
    let tags = tags.iter().map(|(key, value)| api::Tag::builder().key(key).value(value).build());
    Ok(Some(tags.collect::<Result<_, _>>()?))
}

async fn read_rule(scan: &Scan<'_>, rule: &api::Rule) -> Result<Found<EventRule>> {
    let (name, arn) = sent(rule.name().zip(rule.arn()), "a rule's names")?;
    let answer = call!(scan, scan.events.list_tags_for_resource().resource_arn(arn))?;
    let tags = answer.tags().iter().map(|tag| (tag.key.clone(), tag.value.clone())).collect();
    let settings = EventRule {
        name: name.to_owned(),
        pattern: rule.event_pattern.clone().unwrap_or_default(),
    };
    Ok(scan.tagged(name, settings, named(name, arn), tags))
}

fn rule_arn(partition: Partition, name: &str) -> String {
    partition.arn("events", "*", "*", &format!("rule/{name}"))
}

impl Driver for EventRule {
    const ACTIONS: Actions = Actions {
        list: &["events:ListRules", "events:ListTagsForResource"],
        create: &["events:PutRule", "events:TagResource"],
        update: &["events:PutRule", "events:TagResource"],
        delete: &["events:DeleteRule"],
    };
    const UNTAG: &str = "events:UntagResource";

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let request =
            scan.events.list_rules().name_prefix(names::event_rule_prefix(scan.cluster) + "-");
        let (mut token, mut rules) = (None, Vec::new());
        loop {
            let page = call!(scan, request.clone().set_next_token(token))?;
            rules.extend(page.rules.into_iter().flatten());
            token = page.next_token;
            if token.is_none() {
                return try_join_all(rules.iter().map(|rule| read_rule(scan, rule))).await;
            }
        }
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let made = call!(
            cx,
            cx.events
                .put_rule()
                .name(&self.name)
                .event_pattern(&self.pattern)
                .set_tags(tag_list(tags)?)
        )?;
        Ok(named(&self.name, sent(made.rule_arn(), "the rule's ARN")?))
    }

    async fn update(&self, cx: &Cx<'_>, _: &Found<Self>) -> Result<()> {
        call!(cx, cx.events.put_rule().name(&self.name).event_pattern(&self.pattern)).map(drop)
    }

    async fn untag(old: &Found<Self>, cx: &Cx<'_>, keys: Vec<String>) -> Result<()> {
        call!(
            cx,
            cx.events.untag_resource().resource_arn(old.attr(Attr::Arn)).set_tag_keys(Some(keys))
        )
        .map(drop)
    }

    async fn tag(old: &Found<Self>, cx: &Cx<'_>, set: &Tags) -> Result<()> {
        call!(
            cx,
            cx.events.tag_resource().resource_arn(old.attr(Attr::Arn)).set_tags(tag_list(set)?)
        )
        .map(drop)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.events.delete_rule().name(&old.resource.name)).map(drop)
    }

    fn arn(&self, partition: Partition) -> String {
        rule_arn(partition, &self.name)
    }
}

/// A rule has at most five targets, so there is one page.
async fn targets_of(scan: &Scan<'_>, rule: &str) -> Result<Vec<Found<EventTarget>>> {
    let answer = call!(scan, scan.events.list_targets_by_rule().rule(rule))?;
    let found = answer.targets().iter().map(|target| {
        let settings = EventTarget { rule: Ref::new(rule), queue: Ref::new(&target.arn) };
        untagged(format!("{rule}-Target"), settings, id(&target.id), Owner::Kelson)
    });
    Ok(found.collect())
}

/// EventBridge's calls on targets succeed even when they fail, and list what they left out.
fn none_failed<'a>(mut reasons: impl Iterator<Item = Option<&'a str>>) -> Result<()> {
    let failure = reasons.next().map(|why| why.unwrap_or("EventBridge gave no reason").to_owned());
    failure.map_or(Ok(()), |why| Err(Error::Unexpected(why)))
}

impl Driver for EventTarget {
    const ACTIONS: Actions = Actions {
        list: &["events:ListTargetsByRule"],
        create: &["events:PutTargets"],
        update: &[],
        delete: &["events:RemoveTargets"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let rules = scan.own::<EventRule>().await?;
        Ok(try_join_all(rules.iter().map(|rule| targets_of(scan, &rule.resource.name)))
            .await?
            .concat())
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        // An ID of its own keeps it from overwriting a target that the plan is about to remove.
        let target = api::Target::builder()
            .id(names::short_hash(self.queue.as_str()))
            .arn(&self.queue)
            .build()?;
        let answer = call!(cx, cx.events.put_targets().rule(&self.rule).targets(target))?;
        none_failed(answer.failed_entries().iter().map(|entry| entry.error_message()))
            .map(|()| Attrs::new())
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        let answer = call!(cx, cx.events.remove_targets().rule(&old.resource.rule).ids(old.id()))?;
        none_failed(answer.failed_entries().iter().map(|entry| entry.error_message()))
    }

    fn arn(&self, partition: Partition) -> String {
        rule_arn(partition, &self.rule.name())
    }
}
