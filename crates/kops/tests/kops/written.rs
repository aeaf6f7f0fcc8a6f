//! What kOps would write for a small cluster: its store, and its machines' user data.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use kelson_protocol::Sha256;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};
use serde_json::{Value, json};

pub(crate) const NAME: &str = "shop.example.com";
pub(crate) const BUCKET: &str = "kops-state";
pub(crate) const ROOT: &str = "s3://kops-state/shop.example.com";

#[derive(Clone)]
pub(crate) struct Written {
    /// By their paths in the cluster's folder.
    pub(crate) objects: BTreeMap<String, String>,
    /// The CA's certificate, in PEM.
    pub(crate) ca: String,
}

/// A CA's certificate and key.
pub(crate) fn authority(serial: u64, last_year: i32) -> (String, String) {
    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (params.serial_number, params.not_after) =
        (Some(serial.into()), date_time_ymd(last_year, 6, 1));
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

fn document(kind: &str, name: &str, spec: &Value) -> String {
    let metadata = json!({"name": name, "creationTimestamp": "2025-01-01T00:00:00Z"});
    let all = json!({"apiVersion": "kops.k8s.io/v1alpha2", "kind": kind, "metadata": metadata, "spec": spec});
    format!("{all:#}")
}

/// A workload, which assumes `role` if there is one.
pub(crate) fn addon(name: &str, image: &str, role: Option<&str>) -> String {
    let env = Vec::from_iter(role.map(|arn| json!({"name": "AWS_ROLE_ARN", "value": arn})));
    let pod = json!({"serviceAccountName": name, "containers": [{"image": image, "env": env}]});
    let metadata = json!({"name": name, "namespace": "kube-system"});
    let spec = json!({"template": {"spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec})
        .to_string()
}

impl Written {
    /// A control-plane node `cp-ZONE` in each of `zones`, and the workers `nodes` in the first.
    /// `further` is laid over the Cluster's spec.
    pub(crate) fn new(zones: &[&str], further: &Value) -> Self {
        let (ca, key) = authority(7, 2099);
        let subnets = zones.iter().zip(1..).map(|(zone, n)| {
            let (cidr, place) = (format!("10.0.{n}.0/24"), format!("us-east-2{zone}"));
            json!({"name": zone, "zone": place, "type": "Public", "cidr": cidr})
        });
        let members =
            zones.iter().map(|it| json!({"name": it, "instanceGroup": format!("cp-{it}")}));
        let etcd = json!({"name": "main", "version": "3.6.12", "etcdMembers": members.collect::<Vec<_>>()});
        let mut spec = json!({
            "cloudProvider": "aws",
            "kubernetesVersion": "1.34.3",
            "networkCIDR": "10.0.0.0/16",
            "kubernetesApiAccess": ["0.0.0.0/0"],
            "subnets": subnets.collect::<Vec<_>>(),
            "etcdClusters": [etcd],
        });
        spec.as_object_mut().unwrap().extend(further.as_object().cloned().unwrap());

        let base64 = |text: &str| BASE64_STANDARD.encode(text);
        let keypair =
            json!({"id": "7", "publicMaterial": base64(&ca), "privateMaterial": base64(&key)});
        let keyset = json!({"spec": {"primaryId": "7", "keys": [keypair]}});
        let admitted =
            json!({"server": {"provider": {"aws": {"nodesRoles": [format!("nodes.{NAME}")]}}}});
        let admitted = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"config.yaml": admitted.to_string()}});
        let controller = addon("kops-controller", "registry.k8s.io/kops/kops-controller:1", None);
        let addons = [
            ("kops-controller.addons.k8s.io", format!("{admitted}\n---\n{controller}")),
            ("aws-cloud-controller.addons.k8s.io", addon("cloud", "registry.k8s.io/cloud:1", None)),
            ("dns-controller.addons.k8s.io", addon("dns", "registry.k8s.io/dns:1", None)),
            ("networking.example.org", addon("cni", "quay.io/cni:1", None)),
        ];
        let listed = addons
            .iter()
            .map(|(name, _)| json!({"name": name, "manifest": format!("{name}/1.yaml")}));
        let objects = [
            ("config", document("Cluster", NAME, &spec)),
            ("cluster-completed.spec", document("Cluster", NAME, &spec)),
            ("kops-version.txt", "1.36.2\n".to_owned()),
            ("pki/private/kubernetes-ca/keyset.yaml", keyset.to_string()),
            ("secrets/encryptionconfig", "{}".to_owned()),
            ("manifests/etcd/main.yaml", "{}".to_owned()),
            ("manifests/static/healthcheck.yaml", "{}".to_owned()),
            (
                "addons/bootstrap-channel.yaml",
                json!({"spec": {"addons": listed.collect::<Vec<_>>()}}).to_string(),
            ),
            (
                "backups/etcd/main/control/etcd-cluster-spec",
                json!({"memberCount": zones.len()}).to_string(),
            ),
            ("backups/etcd/main/control/etcd-cluster-created", "{}".to_owned()),
            ("backups/etcd/main/2098-01-01T00:00:00Z-000001/etcd.backup.gz", "data".to_owned()),
        ];
        let objects = objects.into_iter().map(|(path, text)| (path.to_owned(), text));
        let addons = addons.into_iter().map(|(name, text)| (format!("addons/{name}/1.yaml"), text));
        let mut written = Self { objects: objects.chain(addons).collect(), ca };
        for zone in zones {
            written.add_group(&format!("cp-{zone}"), "control-plane", zone);
        }
        written.add_group("nodes", "node", zones[0]);
        written
    }

    pub(crate) fn add_group(&mut self, name: &str, role: &str, subnet: &str) {
        let spelt = match role {
            "control-plane" => "Master",
            "apiserver" => "APIServer",
            _ => "Node",
        };
        let spec = json!({"role": spelt, "machineType": "t3.medium", "minSize": 1, "maxSize": 1, "subnets": [subnet]});
        let mut config = json!({
            "Assets": {"amd64": ["0a@https://dl.k8s.io/kubelet", "0b@https://github.com/runc"]},
            "KeypairIDs": {"kubernetes-ca": "7"},
            "KubeletConfig": {"nodeLabels": {"team": "shop"}},
            "containerdConfig": {"sandboxImage": "registry.k8s.io/pause:3.10"},
        });
        if role != "node" {
            config["CAs"] = json!({"kubernetes-ca": self.ca});
            config["etcdManifests"] = json!([format!("{ROOT}/manifests/etcd/main.yaml")]);
            config["staticManifests"] = json!([{"path": "manifests/static/healthcheck.yaml"}]);
        }
        self.objects
            .insert(format!("instancegroup/{name}"), document("InstanceGroup", name, &spec));
        self.objects
            .insert(format!("igconfig/{role}/{name}/nodeupconfig.yaml"), format!("{config:#}"));
    }

    /// `address` is that of the load balancer, in a cluster without DNS.
    pub(crate) fn user_data(&self, group: &str, address: Option<&str>) -> String {
        let ending = format!("/{group}/nodeupconfig.yaml");
        let (path, text) = self.objects.iter().find(|(path, _)| path.ends_with(&ending)).unwrap();
        let mut config =
            json!({"NodeupConfigHash": BASE64_STANDARD.encode(Sha256::of(text).as_bytes())});
        if path.starts_with("igconfig/node/") {
            let host =
                address.map_or_else(|| format!("kops-controller.internal.{NAME}"), str::to_owned);
            config["APIServerIPs"] = json!(Vec::from_iter(address));
            config["ConfigServer"] =
                json!({"servers": [format!("https://{host}:3988/")], "CACertificates": self.ca});
        } else {
            config["ConfigBase"] = json!(ROOT);
        }
        format!(
            "#!/bin/bash\nNODEUP_URL_AMD64=https://artifacts.k8s.io/nodeup,https://github.com/nodeup\n\
             cat > conf/kube_env.yaml << '__EOF_KUBE_ENV'\n{config:#}\n__EOF_KUBE_ENV\n"
        )
    }
}
