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
                OidcProvider Role RolePolicy ManagedPolicy RoleAttachment InstanceProfile
                Volume Snapshot Object
                LoadBalancer TargetGroup IpTarget Listener ClassicLoadBalancer PrivateZone
                ZoneAssociation Record
                Queue EventRule EventTarget
                KeyPair LaunchTemplate AutoscalingGroup LifecycleHook Instance
            ]
        }
    };
}

/// A pattern for a [`Resource`] of any of these kinds, for matches that name every kind.
#[macro_export]
macro_rules! any_kind {
    ($($kind:ident)+) => { $($crate::Resource::$kind(_))|+ };
}

/// Declares an enum with one variant for each of the given kinds.
macro_rules! any_of {
    ($(#[$doc:meta])* $name:ident [$($kind:ident)*]) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum $name {
            $($kind(Box<$kind>),)*
        }

        impl $name {
            pub fn kind(&self) -> KindId {
                match self {
                    $(Self::$kind(_) => KindId::$kind,)*
                }
            }

            pub fn fields(&self) -> Vec<Field> {
                match self {
                    $(Self::$kind(inner) => inner.fields(),)*
                }
            }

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
        any_of! { Resource [$($resource)*] }
        any_of! {
            /// A question about something that exists already: a Terraform data source.
            Lookup [$($lookup)*]
        }
        declare!(@ids $($resource)* $($lookup)*);

        impl KindId {
            pub fn is_lookup(self) -> bool {
                matches!(self, $(Self::$lookup)|*)
            }
        }
    };
    (@ids $($kind:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum KindId {
            $($kind,)*
        }

        $(impl Listed for $kind {
            const ID: KindId = KindId::$kind;
        })*

        impl KindId {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub fn traits(self) -> KindTraits {
                match self {
                    $(Self::$kind => KindTraits {
                        name: stringify!($kind),
                        terraform_type: $kind::TERRAFORM_TYPE,
                        terraform_name: $kind::terraform_name,
                        named_by: $kind::NAMED_BY,
                        tagging: $kind::TAGGING,
                        outlives: $kind::OUTLIVES,
                        takes_users_along: $kind::TAKES_USERS_ALONG,
                        holds_data: $kind::HOLDS_DATA,
                        changed_by_others: $kind::CHANGED_BY_OTHERS,
                        omitted_if_false: $kind::OMITTED_IF_FALSE,
                    },)*
                }
            }
        }
    };
}

resource_kinds!(
    declare,
    [
        Caller Parameter Image HostedZone ExistingVpc ExistingAddress AttachedGateway NatInstance
        ExistingProfile
    ]
);

/// One of the kinds that `Any`, a [`Resource`] or a [`Lookup`], can hold.
pub trait Variant<Any>: Kind {
    fn wrap(self) -> Any;
    fn within(any: &Any) -> Option<&Self>;
}

/// The constants of a [`Kind`], for code that has the kind as a value.
#[derive(Clone, Copy, Debug)]
pub struct KindTraits {
    pub name: &'static str,
    pub terraform_type: &'static str,
    pub terraform_name: fn(&str) -> String,
    pub named_by: Attr,
    pub tagging: Tagging,
    pub outlives: &'static [KindId],
    pub takes_users_along: bool,
    pub holds_data: bool,
    pub changed_by_others: &'static [&'static str],
    pub omitted_if_false: &'static [&'static str],
}

impl Resource {
    /// The IDs, ARNs, names and tokens by which this resource refers to others.
    fn handles(&self) -> Vec<String> {
        let fields = self.fields();
        let values = fields.iter().flat_map(|field| field.value.walk());
        let references = values.filter(|value| matches!(value, Value::Reference(_)));
        references.filter_map(Value::text).map(str::to_owned).collect()
    }

    /// The IDs, ARNs and names of the existing resources that this one refers to.
    pub fn references(&self) -> BTreeSet<String> {
        self.handles().into_iter().filter(|handle| Late::parse(handle).is_none()).collect()
    }

    /// The resources and look-ups that this resource refers to, and whose IDs are not filled in.
    pub fn planned_references(&self) -> impl Iterator<Item = Key> {
        self.handles().into_iter().filter_map(|handle| Some(Late::parse(&handle)?.key))
    }
}

impl KindId {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.traits().name == name)
    }
}

impl fmt::Display for KindId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.traits().name)
    }
}
