# Every field that becomes a component's flag or configuration key, and each way to change a host.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: settings.k8s.local
spec:
  cloudProvider: aws
  kubernetesVersion: 1.34.3
  networkCIDR: 10.20.0.0/16
  subnets: [{ name: a, type: Public, zone: us-east-2a, cidr: 10.20.0.0/20 }]
  networking: { kubenet: {} }
  topology: { dns: { type: None } }
  api: { loadBalancer: { class: Network, type: Public } }
  kubernetesApiAccess: [0.0.0.0/0]
  etcdClusters:
    - name: main
      etcdMembers: [{ name: a, instanceGroup: control-plane }]

  kubeAPIServer:
    enableAdmissionPlugins: [LimitRanger]
    appendAdmissionPlugins: [PodNodeSelector]
    disableAdmissionPlugins: [DefaultIngressClass]
    admissionControlConfigFile: /srv/settings/admission.yaml
    allowPrivileged: true
    anonymousAuth: false
    apiAudiences: [kubernetes.svc.default, vault]
    auditLogFormat: json
    auditLogMaxAge: 7
    auditLogMaxBackups: 2
    auditLogMaxSize: 10
    auditLogPath: /var/log/kubernetes/audit.log
    auditPolicyFile: /srv/settings/audit.yaml
    auditWebhookBatchBufferSize: 100
    auditWebhookBatchMaxSize: 10
    auditWebhookBatchMaxWait: 30s
    auditWebhookBatchThrottleBurst: 5
    auditWebhookBatchThrottleEnable: true
    auditWebhookBatchThrottleQps: 1500m
    auditWebhookConfigFile: /srv/settings/webhook.yaml
    auditWebhookInitialBackoff: 1s
    auditWebhookMode: batch
    authenticationTokenWebhookCacheTtl: 1m
    authenticationTokenWebhookConfigFile: /srv/settings/webhook.yaml
    authorizationMode: Node,RBAC,Webhook
    authorizationWebhookCacheAuthorizedTtl: 1m
    authorizationWebhookCacheUnauthorizedTtl: 10s
    authorizationWebhookConfigFile: /srv/settings/webhook.yaml
    compactionInterval: 10m
    corsAllowedOrigins: ['//console\.example\.com$']
    defaultNotReadyTolerationSeconds: 120
    defaultUnreachableTolerationSeconds: 120
    deleteCollectionWorkers: 2
    enableAggregatorRouting: true
    enableBootstrapTokenAuth: true
    encryptionProviderConfig: /srv/settings/encryption.yaml
    experimentalEncryptionProviderConfig: /srv/settings/encryption.yaml
    eventTTL: 2h
    goawayChance: "0.001"
    http2MaxStreamsPerConnection: 500
    kubeletPreferredAddressTypes: [InternalIP, Hostname]
    maxMutatingRequestsInflight: 300
    maxRequestsInflight: 600
    minRequestTimeout: 900
    oidcCAFile: /etc/ssl/certs/ca-certificates.crt
    oidcClientID: kubernetes
    oidcGroupsClaim: groups
    oidcGroupsPrefix: "oidc:"
    oidcIssuerURL: https://127.0.0.1:9
    oidcRequiredClaim: [team=platform, site=a b]
    oidcUsernameClaim: email
    oidcUsernamePrefix: "oidc:"
    requestTimeout: 2m
    runtimeConfig: { api/beta: "false" }
    serviceAccountIssuer: https://issuer.example.com
    additionalServiceAccountIssuers: [https://old.example.com]
    serviceAccountJWKSURI: https://issuer.example.com/keys
    serviceNodePortRange: 31000-32000
    storageInitializationTimeout: 2m
    strictTransportSecurityDirectives: [max-age=600, includeSubDomains]
    tokenAuthFile: /srv/settings/tokens.csv
    watchCache: true
    watchCacheSizes: ["secrets#0"]
    tlsCipherSuites: &ciphers
      - TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
      - TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
    tlsMinVersion: VersionTLS12
    featureGates: &gates { ContextualLogging: true }
    logFormat: text
    logLevel: 1
    enableProfiling: true
    enableContentionProfiling: true
    env: [{ name: GOGC, value: "90" }]
    cpuLimit: "2"
    memoryLimit: 2Gi

  kubeControllerManager:
    ClusterSigningDuration: 720h
    experimentalClusterSigningDuration: 720h
    allocateNodeCIDRs: true
    attachDetachReconcileSyncPeriod: 2m
    clusterCIDR: 100.96.0.0/11
    clusterName: settings
    concurrentDeploymentSyncs: 3
    concurrentEndpointSyncs: 3
    concurrentHorizontalPodAustoscalerSyncs: 3
    concurrentJobSyncs: 3
    concurrentNamespaceSyncs: 3
    concurrentRcSyncs: 3
    concurrentReplicasetSyncs: 3
    concurrentResourceQuotaSyncs: 3
    concurrentServiceaccountTokenSyncs: 3
    controllers: ["*", tokencleaner]
    disableAttachDetachReconcileSync: false
    endpointSliceUpdatesBatchPeriod: 100ms
    endpointUpdatesBatchPeriod: 100ms
    horizontalPodAutoscalerCpuInitializationPeriod: 4m
    horizontalPodAutoscalerDownscaleStabilization: 4m
    horizontalPodAutoscalerInitialReadinessDelay: 20s
    horizontalPodAutoscalerSyncPeriod: 20s
    horizontalPodAutoscalerTolerance: 0.2
    kubeAPIBurst: 60
    kubeAPIQPS: 40
    minResyncPeriod: 6h
    nodeCIDRMaskSize: 25
    nodeMonitorGracePeriod: 60s
    nodeMonitorPeriod: 4s
    terminatedPodGCThreshold: 100
    authorizationAlwaysAllowPaths: &open [/healthz, /metrics]
    tlsCipherSuites: *ciphers
    tlsMinVersion: VersionTLS12
    leaderElection:
      leaderElect: true
      leaderElectLeaseDuration: 40s
      leaderElectRenewDeadlineDuration: 30s
      leaderElectRetryPeriod: 3s
      leaderElectResourceName: kube-controller-manager
      leaderElectResourceNamespace: kube-system
    featureGates: *gates
    logFormat: text
    logLevel: 1
    enableProfiling: true
    enableContentionProfiling: true

  kubeScheduler:
    qps: 60
    kubeAPIQPS: 60
    burst: 120
    kubeAPIBurst: 120
    enableProfiling: true
    enableContentionProfiling: true
    authorizationAlwaysAllowPaths: *open
    leaderElection:
      leaderElect: true
      leaderElectLeaseDuration: 40s
      leaderElectRenewDeadlineDuration: 30s
      leaderElectRetryPeriod: 3s
      leaderElectResourceName: kube-scheduler
      leaderElectResourceNamespace: kube-system
    featureGates: *gates
    logFormat: json
    logLevel: 1

  kubeProxy:
    bindAddress: 0.0.0.0
    clusterCIDR: 100.96.0.0/11
    metricsBindAddress: 127.0.0.1:10249
    proxyMode: nftables
    # The table's size is the host's, which a machine of the sandbox may not change.
    conntrackMaxPerCore: 0
    conntrackMin: 0
    ipvsExcludeCidrs: [192.168.0.0/16]
    ipvsMinSyncPeriod: 1s
    ipvsScheduler: lc
    ipvsSyncPeriod: 20s
    featureGates: *gates
    logLevel: 1

  kubelet: &kubelet
    cgroupRoot: /
    clusterDomain: cluster.local
    containerLogMaxSize: 20Mi
    cpuManagerPolicy: none
    hairpinMode: hairpin-veth
    kubeReservedCgroup: /system.slice/kubelet.service
    kubeletCgroups: /system.slice/kubelet.service
    resolvConf: /etc/resolv.conf
    systemCgroups: /system.slice/strays
    systemReservedCgroup: /system.slice
    tlsMinVersion: VersionTLS12
    topologyManagerPolicy: best-effort
    cpuCFSQuota: true
    enableDebuggingHandlers: true
    failSwapOn: false
    kernelMemcgNotification: false
    protectKernelDefaults: true
    seccompDefault: true
    serializeImagePulls: false
    containerLogMaxFiles: 3
    eventBurst: 20
    eventRecordQPS: 10
    eventQPS: 10
    evictionMaxPodGracePeriod: 20
    imageGCHighThresholdPercent: 90
    imageGCLowThresholdPercent: 70
    kubeAPIQPS: 40
    maxParallelImagePulls: 3
    maxPods: 42
    nodeLeaseDurationSeconds: 50
    podPidsLimit: 1024
    readOnlyPort: 0
    registryBurst: 8
    registryPullQPS: 4
    cpuCFSQuotaPeriod: 100ms
    evictionPressureTransitionPeriod: 2m
    imageMaximumGCAge: 48h
    imageMinimumGCAge: 5m
    nodeStatusUpdateFrequency: 8s
    runtimeRequestTimeout: 3m
    shutdownGracePeriod: 20s
    shutdownGracePeriodCriticalPods: 5s
    streamingConnectionIdleTimeout: 1h
    volumeStatsAggPeriod: 2m
    tlsCipherSuites: *ciphers
    allowedUnsafeSysctls: [net.core.somaxconn]
    experimentalAllowedUnsafeSysctls: [net.core.somaxconn]
    kubeReserved: { cpu: 50m, memory: 100Mi }
    systemReserved: { cpu: 50m, memory: 100Mi }
    clusterDNS: 100.64.0.10
    enforceNodeAllocatable: pods
    evictionHard: memory.available<50Mi
    evictionSoft: memory.available<100Mi
    evictionMinimumReclaim: memory.available=10Mi
    evictionSoftGracePeriod: memory.available=1m
    featureGates: { KubeletCrashLoopBackOffMax: true }
    anonymousAuth: false
    authenticationTokenWebhook: true
    authenticationTokenWebhookCacheTtl: 1m
    authorizationMode: Webhook
    crashLoopBackOffMaxContainerRestartPeriod: 1m
    logFormat: text
    memorySwapBehavior: NoSwap
    podManifestPath: /etc/kubernetes/manifests
    volumePluginDirectory: /var/lib/kubelet/volume-plugins
    experimentalAllocatableIgnoreEviction: true
    housekeepingInterval: 15s
    rootDir: /var/lib/kubelet
    runtimeCgroups: /system.slice/containerd.service
    logLevel: 1
  masterKubelet: *kubelet

  sysctlParameters: ["net.ipv4.tcp_keepalive_time = 123"]
  containerd:
    logLevel: warn
    registryMirrors: { docker.io: [https://mirror.example.com] }
    configAdditions: { 'plugins."io.containerd.cri.v1.images".max_concurrent_downloads': 7 }
  hooks:
    - name: unit
      before: [kubelet.service]
      manifest: |
        Type=oneshot
        ExecStart=/bin/sh -c 'echo unit >/srv/hook-unit'
    - name: container
      roles: [Node]
      execContainer:
        image: kelson.invalid/busybox:1
        command: [sh, -c, 'echo "$WORD" >/rootfs/srv/hook-container']
        environment: { WORD: "a $container 100%" }
  fileAssets:
    - name: admission
      path: /srv/settings/admission.yaml
      content: |
        apiVersion: apiserver.config.k8s.io/v1
        kind: AdmissionConfiguration
        plugins: []
    - name: audit
      path: /srv/settings/audit.yaml
      content: |
        apiVersion: audit.k8s.io/v1
        kind: Policy
        rules: [{ level: Metadata, users: [visitor] }]
    - name: authentication
      path: /srv/settings/authentication.yaml
      content: |
        apiVersion: apiserver.config.k8s.io/v1
        kind: AuthenticationConfiguration
        jwt: []
    - name: encryption
      path: /srv/settings/encryption.yaml
      content: |
        apiVersion: apiserver.config.k8s.io/v1
        kind: EncryptionConfiguration
        resources: [{ resources: [secrets], providers: [{ identity: {} }] }]
    - name: tokens
      path: /srv/settings/tokens.csv
      roles: [Master, APIServer]
      mode: "0600"
      content: not-a-secret,visitor,1
    - name: webhook
      path: /srv/settings/webhook.yaml
      content: |
        apiVersion: v1
        kind: Config
        clusters: [{ name: nobody, cluster: { server: "https://127.0.0.1:9" } }]
        users: [{ name: nobody, user: {} }]
        contexts: [{ name: nobody, context: { cluster: nobody, user: nobody } }]
        current-context: nobody
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: { name: control-plane }
spec: { role: Master, machineType: t3.medium, subnets: [a] }
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: { name: front }
spec: { role: APIServer, machineType: t3.medium, minSize: 1, maxSize: 1, subnets: [a] }
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: { name: worker }
spec:
  role: Node
  machineType: t3.medium
  minSize: 1
  maxSize: 1
  subnets: [a]
  volumes: [{ device: /dev/xvdd, size: 1, type: gp3 }]
  volumeMounts: [{ device: /dev/xvdd, filesystem: ext4, path: /data, mountOptions: [noatime] }]
  kubelet:
    kubeletCgroups: /podruntime
    runtimeCgroups: /podruntime
  compressUserData: true
  additionalUserData:
    - name: extra.sh
      type: text/x-shellscript
      content: |
        #!/bin/sh
        echo script >/srv/user-data
