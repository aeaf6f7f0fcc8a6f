//! Subnets and addresses that the user brings.

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::Tag;

use crate::project::{APPLY, Project};

const PUBLIC: &str = "kubernetes.io/role/elb";
const INTERNAL: &str = "kubernetes.io/role/internal-elb";

struct Subnet {
    ec2: Client,
    id: String,
}

impl Subnet {
    /// A subnet that has the tag for public load balancers already, and is the project's only one.
    async fn of(project: &Project) -> Self {
        let ec2 = project.ec2().await;
        let vpc = ec2.create_vpc().cidr_block("10.40.0.0/16").send().await.unwrap();
        let vpc = vpc.vpc.unwrap().vpc_id.unwrap();
        let gateway = ec2.create_internet_gateway().send().await.unwrap().internet_gateway.unwrap();
        let attachment = ec2.attach_internet_gateway().vpc_id(&vpc);
        attachment.set_internet_gateway_id(gateway.internet_gateway_id).send().await.unwrap();
        let request = ec2.create_subnet().vpc_id(&vpc).availability_zone("us-east-2a");
        let made = request.cidr_block("10.40.0.0/20").send().await.unwrap();
        let subnet = Self { ec2, id: made.subnet.unwrap().subnet_id.unwrap() };
        subnet.tag(PUBLIC).await;
        let create = format!("create cluster NAME --subnets {} --dry-run", subnet.id);
        project.write("cluster.yaml", project.ok(&format!("{create} --zones us-east-2a")));
        subnet
    }

    async fn tag(&self, key: &str) {
        let tag = Tag::builder().key(key).value("1").build();
        self.ec2.create_tags().resources(&self.id).tags(tag).send().await.unwrap();
    }

    async fn keys(&self) -> Vec<String> {
        let found = self.ec2.describe_subnets().subnet_ids(&self.id).send().await.unwrap();
        let tags = found.subnets()[0].tags().iter();
        let mut keys: Vec<_> = tags.filter_map(|tag| tag.key.clone()).collect();
        keys.sort();
        keys
    }
}

#[tokio::test]
async fn a_subnet_gets_the_roles_tags_and_loses_only_what_kelson_added() {
    let project = Project::new("lodger");
    let subnet = Subnet::of(&project).await;
    let all = ["kubernetes.io/cluster/lodger.k8s.local", PUBLIC, INTERNAL];
    project.ok(APPLY);
    assert_eq!(subnet.keys().await, all);
    project.ok("plan NAME --skip-check --detailed-exitcode");

    project.ok("edit cluster NAME --set spec.networking.tagSubnets=false");
    assert!(project.ok("plan NAME --skip-check").contains(INTERNAL));
    project.ok("update cluster NAME --yes --skip-check");
    assert_eq!(subnet.keys().await, [PUBLIC]);

    project.ok(APPLY);
    assert_eq!(subnet.keys().await, all);
    project.ok("delete cluster NAME --yes --delete-backups");
    assert_eq!(subnet.keys().await, [PUBLIC]);
}

#[tokio::test]
async fn a_roles_tag_stays_for_another_cluster_in_the_subnet() {
    let project = Project::new("first");
    let subnet = Subnet::of(&project).await;
    project.ok(&format!("{APPLY} --lifecycle-overrides Subnet=ExistsAndWarnIfChanges"));
    assert_eq!(subnet.keys().await, [PUBLIC]);
    project.ok(APPLY);
    subnet.tag("kubernetes.io/cluster/second").await;
    project.ok("delete cluster NAME --yes --delete-backups");
    assert_eq!(subnet.keys().await, ["kubernetes.io/cluster/second", PUBLIC, INTERNAL]);
}

#[tokio::test]
async fn terraform_is_given_only_the_tags_that_the_subnet_lacked() {
    let project = Project::new("rendered");
    let subnet = Subnet::of(&project).await;
    for _ in 0..2 {
        project.ok("update cluster -f cluster.yaml --target terraform --out tf --skip-check");
        let main = project.read("tf/kubernetes.tf");
        assert!(main.contains(INTERNAL) && !main.contains(PUBLIC), "{main}");
        // As Terraform would.
        subnet.tag(INTERNAL).await;
    }
    // From here on the tag is the user's.
    project.ok("edit cluster NAME --set spec.DisableSubnetTags=true");
    project.ok("update cluster NAME --target terraform --out tf --skip-check");
    project.ok("delete cluster NAME --yes --delete-backups");
    assert_eq!(subnet.keys().await, [PUBLIC, INTERNAL]);
}

#[tokio::test]
async fn a_nat_gateway_takes_the_address_that_is_named_and_leaves_it_behind() {
    let project = Project::new("addressed");
    let ec2 = project.ec2().await;
    let address = ec2.allocate_address().send().await.unwrap();
    let manifest = |ip: &str| {
        let flags = format!("--topology private --set spec.networking.subnets[0].publicIP={ip}");
        let create = format!("create cluster NAME --zones us-east-2a --dry-run {flags}");
        project.write("cluster.yaml", project.ok(&create));
    };
    manifest("203.0.113.9");
    assert!(
        project.fails(2, "check -f cluster.yaml").contains("Elastic IP 203.0.113.9 does not exist")
    );

    manifest(address.public_ip().unwrap());
    project.ok("apply -f cluster.yaml --yes --wait 0");
    project.ok("plan NAME --detailed-exitcode");
    let gateways = ec2.describe_nat_gateways().send().await.unwrap();
    let used = &gateways.nat_gateways()[0].nat_gateway_addresses()[0];
    assert_eq!(used.allocation_id(), address.allocation_id());
    project.ok("delete cluster NAME --yes --delete-backups");
    assert_eq!(ec2.describe_addresses().send().await.unwrap().addresses().len(), 1);
}
