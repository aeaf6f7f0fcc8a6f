//! Answers a model's questions about what exists already.

use aws_sdk_ec2::types as ec2_types;
use futures::future::join_all;
use itertools::Itertools;
use kelson_model::kinds::{
    AttachedGateway, ExistingAddress, ExistingProfile, ExistingVpc, HostedZone, Image, NatInstance,
    Parameter,
};
use kelson_model::{Attr, Attrs, Inventory, KindId, Lookup, Model, Unresolved};

use crate::drivers::dns::{self, Zone};
use crate::drivers::ec2::filter;
use crate::drivers::{attrs, id};
use crate::error::{Result, Tolerate};
use crate::observe::Scan;

/// What was found, or in words why nothing was.
type Answer = std::result::Result<Attrs, String>;

/// The IAM actions that answering `lookup` needs.
pub(crate) fn actions(lookup: &Lookup) -> &'static [&'static str] {
    match lookup {
        // A parameter may be a secret, so `policy` names each.
        Lookup::Caller(_) | Lookup::Parameter(_) => &[],
        Lookup::Image(_) => &["ec2:DescribeImages"],
        Lookup::HostedZone(_) => &["route53:GetHostedZone", "route53:ListHostedZones"],
        Lookup::ExistingVpc(_) => &["ec2:DescribeVpcs"],
        Lookup::ExistingAddress(_) => &["ec2:DescribeAddresses"],
        Lookup::ExistingProfile(_) => &["iam:GetInstanceProfile"],
        Lookup::AttachedGateway(_) => &["ec2:DescribeInternetGateways"],
        Lookup::NatInstance(_) => &["ec2:DescribeInstances"],
    }
}

/// An inventory of nothing but the answers.
pub(crate) async fn answer(scan: &Scan<'_>, model: &Model) -> Inventory {
    let mut inventory = Inventory::default();
    // An image can be named by a parameter, so parameters go first.
    let (first, second): (Vec<_>, Vec<_>) =
        model.lookups.iter().partition(|(key, _)| key.kind == KindId::Parameter);
    for round in [first, second] {
        let questions =
            round.iter().map(|(_, asked)| ask(scan, inventory.answers.resolve(&asked.lookup)));
        for (&(key, _), outcome) in round.iter().zip(join_all(questions).await) {
            match outcome {
                Ok(Ok(attrs)) => inventory.answers.insert(key.clone(), attrs),
                Ok(Err(why)) => _ = inventory.unanswered.insert(key.clone(), why),
                Err(error) => _ = inventory.unseen.insert(key.kind, error.with_hint()),
            }
        }
    }
    inventory
}

async fn ask(scan: &Scan<'_>, lookup: Lookup) -> Result<Answer> {
    let missing = |what: String| format!("there is no {what} in {}", scan.region());
    let place = format!("the look-up of a {}", lookup.kind());
    match (Unresolved::refuse(place, &lookup), &lookup) {
        // The parameter that was to name the image has no answer itself.
        (Err(Unresolved::Token { .. }), Lookup::Image(it)) => {
            return Ok(Err(missing(format!("image {it}"))));
        }
        (outcome, _) => outcome?,
    }
    let (found, what) = match &lookup {
        Lookup::HostedZone(zone) => return hosted_zone(scan, zone).await,
        Lookup::ExistingProfile(it) => return profile(scan, it).await,
        Lookup::Caller(_) => (caller(scan).await?, "account for these credentials".to_owned()),
        Lookup::Parameter(it) => (parameter(scan, it).await?, format!("SSM parameter {}", it.name)),
        Lookup::Image(it) => (image(scan, it).await?, format!("image {it}")),
        Lookup::ExistingVpc(it) => (vpc(scan, it).await?, format!("VPC {}", it.id)),
        Lookup::ExistingAddress(it) => {
            (address(scan, it).await?, format!("Elastic IP {}", it.public_ip))
        }
        Lookup::AttachedGateway(it) => {
            (gateway(scan, it).await?, format!("internet gateway attached to {}", it.vpc))
        }
        Lookup::NatInstance(it) => {
            (instance(scan, it).await?, format!("running instance {}", it.id))
        }
    };
    Ok(found.ok_or_else(|| missing(what)))
}

