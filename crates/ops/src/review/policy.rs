//! The rights that the operator of one cluster needs.

use std::borrow::Cow;

use kelson_iam::policy::{Grant, Operator, Policy, Statement};
use kelson_model::Model;
use kelson_model::kinds::ManagedPolicy;

/// The least policy for `apply` and `delete`, or with `read_only` for the commands that change
/// nothing, in documents that IAM takes as managed policies.
pub(crate) fn operator_policy(model: &Model, read_only: bool) -> Vec<Policy> {
    documents(model, grants(model, read_only))
}

/// `grants`, and the right to ask for prices.
pub(crate) fn documents(model: &Model, grants: Vec<Grant>) -> Vec<Policy> {
    let all = grants.into_iter().chain([kelson_aws::price_grant(&model.cluster.region)]);
    all.map(|grant| grant.statement).collect::<Policy>().split(ManagedPolicy::LIMIT)
}

/// The statements of the operator's policy that a command fails without, each with its reason.
pub(super) fn grants(model: &Model, read_only: bool) -> Vec<Grant> {
    // The bootstrap machine can be needed again at any time.
    let mut whole = Cow::Borrowed(model);
    if let Some(bootstrap) = model.bootstrap.as_ref().filter(|bootstrap| !bootstrap.needed) {
        whole.to_mut().resources.extend(bootstrap.resources.clone());
    }
    let of_state = state(model, read_only).into_iter().chain([bucket_key(model, read_only)]);
    kelson_aws::policy(&whole, read_only).into_iter().chain(of_state).collect()
}

/// The manifest says neither whether a customer key encrypts the bucket, nor where the bucket is.
pub(crate) fn bucket_key(model: &Model, read_only: bool) -> Grant {
    let partition = model.cluster.partition();
    let actions = ["kms:Decrypt"].into_iter().chain((!read_only).then_some("kms:GenerateDataKey"));
    let through_s3 = Statement::allow(actions, [partition.arn("kms", "*", "*", "key/*")]).when(
        Operator::STRING_LIKE,
        "kms:ViaService",
        [partition.via_service("s3", "*")],
    );
    Grant::new("use a state bucket that a customer key encrypts", through_s3)
}

fn state(model: &Model, read_only: bool) -> [Grant; 2] {
    let state = &model.state;
    let list = Statement::allow(["s3:ListBucket"], [state.bucket_arn()]);
    let finding = "find the bucket's region, and what it holds";
    if !read_only {
        let actions = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"];
        let keep = Statement::allow(actions, [state.arn(&(state.root() + "*"))]);
        return [Grant::new(finding, list), Grant::new("keep the cluster's state", keep)];
    }
    // kOps' files lie beside kelson's folder.
    let folder = state.root().trim_end_matches("kelson/").to_owned() + "*";
    let list = list.when(Operator::STRING_LIKE.if_exists(), "s3:prefix", [folder]);
    let read =
        Statement::allow(["s3:GetObject"], state.without_secrets().iter().map(|it| state.arn(it)));
    [
        Grant::new(finding, list),
        Grant::new("read the state, but for keys, secrets and backups", read),
    ]
}
