//! Collects findings and evaluated needs, and reports each cause once, however many needs it fails.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_manifest::{Code, Finding, Group, Severity, Span};

use crate::network::Network;
use crate::report::{Destination, Evaluation, Report, Verdict};
use crate::words::{list, several};

#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub(crate) verdict: Verdict,
    pub(crate) why: String,
    pub(crate) path: Vec<String>,
    pub(crate) to: Option<Destination>,
    /// Without this the outcome gives no finding, because another says what is missing or unseen.
    pub(crate) blame: Option<Blame>,
}

/// What stands in a need's way.
#[derive(Clone, Debug)]
pub(crate) struct Blame {
    pub(crate) code: Code,
    /// What the needs that fail for the same reason have in common.
    pub(crate) culprit: String,
    pub(crate) hint: String,
    /// A better place to point at than the subject's.
    pub(crate) span: Option<Span>,
}

impl Outcome {
    pub(crate) fn new(verdict: Verdict, why: impl Into<String>) -> Self {
        Self { verdict, why: why.into(), path: Vec::new(), to: None, blame: None }
    }

    pub(crate) fn holds(why: impl Into<String>) -> Self {
        Self::new(Verdict::Holds, why)
    }

    pub(crate) fn unknown(why: impl Into<String>) -> Self {
        Self::new(Verdict::Unknown, why)
    }

    pub(crate) fn fails(why: impl Into<String>) -> Self {
        Self::new(Verdict::Fails, why)
    }

    /// Unknown, because `what` was not seen.
    pub(crate) fn unseen(what: impl std::fmt::Display) -> Self {
        Self::unknown(format!("{what} was not seen"))
    }

    pub(crate) fn blame(
        self,
        code: Code,
        culprit: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self {
            blame: Some(Blame { code, culprit: culprit.into(), hint: hint.into(), span: None }),
            ..self
        }
    }

    pub(crate) fn at(mut self, span: Option<Span>) -> Self {
        self.blame.iter_mut().for_each(|blame| blame.span = span);
        self
    }

    pub(crate) fn toward(self, destination: Destination) -> Self {
        Self { to: Some(destination), ..self }
    }

    /// The first of the worst outcomes, preferring one that names a culprit.
    pub(crate) fn worst(outcomes: impl IntoIterator<Item = Self>) -> Option<Self> {
        let rank = |outcome: &Self| (outcome.verdict, outcome.blame.is_some(), outcome.path.len());
        outcomes.into_iter().min_by_key(|outcome| std::cmp::Reverse(rank(outcome)))
    }
}

/// The instance group, operator or client that has a need, and the step that has it.
#[derive(Clone, Copy)]
pub(crate) struct Requirer<'a> {
    /// `instance group`, or nothing for a subject that its name describes.
    pub(crate) noun: &'static str,
    pub(crate) name: &'a str,
    pub(crate) subnet: Option<&'a str>,
    pub(crate) step: &'static str,
    /// What the step does, to follow "cannot".
    pub(crate) purpose: &'static str,
    pub(crate) essential: bool,
    pub(crate) span: Span,
}

impl<'a> Requirer<'a> {
    /// The step before the first, in which Auto Scaling starts a machine of `group`.
    pub(crate) fn launch(group: &'a Group) -> Self {
        Self {
            noun: "instance group",
            name: &group.name,
            subnet: None,
            step: "launch",
            purpose: "launch machines",
            essential: true,
            span: group.name.span,
        }
    }
}

/// One cause, the first need that met it, and all the subjects that did.
struct Cause {
    subjects: Vec<String>,
    noun: &'static str,
    purpose: &'static str,
    predicate: String,
    hint: String,
    span: Span,
}

#[derive(Default)]
pub(crate) struct Outcomes {
    findings: Vec<Finding>,
    needs: Vec<Evaluation>,
    causes: BTreeMap<(Code, String, Severity), Cause>,
    /// Whether the rules that name what a manifest refers to in vain do not run.
    without_references: bool,
}

impl Outcomes {
    /// Every need that fails is then a finding by itself.
    pub(crate) fn without_references() -> Self {
        Self { without_references: true, ..Self::default() }
    }

    /// Has what `rule` finds be a warning at worst.
    pub(crate) fn tolerating(&mut self, rule: impl FnOnce(&mut Self)) {
        let before = self.findings.len();
        rule(self);
        for finding in &mut self.findings[before..] {
            finding.severity = finding.severity.max(Severity::Warning);
        }
    }

    pub(crate) fn add(
        &mut self,
        severity: Severity,
        code: Code,
        span: Span,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) {
        self.findings.push(Finding::new(severity, code, message).at(span).hint(hint));
    }

    pub(crate) fn error(
        &mut self,
        code: Code,
        span: Span,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) {
        self.add(Severity::Error, code, span, message, hint);
    }

    pub(crate) fn warn(
        &mut self,
        code: Code,
        span: Span,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) {
        self.add(Severity::Warning, code, span, message, hint);
    }

    pub(crate) fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings);
    }

    pub(crate) fn need(&mut self, subject: Requirer<'_>, need: String, mut outcome: Outcome) {
        if self.without_references && outcome.verdict == Verdict::Fails && outcome.blame.is_none() {
            let culprit = outcome.why.clone();
            outcome = outcome.blame(crate::codes::NOT_FOUND, culprit, "put it back");
        }
        let Requirer { noun, name, subnet, step, purpose, essential, span } = subject;
        let Outcome { verdict, why, path, to, blame } = outcome;
        if let Some(blame) = blame {
            let severity = error_if(essential && verdict == Verdict::Fails);
            let cause =
                self.causes.entry((blame.code, blame.culprit, severity)).or_insert_with(|| {
                    let can = if verdict == Verdict::Fails { "cannot" } else { "may be unable to" };
                    let predicate = format!("{can} {purpose} ({need}): {why}");
                    Cause {
                        subjects: Vec::new(),
                        noun,
                        purpose,
                        predicate,
                        hint: blame.hint,
                        span: blame.span.unwrap_or(span),
                    }
                });
            if cause.noun == noun && cause.purpose == purpose {
                cause.subjects.push(name.to_owned());
            }
        }
        let (subject, subnet) = (name.to_owned(), subnet.map(str::to_owned));
        self.needs.push(Evaluation { subject, subnet, step, need, verdict, why, path, to });
    }

    pub(crate) fn into_report(mut self, network: Network) -> Report {
        // Errors sort first, so a cause that is both an error and a warning stays an error.
        let causes = std::mem::take(&mut self.causes).into_iter();
        for ((code, _, severity), cause) in
            causes.dedup_by(|(a, _), (b, _)| (a.0, &a.1) == (b.0, &b.1))
        {
            let who = if cause.noun.is_empty() {
                list(&cause.subjects)
            } else {
                several(cause.noun, &cause.subjects)
            };
            self.add(severity, code, cause.span, format!("{who} {}", cause.predicate), cause.hint);
        }
        let findings =
            self.findings.into_iter().unique_by(|finding| (finding.code, finding.message.clone()));
        let findings = findings.sorted_by_key(|finding| (finding.severity, finding.span)).collect();
        Report { findings, needs: self.needs, network }
    }
}

pub(crate) fn error_if(fatal: bool) -> Severity {
    if fatal { Severity::Error } else { Severity::Warning }
}
