//! How the fields of the control plane and of kube-proxy reach them.

use super::common::{ENV, FEATURE_GATES};
use super::table::{
    Field, boolean, duration, ignored, integer, number, object, quantity, refused, text, text_map,
    texts,
};

pub(super) const NOT_A_POD: &str = "it runs as a systemd unit, and not in a pod";
pub(super) const GONE: &str = "Kubernetes no longer has this setting";
pub(super) const KELSON_SETS: &str = "remove it: kelson sets this itself";

const POD: Field = ignored("image cpuRequest memoryRequest", NOT_A_POD);
const LIMITS: Field = quantity("cpuLimit memoryLimit");
const LOG_FORMAT: Field = text("logFormat").flag("logging-format");
pub(super) const LOG_LEVEL: Field = integer("logLevel").flag("v");
const GATES: Field = FEATURE_GATES.flag("feature-gates");
const PROFILING: Field = boolean("enableProfiling").flag("profiling");
const CONTENTION: Field = boolean("enableContentionProfiling").flag("contention-profiling");
const CIPHERS: Field = texts("tlsCipherSuites").flag("tls-cipher-suites");
const TLS_VERSION: Field = text("tlsMinVersion").flag("tls-min-version");
const OPEN_PATHS: Field =
    texts("authorizationAlwaysAllowPaths").flag("authorization-always-allow-paths");
const OWN_CREDENTIALS: Field = refused(
    "authenticationKubeconfig authorizationKubeconfig master tlsCertFile tlsPrivateKeyFile",
    KELSON_SETS,
);
pub(super) const HOSTNAME: Field =
    refused("hostnameOverride", "remove it: Nodes are named by instance ID").unless(&["@aws"]);
pub(super) const CLOUD_PROVIDER: Field =
    ignored("cloudProvider", "the cloud's code left Kubernetes' own components")
        .unless(&["external"]);

const LEADER_ELECTION: Field = object(
    "leaderElection",
    &[
        boolean("leaderElect").flag("leader-elect"),
        duration("leaderElectLeaseDuration").flag("leader-elect-lease-duration"),
        duration("leaderElectRenewDeadlineDuration").flag("leader-elect-renew-deadline"),
        duration("leaderElectRetryPeriod").flag("leader-elect-retry-period"),
        text("leaderElectResourceName").flag("leader-elect-resource-name"),
        text("leaderElectResourceNamespace").flag("leader-elect-resource-namespace"),
        ignored("leaderElectResourceLock", "Kubernetes now locks only with leases")
            .unless(&["leases"]),
    ],
);

