//! `cost`, against a stand-in for the Price List API and for EC2's Spot prices.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::calls::serve;
use crate::project::{APPLY, Project};

const HA: &str = include_str!("../../../../examples/ha.yaml");
const HOURS: f64 = 730.0;

/// The service, the family, the usage type, the unit, the price, and further attributes. Each has
/// a neighbour before it that must not be taken for it.
const OFFERS: [(&str, &str, &str, &str, &str, &str); 19] = [
    (
        "AmazonEC2",
        "Compute Instance",
        "BoxUsage:m5.large",
        "Hrs",
        "0.188",
        "instanceType=m5.large operatingSystem=Windows",
    ),
    (
        "AmazonEC2",
        "Compute Instance",
        "Reservation:m5.large",
        "Hrs",
        "0.0",
        "instanceType=m5.large capacitystatus=AllocatedCapacityReservation",
    ),
    (
        "AmazonEC2",
        "Compute Instance",
        "BoxUsage:m5.large",
        "Hrs",
        "0.107",
        "instanceType=m5.large regionCode=eu-west-1",
    ),
    ("AmazonEC2", "Compute Instance", "BoxUsage:m5.large", "Hrs", "0.096", "instanceType=m5.large"),
    ("AmazonEC2", "Compute Instance", "BoxUsage:t3.medium", "Hrs", "0.0", "instanceType=t3.medium"),
    ("AmazonEC2", "Storage", "EBS:VolumeUsage.gp2", "GB-Mo", "0.10", "volumeApiName=gp2"),
    ("AmazonEC2", "Storage", "EBS:VolumeUsage.gp3", "GB-Mo", "0.08", "volumeApiName=gp3"),
    ("AmazonEC2", "Storage", "EBS:VolumeUsage.io2", "GB-month", "0.125", "volumeApiName=io2"),
    ("AmazonEC2", "System Operation", "EBS:VolumeP-IOPS.io2.tier2", "IOPS-Mo", "0.0455", ""),
    ("AmazonEC2", "System Operation", "EBS:VolumeP-IOPS.io2", "IOPS-Mo", "0.065", ""),
    ("AmazonEC2", "System Operation", "EBS:VolumeP-IOPS.gp3", "IOPS-Mo", "0.005", ""),
    ("AmazonEC2", "Provisioned Throughput", "EBS:VolumeP-Throughput.gp3", "GiBps-mo", "40.96", ""),
    ("AmazonEC2", "NAT Gateway", "RegionalNatGateway-Hours", "Hrs", "0.9", ""),
    ("AmazonEC2", "NAT Gateway", "NatGateway-Bytes", "GB", "0.7", ""),
    ("AmazonEC2", "NAT Gateway", "NatGateway-Hours", "Hrs", "0.045", ""),
    ("AWSELB", "Load Balancer-Network", "LCUUsage", "LCU-Hrs", "0.006", ""),
    ("AWSELB", "Load Balancer-Network", "LoadBalancerUsage", "Hrs", "0.0225", ""),
    ("AmazonVPC", "", "TransitGateway-Hours", "Hrs", "0.05", ""),
    ("AmazonVPC", "", "PublicIPv4:InUseAddress", "Hrs", "0.005", ""),
];

/// One answer of `GetProducts`: a page of one product, which is JSON in a string.
fn products(request: &Value) -> Value {
    let offers = OFFERS.iter().filter(|offer| request["ServiceCode"] == offer.0);
    let offers = offers.map(|(_, family, usage, unit, price, more)| {
        let mut attributes = json!({
            "regionCode": "us-east-2", "locationType": "AWS Region", "usagetype": format!("USE2-{usage}"),
            "operatingSystem": "Linux", "preInstalledSw": "NA", "tenancy": "Shared",
            "capacitystatus": "Used", "marketoption": "OnDemand",
        });
        for (key, value) in more.split(' ').filter_map(|pair| pair.split_once('=')) {
            attributes[key] = value.into();
        }
        let tier = json!({"unit": unit, "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": price}});
        let reserved = json!({"unit": unit, "pricePerUnit": {"USD": "0.01"}});
        json!({
            "product": {"productFamily": family, "attributes": attributes},
            "terms": {
                "OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": tier}}},
                "Reserved": {"SKU.LONG": {"priceDimensions": {"SKU.LONG.RATE": reserved}}},
            },
        })
    });
    let matching = offers.filter(|offer| {
        request["Filters"].as_array().unwrap().iter().all(|filter| {
            let (product, field) = (&offer["product"], filter["Field"].as_str().unwrap());
            product.get(field).unwrap_or(&product["attributes"][field]) == &filter["Value"]
        })
    });
    let page: usize = request["NextToken"].as_str().map_or(0, |token| token.parse().unwrap());
    let rest: Vec<_> = matching.skip(page).map(|offer| offer.to_string()).collect();
    let next = (rest.len() > 1).then(|| (page + 1).to_string());
    json!({"FormatVersion": "aws_v1", "PriceList": rest[..rest.len().min(1)], "NextToken": next})
}

