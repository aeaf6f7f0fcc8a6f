//! The kinds of resource that a cluster is made of, and the questions that it asks of an account.
//!
//! To add a kind, declare its struct with [`Kind`] and name it in [`resource_kinds`]. The compiler
//! then asks for its [`Phase`], its driver, the driver's test, and what the check makes of it.

mod balancing;
mod compute;
mod dns;
mod events;
mod firewall;
mod iam;
mod kops;
mod lookups;
mod network;
mod routing;
mod scaling;
mod storage;

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::{
    balancing::*, compute::*, dns::*, events::*, firewall::*, iam::*, kops::*, lookups::*,
    network::*, routing::*, scaling::*, storage::*,
};
use crate::field::{Field, Value};
use crate::kind::{Key, Kind, Listed, Tagging};
use crate::late::{Attr, Late};

/// Hands the list of resource kinds to another macro, after any tokens of that macro's own.
///
/// A kind stands after every kind that it has a [`Ref`](crate::Ref) to.
#[macro_export]
macro_rules! resource_kinds {
    ($then:ident $(, $($first:tt)*)?) => {
        $then! {
            $($($first)*)?
            [
                Vpc VpcRange DhcpOptions DhcpAssociation Subnet SharedTag
                SecurityGroup SecurityGroupRule NetworkInterface ElasticIp AddressAssociation
                InternetGateway NatGateway RouteTable Route RouteTableAssociation VpcEndpoint
                OidcProvider Role RolePolicy ManagedPolicy RoleAttachment InstanceProfile Volume Object
                LoadBalancer TargetGroup Listener ClassicLoadBalancer PrivateZone
                ZoneAssociation Record
                Queue EventRule EventTarget
                KeyPair LaunchTemplate AutoscalingGroup LifecycleHook Instance
            ]
        }
    };
}

/// Declares an enum with one variant for each of the given kinds.
macro_rules! any_of {
    ($(#[$doc:meta])* $name:ident [$($kind:ident)*]) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum $name {
            $(#[doc = concat!("A [`", stringify!($kind), "`].")] $kind(Box<$kind>),)*
        }

        impl $name {
            /// Its kind.
            pub fn kind(&self) -> KindId {
                match self {
                    $(Self::$kind(_) => KindId::$kind,)*
                }
            }

            /// See [`Kind::fields`].
            pub fn fields(&self) -> Vec<Field> {
                match self {
                    $(Self::$kind(inner) => inner.fields(),)*
                }
            }

            /// See [`Kind::accept`].
            pub fn accept(&mut self, found: &Self) {
                match (self, found) {
                    $((Self::$kind(wanted), Self::$kind(found)) => wanted.accept(found),)*
                    _ => {}
                }
            }
        }

        $(impl Variant<$name> for $kind {
            fn wrap(self) -> $name {
                $name::$kind(Box::new(self))
            }

            fn within(any: &$name) -> Option<&Self> {
                if let $name::$kind(inner) = any { Some(inner) } else { None }
            }
        })*
    };
}

macro_rules! declare {
    ([$($lookup:ident)*] [$($resource:ident)*]) => {
        any_of! {
            /// A resource of any kind.
            Resource [$($resource)*]
        }
        any_of! {
            /// A question about something that exists already: a Terraform data source.
            Lookup [$($lookup)*]
        }
        declare!(@ids $($resource)* $($lookup)*);

        impl KindId {
            /// Whether this is a kind of look-up and not of resource.
            pub fn is_lookup(self) -> bool {
                matches!(self, $(Self::$lookup)|*)
            }
        }
    };
    (@ids $($kind:ident)*) => {
        /// A kind of resource or look-up, as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum KindId {
            $(#[doc = concat!("[`", stringify!($kind), "`].")] $kind,)*
        }

        $(impl Listed for $kind {
            const ID: KindId = KindId::$kind;
        })*

        impl KindId {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// What the kind declares about itself.
            pub fn traits(self) -> Traits {
                match self {
                    $(Self::$kind => Traits::of::<$kind>(stringify!($kind)),)*
                }
            }
        }
    };
}

resource_kinds!(
    declare,
    [Caller Parameter Image HostedZone ExistingVpc AttachedGateway NatInstance]
);

/// One of the kinds that `Any`, a [`Resource`] or a [`Lookup`], can hold.
pub trait Variant<Any>: Kind {
    /// Forgets the kind.
    fn wrap(self) -> Any;
    /// What `any` holds, if it is of this kind.
    fn within(any: &Any) -> Option<&Self>;
}

/// The constants of a [`Kind`], for code that has the kind as a value.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// The name of its struct.
    pub name: &'static str,
    /// See [`Kind::TERRAFORM_TYPE`].
    pub terraform_type: &'static str,
    /// See [`Kind::terraform_name`].
    pub terraform_name: fn(&str) -> String,
    /// See [`Kind::NAMED_BY`].
    pub named_by: Attr,
    /// See [`Kind::TAGGING`].
    pub tagging: Tagging,
    /// See [`Kind::OUTLIVES`].
    pub outlives: &'static [KindId],
    /// See [`Kind::TAKES_USERS_ALONG`].
    pub takes_users_along: bool,
    pub holds_data: bool,
    pub changed_by_others: &'static [&'static str],
    pub omitted_if_false: &'static [&'static str],
}

impl Traits {
    fn of<K: Kind>(name: &'static str) -> Self {
        Self {
            name,
            terraform_type: K::TERRAFORM_TYPE,
            terraform_name: K::terraform_name,
            named_by: K::NAMED_BY,
            tagging: K::TAGGING,
            outlives: K::OUTLIVES,
            takes_users_along: K::TAKES_USERS_ALONG,
            holds_data: K::HOLDS_DATA,
            changed_by_others: K::CHANGED_BY_OTHERS,
            omitted_if_false: K::OMITTED_IF_FALSE,
        }
    }
}

impl Resource {
    /// What it calls the resources that it refers to. These may be late values.
    fn handles(&self) -> Vec<String> {
        let fields = self.fields();
        let values = fields.iter().flat_map(|field| field.value.walk());
        let references = values.filter(|value| matches!(value, Value::Reference(_)));
        references.filter_map(Value::text).map(str::to_owned).collect()
    }

    /// The IDs, ARNs and names of the existing resources that it refers to.
    pub fn references(&self) -> BTreeSet<String> {
        self.handles().into_iter().filter(|handle| Late::parse(handle).is_none()).collect()
    }

    /// The resources and look-ups that it refers to, and whose IDs are not filled in.
    pub fn planned_references(&self) -> impl Iterator<Item = Key> {
        self.handles().into_iter().filter_map(|handle| Some(Late::parse(&handle)?.key))
    }
}

impl KindId {
    /// The kind whose struct is called `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.traits().name == name)
    }
}

impl fmt::Display for KindId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.traits().name)
    }
}
