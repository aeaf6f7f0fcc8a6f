//! The findings that the check can give, and those that its callers add about the agent and the state.

kelson_manifest::codes! {
    /// The manifest names something that the account does not have.
    NOT_FOUND = "not-found";
    /// Something that is not the cluster's has the name or the place of one of its resources.
    NAME_TAKEN = "name-taken";
    /// A read was denied or failed, so what depends on it was not checked.
    UNSEEN = "unseen";
    /// The check ran without an account, and judged only what the manifest decides.
    OFFLINE = "offline";
    /// kOps manages this cluster. A check of files judges kelson's boot, and one by name that of kOps.
    MANAGED_BY_KOPS = "managed-by-kops";
    /// No `kelson-agent` fits the architecture of a group's machines, or the cluster's own is too
    /// old for the manifest. `apply` stops without one.
    AGENT_MISSING = "agent-missing";
    /// The state is not that of the cluster with this name in this account and region.
    WRONG_STATE = "wrong-state";
    /// An object of the state that machines need is missing or damaged.
    STATE_DAMAGED = "state-damaged";
    /// A lifecycle rule of the state's bucket would expire or archive the state.
    STATE_EXPIRES = "state-expires";
    /// The state's bucket keeps no old versions, or keeps them for ever.
    STATE_VERSIONING = "state-versioning";
    /// Another account owns the state's bucket, so its policy has to admit the control plane.
    STATE_OWNER = "state-owner";
    /// The files would take back a change that was made to the stored manifest.
    UNDOES_EDIT = "undoes-edit";
    /// Somebody has added a rule for a range or a prefix list to one of kelson's security groups.
    FOREIGN_RULE = "foreign-rule";
    /// The manifest's `configBase` names another store than the one in use, which wins.
    STATE_MISMATCH = "state-mismatch";
    /// The manifest sets `encryptionConfig`, but the state holds no such secret.
    SECRET_MISSING = "secret-missing";
    /// AWS cannot make this change to a resource that exists.
    IMPOSSIBLE_CHANGE = "impossible-change";
    /// A change would cut a running cluster's machines or pods off.
    DISRUPTIVE_CHANGE = "disruptive-change";

    /// A subnet or a transit gateway has no route, or only a dead one, to where machines must go.
    NO_ROUTE = "no-route";
    /// Public subnets, NAT gateways or a public load balancer need an internet gateway, and the VPC has none.
    NO_INTERNET_GATEWAY = "no-internet-gateway";
    /// A machine's only way out is an internet gateway, and it has no public address.
    NO_PUBLIC_ADDRESS = "no-public-address";
    /// VPC Block Public Access closes the internet gateway to the machines or to the API's clients.
    INTERNET_BLOCKED = "internet-blocked";
    /// A NAT gateway or NAT instance cannot carry traffic to the internet.
    NAT_UNUSABLE = "nat-unusable";
    /// A network ACL drops a connection or its replies. It is a warning if only some are dropped.
    ACL_BLOCKS = "acl-blocks";
    /// No rule of a security group admits a connection.
    SECURITY_GROUP_BLOCKS = "security-group-blocks";
    /// A path leads through a transit gateway, firewall, proxy or the like, beyond which kelson cannot see.
    PATH_UNKNOWN = "path-unknown";
    /// Clients could not reach the API or the bastion from where the manifest admits them.
    UNREACHABLE = "unreachable";
    /// A load balancer's subnets, addresses or targets do not fit together.
    LOAD_BALANCER = "load-balancer";
    /// The API's load balancer has a certificate that is unusable, expiring or for other names.
    API_CERTIFICATE = "api-certificate";
    /// A subnet, security group, gateway or target group is in another VPC than the cluster.
    WRONG_VPC = "wrong-vpc";
    /// An existing VPC or subnet is not in the zone or range that the manifest gives it.
    NETWORK_MISMATCH = "network-mismatch";
    /// A range is of a size that AWS or Kubernetes refuses, or lies outside its VPC.
    INVALID_RANGE = "invalid-range";
    /// Two of the ranges of subnets, pods and Services overlap.
    RANGES_OVERLAP = "ranges-overlap";
    /// The proxy or a mirror has an address in the range of the pods or of the Services.
    ADDRESS_HIDDEN = "address-hidden";
    /// A subnet or the pod range has too few addresses.
    OUT_OF_ADDRESSES = "out-of-addresses";
    /// A tag by which Kubernetes finds its subnets, security groups or cluster is missing or ambiguous.
    KUBERNETES_TAG = "kubernetes-tag";

    /// The VPC's DNS attributes or DHCP options keep names from resolving, or may.
    RESOLVER = "resolver";
    /// No hosted zone holds the cluster's names.
    ZONE_NOT_FOUND = "zone-not-found";
    /// Several hosted zones fit the manifest.
    ZONE_AMBIGUOUS = "zone-ambiguous";
    /// The hosted zone is private where the manifest asks for public DNS, or the reverse.
    ZONE_VISIBILITY = "zone-visibility";
    /// Resolvers are led to other name servers than those of the cluster's hosted zone.
    ZONE_NOT_DELEGATED = "zone-not-delegated";
    /// A private hosted zone is not associated with the cluster's VPC.
    ZONE_NOT_ASSOCIATED = "zone-not-associated";

    /// A machine's role may not make a call that it needs. It is a warning if only an add-on suffers.
    ACCESS_DENIED = "access-denied";
    /// Whether a call is allowed turns on a condition key that kelson cannot know.
    ACCESS_UNKNOWN = "access-unknown";
    /// The operator may not make a call. It is a warning if the plan at hand does not make it.
    OPERATOR_DENIED = "operator-denied";
    /// IAM's simulator says that a service control policy denies one of the plan's calls.
    ORGANIZATION_DENIED = "organization-denied";
    /// An instance profile holds no role.
    PROFILE_WITHOUT_ROLE = "profile-without-role";
    /// A role's trust policy does not admit the machines or service accounts that are to assume it.
    TRUST = "trust";
    /// IAM would refuse a policy as malformed.
    INVALID_POLICY = "invalid-policy";
    /// An ARN is of another partition, region or account than the one it is used in.
    FOREIGN_ARN = "foreign-arn";
    /// A KMS key is disabled, is of the wrong kind, or is closed to those who must use it.
    KEY_UNUSABLE = "key-unusable";
    /// STS could not read the service-account issuer's documents, or would not accept its tokens.
    ISSUER = "issuer";
    /// The state, which holds the cluster's private keys, is or may become public.
    STATE_EXPOSED = "state-exposed";

    /// The region has no such image.
    IMAGE_NOT_FOUND = "image-not-found";
    /// The image does not meet the account's Allowed AMIs criteria. It is a warning in audit mode.
    IMAGE_NOT_ALLOWED = "image-not-allowed";
    /// The image cannot boot on the group's instance type, or is not Linux.
    IMAGE_UNFIT = "image-unfit";
    /// The image's release has too old a C library for containerd, or boots with cgroup v1.
    IMAGE_TOO_OLD = "image-too-old";
    /// The instance type does not exist, or is not offered in a zone, tenancy or market that the group uses.
    TYPE_UNAVAILABLE = "type-unavailable";
    /// The machine is too small for what runs on it, or for what its kubelet reserves.
    MACHINE_TOO_SMALL = "machine-too-small";
    /// EC2 would refuse a volume's size, type, speed or device.
    INVALID_VOLUME = "invalid-volume";
    /// A device of `volumeMounts` is the root disk, or is not on the machine under that name.
    MOUNT_DEVICE = "mount-device";
    /// With a bootstrap machine the keys are kept on an etcd volume, and that is not encrypted.
    UNENCRYPTED_KEYS = "unencrypted-keys";
    /// A role of machines can read the cluster's keys, and so can any pod on their host network.
    KEYS_IN_ROLE = "keys-in-role";
    /// EC2 or Auto Scaling would refuse a group's settings.
    INVALID_GROUP = "invalid-group";
    /// A name, tag, policy or user data is too long for AWS, or has a character that it refuses.
    LIMIT = "limit";
    /// The plan would exceed one of the account's quotas.
    QUOTA = "quota";

    /// etcd has no quorum, or would lose it with one machine or zone.
    QUORUM = "quorum";
    /// The manifest skips a minor of Kubernetes, or goes back to an older one.
    VERSION_SKEW = "version-skew";
    /// This release of Kubernetes lacks a feature gate, or has locked it to the other value.
    FEATURE_GATE = "feature-gate";
    /// containerd would not start with its configuration, or would run no pods.
    CONTAINERD_CONFIG = "containerd-config";
    /// A component would not start with one of its settings.
    INVALID_SETTING = "invalid-setting";
    /// The kubelet needs a control group that nothing makes.
    CGROUP_MISSING = "cgroup-missing";
    /// The API server would refuse its audit policy, or its configuration of encryption or authentication.
    INVALID_DOCUMENT = "invalid-document";
    /// No machine would take ordinary pods, so CoreDNS and other add-ons may not run.
    NO_WORKERS = "no-workers";

    /// kOps' marker `etcd-cluster-created` is missing, so etcd-manager would found an empty cluster.
    ETCD_WOULD_RESET = "etcd-would-reset";
    /// A restore waits in kOps' store, and etcd-manager's next leader would carry it out.
    RESTORE_QUEUED = "restore-queued";
    /// etcd-manager has made no backup lately.
    BACKUP_STALE = "backup-stale";
    /// A kOps group's stored configuration is not the one that its launch template asks for.
    CONFIG_MISMATCH = "node-config-mismatch";
    /// A DNS record or a launch template leads kOps' machines to where the control plane is not.
    STALE_ADDRESS = "stale-address";
    /// A certificate authority of a kOps cluster has expired, or will within 90 days.
    CA_EXPIRES = "ca-expires";
    /// kOps' store has a change that `kops update cluster` has not applied.
    UNAPPLIED = "unapplied-edit";
    /// kelson does not know how this part of a kOps cluster boots, so it may be broken unseen.
    NOT_JUDGED = "not-judged";
    /// A kOps cluster has a field that kelson would refuse in a cluster of its own.
    UNSUPPORTED = "unsupported-field";
    /// `adopt` cannot show that this step is safe for the cluster as it is.
    NOT_ADOPTABLE = "not-adoptable";
    /// `adopt` has an effect that its plan does not show.
    ADOPTION_EFFECT = "adoption-effect";
}
