//! The ways in from outside: the API's load balancer and names, and the bastion.

use std::net::Ipv4Addr;

use super::network::Peer;
use crate::Spanned;

/// How the API is reached from outside.
#[derive(Clone, Debug)]
pub struct Api {
    /// `masterPublicName`, or `api.<cluster>`. It is a record only with [`Dns::Zone`].
    pub public_name: Spanned<String>,
    /// `additionalSans`: further names and addresses for the certificate.
    pub additional_names: Vec<Spanned<String>>,
    /// `kubernetesApiAccess`. An empty list admits nobody.
    pub access: Spanned<Vec<Spanned<Peer>>>,
    /// The network load balancer. Without one, clients go straight to the members.
    pub load_balancer: Option<Spanned<LoadBalancer>>,
}

/// Which side a load balancer faces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// The internet.
    Public,
    /// The VPC.
    Internal,
}

/// The API's network load balancer.
#[derive(Clone, Debug)]
pub struct LoadBalancer {
    /// Which side it faces.
    pub scheme: Spanned<Scheme>,
    /// Its subnets: as written, or one in each zone that has a subnet fit for the scheme.
    /// It is empty if no zone has.
    pub subnets: Vec<LoadBalancerSubnet>,
    /// `securityGroupOverride`: an existing group to use in place of kelson's.
    pub security_group: Option<Spanned<String>>,
    /// Existing groups to attach as well.
    pub additional_security_groups: Vec<Spanned<String>>,
    /// A certificate with which it ends TLS on 443. Client certificates then need port 8443.
    pub certificate: Option<Certificate>,
    /// Whether it sends traffic to other zones.
    pub cross_zone: bool,
    /// Where it writes access logs.
    pub access_log: Option<AccessLog>,
}

/// A load balancer's place in one subnet.
#[derive(Clone, Debug)]
pub struct LoadBalancerSubnet {
    /// The subnet's name in the manifest.
    pub name: Spanned<String>,
    /// A fixed private address.
    pub private_address: Option<Spanned<Ipv4Addr>>,
    /// An existing Elastic IP.
    pub allocation_id: Option<Spanned<String>>,
}

/// A TLS listener's settings.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// The certificate's ARN.
    pub arn: Spanned<String>,
    /// The security policy, if not AWS's default.
    pub policy: Option<Spanned<String>>,
}

/// The place of a load balancer's logs.
#[derive(Clone, Debug)]
pub struct AccessLog {
    /// The S3 bucket.
    pub bucket: Spanned<String>,
    /// The prefix in it.
    pub prefix: Option<String>,
}

/// Whether the cluster's names are published.
#[derive(Clone, Debug)]
pub enum Dns {
    /// They are not: `topology.dns.type: None`, or a `.k8s.local` name.
    None,
    /// In a Route 53 zone.
    Zone {
        /// Whether the zone is private.
        private: bool,
        /// Which zone.
        zone: Spanned<Zone>,
    },
}

/// A hosted zone: `dnsZone`, or `kelson/private-zone`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Zone {
    /// Omitted: the zone with the longest name that the cluster's name ends in.
    Enclosing,
    /// By ID, without `/hostedzone/`.
    Id(String),
    /// By name, in lower case and without a final dot.
    Name(String),
    /// `kelson/private-zone: create`: a private zone that kelson makes, named as the cluster is.
    Owned,
}

/// The network load balancer in front of the bastion groups.
#[derive(Clone, Debug)]
pub struct Bastion {
    /// Which side it faces.
    pub scheme: Spanned<Scheme>,
    /// The names of its subnets, one for each zone.
    pub subnets: Vec<Spanned<String>>,
    /// `bastionPublicName`: a record for it. Never set with [`Dns::None`].
    pub public_name: Option<Spanned<String>>,
    /// Existing security groups to attach to it as well.
    pub additional_security_groups: Vec<Spanned<String>>,
}
