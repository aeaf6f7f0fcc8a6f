//! The names of kOps' internal API, which its `--set` takes, where they differ from the file's.

use super::table::Shape;

const RENAMED: &[(&str, &str)] = &[
    ("spec.additionalPolicies.control-plane", "spec.additionalPolicies.master"),
    ("spec.api.access", "spec.kubernetesApiAccess"),
    ("spec.api.additionalSANs", "spec.additionalSans"),
    ("spec.api.publicName", "spec.masterPublicName"),
    ("spec.authentication.oidc.clientID", "spec.kubeAPIServer.oidcClientID"),
    ("spec.authentication.oidc.groupsClaims", "spec.kubeAPIServer.oidcGroupsClaim"),
    ("spec.authentication.oidc.groupsPrefix", "spec.kubeAPIServer.oidcGroupsPrefix"),
    ("spec.authentication.oidc.issuerURL", "spec.kubeAPIServer.oidcIssuerURL"),
    ("spec.authentication.oidc.requiredClaims", "spec.kubeAPIServer.oidcRequiredClaim"),
    ("spec.authentication.oidc.usernameClaim", "spec.kubeAPIServer.oidcUsernameClaim"),
    ("spec.authentication.oidc.usernamePrefix", "spec.kubeAPIServer.oidcUsernamePrefix"),
    ("spec.cloudProvider.aws.binariesLocation", "spec.cloudConfig.binariesLocation"),
    (
        "spec.cloudProvider.aws.disableSecurityGroupIngress",
        "spec.cloudConfig.disableSecurityGroupIngress",
    ),
    ("spec.cloudProvider.aws.ebsCSIDriver", "spec.cloudConfig.awsEBSCSIDriver"),
    ("spec.cloudProvider.aws.elbSecurityGroup", "spec.cloudConfig.elbSecurityGroup"),
    ("spec.cloudProvider.aws.loadBalancerController", "spec.awsLoadBalancerController"),
    ("spec.cloudProvider.aws.nlbSecurityGroupMode", "spec.cloudConfig.nlbSecurityGroupMode"),
    ("spec.cloudProvider.aws.nodeIPFamilies", "spec.cloudConfig.nodeIPFamilies"),
    ("spec.cloudProvider.aws.nodeTerminationHandler", "spec.nodeTerminationHandler"),
    ("spec.cloudProvider.aws.podIdentityWebhook", "spec.podIdentityWebhook"),
    ("spec.cloudProvider.aws.spotinstOrientation", "spec.cloudConfig.spotinstOrientation"),
    ("spec.cloudProvider.aws.spotinstProduct", "spec.cloudConfig.spotinstProduct"),
    ("spec.cloudProvider.aws.useIPBasedNodeNames", "spec.cloudConfig.useIPBasedNodeNames"),
    ("spec.cloudProvider.aws.warmPool", "spec.warmPool"),
    ("spec.configStore.base", "spec.configBase"),
    ("spec.configStore.keypairs", "spec.keyStore"),
    ("spec.configStore.secrets", "spec.secretStore"),
    ("spec.controlPlaneKubelet", "spec.masterKubelet"),
    ("spec.externalPolicies.control-plane", "spec.externalPolicies.master"),
    ("spec.karpenter.logFormat", "spec.karpenter.logEncoding"),
    ("spec.networking.additionalNetworkCIDRs", "spec.additionalNetworkCIDRs"),
    ("spec.networking.amazonVPC.image", "spec.networking.amazonvpc.imageName"),
    ("spec.networking.amazonVPC.initImage", "spec.networking.amazonvpc.initImageName"),
    ("spec.networking.egressProxy", "spec.egressProxy"),
    ("spec.networking.gcp", "spec.networking.gce"),
    ("spec.networking.isolateControlPlane", "spec.isolateMasters"),
    ("spec.networking.networkCIDR", "spec.networkCIDR"),
    ("spec.networking.networkID", "spec.networkID"),
    ("spec.networking.nonMasqueradeCIDR", "spec.nonMasqueradeCIDR"),
    ("spec.networking.podCIDR", "spec.podCIDR"),
    ("spec.networking.serviceClusterIPRange", "spec.serviceClusterIPRange"),
    ("spec.networking.subnets", "spec.subnets"),
    ("spec.networking.topology", "spec.topology"),
    ("spec.networking.topology.bastion.publicName", "spec.topology.bastion.bastionPublicName"),
    ("spec.networking.topology.dns", "spec.topology.dns.type"),
    ("spec.rootVolume.encryption", "spec.rootVolumeEncryption"),
    ("spec.rootVolume.encryptionKey", "spec.rootVolumeEncryptionKey"),
    ("spec.rootVolume.iops", "spec.rootVolumeIops"),
    ("spec.rootVolume.optimization", "spec.rootVolumeOptimization"),
    ("spec.rootVolume.size", "spec.rootVolumeSize"),
    ("spec.rootVolume.throughput", "spec.rootVolumeThroughput"),
    ("spec.rootVolume.type", "spec.rootVolumeType"),
];

