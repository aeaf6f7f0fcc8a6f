//! Finds what an install-config, or a flag of `create cluster`, names by ID or by name alone.

use aws_sdk_ec2::types::{RouteTable, Subnet};
use aws_sdk_iam::types::InstanceProfile;
use futures::future::try_join_all;
use ipnet::Ipv4Net;
use itertools::Itertools;
use kelson_manifest::{AccountAnswers, AccountQuery, FoundSubnet, PoolIdentity};

use crate::call::Cx;
use crate::cloud::Cloud;
use crate::drivers::ec2::filter;
use crate::error::{Result, Tolerate, sent};

pub(crate) const READS: [&str; 6] = [
    "ec2:DescribeAvailabilityZones",
    "ec2:DescribeRouteTables",
    "ec2:DescribeSubnets",
    "ec2:DescribeVpcs",
    "iam:GetInstanceProfile",
    "iam:ListInstanceProfilesForRole",
];

impl Cloud {
    /// What the account has of the things in `inquiry`. Nothing else is read.
    pub async fn answer(&self, inquiry: &AccountQuery) -> Result<AccountAnswers> {
        let cx = Cx::reading(self);
        let zones = async { if inquiry.lacks_zones { zones(&cx).await } else { Ok(Vec::new()) } };
        let profiles = try_join_all(inquiry.identities.iter().map(|each| profile(&cx, each)));
        let (zones, subnets, profiles) =
            futures::try_join!(zones, subnets(&cx, &inquiry.subnets), profiles)?;
        let profiles = inquiry.identities.iter().cloned().zip(profiles);
        let profiles = profiles.filter_map(|(identity, arn)| Some((identity, arn?))).collect();
        Ok(AccountAnswers { zones, subnets, profiles })
    }

    pub async fn find_subnets(&self, ids: &[String]) -> Result<Vec<FoundSubnet>> {
        subnets(&Cx::reading(self), ids).await
    }

    pub async fn vpc_range(&self, id: &str) -> Result<Ipv4Net> {
        let vpcs = call!(Cx::reading(self), self.ec2.describe_vpcs().vpc_ids(id))?.vpcs;
        let range = vpcs.into_iter().flatten().find_map(|vpc| vpc.cidr_block?.parse().ok());
        sent(range, "the VPC's range")
    }
}

async fn zones(cx: &Cx<'_>) -> Result<Vec<String>> {
    let all = call!(cx, cx.ec2.describe_availability_zones())?.availability_zones;
    let usable = all.into_iter().flatten().filter(|zone| {
        zone.zone_type().is_none_or(|kind| kind == "availability-zone")
            && zone.state().is_none_or(|state| state.as_str() == "available")
    });
    Ok(usable.filter_map(|zone| zone.zone_name).sorted().collect())
}

async fn subnets(cx: &Cx<'_>, ids: &[String]) -> Result<Vec<FoundSubnet>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    // With a filter, one that does not exist is left out, and does not fail the call.
    let subnets = items!(cx, cx.ec2.describe_subnets().filters(filter("subnet-id", ids)))?;
    if subnets.is_empty() {
        return Ok(Vec::new());
    }
    let vpcs = filter("vpc-id", subnets.iter().filter_map(Subnet::vpc_id).unique());
    let tables = items!(cx, cx.ec2.describe_route_tables().filters(vpcs))?;
    let found = subnets.into_iter().map(|subnet| {
        Ok(FoundSubnet {
            is_public: table_of(&subnet, &tables).is_some_and(leads_to_the_internet),
            range: subnet.cidr_block().and_then(|range| range.parse().ok()),
            id: sent(subnet.subnet_id, "a subnet's ID")?,
            vpc: sent(subnet.vpc_id, "a subnet's VPC")?,
            zone: sent(subnet.availability_zone, "a subnet's zone")?,
        })
    });
    found.collect()
}

/// The subnet's own table, or else its VPC's main one.
fn table_of<'a>(subnet: &Subnet, tables: &'a [RouteTable]) -> Option<&'a RouteTable> {
    let in_vpc = || tables.iter().filter(|table| table.vpc_id() == subnet.vpc_id());
    let own = in_vpc()
        .find(|table| table.associations().iter().any(|it| it.subnet_id() == subnet.subnet_id()));
    own.or_else(|| {
        in_vpc().find(|table| table.associations().iter().any(|it| it.main() == Some(true)))
    })
}

fn leads_to_the_internet(table: &RouteTable) -> bool {
    table.routes().iter().filter_map(|route| route.gateway_id()).any(|id| id.starts_with("igw-"))
}

/// The ARN of the profile, or of one that holds the role. That usually has the role's name.
async fn profile(cx: &Cx<'_>, identity: &PoolIdentity) -> Result<Option<String>> {
    let (PoolIdentity::Profile(name) | PoolIdentity::Role(name)) = identity;
    let namesake = call!(cx, cx.iam.get_instance_profile().instance_profile_name(name));
    let namesake = namesake.or_absent()?.and_then(|answer| answer.instance_profile);
    let holds_role =
        namesake.iter().flat_map(InstanceProfile::roles).any(|role| role.role_name() == name);
    if holds_role || matches!(identity, PoolIdentity::Profile(_)) {
        return Ok(namesake.map(|profile| profile.arn));
    }
    let holders = items!(cx, cx.iam.list_instance_profiles_for_role().role_name(name));
    Ok(holders.or_absent()?.into_iter().flatten().map(|profile| profile.arn).min())
}
