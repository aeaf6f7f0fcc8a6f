use kelson_manifest::{Finding, Severity, Sources};

use crate::InvalidManifest;

/// Which findings the operator puts up with.
#[derive(Clone, Debug)]
pub struct Tolerance {
    /// The codes to leave out. An error in the manifest stays whatever its code.
    pub ignore: Vec<&'static str>,
    /// The least severity that fails.
    pub fail_on: Severity,
}

/// The findings of the manifest and of the check as one list, the gravest first, and whether the
/// cluster passes with them.
pub struct ReviewVerdict {
    pub sources: Sources,
    pub findings: Vec<Finding>,
    pub passed: bool,
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { ignore: Vec::new(), fail_on: Severity::Error }
    }
}

impl ReviewVerdict {
    /// Adds findings that no `--ignore` leaves out.
    pub(crate) fn add(&mut self, tolerance: &Tolerance, more: impl IntoIterator<Item = Finding>) {
        self.findings.extend(more);
        self.findings.sort_by_key(|finding| finding.severity);
        self.passed = self.findings.iter().all(|finding| finding.severity > tolerance.fail_on);
    }
}

impl Tolerance {
    pub fn judge_invalid(&self, manifest: InvalidManifest) -> ReviewVerdict {
        self.judge(manifest.sources, &manifest.findings, &[])
    }

    pub(crate) fn judge(
        &self,
        sources: Sources,
        of_manifest: &[Finding],
        of_check: &[Finding],
    ) -> ReviewVerdict {
        let wanted = |finding: &&Finding| !self.ignore.contains(&finding.code.name);
        let of_manifest =
            of_manifest.iter().filter(|finding| finding.is_error() || wanted(finding));
        let mut verdict = ReviewVerdict { sources, findings: Vec::new(), passed: true };
        verdict.add(self, of_manifest.chain(of_check.iter().filter(wanted)).cloned());
        verdict
    }
}
