//! `delete cluster`.

use aws_sdk_ec2::types::{Filter, ResourceType, Tag, TagSpecification};
use insta::assert_snapshot;
use kelson_protocol::etcd::{Backup, Ring, Slot};

use crate::project::{APPLY, Project};

fn tagged(kind: ResourceType, tags: &[(&str, &str)]) -> TagSpecification {
    let tags = tags.iter().map(|(key, value)| Tag::builder().key(*key).value(*value).build());
    TagSpecification::builder().resource_type(kind).set_tags(Some(tags.collect())).build()
}

fn owned_by(project: &Project) -> Filter {
    Filter::builder()
        .name(format!("tag:kubernetes.io/cluster/{}", project.name))
        .values("owned")
        .build()
}

#[tokio::test]
async fn it_keeps_backups_and_the_volumes_that_kubernetes_made() {
    let project = Project::applied("gone");
    let ec2 = aws_sdk_ec2::Client::new(&project.aws().await);
    let owned = |kind| tagged(kind, &[("kubernetes.io/cluster/gone.k8s.local", "owned")]);
    let volume = ec2.create_volume().availability_zone("us-east-2a").size(1);
    let volume = volume
        .tag_specifications(owned(ResourceType::Volume))
        .send()
        .await
        .unwrap()
        .volume_id
        .unwrap();
    let snapshot =
        ec2.create_snapshot().volume_id(&volume).tag_specifications(owned(ResourceType::Snapshot));
    let snapshot = snapshot.send().await.unwrap().snapshot_id.unwrap();
    let store = project.store().await;
    store.bucket().put(&(store.location().backups() + "main.db"), "").await.unwrap();

    // Nothing listens on this port, so no policy is known.
    let delete = "delete cluster NAME --api-server https://127.0.0.1:1";
    for said in [project.ok(delete), project.ok(&format!("{delete} --yes"))] {
        let (_, kept) = said.split_once("These stay").expect(&said);
        assert!(kept.contains(&volume) && kept.contains(&snapshot), "{said}");
    }
    let left = async || {
        let volumes = ec2.describe_volumes().filters(owned_by(&project)).send().await.unwrap();
        let snapshots = ec2.describe_snapshots().filters(owned_by(&project)).send().await.unwrap();
        (volumes.volumes().len(), snapshots.snapshots().len())
    };
    assert_eq!(left().await, (1, 1));
    project.ok("delete cluster NAME --external --region us-east-2 --delete-volumes --yes");
    assert_eq!(left().await, (0, 0));
    assert!(!project.read(".kube/config").contains("gone"));
    assert_eq!(project.state().await, ["backups/main.db"]);

    project.ok("delete cluster NAME --yes --delete-backups");
    assert_eq!(project.state().await, [""; 0]);
}

#[tokio::test]
async fn it_names_what_blocks_it_and_goes_on_later() {
    let project = Project::applied("blocked");
    let ec2 = aws_sdk_ec2::Client::new(&project.aws().await);
    let subnets = ec2.describe_subnets().filters(owned_by(&project)).send().await.unwrap();
    let theirs =
        ec2.create_network_interface().subnet_id(subnets.subnets()[0].subnet_id().unwrap());
    let theirs =
        theirs.send().await.unwrap().network_interface.unwrap().network_interface_id.unwrap();

    let stuck = project.run("delete cluster NAME --yes --wait 1s");
    assert!(stuck.status == 1 && stuck.stderr.contains(&theirs), "{stuck}");
    assert!(project.state().await.contains(&"keys.json".to_owned()));

    ec2.delete_network_interface().network_interface_id(theirs).send().await.unwrap();
    project.ok("delete cluster NAME --yes");
}

