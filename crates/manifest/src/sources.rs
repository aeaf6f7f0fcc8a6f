//! The named texts that make up a manifest, decoded from however they were saved.

use kelson_text::encoding;

use crate::conceal::conceal;
use crate::{Finding, MAX_BYTES, Span, Supplement, codes};

#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: Vec<Source>,
    /// What an install-config among them cannot say.
    pub supplement: Supplement,
}

/// One file, as UTF-8 with LF line ends and no byte-order mark.
#[derive(Clone, Debug)]
pub struct Source {
    /// A path, a URL or `stdin`, for findings.
    pub name: String,
    /// Empty if the bytes could not be decoded.
    pub text: String,
    /// The text as it was, if an install-config's credentials were taken out of it.
    unconcealed: Option<RedactedText>,
    fault: Option<Finding>,
}

#[derive(Clone, derive_more::Debug)]
#[debug("..")]
struct RedactedText(String);

impl Source {
    pub fn new(name: String, bytes: &[u8]) -> Self {
        Self::within(MAX_BYTES, name, bytes)
    }

    fn within(room: usize, name: String, bytes: &[u8]) -> Self {
        let decoded = if bytes.len() > room {
            let message = format!("{name} takes the manifest past 10 MB");
            Err(Finding::error(codes::TOO_LARGE, message)
                .hint("make sure that it is the right file"))
        } else {
            encoding::decode(&name, bytes).map_err(|cause| {
                Finding::error(codes::UNREADABLE, cause.to_string()).hint(cause.hint)
            })
        };
        let fault = decoded.as_ref().err().cloned();
        Self { name, fault, text: decoded.unwrap_or_default(), unconcealed: None }
    }

    fn concealed(self) -> Self {
        let text = conceal(&self.text);
        let unconcealed = (text != self.text).then_some(RedactedText(self.text));
        Self { text, unconcealed, ..self }
    }

    /// The text with any credentials, for a template's values.
    pub(crate) fn verbatim(&self) -> &str {
        self.unconcealed.as_ref().map_or(&self.text, |secret| &secret.0)
    }

    /// Why the file has no text, if its bytes could not be decoded.
    pub fn fault(&self) -> Option<Finding> {
        self.fault.clone()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SourceLocation<'a> {
    pub source: &'a Source,
    /// Counted from 1.
    pub line: usize,
    /// Counted in characters, from 1.
    pub column: usize,
}

impl Sources {
    pub fn single(name: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        let mut sources = Self::default();
        sources.add(name, bytes);
        sources
    }

    /// Adds a file. One that cannot be decoded becomes a finding when it is read. An
    /// install-config loses its `pullSecret` here, so that nothing later can show or store it.
    pub fn add(&mut self, name: impl Into<String>, bytes: impl AsRef<[u8]>) {
        let held: usize = self.files.iter().map(|file| file.text.len()).sum();
        let source = Source::within(MAX_BYTES.saturating_sub(held), name.into(), bytes.as_ref());
        self.files.push(source.concealed());
    }

    pub fn files(&self) -> &[Source] {
        &self.files
    }

    /// The file, line and column at which `span` starts, unless it is nowhere.
    pub fn locate(&self, span: Span) -> Option<SourceLocation<'_>> {
        let source = self.files.get(span.source? as usize)?;
        let before = source.text.get(..span.bytes().start)?;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Some(SourceLocation { source, line: before.split('\n').count(), column })
    }
}
