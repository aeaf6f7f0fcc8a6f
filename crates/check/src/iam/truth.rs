//! Three-valued logic, for conditions on keys whose value is not known.

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Truth {
    Yes,
    No,
    Maybe(String),
}

impl Truth {
    pub(super) fn all(items: impl IntoIterator<Item = Self>) -> Self {
        let mut result = Self::Yes;
        for item in items {
            match item {
                Self::No => return Self::No,
                Self::Maybe(_) if result == Self::Yes => result = item,
                _ => {}
            }
        }
        result
    }

    pub(super) fn any(items: impl IntoIterator<Item = Self>) -> Self {
        Self::all(items.into_iter().map(|item| item.negated_if(true))).negated_if(true)
    }

    pub(super) fn negated_if(self, negated: bool) -> Self {
        match self {
            Self::Yes if negated => Self::No,
            Self::No if negated => Self::Yes,
            other => other,
        }
    }

    pub(super) fn doubt(&self) -> Option<&str> {
        match self {
            Self::Maybe(key) => Some(key),
            _ => None,
        }
    }
}

impl From<bool> for Truth {
    fn from(value: bool) -> Self {
        if value { Self::Yes } else { Self::No }
    }
}
