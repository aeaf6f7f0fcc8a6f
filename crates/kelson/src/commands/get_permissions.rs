use std::collections::BTreeSet;
use std::fmt::Write as _;

use anyhow::Result;
use kelson_iam::policy::{Effect, Grant, Policy, Selection, Statement};
use kelson_model::{Model, RoleModel, late, terraform};
use kelson_ops::cluster::{AgentSources, UNNAMED_BUCKET};
use serde::Serialize;

use super::flags::ManifestArgs;
use super::{GetFormat, Status};
use crate::context::Context;
use crate::output::{Table, harmless};

/// What stands for the values that only the account knows, unless a flag gives them.
const ACCOUNT: &str = "<account-id>";
const ZONE: &str = "<zone-id>";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
    /// The AWS account, for the ARN of the OIDC provider
    #[arg(long, value_name = "ID")]
    account_id: Option<String>,
    /// The hosted zone, if the manifest gives only its name
    #[arg(long, value_name = "ID")]
    zone_id: Option<String>,
}

/// One role, with no late value left in it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RoleDocument {
    /// The name, or the ARN by which the manifest names it.
    name: String,
    holder: String,
    made_by_kelson: bool,
    trust_policy: Policy,
    /// Absent if the role is to allow nothing, since IAM refuses an empty policy.
    policy: Option<Policy>,
    managed_policies: Vec<String>,
    grants: Vec<Grant>,
}

pub(super) async fn run(args: Args, format: GetFormat, context: &Context) -> Result<Status> {
    let source = args.manifest.source(context).await?;
    let draft = context.opener.draft_offline(source, &AgentSources::default()).await?.draft;
    let roles = draft.model.roles.iter().map(|role| settle(role, &draft.model, &args));
    let roles = roles.collect::<Result<Vec<_>>>()?;
    if draft.model.state.bucket == UNNAMED_BUCKET {
        context.printer.warn(format_args!(
            "no state store is named, so {UNNAMED_BUCKET} stands for its bucket"
        ));
    }
    match format {
        GetFormat::Terraform => context.printer.out(terraform::roles(&draft.model)?.trim_end()),
        other => {
            let text = || roles.iter().map(describe).collect::<Vec<_>>().join("\n\n");
            context.printer.data(other.general()?, &serde_json::json!({"roles": roles}), text)?;
        }
    }
    Ok(Status::Success)
}

fn settle(role: &RoleModel, model: &Model, args: &Args) -> Result<RoleDocument> {
    let account = args.account_id.as_deref().unwrap_or(ACCOUNT);
    let zone = args.zone_id.as_deref().unwrap_or(ZONE);
    let fill = |json: String| late::replace(&json, |late| model.placeholder(late, account, zone));
    let grants: Vec<Grant> = serde_json::from_str(&fill(serde_json::to_string(&role.grants)?))?;
    Ok(RoleDocument {
        name: role.name.clone(),
        holder: role.holder.clone(),
        made_by_kelson: role.made,
        trust_policy: Policy::parse(&fill(role.trust.to_json()))?,
        policy: (!grants.is_empty())
            .then(|| grants.iter().map(|grant| grant.statement.clone()).collect()),
        managed_policies: role.managed_policies.clone(),
        grants,
    })
}

fn describe(role: &RoleDocument) -> String {
    let owner = if role.made_by_kelson { "" } else { " (not made by kelson)" };
    let trusted: Vec<_> = role.trust_policy.statements.iter().flat_map(trusted).collect();
    let mut lines = vec![
        format!("{}{owner}", role.name),
        format!("  for:        {}", role.holder),
        format!("  assumed by: {}", trusted.join(", ")),
    ];
    lines.extend(role.managed_policies.iter().map(|arn| format!("  also has:   {arn}")));
    let rows: Vec<_> = role.grants.iter().flat_map(rows).collect();
    if !rows.is_empty() {
        let table = Table::new(["ACTION", "REASON", "ON"], rows).to_string();
        lines.extend(table.lines().map(|line| format!("  {line}")));
    } else if role.managed_policies.is_empty() {
        lines.push("  It allows nothing.".to_owned());
    }
    lines.iter().map(|line| harmless(line)).collect::<Vec<_>>().join("\n")
}

/// The service accounts that a trust statement admits, or else its principals.
fn trusted(statement: &Statement) -> Vec<&str> {
    let conditions = statement.conditions.values().flatten();
    let subjects =
        conditions.filter(|(key, _)| key.ends_with(":sub")).flat_map(|(_, values)| values);
    let subjects: Vec<_> = subjects.map(String::as_str).collect();
    let principals = statement.principals.iter().flat_map(|all| &all.items);
    if subjects.is_empty() {
        principals.map(|principal| principal.id.as_str()).collect()
    } else {
        subjects
    }
}

/// A row for each action. The first has the reason and the scope of them all.
fn rows(Grant { statement, reason }: &Grant) -> impl Iterator<Item = [String; 3]> {
    let except = |selection: &Selection<String>| if selection.negated { "all but " } else { "" };
    let joined = |items: &BTreeSet<String>| items.iter().cloned().collect::<Vec<_>>().join(", ");
    let mut scope = statement
        .resources
        .as_ref()
        .map_or_else(String::new, |on| format!("{}{}", except(on), joined(&on.items)));
    for (operator, keys) in &statement.conditions {
        for (key, values) in keys {
            let _ = write!(scope, " if {key} {operator} {}", joined(values));
        }
    }
    let denied = if statement.effect == Effect::Deny { "denied: " } else { "" };
    let mut first = Some([reason.clone(), scope]);
    statement.actions.items.iter().map(move |action| {
        let [reason, scope] = first.take().unwrap_or_default();
        [format!("{denied}{}{action}", except(&statement.actions)), reason, scope]
    })
}
