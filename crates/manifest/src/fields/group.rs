use super::common::{HEAD, METADATA, OTHER_CLOUD, ROLLING_UPDATE};
use super::table::{
    Field, Shape, boolean, choice, duration, ignored, integer, object, objects, quantity, refused,
    text, text_map, texts,
};
use super::{host, kubelet};

pub(crate) const GROUP: Shape = Shape::Object(&[HEAD, METADATA, object("spec", SPEC)]);

const SPEC: &[Field] = &[
    choice("role", host::ROLES),
    refused("manager", "kelson has no Karpenter: write `CloudGroup`, and use `clusterAutoscaler`")
        .unless(&["CloudGroup"]),
    texts("subnets zones"),
    integer("minSize maxSize"),
    text("machineType image maxPrice"),
    choice("tenancy", &["default", "dedicated", "host"]),
    choice("cpuCredits", &["standard", "unlimited"]),
    choice("instanceInterruptionBehavior", &["terminate", "stop", "hibernate"]),
    refused("spotDurationInMinutes", "remove it: AWS has withdrawn spot blocks"),
    boolean("detailedInstanceMonitoring"),
    object(
        "instanceMetadata",
        &[choice("httpTokens", &["required", "optional"]), integer("httpPutResponseHopLimit")],
    ),
    integer("rootVolumeSize rootVolumeIops rootVolumeThroughput"),
    text("rootVolumeType rootVolumeEncryptionKey"),
    boolean("rootVolumeEncryption rootVolumeOptimization"),
    ignored("rootVolumeDeleteOnTermination", "as in kOps, a root volume goes with its machine")
        .unless(&["true"]),
    objects!(
        "volumes",
        &[
            text("device type key"),
            integer("size iops throughput"),
            boolean("encrypted deleteOnTermination"),
        ]
    ),
    objects!(
        "volumeMounts",
        &[text("device filesystem path"), texts("formatOptions mountOptions")]
    ),
    boolean("associatePublicIp"),
    text("securityGroupOverride"),
    texts("additionalSecurityGroups"),
    object("iam", &[text("profile")]),
    object("mixedInstancesPolicy", MIXED_INSTANCES),
    host::WARM_POOL,
    objects!("externalLoadBalancers", &[text("loadBalancerName targetGroupArn")]),
    texts("suspendProcesses"),
    boolean("instanceProtection capacityRebalance autoscale"),
    integer("autoscalePriority"),
    duration("maxInstanceLifetime"),
    ROLLING_UPDATE,
    text_map("cloudLabels nodeLabels"),
    texts("taints"),
    objects!("additionalUserData", &[text("name content"), choice("type", USER_DATA_TYPES)]),
    boolean("compressUserData"),
    object("kubelet", kubelet::KUBELET),
    host::CONTAINERD,
    host::FILE_ASSETS,
    host::HOOKS,
    host::LISTS,
    host::UPDATE_POLICY,
    ignored("gcpProvisioningModel guestAccelerators", OTHER_CLOUD),
];

const MIXED_INSTANCES: &[Field] = &[
    texts("instances"),
    object(
        "instanceRequirements",
        &[object("cpu memory", &[quantity("min max")]), texts("excludedInstanceTypes")],
    ),
    text("onDemandAllocationStrategy spotAllocationStrategy"),
    integer("onDemandBase onDemandAboveBase spotInstancePools"),
];

const USER_DATA_TYPES: &[&str] = &[
    "text/x-shellscript",
    "text/cloud-config",
    "text/cloud-config-archive",
    "text/cloud-boothook",
    "text/part-handler",
    "text/upstart-job",
    "text/x-include-url",
    "text/x-include-once-url",
];