/// Has `project` ask the stand-in, and counts its calls.
async fn with_price_list(project: &mut Project) -> Arc<AtomicUsize> {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let answer = async move |headers: HeaderMap, body: String| {
        counted.fetch_add(1, Relaxed);
        assert_eq!(headers["x-amz-target"], "AWSPriceListService.GetProducts");
        assert!(headers["authorization"].to_str().unwrap().contains("/us-east-1/pricing/"));
        products(&serde_json::from_str(&body).unwrap()).to_string()
    };
    project.set("AWS_ENDPOINT_URL_PRICING", serve(Router::new().fallback(answer)).await);
    calls
}

/// `ha`, with the one type whose price is known, for a user with credentials and no emulator.
fn ha(label: &str) -> Project {
    let mut project = Project::offline(label);
    project.write("cluster.yaml", HA.replace("m6i.large", "m5.large"));
    project.set("AWS_ACCESS_KEY_ID", "test");
    project.set("AWS_SECRET_ACCESS_KEY", "test");
    project.set("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
    project
}

#[track_caller]
fn assert_costs(document: &Value, expected: f64) {
    let found = document["monthly"].as_f64().unwrap_or_else(|| panic!("{document:#}"));
    assert!((found - expected).abs() < 0.011, "{expected} is not the sum of {document:#}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cost_of_ha_is_the_sum_of_its_parts() {
    let mut project = ha("sum");
    let calls = with_price_list(&mut project).await;
    let machines = 6.0 * 0.096 * HOURS;
    // The root volumes of the control plane and the workers, and two of etcd's on each of the former.
    let disks = (3.0 * 64.0 + 3.0 * 128.0 + 6.0 * 20.0) * 0.08;
    let (gateways, balancer) = (3.0 * 0.045 * HOURS, 0.0225 * HOURS);
    // One for each NAT gateway, and one for the load balancer in each zone.
    let addresses = 6.0 * 0.005 * HOURS;
    let sum = machines + disks + gateways + balancer + addresses;
    assert_costs(&project.run("cost -f cluster.yaml -o json").json(), sum);

    let asked = calls.load(Relaxed);
    insta::assert_snapshot!(project.run("cost -f cluster.yaml"));
    assert_costs(&project.run("cost -f cluster.yaml -o json --offline").json(), sum);
    assert_eq!(calls.load(Relaxed), asked);

    let volumes = "  volumes:
    - {device: /dev/xvdf, size: 100, type: gp3, iops: 4000, throughput: 225}
    - {device: /dev/xvdg, size: 100, type: io2, iops: 40000}\n";
    project.write("cluster.yaml", project.read("cluster.yaml") + volumes);
    let gp3 = 100.0 * 0.08 + 1000.0 * 0.005 + 100.0 * 0.04;
    let io2 = 100.0 * 0.125 + 32_000.0 * 0.065 + 8000.0 * 0.0455;
    assert_costs(&project.run("cost -f cluster.yaml -o json").json(), sum + 3.0 * (gp3 + io2));
}

#[tokio::test(flavor = "multi_thread")]
async fn spot_is_at_the_latest_price_of_its_types_and_zones() {
    let mut project = ha("spot");
    with_price_list(&mut project).await;
    let history = [("a", 1, 0.9), ("a", 2, 0.02), ("b", 2, 0.04), ("d", 2, 0.9)].map(|(zone, day, price)| {
        format!(
            "<item><instanceType>m5.large</instanceType><spotPrice>{price}</spotPrice><timestamp>\
             2026-01-0{day}T00:00:00Z</timestamp><availabilityZone>us-east-2{zone}</availabilityZone></item>"
        )
    });
    let root = "DescribeSpotPriceHistoryResponse";
    let answer = format!(
        "<{root}><spotPriceHistorySet>{}</spotPriceHistorySet><nextToken/></{root}>",
        history.concat()
    );
    project.set("AWS_ENDPOINT_URL_EC2", serve(Router::new().fallback(answer)).await);
    project.edit("minSize: 3", "minSize: 6");
    let on_demand = project.run("cost -f cluster.yaml -o json").json()["monthly"].as_f64().unwrap();

    // Half of five is two on Spot.
    let mix =
        "  mixedInstancesPolicy: {instances: [m5.large], onDemandBase: 1, onDemandAboveBase: 50}\n";
    project.write("cluster.yaml", project.read("cluster.yaml") + mix);
    let saved = 2.0 * (0.096 - 0.03) * HOURS;
    assert_costs(&project.run("cost -f cluster.yaml -o json").json(), on_demand - saved);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_price_the_quantities_stand_and_nothing_is_free() {
    let denial = r#"{"__type": "AccessDeniedException", "Message": "not authorized"}"#;
    let denying = serve(Router::new().fallback((StatusCode::BAD_REQUEST, denial))).await;
    for (region, endpoint, why) in [
        ("us-east-2", &*denying, "not authorized"),
        ("us-east-2", "http://127.0.0.1:1", "GetProducts"),
        ("us-gov-west-1", &*denying, "has no Price List API"),
    ] {
        let mut project = ha("unknown");
        project.edit("us-east-2", region);
        project.set("AWS_ENDPOINT_URL_PRICING", endpoint);
        let cost: Value =
            serde_json::from_str(&project.ok("cost -f cluster.yaml -o json")).unwrap();
        assert!(cost["unknownBecause"].as_str().unwrap().contains(why), "{cost:#}");
        assert_eq!(
            [&cost["monthly"], &cost["monthlyOfKnown"], &cost["items"][0]["price"]],
            ["unknown"; 3]
        );
        assert_eq!(cost["items"][0]["quantity"], 6);
    }

    let mut project = ha("zero");
    with_price_list(&mut project).await;
    project.edit("m5.large", "t3.medium");
    assert!(project.ok("cost -f cluster.yaml").contains("In all: unknown, and at least"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plan_ends_with_the_difference() {
    let mut project = Project::new("dearer");
    let calls = with_price_list(&mut project).await;
    project.edit("t3.medium", "m5.large");
    project.edit("maxSize: 2", "maxSize: 9");
    let whole = project.run("cost -f cluster.yaml -o json").json()["monthly"].as_f64().unwrap();
    assert_costs(&project.run(&format!("{APPLY} -o json")).json()["cost"], whole);

    // An autoscaler has added a machine, so of a minimum of 5 only two are new.
    let scaling = aws_sdk_autoscaling::Client::new(&project.aws().await).set_desired_capacity();
    scaling
        .auto_scaling_group_name("workers.dearer.k8s.local")
        .desired_capacity(3)
        .send()
        .await
        .unwrap();
    let worker = (0.096 + 0.005) * HOURS + 128.0 * 0.08;
    assert_costs(&project.run("cost NAME -o json").json(), whole + worker);
    project.edit("minSize: 2", "minSize: 5");
    let plan = project.ok("plan -f cluster.yaml --skip-check");
    let end = "The cost changes by +167.94 USD a month: +2 m5.large, +256 GiB of gp3, +2 public IPv4 address.\n";
    assert!(plan.ends_with(end), "{plan}");

    project.edit("minSize: 5", "minSize: 3");
    std::fs::remove_dir_all(project.path(".cache")).unwrap();
    let asked = calls.load(Relaxed);
    assert!(project.run("plan -f cluster.yaml --skip-check -o json").json()["cost"].is_null());
    assert_eq!(calls.load(Relaxed), asked);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_price_list_that_never_answers_is_asked_by_one_plan() {
    let (mut project, calls) = (Project::new("mute"), Arc::new(AtomicUsize::new(0)));
    let counted = calls.clone();
    let silence = async move || {
        counted.fetch_add(1, Relaxed);
        std::future::pending::<()>().await;
    };
    project.set("AWS_ENDPOINT_URL_PRICING", serve(Router::new().fallback(silence)).await);
    let plan = || project.ok("plan -f cluster.yaml --skip-check");
    assert!(plan().contains("The cost changes by an unknown amount: +3 t3.medium"));
    assert_ne!(calls.swap(0, Relaxed), 0);
    plan();
    assert_eq!(calls.load(Relaxed), 0);
}
