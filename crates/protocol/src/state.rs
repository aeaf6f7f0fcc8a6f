//! The layout of a cluster's state in S3. Every key is spelt here and nowhere else.

use std::fmt;

use kelson_iam::Partition;
use serde::{Deserialize, Serialize};

use crate::Sha256;
use crate::pki::Secret;

/// The secret that holds the kubelets' registry credentials.
pub const DOCKER_CONFIG: &str = "dockerconfig";
pub const ENCRYPTION_CONFIG: &str = "encryptionconfig";

/// Where one cluster's state lives: `s3://<bucket>/<prefix>/<cluster>/kelson/`.
///
/// Methods give whole object keys. Those of folders end in `/`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("s3://{bucket}/{}", self.root())]
pub struct Location {
    pub bucket: String,
    /// The bucket's region, which may not be the cluster's.
    pub region: String,
    /// The store's path in the bucket, with no `/` at either end. It may be empty.
    pub prefix: String,
    pub cluster: String,
}

impl Location {
    pub fn root(&self) -> String {
        let Self { prefix, cluster, .. } = self;
        let slash = if prefix.is_empty() { "" } else { "/" };
        format!("{prefix}{slash}{cluster}/kelson/")
    }

    fn key(&self, path: impl fmt::Display) -> String {
        format!("{}{path}", self.root())
    }

    pub fn bucket_arn(&self) -> String {
        Partition::of(&self.region).arn("s3", "", "", &self.bucket)
    }

    pub fn arn(&self, key: &str) -> String {
        format!("{}/{key}", self.bucket_arn())
    }

    pub(crate) fn s3_host(&self, fips: bool) -> String {
        Partition::of(&self.region).host(if fips { "s3-fips" } else { "s3" }, &self.region)
    }

    /// Patterns of the keys that hold no private key, no secret and no backup.
    pub fn without_secrets(&self) -> Vec<String> {
        let folders = [
            self.addons(),
            self.agents(),
            self.key("bootstrap/"),
            self.node_configs(),
            self.etcd_records(),
            self.reports(),
        ];
        let others = [
            self.format(),
            self.key("manifest*"),
            self.roster(),
            self.upgrade(),
            self.etcd_generation(),
            self.etcd_orders(),
            self.asset_pin("*"),
        ];
        folders.map(|folder| folder + "*").into_iter().chain(others).collect()
    }

    /// The format version, the cluster's identity, its public keys and what it is pinned to.
    pub fn format(&self) -> String {
        self.key("format.json")
    }

    pub fn lease(&self) -> String {
        self.key("lease.json")
    }

    pub fn manifest(&self) -> String {
        self.key("manifest.yaml")
    }

    /// The manifest as it was before the edits that no file has.
    pub fn unedited_manifest(&self) -> String {
        self.key("manifest.unedited.yaml")
    }

    /// The manifest that was last applied, which a plan compares with.
    pub fn applied_manifest(&self) -> String {
        self.key("manifest.applied.yaml")
    }

    /// Holds each manifest that has been stored.
    pub fn history(&self) -> String {
        self.key("manifests/")
    }

    /// The name has the manifest's digest, so that a listing shows whether one has been kept.
    pub fn revision(&self, number: u32, manifest: Sha256) -> String {
        format!("{}{number:08}-{manifest}.json", self.history())
    }

    pub fn keys(&self) -> String {
        self.key("keys.json")
    }

    /// The release that an unfinished upgrade heads for.
    pub fn upgrade(&self) -> String {
        self.key("upgrade.json")
    }

    /// What an adoption has to put back if it is reverted.
    pub fn originals(&self) -> String {
        self.key("originals.json")
    }

    pub fn hand_overs(&self) -> String {
        self.key("handover/")
    }

    /// The keys of one revision, until the control-plane node of `group` has taken them. It stays,
    /// blank, to show that they were offered.
    pub fn hand_over(&self, group: &str, revision: u32) -> String {
        format!("{}{group}/{revision}.json", self.hand_overs())
    }

    pub fn bootstrap_authorisation(&self) -> String {
        self.key("bootstrap/authorisation.json")
    }

    pub(crate) fn bootstrap_deliveries(&self) -> String {
        self.key("bootstrap/deliveries/")
    }

    /// The [`crate::bootstrap::Delivery`] to one control-plane node in one round.
    pub fn bootstrap_delivery(&self, round: u32, group: &str) -> String {
        format!("{}{round}/{group}.json", self.bootstrap_deliveries())
    }

    pub fn bootstrap_holdings(&self) -> String {
        self.key("bootstrap/holdings/")
    }

