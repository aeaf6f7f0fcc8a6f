use super::common::{ANNOTATED_METADATA, HEAD, NOT_READ_BY_KOPS, OTHER_CLOUD, ROLLING_UPDATE};
use super::table::{
    Field, Shape, boolean, choice, duration, ignored, integer, object, objects, refused, text,
    text_map, texts,
};
use super::{addons, components, host, kubelet, networking};

pub(crate) const CLUSTER: Shape = Shape::Object(&[HEAD, ANNOTATED_METADATA, object("spec", SPEC)]);

const SPEC: &[Field] = &[
    text("kubernetesVersion")
        .but("a [release](versions.md) that kelson lacks is refused, as is a URL"),
    text("configBase sshKeyName"),
    refused("cloudProvider", "kelson runs only on AWS: keep kOps for this cluster")
        .unless(&["aws"]),
    ignored("channel", "each release of kelson has its own default versions and images")
        .unless(&["stable"]),
    ignored("configStore keyStore secretStore", "kelson keeps everything in its one state store"),
    ignored("project", OTHER_CLOUD),
    text_map("cloudLabels"),
    text("networkID clusterDNSDomain"),
    text("networkCIDR nonMasqueradeCIDR podCIDR serviceClusterIPRange").but(NO_IPV6),
    texts("additionalNetworkCIDRs").but(NO_IPV6),
    boolean("DisableSubnetTags"),
    objects!("subnets", SUBNET),
    object("networking", networking::NETWORKING),
    object("topology", TOPOLOGY),
    object("api", &[object("dns", &[]), object("loadBalancer", LOAD_BALANCER)]),
    text("dnsZone").but(NO_DNS),
    text("masterPublicName"),
    texts("additionalSans kubernetesApiAccess sshAccess nodePortAccess"),
    text("masterInternalName").judged(
        "Ignored, with a warning unless it is `api.internal.` and the cluster's name: machines \
         reach the control plane by address.",
    ),
    ignored("gossipConfig dnsControllerGossipConfig", "machines find each other without gossip"),
    refused("isolateMasters", "remove it: the control plane is tainted, but runs the pod network")
        .unless(&["false"]),
    objects!("etcdClusters", ETCD_CLUSTER),
    object("iam", IAM),
    object("additionalPolicies", &[text(POLICY_ROLES)]),
    object("externalPolicies", &[texts(POLICY_ROLES)]),
    object("serviceAccountIssuerDiscovery", DISCOVERY),
    object(
        "authorization",
        &[
            object("rbac", &[]).judged("Changes nothing: RBAC is always on."),
            refused("alwaysAllow", "write `rbac: {}`, and bind roles to those who need them"),
        ],
    ),
    ignored("nodeAuthorization", "kelson's join service always verifies a new node"),
    boolean("encryptionConfig"),
    object("kubeAPIServer", components::API_SERVER),
    object("kubeControllerManager", components::CONTROLLER_MANAGER),
    object("kubeScheduler", components::SCHEDULER),
    object("kubeProxy", components::KUBE_PROXY)
        .but("with `enabled: false` the other fields are ignored"),
    object("kubelet masterKubelet", kubelet::KUBELET),
    refused("containerRuntime", "write `containerd`: Kubernetes 1.24 dropped Docker")
        .unless(&["containerd"]),
    refused("docker", "move what you still need to `containerd`: Kubernetes 1.24 dropped Docker"),
    host::CONTAINERD,
    host::FILE_ASSETS,
    host::HOOKS,
    host::PACKAGE_NAMES,
    host::SYSCTLS,
    host::UPDATE_POLICY,
    object(
        "egressProxy",
        &[text("excludes"), object("httpProxy", &[text("host"), integer("port")])],
    ),
    object("ntp", &[boolean("managed")]),
    ignored("useHostCertificates", "the control plane runs on the host, and trusts what it trusts")
        .unless(&["true"]),
    host::WARM_POOL,
    ROLLING_UPDATE,
    object("assets", &[text("containerProxy containerRegistry fileRepository")]),
    object(
        "target",
        &[object("terraform", &[text_map("providerExtraConfig filesProviderExtraConfig")])],
    ),
    object("authentication", addons::AUTHENTICATION),
    object("awsLoadBalancerController", addons::LOAD_BALANCER_CONTROLLER),
    object("certManager", addons::CERT_MANAGER),
    object("cloudConfig", addons::CLOUD_CONFIG),
    object("cloudControllerManager", addons::CLOUD_CONTROLLER),
    object("clusterAutoscaler", addons::AUTOSCALER),
    object("externalDns", addons::EXTERNAL_DNS),
    object("kubeDNS", addons::DNS),
    object("metricsServer", addons::METRICS_SERVER),
    object("nodeProblemDetector", addons::PROBLEM_DETECTOR),
    object("nodeTerminationHandler", addons::TERMINATION_HANDLER),
    object("podIdentityWebhook", &[boolean("enabled"), integer("replicas")]),
    object("snapshotController", &[boolean("enabled installDefaultClass")]),
    object("karpenter", addons::KARPENTER),
    refused(
        "addons",
        "kelson reads no channels: put the objects in the manifest as further documents, or name \
         a chart in the annotation `kelson/addon.NAME`",
    ),
];

