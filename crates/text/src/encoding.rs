//! Turns a user's file into text.

use crate::late;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} of {file} {cause}")]
pub struct Undecodable {
    file: String,
    line: usize,
    cause: String,
    pub hint: &'static str,
}

/// The text of `file`, with LF line ends. It is UTF-8, unless a byte-order mark says UTF-16.
pub fn decode(file: &str, bytes: &[u8]) -> Result<String, Undecodable> {
    const SAVE: &str = "save the file as UTF-8";
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let line_of = |c| text.split(c).next().unwrap_or_default().split('\n').count();
    let fail = |line, cause, hint| Undecodable { file: file.to_owned(), line, cause, hint };
    if text.contains('\0') {
        let cause = "has a zero byte: the file is binary, or UTF-16 without a byte-order mark";
        return Err(fail(line_of('\0'), cause.into(), SAVE));
    }
    if is_malformed {
        let cause = format!("is not {} text", encoding.name());
        return Err(fail(line_of(char::REPLACEMENT_CHARACTER), cause, SAVE));
    }
    late::refuse(&text)
        .map_err(|mark| fail(mark.line, format!("cannot be used: {mark}"), "remove it"))?;
    // Files that were joined with `cat` have a byte-order mark at the start of each.
    Ok(text.trim_start_matches('\u{FEFF}').replace("\n\u{FEFF}", "\n"))
}