    pub fn bootstrap_holding(&self, group: &str) -> String {
        format!("{}{group}.json", self.bootstrap_holdings())
    }

    pub fn secrets(&self) -> String {
        self.key("secrets/")
    }

    /// A secret, such as [`DOCKER_CONFIG`], byte for byte.
    pub fn secret(&self, name: &str) -> String {
        self.secrets() + name
    }

    pub fn roster(&self) -> String {
        self.key("roster.json")
    }

    pub fn node_configs(&self) -> String {
        self.key("configs/")
    }

    pub fn node_config(&self, group: &str, hash: Sha256) -> String {
        format!("{}{group}/{hash}.json", self.node_configs())
    }

    pub fn agents(&self) -> String {
        self.key("agents/")
    }

    pub fn agent(&self, hash: Sha256) -> String {
        format!("{}{hash}", self.agents())
    }

    pub fn assets(&self) -> String {
        self.key("assets/")
    }

    /// The digest that an asset was first seen with, in hexadecimal. It is written once.
    pub fn asset_pin(&self, path: &str) -> String {
        format!("{}{path}.sha256", self.assets())
    }

    pub fn asset(&self, path: &str) -> String {
        self.assets() + path
    }

    /// The CLI's seal on a pin, which is where no machine may write.
    pub fn operator_seal(&self, path: &str, hash: Sha256) -> String {
        self.key(format_args!("seals/{path}/{hash}"))
    }

    /// A control-plane node's seal on a pin, whose name only a holder of `key` can give.
    pub fn node_seal(&self, path: &str, hash: Sha256, key: &Secret) -> String {
        format!("{}seals/{}", self.assets(), key.seal(&format!("asset {path} {hash}")))
    }

    pub fn addons(&self) -> String {
        self.key("addons/")
    }

    pub fn addon(&self, name: &str) -> String {
        format!("{}{name}.json", self.addons())
    }

    pub fn reports(&self) -> String {
        self.key("reports/")
    }

    pub fn report(&self, instance: &str) -> String {
        format!("{}{instance}.json", self.reports())
    }

    /// The folder through which the CLI and the control plane run etcd.
    pub fn etcd(&self) -> String {
        self.key("etcd/")
    }

    pub fn etcd_generation(&self) -> String {
        self.etcd() + "generation.json"
    }

    pub fn etcd_orders(&self) -> String {
        self.etcd() + "orders.json"
    }

    pub fn etcd_restores(&self) -> String {
        self.etcd() + "restores/"
    }

    /// The copy of a backup that a generation of one etcd cluster begins with.
    pub fn etcd_restore(&self, generation: u32, etcd: &str) -> String {
        format!("{}{generation}/{etcd}.backup", self.etcd_restores())
    }

    pub fn etcd_records(&self) -> String {
        self.etcd() + "records/"
    }

    pub fn etcd_founders(&self, generation: u32, etcd: &str) -> String {
        format!("{}{generation}/{etcd}/founders.json", self.etcd_records())
    }

    pub fn etcd_first_starts(&self, generation: u32, etcd: &str) -> String {
        format!("{}{generation}/{etcd}/started/", self.etcd_records())
    }

    pub fn etcd_first_start(&self, generation: u32, etcd: &str, member: &str) -> String {
        format!("{}{member}.json", self.etcd_first_starts(generation, etcd))
    }

    /// The [`crate::etcd::Status`] of the control-plane node in the instance group `group`.
    pub fn etcd_status(&self, group: &str) -> String {
        format!("{}status/{group}.json", self.etcd_records())
    }

    /// The folder that outlives the cluster.
    pub fn backups(&self) -> String {
        self.key("backups/")
    }

    /// The keys for the Secrets in the backups, one to a line, once the cluster is deleted.
    pub fn kept_key(&self) -> String {
        self.backups() + "secrets.key"
    }

    pub fn etcd_backups(&self) -> String {
        self.backups() + "etcd/"
    }

    /// Holds a folder like [`Self::etcd_backups`] for each deleted cluster of this name. No machine
    /// may read or write there.
    pub fn former_backups(&self) -> String {
        self.backups() + "former/"
    }

    /// An archive of a data folder that the member on `volume` had set aside as `name`.
    pub fn replaced_data(&self, etcd: &str, volume: &str, name: &str) -> String {
        format!("{}replaced/{volume}-{name}.tar.gz", self.backups_of(etcd))
    }

    /// The folder of one etcd cluster's backups. Each is named by its [`crate::etcd::Slot`].
    pub fn backups_of(&self, etcd: &str) -> String {
        format!("{}{etcd}/", self.etcd_backups())
    }
}
