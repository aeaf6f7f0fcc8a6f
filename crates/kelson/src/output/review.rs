//! A review: its findings, and its plan if it has one.

use anyhow::Result;
use kelson_model::Change;
use kelson_ops::review::{Review, ReviewVerdict};
use serde::Serialize;

use super::changes::Changes;
use super::findings::Findings;
use super::{Format, Printer};

/// A run that goes on to make a new cluster lists each resource as it is made, so it does without
/// the `details`.
pub(crate) fn show_review(
    printer: &Printer,
    review: &Review,
    format: Format,
    details: bool,
) -> Result<()> {
    let plan = review.approved_plan().map(|plan| &*plan.changes);
    show_verdict(printer, &review.verdict, plan, format, details)
}

pub(crate) fn show_verdict(
    printer: &Printer,
    ReviewVerdict { sources, findings, passed }: &ReviewVerdict,
    plan: Option<&[Change]>,
    format: Format,
    details: bool,
) -> Result<()> {
    #[derive(Serialize)]
    struct Document<'a> {
        findings: Findings<'a>,
        changes: Changes<'a>,
    }
    let (findings, changes) = (Findings { sources, findings }, Changes(plan.unwrap_or_default()));
    printer.data(format, &Document { findings, changes }, || match plan {
        None if !passed => format!("{findings}{}. Nothing was changed.", findings.summary()),
        None => findings.to_string().trim_end().to_owned(),
        Some([]) => format!("{findings}No changes need to be applied"),
        Some(all)
            if details
                || all.iter().any(|change| change.found.is_some() || change.wanted.is_none()) =>
        {
            format!("{findings}{changes}\nPlan: {}.", changes.summary())
        }
        Some(_) => format!("{findings}Plan: {}.", changes.summary()),
    })
}
