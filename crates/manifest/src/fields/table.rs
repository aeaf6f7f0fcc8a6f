//! The entries of a field table, and the short functions that the tables are written with.

/// One or more fields of an object that share a type and a treatment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    /// The fields' names, with white space between.
    pub(super) names: &'static str,
    pub shape: Shape,
    pub status: Status,
    /// Values of an ignored or refused field that ask for what kelson does anyway, or that kOps
    /// writes unasked. They draw no finding.
    pub accepted: &'static [&'static str],
    /// Where the reader refuses or passes over a field that it otherwise honours.
    pub(super) caveat: Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Text,
    /// One of these words, in any case.
    Choice(&'static [&'static str]),
    Boolean,
    Integer,
    /// A decimal number, which kOps also lets be a quantity such as `500m`.
    Number,
    /// A Kubernetes quantity, kept as text.
    Quantity,
    /// A Go duration, kept as text.
    Duration,
    /// Text with commas, which is read as a list.
    Commas,
    /// Text such as `a=1,b=2` with this separator, which is read as a map.
    Pairs(char),
    Any,
    List(&'static Shape),
    Map(&'static Shape),
    Object(&'static [Field]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The field has the effect that it has in kOps.
    Honoured,
    /// The field becomes this flag of its component. A list is joined with commas.
    Flag(&'static str),
    /// Each item becomes this flag of its component.
    RepeatedFlag(&'static str),
    /// The field becomes this dotted key of its component's configuration; if empty, its own name.
    Config(&'static str),
    /// A record that tools keep about the document, which asks for nothing.
    Bookkeeping,
    /// The field never has an effect, and the reader chooses its finding, as this sentence says.
    Judged(&'static str),
    Ignored(&'static str),
    Refused(&'static str),
}

impl Field {
    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.names.split_ascii_whitespace()
    }

    pub(super) const fn flag(self, name: &'static str) -> Self {
        Self { status: Status::Flag(name), ..self }
    }

    pub(super) const fn repeated_flag(self, name: &'static str) -> Self {
        Self { status: Status::RepeatedFlag(name), ..self }
    }

    /// Puts the field into the configuration file under its own name.
    pub(super) const fn config(self) -> Self {
        self.config_as("")
    }

    pub(super) const fn config_as(self, key: &'static str) -> Self {
        Self { status: Status::Config(key), ..self }
    }

    pub(super) const fn unless(self, accepted: &'static [&'static str]) -> Self {
        Self { accepted, ..self }
    }

    pub(super) const fn but(self, caveat: &'static str) -> Self {
        Self { caveat: Some(caveat), ..self }
    }

    pub(super) const fn judged(self, verdict: &'static str) -> Self {
        Self { status: Status::Judged(verdict), ..self }
    }
}

impl Shape {
    pub(crate) fn fields(self) -> &'static [Field] {
        if let Self::Object(fields) = self { fields } else { &[] }
    }

    pub(crate) fn field(self, name: &str) -> Option<&'static Field> {
        self.fields().iter().find(|field| field.names().any(|known| known == name))
    }

    /// The shape of each item if this is a list, and otherwise this shape.
    pub(super) fn item(self) -> Self {
        if let Self::List(item) = self { *item } else { self }
    }

    pub(crate) fn below(self, key: &str) -> Self {
        match self {
            Self::Map(value) => *value,
            _ => self.field(key).map_or(Self::Any, |field| field.shape),
        }
    }
}

pub(super) const fn field(names: &'static str, shape: Shape) -> Field {
    Field { names, shape, status: Status::Honoured, accepted: &[], caveat: None }
}

pub(super) const fn text(names: &'static str) -> Field {
    field(names, Shape::Text)
}

pub(super) const fn choice(names: &'static str, words: &'static [&'static str]) -> Field {
    field(names, Shape::Choice(words))
}

pub(super) const fn boolean(names: &'static str) -> Field {
    field(names, Shape::Boolean)
}

pub(super) const fn integer(names: &'static str) -> Field {
    field(names, Shape::Integer)
}

pub(super) const fn number(names: &'static str) -> Field {
    field(names, Shape::Number)
}

pub(super) const fn quantity(names: &'static str) -> Field {
    field(names, Shape::Quantity)
}

pub(super) const fn duration(names: &'static str) -> Field {
    field(names, Shape::Duration)
}

pub(super) const fn texts(names: &'static str) -> Field {
    field(names, Shape::List(&Shape::Text))
}

pub(super) const fn text_map(names: &'static str) -> Field {
    field(names, Shape::Map(&Shape::Text))
}

pub(super) const fn texts_map(names: &'static str) -> Field {
    field(names, Shape::Map(&Shape::List(&Shape::Text)))
}

pub(super) const fn object(names: &'static str, fields: &'static [Field]) -> Field {
    field(names, Shape::Object(fields))
}

/// A list of objects. It is a macro so that the item's shape is a constant that can be borrowed.
macro_rules! objects {
    ($names:literal, $fields:expr) => {
        $crate::fields::table::field($names, Shape::List(&Shape::Object($fields)))
    };
}
pub(super) use objects;

pub(super) const fn ignored(names: &'static str, why: &'static str) -> Field {
    Field { status: Status::Ignored(why), ..field(names, Shape::Any) }
}

pub(super) const fn refused(names: &'static str, way_forward: &'static str) -> Field {
    Field { status: Status::Refused(way_forward), ..field(names, Shape::Any) }
}

pub(super) const fn bookkeeping(names: &'static str) -> Field {
    Field { status: Status::Bookkeeping, ..field(names, Shape::Any) }
}