/// Switches that the file has the other way round. So is a hook's `enabled`.
const NEGATED: [(&str, &str); 3] = [
    (
        "spec.networking.cilium.installIptablesRules",
        "spec.networking.cilium.IPTablesRulesNoinstall",
    ),
    ("spec.networking.cilium.masquerade", "spec.networking.cilium.disableMasquerade"),
    ("spec.networking.tagSubnets", "spec.DisableSubnetTags"),
];

/// The objects that only the internal API has.
const OBJECTS: [&str; 3] =
    ["spec.authentication.oidc", "spec.cloudProvider.aws", "spec.rootVolume"];

/// Whether setting the object at `path` to nothing leaves it as it is. Any other is emptied.
pub(crate) fn is_always_there(path: &str) -> bool {
    let path = without_kind(path);
    OBJECTS.contains(&path) || ["spec.api", "spec.networking"].contains(&path)
}

/// `path` as a file has it, and whether the field there says the opposite.
pub(crate) fn respell(path: &str) -> (String, bool) {
    let path = without_kind(path);
    let is_hook = below(path, "spec.hooks").is_some();
    if let Some(hook) = path.strip_suffix("].enabled").filter(|_| is_hook) {
        return (format!("{hook}].disabled"), true);
    }
    if let Some((_, written)) = NEGATED.iter().find(|(it, _)| it.eq_ignore_ascii_case(path)) {
        return ((*written).to_owned(), true);
    }
    // An object comes before its fields, so the last match is the closest.
    let renamed = (RENAMED.iter().rev())
        .find_map(|(internal, written)| Some(format!("{written}{}", below(path, internal)?)));
    (renamed.unwrap_or_else(|| path.to_owned()), false)
}

/// The file's fields that make up the object at `path`, if only the internal API has that object.
pub(crate) fn members(path: &str, document: Shape) -> Vec<&'static str> {
    let path = without_kind(path);
    if !OBJECTS.contains(&path) {
        return Vec::new();
    }
    let is_in_document = |written: &&str| {
        written.split('.').nth(1).is_some_and(|name| document.below("spec").field(name).is_some())
    };
    let inside = RENAMED.iter().filter(|(internal, _)| below(internal, path).is_some());
    inside.map(|(_, written)| *written).filter(is_in_document).collect()
}

pub(crate) fn without_kind(path: &str) -> &str {
    ["cluster.", "instancegroup."].iter().find_map(|it| path.strip_prefix(it)).unwrap_or(path)
}

/// What follows `ancestor` in `path`, if that is the field itself or one below it.
fn below<'a>(path: &'a str, ancestor: &str) -> Option<&'a str> {
    let (start, rest) = path.split_at_checked(ancestor.len())?;
    let is_whole = rest.is_empty() || rest.starts_with(['.', '[']);
    (is_whole && start.eq_ignore_ascii_case(ancestor)).then_some(rest)
}
