# What the manifest's fields do, by their path below `spec`: the help that editors show on hover.

Cluster:
  kubernetesVersion: >-
    The release of Kubernetes that the machines run; a minor alone means the newest patch that
    kelson knows. Without it, a new cluster gets the release that kelson recommends, and keeps it.
  configBase: >-
    Where the cluster's state is kept, as `s3://BUCKET/CLUSTER`. It selects the state store only if
    no flag, environment variable or configuration file names one.
  sshKeyName: >-
    The name of an existing EC2 key pair that every machine is launched with. It takes the place of
    an SSHCredential document.
  cloudLabels: >-
    AWS tags for the resources that kelson makes, and for the volumes and load balancers of the EBS
    driver and the AWS Load Balancer Controller. A group's own `cloudLabels` lie over them.

  networkID: The ID of an existing VPC to build the cluster in. Without it, kelson makes a VPC.
  networkCIDR: >-
    The VPC's primary range of IPv4 addresses, from which subnets without a `cidr` are cut. The
    default for a new VPC is 172.20.0.0/16.
  additionalNetworkCIDRs: >-
    Further IPv4 ranges that subnets may lie in. kelson adds them to a VPC that it makes; an
    existing VPC must have them already.
  nonMasqueradeCIDR: >-
    The destinations that pods reach under their own addresses rather than their Node's, with
    `kubenet` or with Cilium's native routing outside ENI mode. The default is 100.64.0.0/10, and
    its upper half is the default `podCIDR`.
  podCIDR: >-
    The range from which each Node gets a block for its pods, unless pods take addresses of the VPC.
    The default is the upper half of `nonMasqueradeCIDR`, normally 100.96.0.0/11.
  serviceClusterIPRange: >-
    The range from which Services get their cluster IPs. The default is 100.64.0.0/13.
  clusterDNSDomain: >-
    The domain under which pods resolve Services, as in `NAME.NAMESPACE.svc.DOMAIN`. The default is
    `cluster.local`.
  DisableSubnetTags: >-
    If true, subnets do not get the role tags by which Kubernetes places load balancers, and
    existing subnets get no tag at all. By default both new and existing subnets are tagged.

  subnets: >-
    The subnets that machines and load balancers go into, each in one zone. Their zones decide the
    cluster's region.
  subnets[].name: >-
    The name by which instance groups and `api.loadBalancer.subnets` refer to this subnet.
  subnets[].zone: >-
    The availability zone, such as us-east-1a; all of a cluster's are in one region. An existing
    subnet whose `name` ends in its zone can leave it out.
  subnets[].type: >-
    `Public` and `Utility` subnets route through the internet gateway, and `Utility` ones are meant
    for load balancers, NAT gateways and bastions. Machines in a `Private` subnet get no public
    address and leave through its `egress`; `DualStack` is refused.
  subnets[].cidr: >-
    The subnet's range of IPv4 addresses. Without it, a new subnet gets a free slice of
    `networkCIDR`.
  subnets[].id: >-
    The ID of an existing subnet in the VPC of `networkID`. kelson then makes no subnet, and leaves
    its routing to you.
  subnets[].egress: >-
    The way out of a new private subnet: an existing NAT gateway (`nat-…`), instance (`i-…`) or
    transit gateway (`tgw-…`), a new NAT gateway on your Elastic IP (`eipalloc-…`), or `External` to
    do the routing yourself. By default kelson makes a NAT gateway for the zone.
  subnets[].publicIP: >-
    The address of an existing Elastic IP, which the zone's NAT gateway uses in place of a new one.
  subnets[].additionalRoutes: >-
    Further routes in the table that the zone's private subnets share. Only a private subnet that
    kelson makes can have them.
  subnets[].additionalRoutes[].cidr: The range of IPv4 destinations that is sent to `target`.
  subnets[].additionalRoutes[].target: >-
    The ID of the next hop: a peering connection (`pcx-…`), an instance (`i-…`), or a NAT, transit
    or internet gateway (`nat-…`, `tgw-…`, `igw-…`).

  networking: >-
    Chooses the pod network; write exactly one, such as `cilium: {}`. The default is `kubenet`.
  networking.kubenet: >-
    Puts each Node's pods on a bridge, and routes between Nodes through the VPC's route table. It
    installs no network add-on and enforces no NetworkPolicy.
  networking.cni: >-
    Installs no pod network, so that you can bring your own. No Node is Ready until you do.
  networking.cni.usesSecondaryIP: >-
    Tells kelson that your CNI gives pods addresses of the VPC. Nodes then get no pod range, and
    hold only as many pods as their instance type has addresses for.
  networking.amazonvpc: >-
    Installs the Amazon VPC CNI, which gives pods addresses of the VPC. A Node then holds only as
    many pods as its instance type has addresses for.
  networking.amazonvpc.imageName: >-
    The full name of an image that replaces AWS's for the `aws-node` container.
  networking.amazonvpc.initImageName: >-
    The full name of an image that replaces AWS's for the CNI's init container.
  networking.amazonvpc.networkPolicyAgentImage: >-
    The full name of an image that replaces AWS's for the container that enforces NetworkPolicies.
  networking.calico: >-
    Installs Calico through its operator. By default all traffic between pods on different Nodes is
    wrapped in IP-in-IP.
  networking.flannel: Installs Flannel, a VXLAN overlay that enforces no NetworkPolicy.
  networking.cilium: >-
    Installs Cilium, by default as a VXLAN overlay beside kube-proxy. A change reaches its agents
    when a rolling update replaces their machines.
  networking.cilium.ipam: >-
    Where pods get their addresses: `kubernetes` (the default, formerly `hostscope`) uses the Node's
    block of `podCIDR`, and `eni` uses the VPC, with no tunnel. With `crd` you have to fill each
    CiliumNode's pool yourself.
  networking.cilium.enableNodePort: >-
    Turns on Cilium's replacement for kube-proxy, which implements Services in eBPF. kube-proxy
    still runs unless `kubeProxy.enabled` is false.
  networking.cilium.disableMasquerade: >-
    If true, traffic that leaves the cluster keeps the pod's address rather than taking the Node's.
    It gets answers only where the VPC routes that address, as with `ipam: eni`; the default is
    false.
  networking.cilium.enableHostFirewall: >-
    Lets Cilium's cluster-wide policies filter the Nodes' own traffic as well as the pods'. It is
    off by default, and does not work with IPsec.
  networking.cilium.clusterName: >-
    What this cluster is called in a Cilium Cluster Mesh, in at most 32 lower-case letters, digits
    and dashes. The default is `default`.
  networking.cilium.clusterID: >-
    The number that tells this cluster from the others in a Cilium Cluster Mesh. Any but the
    default, 0, needs a `clusterName`.
  networking.cilium.agentPodAnnotations: Annotations for the pod of Cilium's agent on each Node.
  networking.cilium.operatorPodAnnotations: >-
    Annotations for the pods of the `cilium-operator` Deployment.
  networking.cilium.hubble: >-
    Runs Hubble, which shows the network flows that Cilium sees, and its relay. Writing the section
    turns it on, even as `{}`.
  networking.cilium.hubble.enabled: >-
    Whether Hubble and its relay run. The default is true once `hubble` is written.
  networking.cilium.hubble.metrics: >-
    The kinds of flow metrics that Hubble serves to Prometheus, such as `dns`, `drop` or `http`. By
    default it serves none.
  networking.cilium.ingress: >-
    Has Cilium serve Ingresses, for which it must also replace kube-proxy (`enableNodePort`).
    Writing the section turns it on, even as `{}`.
  networking.cilium.ingress.enabled: >-
    Whether Cilium serves Ingresses of the class `cilium`. The default is true once `ingress` is
    written.
  networking.cilium.ingress.defaultLoadBalancerMode: >-
    With `dedicated`, the default, each Ingress gets a load balancer of its own; with `shared` they
    all use one. An Ingress can choose otherwise by annotation.
  networking.cilium.ingress.enableSecretsSync: >-
    Whether Cilium copies the Ingresses' TLS Secrets into the namespace from which its proxy reads
    them. The default is true.
  networking.cilium.ingress.enforceHttps: >-
    Whether plain HTTP requests to a host that has TLS are redirected to HTTPS. The default is true.
  networking.cilium.ingress.loadBalancerAnnotationPrefixes: >-
    An Ingress passes the annotations that start with one of these prefixes on to its load
    balancer's Service. Write them with spaces between.
  networking.cilium.ingress.sharedLoadBalancerServiceName: >-
    The name of the one LoadBalancer Service that Ingresses in `shared` mode use. The default is
    `cilium-ingress`.

  topology: >-
    Says which kind of DNS the cluster has, and how its bastions are reached. Whether machines are
    private follows from the `type` of their subnets.
  topology.dns: Says whether kelson publishes the API's name in Route 53, and in which kind of zone.
  topology.dns.type: >-
    `Public`, the default, and `Private` put the cluster's records in a hosted zone of that kind.
    With `None`, or a cluster name that ends in `.k8s.local`, clients use the load balancer's own
    name or a control-plane node's address.
  topology.bastion: >-
    Settings for SSH through the bastions. They apply only if an instance group has the role
    `Bastion`.
  topology.bastion.bastionPublicName: >-
    A DNS name in the cluster's zone that kelson points at the bastions' load balancer. By default
    there is no such record.
  topology.bastion.loadBalancer: >-
    Settings of the network load balancer that carries SSH from `sshAccess` to the bastions.
  topology.bastion.loadBalancer.type: >-
    `Public`, the default, faces the internet. `Internal` stands in the private subnets, with
    private addresses only.
  topology.bastion.loadBalancer.additionalSecurityGroups: >-
    The IDs of existing security groups that the bastions' load balancer gets beside kelson's own.

  api: >-
    Says how clients outside the cluster reach the Kubernetes API. With neither `dns` nor
    `loadBalancer`, there is a public load balancer only if an API server is in a private subnet.
  api.dns: >-
    Write `{}` to have clients dial the control-plane nodes' own addresses, with no load balancer.
    If `loadBalancer` is written too, that wins.
  api.loadBalancer: >-
    Puts a network load balancer in front of the API servers, for clients. The cluster's machines do
    not go through it.
  api.loadBalancer.type: >-
    `Public`, the default, faces the internet. `Internal` has private addresses only, and by default
    stands in the private subnets.
  api.loadBalancer.class: >-
    kelson always makes a network load balancer. `Classic`, or no class, is read as `Network` with a
    finding that says so.
  api.loadBalancer.subnets: >-
    The subnets that the load balancer stands in, at most one for each zone. By default kelson picks
    one in each zone that has a subnet fit for its `type`.
  api.loadBalancer.subnets[].name: The `name` of one of the cluster's `subnets`.
  api.loadBalancer.subnets[].privateIPv4Address: >-
    A fixed address in this subnet for an `Internal` load balancer. By default AWS picks one.
  api.loadBalancer.subnets[].allocationId: >-
    The allocation (`eipalloc-…`) of an existing Elastic IP, which gives a `Public` load balancer a
    fixed address in this subnet.
  api.loadBalancer.securityGroupOverride: >-
    The ID of an existing security group that the load balancer gets in place of kelson's. kelson
    adds no rule to it, not even for `kubernetesApiAccess`.
  api.loadBalancer.additionalSecurityGroups: >-
    The IDs of existing security groups that the load balancer gets beside its main one.
  api.loadBalancer.sslCertificate: >-
    The ARN of a certificate with which the load balancer ends TLS on port 443. Client certificates
    then work only on port 8443, which passes TLS through.
  api.loadBalancer.sslPolicy: >-
    The name of the AWS security policy that sets the TLS versions and ciphers on port 443. It
    applies only with `sslCertificate`; without a policy, AWS chooses.
  api.loadBalancer.crossZoneLoadBalancing: >-
    Lets the load balancer's address in one zone reach API servers in the others; by default it does
    if the control plane spans several zones. It is always on if a fixed address lies in a zone with
    no API server.
  api.loadBalancer.accessLog: >-
    Has the load balancer write access logs to S3. AWS logs only TLS listeners, so there are entries
    only with `sslCertificate`.
  api.loadBalancer.accessLog.bucket: >-
    The name of an existing S3 bucket whose policy lets AWS deliver the logs.
  api.loadBalancer.accessLog.bucketPrefix: >-
    What the logs' keys start with. By default they go to the top of the bucket.
  dnsZone: >-
    The name or ID of the existing Route 53 hosted zone that gets the cluster's records. By default
    kelson looks for the zone that contains the cluster's name.
  masterPublicName: >-
    The DNS name that kelson publishes for the API, and writes into kubeconfigs if the cluster has
    DNS. The default is `api.` followed by the cluster's name.
  additionalSans: >-
    Further DNS names or IP addresses that the API server's certificate is valid for. kelson makes
    no records for them.
  kubernetesApiAccess: >-
    The ranges or prefix lists (`pl-…`) that may reach the API, at its load balancer if it has one.
    Without any, kelson opens the API to nobody outside the cluster.
  sshAccess: >-
    The ranges or prefix lists (`pl-…`) that may reach port 22: of the bastions' load balancer if
    there are bastions, or else of every machine. The default is none.
  nodePortAccess: >-
    The ranges or prefix lists (`pl-…`) that may reach the workers' node ports, over TCP and UDP.
    The default is none.

  etcdClusters: >-
    The etcd clusters that hold Kubernetes' data, each with a member and an EBS volume on every
    control-plane node. One called `main` is required.
  etcdClusters[].name: >-
    Decides what this etcd holds: `events` and `leases` take those objects, and `main` has all the
    rest. One called `cilium` runs, but kelson's Cilium does not use it.
  etcdClusters[].version: >-
    The release of etcd, in three numbers and no older than 3.5; all of the cluster's etcds run the
    same one. The default is kelson's own choice, whatever the release of Kubernetes.
  etcdClusters[].heartbeatInterval: >-
    How often etcd's leader signals to the other members, as a duration such as `250ms`. etcd's
    default is 100 ms.
  etcdClusters[].leaderElectionTimeout: >-
    How long a member goes without hearing from the leader before it calls an election, as a
    duration such as `2500ms`. etcd's default is 1 s.
  etcdClusters[].etcdMembers: >-
    One member for each control-plane group, with the settings of its EBS volume. The volume
    outlives the group's machines.
  etcdClusters[].etcdMembers[].name: >-
    Tells the member from the others of this etcd, such as `a`, and is part of its volume's name. It
    cannot change while the member's machine stays.
  etcdClusters[].etcdMembers[].instanceGroup: >-
    The name of the control-plane group whose machine runs this member. The volume is made in that
    group's zone.
  etcdClusters[].etcdMembers[].volumeSize: >-
    The size of the member's EBS volume, in GiB; the default is 20. If you raise it, the file system
    grows on the running machine.
  etcdClusters[].etcdMembers[].volumeType: >-
    The EBS type of the member's volume. The default is `gp3`.
  etcdClusters[].etcdMembers[].volumeIops: >-
    The I/O operations a second that the member's volume is provisioned for. The default and the
    minimum are 3000 for `gp3`, and 100 for `io1` and `io2`; other types have no such setting.
  etcdClusters[].etcdMembers[].volumeThroughput: >-
    The throughput of a `gp3` volume, in MiB/s. The default and the minimum are 125.
  etcdClusters[].etcdMembers[].encryptedVolume: >-
    Whether EBS encrypts the member's volume; the default for a new volume is true. It cannot change
    while the member's machine stays.
  etcdClusters[].etcdMembers[].kmsKeyId: >-
    The ARN, ID or alias of the KMS key that encrypts the member's volume. Without it, EBS uses the
    account's default key.
  etcdClusters[].manager: >-
    Settings for this etcd's backups, metrics and environment. kelson's agent carries them out, and
    no etcd-manager runs.
  etcdClusters[].manager.backupInterval: >-
    The time between two snapshots of this etcd into the state store, from `10s` to `24h`. The
    default is `15m`.
  etcdClusters[].manager.backupRetentionDays: >-
    For how many days one backup a day is kept. The default is 90.
  etcdClusters[].manager.listenMetricsURLs: >-
    The URLs at which each member serves etcd's own metrics and health, such as
    `http://0.0.0.0:8081`. The etcds share their machines, so give each its own port.
  etcdClusters[].manager.env: >-
    Environment variables for etcd, through which its other options can be set.
  etcdClusters[].manager.env[].name: >-
    One of etcd's variables, such as `ETCD_QUOTA_BACKEND_BYTES`. A name that does not start with
    `ETCD_`, or starts with `ETCD_MANAGER_`, is ignored with a warning.
  etcdClusters[].manager.env[].value: >-
    The text that etcd finds in the variable. The default is empty.
  etcdClusters[].backups: >-
    Nothing in this section has an effect. Backups go to the state store, on the schedule in
    `manager`.

  iam: Settings for the IAM roles that kelson makes for machines and service accounts.
  iam.allowContainerRegistry: >-
    If true, the Nodes' roles may pull from ECR. The default is false, but the Amazon VPC CNI always
    turns it on.
  iam.permissionsBoundary: >-
    The ARN of a managed policy that becomes the permissions boundary of every role that kelson
    makes.
  iam.useServiceAccountExternalPermissions: >-
    Whether each add-on that calls AWS gets an IAM role of its own, rather than using its machine's.
    It takes an issuer that IAM trusts (`serviceAccountIssuerDiscovery`), and is then true by
    default.
  iam.serviceAccountExternalPermissions: >-
    Service accounts of yours for which kelson makes an IAM role each. IAM must trust the cluster's
    issuer (`serviceAccountIssuerDiscovery`), and `podIdentityWebhook` gives the pods their role.
  iam.serviceAccountExternalPermissions[].name: >-
    The service account whose tokens may assume the role. kelson does not create the account.
  iam.serviceAccountExternalPermissions[].namespace: >-
    The service account's namespace, in which `*` matches any text. With such a pattern, annotate
    each account with the role's ARN yourself.
  iam.serviceAccountExternalPermissions[].aws: >-
    What the role may do, as an `inlinePolicy`, `policyARNs` or both.
  iam.serviceAccountExternalPermissions[].aws.inlinePolicy: >-
    The role's own rights, as text that holds a JSON list of IAM statements.
  iam.serviceAccountExternalPermissions[].aws.policyARNs: >-
    The ARNs of existing managed policies to attach to the role.
  additionalPolicies: >-
    Further rights for the IAM role of each kind of machine, as text that holds a JSON list of
    statements. They do not reach a group that has its own `iam.profile`.
  additionalPolicies.master: >-
    A JSON list of IAM statements to add to the control-plane nodes' role. Write either this or
    `control-plane`.
  additionalPolicies.control-plane: >-
    A JSON list of IAM statements to add to the control-plane nodes' role. Write either this or
    `master`.
  additionalPolicies.apiserver: A JSON list of IAM statements to add to the API-server nodes' role.
  additionalPolicies.node: A JSON list of IAM statements to add to the workers' role.
  additionalPolicies.bastion: A JSON list of IAM statements to add to the bastions' role.
  externalPolicies: >-
    Existing managed policies to attach to the IAM role of each kind of machine. They do not reach a
    group that has its own `iam.profile`.
  externalPolicies.master: >-
    The ARNs of managed policies to attach to the control-plane nodes' role. Write either this or
    `control-plane`.
  externalPolicies.control-plane: >-
    The ARNs of managed policies to attach to the control-plane nodes' role. Write either this or
    `master`.
  externalPolicies.apiserver: The ARNs of managed policies to attach to the API-server nodes' role.
  externalPolicies.node: The ARNs of managed policies to attach to the workers' role.
  externalPolicies.bastion: The ARNs of managed policies to attach to the bastions' role.
  serviceAccountIssuerDiscovery: >-
    Publishes the keys that verify service accounts' tokens, so that pods can exchange those tokens
    for IAM roles (IRSA).
  serviceAccountIssuerDiscovery.discoveryStore: >-
    The place, `s3://BUCKET/PREFIX`, for the issuer's OIDC document and public keys; by default its
    URL becomes the tokens' issuer. Anyone must be able to read it, so never use the state's bucket.
  serviceAccountIssuerDiscovery.enableAWSOIDCProvider: >-
    If true, kelson registers the issuer with IAM as an OIDC provider, which roles for service
    accounts need. It requires `discoveryStore`, and the default is false.
  serviceAccountIssuerDiscovery.additionalAudiences: >-
    Audiences of tokens that the OIDC provider and your service accounts' roles accept beside
    `amazonaws.com`.
  authorization: >-
    Names the way in which the API authorizes requests. kelson uses RBAC whether or not this is
    written.
  authorization.rbac: >-
    Write `{}` to state that roles and their bindings decide who may do what, which is also the
    default.
  encryptionConfig: >-
    If true, the API server puts the providers of your EncryptionConfiguration, stored with `kelson
    create secret encryptionconfig`, ahead of kelson's. By default it encrypts Secrets with kelson's
    own key.

  kubeAPIServer: >-
    Flags and limits for kube-apiserver, which runs as a systemd unit on control-plane and
    API-server nodes.
  kubeAPIServer.featureGates: >-
    Turns Kubernetes' feature gates on or off by name, for the API server alone.
  kubeAPIServer.serviceNodePortRange: >-
    The ports from which Services get their node ports, and which `nodePortAccess` opens. The
    default is `30000-32767`.
  kubeAPIServer.auditWebhookBatchThrottleQps: >-
    How many batches of audit events a second the API server may send to its webhook, on average.
  kubeAPIServer.cpuLimit: >-
    Caps the API server's CPU time through its systemd unit, as a quantity such as `2` or `1500m`.
    By default there is no cap.
  kubeAPIServer.memoryLimit: >-
    Caps the API server's memory through its systemd unit, as a quantity such as `4Gi`. By default
    there is no cap.
  kubeControllerManager: >-
    Flags and limits for kube-controller-manager, which runs as a systemd unit on control-plane
    nodes.
  kubeControllerManager.featureGates: >-
    Turns Kubernetes' feature gates on or off by name, for the controller manager alone.
  kubeControllerManager.concurrentHorizontalPodAustoscalerSyncs: >-
    How many HorizontalPodAutoscalers are evaluated at once; Kubernetes' default is 5. The
    misspelling in the field's name is part of the format.
  kubeControllerManager.concurrentJobSyncs: >-
    How many Jobs the controller works on at once. Kubernetes' default is 5.
  kubeControllerManager.cpuLimit: >-
    Caps the controller manager's CPU time through its systemd unit, as a quantity such as `500m`.
    By default there is no cap.
  kubeControllerManager.memoryLimit: >-
    Caps the controller manager's memory through its systemd unit, as a quantity such as `1Gi`. By
    default there is no cap.
  kubeScheduler: >-
    Settings for kube-scheduler, which runs as a systemd unit on control-plane nodes. They lie over
    a KubeSchedulerConfiguration document, if the manifest has one.
  kubeScheduler.featureGates: >-
    Turns Kubernetes' feature gates on or off by name, for the scheduler alone.
  kubeScheduler.cpuLimit: >-
    Caps the scheduler's CPU time through its systemd unit, as a quantity such as `500m`. By default
    there is no cap.
  kubeScheduler.memoryLimit: >-
    Caps the scheduler's memory through its systemd unit, as a quantity such as `1Gi`. By default
    there is no cap.
  kubeProxy: >-
    Settings for kube-proxy, which runs as a systemd unit on every Node. They lie over a
    KubeProxyConfiguration document, if the manifest has one.
  kubeProxy.enabled: >-
    With false, no Node runs kube-proxy, and the pod network has to implement Services; kelson's
    Cilium then does so. The default is true.
  kubeProxy.featureGates: Turns Kubernetes' feature gates on or off by name, for kube-proxy alone.

  kubelet: >-
    Settings for the kubelets of workers and API-server nodes, beneath each group's own.
    Control-plane nodes take `masterKubelet`, and from here only `taints` and `anonymousAuth:
    false`.
  masterKubelet: >-
    Settings for the kubelets of control-plane nodes, beneath each group's own. Of `kubelet`, those
    nodes take only `taints` and `anonymousAuth: false`.
  kubelet.anonymousAuth: >-
    Whether the kubelet's API takes requests that carry no credentials. The default is false.
  kubelet.featureGates: Turns Kubernetes' feature gates on or off by name, for the kubelet alone.
  kubelet.maxPods: >-
    The most pods that a Node runs. The default is 110, or fewer where pods take addresses of the
    VPC and the instance type has too few.
  kubelet.kubeReserved: >-
    Amounts of `cpu`, `memory`, `ephemeral-storage` or `pid` that are kept from pods for the kubelet
    and containerd. By default nothing is kept.
  kubelet.systemReserved: >-
    Amounts of `cpu`, `memory`, `ephemeral-storage` or `pid` that are kept from pods for the
    operating system. By default nothing is kept.
  kubelet.kubeletCgroups: Runs the kubelet in a systemd slice of this name.
  kubelet.runtimeCgroups: Runs containerd in a systemd slice of this name.
  kubelet.taints: >-
    Taints for the Nodes, each as `key=value:effect`. A group's own `taints` are added to them, and
    win where key and effect are the same.
  kubelet.nodeLabels: Labels for the Nodes, beneath a group's own `nodeLabels`.
  kubelet.podInfraContainerImage: >-
    The pause image that holds each pod's namespaces. `containerd.sandboxImage` wins over it.

  containerd: Settings for the container runtime on every Node, beneath each group's own.
  containerd.version: >-
    The release of containerd to install, in three numbers and no older than 2.0; the whole cluster
    runs the same one. The default is kelson's own choice.
  containerd.root: >-
    The folder in which containerd keeps images and containers' file systems. The default is
    `/var/lib/containerd`.
  containerd.state: >-
    The folder for containerd's data that lasts only until the next boot. The default is
    `/run/containerd`.
  containerd.logLevel: >-
    How much containerd writes to the journal, such as `debug` or `warn`. The default is `info`.
  containerd.sandboxImage: >-
    The pause image that holds each pod's namespaces, in place of Kubernetes' own. Unless it is in
    ECR, its registry must serve it without a login.
  containerd.configOverride: >-
    The whole text of containerd's `config.toml`, in place of the one that kelson writes.
    `configAdditions` and the other fields that go into that file then have no effect.
  containerd.configAdditions: >-
    Values to merge into the `config.toml` that kelson writes, by dotted TOML key. A key of the
    file's version 2 is moved to where version 3 has it.
  containerd.skipInstall: >-
    If true, machines use the containerd and runc that their image has, and kelson downloads
    neither. It still writes containerd's configuration; the default is false.
  containerd.selinuxEnabled: >-
    If true, containerd gives containers SELinux labels, on an image that has SELinux. The default
    is false.
  containerd.registryMirrors: >-
    For each registry's host, the URLs of mirrors that containerd tries in order before the registry
    itself. The key `*` stands for all other registries.
  containerd.runc: Settings for runc, the program with which containerd starts containers.
  containerd.runc.version: >-
    The release of runc to install, in three numbers and no older than 1.1; the whole cluster runs
    the same one. The default is kelson's own choice.
  containerd.nri: >-
    Settings for the Node Resource Interface, through which plugins adjust containers as containerd
    creates them.
  containerd.nri.enabled: >-
    Whether containerd accepts NRI plugins. Without this field, containerd's own default applies,
    which is true.
  containerd.nri.pluginRegistrationTimeout: >-
    How long an NRI plugin has to register after it connects, as a duration. containerd's default is
    `5s`.
  containerd.nri.pluginRequestTimeout: >-
    How long an NRI plugin has to answer a request, as a duration. containerd's default is `2s`.
  containerd.nvidiaGPU: >-
    Lets pods use NVIDIA GPUs. The machines' image must already have the driver and the container
    toolkit.
  containerd.nvidiaGPU.enabled: >-
    If true, kelson installs NVIDIA's device plugin and the RuntimeClass `nvidia`. Workers of a type
    with such a GPU get that runtime, the label `kops.k8s.io/gpu=1` and the taint
    `nvidia.com/gpu:NoSchedule`.
  containerd.nvidiaGPU.image: >-
    An image that replaces the one of NVIDIA's device plugin, for the whole cluster.
  containerd.nvidiaGPU.dcgmExporter: >-
    kelson does not install NVIDIA's exporter of GPU metrics. Name its chart in the annotation
    `kelson/addon.NAME`.
  containerd.gvisor: >-
    kelson does not install gVisor. Put runsc in the image, and declare it in `configAdditions`.

  fileAssets: >-
    Files that each machine but a bastion writes at boot, before its hooks and Kubernetes start.
  fileAssets[].name: >-
    The file's name below `/srv/kubernetes/assets`, where it goes if it has no `path`.
  fileAssets[].path: >-
    The absolute path to write the file to. The default is `/srv/kubernetes/assets/` followed by
    `name`.
  fileAssets[].content: >-
    What the file holds, as text, or in base64 with `isBase64`. Without it the file is empty.
  fileAssets[].isBase64: >-
    If true, `content` is decoded from base64 before it is written. The default is false.
  fileAssets[].mode: The file's permissions, in octal and in quotes. The default is `"0440"`.
  fileAssets[].roles: >-
    Limits the file to machines with one of these roles. By default every machine but a bastion gets
    it.
  hooks: >-
    systemd units that each machine but a bastion starts once in every boot. The kubelet waits only
    for those that name it in `before`.
  hooks[].name: >-
    The name of the systemd unit, which gets `.service` unless it ends in a type of unit. The
    default is `kops-hook-` and the hook's position, counted from 0.
  hooks[].manifest: >-
    The lines of the unit's `[Service]` section, or the whole unit with `useRawManifest`. A hook has
    either this or `execContainer`.
  hooks[].useRawManifest: >-
    If true, `manifest` is the whole unit file, to which neither `before` nor `requires` is added.
    The default is false.
  hooks[].before: >-
    Units whose start waits for this hook, such as `kubelet.service`. Each becomes a `Before=` line.
  hooks[].requires: >-
    Units that are started along with this hook. Each becomes a `Requires=` line, which sets no
    order between the two.
  hooks[].disabled: >-
    If true, the unit called `name` is stopped and masked rather than installed. That also turns off
    a unit that came with the image.
  hooks[].roles: >-
    Limits the hook to machines with one of these roles. By default every machine but a bastion runs
    it.
  hooks[].execContainer: >-
    Runs the hook as a privileged container, on the host's network and with the host's root at
    `/rootfs`.
  hooks[].execContainer.image: >-
    The image that containerd pulls and runs, without the kubelet's logins. The default tag is
    `latest`.
  hooks[].execContainer.command: >-
    The program to run and its arguments, one to an item. By default the image's own command runs.
  hooks[].execContainer.environment: Environment variables to set in the hook's container, by name.
  packages: >-
    Packages that each machine but a bastion installs with apt or dnf at boot, if its image lacks
    them. They are refused for an image that boots with Ignition.
  sysctlParameters: >-
    Kernel parameters for every machine but a bastion, each as `name=value`. They are set after
    kelson's own, and so win.
  updatePolicy: >-
    With `automatic`, the default, the operating system updates itself as its image is set up to.
    `external` turns off apt's periodic updates and Flatcar's update engine.
  egressProxy: >-
    Sends the outgoing HTTP and HTTPS requests of kelson's agent, containerd and Kubernetes'
    components through a forward proxy.
  egressProxy.httpProxy: >-
    The address of the proxy, which is spoken to in plain HTTP and carries HTTPS requests too.
  egressProxy.httpProxy.host: The proxy's DNS name or IPv4 address, without `https://` or a port.
  egressProxy.httpProxy.port: The TCP port on which the proxy listens. The default is 80.
  egressProxy.excludes: >-
    Domains and ranges that are reached directly, with commas between. kelson adds the cluster's own
    names and ranges, the loopback and the metadata service.
  ntp: Says who configures the machines' time service.
  ntp.managed: >-
    With true, the default, kelson points the image's chrony or systemd-timesyncd at Amazon Time
    Sync. With false it leaves the time service alone.

  warmPool: >-
    Keeps prepared, stopped machines beside each group of workers or API servers, so that it grows
    faster. A group with spot or mixed instances has to opt out with `maxSize: 0`.
  warmPool.minSize: The fewest machines that wait in the pool. The default is 0.
  warmPool.maxSize: >-
    How many machines the group has in service and in the pool together; the default is the group's
    own `maxSize`. With 0 there is no pool.
  warmPool.enableLifecycleHook: >-
    If true, Auto Scaling waits until a new machine has prepared itself before it stops it or puts
    it in service. The default is false.
  warmPool.lifecycleHookTimeout: >-
    How many seconds Auto Scaling waits for a machine under `enableLifecycleHook` before it gives
    the machine up. The default is 600.
  rollingUpdate: >-
    The pace at which a rolling update replaces each group's machines, unless the group has its own.
  rollingUpdate.maxSurge: >-
    How many machines a group may have beyond its size during a roll, as a number or a percentage
    that rounds up. The default is 1; control-plane nodes and bastions never surge.
  rollingUpdate.maxUnavailable: >-
    How many machines a group may be short of its size during a roll, as a number or a percentage
    that rounds down. The default is 0, or 1 without surge.
  rollingUpdate.drainAndTerminate: >-
    With false, a roll only taints outdated Nodes and starts the surge, and leaves it to you to
    drain and terminate them. The default is true.

  assets: >-
    Mirrors from which the cluster gets its programs and images, in place of their makers' servers.
  assets.containerProxy: >-
    A registry, with an optional path, that replaces the host in the names of the add-ons' images
    and the pause image, as for a pull-through cache. It cannot stand beside `containerRegistry`.
  assets.containerRegistry: >-
    A registry, with an optional path, that holds your copies of the add-ons' images and the pause
    image. A copy's name is the image's with dashes for slashes, less the host if that is
    Kubernetes' own registry.
  assets.fileRepository: >-
    An `https://` or `s3://` URL from which Kubernetes, containerd, etcd and the other programs are
    downloaded. It must have them under upstream's paths, with their checksum files.
  target: Settings that apply only when kelson renders the cluster for another tool.
  target.terraform: Adds arguments to the provider blocks that `--target=terraform` writes.
  target.terraform.providerExtraConfig: >-
    Further arguments for the main `aws` provider block, each written as a string. kelson's own
    `region` wins.
  target.terraform.filesProviderExtraConfig: >-
    Further arguments for the `aws` provider blocks that write objects to S3, each written as a
    string. kelson's own `alias` and `region` win.

  authentication: Adds a way to log in to the API beside certificates and service accounts' tokens.
  authentication.aws: >-
    Runs aws-iam-authenticator beside the API servers, so that IAM users and roles can log in.
    Writing the section turns it on, even as `{}`.
  authentication.aws.backendMode: >-
    Where the authenticator looks up identities, in order and with commas between, such as `CRD` or
    `EKSConfigMap`. The default, `MountedFile`, waits for a ConfigMap
    `kube-system/aws-iam-authenticator` that you create.
  authentication.aws.clusterID: >-
    The ID that clients must sign into their tokens, so that another cluster's token is of no use
    here. The default is the cluster's name, or with `MountedFile` the ID in that file.
  authentication.aws.identityMappings: >-
    Says which Kubernetes user and groups each IAM identity becomes. They are read only if
    `backendMode` has `CRD`.
  authentication.aws.identityMappings[].arn: The ARN of the IAM user or role that may log in.
  authentication.aws.identityMappings[].username: >-
    The user that RBAC and the audit log see for this identity.
  authentication.aws.identityMappings[].groups: >-
    The Kubernetes groups that the identity is in, and whose role bindings it gets.
  awsLoadBalancerController: >-
    Settings for the AWS Load Balancer Controller, which makes load balancers for Ingresses and for
    the Services that ask for it.
  awsLoadBalancerController.enabled: >-
    If true, kelson installs the controller and gives it its rights in AWS. The default is false.
  awsLoadBalancerController.cpuRequest: >-
    The CPU that each of the controller's pods requests. The default is `100m`.
  awsLoadBalancerController.memoryRequest: >-
    The memory that each of the controller's pods requests. The default is `200Mi`.
  awsLoadBalancerController.cpuLimit: >-
    The most CPU that each of the controller's pods may use, such as `500m`. By default there is no
    limit.
  awsLoadBalancerController.memoryLimit: >-
    The most memory that each of the controller's pods may use, such as `500Mi`. By default there is
    no limit.
  certManager: Settings for cert-manager, which issues and renews certificates inside the cluster.
  certManager.enabled: >-
    If true, kelson installs cert-manager, unless `managed: false` says that you run your own. The
    default is false.
  certManager.featureGates: Turns the feature gates of cert-manager's controller on or off by name.
  cloudConfig: >-
    Settings for the EBS driver, the storage classes, and the security groups of Services' load
    balancers.
  cloudConfig.awsEBSCSIDriver: >-
    Settings for the CSI driver that gives PersistentVolumeClaims their EBS volumes.
  cloudConfig.awsEBSCSIDriver.enabled: >-
    With false, kelson does not install the driver, and its storage classes provide no volumes until
    you do. The default is true.
  cloudConfig.awsEBSCSIDriver.hostNetwork: >-
    If true, the driver's pod on each Node uses the host's network, and so reaches the metadata
    service. It has an effect only where add-ons have IAM roles of their own; the default is false.
  cloudControllerManager: >-
    Settings for AWS's cloud controller, which makes load balancers for Services and the routes of
    `kubenet`. Its node controllers are off, since kelson looks after Nodes.
  clusterAutoscaler: >-
    Settings for the Cluster Autoscaler, which resizes each group of workers between its `minSize`
    and `maxSize` as pods need room.
  clusterAutoscaler.enabled: >-
    If true, kelson installs the autoscaler, and tags for it each group of workers that does not
    have `autoscale: false`. The default is false.
  clusterAutoscaler.expander: >-
    How the autoscaler picks among groups that could grow: `least-waste`, `least-nodes`,
    `most-pods`, `priority`, `random` or `grpc`, or several with commas between. The default is
    `random`.
  clusterAutoscaler.customPriorityExpanderConfig: >-
    For each priority, the regular expressions that match names of Auto Scaling groups; the highest
    priority grows first. It needs the `priority` expander, and replaces the groups'
    `autoscalePriority`.
  clusterAutoscaler.podAnnotations: Annotations for the pods of the `cluster-autoscaler` Deployment.
  externalDns: >-
    Settings for external-dns, which publishes the names of Services and Ingresses in the cluster's
    hosted zone. kelson writes the API's records itself.
  externalDns.provider: >-
    Only `external-dns` installs anything. `none` and no value install nothing, and `dns-controller`
    is ignored with a warning.
  kubeDNS: Settings for CoreDNS, the cluster's DNS server, and for an optional cache on each Node.
  metricsServer: >-
    Settings for metrics-server, which reports the use of CPU and memory to `kubectl top` and the
    pod autoscalers.
  metricsServer.enabled: >-
    If true, kelson installs metrics-server, which needs no cert-manager. The default is false.
  nodeProblemDetector: >-
    Settings for node-problem-detector, which reports kernel faults and read-only file systems as
    Nodes' conditions and events.
  nodeProblemDetector.enabled: >-
    If true, kelson runs the detector on every Node. The default is false.
  nodeTerminationHandler: >-
    Settings for the AWS Node Termination Handler, which drains a Node before AWS takes its machine
    away.
  nodeTerminationHandler.enabled: >-
    With false, kelson installs neither the handler nor its queue, event rules and lifecycle hooks.
    The default is true.
  nodeTerminationHandler.enableSQSTerminationDraining: >-
    With true, the default, the handler reads AWS's notices from an SQS queue that kelson makes, and
    so also drains on scale-in. With false, a pod on each Node watches the metadata service instead.
  nodeTerminationHandler.enableRebalanceDraining: >-
    If true, a spot machine is drained as soon as EC2 recommends rebalancing it, ahead of any notice
    of interruption. The default is false.
  nodeTerminationHandler.managedASGTag: >-
    The key of the tag by which the handler, in queue mode, knows the machines that it may drain.
    kelson puts it on the groups; the default is `aws-node-termination-handler/managed`.
  podIdentityWebhook: >-
    Settings for the webhook that gives pods the token and the IAM role of their service account.
  podIdentityWebhook.enabled: >-
    If true, kelson installs the webhook, which needs cert-manager. The default is false.
  snapshotController: >-
    Settings for the controller through which a VolumeSnapshot becomes an EBS snapshot.
  snapshotController.enabled: >-
    If true, kelson installs the controller, and lets the EBS driver take snapshots. The default is
    false.
  karpenter: >-
    Settings for Karpenter, which launches the machines of the groups with `manager: Karpenter`.
  karpenter.enabled: >-
    If true, kelson installs Karpenter, with its role and its interruption queue. It needs
    `serviceAccountIssuerDiscovery.enableAWSOIDCProvider`. The default is false.
  karpenter.image: >-
    The controller's image. The default is the chart's.
  karpenter.featureGates: >-
    Karpenter's gates, such as `NodeRepair=true,SpotToSpotConsolidation=true`. `StaticCapacity` and
    `ReservedCapacity` are on unless they are turned off here.
  karpenter.logLevel: >-
    How much the controller logs. The default is `info`.
  karpenter.cpuRequest: >-
    The CPU that the controller requests on a control-plane node. The default is `500m`.
  karpenter.memoryRequest: >-
    The memory that the controller requests. The default is `1Gi`, or `memoryLimit` if that is set.
  karpenter.memoryLimit: >-
    The most memory that the controller may use. The default is what it requests.

