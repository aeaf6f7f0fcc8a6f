//! Splits the sources into documents, each with the comments around it.

use std::ops::Range;

use crate::yaml::{self, Budget, Node, Yaml, pieces};
use crate::{Document, Documents, Finding, Sources, Span, codes};

/// A file with more broken documents than this is not a manifest.
const MOST_ERRORS: usize = 100;

/// The documents that can be read, and an error for each that cannot.
pub(super) fn documents(sources: &Sources) -> (Documents, Vec<Finding>) {
    let (mut documents, mut findings) = (Documents::default(), Vec::new());
    let mut budget = Budget::default();
    for (index, source) in sources.files().iter().enumerate() {
        findings.extend(source.fault().map(|fault| fault.at(Span::new(index, 0..0))));
        let mut comments = String::new();
        for bytes in pieces(&source.text) {
            let text = &source.text[bytes.clone()];
            if text.lines().all(|line| is_blank_or_comment(line) || line.starts_with('%')) {
                comments.extend(comment_lines(text));
                continue;
            }
            let place =
                |at: Range<usize>| Span::new(index, bytes.start + at.start..bytes.start + at.end);
            let kept = std::mem::take(&mut comments) + text;
            let added = yaml::parse(text, &place, &mut budget)
                .and_then(|root| add(&mut documents, root, Some(kept)));
            let Err(finding) = added else { continue };
            let gives_up = finding.code == codes::TOO_LARGE || findings.len() >= MOST_ERRORS;
            findings.push(finding);
            if gives_up {
                return (documents, findings);
            }
        }
        if let Some(last) = documents.0.last_mut() {
            last.append(&comments);
        }
    }
    (documents, findings)
}

fn add(documents: &mut Documents, root: Node, text: Option<String>) -> Result<(), Finding> {
    let is_list = root.text_at(&["kind"]).is_some_and(|kind| kind.ends_with("List"));
    let items = root.get("items").filter(|_| is_list).unwrap_or(&root);
    match &items.value {
        Yaml::Null => {}
        Yaml::List(items) => {
            items.iter().try_for_each(|item| add(documents, item.clone(), None))?;
        }
        _ => {
            let text = text.unwrap_or_else(|| root.to_string());
            documents.0.push(Document::new(root, text)?);
        }
    }
    Ok(())
}

fn is_blank_or_comment(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}

fn comment_lines(text: &str) -> impl Iterator<Item = String> {
    let lines = text.lines().map(str::trim_start);
    lines.filter(|line| line.starts_with('#')).map(|line| format!("{line}\n"))
}
