//! The reader, through its public interface.
#![cfg(test)]

mod defaults;
mod editing;
mod errors;
mod files;
mod habits;
mod install_config;
mod karpenter;
mod late;
mod lifecycle;
mod reference;

use itertools::Itertools;
use kelson_manifest::{Cluster, Sources, read};

/// Each finding with its line, on a line of its own.
fn findings(text: impl AsRef<[u8]>) -> String {
    let sources = Sources::single("cluster.yaml", text);
    let line = |span| sources.locate(span).map_or(0, |location| location.line);
    read(&sources).findings.iter().map(|it| format!("{}: {it}", line(it.span))).join("\n")
}

/// All that a cluster says, without the places.
fn content(cluster: &Cluster) -> String {
    let text = format!("{cluster:?}");
    let mut parts = text.split("Span {");
    let first = parts.next().into_iter();
    first.chain(parts.filter_map(|part| Some(part.split_once('}')?.1))).collect()
}
