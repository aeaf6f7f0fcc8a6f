//! The cluster's own managed policies.

use aws_sdk_iam::types as api;
use futures::future::try_join_all;
use kelson_iam::Partition;
use kelson_model::kinds::ManagedPolicy;
use kelson_model::{Attr, Attrs, Found, Tags, names};

use super::attrs;
use super::iam::{document, tag_list, tags};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Result, Tolerate, sent};
use crate::observe::Scan;

async fn read(scan: &Scan<'_>, listed: &api::Policy) -> Result<Found<ManagedPolicy>> {
    let (name, arn) = sent(listed.policy_name().zip(listed.arn()), "a policy's names")?;
    let tagged = call!(scan, scan.iam.get_policy().policy_arn(arn))?.policy;
    let request = scan
        .iam
        .get_policy_version()
        .policy_arn(arn)
        .set_version_id(listed.default_version_id.clone());
    let text = call!(scan, request)?.policy_version.and_then(|version| version.document);
    let settings = ManagedPolicy {
        name: name.to_owned(),
        path: listed.path.clone().unwrap_or_default(),
        policy: document(&text.unwrap_or_default()),
    };
    Ok(scan.tagged(
        name,
        settings,
        attrs([(Attr::Arn, arn)]),
        tagged.map(|it| tags(it.tags())).unwrap_or_default(),
    ))
}

/// A policy has at most five versions, and cannot be deleted with more than one.
async fn drop_old_versions(cx: &Cx<'_>, arn: &str) -> Result<()> {
    let versions = items!(cx, cx.iam.list_policy_versions().policy_arn(arn))?;
    for old in versions.into_iter().filter(|version| !version.is_default_version) {
        call!(cx, cx.iam.delete_policy_version().policy_arn(arn).set_version_id(old.version_id))
            .or_absent()?;
    }
    Ok(())
}

impl Driver for ManagedPolicy {
    const ACTIONS: Actions = Actions {
        list: &[
            "iam:ListPolicies",
            "iam:GetPolicy",
            "iam:GetPolicyVersion",
            "iam:ListPolicyVersions",
        ],
        create: &["iam:CreatePolicy", "iam:TagPolicy"],
        update: &["iam:CreatePolicyVersion", "iam:DeletePolicyVersion", "iam:TagPolicy"],
        delete: &["iam:DeletePolicyVersion", "iam:DeletePolicy"],
    };
    const UNTAG: &str = "iam:UntagPolicy";

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let request = scan.iam.list_policies().scope(api::PolicyScopeType::Local);
        let listed = items!(scan, request.path_prefix(names::policy_path(scan.cluster)))?;
        try_join_all(listed.iter().map(|policy| read(scan, policy))).await
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = cx.iam.create_policy().policy_name(&self.name).path(&self.path);
        let made =
            call!(cx, request.policy_document(self.policy.to_json()).set_tags(tag_list(tags)?))?;
        Ok(attrs([(
            Attr::Arn,
            sent(made.policy().and_then(api::Policy::arn), "the policy's ARN")?,
        )]))
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        drop_old_versions(cx, old.attr(Attr::Arn)).await?;
        let request = cx.iam.create_policy_version().policy_arn(old.attr(Attr::Arn));
        call!(cx, request.policy_document(self.policy.to_json()).set_as_default(true)).map(drop)
    }

    async fn untag(old: &Found<Self>, cx: &Cx<'_>, keys: Vec<String>) -> Result<()> {
        call!(cx, cx.iam.untag_policy().policy_arn(old.attr(Attr::Arn)).set_tag_keys(Some(keys)))
            .map(drop)
    }

    async fn tag(old: &Found<Self>, cx: &Cx<'_>, set: &Tags) -> Result<()> {
        call!(cx, cx.iam.tag_policy().policy_arn(old.attr(Attr::Arn)).set_tags(tag_list(set)?))
            .map(drop)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        drop_old_versions(cx, old.attr(Attr::Arn)).await?;
        call!(cx, cx.iam.delete_policy().policy_arn(old.attr(Attr::Arn))).map(drop)
    }

    fn arn(&self, partition: Partition) -> String {
        partition.arn("iam", "", "*", &format!("policy{}*", self.path))
    }
}
