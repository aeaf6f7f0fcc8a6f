//! Reads the etcd clusters, and matches their members with the control plane's groups.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use kelson_protocol::Role;
use kelson_protocol::etcd::BackupPolicy;

use super::cursor::Cursor;
use super::machine::{VolumeFields, volume};
use super::{components, units};
use crate::{Document, Documents, EtcdCluster, EtcdMember, Group, Kind, codes};

pub(super) fn read(spec: Cursor<'_>, groups: &[Group], documents: &Documents) -> Vec<EtcdCluster> {
    let hint = "declare `main`, with a member on each control-plane group";
    let list = spec.require("etcdClusters", hint);
    list.require_unique("name");
    let clusters = list.items().map(|item| cluster(item, groups, documents));
    let clusters = clusters.sorted_by_key(|cluster| *cluster.name != "main").collect_vec();
    if clusters.first().is_some_and(|first| !matches!(first.name.as_str(), "main" | "")) {
        list.error(codes::MISSING, "has no cluster called `main`", hint);
    }
    clusters
}

fn cluster(item: Cursor<'_>, groups: &[Group], documents: &Documents) -> EtcdCluster {
    let name = item.require("name", "write main or events").text().unwrap_or_default();
    let list = item.require("etcdMembers", "list a member for each control-plane group");
    list.require_unique("name");
    list.require_unique("instanceGroup");
    let members = list.items().map(|item| member(item, groups, documents)).collect_vec();
    for group in groups.iter().filter(|group| group.role == Role::ControlPlane) {
        if !members.is_empty() && members.iter().all(|member| member.group != group.name) {
            let predicate =
                format_args!("has no member on the control-plane group `{}`", group.name);
            let hint = format!("add one with `instanceGroup: {}`, or remove the group", group.name);
            list.error(codes::INCOMPLETE, predicate, hint);
        }
    }
    EtcdCluster { name, members, env: environment(item), backups: backups(item) }
}

fn backups(item: Cursor<'_>) -> BackupPolicy {
    // The field tables have already warned of all that it can hold.
    item.at("backups");
    let default = BackupPolicy::default();
    let interval = item.at("manager.backupInterval").parse("from 10s to 24h", |text| {
        units::duration(text, Duration::from_secs(10)..=Duration::from_hours(24))
    });
    let days = item.at("manager.backupRetentionDays").integer();
    BackupPolicy {
        interval: interval.map_or(default.interval, |it| it.value),
        retention_days: days.map_or(default.retention_days, |it| it.value),
    }
}

fn member(item: Cursor<'_>, groups: &[Group], documents: &Documents) -> EtcdMember {
    let field = item.require("instanceGroup", "name the control-plane group that it lives on");
    if let Some(name) = field.str() {
        let role = groups.iter().find(|group| *group.name == name).map(|group| group.role);
        if documents.of(Kind::InstanceGroup).map(Document::name).all(|known| known != name) {
            let candidates = groups.iter().filter(|group| group.role == Role::ControlPlane);
            field.dangling(
                codes::INCOMPLETE,
                "instance group",
                candidates.map(|group| group.name.as_str()),
            );
        } else if let Some(role) = role.filter(|role| *role != Role::ControlPlane) {
            let predicate = format_args!("names `{name}`, whose role is {role}");
            field.error(codes::INVALID, predicate, "etcd runs only on control-plane groups");
        }
    }
    let fields = VolumeFields {
        size: "volumeSize",
        kind: "volumeType",
        iops: "volumeIops",
        throughput: "volumeThroughput",
        encrypted: "encryptedVolume",
        key: "kmsKeyId",
        default_size: 20,
    };
    EtcdMember {
        name: item.require("name", "name it, such as `a`").name().unwrap_or_default(),
        group: field.text().unwrap_or_default(),
        volume: volume(item, &fields),
        has_default_encryption: [fields.encrypted, fields.key]
            .iter()
            .all(|it| item.at(it).json().is_none()),
    }
}

fn environment(item: Cursor<'_>) -> BTreeMap<String, String> {
    let mut env = BTreeMap::new();
    for (variable, name, value) in components::variables(item.at("manager.env")) {
        if name.starts_with("ETCD_") && !name.starts_with("ETCD_MANAGER_") {
            env.insert(name, value);
        } else {
            variable.ignore(&format!("{name} is for etcd-manager, which kelson does not run"));
        }
    }
    let timings = [
        ("heartbeatInterval", "ETCD_HEARTBEAT_INTERVAL"),
        ("leaderElectionTimeout", "ETCD_ELECTION_TIMEOUT"),
    ];
    for (field, name) in timings {
        if let Some(seconds) = item.at(field).str().and_then(units::seconds) {
            env.insert(name.to_owned(), (seconds * 1000.0).round().to_string());
        }
    }
    let metrics = item.at("manager.listenMetricsURLs").items().filter_map(Cursor::url).join(",");
    env.extend((!metrics.is_empty()).then(|| ("ETCD_LISTEN_METRICS_URLS".to_owned(), metrics)));
    env
}
