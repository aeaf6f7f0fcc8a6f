//! A manifest's documents, as they were written or as JSON.

use anyhow::Result;
use kelson_manifest::Document;
use serde_json::Value;

use super::{Format, Printer};

/// With `is_one`, JSON is not a list.
pub(crate) fn print_documents(
    printer: &Printer,
    documents: &[&Document],
    format: Format,
    is_one: bool,
) -> Result<()> {
    if format != Format::Json {
        let texts: Vec<_> = documents.iter().map(ToString::to_string).collect();
        printer.out(texts.join("---\n").trim_end_matches('\n'));
        return Ok(());
    }
    let json = match documents {
        [only] if is_one => only.to_json(),
        all => all.iter().map(|document| document.to_json()).collect::<Value>(),
    };
    printer.data(format, &json, || "")
}

/// A document's `kind` and name.
pub(crate) fn kind_and_name(document: &Document) -> (String, String) {
    let title = document.title();
    let (kind, name) = title.split_once(' ').unwrap_or((&title, ""));
    (kind.to_owned(), name.to_owned())
}
