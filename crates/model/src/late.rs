//! Values that only AWS can choose, such as an ID or an address.
//!
//! A [`Late`] value prints as a token between two Unicode noncharacters, the marks, which no
//! manifest may hold. It can therefore travel inside any string: user data, a policy, a chart's
//! values. Code that only copies text or writes JSON needs to know nothing of it. An encoder that
//! would hide the marks (base64, percent-encoding) has to leave tokens alone, as those of
//! `kelson_protocol::user_data` do, or run after they are replaced.
//!
//! The executor replaces each token with what AWS answered, and the Terraform renderer with an
//! expression. Whatever leaves the program passes [`Unresolved::refuse`] first.

use std::collections::BTreeMap;
use std::fmt;

use kelson_text::LATE_MARKS;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::kind::Key;
use crate::kinds::KindId;

const OPEN: char = LATE_MARKS[0];
const CLOSE: char = LATE_MARKS[1];

macro_rules! attributes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Attr {
            $($(#[$doc])* $variant,)*
        }

        impl Attr {
            /// The attribute's name in Terraform.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

attributes! {
    Id = "id",
    Arn = "arn",
    /// The name, for services that address resources by it.
    Name = "name",
    AccountId = "account_id",
    /// An image's architecture, as EC2 spells it.
    Architecture = "architecture",
    /// Whether an image has the driver for EC2's network adapter: `true` or `false`.
    Ena = "ena_support",
    /// `windows`, for a Windows image.
    Platform = "platform",
    /// `false`, for an image that does not meet the account's Allowed AMIs criteria.
    Allowed = "image_allowed",
    /// `true`, for an image whose root snapshot is encrypted.
    Encrypted = "encrypted",
    Product = "product_code",
    /// The GiB of an image's root snapshot.
    RootSize = "root_size",
    /// How many EBS volumes an image has, the root included.
    Volumes = "volumes",
    Description = "description",
    State = "state",
    CidrBlock = "cidr_block",
    DnsName = "dns_name",
    InterfaceId = "network_interface_id",
    /// The value of an SSM parameter that is no secret.
    ParameterValue = "insecure_value",
    PrivateIp = "private_ip",
    PublicIp = "public_ip",
    /// The ARN of the role in an instance profile.
    RoleArn = "role_arn",
    RootDeviceName = "root_device_name",
    Url = "url",
    /// A hosted zone's ID, or that of the zone which holds a load balancer's name.
    ZoneId = "zone_id",
}

pub type Attrs = BTreeMap<Attr, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("<{} of {key}>", attr.name())]
pub struct Late {
    pub key: Key,
    pub attr: Attr,
}

impl Late {
    pub fn token(&self) -> String {
        format!("{OPEN}{} {} {}{CLOSE}", self.key.kind, self.attr.name(), self.key.name)
    }

    /// The value that `text` stands for, if it is exactly one token.
    pub fn parse(text: &str) -> Option<Self> {
        match pieces(text).as_slice() {
            [Piece::Late(late)] => Some(late.clone()),
            _ => None,
        }
    }

    fn from_token_body(body: &str) -> Option<Self> {
        let (kind, rest) = body.split_once(' ')?;
        let (attr, name) = rest.split_once(' ')?;
        let key = Key { kind: KindId::named(kind)?, name: name.to_owned() };
        Some(Self { key, attr: Attr::named(attr)? })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Late(Late),
}

/// Splits `text` into plain text and tokens. A mark that is part of no token stays in the text.
pub(crate) fn pieces(text: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    // The search for one character goes by bytes, and that for either of two would decode them all.
    for (open, mark) in text.match_indices(OPEN) {
        let start = open + mark.len();
        let rest = &text[start..];
        let before_next = rest.split_once(OPEN).map_or(rest, |(before, _)| before);
        if let Some((body, _)) = before_next.split_once(CLOSE)
            && let Some(late) = Late::from_token_body(body)
        {
            pieces.extend([Piece::Text(&text[done..open]), Piece::Late(late)]);
            done = start + body.len() + CLOSE.len_utf8();
        }
    }
    pieces.push(Piece::Text(&text[done..]));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

/// A late value, or a part of one, in something that was about to leave the program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unresolved {
    /// A whole token, whose value is not known.
    #[error("{place} needs {late}, which is not known")]
    Token { place: String, late: Late },
    /// A mark that is part of no token. `near` is the text around it, escaped.
    #[error("{place} holds a reserved character, at \"{near}\"; remove it if the manifest has it")]
    Mark { place: String, near: String },
}

impl Unresolved {
    /// Fails if any string in `value`, which is called `place`, holds a mark.
    pub fn refuse(place: impl fmt::Display, value: &impl Serialize) -> Result<(), Self> {
        const CONTEXT: usize = 24;
        // What cannot be shown to be free of marks is refused too.
        let text = serde_json::to_string(value)
            .map_err(|error| Self::Mark { place: place.to_string(), near: error.to_string() })?;
        let Some(at) = text.find(LATE_MARKS) else { return Ok(()) };
        let place = place.to_string();
        if let Some(late) = mentioned(&text).next() {
            return Err(Self::Token { place, late });
        }
        let near = text.floor_char_boundary(at.saturating_sub(CONTEXT))
            ..text.floor_char_boundary(at + CONTEXT);
        Err(Self::Mark { place, near: text[near].escape_default().to_string() })
    }
}

pub fn mentioned(text: &str) -> impl Iterator<Item = Late> {
    pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Late(late) => Some(late),
        Piece::Text(_) => None,
    })
}

pub fn replace(text: &str, mut with: impl FnMut(&Late) -> String) -> String {
    pieces(text).iter().fold(String::new(), |done, piece| match piece {
        Piece::Text(text) => done + text,
        Piece::Late(late) => done + &with(late),
    })
}

/// `text` as people should read it, with each token spelled out.
pub fn readable(text: &str) -> String {
    replace(text, Late::to_string)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Known(BTreeMap<Key, Attrs>);

impl Known {
    pub fn insert(&mut self, key: Key, attrs: Attrs) {
        self.0.insert(key, attrs);
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.0.contains_key(key)
    }

    pub fn get(&self, key: &Key, attr: Attr) -> Option<&str> {
        self.0.get(key)?.get(&attr).map(String::as_str)
    }

    /// `text` with the known values filled in. Other tokens stay.
    pub fn fill(&self, text: &str) -> String {
        replace(text, |late| {
            self.get(&late.key, late.attr).map_or_else(|| late.token(), str::to_owned)
        })
    }

    /// `value` with the known values filled into all of its strings.
    ///
    /// The value is rebuilt, so its sets and policies are in their canonical order again.
    pub fn resolve<T: Clone + Serialize + DeserializeOwned>(&self, value: &T) -> T {
        // Filling in keeps the shape. Were the round trip to fail all the same, the tokens would
        // stay, and be refused on their way out.
        serde_json::to_value(value)
            .and_then(|json| serde_json::from_value(self.fill_json(json)))
            .unwrap_or_else(|_| value.clone())
    }

    fn fill_json(&self, json: Json) -> Json {
        match json {
            Json::String(text) => self.fill(&text).into(),
            Json::Array(items) => items.into_iter().map(|item| self.fill_json(item)).collect(),
            Json::Object(entries) => entries
                .into_iter()
                .map(|(key, item)| (self.fill(&key), self.fill_json(item)))
                .collect(),
            scalar => scalar,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn late(name: &str) -> Late {
        Late { key: Key { kind: KindId::Subnet, name: name.to_owned() }, attr: Attr::Id }
    }

    #[test]
    fn known_values_are_filled_in_and_others_stay() {
        let mut known = Known::default();
        known.insert(late("a b").key, Attrs::from([(Attr::Id, "subnet-1".to_owned())]));
        let text = format!("x={} y={}", late("a b").token(), late("c").token());
        assert_eq!(readable(&known.fill(&text)), "x=subnet-1 y=<id of Subnet c>");
    }

    #[test]
    fn a_broken_token_is_plain_text() {
        let text = format!("{OPEN}Nothing id x{CLOSE} {OPEN}");
        assert_eq!(pieces(&text), [Piece::Text(&text)]);
    }

    #[test]
    fn a_broken_token_hides_none_that_follow() {
        for broken in [format!("{OPEN}Nothing id x{CLOSE}"), OPEN.into(), CLOSE.into()] {
            let text = broken.clone() + &late("a").token();
            assert_eq!(pieces(&text), [Piece::Text(&broken), Piece::Late(late("a"))]);
        }
    }

    #[test]
    fn a_refusal_names_the_place_and_the_value() {
        let refusal =
            |text: &str| Unresolved::refuse("the tag", &[text]).map_err(|it| it.to_string());
        assert_eq!(refusal("plain, with é"), Ok(()));
        assert_eq!(
            refusal(&late("a").token()).unwrap_err(),
            "the tag needs <id of Subnet a>, which is not known"
        );
        let stray = refusal(&format!("{0}a{CLOSE}b{0}", "é".repeat(40))).unwrap_err();
        assert!(stray.starts_with("the tag holds") && stray.contains(r"a\u{fdd1}b"), "{stray}");
    }
}
