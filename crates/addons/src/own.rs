//! The add-ons that the user brings: charts, plain objects, and the Secrets of CredentialsRequests.

use kelson_manifest::{Cluster, CredentialsRequest, RequestedRole, UserAddon};
use kelson_protocol::addon::{Chart, Release};
use serde_json::{Value, json};

use crate::declaration::{Declaration, SYSTEM, object};
use crate::values::merged;
use crate::{Addon, LateValues, catalogue, identity};

pub(crate) const OBJECTS: &str = "objects";

pub(crate) const CREDENTIALS: &str = "credentials-requests";

pub(crate) fn addons(cluster: &Cluster) -> Vec<Addon<'_>> {
    let mut addons = Vec::new();
    let (requests, objects) = (&cluster.iam.credentials_requests, &cluster.addons.objects);
    if !requests.is_empty() {
        let secrets =
            |late: &LateValues| Declaration::objects(requests.iter().map(|r| secret(r, late)));
        addons.push(Addon::new(CREDENTIALS, cluster, secrets));
    }
    for chart in cluster.addons.charts.iter().filter(|chart| !catalogue::contains(&chart.name)) {
        addons.push(Addon::new(&chart.name, cluster, |_| release(chart)));
    }
    if !objects.is_empty() {
        addons.push(Addon::new(OBJECTS, cluster, |_| {
            Declaration::verbatim("default", objects.iter().map(|o| o.value.clone()).collect())
        }));
    }
    addons.retain(|addon| !cluster.addons.disabled.contains(addon.name));
    addons
}

/// Whether the document of the add-on `name` has values under keys of the user's own choice.
pub fn has_own_values(cluster: &Cluster, name: &str) -> bool {
    name == OBJECTS || cluster.addons.charts.iter().any(|written| written.name == name)
}

/// Whether the manifest has a chart of its own in place of that of kelson's add-on `name`.
pub fn has_own_chart(cluster: &Cluster, name: &str) -> bool {
    changes(cluster, name).is_some_and(has_source)
}

/// What the manifest changes about kelson's add-on `name`.
pub(crate) fn changes<'a>(cluster: &'a Cluster, name: &str) -> Option<&'a UserAddon> {
    let written = cluster.addons.charts.iter().find(|written| written.name == name)?;
    catalogue::contains(name).then_some(&written.value)
}

/// Lays the user's values, and source or version, over those of one of kelson's charts.
pub(crate) fn change(release: &mut Release, written: &UserAddon) {
    release.values = merged(release.values.take(), written.values.clone().into());
    match &mut release.chart {
        chart if has_source(written) => *chart = source(written),
        Chart::Published { version, .. } => {
            *version = written.version.clone().or(version.take());
            written.repository.iter().for_each(|repository| release.chart.move_to(repository));
        }
        Chart::Files(_) => {}
    }
}

pub(crate) fn has_source(written: &UserAddon) -> bool {
    written.chart.is_some() || !written.files.is_empty()
}

fn source(written: &UserAddon) -> Chart {
    let Some(chart) = written.chart.clone() else { return Chart::Files(written.files.clone()) };
    Chart::published(written.repository.as_deref(), &chart, written.version.as_deref())
}

fn release(written: &UserAddon) -> Declaration {
    let values = written.values.clone().into();
    let release = Release { chart: source(written), values, patches: Vec::new() };
    let namespace = written.namespace.as_deref().unwrap_or(SYSTEM);
    Declaration { release: Some(release), ..Declaration::verbatim(namespace, Vec::new()) }
}

/// The Secret in the form that OpenShift's tools write. It names a role and holds no key.
fn secret(request: &CredentialsRequest, late: &LateValues) -> Value {
    let role = match &request.role {
        RequestedRole::Existing(arn) => Some(&arn.value),
        RequestedRole::Owned(_) => {
            late.role_arns.get(&identity::key(&request.secret_name, &request.namespace))
        }
    };
    let profile = role.map(|role| {
        format!(
            "[default]\nsts_regional_endpoints = regional\nrole_arn = {role}\n\
             web_identity_token_file = {}\n",
            request.token_path
        )
    });
    let rest = json!({
        "metadata": {"namespace": *request.namespace},
        "type": "Opaque",
        "stringData": {"credentials": profile},
    });
    object("v1", "Secret", &request.secret_name, rest)
}
