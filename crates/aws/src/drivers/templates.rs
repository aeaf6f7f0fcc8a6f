use std::collections::{BTreeSet, HashMap};
use std::io::{Read, Write};

use aws_sdk_ec2::types::{
    self as api, RequestLaunchTemplateData, ResourceType, ResponseLaunchTemplateData,
};
use base64::prelude::*;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use kelson_model::kinds::{
    AutoscalingGroup, Device, Disk, InterfaceAttachment, LaunchTemplate, Metadata, Spot, UserData,
};
use kelson_model::{Attrs, Found, Ref, Tags};
use kelson_protocol::tags::NODE_POOL;

use super::ec2::{self, tagging};
use super::{id, list, nonempty, refs};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Error, Result, sent};
use crate::observe::Scan;

const PAGE: i32 = 200;

impl Driver for LaunchTemplate {
    const ACTIONS: Actions = Actions {
        list: &["ec2:DescribeLaunchTemplates", "ec2:DescribeLaunchTemplateVersions"],
        create: &["ec2:CreateLaunchTemplate", "ec2:CreateTags"],
        update: &["ec2:CreateLaunchTemplateVersion", "ec2:CreateTags"],
        delete: &["ec2:DeleteLaunchTemplate"],
    };
    const MADE_BY_KUBERNETES: bool = true;

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let request = scan.ec2.describe_launch_templates().filters(scan.owned());
        let mut templates = items!(scan, request.max_results(PAGE))?;
        // Karpenter's come and go by the minute, and matter only when the cluster goes.
        templates.retain(|it| scan.sweep || !ec2::tags(it.tags()).contains_key(NODE_POOL));
        // What is about to be deleted need not be read.
        let wanted = templates.iter().filter(|_| !scan.sweep);
        let wanted: BTreeSet<_> =
            wanted.filter_map(api::LaunchTemplate::launch_template_id).collect();
        let mut latest = latest_versions(scan, wanted.clone()).await?;
        // One listing can lag behind the other.
        for template in wanted {
            if !latest.contains_key(template) {
                let data = version(scan, template, AutoscalingGroup::TEMPLATE_VERSION).await?;
                latest.insert(template.to_owned(), sent(data, "the template's version")?);
            }
        }
        let found = templates.iter().filter_map(|template| {
            let (name, template_id) =
                (template.launch_template_name()?, template.launch_template_id()?);
            let data = latest.remove(template_id);
            let data = data.unwrap_or_else(|| ResponseLaunchTemplateData::builder().build());
            Some(scan.tagged(name, read(name, &data), id(template_id), ec2::tags(template.tags())))
        });
        Ok(found.collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = (cx.ec2.create_launch_template())
            .client_token(&cx.token)
            .launch_template_name(&self.name)
            .launch_template_data(write(self)?);
        let made =
            call!(cx, request.tag_specifications(tagging(ResourceType::LaunchTemplate, tags)))?;
        sent(made.launch_template().and_then(|it| it.launch_template_id()), "the template's ID")
            .map(id)
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        let request = cx.ec2.create_launch_template_version().launch_template_id(old.id());
        let made = call!(cx, request.client_token(&cx.token).launch_template_data(write(self)?))?;
        await_version(cx, old.id(), made.launch_template_version()).await
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.ec2.delete_launch_template().launch_template_id(old.id())).map(drop)
    }
}

/// Waits until the version that was `made` shows. A roll that follows at once would otherwise find
/// the machines up to date.
pub(crate) async fn await_version(
    cx: &Cx<'_>,
    template: &str,
    made: Option<&api::LaunchTemplateVersion>,
) -> Result<()> {
    let number = made.and_then(|it| it.version_number);
    cx.until("the new version to show", async || {
        let seen = call!(cx, cx.ec2.describe_launch_templates().launch_template_ids(template))?;
        Ok(seen.launch_templates().iter().any(|it| it.latest_version_number >= number))
    })
    .await
}

pub(crate) async fn version(
    scan: &Scan<'_>,
    template: &str,
    version: &str,
) -> Result<Option<ResponseLaunchTemplateData>> {
    let request = scan.ec2.describe_launch_template_versions().launch_template_id(template);
    let mut listed =
        call!(scan, request.versions(version))?.launch_template_versions.unwrap_or_default();
    Ok(listed.pop().and_then(|it| it.launch_template_data))
}

