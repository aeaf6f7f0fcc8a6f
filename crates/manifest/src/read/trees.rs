//! Picks out the documents that belong to the cluster, and conforms each to its field table.

use std::collections::HashSet;

use super::cursor::Tree;
use super::log::FindingLog;
use super::{annotations, iam};
use crate::document::CLUSTER_LABEL;
use crate::yaml::excerpt;
use crate::{Document, Documents, Finding, Kind, codes};

pub(super) struct Trees<'a> {
    pub documents: &'a Documents,
    pub cluster: Tree<'a>,
    pub groups: Vec<Tree<'a>>,
    pub ssh_credential: Option<Tree<'a>>,
    pub requests: Vec<Tree<'a>>,
}

impl<'a> Trees<'a> {
    pub(super) fn new(documents: &'a Documents, report: &'a FindingLog) -> Option<Self> {
        let cluster = documents.of(Kind::Cluster).next()?;
        let mut seen = HashSet::new();
        let mut wanted = Vec::new();
        for document in &documents.0 {
            annotations::warn_of_misplaced(document, report);
            match stray(document, cluster, seen.insert(document.identity())) {
                Some(finding) => report.add(finding),
                None if iam::is_unwanted_request(document, report) => {}
                None => wanted.push(document),
            }
        }
        let trees = |kind: Kind| {
            wanted.iter().filter(move |document| document.kind() == kind).map(move |document| {
                let owner = match kind {
                    Kind::Cluster => String::new(),
                    _ => format!(" of {}", document.title()),
                };
                Tree::new(&document.root, document.span(), kind.shape(), owner, report)
            })
        };
        Some(Self {
            documents,
            cluster: trees(Kind::Cluster).next()?,
            groups: trees(Kind::InstanceGroup).collect(),
            ssh_credential: trees(Kind::SshCredential).next(),
            requests: trees(Kind::CredentialsRequest).collect(),
        })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Tree<'a>> {
        itertools::chain!([&self.cluster], &self.groups, &self.ssh_credential, &self.requests)
    }
}

/// Why `document` cannot be part of `cluster`, if it cannot.
fn stray(document: &Document, cluster: &Document, is_first: bool) -> Option<Finding> {
    let title = document.title();
    let finding = match (document.cluster(), cluster.cluster()) {
        _ if !is_first && document.kind() == Kind::Cluster => {
            Finding::error(codes::DUPLICATE, format!("{title} is a second Cluster document"))
                .hint("give one cluster at a time, and each file once")
        }
        (Some(named), Some(ours)) if named != ours => {
            let (named, ours) = (excerpt(named), excerpt(ours));
            let message =
                format!("{title} is labelled for the cluster {named}, but this is {ours}");
            Finding::error(codes::INVALID, message).hint(format!("correct `{CLUSTER_LABEL}`"))
        }
        _ if !is_first => Finding::error(codes::DUPLICATE, format!("{title} is declared twice"))
            .hint("keep one of the two"),
        _ => return None,
    };
    Some(finding.at(document.span()))
}