pub(super) const API_SERVER: &[Field] = &[
    texts("enableAdmissionPlugins appendAdmissionPlugins").flag("enable-admission-plugins"),
    texts("disableAdmissionPlugins")
        .flag("disable-admission-plugins")
        .but("`NodeRestriction` is refused"),
    text("admissionControlConfigFile").flag("admission-control-config-file"),
    boolean("allowPrivileged").flag("allow-privileged"),
    boolean("anonymousAuth").flag("anonymous-auth"),
    texts("apiAudiences").flag("api-audiences"),
    text("auditLogFormat").flag("audit-log-format"),
    integer("auditLogMaxAge").flag("audit-log-maxage"),
    integer("auditLogMaxBackups").flag("audit-log-maxbackup"),
    integer("auditLogMaxSize").flag("audit-log-maxsize"),
    text("auditLogPath").flag("audit-log-path"),
    text("auditPolicyFile").flag("audit-policy-file"),
    integer("auditWebhookBatchBufferSize").flag("audit-webhook-batch-buffer-size"),
    integer("auditWebhookBatchMaxSize").flag("audit-webhook-batch-max-size"),
    duration("auditWebhookBatchMaxWait").flag("audit-webhook-batch-max-wait"),
    integer("auditWebhookBatchThrottleBurst").flag("audit-webhook-batch-throttle-burst"),
    boolean("auditWebhookBatchThrottleEnable").flag("audit-webhook-batch-throttle-enable"),
    number("auditWebhookBatchThrottleQps").flag("audit-webhook-batch-throttle-qps"),
    text("auditWebhookConfigFile").flag("audit-webhook-config-file"),
    duration("auditWebhookInitialBackoff").flag("audit-webhook-initial-backoff"),
    text("auditWebhookMode").flag("audit-webhook-mode"),
    text("authenticationConfigFile").flag("authentication-config"),
    duration("authenticationTokenWebhookCacheTtl").flag("authentication-token-webhook-cache-ttl"),
    text("authenticationTokenWebhookConfigFile").flag("authentication-token-webhook-config-file"),
    text("authorizationMode").flag("authorization-mode"),
    duration("authorizationWebhookCacheAuthorizedTtl")
        .flag("authorization-webhook-cache-authorized-ttl"),
    duration("authorizationWebhookCacheUnauthorizedTtl")
        .flag("authorization-webhook-cache-unauthorized-ttl"),
    text("authorizationWebhookConfigFile").flag("authorization-webhook-config-file"),
    duration("compactionInterval").flag("etcd-compaction-interval"),
    texts("corsAllowedOrigins").flag("cors-allowed-origins"),
    integer("defaultNotReadyTolerationSeconds").flag("default-not-ready-toleration-seconds"),
    integer("defaultUnreachableTolerationSeconds").flag("default-unreachable-toleration-seconds"),
    integer("deleteCollectionWorkers").flag("delete-collection-workers"),
    boolean("enableAggregatorRouting").flag("enable-aggregator-routing"),
    boolean("enableBootstrapTokenAuth").flag("enable-bootstrap-token-auth"),
    text("encryptionProviderConfig experimentalEncryptionProviderConfig")
        .flag("encryption-provider-config"),
    duration("eventTTL").flag("event-ttl"),
    number("goawayChance").flag("goaway-chance"),
    integer("http2MaxStreamsPerConnection").flag("http2-max-streams-per-connection"),
    texts("kubeletPreferredAddressTypes").flag("kubelet-preferred-address-types"),
    integer("maxMutatingRequestsInflight").flag("max-mutating-requests-inflight"),
    integer("maxRequestsInflight").flag("max-requests-inflight"),
    integer("minRequestTimeout").flag("min-request-timeout"),
    text("oidcCAFile").flag("oidc-ca-file"),
    text("oidcClientID").flag("oidc-client-id"),
    text("oidcGroupsClaim").flag("oidc-groups-claim"),
    text("oidcGroupsPrefix").flag("oidc-groups-prefix"),
    text("oidcIssuerURL").flag("oidc-issuer-url"),
    texts("oidcRequiredClaim").repeated_flag("oidc-required-claim"),
    text("oidcUsernameClaim").flag("oidc-username-claim"),
    text("oidcUsernamePrefix").flag("oidc-username-prefix"),
    duration("requestTimeout").flag("request-timeout"),
    text_map("runtimeConfig").flag("runtime-config"),
    text("serviceAccountIssuer").flag("service-account-issuer"),
    texts("additionalServiceAccountIssuers").repeated_flag("service-account-issuer"),
    text("serviceAccountJWKSURI").flag("service-account-jwks-uri"),
    text("serviceNodePortRange").flag("service-node-port-range"),
    duration("storageInitializationTimeout").flag("storage-initialization-timeout"),
    texts("strictTransportSecurityDirectives").flag("strict-transport-security-directives"),
    text("tokenAuthFile").flag("token-auth-file"),
    boolean("watchCache").flag("watch-cache"),
    texts("watchCacheSizes").flag("watch-cache-sizes"),
    CIPHERS,
    TLS_VERSION,
    GATES,
    LOG_FORMAT,
    LOG_LEVEL,
    PROFILING,
    CONTENTION,
    ENV,
    POD,
    LIMITS,
    CLOUD_PROVIDER,
    ignored(
        "address apiServerCount auditDynamicConfiguration authorizationRbacSuperUser \
         disableBasicAuth etcdQuorumRead insecureBindAddress insecurePort",
        GONE,
    ),
    refused("admissionControl", "list the plugins that you add in `enableAdmissionPlugins`"),
    refused("basicAuthFile", "use OIDC or certificates: Kubernetes 1.19 dropped passwords"),
    refused("serviceClusterIPRange", "set `spec.serviceClusterIPRange`"),
    refused("securePort", KELSON_SETS).unless(&["443"]),
    refused("bindAddress", KELSON_SETS).unless(&["0.0.0.0"]),
    refused("storageBackend", KELSON_SETS).unless(&["etcd3"]),
    refused(
        "advertiseAddress clientCAFile etcdCaFile etcdCertFile etcdKeyFile etcdServers \
         etcdServersOverrides kubeletCertificateAuthority kubeletClientCertificate \
         kubeletClientKey proxyClientCertFile proxyClientKeyFile requestheaderAllowedNames \
         requestheaderClientCAFile requestheaderExtraHeaderPrefixes requestheaderGroupHeaders \
         requestheaderUsernameHeaders serviceAccountKeyFile serviceAccountSigningKeyFile \
         tlsCertFile tlsPrivateKeyFile",
        KELSON_SETS,
    ),
];