/// The latest version of each of the templates with the IDs in `missing` that EC2 lists.
///
/// EC2 gives those of one template or of all in the region, which is read only as far as need be.
pub(crate) async fn latest_versions(
    scan: &Scan<'_>,
    mut missing: BTreeSet<&str>,
) -> Result<HashMap<String, ResponseLaunchTemplateData>> {
    let request =
        scan.ec2.describe_launch_template_versions().versions(AutoscalingGroup::TEMPLATE_VERSION);
    let (mut token, mut versions) = (None, Vec::new());
    while !missing.is_empty() {
        let page = call!(scan, request.clone().max_results(PAGE).set_next_token(token))?;
        let listed = page.launch_template_versions.into_iter().flatten();
        versions.extend(
            listed.filter(|it| it.launch_template_id().is_some_and(|id| missing.remove(id))),
        );
        token = nonempty(page.next_token.as_deref());
        if token.is_none() {
            break;
        }
    }
    Ok(versions
        .into_iter()
        .filter_map(|it| it.launch_template_id.zip(it.launch_template_data))
        .collect())
}

fn write(template: &LaunchTemplate) -> Result<RequestLaunchTemplateData> {
    let LaunchTemplate {
        name: _,
        image,
        instance_type,
        key_name,
        profile,
        network,
        devices,
        metadata,
        detailed_monitoring,
        ebs_optimized,
        cpu_credits,
        tenancy,
        spot,
        user_data,
        machine_tags: _,
        interface_tags: _,
    } = template;
    let metadata = api::LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .http_endpoint(api::LaunchTemplateInstanceMetadataEndpointState::Enabled)
        .http_tokens(metadata.tokens().into())
        .http_put_response_hop_limit(metadata.hop_limit)
        .instance_metadata_tags(api::LaunchTemplateInstanceMetadataTagsState::Disabled);
    let tagged = template.tagged().map(|(kind, tags)| {
        api::LaunchTemplateTagSpecificationRequest::builder()
            .resource_type(kind.into())
            .set_tags(Some(ec2::tag_list(tags)))
            .build()
    });
    let credits = |credits| api::CreditSpecificationRequest::builder().cpu_credits(credits).build();
    let placement = |tenancy: &str| {
        api::LaunchTemplatePlacementRequest::builder().tenancy(tenancy.into()).build()
    };
    let data = RequestLaunchTemplateData::builder()
        .image_id(image)
        .instance_type(instance_type.as_str().into())
        .set_key_name(key_name.clone())
        .iam_instance_profile(
            api::LaunchTemplateIamInstanceProfileSpecificationRequest::builder()
                .name(profile)
                .build(),
        )
        .network_interfaces(write_network(network))
        .set_block_device_mappings(Some(devices.iter().map(write_device).collect()))
        .metadata_options(metadata.build())
        .monitoring(
            api::LaunchTemplatesMonitoringRequest::builder().enabled(*detailed_monitoring).build(),
        )
        .set_ebs_optimized(*ebs_optimized)
        .set_credit_specification(cpu_credits.as_ref().map(credits))
        .set_placement(tenancy.as_deref().map(placement))
        .set_instance_market_options(spot.as_ref().map(write_spot))
        .set_user_data(user_data.as_ref().map(encode).transpose()?)
        .set_tag_specifications(Some(tagged.collect()));
    Ok(data.build())
}

fn write_network(
    network: &InterfaceAttachment,
) -> api::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
    let primary =
        api::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder().device_index(0);
    let primary = match network {
        InterfaceAttachment::Fixed(interface) => {
            primary.network_interface_id(interface).delete_on_termination(false)
        }
        InterfaceAttachment::Own { groups, public_ip } => primary
            .set_groups(list(groups))
            .associate_public_ip_address(*public_ip)
            .delete_on_termination(true),
    };
    primary.build()
}

fn write_device(
    Device { name, disk, delete_on_termination }: &Device,
) -> api::LaunchTemplateBlockDeviceMappingRequest {
    let ebs = api::LaunchTemplateEbsBlockDeviceRequest::builder()
        .volume_size(disk.size)
        .volume_type(disk.volume_type.as_str().into())
        .set_iops(disk.iops)
        .set_throughput(disk.throughput)
        .encrypted(disk.encrypted)
        .set_kms_key_id(disk.key.clone())
        .delete_on_termination(*delete_on_termination);
    api::LaunchTemplateBlockDeviceMappingRequest::builder()
        .device_name(name)
        .ebs(ebs.build())
        .build()
}

