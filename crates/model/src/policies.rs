//! Spreads a role's statements over policies that fit IAM's limits.

use kelson_iam::policy::{Policy, Statement};

use crate::kinds::{ManagedPolicy, RolePolicy};

/// An inline policy that leaves `reserved` characters free, and managed policies for the rest.
pub(crate) fn pack(
    statements: impl IntoIterator<Item = Statement>,
    reserved: usize,
) -> (Policy, Vec<Policy>) {
    let mut statements = Vec::from_iter(statements);
    let inline = fill(&mut statements, RolePolicy::LIMIT.saturating_sub(reserved));
    let mut managed = Vec::new();
    while !statements.is_empty() {
        let mut policy = fill(&mut statements, ManagedPolicy::LIMIT);
        if policy.statements.is_empty() {
            // One that is too large by itself goes in all the same, and the check names it.
            policy.statements.push(statements.remove(0));
        }
        managed.push(policy);
    }
    (inline, managed)
}

/// Takes as many of the first statements as fit in a policy of `limit` characters.
fn fill(statements: &mut Vec<Statement>, limit: usize) -> Policy {
    let fit =
        |&count: &usize| statements[..count].iter().cloned().collect::<Policy>().size() <= limit;
    let fitting = (1..=statements.len()).collect::<Vec<_>>().partition_point(fit);
    statements.drain(..fitting).collect()
}
