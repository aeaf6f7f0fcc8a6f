//! Turns OpenShift's install-config.yaml into the kOps documents of a cluster of the same shape.
//!
//! Each value in those documents keeps the span of the line that asked for it, so that the reader
//! and the check point into the file that the user wrote. What the file cannot say comes in a
//! [`Supplement`].

mod config;
mod machines;
mod network;
mod overlay;
mod pools;
mod subnets;

use serde_json::json;

use self::config::InstallConfig;
use self::overlay::Overlay;
use self::pools::Pools;
use super::cluster::is_public_key;
use super::cursor::Tree;
use super::forms::is_name;
use super::log::FindingLog;
use super::split;
use crate::{
    AccountQuery, Blueprint, Document, Documents, Finding, Kind, Sources, Spanned, Supplement,
    codes, new_ssh_credential,
};

const HEADING: &str = "From an install-config.yaml. This is upstream Kubernetes, not OpenShift.";

/// Puts kOps' documents in the place of the install-config, unless that has an error.
pub(super) fn translate(documents: &mut Documents, supplement: &Supplement) -> Vec<Finding> {
    let report = &FindingLog::default();
    let is_config = |document: &Document| document.kind() == Kind::InstallConfig;
    let Some(index) = documents.0.iter().position(is_config) else { return Vec::new() };
    let mut describing =
        documents.0.iter().filter(|it| is_config(it) || it.kind() == Kind::Cluster);
    if let Some(second) = describing.nth(1) {
        let message = "an install-config describes a whole cluster, and this is a second one";
        let finding = Finding::error(codes::DUPLICATE, message).at(second.span());
        return vec![finding.hint("give one cluster at a time, and each file once")];
    }
    let tree = tree(&documents.0[index], report);
    let config = InstallConfig::new(tree.at(""), supplement);
    let request = documents.of(Kind::CredentialsRequest).next();
    let translated = config.documents(request).filter(|_| !report.has_error());
    if let Some(translated) = translated {
        tree.report_unvisited();
        documents.0.splice(index..=index, translated);
    }
    report.take()
}

/// What the install-config among `sources` leaves to the state and the account, if there is one.
pub fn account_query(sources: &Sources) -> Option<AccountQuery> {
    let (documents, _) = split::documents(sources);
    let (report, nothing) = (FindingLog::default(), Supplement::default());
    let tree = tree(documents.of(Kind::InstallConfig).next()?, &report);
    let config = InstallConfig::new(tree.at(""), &nothing);
    let (pools, subnets) = (Pools::read(&config), subnets::named(config.aws));
    let query = AccountQuery {
        lacks_zones: subnets.is_empty() && pools.written_zones().next().is_none(),
        subnets: subnets.into_iter().map(|subnet| subnet.id.value).collect(),
        identities: pools.identities(),
        cluster: config.name.value,
        region: config.region.value,
    };
    // The reader will have errors to show, whatever the answers.
    Some(if report.has_error() { AccountQuery::default() } else { query })
}

fn tree<'a>(document: &Document, report: &'a FindingLog) -> Tree<'a> {
    Tree::new(&document.root, document.span(), document.kind().shape(), String::new(), report)
}

