//! The manual's recipes, as far as they need no machine.

use aws_sdk_ec2::types::AttributeBooleanValue;

use crate::project::Project;
use crate::recipe::recipe;

impl Project {
    /// Follows a recipe, with `own` values in place of its examples, and gives what it printed.
    pub(crate) fn follow(&self, place: &str, own: &[(&str, &str)]) -> String {
        let (script, mut manifest) = recipe(place, &self.read("cluster.yaml"), &self.name);
        for (example, value) in own {
            manifest = manifest.replace(example, value);
        }
        self.write("cluster.yaml", manifest);
        let ran = self.script(&script.replace(" --roll", "").replace(" --yes", " --yes --wait 0"));
        assert_eq!(ran.status, 0, "{place}:\n{ran}");
        ran.stdout
    }
}

#[tokio::test]
async fn an_existing_vpc() {
    let project = Project::new("tenant");
    let ec2 = project.ec2().await;
    let vpc = ec2.create_vpc().cidr_block("10.40.0.0/16").send().await.unwrap();
    let vpc = vpc.vpc.unwrap().vpc_id.unwrap();
    let on = AttributeBooleanValue::builder().value(true).build();
    ec2.modify_vpc_attribute().vpc_id(&vpc).enable_dns_hostnames(on).send().await.unwrap();
    let subnet_with_way_out = async |range: &str| {
        let request = ec2.create_subnet().vpc_id(&vpc).availability_zone("us-east-2a");
        let subnet =
            request.cidr_block(range).send().await.unwrap().subnet.unwrap().subnet_id.unwrap();
        let table =
            ec2.create_route_table().vpc_id(&vpc).send().await.unwrap().route_table.unwrap();
        let association = ec2.associate_route_table().subnet_id(&subnet);
        association.set_route_table_id(table.route_table_id.clone()).send().await.unwrap();
        let route = ec2.create_route().set_route_table_id(table.route_table_id);
        (subnet, route.destination_cidr_block("0.0.0.0/0"))
    };
    let gateway = ec2.create_internet_gateway().send().await.unwrap().internet_gateway.unwrap();
    let gateway = gateway.internet_gateway_id.unwrap();
    ec2.attach_internet_gateway().vpc_id(&vpc).internet_gateway_id(&gateway).send().await.unwrap();
    let (utility, route) = subnet_with_way_out("10.40.0.0/24").await;
    route.gateway_id(gateway).send().await.unwrap();
    let address = ec2.allocate_address().send().await.unwrap().allocation_id;
    let nat = ec2.create_nat_gateway().subnet_id(&utility).set_allocation_id(address).send().await;
    let (private, route) = subnet_with_way_out("10.40.32.0/19").await;
    route
        .set_nat_gateway_id(nat.unwrap().nat_gateway.unwrap().nat_gateway_id)
        .send()
        .await
        .unwrap();

    let own = [
        ("vpc-0123456789abcdef0", &*vpc),
        ("subnet-0aaaaaaaaaaaaaaaa", &private),
        ("subnet-0bbbbbbbbbbbbbbbb", &utility),
        ("public-a", "private-a"),
    ];
    let said = project.follow("existing-vpc", &own);
    assert!(said.contains("0 errors") && !said.contains("NatGateway"), "{said}");
    assert_eq!(project.run("get instances NAME -o json").json().as_array().unwrap().len(), 3);
}

#[test]
fn a_spot_group_and_session_manager() {
    let project = Project::applied("thrifty");
    let said = project.follow("spot", &[]);
    assert!(said.contains("+1 Spot m5.large/m6a.large/m6i.large in us-east-2a"), "{said}");

    let said = project.follow("session-manager", &[]);
    assert!(!said.contains("rolling update"), "{said}");
    let roles = project.run("get permissions NAME -o json").stdout;
    let workers = roles.split("nodes.thrifty").nth(1).unwrap();
    assert!(workers.contains("ssmmessages:OpenDataChannel") && !workers.contains("GetParameter"));
}

#[test]
fn an_air_gap() {
    const MIRROR: &str = "123456789012.dkr.ecr.us-east-2.amazonaws.com/k8s";
    let project = Project::offline("apart");
    assert!(project.fails(1, "get assets -f cluster.yaml --images").contains("kelson/mirror"));
    let listed = project.follow("air-gap", &[]);
    assert!(listed.contains("/kubelet ") && listed.contains(&format!("oci://{MIRROR}/charts/")));
    let pause = format!("registry.k8s.io/pause:3.10.1 {MIRROR}/pause:3.10.1\n");
    assert!(project.read("images.txt").contains(&pause));
    let handler =
        "oci://public.ecr.aws/aws-ec2/helm/aws-node-termination-handler --version 0.27.6\n";
    assert!(project.read("charts.txt").contains(handler));
    project.ok("check -f cluster.yaml --offline");
}
