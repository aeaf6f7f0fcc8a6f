use super::common::{ANNOTATED_METADATA, HEAD, OTHER_CLOUD, ROLLING_UPDATE};
use super::table::{
    Field, Shape, boolean, choice, duration, ignored, integer, object, objects, quantity, refused,
    text, text_map, texts,
};
use super::{host, kubelet};

pub(crate) const GROUP: Shape = Shape::Object(&[HEAD, ANNOTATED_METADATA, object("spec", SPEC)]);

const SPEC: &[Field] = &[
    choice("role", host::ROLES),
    choice("manager", &["CloudGroup", "Karpenter"]),
    texts("subnets").but("several are refused in a control-plane group"),
    texts("zones").but("it is ignored beside `subnets`"),
    integer("minSize maxSize").but("more than 1 is refused in a control-plane group"),
    text("machineType").but("of several, with commas between, Auto Scaling gets only the first"),
    text("image").but("kOps' own retired images are refused"),
    text("maxPrice"),
    choice("tenancy", &["default", "dedicated", "host"]),
    choice("cpuCredits", &["standard", "unlimited"]),
    choice("instanceInterruptionBehavior", &["terminate", "stop", "hibernate"])
        .but("it counts only beside `maxPrice`, and without `mixedInstancesPolicy`"),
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
    object("mixedInstancesPolicy", MIXED_INSTANCES)
        .but("a control-plane group takes only the first of `instances` from it, with a warning"),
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
    boolean("compressUserData").but("it is ignored with an image that boots with Ignition"),
    object("kubelet", kubelet::KUBELET),
    host::CONTAINERD,
    host::FILE_ASSETS,
    host::HOOKS,
    host::PACKAGE_NAMES,
    host::SYSCTLS,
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
    integer("onDemandBase onDemandAboveBase"),
    integer("spotInstancePools").but("it counts only with the strategy `lowest-price`"),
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
