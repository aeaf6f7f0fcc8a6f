//! The rights that the operator of one cluster needs.

use std::borrow::Cow;

use kelson_iam::policy::{Grant, Operator, Policy, Statement};
use kelson_model::Model;

/// The least policy for `apply` and `delete`, or with `read_only` for the commands that change
/// nothing.
pub fn operator_policy(model: &Model, read_only: bool) -> Policy {
    grants(model, read_only).into_iter().map(|grant| grant.statement).collect()
}

/// The statements of the operator's policy, each with its reason.
pub(super) fn grants(model: &Model, read_only: bool) -> Vec<Grant> {
    // The bootstrap machine can be needed again at any time.
    let mut whole = Cow::Borrowed(model);
    if let Some(bootstrap) = model.bootstrap.as_ref().filter(|bootstrap| !bootstrap.needed) {
        whole.to_mut().resources.extend(bootstrap.resources.clone());
    }
    kelson_aws::policy(&whole, read_only).into_iter().chain(state(model, read_only)).collect()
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
