//! An account as kOps leaves it for a cluster without DNS, with one control-plane node and a worker.

use aws_sdk_autoscaling::types as scaling;
use aws_sdk_ec2::types::{self as ec2, Filter, ResourceType, Tag, TagSpecification};
use aws_sdk_elasticloadbalancingv2::types as elb;
use base64::prelude::{BASE64_STANDARD, Engine};
use kelson_store::Bucket;
use serde_json::json;

use super::written::{BUCKET, NAME, Written};
use crate::harness::{REGION, Rig};

const ANYWHERE: &str = "0.0.0.0/0";

fn tags(more: &[(&str, &str)]) -> Vec<(String, String)> {
    let ownership = format!("kubernetes.io/cluster/{NAME}");
    let all = [("KubernetesCluster", NAME), (&ownership, "owned")]
        .into_iter()
        .chain(more.iter().copied());
    all.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn tagged(kind: ResourceType, more: &[(&str, &str)]) -> TagSpecification {
    let all =
        tags(more).into_iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
    TagSpecification::builder().resource_type(kind).set_tags(Some(all.collect())).build()
}

struct Network {
    vpc: String,
    subnet: String,
    group: String,
}

/// Gives what the store holds, and the IDs of the control-plane node and of the worker.
pub(super) async fn fill(rig: &Rig) -> (Written, [String; 2]) {
    let mut written = Written::new(
        &["a"],
        &json!({
            "topology": {"dns": {"type": "None"}},
            "api": {"loadBalancer": {"class": "Network", "type": "Public"}},
            "networking": {"kubenet": {}},
        }),
    );
    written.objects.insert("pki/ssh/public/admin/0a1b".into(), "ssh-ed25519 AAAA me".into());
    let bucket = Bucket::new(&rig.aws, BUCKET, REGION);
    let place =
        aws_sdk_s3::types::CreateBucketConfiguration::builder().location_constraint(REGION.into());
    let request = bucket.client().create_bucket().bucket(BUCKET);
    request.create_bucket_configuration(place.build()).send().await.unwrap();
    for (path, text) in &written.objects {
        bucket.put(&format!("{NAME}/{path}"), text.clone()).await.unwrap();
    }

    let network = network(rig).await;
    let (address, targets) = balancer(rig, &network).await;
    let mut machines = Vec::new();
    for (name, plural, targets) in [("cp-a", "masters", targets), ("nodes", "nodes", Vec::new())] {
        let user_data = written.user_data(name, Some(&address));
        machines.push(group(rig, &network, (name, plural), &user_data, targets).await);
    }
    let client = aws_sdk_ec2::Client::new(&rig.aws);
    let marks = [("k8s.io/etcd/main", "a/a"), ("k8s.io/role/control-plane", "1")];
    let volume =
        client.create_volume().availability_zone(format!("{REGION}a")).size(20).encrypted(true);
    let volume =
        volume.tag_specifications(tagged(ResourceType::Volume, &marks)).send().await.unwrap();
    let attach = client.attach_volume().set_volume_id(volume.volume_id).device("/dev/xvdu");
    attach.instance_id(&machines[0]).send().await.unwrap();
    (written, machines.try_into().unwrap())
}

async fn network(rig: &Rig) -> Network {
    let client = aws_sdk_ec2::Client::new(&rig.aws);
    let vpc = client.create_vpc().cidr_block("10.0.0.0/16").send().await.unwrap();
    let vpc = vpc.vpc.unwrap().vpc_id.unwrap();
    let on = ec2::AttributeBooleanValue::builder().value(true).build();
    client.modify_vpc_attribute().vpc_id(&vpc).enable_dns_hostnames(on).send().await.unwrap();
    let subnet = client.create_subnet().vpc_id(&vpc).cidr_block("10.0.1.0/24");
    let name = tagged(ResourceType::Subnet, &[("Name", &format!("a.{NAME}"))]);
    let subnet =
        subnet.availability_zone(format!("{REGION}a")).tag_specifications(name).send().await;
    let gateway = client.create_internet_gateway().send().await.unwrap().internet_gateway.unwrap();
    let gateway = gateway.internet_gateway_id.unwrap();
    client
        .attach_internet_gateway()
        .internet_gateway_id(&gateway)
        .vpc_id(&vpc)
        .send()
        .await
        .unwrap();
    let ours = Filter::builder().name("vpc-id").values(&vpc).build();
    let tables = client.describe_route_tables().filters(ours).send().await.unwrap();
    let route =
        client.create_route().set_route_table_id(tables.route_tables()[0].route_table_id.clone());
    route.destination_cidr_block(ANYWHERE).gateway_id(gateway).send().await.unwrap();
    let group = client.create_security_group().vpc_id(&vpc).group_name("all").description("all");
    let group = group.send().await.unwrap().group_id.unwrap();
    let rule = client.authorize_security_group_ingress().group_id(&group);
    rule.ip_protocol("-1").cidr_ip(ANYWHERE).send().await.unwrap();
    Network { vpc, subnet: subnet.unwrap().subnet.unwrap().subnet_id.unwrap(), group }
}

/// Gives its private address, and its target groups.
async fn balancer(rig: &Rig, network: &Network) -> (String, Vec<String>) {
    let client = aws_sdk_elasticloadbalancingv2::Client::new(&rig.aws);
    let tags = tags(&[("Name", &format!("api.{NAME}"))]).into_iter();
    let tags = tags.map(|(key, value)| elb::Tag::builder().key(key).value(value).build());
    let request = client.create_load_balancer().name("api-shop").r#type("network".into());
    let request = request.subnets(&network.subnet).security_groups(&network.group);
    let made = request.set_tags(Some(tags.collect())).send().await.unwrap();
    let mut targets = Vec::new();
    for port in [443, 3988] {
        let group = client.create_target_group().name(format!("tcp-{port}")).vpc_id(&network.vpc);
        let group = group.protocol("TCP".into()).port(port).send().await.unwrap();
        let arn = group.target_groups()[0].target_group_arn().unwrap();
        let forward = elb::Action::builder().r#type("forward".into()).target_group_arn(arn).build();
        let listener =
            client.create_listener().protocol("TCP".into()).port(port).default_actions(forward);
        let balancer = made.load_balancers()[0].load_balancer_arn.clone();
        listener.set_load_balancer_arn(balancer).send().await.unwrap();
        targets.push(arn.to_owned());
    }
    let interfaces =
        aws_sdk_ec2::Client::new(&rig.aws).describe_network_interfaces().send().await.unwrap();
    (interfaces.network_interfaces()[0].private_ip_address.clone().unwrap(), targets)
}

/// Gives the ID of the group's one machine.
async fn group(
    rig: &Rig,
    network: &Network,
    (name, plural): (&str, &str),
    user_data: &str,
    targets: Vec<String>,
) -> String {
    let (iam, role) = (aws_sdk_iam::Client::new(&rig.aws), format!("{plural}.{NAME}"));
    let policy = |statement| json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    let trust = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}});
    iam.create_role()
        .role_name(&role)
        .assume_role_policy_document(policy(trust))
        .send()
        .await
        .unwrap();
    let rights = policy(json!({"Effect": "Allow", "Action": "*", "Resource": "*"}));
    iam.put_role_policy()
        .role_name(&role)
        .policy_name(&role)
        .policy_document(rights)
        .send()
        .await
        .unwrap();
    iam.create_instance_profile().instance_profile_name(&role).send().await.unwrap();
    iam.add_role_to_instance_profile()
        .instance_profile_name(&role)
        .role_name(&role)
        .send()
        .await
        .unwrap();

    let client = aws_sdk_ec2::Client::new(&rig.aws);
    let amd64 = Filter::builder().name("architecture").values("x86_64").build();
    let images = client.describe_images().filters(amd64).send().await.unwrap();
    let interface = ec2::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder();
    let interface =
        interface.device_index(0).groups(&network.group).associate_public_ip_address(true);
    let profile = ec2::LaunchTemplateIamInstanceProfileSpecificationRequest::builder().name(role);
    let data = ec2::RequestLaunchTemplateData::builder()
        .set_image_id(images.images()[0].image_id.clone())
        .instance_type("t3.medium".into())
        .iam_instance_profile(profile.build())
        .network_interfaces(interface.build())
        .user_data(BASE64_STANDARD.encode(user_data));
    let template = client
        .create_launch_template()
        .launch_template_name(name)
        .launch_template_data(data.build());
    let template = template
        .tag_specifications(tagged(ResourceType::LaunchTemplate, &[]))
        .send()
        .await
        .unwrap();

    let client = aws_sdk_autoscaling::Client::new(&rig.aws);
    let latest = scaling::LaunchTemplateSpecification::builder().version("$Latest");
    let latest =
        latest.set_launch_template_id(template.launch_template.unwrap().launch_template_id);
    let tags = tags(&[("kops.k8s.io/instancegroup", name)]).into_iter();
    let tags = tags.map(|(key, value)| {
        scaling::Tag::builder().key(key).value(value).propagate_at_launch(true).build()
    });
    let request = (client.create_auto_scaling_group().auto_scaling_group_name(name))
        .launch_template(latest.build())
        .vpc_zone_identifier(&network.subnet)
        .set_target_group_arns(Some(targets).filter(|all| !all.is_empty()))
        .set_tags(Some(tags.collect()));
    request.min_size(1).max_size(1).send().await.unwrap();
    let made =
        client.describe_auto_scaling_groups().auto_scaling_group_names(name).send().await.unwrap();
    made.auto_scaling_groups()[0].instances()[0].instance_id.clone().unwrap()
}
