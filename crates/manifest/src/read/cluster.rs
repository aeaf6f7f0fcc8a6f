//! Puts the parts of a cluster together, and reads the fields that belong to none of them.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use kelson_iam::Partition;
use kelson_protocol::Role;

use super::annotations::Annotations;
use super::cursor::Cursor;
use super::forms::{is_dns_name, is_name};
use super::inherited::Inherited;
use super::trees::Trees;
use super::{addons, api, components, etcd, group, host, iam, network, versions};
use crate::{
    Assets, Cluster, Finding, Group, ImageMirror, Spanned, SshKey, Supplement, Terraform, codes,
};

pub(super) fn read(trees: &Trees<'_>, supplement: &Supplement) -> Cluster {
    let root = trees.cluster.at("");
    let name = root
        .require("metadata.name", "name the cluster, such as `prod.example.com`")
        .checked("a DNS name in lower case, such as prod.example.com", is_dns_name)
        .unwrap_or_default();
    let spec = root.require("spec", "describe the cluster under `spec`");
    let annotations = Annotations::read(root.at("metadata.annotations"));
    let group_specs = trees.groups.iter().map(|tree| tree.at("spec")).collect_vec();

    // RBAC is always on.
    spec.at("authorization.rbac");
    let network = network::read(spec);
    let region = network::region(&network.subnets, spec.report());
    let assets = assets(spec.at("assets"), annotations.mirror.as_ref());
    let version = versions::kubernetes(spec, &supplement.kubernetes_release());
    let addons = addons::read(spec, &group_specs, &annotations, trees.documents);
    let mut dns = api::dns(spec, &name);
    let private_zone = api::private_zone(spec, &mut dns.value, annotations.private_zone.clone());
    let public_name = api::public_name(spec, &name);

    let inherited = Inherited {
        spec,
        subnets: &network.subnets,
        partition: Partition::of(&region),
        tags: group::tags(spec),
        proxy: host::proxy(spec, &network, &[&name, &public_name]),
        images: assets.images.as_deref(),
        ignition_images: &annotations.ignition_images,
        components: components::of_cluster(spec, trees.documents, &addons),
    };
    let groups = trees.groups.iter().filter_map(|tree| group::read(tree.at(""), &inherited));
    let groups = groups.sorted_by(|a, b| a.name.cmp(&b.name)).collect_vec();
    if groups.len() == trees.groups.len() && !groups.iter().any(|it| it.role == Role::ControlPlane)
    {
        let finding = Finding::error(codes::INCOMPLETE, "the cluster has no control-plane group");
        root.report().add(finding.at(name.span).hint("add an InstanceGroup with `role: Master`"));
    }
    if *annotations.temporary_bootstrap {
        refuse_beside_bootstrap(root, &groups);
    }

    let kube_proxy = spec.at("kubeProxy.enabled");
    let encryption = spec.at("encryptionConfig");
    Cluster {
        versions: versions::all(spec, &group_specs, *version),
        has_default_version: spec.at("kubernetesVersion").str().is_none(),
        config_base: spec.at("configBase").word(),
        protected: annotations.protected,
        temporary_bootstrap: annotations.temporary_bootstrap,
        certificate_lifetime: annotations.certificate_lifetime,
        cni: addons::cni(spec),
        kube_proxy: kube_proxy.place(!kube_proxy.is_off()),
        api: api::read(spec, public_name, &network.subnets, &groups),
        access: api::access(spec),
        bastion: api::bastion(spec, &dns, &network.subnets, &groups),
        etcd: etcd::read(spec, &groups, trees.documents),
        iam: iam::read(spec, &annotations, &trees.requests),
        ssh_key: ssh_key(spec, trees),
        own_encryption_config: encryption.place(encryption.is_on()),
        settings: components::written(spec, &group_specs),
        terraform: terraform(spec.at("target.terraform")),
        trust_bundle: annotations.trust_bundle.clone(),
        tags: inherited.tags,
        name,
        region,
        version,
        network,
        dns,
        private_zone,
        groups,
        addons,
        assets,
    }
}

