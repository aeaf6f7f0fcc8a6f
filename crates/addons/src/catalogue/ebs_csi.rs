use kelson_iam::policy::Grant;
use kelson_manifest::{Cluster, Finding, Options};
use kelson_protocol::Role;
use serde_json::json;

use super::{CatalogueEntry, snapshot_controller};
use crate::declaration::{AwsClient, Declaration, Workload};
use crate::identity::addons_have_roles;
use crate::inputs::{AddonInputs, user_tags};
use crate::rights::{AwsService, Scoped, volume_keys};
use crate::{codes, own};

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.ebs_csi.as_ref(), declare).checked(findings);

pub(super) const DRIVER: &str = "ebs.csi.aws.com";

const NAME: &str = "aws-ebs-csi-driver";
const REPOSITORY: &str = "https://kubernetes-sigs.github.io/aws-ebs-csi-driver";

/// The driver's mark on its own volumes. etcd's do not have it, and so are out of its reach.
pub const VOLUME_TAG: &str = "ebs.csi.aws.com/cluster-name";
/// The first release that sets [`VOLUME_TAG`] on its volumes.
const OLDEST: (u32, u32) = (1, 58);

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let cluster = inputs.cluster;
    let snapshots = cluster.addons.snapshot_controller.is_some();
    let image = |name| {
        json!({
            "repository": inputs.mirrored(&format!("public.ecr.aws/csi-components/{name}")),
        })
    };
    let rates =
        [inputs.flag("kube-api-qps", "kubeAPIQPS"), inputs.flag("kube-api-burst", "kubeAPIBurst")];
    let sidecar = |name| json!({"image": image(name), "additionalArgs": rates});
    let on_host = inputs.on("hostNetwork") && !inputs.on_control_plane();
    let values = json!({
        "image": {
            "repository": inputs.mirrored("public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver"),
            "tag": inputs.get("version").filter(|_| !is_too_old(inputs.options)),
        },
        "sidecars": {
            "provisioner": sidecar("csi-provisioner"),
            "attacher": sidecar("csi-attacher"),
            "resizer": sidecar("csi-resizer"),
            "snapshotter": {"image": image("csi-snapshotter"), "forceEnable": snapshots},
            "livenessProbe": {"image": image("livenessprobe")},
            "nodeDriverRegistrar": {"image": image("csi-node-driver-registrar")},
        },
        "controller": {
            "k8sTagClusterId": *cluster.name,
            "extraVolumeTags": user_tags(cluster),
            "replicaCount": inputs.replicas(),
            "nodeSelector": inputs.node_selector(),
            "tolerations": inputs.tolerations(),
            "updateStrategy": AddonInputs::strategy(),
            "podAnnotations": inputs.get("podAnnotations"),
        },
        "node": {
            "enableWindows": false,
            "hostNetwork": on_host,
            // Off the host's network the metadata service does not answer, and asking takes long.
            "metadataSources": (!on_host).then_some("kubernetes"),
            "volumeAttachLimit": inputs.get("volumeAttachLimit"),
            "reservedVolumeAttachments": reserved_attachments(inputs),
            "podAnnotations": inputs.get("podAnnotations"),
        },
        "helmTester": {"enabled": false},
    });
    Declaration::chart(REPOSITORY, NAME, "2.64.0", values)
        .running("/image", "v1.64.0")
        .running("/sidecars/provisioner/image", "v6.3.0-eksbuild.4")
        .running("/sidecars/attacher/image", "v4.12.0-eksbuild.5")
        .running("/sidecars/resizer/image", "v2.2.1-eksbuild.3")
        .running("/sidecars/snapshotter/image", "v8.6.0-eksbuild.5")
        .running("/sidecars/livenessProbe/image", "v2.19.0-eksbuild.5")
        .running("/sidecars/nodeDriverRegistrar/image", "v2.17.0-eksbuild.5")
        .after(snapshot_controller::ENTRY.name)
        .calling_aws(AwsClient {
            service_account: "ebs-csi-controller-sa",
            workload: Workload::Controller("ebs-csi-controller"),
            container: "ebs-plugin",
            grants: grants(cluster, snapshots),
        })
}

