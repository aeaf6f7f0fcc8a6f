//! The fuzz targets. No input may cause a panic, and each target says what else must hold.
#![cfg(test)]

mod join;
mod manifests;
mod policies;

use kelson_fuzz::FuzzTarget;

fn target<'a>(seeds: &'a [&'a str], cases: u32) -> FuzzTarget<'a> {
    FuzzTarget { seeds, cases, folder: env!("CARGO_TARGET_TMPDIR") }
}