async fn caller(scan: &Scan<'_>) -> Result<Option<Attrs>> {
    Ok(scan.caller().await?.account().map(|account| attrs([(Attr::AccountId, account)])))
}

async fn profile(scan: &Scan<'_>, ExistingProfile { name }: &ExistingProfile) -> Result<Answer> {
    let answer = call!(scan, scan.iam.get_instance_profile().instance_profile_name(name));
    let role = answer.or_absent()?.and_then(|it| it.instance_profile?.roles.pop());
    let missing = || format!("there is no instance profile {name} with a role");
    Ok(role.map(|role| attrs([(Attr::RoleArn, role.arn.as_str())])).ok_or_else(missing))
}

async fn parameter(scan: &Scan<'_>, wanted: &Parameter) -> Result<Option<Attrs>> {
    let answer = call!(scan, scan.ssm.get_parameter().name(&wanted.name)).or_absent()?;
    Ok(answer
        .and_then(|answer| Some(attrs([(Attr::ParameterValue, answer.parameter()?.value()?)]))))
}

async fn image(scan: &Scan<'_>, wanted: &Image) -> Result<Option<Attrs>> {
    let request = scan.ec2.describe_images().include_deprecated(true);
    let request = match wanted {
        Image::Id(id) if !id.starts_with("ami-") => return Ok(None),
        Image::Id(id) => request.image_ids(id),
        Image::Named { owner, name } => request.owners(owner).filters(filter("name", [name])),
    };
    let images = items!(scan, request).unless(|error| error.code().starts_with("InvalidAMIID"))?;
    let newest = images.iter().flatten().max_by_key(|image| (image.creation_date(), image.name()));
    Ok(newest.and_then(image_attrs))
}

/// A parameter does not say what it once held, so any image may be one of its.
pub(crate) async fn is_image_of(scan: &Scan<'_>, question: &Image, id: &str) -> Result<bool> {
    let Image::Named { owner, name } = question else { return Ok(true) };
    let request = scan.ec2.describe_images().include_deprecated(true).owners(owner);
    let request = request.filters(filter("name", [name])).filters(filter("image-id", [id]));
    Ok(!items!(scan, request)?.is_empty())
}

fn image_attrs(image: &ec2_types::Image) -> Option<Attrs> {
    let root = image.root_device_name()?;
    let mapping =
        image.block_device_mappings().iter().find(|mapping| mapping.device_name() == Some(root));
    let is_sold = |code: &&ec2_types::ProductCode| {
        code.product_code_type() == Some(&ec2_types::ProductCodeValues::Marketplace)
    };
    let encrypted = mapping.and_then(|mapping| mapping.ebs()?.encrypted());
    let volumes = image.block_device_mappings().iter().filter(|mapping| mapping.ebs().is_some());
    let optional = [
        (Attr::Encrypted, encrypted.map(|is| is.to_string())),
        (
            Attr::Product,
            image.product_codes().iter().find(is_sold).and_then(|it| it.product_code_id.clone()),
        ),
        (Attr::Name, image.name.clone()),
        (Attr::Description, image.description.clone()),
        (Attr::Volumes, Some(volumes.count().to_string())),
        (Attr::Architecture, image.architecture().map(ToString::to_string)),
        (
            Attr::RootSize,
            mapping.and_then(|mapping| mapping.ebs()?.volume_size()).map(|size| size.to_string()),
        ),
        (Attr::Allowed, image.image_allowed().map(|is| is.to_string())),
        (Attr::State, image.state().map(ToString::to_string)),
        (Attr::Ena, image.ena_support().map(|ena| ena.to_string())),
        (Attr::Platform, image.platform().map(|platform| platform.as_str().to_lowercase())),
    ];
    let mut all = attrs([(Attr::Id, image.image_id()?), (Attr::RootDeviceName, root)]);
    all.extend(optional.into_iter().filter_map(|(attr, value)| Some((attr, value?))));
    Some(all)
}

