//! What files would take away from the stored manifest by saying nothing of it.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_check::codes::UNDOES_EDIT;
use kelson_manifest::{Cluster, Documents, Finding, Kind, Sources};
use kelson_model::{Action, KindId, Plan};
use kelson_protocol::tags;
use serde_json::Value;

use crate::cluster::OpenCluster;
use crate::{Error, Result};

const PROTECT: &str = "kelson/protect";

/// A group that has machines, and that a plan deletes only because no file has its document.
#[derive(Debug, thiserror::Error)]
#[error(
    "the files lack the instance group {group}, which has {machines} machine{}",
    if *machines == 1 { "" } else { "s" }
)]
pub struct Omission {
    pub group: String,
    machines: usize,
}

/// Gives the Cluster among `new` the protection of the `stored` one, unless it says otherwise.
pub(crate) fn keep_protection(stored: &Documents, new: &mut Documents) -> Result<()> {
    let protection = |documents: &Documents| {
        let cluster = documents.of(Kind::Cluster).next()?.to_json();
        cluster["metadata"]["annotations"].get(PROTECT).cloned()
    };
    let is_protected = protection(stored).is_some_and(|it| it != "false" && it != false);
    if is_protected
        && protection(new).is_none()
        && let Some(cluster) = new.0.iter_mut().find(|document| document.kind() == Kind::Cluster)
    {
        cluster.set(&format!("metadata.annotations.{PROTECT}=true")).map_err(Error::other)?;
    }
    Ok(())
}

impl OpenCluster {
    /// The text to store in place of the manifest, if the cluster is from files.
    pub(crate) fn manifest_to_store(&self) -> Result<Option<String>> {
        let Some(mut new) = self.given_documents() else { return Ok(None) };
        keep_protection(&self.stored_documents().unwrap_or_default(), &mut new)?;
        Ok(Some(new.to_string()))
    }

    /// A group that the stored manifest lacks too has been removed by name already.
    pub(super) async fn omissions(&self, plan: &Plan) -> Result<Vec<Omission>> {
        let deleted = plan
            .changes
            .iter()
            .filter(|it| it.action == Action::Delete && it.key.kind == KindId::AutoscalingGroup);
        let mut groups = deleted
            .filter_map(|it| it.found.as_ref()?.tags.get(tags::INSTANCE_GROUP))
            .collect_vec();
        groups.retain(|group| {
            self.spec.group(group).is_none() && **group != Cluster::BOOTSTRAP_GROUP
        });
        if !groups.is_empty()
            && let Some(stored) = self.stored_documents()
        {
            groups.retain(|group| stored.of(Kind::InstanceGroup).any(|it| it.name() == *group));
        }
        if groups.is_empty() || !self.is_from_files {
            return Ok(Vec::new());
        }
        let fleet = self.fleet().await?;
        let omission = |group: &String| {
            let running = fleet.machines.iter().filter(|it| it.group == *group && !it.is_ending());
            let wanted =
                fleet.groups.iter().filter(|it| it.group == *group).map(|it| it.desired as usize);
            let machines = wanted.fold(running.count(), usize::max);
            (machines > 0).then(|| Omission { group: group.clone(), machines })
        };
        Ok(groups.into_iter().filter_map(omission).collect())
    }

    /// What was edited in the store, and differs in the files.
    pub(super) async fn undone_edits(&self) -> Result<Option<Finding>> {
        let Some((stored, given)) = self.stored_documents().zip(self.given_documents()) else {
            return Ok(None);
        };
        let Some(base) = self.store.unedited_manifest().await?.and_then(|text| parse(&text)) else {
            return Ok(None);
        };
        let [base, stored, given] = [base, stored, given].map(|documents| fields(&documents));
        let is_undone = |path: &&String| {
            let [base, stored, given] = [&base, &stored, &given].map(|fields| fields.get(*path));
            stored != base && stored != given && (given.is_some() || !path.ends_with(PROTECT))
        };
        let mut undone = stored
            .keys()
            .merge(given.keys())
            .dedup()
            .filter(is_undone)
            .map(|path| match shown(stored.get(path)).zip(shown(given.get(path))) {
                Some((from, to)) => format!("{path}: {from} -> {to}"),
                None => path.clone(),
            })
            .peekable();
        Ok(undone.peek().is_some().then(|| {
            let message =
                format!("the files undo edits of the stored manifest: {}", undone.join("; "));
            Finding::warning(UNDOES_EDIT, message)
                .hint("to keep them, copy them from `kelson get all -o yaml`")
        }))
    }

    fn given_documents(&self) -> Option<Documents> {
        Documents::parse(Some(&self.sources).filter(|_| self.is_from_files)?).ok()
    }

    fn stored_documents(&self) -> Option<Documents> {
        parse(&self.state.manifest.as_ref()?.value)
    }
}

fn parse(text: &str) -> Option<Documents> {
    Documents::parse(&Sources::single("stored", text)).ok()
}

/// Every field that is no object, by its document and its path.
fn fields(documents: &Documents) -> BTreeMap<String, Value> {
    let mut pending = documents.0.iter().map(|it| (it.title() + " ", it.to_json())).collect_vec();
    let mut fields = BTreeMap::new();
    while let Some((path, value)) = pending.pop() {
        match value {
            Value::Object(entries) if !entries.is_empty() => {
                pending.extend(
                    entries.into_iter().map(|(key, value)| (format!("{path}{key}."), value)),
                );
            }
            value => _ = fields.insert(path.trim_end_matches('.').to_owned(), value),
        }
    }
    fields
}

/// Only amounts, versions and switches are shown, since any other value may be a secret.
fn shown(value: Option<&Value>) -> Option<String> {
    let is_amount = |text: &str| {
        text.len() < 10 && text.chars().all(|c| c.is_ascii_digit() || ".%".contains(c))
    };
    match value {
        None => Some("(unset)".to_owned()),
        Some(plain @ (Value::Number(_) | Value::Bool(_))) => Some(plain.to_string()),
        Some(other) => other.as_str().filter(|text| is_amount(text)).map(str::to_owned),
    }
}
