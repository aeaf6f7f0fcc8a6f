//! What would keep an add-on from working, as far as the manifest alone shows it.

use std::collections::BTreeMap;

use kelson_manifest::{Addons, Cluster, Finding, Spanned, UserAddon};
use kelson_protocol::Role;

use crate::declaration::Workload;
use crate::identity::{addons_have_roles, declarations, subject};
use crate::{catalogue, codes, own, service_account_roles};

pub fn findings(cluster: &Cluster) -> Vec<Finding> {
    catalogue::of(cluster)
        .flat_map(|(entry, options)| (entry.findings)(cluster, options))
        .chain(shared_rights(cluster))
        .chain(cluster.addons.charts.iter().filter_map(|written| chart(cluster, written)))
        .chain(misnamed(cluster))
        .chain(roles(cluster))
        .collect()
}

fn shared_rights(cluster: &Cluster) -> Option<Finding> {
    let mut everywhere = false;
    let mut names = Vec::new();
    for (name, declaration) in declarations(cluster, Some("")) {
        if let Some(client) = declaration.client {
            everywhere |= matches!(client.workload, Workload::OnAllNodes(_));
            names.push(name);
        }
    }
    if addons_have_roles(cluster) || names.is_empty() {
        return None;
    }
    let workers = everywhere && cluster.groups_of(Role::Node).next().is_some();
    let message = format!(
        "the AWS rights of {} fall to the control plane's role{}, and any process on the host's \
         network there can use them",
        names.join(", "),
        if workers { " and, for the CNI, to the workers'" } else { "" },
    );
    let hint =
        "set serviceAccountIssuerDiscovery with enableAWSOIDCProvider to give each its own role";
    Some(Finding::note(codes::ADDON_RIGHTS_SHARED, message).at(cluster.name.span).hint(hint))
}

fn chart(cluster: &Cluster, written: &Spanned<UserAddon>) -> Option<Finding> {
    let name = written.name.as_str();
    let wrong = |problem: &str, hint: &str| {
        let message = format!("kelson/addon.{name} {problem}");
        Some(Finding::error(codes::ADDON_SETTING, message).at(written.span).hint(hint))
    };
    let declared = declarations(cluster, None).find(|(declared, _)| *declared == name);
    let ours = catalogue::contains(name);
    let url = written.chart.as_deref().is_some_and(|chart| chart.contains("://"));
    let archive = url && written.chart.as_deref().is_some_and(|chart| !chart.starts_with("oci://"));
    match declared {
        _ if [own::OBJECTS, own::CREDENTIALS].contains(&name) => {
            wrong("has a name that kelson uses", "rename it")
        }
        None if ours && !cluster.addons.disabled.contains(name) => {
            let message =
                format!("kelson/addon.{name} has no effect: that add-on of kelson's is off");
            let hint = "enable the add-on, or give a chart of your own another name";
            Some(Finding::warning(codes::ADDON_NAME, message).at(written.span).hint(hint))
        }
        Some((_, declared)) if declared.release.is_none() => wrong(
            "changes an add-on that is not a chart",
            "list it in kelson/disable-addons, and install your own under another name",
        ),
        _ if ours && written.namespace.is_some() => {
            wrong("cannot move one of kelson's add-ons", "remove its namespace")
        }
        _ if !ours && !own::has_source(written) => {
            wrong("names no chart", "give repository, chart and version, or the chart's files")
        }
        _ if written.chart.is_some() && !written.files.is_empty() => {
            wrong("has both a chart and files", "remove one of them")
        }
        _ if !written.files.is_empty() && !written.files.contains_key("Chart.yaml") => {
            wrong("has no Chart.yaml among its files", "add one with apiVersion, name and version")
        }
        _ if written.chart.is_some() && url == written.repository.is_some() => wrong(
            "does not say where its chart is",
            "give a repository and the chart's name, or only the chart's URL",
        ),
        _ if written.chart.is_some() && !archive && written.version.is_none() => {
            wrong("has no version", "pin one, so that a plan shows every change")
        }
        _ => None,
    }
}

fn misnamed(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    let Addons { disabled, unmanaged, .. } = &cluster.addons;
    let named = disabled.iter().map(|name| ("disable", name));
    let unknown =
        named.chain(unmanaged.iter().map(|name| ("unmanaged", name))).filter(|(_, name)| {
            let own = cluster.addons.charts.iter().any(|written| written.name == **name);
            !own && !catalogue::contains(name)
                && ![own::OBJECTS, own::CREDENTIALS].contains(&name.as_str())
        });
    unknown.map(|(annotation, name)| {
        let ours: Vec<_> = catalogue::of(cluster).map(|(entry, _)| entry.name).collect();
        Finding::warning(
            codes::ADDON_NAME,
            format!("kelson/{annotation}-addons names {name}, which is no add-on"),
        )
        .at(cluster.name.span)
        .hint(format!("this cluster has {}", ours.join(", ")))
    })
}

fn roles(cluster: &Cluster) -> Vec<Finding> {
    let service_account_roles = service_account_roles(cluster, Some(""));
    let mut findings = Vec::new();
    let mut seen = BTreeMap::new();
    for identity in &service_account_roles {
        if let Some(first) = seen.insert(identity.key(), &identity.origin) {
            let message = format!("{first} and {} would share one role's name", identity.origin);
            let finding = Finding::error(codes::ROLE_CLASH, message);
            findings
                .push(finding.at(identity.span.unwrap_or_default()).hint("rename or merge them"));
        }
    }
    for (account, arn) in &cluster.iam.existing_roles {
        let wanted = account.split_once('/').map(|(namespace, name)| subject(namespace, name));
        let holders: Vec<_> = service_account_roles
            .iter()
            .filter(|identity| wanted.as_ref().is_some_and(|it| identity.subjects.contains(it)))
            .collect();
        if holders.iter().any(|identity| identity.existing_role.as_ref() == Some(&arn.value)) {
            continue;
        }
        let (why, hint) = match holders.first() {
            Some(request) => (
                format!("{} decides that account's role", request.origin),
                "name the role in the request's `stsIAMRoleARN`",
            ),
            None => (
                "kelson gives that account none".to_owned(),
                "`kelson get permissions` lists the service accounts that have a role",
            ),
        };
        let message = format!("the role for {account} is not used: {why}");
        findings.push(Finding::warning(codes::ADDON_NAME, message).at(arn.span).hint(hint));
    }
    findings
}
