//! Network interfaces, key pairs and instances.

use aws_sdk_ec2::primitives::Blob;
use aws_sdk_ec2::types::{self as api, InstanceStateName, ResourceType};
use itertools::Itertools;
use kelson_model::kinds::{Instance, KeyPair, NetworkInterface};
use kelson_model::{Attr, Attrs, Found, Owner, Ref, Tags};

use super::ec2::{self, filter, owned_by, tagging};
use super::{attrs, id, list, never_made, refs};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Result, sent};
use crate::observe::{Scan, VPC_CNI_TAG};

fn interface_attrs(interface: &api::NetworkInterface) -> Option<Attrs> {
    Some(attrs([
        (Attr::Id, interface.network_interface_id()?),
        (Attr::PrivateIp, interface.private_ip_address()?),
    ]))
}

impl Driver for NetworkInterface {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeNetworkInterfaces"],
        create: &["ec2:CreateNetworkInterface", "ec2:CreateTags"],
        update: &["ec2:ModifyNetworkInterfaceAttribute", "ec2:CreateTags"],
        delete: &["ec2:DeleteNetworkInterface"],
    };
    const MADE_BY_KUBERNETES: bool = true;

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let list =
            async |which| items!(scan, scan.ec2.describe_network_interfaces().filters(which));
        let interfaces = scan.owned_or_marked(VPC_CNI_TAG, list).await?;
        let goes_with_its_machine = |interface: &&api::NetworkInterface| {
            let attachment = interface.attachment().filter(|it| it.device_index() == Some(0));
            attachment.is_some_and(|it| it.delete_on_termination() == Some(true))
                && scan.owner(&ec2::tags(interface.tag_set())) != Owner::Kelson
        };
        let found = interfaces
            .iter()
            .filter(|interface| !goes_with_its_machine(interface))
            .unique_by(|interface| interface.network_interface_id())
            .filter_map(|interface| {
                let groups = refs(interface.groups().iter().filter_map(|group| group.group_id()));
                let settings = Self { subnet: Ref::new(interface.subnet_id()?), groups };
                let tags = ec2::tags(interface.tag_set());
                Some(scan.tagged(
                    interface.network_interface_id()?,
                    settings,
                    interface_attrs(interface)?,
                    tags,
                ))
            });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = (cx.ec2.create_network_interface())
            .client_token(&cx.token)
            .subnet_id(&self.subnet)
            .set_groups(list(&self.groups));
        let made =
            call!(cx, request.tag_specifications(tagging(ResourceType::NetworkInterface, tags)))?;
        sent(made.network_interface().and_then(interface_attrs), "the interface's ID and address")
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        let request = cx.ec2.modify_network_interface_attribute().network_interface_id(old.id());
        call!(cx, request.set_groups(list(&self.groups))).map(drop)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.delete_network_interface().network_interface_id(old.id())).map(drop)
    }

    async fn holders(old: &Found<Self>, cx: &Cx<'_>) -> Result<Vec<String>> {
        ec2::interfaces(cx, filter("network-interface-id", [old.id()])).await
    }
}

impl Driver for KeyPair {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeKeyPairs"],
        create: &["ec2:ImportKeyPair", "ec2:CreateTags"],
        update: &["ec2:CreateTags"],
        delete: &["ec2:DeleteKeyPair"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let pairs = call!(scan, scan.ec2.describe_key_pairs())?;
        let prefix = format!("kubernetes.{}-", scan.cluster);
        let found = pairs.key_pairs().iter().filter_map(|pair| {
            let name = pair.key_name().filter(|name| name.starts_with(&prefix))?;
            let settings = Self { name: name.to_owned(), public_key: String::new() };
            Some(scan.tagged(name, settings, id(pair.key_pair_id()?), ec2::tags(pair.tags())))
        });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = cx
            .ec2
            .import_key_pair()
            .key_name(&self.name)
            .public_key_material(Blob::new(self.public_key.as_str()));
        let made = call!(cx, request.tag_specifications(tagging(ResourceType::KeyPair, tags)))?;
        sent(made.key_pair_id(), "the key pair's ID").map(id)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.delete_key_pair().key_name(&old.resource.name)).map(drop)
    }
}

async fn unterminated(cx: &Cx<'_>, which: api::Filter) -> Result<Vec<api::Instance>> {
    let reservations = items!(cx, cx.ec2.describe_instances().filters(which))?;
    let all =
        reservations.into_iter().flat_map(|reservation| reservation.instances.unwrap_or_default());
    // Terminated instances stay listed for an hour.
    Ok(all
        .filter(|it| {
            it.state().and_then(|state| state.name()) != Some(&InstanceStateName::Terminated)
        })
        .collect())
}

pub(crate) async fn instances(cx: &Cx<'_>, cluster: &str) -> Result<Vec<api::Instance>> {
    unterminated(cx, owned_by(cluster)).await
}

impl Driver for Instance {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeInstances"],
        create: &[],
        update: &[],
        delete: &["ec2:TerminateInstances"],
    };
    const MADE_BY_KUBERNETES: bool = true;

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        if !scan.sweep {
            return Ok(Vec::new());
        }
        let instances = instances(scan, scan.cluster).await?;
        // Those of a group go with it.
        let loose = instances
            .iter()
            .filter(|it| !ec2::tags(it.tags()).contains_key("aws:autoscaling:groupName"));
        let found = loose.filter_map(|instance| {
            Some(scan.ec2_found(
                instance.instance_id()?,
                Self { subnet: instance.subnet_id().map(Ref::new) },
                instance.tags(),
            ))
        });
        Ok(found.collect())
    }

    async fn create(&self, _: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        never_made("instances outside Auto Scaling groups")
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.terminate_instances().instance_ids(old.id()))?;
        let gone =
            async || Ok(unterminated(cx, filter("instance-id", [old.id()])).await?.is_empty());
        cx.until("the instance to terminate", gone).await
    }
}
