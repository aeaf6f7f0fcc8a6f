use std::collections::BTreeSet;

use aws_sdk_ec2::types::{
    self as api, AttributeBooleanValue, ResourceType, VpcAttributeName, VpcCidrBlockStateCode,
};
use futures::future::try_join_all;
use kelson_model::kinds::{DhcpAssociation, DhcpOptions, SharedTag, Subnet, Vpc, VpcRange};
use kelson_model::{Attr, Attrs, Found, Owner, Ref, Tags};
use kelson_protocol::tags;

use super::ec2::{self, filter, tagging};
use super::{attrs, id};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Result, sent};
use crate::observe::{Scan, untagged};

fn flag(value: bool) -> AttributeBooleanValue {
    AttributeBooleanValue::builder().value(value).build()
}

/// kelson's VPCs as EC2 describes them, with their ranges and DHCP options.
async fn vpcs(scan: &Scan<'_>) -> Result<Vec<api::Vpc>> {
    let is_own = |vpc: &&api::Vpc| scan.own_name::<Vpc>(&ec2::tags(vpc.tags())).is_some();
    Ok(scan.vpcs().await?.iter().filter(is_own).cloned().collect())
}

async fn read_vpc(scan: &Scan<'_>, vpc: &api::Vpc) -> Result<Found<Vpc>> {
    let vpc_id = sent(vpc.vpc_id(), "a VPC's ID")?;
    let cidr = sent(vpc.cidr_block().and_then(|cidr| cidr.parse().ok()), "a VPC's range")?;
    let read =
        async |name| call!(scan, scan.ec2.describe_vpc_attribute().vpc_id(vpc_id).attribute(name));
    let (support, hostnames) = futures::try_join!(
        read(VpcAttributeName::EnableDnsSupport),
        read(VpcAttributeName::EnableDnsHostnames)
    )?;
    let on =
        |value: Option<AttributeBooleanValue>| value.and_then(|value| value.value) == Some(true);
    let settings = Vpc {
        cidr,
        dns_support: on(support.enable_dns_support),
        dns_hostnames: on(hostnames.enable_dns_hostnames),
    };
    Ok(scan.tagged(vpc_id, settings, vpc_attrs(vpc_id, cidr), ec2::tags(vpc.tags())))
}

fn vpc_attrs(id: &str, cidr: ipnet::Ipv4Net) -> Attrs {
    attrs([(Attr::Id, id), (Attr::CidrBlock, &cidr.to_string())])
}

/// Each attribute takes a call of its own.
async fn set_dns(cx: &Cx<'_>, id: &str, old: &Vpc, new: &Vpc) -> Result<()> {
    let request = cx.ec2.modify_vpc_attribute().vpc_id(id);
    if old.dns_support != new.dns_support {
        call!(cx, request.clone().enable_dns_support(flag(new.dns_support)))?;
    }
    if old.dns_hostnames != new.dns_hostnames {
        call!(cx, request.enable_dns_hostnames(flag(new.dns_hostnames)))?;
    }
    Ok(())
}

impl Driver for Vpc {
    const ACTIONS: Actions = Actions {
        // The endpoints and groups are those that GuardDuty adds.
        list: &["ec2:DescribeVpcs", "ec2:DescribeVpcAttribute", "ec2:DescribeVpcEndpoints"],
        create: &["ec2:CreateVpc", "ec2:ModifyVpcAttribute", "ec2:CreateTags"],
        update: &["ec2:ModifyVpcAttribute", "ec2:CreateTags"],
        delete: &["ec2:DeleteVpc", "ec2:DeleteVpcEndpoints", "ec2:DeleteSecurityGroup"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        try_join_all(vpcs(scan).await?.iter().map(|vpc| read_vpc(scan, vpc))).await
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = cx.ec2.create_vpc().cidr_block(self.cidr.to_string());
        let made = call!(cx, request.tag_specifications(tagging(ResourceType::Vpc, tags)))?;
        let vpc_id = sent(made.vpc().and_then(api::Vpc::vpc_id), "the VPC's ID")?;
        set_dns(cx, vpc_id, &Self { dns_support: true, dns_hostnames: false, ..*self }, self)
            .await?;
        Ok(vpc_attrs(vpc_id, self.cidr))
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        set_dns(cx, old.id(), &old.resource, self).await
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.delete_vpc().vpc_id(old.id())).map(drop)
    }

