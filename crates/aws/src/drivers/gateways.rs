use aws_sdk_ec2::types::{self as api, DomainType, NatGatewayState, ResourceType};
use kelson_model::kinds::{
    AddressAssociation, ElasticIp, InternetGateway, NatGateway, NetworkInterface,
};
use kelson_model::{Attr, Attrs, Found, Owner, Ref, Tags};

use super::ec2::{self, filter, tagging};
use super::{attrs, id};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Error, Result, Tolerate, sent};
use crate::observe::{Scan, untagged};

/// Moves the gateway `id` from where `old` has it to where `new` wants it.
async fn reattach(
    cx: &Cx<'_>,
    id: &str,
    old: &InternetGateway,
    new: &InternetGateway,
) -> Result<()> {
    if let Some(vpc) = &old.vpc {
        call!(cx, cx.ec2.detach_internet_gateway().internet_gateway_id(id).vpc_id(vpc))
            .unless(|error| error.code() == "Gateway.NotAttached" || error.is_absent())?;
    }
    if let Some(vpc) = &new.vpc {
        call!(cx, cx.ec2.attach_internet_gateway().internet_gateway_id(id).vpc_id(vpc))?;
        // A NAT gateway that is made before then is accepted, and fails later.
        cx.until("the gateway to be attached", async || {
            let seen = items!(cx, cx.ec2.describe_internet_gateways().internet_gateway_ids(id))?;
            Ok(seen.iter().any(|gateway| !gateway.attachments().is_empty()))
        })
        .await?;
    }
    Ok(())
}

const DETACHED: InternetGateway = InternetGateway { vpc: None };

impl Driver for InternetGateway {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeInternetGateways"],
        create: &["ec2:CreateInternetGateway", "ec2:AttachInternetGateway", "ec2:CreateTags"],
        update: &["ec2:AttachInternetGateway", "ec2:CreateTags"],
        delete: &["ec2:DetachInternetGateway", "ec2:DeleteInternetGateway"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let gateways = items!(scan, scan.ec2.describe_internet_gateways().filters(scan.owned()))?;
        let found = gateways.iter().filter_map(|gateway| {
            let vpc = gateway
                .attachments()
                .first()
                .and_then(|attachment| attachment.vpc_id())
                .map(Ref::new);
            Some(scan.ec2_found(gateway.internet_gateway_id()?, Self { vpc }, gateway.tags()))
        });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = cx.ec2.create_internet_gateway();
        let made =
            call!(cx, request.tag_specifications(tagging(ResourceType::InternetGateway, tags)))?;
        let gateway = sent(
            made.internet_gateway().and_then(|it| it.internet_gateway_id()),
            "the gateway's ID",
        )?;
        reattach(cx, gateway, &DETACHED, self).await?;
        Ok(id(gateway))
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        reattach(cx, old.id(), &old.resource, self).await
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        reattach(cx, old.id(), &old.resource, &DETACHED).await?;
        call!(cx, cx.ec2.delete_internet_gateway().internet_gateway_id(old.id())).map(drop)
    }

    async fn holders(old: &Found<Self>, cx: &Cx<'_>) -> Result<Vec<String>> {
        ec2::interfaces(cx, filter("vpc-id", &old.resource.vpc)).await
    }
}

async fn addresses(scan: &Scan<'_>) -> Result<Vec<api::Address>> {
    Ok(scan.addresses().await?.iter().filter(|it| scan.owns(it.tags())).cloned().collect())
}

fn address_attrs(allocation: Option<&str>, address: Option<&str>) -> Option<Attrs> {
    Some(attrs([(Attr::Id, allocation?), (Attr::PublicIp, address?)]))
}

pub(crate) fn read_address(scan: &Scan<'_>, address: &api::Address) -> Option<Found<ElasticIp>> {
    let attrs = address_attrs(address.allocation_id(), address.public_ip())?;
    Some(scan.tagged(address.public_ip()?, ElasticIp, attrs, ec2::tags(address.tags())))
}

impl Driver for ElasticIp {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeAddresses"],
        create: &["ec2:AllocateAddress", "ec2:CreateTags"],
        update: &["ec2:CreateTags"],
        delete: &["ec2:ReleaseAddress"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        Ok(addresses(scan).await?.iter().filter_map(|it| read_address(scan, it)).collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = cx.ec2.allocate_address().domain(DomainType::Vpc);
        let made = call!(cx, request.tag_specifications(tagging(ResourceType::ElasticIp, tags)))?;
        sent(address_attrs(made.allocation_id(), made.public_ip()), "the address")
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.release_address().allocation_id(old.id())).map(drop)
    }

