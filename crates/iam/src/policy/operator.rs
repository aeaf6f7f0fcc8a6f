use std::fmt;

/// A condition operator, such as `ForAllValues:StringNotLikeIfExists`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Operator {
    pub comparison: Comparison,
    /// The operator holds only if no value of the policy compares true.
    pub negated: bool,
    /// How a key with several values is treated.
    pub quantifier: Option<Quantifier>,
    pub if_exists: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quantifier {
    /// `ForAllValues:`
    All,
    /// `ForAnyValue:`
    Any,
}

/// An operator without its negation, prefix and suffix.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    StringEquals,
    StringEqualsIgnoreCase,
    StringLike,
    /// Numbers: the request's is ordered against the policy's as the first field says, or, if
    /// the second is set, equal to it.
    Numeric(std::cmp::Ordering, bool),
    /// Times, with the fields of [`Self::Numeric`].
    Date(std::cmp::Ordering, bool),
    Bool,
    BinaryEquals,
    IpAddress,
    /// The same as [`Self::ArnLike`], despite its name.
    ArnEquals,
    ArnLike,
    /// Whether the key is absent.
    Null,
}

const NAMES: [(&str, Comparison, bool); 27] = {
    use std::cmp::Ordering::{Equal, Greater, Less};

    use Comparison as C;
    [
        ("StringEquals", C::StringEquals, false),
        ("StringNotEquals", C::StringEquals, true),
        ("StringEqualsIgnoreCase", C::StringEqualsIgnoreCase, false),
        ("StringNotEqualsIgnoreCase", C::StringEqualsIgnoreCase, true),
        ("StringLike", C::StringLike, false),
        ("StringNotLike", C::StringLike, true),
        ("NumericEquals", C::Numeric(Equal, true), false),
        ("NumericNotEquals", C::Numeric(Equal, true), true),
        ("NumericLessThan", C::Numeric(Less, false), false),
        ("NumericLessThanEquals", C::Numeric(Less, true), false),
        ("NumericGreaterThan", C::Numeric(Greater, false), false),
        ("NumericGreaterThanEquals", C::Numeric(Greater, true), false),
        ("DateEquals", C::Date(Equal, true), false),
        ("DateNotEquals", C::Date(Equal, true), true),
        ("DateLessThan", C::Date(Less, false), false),
        ("DateLessThanEquals", C::Date(Less, true), false),
        ("DateGreaterThan", C::Date(Greater, false), false),
        ("DateGreaterThanEquals", C::Date(Greater, true), false),
        ("Bool", C::Bool, false),
        ("BinaryEquals", C::BinaryEquals, false),
        ("IpAddress", C::IpAddress, false),
        ("NotIpAddress", C::IpAddress, true),
        ("ArnEquals", C::ArnEquals, false),
        ("ArnNotEquals", C::ArnEquals, true),
        ("ArnLike", C::ArnLike, false),
        ("ArnNotLike", C::ArnLike, true),
        ("Null", C::Null, false),
    ]
};

impl Operator {
    pub const STRING_EQUALS: Self = Self::plain(Comparison::StringEquals);
    pub const STRING_LIKE: Self = Self::plain(Comparison::StringLike);
    pub const BOOL: Self = Self::plain(Comparison::Bool);
    pub const NULL: Self = Self::plain(Comparison::Null);

    const fn plain(comparison: Comparison) -> Self {
        Self { comparison, negated: false, quantifier: None, if_exists: false }
    }

    pub const fn if_exists(self) -> Self {
        Self { if_exists: true, ..self }
    }

    pub fn named(name: &str) -> Option<Self> {
        let (quantifier, name) = match name.split_once(':') {
            None => (None, name),
            Some(("ForAllValues", rest)) => (Some(Quantifier::All), rest),
            Some(("ForAnyValue", rest)) => (Some(Quantifier::Any), rest),
            Some(_) => return None,
        };
        let bare = name.strip_suffix("IfExists");
        let &(_, comparison, negated) = NAMES.iter().find(|n| n.0 == bare.unwrap_or(name))?;
        let if_exists = bare.is_some();
        (!(if_exists && comparison == Comparison::Null)).then_some(Self {
            comparison,
            negated,
            quantifier,
            if_exists,
        })
    }

    /// IAM's names, without prefix or suffix.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|entry| entry.0)
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.quantifier {
            None => "",
            Some(Quantifier::All) => "ForAllValues:",
            Some(Quantifier::Any) => "ForAnyValue:",
        };
        let entry = NAMES.iter().find(|n| (n.1, n.2) == (self.comparison, self.negated));
        let name = entry.map_or("Unnamed", |entry| entry.0);
        write!(f, "{prefix}{name}{}", if self.if_exists { "IfExists" } else { "" })
    }
}
