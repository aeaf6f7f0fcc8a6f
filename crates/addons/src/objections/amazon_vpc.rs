//! The variables with which the VPC CNI exits, or leaves pods without a network.

use std::collections::BTreeMap;

use kelson_manifest::{Cluster, Finding, Options, SubnetKind};
use serde_json::Value;

use super::Objections;

type Variables<'a> = BTreeMap<&'a str, &'a str>;

pub(crate) fn findings(cluster: &Cluster, options: &Options) -> Vec<Finding> {
    let mut it = Objections::new(cluster, "aws-vpc-cni", "networking.amazonvpc", options);
    let written = options.get("env").and_then(Value::as_array).into_iter().flatten();
    let variables: Variables<'_> =
        written.filter_map(|it| Some((it["name"].as_str()?, it["value"].as_str()?))).collect();
    modes(cluster, &variables, &mut it);
    values(&variables, &mut it);
    it.found
}

fn modes(cluster: &Cluster, variables: &Variables<'_>, it: &mut Objections<'_>) {
    let flag = |name: &str| kelson_text::boolean::parse(variables.get(name)?);
    let on = |name| flag(name) == Some(true);
    if on("ENABLE_IPv6") || flag("ENABLE_IPv4") == Some(false) {
        let problem = "turns ENABLE_IPv6 on or ENABLE_IPv4 off, and the cluster has only IPv4";
        it.conflict("env", problem, "remove both");
    }
    // The chart sets only the first of these, to 1.
    let is_zero = |name: &str, default| variables.get(name).copied().unwrap_or(default) <= "0";
    if on("ENABLE_PREFIX_DELEGATION")
        && is_zero("WARM_PREFIX_TARGET", "1")
        && is_zero("WARM_IP_TARGET", "0")
        && is_zero("MINIMUM_IP_TARGET", "0")
    {
        let problem =
            "has ENABLE_PREFIX_DELEGATION with a WARM_PREFIX_TARGET of 0, and the CNI exits";
        it.conflict("env", problem, "raise it, or set WARM_IP_TARGET or MINIMUM_IP_TARGET");
    }
    let has_config = cluster.addons.objects.iter().any(|object| object["kind"] == "ENIConfig");
    if on("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG") && !has_config {
        let problem = "has AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG, and no pod gets an address until \
                       there is an ENIConfig";
        it.doubt("env", problem, "add one for each zone to the manifest");
    }
    let nodes = cluster.groups.iter().filter(|group| group.role.is_node());
    let mut subnets = nodes.flat_map(|group| cluster.subnets_of(group));
    let public = subnets.find(|subnet| *subnet.kind != SubnetKind::Private);
    if let Some(subnet) = public.filter(|_| on("AWS_VPC_K8S_CNI_EXTERNALSNAT")) {
        let problem = format!(
            "has AWS_VPC_K8S_CNI_EXTERNALSNAT, and the pods in the public subnet {} have no NAT \
             gateway to the internet",
            subnet.name
        );
        it.doubt("env", problem, "remove it, or move the machines to private subnets");
    }
    let mode = variables.get("POD_SECURITY_GROUP_ENFORCING_MODE");
    if on("ENABLE_POD_ENI") && mode.is_some_and(|mode| !["standard", "strict"].contains(mode)) {
        let problem = "has a POD_SECURITY_GROUP_ENFORCING_MODE on which the CNI exits";
        it.refuse("env", problem, "write standard or strict");
    }
}

fn values(variables: &Variables<'_>, it: &mut Objections<'_>) {
    for (&name, &value) in variables {
        let number = value.parse::<u32>();
        let hint = match name {
            "AWS_VPC_ENI_MTU" | "POD_MTU" if !matches!(number, Ok(576..=9001)) => {
                "write a number from 576 to 9001"
            }
            "IP_COOLDOWN_PERIOD" if number.is_err() => "write a number of seconds",
            "AWS_VPC_K8S_CNI_VETHPREFIX"
                if value.len() > 4 || ["eth", "lo", "vlan"].contains(&value) =>
            {
                "use at most four characters, and not eth, lo or vlan"
            }
            "AWS_VPC_K8S_PLUGIN_LOG_FILE" if value == "stdout" => "write stderr, or a path",
            _ => continue,
        };
        it.refuse("env", format_args!("sets {name} to {value}, on which the CNI exits"), hint);
    }
}