/// How many of a worker's attachments are taken, if more than the root volume's. The driver does
/// not see the groups' volumes, or the interfaces that pods' addresses take from the same limit.
fn reserved_attachments(inputs: &AddonInputs<'_>) -> Option<usize> {
    /// The kubelet's 110 pods fit on eight interfaces, or on as many as a smaller machine takes.
    const FURTHER_INTERFACES: usize = 7;
    let cluster = inputs.cluster;
    let volumes = cluster.groups_of(Role::Node).map(|group| group.machine.volumes.len()).max();
    let interfaces = if cluster.cni.uses_vpc_addresses() { FURTHER_INTERFACES } else { 0 };
    let further = volumes.unwrap_or(0) + interfaces;
    // The driver exits if it is given a limit as well.
    let in_values = own::changes(cluster, NAME).and_then(|written| written.values.get("node"));
    let has_limit = in_values.and_then(|node| node.get("volumeAttachLimit")).is_some()
        || inputs.get("volumeAttachLimit").is_some();
    (further > 0 && !has_limit).then_some(1 + further)
}

fn grants(cluster: &Cluster, snapshots: bool) -> Vec<Grant> {
    let name = &cluster.name;
    let ec2 = AwsService::new(cluster, "ec2");
    let mut grants = vec![
        ec2.unscoped(
            "DescribeAvailabilityZones DescribeInstances DescribeInstanceTypes DescribeSnapshots
             DescribeVolumes DescribeVolumesModifications DescribeVolumeStatus",
        )
        .because("find volumes and machines"),
        ec2.allow("CopyVolumes CreateVolume", &["volume/*"])
            .tagging(VOLUME_TAG, name)
            .because("create volumes"),
        ec2.allow("CreateVolume", &["volume/*"])
            .tagging("CSIVolumeName", "IopsLimitDryRun")
            .because("learn EC2's limits of IOPS from a dry run"),
        ec2.allow("CreateTags", &["volume/*", "snapshot/*"])
            .during("ec2", "CopyVolumes CreateSnapshot CreateVolume")
            .because("tag them as they are created"),
        ec2.allow("AttachVolume CopyVolumes DeleteVolume DetachVolume ModifyVolume", &["volume/*"])
            .tagged(VOLUME_TAG, name)
            .because("manage its own volumes"),
        ec2.allow("AttachVolume DetachVolume", &["instance/*"])
            .of_cluster(cluster)
            .because("attach them to the cluster's machines"),
        volume_keys(cluster).because("have EC2 encrypt a volume with a storage class's key"),
    ];
    if snapshots {
        grants.extend([
            ec2.allow("CreateSnapshot", &["snapshot/*"])
                .tagging(VOLUME_TAG, name)
                .because("take snapshots"),
            ec2.allow("CreateSnapshot", &["volume/*"])
                .tagged(VOLUME_TAG, name)
                .because("take them of its own volumes"),
            ec2.allow("CreateVolume DeleteSnapshot EnableFastSnapshotRestores", &["snapshot/*"])
                .tagged(VOLUME_TAG, name)
                .because("restore and delete its own snapshots"),
        ]);
    }
    grants
}

fn is_too_old(options: &Options) -> bool {
    let release = options.text("version").and_then(|version| {
        let mut numbers = version.trim_start_matches('v').split('.').map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    });
    release.is_some_and(|release| release < OLDEST)
}

fn findings(cluster: &Cluster, options: &Options) -> Vec<Finding> {
    let warning = |message: &str, hint| {
        Finding::warning(codes::ADDON_SETTING, message).at(options.span).hint(hint)
    };
    let clashes = options.flag("hostNetwork") == Some(true) && !addons_have_roles(cluster);
    let network = clashes.then(|| {
        warning(
            "the EBS driver's hostNetwork is ignored: its controller has that port on the \
             control plane",
            "give the add-ons roles of their own with serviceAccountIssuerDiscovery",
        )
    });
    let version = is_too_old(options).then(|| {
        let (major, minor) = OLDEST;
        let message = format!(
            "the EBS driver's version is ignored: before v{major}.{minor} it does not give its \
             volumes the tag that its rights depend on"
        );
        warning(&message, "remove the version, or name a newer one")
    });
    network.into_iter().chain(version).collect()
}
