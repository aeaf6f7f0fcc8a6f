//! Collects the findings of one reading.

use std::cell::RefCell;

use itertools::Itertools;

use crate::{Finding, Severity, Span, codes};

#[derive(Default)]
pub(super) struct FindingLog {
    findings: RefCell<Vec<Finding>>,
}

impl FindingLog {
    /// Nobody reads more findings of one severity than this.
    const MOST: usize = 300;

    /// Adds `finding` unless its message is known: each group reads the cluster's settings anew.
    pub(super) fn add(&self, finding: Finding) {
        let is_known = |known: &Finding| known.message == finding.message;
        if self.has_room(finding.severity) && !self.findings.borrow().iter().any(is_known) {
            self.findings.borrow_mut().push(finding);
        }
    }

    pub(super) fn has_room(&self, severity: Severity) -> bool {
        self.findings.borrow().iter().filter(|it| it.severity == severity).count() < Self::MOST
    }

    /// Warns that a field has no effect: once, however many lists and groups have it.
    pub(super) fn ignored(&self, path: &str, why: &str, span: Span) {
        let unindexed = path.split(['[', ']']).step_by(2).join("[]");
        let message = format!("`{unindexed}` is ignored: {why}");
        self.add(Finding::warning(codes::IGNORED, message).at(span).hint("you can remove it"));
    }

    pub(super) fn has_error(&self) -> bool {
        self.findings.borrow().iter().any(Finding::is_error)
    }

    pub(super) fn take(&self) -> Vec<Finding> {
        self.findings.take()
    }
}
