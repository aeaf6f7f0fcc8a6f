use super::addons::REQUESTS;
use super::common::NOT_READ_BY_KOPS;
use super::table::{
    Field, Shape, boolean, choice, ignored, integer, object, objects, quantity, refused, text,
    text_map, texts,
};

pub(super) const NETWORKING: &[Field] = &[
    object("kubenet", &[]),
    object("cni", &[boolean("usesSecondaryIP")]),
    object("cilium", CILIUM),
    object("calico", CALICO),
    object("flannel", FLANNEL),
    object("amazonvpc", AMAZON_VPC),
    refused(
        "canal classic external gce kindnet kopeio kuberouter lyftvpc romana weave",
        "choose `cilium`, `calico`, `flannel`, `amazonvpc` or `kubenet`, or write `cni: {}` and \
         install the network yourself",
    ),
];

const AMAZON_VPC: &[Field] = &[
    text("imageName initImageName networkPolicyAgentImage"),
    objects!("env", &[text("name value")]),
];

const FLANNEL: &[Field] = &[
    refused("backend", "write `vxlan`; Flannel's chart gives it no tunnel device for `udp`")
        .unless(&["vxlan"]),
    integer("iptablesResyncSeconds"),
    ignored("disableTxChecksumOffloading", NOT_READ_BY_KOPS),
];

const CALICO: &[Field] = &[
    text("version registry"),
    quantity("cpuRequest"),
    choice("encapsulationMode", &["ipip", "vxlan", "none"]),
    choice("ipipMode vxlanMode", &["Always", "CrossSubnet", "Never"]),
    choice("awsSrcDstCheck", &["Enable", "Disable", "DoNothing"]),
    text("chainInsertMode iptablesBackend nftablesMode ipv4AutoDetectionMethod logSeverityScreen"),
    boolean(
        "allowIPForwarding crossSubnet prometheusGoMetricsEnabled prometheusMetricsEnabled \
         prometheusProcessMetricsEnabled typhaPrometheusMetricsEnabled wireguardEnabled",
    ),
    integer("mtu prometheusMetricsPort typhaPrometheusMetricsPort"),
    refused(
        "bpfEnabled",
        "remove it and keep kube-proxy, or choose `cilium`; in that mode Calico's controllers \
         would have no address for the API",
    )
    .unless(&["false"]),
    ignored(
        "bpfExternalServiceMode bpfKubeProxyIptablesCleanupEnabled bpfLogLevel",
        "it applies only with bpfEnabled",
    ),
    ignored("typhaReplicas", "Calico's operator scales Typha with the cluster"),
    ignored("ipv6AutoDetectionMethod", "the cluster has no IPv6"),
    ignored("majorVersion", NOT_READ_BY_KOPS).unless(&["v3"]),
];

const CILIUM: &[Field] = &[
    text("version registry"),
    REQUESTS,
    choice("ipam", &["kubernetes", "eni", "crd", "hostscope"]),
    choice("tunnel", &["vxlan", "geneve", "disabled"]),
    choice("encryptionType", &["ipsec", "wireguard"]),
    text(
        "bpfLBAlgorithm bpfLBMaglevTableSize chainingMode clusterName enablePolicy \
         identityAllocationMode identityChangeGracePeriod monitorAggregation \
         toFqdnsDnsRejectResponseCode",
    ),
    boolean(
        "autoDirectNodeRoutes bpfLBSock bpfLBSockHostNSOnly cniExclusive debug disableEndpointCRD \
         disableMasquerade enableBPFMasquerade enableEncryption enableEndpointHealthChecking \
         enableHostFirewall enableL7Proxy enableLocalRedirectPolicy enableNodePort \
         enablePrometheusMetrics enableServiceTopology enableUnreachableRoutes nodeEncryption \
         preallocateBPFMaps",
    ),
    integer(
        "agentPrometheusPort bpfCTGlobalAnyMax bpfCTGlobalTCPMax bpfLBMapMax bpfNATGlobalMax \
         bpfNeighGlobalMax bpfPolicyMapMax clusterID",
    ),
    texts("metrics"),
    text_map("agentPodAnnotations operatorPodAnnotations extraConfig"),
    object("hubble", &[boolean("enabled"), texts("metrics")]),
    object(
        "ingress",
        &[
            boolean("enabled enableSecretsSync enforceHttps"),
            text(
                "defaultLoadBalancerMode loadBalancerAnnotationPrefixes \
                 sharedLoadBalancerServiceName",
            ),
        ],
    ),
    object("gatewayAPI", &[boolean("enabled enableSecretsSync")]),
    ignored("etcdManaged", "Cilium keeps its identities in the Kubernetes API").unless(&["false"]),
    ignored(
        "IPTablesRulesNoinstall disableCNPStatusUpdates enableHostReachableServices \
         enableRemoteNodeIdentity sidecarIstioProxyImage toFqdnsEnablePoller",
        "Cilium no longer has this setting",
    ),
    ignored(
        "accessLog agentLabels allowLocalhost autoIpv6NodeRoutes bpfRoot cniBinPath \
         containerRuntime containerRuntimeEndpoint containerRuntimeLabels debugVerbose device \
         disableConntrack disableIpv4 disableK8sServices enableTracing enableipv4 enableipv6 \
         envoyLog ipv4ClusterCidrMaskSize ipv4Node ipv4Range ipv4ServiceRange \
         ipv6ClusterAllocCidr ipv6Node ipv6Range ipv6ServiceRange k8sApiServer k8sKubeconfigPath \
         keepBpfTemplates keepConfig labelPrefixFile labels lb libDir logDriver logOpt logstash \
         logstashAgent logstashProbeTimer nat46Range nodeInitBootstrapFile pprof prefilterDevice \
         prometheusServeAddr reconfigureKubelet removeCbrBridge restartPods restore \
         singleClusterRoute socketPath stateDir tracePayloadlen",
        NOT_READ_BY_KOPS,
    ),
];