#[tokio::test]
async fn unregistering_leaves_the_account_for_an_external_delete() {
    let project = Project::applied("parted");
    project.ok("delete cluster NAME --unregister --yes");
    assert_eq!(project.state().await, [""; 0]);
    assert!(project.ok("delete cluster NAME --external --region us-east-2 --yes").contains("Vpc"));
    assert!(
        project
            .ok("delete cluster NAME --external --region us-east-2")
            .starts_with("No cloud resources to delete")
    );
}

#[tokio::test]
async fn a_protected_cluster_stays() {
    let project = Project::new("guarded");
    project.edit(
        "  name: guarded.k8s.local\n",
        "  name: guarded.k8s.local\n  annotations: {kelson/protect: \"true\"}\n",
    );
    let store = project.store().await;
    store.bucket().put(&store.location().manifest(), project.read("cluster.yaml")).await.unwrap();
    assert_snapshot!(
        ["--yes", "--yes --unregister"]
            .map(|flags| project.run(&format!("delete cluster NAME {flags}")).to_string())
            .concat()
    );
}

#[tokio::test]
async fn an_eks_cluster_of_the_same_name_is_never_touched() {
    let project = Project::new("namesake");
    let ec2 = aws_sdk_ec2::Client::new(&project.aws().await);
    let tags = [
        ("kubernetes.io/cluster/namesake.k8s.local", "owned"),
        ("eks:cluster-name", "namesake.k8s.local"),
    ];
    let group = ec2.create_security_group().group_name("eks-cluster-sg").description("EKS");
    group.tag_specifications(tagged(ResourceType::SecurityGroup, &tags)).send().await.unwrap();

    for args in
        ["apply -f cluster.yaml --yes", "delete cluster NAME --external --region us-east-2 --yes"]
    {
        let ran = project.run(args);
        assert!(
            ran.status != 0 && ran.to_string().contains("eks-cluster-sg is of an EKS"),
            "{ran}"
        );
    }
    assert_eq!(project.state().await, [""; 0]);
}

#[tokio::test]
async fn a_cluster_of_kops_is_checked_but_never_touched() {
    let project = Project::new("theirs");
    let ec2 = aws_sdk_ec2::Client::new(&project.aws().await);
    let tags = [
        ("KubernetesCluster", "theirs.k8s.local"),
        ("kubernetes.io/cluster/theirs.k8s.local", "owned"),
        ("kops.k8s.io/instancegroup", "workers"),
    ];
    let data =
        aws_sdk_ec2::types::RequestLaunchTemplateData::builder().image_id("ami-12345678").build();
    let template = ec2
        .create_launch_template()
        .launch_template_name("workers.theirs.k8s.local")
        .launch_template_data(data);
    template.tag_specifications(tagged(ResourceType::LaunchTemplate, &tags)).send().await.unwrap();

    assert!(project.ok("check -f cluster.yaml").contains("kOps"));
    for args in
        ["apply -f cluster.yaml --yes", "delete cluster NAME --external --region us-east-2 --yes"]
    {
        let ran = project.run(args);
        assert!(ran.status == 1 && ran.stderr.contains("kOps manages theirs.k8s.local"), "{ran}");
    }
    assert_eq!(project.state().await, [""; 0]);
}

#[tokio::test]
async fn a_new_cluster_of_the_name_sets_the_old_backups_aside_and_can_read_them() {
    let project = Project::applied("again");
    let (store, slot) = (project.store().await, Slot { ring: Ring::Daily, index: 0 });
    project.write("snapshot", "data");
    store.put_backup(slot, &Backup::example(), &project.path("snapshot")).await.unwrap();
    let old = store.keys().await.unwrap().encryption;

    project.ok("delete cluster NAME --yes");
    project.ok(APPLY);
    assert!(store.backup_index("main").await.unwrap().0.is_empty());
    let listed = project.run("etcd list NAME -o json").json();
    assert!(listed[0]["former"] == true && listed[0]["name"] == "19700101T000000Z", "{listed}");
    assert_eq!(store.keys().await.unwrap().decryption, [old]);
}