fn refuse_beside_bootstrap(root: Cursor<'_>, groups: &[Group]) {
    for Group { name, role, .. } in groups {
        let (why, hint) = if *role == Role::ApiServer {
            ("has no volume to keep the keys on", "remove the group, or `kelson/bootstrap`")
        } else if **name == Cluster::BOOTSTRAP_GROUP {
            ("has the name of the bootstrap machine's group", "rename it")
        } else {
            continue;
        };
        let message = format!("with a temporary bootstrap machine, the {role} group {name} {why}");
        root.report().add(Finding::error(codes::REFUSED, message).at(name.span).hint(hint));
    }
}

fn assets(assets: Cursor<'_>, mirror: Option<&Spanned<String>>) -> Assets {
    let registry = |field| super::annotations::registry(assets.at(field));
    let proxy = registry("containerProxy").map(|base| base.map(ImageMirror::Proxy));
    let copies = registry("containerRegistry").map(|base| base.map(ImageMirror::Registry));
    if proxy.is_some() && copies.is_some() {
        assets.error(
            codes::INVALID,
            "has both `containerProxy` and `containerRegistry`",
            "keep one",
        );
    }
    let files = assets.at("fileRepository");
    let bucket = files.str().and_then(|url| url.strip_prefix("s3://")?.split('/').next());
    Assets {
        images: proxy.or(copies).or(mirror.map(|base| base.clone().map(ImageMirror::Proxy))),
        charts: mirror.map(|base| base.clone().map(|base| format!("oci://{base}/charts"))),
        file_bucket: bucket.map(|it| files.place(it.to_owned())),
    }
}

fn ssh_key(spec: Cursor<'_>, trees: &Trees<'_>) -> Option<Spanned<SshKey>> {
    let named = spec.at("sshKeyName");
    let credential = trees.ssh_credential.as_ref().map(|tree| {
        tree.at("metadata.name");
        tree.at("").require("spec.publicKey", "give the line of an OpenSSH `.pub` file")
    });
    if named.exists() {
        credential.inspect(|key| key.ignore("`sshKeyName` decides the machines' key pair"));
        let is_valid =
            |text: &str| text.len() <= 255 && text.chars().all(|c| matches!(c, ' '..='~'));
        return Some(named.checked("the name of an EC2 key pair", is_valid)?.map(SshKey::Existing));
    }
    let key = credential?;
    let line = key.str()?.trim();
    if !is_public_key(line) {
        // The text is not repeated, because it may be the private half.
        let hint = "give the one line of a `.pub` file, such as `ssh-ed25519 AAAA…`";
        key.error(codes::INVALID, "is not an OpenSSH public key", hint);
    }
    Some(key.place(SshKey::Public(line.to_owned())))
}

/// The blob of a public key starts with the length and the name of its type.
pub(super) fn is_public_key(line: &str) -> bool {
    let Some((kind, blob)) = line.split_ascii_whitespace().next_tuple() else { return false };
    let names_kind =
        |blob: Vec<u8>| blob.get(4..).is_some_and(|it| it.starts_with(kind.as_bytes()));
    !line.contains('\n') && BASE64_STANDARD.decode(blob).is_ok_and(names_kind)
}

fn terraform(terraform: Cursor<'_>) -> Terraform {
    let arguments = |field| {
        let arguments = terraform.at(field);
        for argument in arguments.items() {
            let key = argument.key();
            if !is_name(key, "_-") || key.starts_with(|c: char| c.is_ascii_digit()) {
                let hint = "use a name of letters, digits and `_`, such as max_retries";
                argument.error(codes::INVALID, "is not an argument's name", hint);
            }
        }
        arguments.string_map()
    };
    Terraform {
        provider: arguments("providerExtraConfig"),
        files_provider: arguments("filesProviderExtraConfig"),
    }
}
