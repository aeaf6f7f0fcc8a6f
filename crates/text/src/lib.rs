//! The rules that every reader of users' text shares: which characters are reserved, what a
//! misspelt name was meant to be, and how layers of values combine.

pub mod json;
pub mod spelling;

/// The noncharacters that stand before and after a value that AWS has yet to choose.
pub const LATE_MARKS: [char; 2] = ['\u{FDD0}', '\u{FDD1}'];