    async fn holders(old: &Found<Self>, cx: &Cx<'_>) -> Result<Vec<String>> {
        let inside = || filter("vpc-id", [old.id()]);
        let subnets = items!(cx, cx.ec2.describe_subnets().filters(inside()))?;
        let groups = items!(cx, cx.ec2.describe_security_groups().filters(inside()))?;
        let tables = items!(cx, cx.ec2.describe_route_tables().filters(inside()))?;
        let subnets =
            subnets.iter().filter_map(|subnet| Some(format!("subnet {}", subnet.subnet_id()?)));
        let groups = groups.iter().filter(|group| group.group_name() != Some("default"));
        let groups =
            groups.filter_map(|group| Some(format!("security group {}", group.group_id()?)));
        let tables = tables
            .iter()
            .filter(|table| table.associations().iter().all(|each| each.main() != Some(true)));
        let tables =
            tables.filter_map(|table| Some(format!("route table {}", table.route_table_id()?)));
        Ok(subnets
            .chain(groups)
            .chain(tables)
            .chain(ec2::interfaces(cx, inside()).await?)
            .collect())
    }
}

/// The ranges of `vpc` beside the first, with the IDs of their associations.
fn further_ranges(vpc: &api::Vpc) -> impl Iterator<Item = (&str, &str)> {
    vpc.cidr_block_association_set().iter().filter_map(|range| {
        let associated = *range.cidr_block_state()?.state()? == VpcCidrBlockStateCode::Associated;
        (associated && range.cidr_block() != vpc.cidr_block())
            .then_some((range.cidr_block()?, range.association_id()?))
    })
}

impl Driver for VpcRange {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeVpcs"],
        create: &["ec2:AssociateVpcCidrBlock"],
        update: &[],
        delete: &["ec2:DisassociateVpcCidrBlock"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let vpcs = vpcs(scan).await?;
        let ranges = vpcs.iter().flat_map(|vpc| further_ranges(vpc).map(move |range| (vpc, range)));
        let found = ranges.filter_map(|(vpc, (cidr, association))| {
            let range = Self { vpc: Ref::new(vpc.vpc_id()?), cidr: cidr.parse().ok()? };
            Some(untagged(cidr.to_owned(), range, id(association), Owner::Kelson))
        });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        let cidr = self.cidr.to_string();
        let made =
            call!(cx, cx.ec2.associate_vpc_cidr_block().vpc_id(&self.vpc).cidr_block(&cidr))?;
        let association = sent(
            made.cidr_block_association().and_then(|it| it.association_id()),
            "the range's ID",
        )?;
        cx.until("the range to be associated", async || {
            let vpcs = items!(cx, cx.ec2.describe_vpcs().vpc_ids(&self.vpc))?;
            Ok(vpcs.iter().flat_map(further_ranges).any(|(range, _)| range == cidr))
        })
        .await?;
        Ok(id(association))
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.disassociate_vpc_cidr_block().association_id(old.id())).map(drop)
    }
}

impl Driver for DhcpOptions {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeDhcpOptions"],
        create: &["ec2:CreateDhcpOptions", "ec2:CreateTags"],
        update: &["ec2:CreateTags"],
        delete: &["ec2:DeleteDhcpOptions"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let sets = items!(scan, scan.ec2.describe_dhcp_options().filters(scan.owned()))?;
        let found = sets.iter().filter_map(|set| {
            let domain =
                set.dhcp_configurations().iter().find(|option| option.key() == Some("domain-name"));
            let domain_name = domain
                .and_then(|domain| domain.values().first()?.value.clone())
                .unwrap_or_default();
            Some(scan.ec2_found(set.dhcp_options_id()?, Self { domain_name }, set.tags()))
        });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let option =
            |key, value| api::NewDhcpConfiguration::builder().key(key).values(value).build();
        let request = (cx.ec2.create_dhcp_options())
            .dhcp_configurations(option("domain-name", self.domain_name.as_str()))
            .dhcp_configurations(option("domain-name-servers", Self::RESOLVER))
            .tag_specifications(tagging(ResourceType::DhcpOptions, tags));
        let made = call!(cx, request)?;
        sent(made.dhcp_options().and_then(|set| set.dhcp_options_id()), "the options' ID").map(id)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.delete_dhcp_options().dhcp_options_id(old.id())).map(drop)
    }
}

impl Driver for DhcpAssociation {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeVpcs", "ec2:DescribeDhcpOptions"],
        create: &["ec2:AssociateDhcpOptions"],
        update: &[],
        delete: &["ec2:AssociateDhcpOptions"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let (vpcs, own) = futures::try_join!(vpcs(scan), scan.own::<DhcpOptions>())?;
        let found = vpcs.iter().filter_map(|vpc| {
            let options = own.iter().find(|options| vpc.dhcp_options_id() == Some(options.id()))?;
            let association =
                Self { vpc: Ref::new(vpc.vpc_id()?), options: Ref::new(options.id()) };
            Some(untagged(options.name.clone(), association, Attrs::new(), Owner::Kelson))
        });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        call!(
            cx,
            cx.ec2.associate_dhcp_options().vpc_id(&self.vpc).dhcp_options_id(&self.options)
        )?;
        Ok(Attrs::new())
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(
            cx,
            cx.ec2.associate_dhcp_options().vpc_id(&old.resource.vpc).dhcp_options_id("default")
        )
        .map(drop)
    }
}

