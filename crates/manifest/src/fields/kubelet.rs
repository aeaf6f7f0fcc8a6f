//! How the kubelet's fields reach it: through its configuration file wherever that has the setting.

use super::common::FEATURE_GATES;
use super::components::{CLOUD_PROVIDER, GONE, HOSTNAME, KELSON_SETS, LOG_LEVEL};
use super::table::{
    Field, Shape, boolean, duration, field, ignored, integer, refused, text, text_map, texts,
};

pub(super) const KUBELET: &[Field] = &[
    text(
        "cgroupRoot clusterDomain containerLogMaxSize cpuManagerPolicy hairpinMode \
         kubeReservedCgroup kubeletCgroups resolvConf systemCgroups systemReservedCgroup \
         tlsMinVersion topologyManagerPolicy",
    )
    .config(),
    boolean(
        "cpuCFSQuota enableDebuggingHandlers failSwapOn kernelMemcgNotification \
         protectKernelDefaults seccompDefault serializeImagePulls",
    )
    .config(),
    integer(
        "containerLogMaxFiles eventBurst eventRecordQPS evictionMaxPodGracePeriod \
         imageGCHighThresholdPercent imageGCLowThresholdPercent kubeAPIQPS maxParallelImagePulls \
         maxPods nodeLeaseDurationSeconds podPidsLimit readOnlyPort registryBurst registryPullQPS",
    )
    .config(),
    duration(
        "cpuCFSQuotaPeriod evictionPressureTransitionPeriod imageMaximumGCAge imageMinimumGCAge \
         nodeStatusUpdateFrequency runtimeRequestTimeout shutdownGracePeriod \
         shutdownGracePeriodCriticalPods streamingConnectionIdleTimeout volumeStatsAggPeriod",
    )
    .config(),
    texts("tlsCipherSuites").config(),
    texts("allowedUnsafeSysctls experimentalAllowedUnsafeSysctls")
        .config_as("allowedUnsafeSysctls"),
    text_map("kubeReserved systemReserved").config(),
    field("clusterDNS enforceNodeAllocatable", Shape::Commas).config(),
    field("evictionHard evictionSoft", Shape::Pairs('<')).config(),
    field("evictionMinimumReclaim evictionSoftGracePeriod", Shape::Pairs('=')).config(),
    FEATURE_GATES.config(),
    boolean("anonymousAuth").config_as("authentication.anonymous.enabled"),
    boolean("authenticationTokenWebhook").config_as("authentication.webhook.enabled"),
    duration("authenticationTokenWebhookCacheTtl").config_as("authentication.webhook.cacheTTL"),
    text("authorizationMode").config_as("authorization.mode"),
    duration("crashLoopBackOffMaxContainerRestartPeriod")
        .config_as("crashLoopBackOff.maxContainerRestartPeriod"),
    integer("eventQPS").config_as("eventRecordQPS"),
    text("logFormat").config_as("logging.format"),
    text("memorySwapBehavior").config_as("memorySwap.swapBehavior"),
    text("podManifestPath").config_as("staticPodPath"),
    text("volumePluginDirectory").config_as("volumePluginDir"),
    boolean("experimentalAllocatableIgnoreEviction")
        .flag("experimental-allocatable-ignore-eviction"),
    duration("housekeepingInterval").flag("housekeeping-interval"),
    text("rootDir").flag("root-dir"),
    text("runtimeCgroups").flag("runtime-cgroups"),
    LOG_LEVEL,
    texts("taints"),
    text_map("nodeLabels"),
    text("podInfraContainerImage"),
    CLOUD_PROVIDER,
    ignored("cgroupDriver", "the kubelet uses containerd's, which is `systemd`")
        .unless(&["systemd"]),
    ignored("rotateCertificates", "kelson's agent always renews them").unless(&["true"]),
    ignored(
        "allowPrivileged apiServers babysitDaemons configureCbr0 dockerDisableSharedPID \
         enableCadvisorJsonEndpoints enableCustomMetrics imagePullProgressDeadline \
         networkPluginMTU networkPluginName nonMasqueradeCIDR nvidiaGPUs reconcileCIDR \
         registerSchedulable requireKubeconfig seccompProfileRoot",
        GONE,
    ),
    HOSTNAME,
    refused("registerNode", KELSON_SETS).unless(&["true"]),
    refused(
        "bootstrapKubeconfig clientCaFile kubeconfigPath podCIDR tlsCertFile tlsPrivateKeyFile",
        KELSON_SETS,
    ),
];