impl InstallConfig<'_> {
    fn documents(&self, request: Option<&Document>) -> Option<Vec<Document>> {
        let mut pools = Pools::read(self);
        let mut cluster = Overlay::default();
        self.annotations(&mut cluster);
        self.versions(&mut cluster);
        self.credentials(&mut cluster, request);
        self.dns(&mut cluster);
        network::describe(self, &mut pools, &mut cluster);
        machines::describe(self, &mut cluster);
        pools.declare_images(self, &mut cluster);
        let key = self.ssh_key();

        let blueprint = Blueprint {
            name: self.name.value.clone(),
            is_private: true,
            // `upgrade cluster` moves etcd's release, and the file must not move it back.
            etcd_clusters: vec![
                json!({"name": "main", "version": self.stored["etcdClusters"][0]["version"]}),
            ],
            ..Blueprint::default()
        };
        let (mut skeleton, groups) = pools.documents(self, blueprint)?;
        // The overlay has it, unless the VPC exists.
        skeleton.unset("spec.networkCIDR").ok()?;
        let cluster = cluster.over(&skeleton, self.name.span).headed(HEADING);
        Some(itertools::chain!([cluster], groups, key).collect())
    }

    fn annotations(&self, cluster: &mut Overlay) {
        cluster.annotate("kelson/bootstrap", self.root.place("temporary"));
        for item in self.root.at("metadata.annotations").items() {
            cluster.annotate(item.key(), item.place(item.str().unwrap_or_default()));
        }
        for tag in self.aws.at("userTags").items() {
            cluster.insert("spec.cloudLabels", tag.key(), tag.place(tag.str().unwrap_or_default()));
        }
    }

    fn versions(&self, cluster: &mut Overlay) {
        let version = self.supplement.kubernetes_release();
        cluster.set("spec.kubernetesVersion", Spanned::from(version.as_str()));
        let message = format!(
            "this gives upstream Kubernetes {version} in the file's shape, and is not OpenShift: \
             it has no operators, console, router or registry"
        );
        let hint = match self.supplement.chosen_release() {
            Some(_) => "`kelson convert` prints the kOps manifest that the file stands for",
            None => "--kubernetes-version chooses another release",
        };
        let note = Finding::note(codes::NOT_OPENSHIFT, message).at(self.name.span).hint(hint);
        self.root.report().add(note);
    }

    /// With an issuer, each add-on and each CredentialsRequest has a role of its own.
    fn credentials(&self, cluster: &mut Overlay, request: Option<&Document>) {
        const FLAG: &str = "--discovery-store s3://BUCKET";
        let given = self.supplement.discovery_store.as_deref();
        let given = given.map(|store| format!("{}/{}", store.trim_end_matches('/'), self.name));
        let stored = self.stored["serviceAccountIssuerDiscovery"]["discoveryStore"].as_str();
        let mode = self.root.at("credentialsMode");
        if matches!(mode.str(), Some("Mint" | "Passthrough")) {
            mode.ignore(&format!("kelson hands out no keys; {FLAG} gives each component a role"));
        }
        if let Some(store) = given.as_deref().or(stored) {
            let discovery = json!({"discoveryStore": store, "enableAWSOIDCProvider": true});
            cluster.set("spec.serviceAccountIssuerDiscovery", Spanned::from(discovery));
            cluster.set("spec.iam.useServiceAccountExternalPermissions", Spanned::from(true));
        } else if let Some(request) = request {
            let message = "a CredentialsRequest needs an OIDC issuer, and none is named";
            let finding = Finding::error(codes::DANGLING, message).at(request.span());
            mode.report().add(finding.hint(format!("pass {FLAG}, a public place for the issuer")));
        } else if mode.str() == Some("Manual") {
            mode.ignore(&format!("without {FLAG}, the add-ons share the control plane's role"));
        }
    }

    /// The API's name is in a private zone, and for an external cluster in the base domain's too.
    fn dns(&self, cluster: &mut Overlay) {
        let (own, zone) = (self.aws.at("userProvisionedDNS"), self.aws.at("hostedZone"));
        if own.str() == Some("Enabled") {
            zone.ignore("with `userProvisionedDNS`, kelson writes no records");
            return cluster.set("spec.topology.dns.type", own.place("None"));
        }
        let id = zone.parse("a hosted zone's ID, such as Z0123456789ABCDEFGHIJ", |text| {
            Some(text.trim_start_matches("/hostedzone/")).filter(|id| is_name(id, ""))
        });
        let is_external = self.is_external();
        cluster.set(
            "spec.topology.dns.type",
            is_external.map(|it| if it { "Public" } else { "Private" }),
        );
        if *is_external {
            cluster.set("spec.dnsZone", self.base_domain.clone());
        }
        match id {
            Some(id) if !*is_external => cluster.set("spec.dnsZone", id),
            id => {
                let create = Spanned::new("create", self.base_domain.span);
                cluster.annotate("kelson/private-zone", id.unwrap_or(create));
            }
        }
    }

    fn ssh_key(&self) -> Option<Document> {
        let field = self.root.at("sshKey");
        let lines = field.str()?.lines().map(str::trim);
        let mut keys = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        let first = keys.next()?;
        if !is_public_key(first) {
            let hint = "give the one line of a `.pub` file, such as `ssh-ed25519 AAAA…`";
            field.error(codes::INVALID, "is not an OpenSSH public key", hint);
        } else if keys.next().is_some() {
            let message = "only the first key of `sshKey` is used: a machine has one key pair";
            let finding = Finding::warning(codes::IGNORED, message).at(field.span());
            field.report().add(finding.hint("you can remove the others"));
        }
        Some(Overlay::default().over(&new_ssh_credential(&self.name, first), field.span()))
    }
}