/// Waits for the setting to show: a control-plane node's interface copies it once, at creation.
async fn set_public_ips(cx: &Cx<'_>, id: &str, on: bool) -> Result<()> {
    call!(cx, cx.ec2.modify_subnet_attribute().subnet_id(id).map_public_ip_on_launch(flag(on)))?;
    cx.until("the subnet to show its new setting", async || {
        let seen = items!(cx, cx.ec2.describe_subnets().subnet_ids(id))?;
        Ok(seen.iter().any(|subnet| subnet.map_public_ip_on_launch == Some(on)))
    })
    .await
}

pub(crate) fn read_subnet(scan: &Scan<'_>, subnet: &api::Subnet) -> Option<Found<Subnet>> {
    let settings = Subnet {
        vpc: Ref::new(subnet.vpc_id()?),
        zone: subnet.availability_zone.clone()?,
        cidr: subnet.cidr_block()?.parse().ok()?,
        public_ips: subnet.map_public_ip_on_launch() == Some(true),
    };
    Some(scan.ec2_found(subnet.subnet_id()?, settings, subnet.tags()))
}

impl Driver for Subnet {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeSubnets"],
        create: &["ec2:CreateSubnet", "ec2:CreateTags"],
        update: &["ec2:ModifySubnetAttribute", "ec2:CreateTags"],
        delete: &["ec2:DeleteSubnet"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let subnets = scan.subnets().await?;
        let own = subnets.iter().filter(|subnet| scan.owns(subnet.tags()));
        Ok(own.filter_map(|subnet| read_subnet(scan, subnet)).collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = (cx.ec2.create_subnet())
            .vpc_id(&self.vpc)
            .availability_zone(&self.zone)
            .cidr_block(self.cidr.to_string())
            .tag_specifications(tagging(ResourceType::Subnet, tags));
        let made = call!(cx, request)?;
        let subnet_id = sent(made.subnet().and_then(api::Subnet::subnet_id), "the subnet's ID")?;
        if self.public_ips {
            set_public_ips(cx, subnet_id, true).await?;
        }
        Ok(id(subnet_id))
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        set_public_ips(cx, old.id(), self.public_ips).await
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.delete_subnet().subnet_id(old.id())).map(drop)
    }

    async fn holders(old: &Found<Self>, cx: &Cx<'_>) -> Result<Vec<String>> {
        ec2::interfaces(cx, filter("subnet-id", [old.id()])).await
    }

    fn optional_actions(&self) -> Vec<&'static str> {
        Vec::from_iter(self.public_ips.then_some("ec2:ModifySubnetAttribute"))
    }
}

impl Driver for SharedTag {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeSubnets"],
        create: &["ec2:CreateTags"],
        update: &[],
        delete: &["ec2:DeleteTags"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let mut places: BTreeSet<_> = scan.wanted::<Self>().map(|(_, tag)| tag.place()).collect();
        let added = scan.model.map(|model| &model.former.subnet_tags);
        places.extend(added.into_iter().flatten().cloned());
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let (own, any_cluster) = (tags::ownership(scan.cluster), tags::ownership(""));
        let subnets = scan.subnets().await?;
        let found = places.into_iter().filter_map(|place| {
            let is_added = added.is_some_and(|added| added.contains(&place));
            let (id, key) = place;
            let has = ec2::tags(subnets.iter().find(|it| it.subnet_id() == Some(&id))?.tags());
            // Another cluster in the subnet has found the role's tag there, and relies on it.
            let is_shared =
                key != own && has.keys().any(|it| it.starts_with(&any_cluster) && *it != own);
            let owner = if is_added && !is_shared { Owner::Kelson } else { Owner::Foreign };
            let tag = Self { subnet: Ref::new(&id), value: has.get(&key)?.clone(), key };
            Some(untagged(format!("{} on {id}", tag.key), tag, Attrs::new(), owner))
        });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        ec2::tag(cx, self.subnet.as_str(), &Tags::from([(self.key.clone(), self.value.clone())]))
            .await?;
        Ok(Attrs::new())
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        let tag = api::Tag::builder().key(&old.resource.key).value(&old.resource.value).build();
        call!(cx, cx.ec2.delete_tags().resources(&old.resource.subnet).tags(tag)).map(drop)
    }
}