    async fn holders(old: &Found<Self>, cx: &Cx<'_>) -> Result<Vec<String>> {
        ec2::interfaces(cx, filter("association.allocation-id", [old.id()])).await
    }
}

impl Driver for AddressAssociation {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeAddresses", "ec2:DescribeNetworkInterfaces"],
        create: &["ec2:AssociateAddress"],
        update: &[],
        delete: &["ec2:DisassociateAddress"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let (addresses, interfaces) =
            futures::try_join!(addresses(scan), scan.own::<NetworkInterface>())?;
        let found = addresses.iter().filter_map(|address| {
            let interface =
                interfaces.iter().find(|own| address.network_interface_id() == Some(own.id()))?;
            let association = Self {
                address: Ref::new(address.allocation_id()?),
                interface: Ref::new(interface.id()),
            };
            Some(untagged(
                interface.name.clone(),
                association,
                id(address.association_id()?),
                Owner::Kelson,
            ))
        });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        let made = call!(
            cx,
            cx.ec2
                .associate_address()
                .allocation_id(&self.address)
                .network_interface_id(&self.interface)
        )?;
        sent(made.association_id(), "the association's ID").map(id)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.disassociate_address().association_id(old.id())).map(drop)
    }
}

async fn nat_gateway(cx: &Cx<'_>, id: &str) -> Result<Option<api::NatGateway>> {
    Ok(items!(cx, cx.ec2.describe_nat_gateways().nat_gateway_ids(id))?.pop())
}

/// Those that are deleted or failed stay listed for a while. One on its way out is of no use
/// either, but still holds its subnet and address.
pub(crate) fn read_nat(scan: &Scan<'_>, gateway: &api::NatGateway) -> Option<Found<NatGateway>> {
    let is_alive = match gateway.state()? {
        NatGatewayState::Pending | NatGatewayState::Available => true,
        state => scan.sweep && *state == NatGatewayState::Deleting,
    };
    let addresses = gateway.nat_gateway_addresses();
    let primary = addresses.iter().find(|address| address.is_primary() != Some(false));
    let address = Ref::new(primary.and_then(|it| it.allocation_id()).unwrap_or_default());
    let settings = NatGateway { subnet: Ref::new(gateway.subnet_id()?), address };
    let id = gateway.nat_gateway_id().filter(|_| is_alive)?;
    Some(scan.ec2_found(id, settings, gateway.tags()))
}

impl Driver for NatGateway {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeNatGateways"],
        create: &["ec2:CreateNatGateway", "ec2:CreateTags"],
        update: &["ec2:CreateTags"],
        delete: &["ec2:DeleteNatGateway"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let gateways = scan.nat_gateways().await?;
        let owned = gateways.iter().filter(|gateway| scan.owns(gateway.tags()));
        Ok(owned.filter_map(|gateway| read_nat(scan, gateway)).collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = (cx.ec2.create_nat_gateway())
            .client_token(&cx.token)
            .subnet_id(&self.subnet)
            .allocation_id(&self.address);
        let made = call!(cx, request.tag_specifications(tagging(ResourceType::Natgateway, tags)))?;
        let gateway =
            sent(made.nat_gateway().and_then(|it| it.nat_gateway_id()), "the gateway's ID")?;
        cx.until("the NAT gateway to become available", async || {
            match nat_gateway(cx, gateway).await? {
                Some(api::NatGateway {
                    state: Some(NatGatewayState::Failed),
                    failure_message,
                    ..
                }) => Err(Error::Unexpected(format!(
                    "{gateway} failed: {}",
                    failure_message.unwrap_or_default()
                ))),
                seen => Ok(seen.is_some_and(|seen| seen.state == Some(NatGatewayState::Available))),
            }
        })
        .await?;
        Ok(id(gateway))
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.delete_nat_gateway().nat_gateway_id(old.id()))?;
        cx.until("the NAT gateway to be deleted", async || {
            Ok(nat_gateway(cx, old.id())
                .await?
                .is_none_or(|seen| seen.state == Some(NatGatewayState::Deleted)))
        })
        .await
    }
}
