//! Random commands of an operator on a bad day, beside a neighbour that none of them is meant for.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::{ResourceType, Tag, TagSpecification};
use kelson_store::Bucket;

use crate::project::{ISSUER, Project, Ran};

const OWN: &str = "own.k8s.local";
const NEIGHBOUR: &str = "neighbour.k8s.local";
const COPY: &str = "copy.k8s.local";

/// `CLUSTER`, `FILE` and `INSTANCE` stand for those of the cluster that a command is about.
const COMMANDS: [&str; 12] = [
    "create -f FILE",
    "replace --force -f FILE",
    "apply -f FILE --yes --wait 0 --skip-check --cloudonly",
    "apply -f FILE --yes --wait 0 --skip-check --cloudonly --delete-group db",
    "update cluster CLUSTER --yes --skip-check --cloudonly",
    "upgrade cluster CLUSTER --kubernetes-version 1.34.3 --yes",
    "rolling-update cluster CLUSTER --cloudonly --yes",
    "etcd restore CLUSTER --yes",
    "delete instance INSTANCE --name CLUSTER --cloudonly --yes",
    "delete ig db --name CLUSTER --cloudonly --yes",
    "delete cluster CLUSTER --yes --api-server https://127.0.0.1:1",
    "delete cluster CLUSTER --external --region us-west-2 --yes",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Slip {
    None,
    DroppedDocument,
    Store,
    Account,
    /// The manifest has another region, and is in a store of its own.
    Region,
    /// The neighbour's manifest under another name.
    Copy,
}

#[tokio::test]
async fn no_slip_reaches_the_neighbour_or_removes_what_was_not_named() {
    slip_up(1, 36).await;
}

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn nor_do_many_more() {
    for seed in 2..6 {
        slip_up(seed, 72).await;
    }
}

async fn slip_up(seed: u64, steps: usize) {
    let project = Project::new("own");
    let issuers = project.issuers_bucket().await;
    let own = project.with_group("db");
    let neighbour = own
        .replace(OWN, NEIGHBOUR)
        .replace("  cloudProvider: aws\n", &format!("  cloudProvider: aws\n{ISSUER}"));
    let apply = |manifest: &str| {
        project.write("right.yaml", manifest);
        project.ok("apply -f right.yaml --yes --wait 0 --skip-check");
    };
    apply(&neighbour);
    apply(&own);
    let claim = add_claim(&project).await;

    // Every pair comes once before any comes twice.
    let slips =
        [Slip::None, Slip::DroppedDocument, Slip::Store, Slip::Account, Slip::Region, Slip::Copy];
    let mut pairs: Vec<_> = slips.iter().flat_map(|slip| COMMANDS.map(|it| (*slip, it))).collect();
    let mut random = fastrand::Rng::with_seed(seed);
    random.shuffle(&mut pairs);

    let mut before = things(&project, &issuers).await;
    for (slip, command) in pairs.into_iter().take(steps) {
        let is_meant = matches!(slip, Slip::None | Slip::DroppedDocument);
        let (name, manifest) = match slip {
            Slip::Copy => (COPY, neighbour.replace(NEIGHBOUR, COPY)),
            _ if is_meant || random.bool() => (OWN, own.clone()),
            _ => (NEIGHBOUR, neighbour.clone()),
        };
        let manifest = match slip {
            Slip::DroppedDocument => manifest.rsplit_once("---\n").unwrap().0.to_owned(),
            Slip::Region => manifest.replace("us-east-2", "us-west-2"),
            _ => manifest,
        };
        project.write("slip.yaml", manifest);
        let of = if name == COPY { NEIGHBOUR } else { name };
        let worker = before
            .iter()
            .find(|it| it.starts_with("i-") && it.ends_with(&format!(" workers.{of}")));
        let worker = worker.unwrap().split(' ').next().unwrap().to_owned();
        let command = command
            .replace("FILE", "slip.yaml")
            .replace("CLUSTER", name)
            .replace("INSTANCE", &worker);
        let ran = run(&project, slip, &command);
        eprintln!("{slip:?}: {command}: {}", ran.status);

        let after = things(&project, &issuers).await;
        let context = format!("seed {seed}, {slip:?}: {command}\n{ran}");
        let changed: Vec<_> = before
            .symmetric_difference(&after)
            .filter(|it| it.contains(NEIGHBOUR) || it.starts_with("issuers"))
            .collect();
        assert!(changed.is_empty(), "{changed:#?} of the neighbour changed: {context}");
        let deletes_cluster = is_meant && command.starts_with("delete cluster own.k8s.local --yes");
        let is_named = |thing: &&String| {
            let is_of_db = thing.ends_with(&format!(" db.{OWN}")) && command.contains(" db");
            deletes_cluster && !thing.starts_with(&claim)
                || is_meant && (is_of_db || thing.starts_with(&worker) && command.contains(&worker))
        };
        let lost: Vec<_> = before.difference(&after).filter(|it| !is_named(it)).collect();
        assert!(lost.is_empty(), "{lost:#?} went unasked: {context}");

        before = after;
        if is_meant && !before.iter().any(|it| it.ends_with(&format!(" db.{OWN}"))) {
            apply(&own);
            before = things(&project, &issuers).await;
        }
    }
}

/// Where the store is wrong, a manifest has found its way there first.
fn run(project: &Project, slip: Slip, command: &str) -> Ran {
    let store = match slip {
        Slip::None | Slip::DroppedDocument => return project.run(command),
        Slip::Account => return project.run_as_stranger(command),
        Slip::Copy => "",
        Slip::Store => "--state s3://kelson-sandbox/other",
        Slip::Region => "--state s3://kelson-sandbox/west",
    };
    if !command.starts_with("create") {
        project.ok(&format!("replace --force -f slip.yaml {store}"));
    }
    project.run(&format!("{command} {store}"))
}

/// Makes a volume as Kubernetes would for a claim, and gives its ID.
async fn add_claim(project: &Project) -> String {
    let owned = Tag::builder().key(format!("kubernetes.io/cluster/{OWN}")).value("owned").build();
    let tags = TagSpecification::builder().resource_type(ResourceType::Volume).tags(owned).build();
    let volume = project.ec2().await.create_volume().availability_zone("us-east-2a").size(1);
    volume.tag_specifications(tags).send().await.unwrap().volume_id.unwrap()
}

/// Every machine, lasting volume, VPC, role and key, and each version of what the neighbour has in
/// S3.
async fn things(project: &Project, issuers: &Bucket) -> BTreeSet<String> {
    let named = |id: Option<&str>, tags: &[Tag]| {
        let name = tags.iter().find(|tag| tag.key() == Some("Name")).and_then(Tag::value);
        format!("{} {}", id.unwrap(), name.unwrap_or_default())
    };
    let (ec2, mut things) = (project.ec2().await, BTreeSet::new());
    for reservation in ec2.describe_instances().send().await.unwrap().reservations() {
        let running =
            reservation.instances().iter().filter(|it| it.state().unwrap().code == Some(16));
        things.extend(running.map(|it| named(it.instance_id(), it.tags())));
    }
    let volumes = ec2.describe_volumes().send().await.unwrap();
    let lasting = volumes.volumes().iter().filter(|volume| volume.attachments().is_empty());
    things.extend(lasting.map(|it| named(it.volume_id(), it.tags())));
    things.extend(
        ec2.describe_vpcs()
            .send()
            .await
            .unwrap()
            .vpcs()
            .iter()
            .map(|it| named(it.vpc_id(), it.tags())),
    );
    let roles = aws_sdk_iam::Client::new(&project.aws().await).list_roles().send().await.unwrap();
    things.extend(roles.roles.iter().map(|role| format!("{} {}", role.role_id, role.role_name)));

    let state = project.store().await.bucket().list_versions("").await.unwrap();
    let kept =
        state.iter().filter(|(key, _)| key.starts_with(NEIGHBOUR) || key.ends_with("keys.json"));
    things.extend(kept.map(|version| format!("{version:?}")));
    things.extend(
        issuers.list_versions("").await.unwrap().iter().map(|it| format!("issuers {it:?}")),
    );
    things
}
