//! The rules that every reader of users' text shares: how a file is decoded, which characters are
//! reserved, how a duration and a boolean are written, what a misspelt name meant, and how layers
//! of values combine.

pub mod boolean;
pub mod duration;
pub mod encoding;
pub mod json;
pub mod late;
pub mod spelling;

/// The noncharacters that stand before and after a value that AWS has yet to choose.
pub const LATE_MARKS: [char; 2] = ['\u{FDD0}', '\u{FDD1}'];
