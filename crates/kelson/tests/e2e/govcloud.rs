//! A private cluster in GovCloud, in a network and a zone that another team made.

use std::collections::BTreeSet;
use std::fmt::Write;

use aws_sdk_ec2::types::Tenancy;
use aws_sdk_route53::types::{HostedZoneConfig, Vpc, VpcRegion};

use crate::harness::Rig;

const REGION: &str = "us-gov-west-1";
const ZONE: &str = "agency.example.com.";

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn a_private_cluster_boots_without_the_commercial_partition() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let network = SharedNetwork::create(&rig).await;
    let with_fips = |args| rig.kelson(args).env("AWS_USE_FIPS_ENDPOINT", "true");

    rig.write("cluster.yaml", &network.manifest(&network.zone));
    with_fips("apply -f cluster.yaml --yes --wait 4m").ok().await;
    // The zone's name, with its final dot, means the same as its ID.
    rig.write("cluster.yaml", &network.manifest(ZONE));
    with_fips("plan -f cluster.yaml --detailed-exitcode").ok().await;

    let machines = rig.machines("").await;
    assert_eq!(machines.len(), 4);
    for machine in &machines {
        let of_agent =
            "xargs -0n1 < /proc/$(systemctl show --value -p MainPID kelson-agent)/environ";
        let variables = rig.shell(&machine.instance, of_agent).ok().await;
        assert!(
            variables.contains("AWS_USE_FIPS_ENDPOINT=true"),
            "{}: {variables}",
            machine.instance
        );
    }
    let described = aws_sdk_ec2::Client::new(&rig.aws).describe_instances().send().await.unwrap();
    for instance in
        described.reservations().iter().flat_map(aws_sdk_ec2::types::Reservation::instances)
    {
        assert_eq!(instance.placement().unwrap().tenancy(), Some(&Tenancy::Dedicated));
        assert_eq!(instance.public_ip_address(), None);
        assert!(
            instance.security_groups().iter().any(|group| group.group_id() == Some(&network.group))
        );
    }
    assert_eq!(rig.denials().await, Vec::<String>::new());

    with_fips("delete -f cluster.yaml --yes").ok().await;
    let calls = rig.sandbox.calls().await.unwrap();
    let partitions: BTreeSet<_> = calls.iter().flat_map(|(call, _)| &call.partitions).collect();
    assert_eq!(Vec::from_iter(partitions), ["aws-us-gov"]);
}

/// The IDs of what the other team made.
struct SharedNetwork {
    vpc: String,
    public: String,
    private: String,
    group: String,
    zone: String,
}

impl SharedNetwork {
    async fn create(rig: &Rig) -> Self {
        let ec2 = aws_sdk_ec2::Client::new(&rig.aws);
        let vpc = rig.existing_vpc("10.8.0.0/16").await;
        let subnet = async |range: &str| {
            let subnet = ec2
                .create_subnet()
                .vpc_id(&vpc)
                .cidr_block(range)
                .availability_zone(format!("{REGION}a"));
            let subnet = subnet.send().await.unwrap().subnet.unwrap().subnet_id.unwrap();
            let table = ec2
                .create_route_table()
                .vpc_id(&vpc)
                .send()
                .await
                .unwrap()
                .route_table
                .unwrap()
                .route_table_id;
            ec2.associate_route_table()
                .subnet_id(&subnet)
                .set_route_table_id(table.clone())
                .send()
                .await
                .unwrap();
            (
                subnet,
                ec2.create_route().set_route_table_id(table).destination_cidr_block("0.0.0.0/0"),
            )
        };

        let gateway = ec2
            .create_internet_gateway()
            .send()
            .await
            .unwrap()
            .internet_gateway
            .unwrap()
            .internet_gateway_id;
        ec2.attach_internet_gateway()
            .vpc_id(&vpc)
            .set_internet_gateway_id(gateway.clone())
            .send()
            .await
            .unwrap();
        let (public, way_out) = subnet("10.8.0.0/24").await;
        way_out.set_gateway_id(gateway).send().await.unwrap();

        let address = ec2.allocate_address().send().await.unwrap().allocation_id;
        let nat = ec2
            .create_nat_gateway()
            .subnet_id(&public)
            .set_allocation_id(address)
            .send()
            .await
            .unwrap();
        let (private, way_out) = subnet("10.8.16.0/20").await;
        way_out.set_nat_gateway_id(nat.nat_gateway.unwrap().nat_gateway_id).send().await.unwrap();

        let group =
            ec2.create_security_group().vpc_id(&vpc).group_name("scanners").description("Scanners");
        let group = group.send().await.unwrap().group_id.unwrap();
        let zone = aws_sdk_route53::Client::new(&rig.aws)
            .create_hosted_zone()
            .name(ZONE)
            .caller_reference("agency")
            .vpc(Vpc::builder().vpc_id(&vpc).vpc_region(VpcRegion::from(REGION)).build())
            .hosted_zone_config(HostedZoneConfig::builder().private_zone(true).build());
        let zone = zone.send().await.unwrap().hosted_zone.unwrap().id.replace("/hostedzone/", "");
        Self { vpc, public, private, group, zone }
    }

    fn manifest(&self, zone: &str) -> String {
        let Self { vpc, public, private, group, .. } = self;
        let mut text = format!(
            "
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {{name: mission.agency.example.com}}
spec:
  cloudProvider: aws
  kubernetesVersion: 1.34.3
  networkID: {vpc}
  networkCIDR: 10.8.0.0/16
  networking: {{kubenet: {{}}}}
  subnets:
    - {{name: private, type: Private, zone: {REGION}a, id: {private}}}
    - {{name: public, type: Utility, zone: {REGION}a, id: {public}}}
  dnsZone: {zone}
  topology: {{dns: {{type: Private}}}}
  api: {{loadBalancer: {{class: Network, type: Public}}}}
  kubernetesApiAccess: [0.0.0.0/0]
  etcdClusters:
    - name: main
      etcdMembers: &members
        - {{name: a, instanceGroup: control-plane-a}}
        - {{name: b, instanceGroup: control-plane-b}}
        - {{name: c, instanceGroup: control-plane-c}}
    - name: events
      etcdMembers: *members
"
        );
        for (name, role) in [
            ("control-plane-a", "Master"),
            ("control-plane-b", "Master"),
            ("control-plane-c", "Master"),
            ("nodes", "Node"),
        ] {
            write!(
                text,
                "---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {{name: {name}, labels: {{kops.k8s.io/cluster: mission.agency.example.com}}}}
spec:
  role: {role}
  machineType: m5.large
  minSize: 1
  maxSize: 1
  subnets: [private]
  tenancy: dedicated
  additionalSecurityGroups: [{group}]
"
            )
            .unwrap();
        }
        text
    }
}
