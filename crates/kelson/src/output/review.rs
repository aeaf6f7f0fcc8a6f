//! A review: its findings, and its plan if it has one.

use std::fmt::{Display, Write};

use anyhow::Result;
use kelson_model::Action;
use kelson_model::explain::{Cause, Effect, Explanation, ForeignRule, Setting, ShownChange};
use kelson_ops::review::{Cost, Review, ReviewVerdict};
use serde::Serialize;

use super::cost::difference;
use super::findings::Findings;
use super::outlook::{forecast, roll_command};
use super::plan::PlanText;
use super::{Format, Printer};

/// How a plan is printed.
#[derive(Clone, Copy, Default)]
pub(crate) struct PlanView {
    pub(crate) format: Format,
    /// Whether the text has every resource with all its fields.
    pub(crate) detail: bool,
    /// Whether the run goes on to make the changes, and so says at its end what is left to do.
    pub(crate) writes: bool,
    /// Whether the run goes on to replace the machines that are out of date.
    pub(crate) rolls: bool,
    /// What a suggested command has to end with.
    pub(crate) command_suffix: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a, More> {
    findings: Findings<'a>,
    settings: &'a [Setting],
    causes: &'a [Cause],
    summary: Vec<Tally>,
    changes: &'a [ShownChange],
    machines: &'a [Effect],
    rolled_addons: &'a [String],
    foreign_rules: &'a [ForeignRule],
    next: Option<&'a str>,
    cost: Option<&'a Cost>,
    #[serde(flatten)]
    more: Option<&'a More>,
}

#[derive(Serialize)]
struct Tally {
    action: Action,
    kind: &'static str,
    count: usize,
}

impl PlanView {
    pub(crate) fn show_review(self, printer: &Printer, review: &Review) -> Result<()> {
        let Review { verdict, explanation, foreign_rules, cost, .. } = review;
        self.show(
            printer,
            verdict,
            explanation.as_ref(),
            foreign_rules,
            cost.as_ref(),
            None::<&String>,
        )
    }

    pub(crate) fn show_verdict(self, printer: &Printer, verdict: &ReviewVerdict) -> Result<()> {
        self.show(printer, verdict, None, &[], None, None::<&String>)
    }

    /// A plan with `more` at the end of its text, and among its document's fields.
    pub(super) fn show_with(
        self,
        printer: &Printer,
        verdict: &ReviewVerdict,
        explanation: Option<&Explanation>,
        more: &(impl Display + Serialize),
    ) -> Result<()> {
        self.show(printer, verdict, explanation, &[], None, Some(more))
    }

    fn show(
        self,
        printer: &Printer,
        ReviewVerdict { sources, findings, passed }: &ReviewVerdict,
        explanation: Option<&Explanation>,
        foreign_rules: &[ForeignRule],
        cost: Option<&Cost>,
        more: Option<&(impl Display + Serialize)>,
    ) -> Result<()> {
        let (findings, nothing) = (Findings { sources, findings }, Explanation::default());
        let Explanation { cluster, settings, causes, changes, outlook, .. } =
            explanation.unwrap_or(&nothing);
        let next = (outlook.needs_roll() && !self.rolls)
            .then(|| roll_command(cluster, self.command_suffix));
        let document = Document {
            findings,
            settings,
            causes,
            summary: summary(changes),
            changes,
            machines: &outlook.effects,
            rolled_addons: &outlook.rolled_addons,
            foreign_rules,
            next: next.as_deref(),
            cost,
            more,
        };
        printer.data(self.format, &document, || match explanation {
            None if !passed => format!("{findings}{}. Nothing was changed.", findings.summary()),
            None => findings.to_string(),
            Some(explanation) => {
                let more = more.map(ToString::to_string).unwrap_or_default();
                format!("{findings}{}{more}", self.text(explanation, next.as_deref(), cost))
            }
        })
    }

    fn text(self, explanation: &Explanation, next: Option<&str>, cost: Option<&Cost>) -> String {
        let mut text = PlanText { explanation, detail: self.detail }.to_string();
        if !explanation.changes.is_empty() || self.rolls {
            for line in forecast(&explanation.outlook, self.rolls) {
                let _ = write!(text, "\n{line}");
            }
        }
        if let Some(command) = next.filter(|_| !self.writes) {
            let _ = write!(text, "\nOnce the plan is applied:\n\n    {command}");
        }
        if let Some(cost) = cost {
            let gap = if next.is_some() && !self.writes { "\n" } else { "" };
            let _ = write!(text, "\n{gap}The cost changes by {}.", difference(cost));
        }
        text
    }
}

fn summary(changes: &[ShownChange]) -> Vec<Tally> {
    let mut counts = Vec::<Tally>::new();
    for &ShownChange { action, kind, .. } in changes {
        match counts.iter_mut().find(|it| (it.action, it.kind) == (action, kind)) {
            Some(known) => known.count += 1,
            None => counts.push(Tally { action, kind, count: 1 }),
        }
    }
    counts
}
