//! What kelson has to say about a manifest or an account, as data.

use std::fmt;

use serde::Serialize;

use crate::Span;

/// How much a finding matters. The gravest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// The manifest cannot be used, or the cluster would fail.
    Error,
    /// Something may be wrong, or could not be seen.
    Warning,
    /// Nothing is wrong, but the user should know.
    Note,
}

/// A kind of finding. Declare them with [`codes!`](crate::codes!).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{name}")]
pub struct Code {
    /// The stable name that people search for and pass to `--ignore`.
    pub name: &'static str,
    pub doc: &'static str,
}

/// Declares a [`Code`] constant for each entry, and `ALL`, which lists them.
///
/// ```
/// kelson_manifest::codes! {
///     /// A subnet's range is not inside its VPC's.
///     SUBNET_OUTSIDE_VPC = "subnet-outside-vpc";
/// }
/// assert_eq!(ALL[0].doc, "A subnet's range is not inside its VPC's.");
/// ```
#[macro_export]
macro_rules! codes {
    ($($(#[doc = $doc:literal])+ $constant:ident = $name:literal;)+) => {
        $(
            $(#[doc = $doc])+
            pub const $constant: $crate::Code =
                $crate::Code { name: $name, doc: concat!($($doc),+).trim_ascii() };
        )+
        pub const ALL: &[$crate::Code] = &[$($constant),+];
    };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    pub severity: Severity,
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
    pub span: Span,
}

impl Finding {
    pub fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        Self { severity, code, message: message.into(), hint: None, span: Span::default() }
    }

    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, message)
    }

    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, message)
    }

    pub fn note(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Note, code, message)
    }

    pub fn at(self, span: Span) -> Self {
        Self { span, ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]: {}", self.severity, self.code, self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, " ({hint})"))
    }
}
