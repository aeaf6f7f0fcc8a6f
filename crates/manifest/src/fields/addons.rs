//! The fields of kOps' add-ons. Those that are honoured reach the add-on as its options.

use super::common::{FEATURE_GATES, OTHER_CLOUD};
use super::table::{
    Field, Shape, boolean, choice, field, ignored, integer, number, object, objects, quantity,
    refused, text, text_map, texts, texts_map,
};

pub(super) const OWN_CHART: &str = "name its chart in the annotation `kelson/addon.NAME`";
const CHART_VALUE: &str = "set the chart's own value in the annotation `kelson/addon.NAME`";

pub(super) const REQUESTS: Field = quantity("cpuRequest memoryRequest");
const RESOURCES: Field = quantity("cpuRequest memoryRequest cpuLimit memoryLimit");

pub(super) const AUTHENTICATION: &[Field] = &[
    object(
        "aws",
        &[
            text("backendMode clusterID image"),
            RESOURCES,
            objects!("identityMappings", &[text("arn username"), texts("groups")]),
        ],
    ),
    refused("kopeio", "use `aws`, or OIDC through `kubeAPIServer`"),
];

pub(super) const LOAD_BALANCER_CONTROLLER: &[Field] =
    &[boolean("enabled enableShield enableWAF enableWAFv2"), text("version"), RESOURCES];

pub(super) const CERT_MANAGER: &[Field] = &[
    boolean("enabled managed"),
    text("defaultIssuer image"),
    texts("hostedZoneIDs nameservers"),
    FEATURE_GATES,
];

pub(super) const CLOUD_CONFIG: &[Field] = &[
    object(
        "awsEBSCSIDriver",
        &[
            boolean("enabled managed"),
            boolean("hostNetwork").but("it is ignored unless add-ons have roles of their own"),
            text("version"),
            number("kubeAPIQPS"),
            integer("kubeAPIBurst volumeAttachLimit"),
            text_map("podAnnotations"),
        ],
    ),
    boolean("manageStorageClasses disableSecurityGroupIngress"),
    text("elbSecurityGroup nlbSecurityGroupMode"),
    ignored("nodeIPFamilies", "Nodes have IPv4 addresses"),
    ignored("binariesLocation", "kOps takes it from `--set` alone, and stores it nowhere"),
    refused("useIPBasedNodeNames", "remove it: Nodes are named by instance ID").unless(&["false"]),
    refused("spotinstOrientation spotinstProduct", "use `mixedInstancesPolicy` for spot machines"),
    ignored(
        "azure gceServiceAccount gceUseStartupScript gcpPDCSIDriver multizone nodeInstancePrefix \
         nodeTags openstack vSphereCoreDNSServer vSphereDatacenter vSphereDatastore \
         vSpherePassword vSphereResourcePool vSphereServer vSphereUsername",
        OTHER_CLOUD,
    ),
];

pub(super) const CLOUD_CONTROLLER: &[Field] = &[
    text("image clusterName clusterCIDR"),
    boolean("allowUntaggedCloud configureCloudRoutes"),
    integer("logLevel"),
    texts("controllers"),
    quantity("cpuRequest"),
    object(
        "leaderElection",
        &[
            boolean("leaderElect"),
            refused(
                "leaderElectLeaseDuration leaderElectRenewDeadlineDuration leaderElectResourceLock \
                 leaderElectResourceName leaderElectResourceNamespace leaderElectRetryPeriod",
                CHART_VALUE,
            ),
        ],
    ),
    ignored("cloudProvider", "it is always `aws`").unless(&["aws"]),
    ignored(
        "allocateNodeCIDRs cidrAllocatorType concurrentNodeSyncs nodeStatusUpdateFrequency",
        "the cloud controller's node controllers are off, since kelson looks after Nodes",
    ),
    ignored(
        "enableLeaderMigration useServiceAccountCredentials master",
        "the cloud controller runs as one service account of this cluster",
    ),
    ignored("azureNodeManagerImage", OTHER_CLOUD),
];

pub(super) const AUTOSCALER: &[Field] = &[
    boolean(
        "enabled awsUseStaticInstanceList balanceSimilarNodeGroups cordonNodeBeforeTerminating \
         createPriorityExpanderConfig emitPerNodegroupMetrics ignoreDaemonSetsUtilization \
         skipNodesWithCustomControllerPods skipNodesWithLocalStorage skipNodesWithSystemPods",
    ),
    text(
        "expander image maxNodeProvisionTime newPodScaleUpDelay scaleDownDelayAfterAdd \
         scaleDownUnneededTime scaleDownUnreadyTime scaleDownUtilizationThreshold",
    ),
    REQUESTS,
    text_map("podAnnotations"),
    texts_map("customPriorityExpanderConfig"),
];

pub(super) const EXTERNAL_DNS: &[Field] = &[
    choice("provider", &["external-dns", "dns-controller", "none"])
        .but("`dns-controller` is ignored, and so are the other fields beside it"),
    boolean("disable watchIngress"),
    text("watchNamespace priorityClassName"),
];

pub(super) const DNS: &[Field] = &[
    text("coreDNSImage domain externalCoreFile serverIP"),
    integer("replicas"),
    quantity("cpuRequest memoryRequest memoryLimit"),
    texts("upstreamNameservers"),
    texts_map("stubDomains"),
    text_map("podAnnotations"),
    objects!("tolerations", &[text("effect key operator value"), integer("tolerationSeconds")]),
    field("affinity", Shape::Any),
    object(
        "nodeLocalDNS",
        &[
            boolean("enabled forwardToKubeDNS"),
            text("additionalConfig externalCoreFile image localIP"),
            REQUESTS,
            text_map("podAnnotations"),
        ],
    ),
    ignored("provider", "the cluster's DNS server is always CoreDNS").unless(&["CoreDNS"]),
    ignored("cacheMaxConcurrent cacheMaxSize image", "it is about kube-dns, not CoreDNS"),
    ignored("cpaImage", "`replicas` sets the number of DNS servers"),
];

pub(super) const METRICS_SERVER: &[Field] = &[boolean("enabled insecure"), text("image")];

pub(super) const PROBLEM_DETECTOR: &[Field] = &[boolean("enabled"), text("image"), RESOURCES];

pub(super) const TERMINATION_HANDLER: &[Field] = &[
    boolean(
        "enabled deleteSQSMsgIfNodeNotFound enableOutOfServiceTaint enableRebalanceDraining \
         enableRebalanceMonitoring enableSQSTerminationDraining enableScheduledEventDraining \
         enableSpotInterruptionDraining excludeFromLoadBalancers prometheusEnable taintNode",
    ),
    text("managedASGTag version webhookTemplate"),
    refused(
        "webhookURL",
        "it is usually a credential, which plans and Terraform would show: put it in a Secret in \
         kube-system under the key `webhookurl`, and name that in the value \
         `webhookURLSecretName` of the annotation `kelson/addon.aws-node-termination-handler`",
    ),
    integer("podTerminationGracePeriod"),
    quantity("cpuRequest memoryRequest memoryLimit"),
];

pub(super) const KARPENTER: &[Field] = &[
    boolean("enabled"),
    text("image featureGates"),
    choice("logLevel", &["debug", "info", "error"]),
    ignored("logEncoding", "Karpenter logs only in JSON"),
    quantity("cpuRequest memoryRequest memoryLimit"),
];
