//! An adoption's plan: that of an apply, with what stays and what the components will notice.

use std::fmt;

use anyhow::Result;
use kelson_model::Key;
use kelson_ops::change::{AdoptionPlan, FlagChange};
use kelson_ops::inspect::AdoptionStatus;
use serde::Serialize;

use super::review::PlanView;
use super::{Printer, Table, counted, listed};

const NAMES_WIDTH: usize = 60;

#[derive(Serialize)]
struct Supplement<'a> {
    kept: Vec<Kept<'a>>,
    flags: &'a [FlagChange],
    adoption: Option<AdoptionStatus>,
    #[serde(skip)]
    detail: bool,
}

#[derive(Serialize)]
struct Kept<'a> {
    kind: &'static str,
    name: &'a str,
}

pub(crate) fn show(view: PlanView, printer: &Printer, plan: &AdoptionPlan) -> Result<()> {
    let kept = plan.kept.iter().map(|Key { kind, name }| Kept { kind: kind.traits().name, name });
    let more = Supplement {
        kept: kept.collect(),
        flags: &plan.flags,
        adoption: plan.status,
        detail: view.detail,
    };
    view.show_with(printer, &plan.verdict, plan.explanation.as_ref(), &more)
}

impl fmt::Display for Supplement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.kept.is_empty() {
            let width = if self.detail { usize::MAX } else { NAMES_WIDTH };
            let rows = self.kept.chunk_by(|a, b| a.kind == b.kind).map(|all| {
                let names: Vec<_> = all.iter().map(|it| it.name.to_owned()).collect();
                [all[0].kind.to_owned(), listed(&names, width)]
            });
            let (count, table) =
                (counted(self.kept.len(), "resource"), Table::new(["KIND", "NAMES"], rows));
            write!(f, "\n\nKept, and tagged as kelson's at the commit: {count}.\n{table}")?;
        }
        for changes in self.flags.chunk_by(|a, b| a.component == b.component) {
            write!(f, "\n\n~ {} will differ from kOps'", changes[0].component)?;
            for FlagChange { flag, from, to, .. } in changes {
                let [from, to] = [from, to].map(|value| value.as_deref().unwrap_or("(unset)"));
                write!(f, "\n    {flag}: {from} -> {to}")?;
            }
        }
        self.adoption.map_or(Ok(()), |status| write!(f, "\n\nAdoption: {status}."))
    }
}
