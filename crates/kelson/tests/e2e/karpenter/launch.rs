//! The calls by which Karpenter turns an EC2NodeClass and a NodePool into an instance.

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{
    CreateFleetInstance, FleetLaunchTemplateConfigRequest, FleetLaunchTemplateOverridesRequest,
    FleetLaunchTemplateSpecificationRequest, FleetType, LaunchTemplateBlockDeviceMappingRequest,
    LaunchTemplateEbsBlockDeviceRequest, LaunchTemplateIamInstanceProfileSpecificationRequest,
    LaunchTemplateInstanceMetadataOptionsRequest,
    LaunchTemplateInstanceNetworkInterfaceSpecificationRequest, RequestLaunchTemplateData,
    ResourceType, Tag, TagSpecification, TargetCapacitySpecificationRequest,
};
use base64::prelude::*;
use serde_json::Value;

/// Launches one machine of `cluster`, of the first type and in the first subnet, and gives its ID.
pub(super) async fn launch(ec2: &Client, cluster: &str, class: &Value, pool: &Value) -> String {
    let (name, spec) = (text(&pool["metadata"]["name"]), &class["spec"]);
    let own = [
        (format!("kubernetes.io/cluster/{cluster}"), "owned"),
        ("karpenter.sh/nodepool".to_owned(), name),
        ("karpenter.k8s.aws/ec2nodeclass".to_owned(), name),
        ("eks:eks-cluster-name".to_owned(), cluster),
    ];
    let of_class =
        spec["tags"].as_object().unwrap().iter().map(|(key, it)| (key.clone(), text(it)));
    let tags: Vec<_> = of_class
        .chain(own)
        .map(|(key, value)| Tag::builder().key(key).value(value).build())
        .collect();
    let tagged =
        |kind| TagSpecification::builder().resource_type(kind).set_tags(Some(tags.clone())).build();

    let template = format!("karpenter.k8s.aws/{}", fastrand::u64(..));
    let making = ec2.create_launch_template().launch_template_name(&template);
    let making = making.tag_specifications(tagged(ResourceType::LaunchTemplate));
    making.launch_template_data(template_data(spec)).send().await.unwrap();

    let allowed = |key: &str| {
        let mut requirements = items(&pool["spec"]["template"]["spec"]["requirements"]);
        let values = &requirements.find(|it| it["key"] == key).unwrap()["values"];
        items(values).map(text).collect::<Vec<_>>()
    };
    let choice = FleetLaunchTemplateOverridesRequest::builder()
        .instance_type(allowed("node.kubernetes.io/instance-type")[0].into())
        .subnet_id(text(&spec["subnetSelectorTerms"][0]["id"]))
        .image_id(text(&spec["amiSelectorTerms"][0]["id"]));
    let latest = FleetLaunchTemplateSpecificationRequest::builder()
        .launch_template_name(template)
        .version("$Latest");
    let config = FleetLaunchTemplateConfigRequest::builder()
        .launch_template_specification(latest.build())
        .overrides(choice.build());
    let is_spot = allowed("karpenter.sh/capacity-type").contains(&"spot");
    let capacity = TargetCapacitySpecificationRequest::builder()
        .total_target_capacity(1)
        .default_target_capacity_type(if is_spot { "spot" } else { "on-demand" }.into());
    let kinds = [ResourceType::Fleet, ResourceType::Instance, ResourceType::Volume];
    let fleet = (ec2.create_fleet().r#type(FleetType::Instant))
        .launch_template_configs(config.build())
        .target_capacity_specification(capacity.build())
        .set_tag_specifications(Some(kinds.map(tagged).into()));
    let fleet = fleet.send().await.unwrap();
    fleet.instances().iter().flat_map(CreateFleetInstance::instance_ids).next().unwrap().clone()
}

fn template_data(spec: &Value) -> RequestLaunchTemplateData {
    let number = |value: &Value| value.as_i64().map(|it| it.try_into().unwrap());
    let device = |mapping: &Value| {
        let ebs = &mapping["ebs"];
        let disk = LaunchTemplateEbsBlockDeviceRequest::builder()
            .volume_size(text(&ebs["volumeSize"]).strip_suffix("Gi").unwrap().parse().unwrap())
            .volume_type(text(&ebs["volumeType"]).into())
            .set_iops(number(&ebs["iops"]))
            .set_throughput(number(&ebs["throughput"]))
            .set_encrypted(ebs["encrypted"].as_bool())
            .set_delete_on_termination(ebs["deleteOnTermination"].as_bool());
        let named = LaunchTemplateBlockDeviceMappingRequest::builder();
        named.device_name(text(&mapping["deviceName"])).ebs(disk.build()).build()
    };
    let groups =
        items(&spec["securityGroupSelectorTerms"]).map(|term| text(&term["id"]).to_owned());
    let interface = LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
        .device_index(0)
        .set_associate_public_ip_address(spec["associatePublicIPAddress"].as_bool())
        .set_groups(Some(groups.collect()));
    let metadata = LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .http_tokens(text(&spec["metadataOptions"]["httpTokens"]).into())
        .set_http_put_response_hop_limit(number(
            &spec["metadataOptions"]["httpPutResponseHopLimit"],
        ));
    let profile = LaunchTemplateIamInstanceProfileSpecificationRequest::builder();
    RequestLaunchTemplateData::builder()
        .image_id(text(&spec["amiSelectorTerms"][0]["id"]))
        .iam_instance_profile(profile.name(text(&spec["instanceProfile"])).build())
        .network_interfaces(interface.build())
        .metadata_options(metadata.build())
        .set_block_device_mappings(Some(items(&spec["blockDeviceMappings"]).map(device).collect()))
        .user_data(BASE64_STANDARD.encode(text(&spec["userData"])))
        .build()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}