async fn vpc(scan: &Scan<'_>, wanted: &ExistingVpc) -> Result<Option<Attrs>> {
    let vpcs = scan.vpcs().await?;
    Ok(vpcs.iter().find(|vpc| vpc.vpc_id() == Some(&wanted.id)).and_then(|vpc| {
        Some(attrs([(Attr::Id, vpc.vpc_id()?), (Attr::CidrBlock, vpc.cidr_block()?)]))
    }))
}

async fn address(scan: &Scan<'_>, wanted: &ExistingAddress) -> Result<Option<Attrs>> {
    let addresses = scan.addresses().await?;
    let found = addresses.iter().find(|it| it.public_ip() == Some(&wanted.public_ip));
    Ok(found.and_then(|address| address.allocation_id()).map(id))
}

async fn gateway(scan: &Scan<'_>, wanted: &AttachedGateway) -> Result<Option<Attrs>> {
    let request =
        scan.ec2.describe_internet_gateways().filters(filter("attachment.vpc-id", [&wanted.vpc]));
    Ok(items!(scan, request)?.first().and_then(|gateway| gateway.internet_gateway_id()).map(id))
}

async fn instance(scan: &Scan<'_>, wanted: &NatInstance) -> Result<Option<Attrs>> {
    let reservations =
        items!(scan, scan.ec2.describe_instances().filters(filter("instance-id", [&wanted.id])))?;
    let primary = (reservations.iter().flat_map(ec2_types::Reservation::instances))
        .flat_map(ec2_types::Instance::network_interfaces)
        .find(|interface| {
            interface.attachment().is_some_and(|attachment| attachment.device_index() == Some(0))
        });
    Ok(primary.and_then(|interface| {
        Some(attrs([(Attr::InterfaceId, interface.network_interface_id()?)]))
    }))
}

async fn hosted_zone(scan: &Scan<'_>, wanted: &HostedZone) -> Result<Answer> {
    let zones = dns::zones(scan).await?;
    let (mut candidates, vpc): (Vec<&Zone>, _) = match wanted {
        HostedZone::Id(id) => (zones.iter().filter(|zone| zone.id == *id).collect(), None),
        HostedZone::Named { name, private, vpc } => (
            zones.iter().filter(|zone| zone.name == *name && zone.private == *private).collect(),
            vpc.as_ref(),
        ),
        HostedZone::Containing { domain, private, vpc } => {
            let containing =
                zones.iter().filter(|zone| zone.contains(domain) && zone.private == *private);
            (containing.max_set_by_key(|zone| zone.name.len()), vpc.as_ref())
        }
    };
    if let Some(vpc) = vpc.filter(|_| candidates.len() > 1) {
        let mut associated = Vec::new();
        for zone in &candidates {
            let details = call!(scan, scan.route53.get_hosted_zone().id(&zone.id))?;
            associated.extend(
                details.vpcs().iter().any(|each| each.vpc_id() == Some(vpc)).then_some(*zone),
            );
        }
        if !associated.is_empty() {
            candidates = associated;
        }
    }
    Ok(match candidates.as_slice() {
        [zone] => Ok(attrs([(Attr::ZoneId, &zone.id), (Attr::Name, &zone.name)])),
        [] => Err(format!("there is no {wanted}")),
        several => {
            let ids = several.iter().map(|zone| &zone.id).join(", ");
            Err(format!("there is more than one {wanted} ({ids}); set dnsZone to the ID of one"))
        }
    })
}