InstanceGroup:
  role: >-
    What the machines do: `Node` runs workloads, `Master` (or `ControlPlane`) runs etcd and the
    control plane, and `APIServer` adds API servers without etcd. A `Bastion` only relays SSH, and
    is no Node.
  subnets: >-
    The names of the cluster's subnets that the machines go into; a control-plane group has exactly
    one. The default is all but the `Utility` subnets, or for bastions all but the `Private` ones.
  zones: >-
    Limits the default `subnets` to those in these availability zones. It has no effect if `subnets`
    is written.
  manager: >-
    What launches the machines: an Auto Scaling group, which is the default, or for workers
    Karpenter. It cannot change once the group exists.
  minSize: >-
    The fewest machines that the Auto Scaling group keeps, and the number that it starts with. The
    default is 2 for workers and 1 for other roles, but no more than `maxSize`. Karpenter keeps
    exactly this many, or without it as many as the pods need.
  maxSize: >-
    The most machines that the group may be scaled to; a control-plane group has at most 1. The
    default is 2 for workers and 1 for other roles, but no less than `minSize`. Karpenter has no
    limit by default.
  machineType: >-
    The EC2 instance type, which also decides the architecture. The default is the first of
    `mixedInstancesPolicy.instances`, or else `t3.medium` (a bastion: `t3.micro`), with `t4g` for
    `t3` if the image's name has `arm64`. Karpenter by default chooses among all types.
  image: >-
    The AMI to boot, as `ami-…`, `ssm:PARAMETER`, or `OWNER/NAME` for the newest that matches; what
    is looked up stays pinned until `kelson upgrade cluster`. The default is Canonical's Ubuntu
    24.04.
  maxPrice: >-
    Buys the machines as spot instances, for at most this many US dollars an hour each. With
    `mixedInstancesPolicy` it only caps the price of that policy's spot share.
  instanceInterruptionBehavior: >-
    What EC2 does with a spot machine that it takes back; its default is `terminate`. It applies
    only with `maxPrice` and without `mixedInstancesPolicy`.
  tenancy: >-
    Whether the machines share hardware with other accounts (`default`), or run as Dedicated
    Instances (`dedicated`) or on Dedicated Hosts (`host`).
  cpuCredits: >-
    What a burstable type does when its CPU credits run out: `standard` slows down, and `unlimited`
    goes on at a charge. Without it, the account's default for the family applies.
  detailedInstanceMonitoring: >-
    If true, EC2 sends the machines' metrics to CloudWatch every minute rather than every five, at a
    charge. The default is false.
  instanceMetadata: >-
    Limits who can use the machines' metadata service, which hands out their role's credentials.
  instanceMetadata.httpTokens: >-
    With `required`, the default, the metadata service answers only requests with a session token
    (IMDSv2). `optional` also allows IMDSv1.
  instanceMetadata.httpPutResponseHopLimit: >-
    How many network hops a session token of the metadata service may travel. With the default, 1,
    only the host and pods on its network get one.

  rootVolumeSize: >-
    The size of each machine's root disk, in GiB. The default is 128, but 64 for the control plane
    and 32 for bastions.
  rootVolumeType: The EBS type of each machine's root disk. The default is `gp3`.
  rootVolumeIops: >-
    The I/O operations a second that the root disk is provisioned for. The default and the minimum
    are 3000 for `gp3`, and 100 for `io1` and `io2`; other types have no such setting.
  rootVolumeThroughput: >-
    The throughput of a `gp3` root disk, in MiB/s. The default and the minimum are 125.
  rootVolumeEncryption: Whether EBS encrypts the root disk. The default is true.
  rootVolumeEncryptionKey: >-
    The ARN, ID or alias of the KMS key that encrypts the root disk, which Auto Scaling must be
    allowed to use. Without it, EBS uses the account's default key.
  rootVolumeOptimization: >-
    If true, the machines are launched EBS-optimized, with bandwidth set aside for all their
    volumes. Current instance types are so in any case.
  volumes: >-
    Further EBS volumes that each machine is launched with. They stay blank and unmounted unless
    `volumeMounts` names them.
  volumes[].device: >-
    The name under which EC2 attaches the volume, such as `/dev/xvdd`. On Nitro instances the kernel
    calls it `/dev/nvme1n1` or the like.
  volumes[].size: The size of the volume, in GiB. It is required.
  volumes[].type: The EBS type of the volume. The default is `gp3`.
  volumes[].iops: >-
    The I/O operations a second that the volume is provisioned for. The default and the minimum are
    3000 for `gp3`, and 100 for `io1` and `io2`; other types have no such setting.
  volumes[].throughput: >-
    The throughput of a `gp3` volume, in MiB/s. The default and the minimum are 125.
  volumes[].encrypted: Whether EBS encrypts the volume. The default is true.
  volumes[].key: >-
    The ARN, ID or alias of the KMS key that encrypts the volume, which Auto Scaling must be allowed
    to use. Without it, EBS uses the account's default key.
  volumes[].deleteOnTermination: >-
    With false, the volume is left behind when its machine is terminated, and no successor attaches
    it. The default is true.
  volumeMounts: >-
    Disks that each machine mounts at boot, before containerd starts. One that is blank is formatted
    first.
  volumeMounts[].device: >-
    The disk as the kernel names it, which on Nitro instances is `/dev/nvme1n1` and so on. The names
    in `volumes` work there only if the machine has `amazon-ec2-utils`.
  volumeMounts[].path: The absolute path of the folder at which the disk is mounted.
  volumeMounts[].filesystem: >-
    The kind of file system to make on a blank disk, such as `ext4` or `xfs`. It is required, and
    the machine must have its `mkfs` program.
  volumeMounts[].formatOptions: >-
    Further arguments for `mkfs`, one to an item. They matter only if the disk is blank.
  volumeMounts[].mountOptions: >-
    Options with which the disk is mounted, such as `noatime`, one to an item.

  associatePublicIp: >-
    With false, machines in public subnets get no public IPv4 address; by default they get one. A
    group that has a `Private` subnet never gets any.
  securityGroupOverride: >-
    The ID of an existing security group that the machines get in place of kelson's. kelson adds no
    rule to it, and `kelson check` says which ones it lacks.
  additionalSecurityGroups: >-
    The IDs of existing security groups that the machines get beside their main one.
  iam: Gives the group an IAM identity that was made elsewhere.
  iam.profile: >-
    The ARN of an existing instance profile that the machines get in place of kelson's. kelson does
    not change its role; `kelson get permissions` prints the rights that it needs.

  mixedInstancesPolicy: >-
    Lets the group draw on several instance types, and on both on-demand and spot machines.
  mixedInstancesPolicy.instances: >-
    The instance types that the group may launch, the most preferred first. Without these or
    `instanceRequirements`, it launches only `machineType`.
  mixedInstancesPolicy.instanceRequirements: >-
    Lets Auto Scaling choose among the instance types that fit these bounds, burstable ones
    included. It cannot stand beside `instances`.
  mixedInstancesPolicy.instanceRequirements.cpu: >-
    Bounds on the number of vCPUs of the types that may be chosen.
  mixedInstancesPolicy.instanceRequirements.cpu.min: >-
    The fewest vCPUs that a type may have. The default is 0.
  mixedInstancesPolicy.instanceRequirements.cpu.max: >-
    The most vCPUs that a type may have. By default there is no limit.
  mixedInstancesPolicy.instanceRequirements.memory: >-
    Bounds on the memory of the types that may be chosen.
  mixedInstancesPolicy.instanceRequirements.memory.min: >-
    The least memory that a type may have, as a quantity such as `4Gi`. The default is 0.
  mixedInstancesPolicy.instanceRequirements.memory.max: >-
    The most memory that a type may have, as a quantity such as `64Gi`. By default there is no
    limit.
  mixedInstancesPolicy.instanceRequirements.excludedInstanceTypes: >-
    Types that are never chosen, although they fit the bounds. `*` matches any text, as in `t2.*`.
  mixedInstancesPolicy.onDemandBase: >-
    How many of the group's machines are on-demand before any is spot. The default is 0.
  mixedInstancesPolicy.onDemandAboveBase: >-
    The percentage of the machines beyond `onDemandBase` that are on-demand; the rest are spot. The
    default is 100, so there is no spot until you lower it.
  mixedInstancesPolicy.onDemandAllocationStrategy: >-
    How the type of an on-demand machine is chosen: `prioritized` follows the order of `instances`,
    and `lowest-price` takes the cheapest. The default is `prioritized`, or `lowest-price` with
    `instanceRequirements`.
  mixedInstancesPolicy.spotAllocationStrategy: >-
    How Auto Scaling chooses among spot pools, such as `price-capacity-optimized` or
    `capacity-optimized`. The default is `lowest-price`.
  mixedInstancesPolicy.spotInstancePools: >-
    Over how many of the cheapest pools the spot machines are spread; the default is 2. It applies
    only with the spot strategy `lowest-price`.
  capacityRebalance: >-
    If true, Auto Scaling starts a replacement as soon as EC2 says that a spot machine is likely to
    be interrupted. The default is false.
  warmPool: >-
    This group's pool of prepared, stopped machines, which takes from the cluster's `warmPool` each
    field that it lacks. `maxSize: 0` turns the pool off for this group.
  externalLoadBalancers: >-
    Load balancers of yours with which Auto Scaling registers the group's machines. kelson neither
    makes them nor opens a port for them.
  externalLoadBalancers[].loadBalancerName: >-
    The name of an existing classic load balancer that the machines are registered with.
  externalLoadBalancers[].targetGroupArn: >-
    The ARN of an existing target group, with instances as its targets, that the machines are
    registered with.
  suspendProcesses: >-
    Auto Scaling's processes that are paused for this group, such as `AZRebalance`. By default none
    is.
  instanceProtection: >-
    If true, new machines are protected from scale-in, so Auto Scaling does not pick them when the
    group shrinks. The default is false.
  maxInstanceLifetime: >-
    The age at which Auto Scaling replaces a machine, as a duration from `24h` to `8760h`. By
    default, or with `0s`, there is no limit.
  autoscale: >-
    With false, the Cluster Autoscaler leaves this group alone. The default is true, and only groups
    of workers are ever scaled.
  autoscalePriority: >-
    Under the Cluster Autoscaler's `priority` expander, the group with the highest number grows
    first. The default is 0.
  rollingUpdate: >-
    The pace at which a rolling update replaces this group's machines. Each field that it lacks
    comes from the cluster's `rollingUpdate`.

  cloudLabels: >-
    AWS tags for the Auto Scaling group and its machines. They are added to the cluster's
    `cloudLabels`, and win where the key is the same.
  nodeLabels: >-
    Kubernetes labels for the group's Nodes. A change reaches the Nodes that exist, with no rolling
    update.
  taints: >-
    Taints for the group's Nodes, each as `key=value:effect` or `key:effect`. A change reaches the
    Nodes that exist, with no rolling update.
  additionalUserData: >-
    Further parts of the machines' user data, which cloud-init handles beside kelson's own. They are
    refused for an image that boots with Ignition.
  additionalUserData[].name: >-
    The part's file name, such as `setup.sh`, which must be unique in the group.
  additionalUserData[].type: >-
    The MIME type that tells cloud-init what to do with the part, such as `text/x-shellscript` to
    run it or `text/cloud-config` to apply it.
  additionalUserData[].content: >-
    The script or configuration itself. Whoever can read the launch template or the machine's
    metadata can read it, so keep secrets out.
  compressUserData: >-
    If true, the user data is always compressed with gzip; by default only when it would exceed
    EC2's limit. For an image that boots with Ignition it never is.
  kubelet: >-
    Settings for this group's kubelets, which lie field by field over the cluster's `kubelet`, or
    for a control-plane group over `masterKubelet`.
  containerd: >-
    Settings for this group's container runtime, which lie over the cluster's field by field, and
    key by key in `registryMirrors` and `configAdditions`. The releases of containerd and runc are
    the same for the whole cluster.
  fileAssets: >-
    Files that this group's machines write at boot, beside the cluster's. One with the same path as
    one of those replaces it.
  hooks: >-
    systemd units that this group's machines start at boot, beside the cluster's. One with the same
    name as one of those replaces it.
  packages: >-
    Packages that this group's machines install with apt or dnf at boot, beside the cluster's. They
    are refused for an image that boots with Ignition.
  sysctlParameters: >-
    Kernel parameters for this group's machines, each as `name=value`. They are added to the
    cluster's, which win where the name is the same, as in kOps.
  updatePolicy: >-
    Replaces the cluster's `updatePolicy` for this group. `automatic` leaves the operating system's
    own updates as the image has them, and `external` turns off apt's and Flatcar's.
