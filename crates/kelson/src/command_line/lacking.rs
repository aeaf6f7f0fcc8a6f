//! The commands of kOps that kelson lacks, each with what takes its place.

use std::fmt;

const ROTATE: &str = "`kelson rotate` makes, promotes and distrusts keys in one run";

const ALL: [(&[&str], &str); 12] = [
    (&["create keypair", "promote", "trust", "distrust"], ROTATE),
    (
        &["create secret ciliumpassword"],
        "make the Secret `cilium-ipsec-keys` in kube-system with kubectl",
    ),
    (
        &["get secrets", "get secret"],
        "a stored secret is never printed; `kelson get keypairs` and `kelson get sshpublickeys` \
         list the keys, and `kelson export kubeconfig --admin` gives access",
    ),
    (
        &["delete secret"],
        "`kelson create secret --force` replaces one, and `kelson delete sshpublickey` removes the \
         SSH key",
    ),
    (&["set"], "`kelson edit cluster --set` and `kelson edit ig --set` change a field"),
    (&["unset"], "`kelson edit cluster --unset` and `kelson edit ig --unset` remove a field"),
    (&["describe"], "`kelson status` and `kelson get keypairs` show a cluster and its keys"),
    (&["toolbox dump"], "`kelson gather` writes a support bundle"),
    (
        &["toolbox addons"],
        "name a chart in the annotation `kelson/addon.NAME`; `kelson status` lists the add-ons",
    ),
    (
        &["toolbox instance-selector"],
        "write `mixedInstancesPolicy.instanceRequirements` in a group, and AWS selects the types",
    ),
    (
        &["toolbox enroll", "toolbox clusterapi"],
        "every machine comes from an Auto Scaling group, which `kelson create ig` adds",
    ),
    (&["gen-cli-docs"], "`kelson manual` writes the reference"),
];

#[derive(Debug)]
pub(super) struct Lack {
    command: String,
    replacement: &'static str,
}

impl Lack {
    /// What kelson says to `command`, if that is one of kOps' that it lacks.
    pub(super) fn of(command: String) -> Option<Self> {
        let (_, replacement) = ALL.iter().find(|(names, _)| names.contains(&&*command))?;
        Some(Self { command, replacement })
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kelson has no `{}`: {}", self.command, self.replacement)
    }
}