fn write_spot(
    Spot { max_price, on_interruption }: &Spot,
) -> api::LaunchTemplateInstanceMarketOptionsRequest {
    let options = api::LaunchTemplateSpotMarketOptionsRequest::builder()
        .set_max_price(max_price.clone())
        .set_instance_interruption_behavior(on_interruption.as_deref().map(Into::into));
    let market = api::LaunchTemplateInstanceMarketOptionsRequest::builder()
        .market_type(api::MarketType::Spot);
    market.spot_options(options.build()).build()
}

fn encode(UserData { text, compressed }: &UserData) -> Result<String> {
    if !compressed {
        return Ok(BASE64_STANDARD.encode(text));
    }
    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    let packed = gzip.write_all(text.as_bytes()).and_then(|()| gzip.finish());
    packed
        .map(|bytes| BASE64_STANDARD.encode(bytes))
        .map_err(|error| Error::Unexpected(error.to_string()))
}

fn decode(encoded: &str) -> Option<UserData> {
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    let mut text = String::new();
    Some(match GzDecoder::new(bytes.as_slice()).read_to_string(&mut text) {
        Ok(_) => UserData { text, compressed: true },
        Err(_) => {
            UserData { text: String::from_utf8_lossy(&bytes).into_owned(), compressed: false }
        }
    })
}

/// Anybody may have made the latest version, so nothing in it is taken for granted.
pub(crate) fn read(name: &str, data: &ResponseLaunchTemplateData) -> LaunchTemplate {
    let metadata = data.metadata_options();
    let tags_of = |kind| {
        let found = data.tag_specifications().iter().find(|it| it.resource_type() == Some(&kind));
        found.map(|it| ec2::tags(it.tags())).unwrap_or_default()
    };
    LaunchTemplate {
        name: name.to_owned(),
        image: data.image_id.clone().unwrap_or_default(),
        instance_type: data.instance_type().map(ToString::to_string).unwrap_or_default(),
        key_name: nonempty(data.key_name()),
        profile: Ref::new(
            data.iam_instance_profile().and_then(|it| it.name().or(it.arn())).unwrap_or_default(),
        ),
        network: read_network(data.network_interfaces().first()),
        devices: data.block_device_mappings().iter().filter_map(read_device).collect(),
        metadata: Metadata {
            tokens_required: metadata.and_then(|it| it.http_tokens())
                == Some(&api::LaunchTemplateHttpTokensState::Required),
            hop_limit: metadata.and_then(|it| it.http_put_response_hop_limit).unwrap_or(1),
        },
        detailed_monitoring: data.monitoring().and_then(|it| it.enabled) == Some(true),
        ebs_optimized: data.ebs_optimized,
        cpu_credits: data.credit_specification().and_then(|it| it.cpu_credits.clone()),
        tenancy: data.placement().and_then(|it| it.tenancy()).map(ToString::to_string),
        spot: data.instance_market_options().map(|market| Spot {
            max_price: market.spot_options().and_then(|it| nonempty(it.max_price())),
            on_interruption: market
                .spot_options()
                .and_then(|it| it.instance_interruption_behavior())
                .map(ToString::to_string),
        }),
        user_data: data.user_data().and_then(decode),
        machine_tags: tags_of(ResourceType::Instance),
        interface_tags: tags_of(ResourceType::NetworkInterface),
    }
}

fn read_network(
    primary: Option<&api::LaunchTemplateInstanceNetworkInterfaceSpecification>,
) -> InterfaceAttachment {
    match primary.and_then(|primary| primary.network_interface_id()) {
        Some(interface) => InterfaceAttachment::Fixed(Ref::new(interface)),
        None => InterfaceAttachment::Own {
            groups: refs(primary.into_iter().flat_map(|primary| primary.groups.iter().flatten())),
            public_ip: primary.and_then(|primary| primary.associate_public_ip_address)
                == Some(true),
        },
    }
}

fn read_device(mapping: &api::LaunchTemplateBlockDeviceMapping) -> Option<Device> {
    let ebs = mapping.ebs()?;
    let disk = Disk {
        size: ebs.volume_size.unwrap_or_default(),
        volume_type: ebs.volume_type().map(ToString::to_string).unwrap_or_default(),
        iops: ebs.iops,
        throughput: ebs.throughput,
        encrypted: ebs.encrypted == Some(true),
        key: nonempty(ebs.kms_key_id()),
    };
    Some(Device {
        name: mapping.device_name.clone()?,
        disk,
        delete_on_termination: ebs.delete_on_termination != Some(false),
    })
}