const POLICY_ROLES: &str = "master control-plane apiserver node bastion";

const SCHEMES: &[&str] = &["Public", "Internal"];

const NO_IPV6: &str = "an IPv6 range is refused";
const NO_DNS: &str = "it is ignored in a cluster without DNS";

const SUBNET: &[Field] = &[
    text("name zone id egress"),
    text("cidr").but(NO_IPV6),
    text("publicIP").but("it is ignored beside `egress`, and where kelson makes no NAT gateway"),
    choice("type", &["Public", "Private", "Utility", "DualStack"]).but("`DualStack` is refused"),
    objects!("additionalRoutes", &[text("cidr target")])
        .but("it is refused in any subnet but a private one that kelson makes"),
    refused("ipv6CIDR", "kelson builds no IPv6 clusters or subnets: give an IPv4 `cidr` alone"),
    ignored("region", "the zone tells the region"),
];

const TOPOLOGY: &[Field] = &[
    object("dns", &[choice("type", &["Public", "Private", "None"])]),
    object(
        "bastion",
        &[
            text("bastionPublicName").but(NO_DNS),
            object("loadBalancer", &[choice("type", SCHEMES), texts("additionalSecurityGroups")]),
            ignored("idleTimeoutSeconds", CLASSIC_ONLY),
        ],
    )
    .but("it is ignored where no group has the role `Bastion`"),
    ignored("masters nodes", "the type of a group's subnets decides whether it is private")
        .unless(&["public", "private"]),
];

const CLASSIC_ONLY: &str = "only classic load balancers had it";

const LOAD_BALANCER: &[Field] = &[
    choice("type", SCHEMES),
    choice("class", &["Network", "Classic"])
        .judged("Always `Network`. With `Classic`, or with no class, a warning says so."),
    objects!("subnets", &[text("name privateIPv4Address allocationId")]),
    text("securityGroupOverride sslCertificate sslPolicy"),
    texts("additionalSecurityGroups"),
    boolean("crossZoneLoadBalancing"),
    object("accessLog", &[text("bucket bucketPrefix"), ignored("interval", CLASSIC_ONLY)]),
    ignored("idleTimeoutSeconds", CLASSIC_ONLY),
    ignored("useForInternalApi", "each machine balances over the control plane by itself")
        .unless(&["false"]),
];

const NO_ETCD_MANAGER: &str = "kelson's agent runs etcd, without etcd-manager";

const ETCD_CLUSTER: &[Field] = &[
    choice("name", &["main", "events", "leases", "cilium"]),
    text("version").but("one before 3.5 is refused, as are two different ones"),
    objects!(
        "etcdMembers",
        &[
            text("name instanceGroup volumeType kmsKeyId"),
            integer("volumeSize volumeIops volumeThroughput"),
            boolean("encryptedVolume"),
        ]
    ),
    duration("heartbeatInterval leaderElectionTimeout"),
    object(
        "manager",
        &[
            objects!("env", &[text("name value")])
                .but("only etcd's own variables count, and not etcd-manager's"),
            texts("listenMetricsURLs"),
            refused("listenClientHTTPURLs", "remove it: kelson decides where etcd serves clients"),
            duration("backupInterval"),
            integer("backupRetentionDays"),
            ignored("discoveryPollInterval image logLevel", NO_ETCD_MANAGER),
        ],
    ),
    object(
        "backups",
        &[
            ignored("backupStore", "kelson keeps backups with the rest of the cluster's state"),
            ignored("image", NO_ETCD_MANAGER),
        ],
    ),
    ignored("cpuRequest", components::NOT_A_POD).unless(&["200m", "100m"]),
    ignored("memoryRequest", components::NOT_A_POD).unless(&["100Mi"]),
    ignored("image", components::NOT_A_POD),
    ignored("enableEtcdTLS enableTLSAuth", "etcd always uses mutual TLS").unless(&["true"]),
    ignored("provider", NOT_READ_BY_KOPS).unless(&["Manager"]),
];

const IAM: &[Field] = &[
    boolean("allowContainerRegistry useServiceAccountExternalPermissions"),
    text("permissionsBoundary"),
    objects!(
        "serviceAccountExternalPermissions",
        &[text("name namespace"), object("aws", &[text("inlinePolicy"), texts("policyARNs")])]
    ),
    refused("legacy", "write `false`, and put the rights that pods need in `additionalPolicies`")
        .unless(&["false"]),
];

const DISCOVERY: &[Field] = &[
    text("discoveryStore"),
    boolean("enableAWSOIDCProvider"),
    texts("additionalAudiences"),
    refused("discoveryService", "publish to S3 with `discoveryStore`"),
];