pub(super) const CONTROLLER_MANAGER: &[Field] = &[
    duration("ClusterSigningDuration experimentalClusterSigningDuration")
        .flag("cluster-signing-duration"),
    boolean("allocateNodeCIDRs").flag("allocate-node-cidrs"),
    duration("attachDetachReconcileSyncPeriod").flag("attach-detach-reconcile-sync-period"),
    text("clusterCIDR").flag("cluster-cidr"),
    text("clusterName").flag("cluster-name"),
    integer("concurrentDeploymentSyncs").flag("concurrent-deployment-syncs"),
    integer("concurrentEndpointSyncs").flag("concurrent-endpoint-syncs"),
    integer("concurrentHorizontalPodAustoscalerSyncs")
        .flag("concurrent-horizontal-pod-autoscaler-syncs"),
    integer("concurrentJobSyncs").flag("concurrent-job-syncs"),
    integer("concurrentNamespaceSyncs").flag("concurrent-namespace-syncs"),
    integer("concurrentRcSyncs").flag("concurrent-rc-syncs"),
    integer("concurrentReplicasetSyncs").flag("concurrent-replicaset-syncs"),
    integer("concurrentResourceQuotaSyncs").flag("concurrent-resource-quota-syncs"),
    integer("concurrentServiceaccountTokenSyncs").flag("concurrent-serviceaccount-token-syncs"),
    texts("controllers").flag("controllers"),
    boolean("disableAttachDetachReconcileSync").flag("disable-attach-detach-reconcile-sync"),
    duration("endpointSliceUpdatesBatchPeriod").flag("endpointslice-updates-batch-period"),
    duration("endpointUpdatesBatchPeriod").flag("endpoint-updates-batch-period"),
    duration("horizontalPodAutoscalerCpuInitializationPeriod")
        .flag("horizontal-pod-autoscaler-cpu-initialization-period"),
    duration("horizontalPodAutoscalerDownscaleStabilization")
        .flag("horizontal-pod-autoscaler-downscale-stabilization"),
    duration("horizontalPodAutoscalerInitialReadinessDelay")
        .flag("horizontal-pod-autoscaler-initial-readiness-delay"),
    duration("horizontalPodAutoscalerSyncPeriod").flag("horizontal-pod-autoscaler-sync-period"),
    number("horizontalPodAutoscalerTolerance").flag("horizontal-pod-autoscaler-tolerance"),
    integer("kubeAPIBurst").flag("kube-api-burst"),
    number("kubeAPIQPS").flag("kube-api-qps"),
    duration("minResyncPeriod").flag("min-resync-period"),
    integer("nodeCIDRMaskSize").flag("node-cidr-mask-size"),
    duration("nodeMonitorGracePeriod").flag("node-monitor-grace-period"),
    duration("nodeMonitorPeriod").flag("node-monitor-period"),
    integer("terminatedPodGCThreshold").flag("terminated-pod-gc-threshold"),
    OPEN_PATHS,
    CIPHERS,
    TLS_VERSION,
    LEADER_ELECTION,
    GATES,
    LOG_FORMAT,
    LOG_LEVEL,
    PROFILING,
    CONTENTION,
    POD,
    LIMITS,
    CLOUD_PROVIDER,
    ignored(
        "cidrAllocatorType concurrentServiceSyncs configureCloudRoutes enableLeaderMigration \
         externalCloudVolumePlugin",
        "the cloud's controllers have moved to the cloud controller manager",
    ),
    ignored(
        "horizontalPodAutoscalerDownscaleDelay horizontalPodAutoscalerUpscaleDelay \
         horizontalPodAutoscalerUseRestClients podEvictionTimeout",
        GONE,
    ),
    refused("useServiceAccountCredentials", KELSON_SETS).unless(&["true"]),
    refused("rootCAFile serviceAccountPrivateKeyFile", KELSON_SETS),
    OWN_CREDENTIALS,
];

pub(super) const SCHEDULER: &[Field] = &[
    number("qps kubeAPIQPS").config_as("clientConnection.qps"),
    integer("burst kubeAPIBurst").config_as("clientConnection.burst"),
    boolean("enableProfiling enableContentionProfiling").config(),
    OPEN_PATHS,
    LEADER_ELECTION,
    GATES,
    LOG_FORMAT,
    LOG_LEVEL,
    POD,
    LIMITS,
    ignored("maxPersistentVolumes", "`cloudConfig.awsEBSCSIDriver.volumeAttachLimit` replaces it"),
    refused("usePolicyConfigMap", "add a KubeSchedulerConfiguration document to the manifest")
        .unless(&["false"]),
    OWN_CREDENTIALS,
];

pub(super) const KUBE_PROXY: &[Field] = &[
    boolean("enabled"),
    text("bindAddress clusterCIDR metricsBindAddress").config(),
    text("proxyMode").config_as("mode"),
    integer("conntrackMaxPerCore").config_as("conntrack.maxPerCore"),
    integer("conntrackMin").config_as("conntrack.min"),
    texts("ipvsExcludeCidrs").config_as("ipvs.excludeCIDRs"),
    duration("ipvsMinSyncPeriod").config_as("ipvs.minSyncPeriod"),
    text("ipvsScheduler").config_as("ipvs.scheduler"),
    duration("ipvsSyncPeriod").config_as("ipvs.syncPeriod"),
    FEATURE_GATES.config(),
    LOG_LEVEL,
    POD,
    LIMITS,
    HOSTNAME,
    refused("master", KELSON_SETS),
];
