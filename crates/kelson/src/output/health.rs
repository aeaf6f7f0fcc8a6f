//! A cluster's health in kOps' tables, and a diagnosis in words.

use std::fmt;

use console::style;
use kelson_manifest::Cluster;
use kelson_model::Change;
use kelson_ops::{Diagnosis, Health};

use super::etcd::MemberTable;
use super::limit;
use super::{Table, harmless};

/// How many differences from the manifest a diagnosis lists.
const MOST_DRIFT: usize = 10;

pub(crate) struct ValidationTables<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) health: &'a Health,
    pub(crate) etcd: MemberTable<'a>,
}

impl fmt::Display for ValidationTables<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cluster, health, etcd } = self;
        let groups = cluster.groups.iter().map(|group| {
            let subnets: Vec<_> = group.subnets.iter().map(|name| name.as_str()).collect();
            let cells: [&dyn ToString; 6] = [
                &group.name,
                &group.role,
                &group.type_in_words(),
                &group.min_size,
                &limit(group.karpenter.as_ref().map_or(Some(*group.max_size), |it| it.max_nodes)),
                &subnets.join(","),
            ];
            cells.map(ToString::to_string)
        });
        writeln!(f, "Validating cluster {}\n", cluster.name)?;
        writeln!(
            f,
            "INSTANCE GROUPS\n{}\n",
            Table::new(["NAME", "ROLE", "MACHINETYPE", "MIN", "MAX", "SUBNETS"], groups)
        )?;
        let nodes = health
            .nodes
            .iter()
            .map(|node| [node.name.clone(), node.role.to_owned(), node.status.clone()]);
        writeln!(f, "NODE STATUS\n{}\n", Table::new(["NAME", "ROLE", "READY"], nodes))?;
        writeln!(f, "ETCD STATUS\n{etcd}")?;
        if health.is_ready() {
            return write!(f, "Your cluster {} is ready", cluster.name);
        }
        let failures = health
            .failures
            .iter()
            .map(|each| [each.kind.to_owned(), each.name.clone(), each.message.clone()]);
        write!(
            f,
            "VALIDATION ERRORS\n{}\n\nValidation Failed",
            Table::new(["KIND", "NAME", "MESSAGE"], failures)
        )
    }
}

/// Why a cluster is not ready: each machine, then whatever else is wrong, then the check's errors.
pub(crate) struct Explanation<'a>(pub(crate) &'a Diagnosis);

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Diagnosis { troubles, problems, findings, drift } = self.0;
        for trouble in troubles {
            writeln!(f, "{}", style(trouble).bold())?;
            if let Some(cause) = &trouble.cause {
                writeln!(f, "  {}: {}", trouble.source, harmless(cause))?;
            }
            for unmet in &trouble.unmet {
                writeln!(f, "  check: {}", harmless(unmet))?;
            }
        }
        for problem in problems {
            writeln!(f, "{}", harmless(&problem.message))?;
        }
        for finding in findings {
            writeln!(f, "error[{}]: {}", finding.code, harmless(&finding.message))?;
            finding.hint.iter().try_for_each(|hint| writeln!(f, "  hint: {}", harmless(hint)))?;
        }
        if !drift.is_empty() {
            writeln!(f, "The account differs from the manifest. `kelson apply` would:")?;
            for Change { action, key, .. } in drift.iter().take(MOST_DRIFT) {
                writeln!(f, "  {action} {}", harmless(&key.to_string()))?;
            }
            if drift.len() > MOST_DRIFT {
                writeln!(f, "  and {} more", drift.len() - MOST_DRIFT)?;
            }
        }
        Ok(())
    }
}
