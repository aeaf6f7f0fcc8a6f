//! Turns documents into a [`Cluster`].
//!
//! Each document is first [conformed](conform) to the field tables. The other modules then walk it
//! with a [cursor], fill in defaults and resolve names. They never stop at an error: they report
//! it and go on with a stand-in, so that one run gives every finding. [`read`] hands the cluster
//! out only if there was no error.

mod addons;
mod annotations;
mod api;
mod cluster;
mod components;
mod conform;
mod containerd_keys;
mod cursor;
mod disruption;
mod etcd;
mod forms;
mod group;
mod host;
mod iam;
mod ignition;
mod inherited;
mod install;
mod karpenter;
mod log;
mod machine;
mod network;
mod rolling;
mod scaling;
mod split;
mod trees;
mod units;
mod versions;

use itertools::Itertools;

use self::cursor::Tree;
pub use self::install::account_query;
use self::log::FindingLog;
pub use self::network::region_of;
use self::trees::Trees;
use crate::limits::MAX_GROUPS;
use crate::{Cluster, Documents, Finding, Kind, Sources, Span, codes};

#[derive(Clone, Debug)]
pub struct Reading {
    /// The cluster. [`read`] gives none if a finding is an error.
    pub cluster: Option<Cluster>,
    /// The findings, in the order of the text.
    pub findings: Vec<Finding>,
}

pub fn read(sources: &Sources) -> Reading {
    let Reading { cluster, findings } = read_despite_errors(sources);
    Reading { cluster: cluster.filter(|_| !findings.iter().any(Finding::is_error)), findings }
}

/// Gives the cluster with a stand-in for each value that is refused or wrong, so its names need not
/// resolve. That is for looking at a cluster which another tool has built, and never for building.
pub fn read_despite_errors(sources: &Sources) -> Reading {
    let (mut documents, mut earlier) = split::documents(sources);
    earlier.extend(install::translate(&mut documents, &sources.supplement));
    if documents.of(Kind::InstallConfig).next().is_some() {
        earlier.sort_by_key(|finding| finding.span);
        return Reading { cluster: None, findings: earlier };
    }
    if let Some(excess) = documents.of(Kind::InstanceGroup).nth(MAX_GROUPS) {
        let message = format!("the manifest has more than {MAX_GROUPS} instance groups");
        let finding =
            Finding::error(codes::TOO_LARGE, message).hint("split it into several clusters");
        return Reading { cluster: None, findings: vec![finding.at(excess.span())] };
    }
    let is_whole = !earlier.iter().any(Finding::is_error);
    let report = FindingLog::default();
    let cluster = Trees::new(&documents, &report).map(|trees| {
        let cluster = cluster::read(&trees, &sources.supplement);
        // After an error, fields go unvisited for no fault of their own.
        if !report.has_error() {
            trees.all().for_each(Tree::report_unvisited);
        }
        cluster
    });
    if cluster.is_none() && is_whole {
        let hint = "give its file too, or write one with `kelson create cluster --dry-run -o yaml`";
        let finding = Finding::error(codes::MISSING, "the manifest has no Cluster document");
        report.add(finding.at(Span::new(0, 0..0)).hint(hint));
    }
    // What seems undeclared may be in a document that could not be read.
    let certain = report
        .take()
        .into_iter()
        .filter(|it| is_whole || ![codes::DANGLING, codes::INCOMPLETE].contains(&it.code));
    let findings = earlier.into_iter().chain(certain).sorted_by_key(|finding| finding.span);
    Reading { cluster, findings: findings.collect() }
}

impl Documents {
    /// Splits `sources`, without looking at any `spec`. Empty documents are left out, and the
    /// items of a list become documents. An install-config becomes those that it stands for.
    pub fn parse(sources: &Sources) -> Result<Self, Vec<Finding>> {
        let (mut documents, mut findings) = split::documents(sources);
        findings.extend(
            install::translate(&mut documents, &sources.supplement)
                .into_iter()
                .filter(Finding::is_error),
        );
        if findings.is_empty() { Ok(documents) } else { Err(findings) }
    }
}
