//! The ways out of a VPC: gateways, their addresses, and the routes to them.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use super::{KindId, NetworkInterface, Subnet, Vpc};
use crate::field::Field;
use crate::kind::{Kind, Ref, Tagging};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InternetGateway {
    /// An interrupted run can leave a gateway attached to no VPC.
    pub vpc: Option<Ref<Vpc>>,
}

impl Kind for InternetGateway {
    const TERRAFORM_TYPE: &'static str = "aws_internet_gateway";
    // It cannot be detached while anything in the VPC has a public address.
    const OUTLIVES: &'static [KindId] = &[
        KindId::AddressAssociation,
        KindId::AutoscalingGroup,
        KindId::ClassicLoadBalancer,
        KindId::Instance,
        KindId::LoadBalancer,
        KindId::NatGateway,
        KindId::NetworkInterface,
    ];

    fn fields(&self) -> Vec<Field> {
        let Self { vpc } = self;
        vec![Field::mutable("vpc_id", vpc)]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ElasticIp;

impl Kind for ElasticIp {
    const TERRAFORM_TYPE: &'static str = "aws_eip";

    fn fields(&self) -> Vec<Field> {
        vec![Field::unread("domain", "vpc")]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NatGateway {
    pub subnet: Ref<Subnet>,
    pub address: Ref<ElasticIp>,
}

impl Kind for NatGateway {
    const TERRAFORM_TYPE: &'static str = "aws_nat_gateway";

    fn fields(&self) -> Vec<Field> {
        let Self { subnet, address } = self;
        vec![Field::fixed("subnet_id", subnet), Field::fixed("allocation_id", address)]
    }
}

/// A route table. Its routes are resources of their own, since Kubernetes adds some.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouteTable {
    pub vpc: Ref<Vpc>,
}

impl Kind for RouteTable {
    const TERRAFORM_TYPE: &'static str = "aws_route_table";

    fn fields(&self) -> Vec<Field> {
        let Self { vpc } = self;
        vec![Field::fixed("vpc_id", vpc)]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub table: Ref<RouteTable>,
    pub destination: Ipv4Net,
    pub target: RouteTarget,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RouteTarget {
    InternetGateway(Ref<InternetGateway>),
    NatGateway(Ref<NatGateway>),
    /// To a machine, such as a NAT instance.
    Interface(Ref<NetworkInterface>),
    TransitGateway(String),
    Peering(String),
}

impl Kind for Route {
    const TERRAFORM_TYPE: &'static str = "aws_route";
    const TAGGING: Tagging = Tagging::None;

    fn fields(&self) -> Vec<Field> {
        let Self { table, destination, target } = self;
        let target = match target {
            RouteTarget::InternetGateway(gateway) => Field::mutable("gateway_id", gateway),
            RouteTarget::NatGateway(gateway) => Field::mutable("nat_gateway_id", gateway),
            RouteTarget::Interface(interface) => Field::mutable("network_interface_id", interface),
            RouteTarget::TransitGateway(id) => Field::mutable("transit_gateway_id", id),
            RouteTarget::Peering(id) => Field::mutable("vpc_peering_connection_id", id),
        };
        vec![
            Field::identity("route_table_id", table),
            Field::identity("destination_cidr_block", destination),
            target,
        ]
    }

    fn terraform_name(name: &str) -> String {
        format!("route-{name}")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouteTableAssociation {
    pub subnet: Ref<Subnet>,
    pub table: Ref<RouteTable>,
}

impl Kind for RouteTableAssociation {
    const TERRAFORM_TYPE: &'static str = "aws_route_table_association";
    const TAGGING: Tagging = Tagging::None;

    fn fields(&self) -> Vec<Field> {
        let Self { subnet, table } = self;
        vec![Field::identity("subnet_id", subnet), Field::mutable("route_table_id", table)]
    }
}

/// A gateway endpoint. The one for S3 keeps every machine's downloads off the NAT gateways.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VpcEndpoint {
    pub vpc: Ref<Vpc>,
    /// The service's name, such as `com.amazonaws.us-east-1.s3`.
    pub service: String,
    pub tables: BTreeSet<Ref<RouteTable>>,
}

impl Kind for VpcEndpoint {
    const TERRAFORM_TYPE: &'static str = "aws_vpc_endpoint";

    fn fields(&self) -> Vec<Field> {
        let Self { vpc, service, tables } = self;
        vec![
            Field::fixed("vpc_id", vpc),
            Field::fixed("service_name", service),
            Field::unread("vpc_endpoint_type", "Gateway"),
            Field::mutable("route_table_ids", tables),
        ]
    }
}
