use super::common::ANNOTATED_METADATA;
use super::table::{
    Field, Shape, bookkeeping, choice, ignored, integer, object, objects, refused, text, text_map,
    texts,
};

pub(crate) const INSTALL_CONFIG: Shape = Shape::Object(&[
    choice("apiVersion", &["v1", "v1beta3", "v1beta4"]),
    bookkeeping("kind"),
    ANNOTATED_METADATA,
    text("baseDomain sshKey additionalTrustBundle"),
    choice("additionalTrustBundlePolicy", &["Proxyonly", "Always"]),
    choice("publish", &["External", "Internal"]),
    choice("credentialsMode", &["Manual", "Mint", "Passthrough"]),
    object("controlPlane", POOL),
    objects!("compute", POOL),
    object(
        "arbiter",
        &[
            refused("replicas", "give `controlPlane` three: each node runs every component")
                .unless(&["0"]),
            bookkeeping("name architecture hyperthreading platform"),
        ],
    ),
    object("networking", NETWORKING),
    object(
        "platform",
        &[
            object("aws", AWS),
            refused(
                "alibabacloud azure baremetal external gcp ibmcloud libvirt none nutanix \
                 openstack ovirt powervc powervs vsphere",
                "kelson runs only on AWS: write `aws`, with its `region`",
            ),
        ],
    ),
    object("proxy", &[text("httpProxy httpsProxy noProxy")]),
    objects!(
        "imageDigestSources imageContentSources",
        &[text("source"), texts("mirrors"), bookkeeping("sourcePolicy")]
    ),
    ignored(
        "pullSecret",
        "upstream's images need none, so it is not stored; for registries of your own, run \
         `kelson create secret dockerconfig`",
    ),
    refused(
        "fips",
        "upstream's Kubernetes is not a FIPS-validated build: remove it. For AWS's FIPS endpoints \
         alone, set AWS_USE_FIPS_ENDPOINT=true",
    )
    .unless(&["false"]),
    refused("bootstrapInPlace", "remove it, and give `controlPlane` one replica"),
    ignored("cpuPartitioningMode", ONLY_OPENSHIFT).unless(&["None"]),
    ignored(
        "capabilities featureGates featureSet operatorPublishingStrategy osImageStream",
        ONLY_OPENSHIFT,
    ),
]);

const ONLY_OPENSHIFT: &str = "it concerns a part of OpenShift that upstream Kubernetes lacks";

const POOL: &[Field] = &[
    text("name"),
    integer("replicas"),
    choice("architecture", &["amd64", "arm64"]),
    refused("hyperthreading", "choose a type with one thread to a core, such as m7a or m7g")
        .unless(&["Enabled"]),
    object("platform", &[object("aws", MACHINES)]),
];

const MACHINES: &[Field] = &[
    text("type amiID iamRole iamProfile"),
    texts("zones additionalSecurityGroupIDs"),
    object("rootVolume", &[integer("size iops throughput"), text("type kmsKeyARN")]),
    object("metadataService", &[choice("authentication", &["Required", "Optional"])]),
    object(
        "cpuOptions",
        &[refused(
            "confidentialCompute",
            "remove it: kelson's launch templates set no CPU options",
        )
        .unless(&["Disabled"])],
    ),
    refused("hostPlacement", "run `kelson convert`, and give the groups `tenancy: host`"),
];

const NETWORKING: &[Field] = &[
    choice("networkType type", &["OVNKubernetes", "OpenShiftSDN", "Cilium", "Calico"]),
    objects!("machineNetwork", &[text("cidr")]),
    objects!(
        "clusterNetwork clusterNetworks",
        &[text("cidr"), integer("hostPrefix hostSubnetLength")]
    ),
    texts("serviceNetwork"),
    text("machineCIDR serviceCIDR"),
    ignored("clusterNetworkMTU", "the pod network takes its MTU from the machine's interface"),
    ignored("ovnKubernetesConfig", ONLY_OPENSHIFT),
];

const SUBNET_ROLES: &[&str] = &[
    "ClusterNode",
    "ControlPlaneExternalLB",
    "ControlPlaneInternalLB",
    "BootstrapNode",
    "IngressControllerLB",
    "EdgeNode",
];

const AWS: &[Field] = &[
    text("region hostedZone amiID"),
    texts("subnets"),
    object(
        "vpc",
        &[objects!("subnets", &[text("id"), objects!("roles", &[choice("type", SUBNET_ROLES)])])],
    ),
    text_map("userTags"),
    object("defaultMachinePlatform", MACHINES),
    choice("userProvisionedDNS", &["Enabled", "Disabled"]),
    ignored(
        "propagateUserTags experimentalPropagateUserTags",
        "the add-ons that can tag what they make always do",
    )
    .unless(&["true"]),
    ignored("lbType", "it concerns OpenShift's router; the API has a network load balancer"),
    ignored(
        "bestEffortDeleteIgnition preserveBootstrapIgnition",
        "the bootstrap machine has no file of its own in S3",
    )
    .unless(&["false"]),
    refused(
        "hostedZoneRole",
        "kelson works in one account: remove it and `hostedZone` to get a zone in this one",
    ),
    refused(
        "serviceEndpoints",
        "machines call AWS under its usual names: give your VPC endpoints private DNS, and set \
         AWS_USE_FIPS_ENDPOINT=true for FIPS endpoints",
    ),
    refused("ipFamily", "kelson builds no IPv6 clusters: write `IPv4`").unless(&["IPv4"]),
    refused(
        "publicIpv4Pool",
        "allocate the addresses, run `kelson convert`, and name them in `egress` and `allocationId`",
    ),
];
