mod fields;
mod flags;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use kelson_manifest::{Blueprint, Documents, Sources, complete_group, region_of};
use kelson_ops::change::{DrainOptions, Edit};
use kelson_ops::cluster::{ApiAccess, KubeconfigOptions, ManifestSource, verify};
use kelson_ops::review::ReviewOptions;
use kelson_text::json::merge;
use serde_json::{Map, json};

pub(crate) use self::flags::Args;
use self::flags::{InstanceManager, Topology};

use super::apply_flags::{ApplyArgs, TargetFlag};
use super::applying::ApplyRequest;
use super::flags::{ADMIN_LIFETIME, AgentArgs, InstallConfigArgs};
use super::{Status, ssh_key};
use crate::context::{Context, Resumption};
use crate::failure::hinted;
use crate::output::Format;
use crate::output::documents::print_documents;

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    if let Some(dir) = &args.dir {
        return args.install(dir, context).await;
    }
    let name = context.named(args.cluster.as_deref())?;
    let name = name.ok_or_else(|| {
        hinted("no cluster is named", "give a name such as prod.example.com, or --name")
    })?;
    let key = args.ssh_key(context);
    let documents = args.documents(&name, key.as_deref(), context).await?;
    let written = Sources::single("the new manifest", documents.to_string());
    if args.dry_run {
        verify(&context.session, &written)?;
        return args.print(&documents, context);
    }
    context.run(Edit::new_cluster(&context.opener, &name, written).await?).await?;
    context.printer.note("Cluster configuration has been created.");
    if args.target == TargetFlag::Direct {
        let yes = if args.yes { " --yes --admin" } else { "" };
        let suffix = context.conditions().command_suffix;
        context
            .resume_with(Resumption::Other(format!("kelson update cluster {name}{yes}{suffix}")));
    }
    // As in kOps, the command goes on as `update cluster --admin` would.
    let kubeconfig = KubeconfigOptions { admin: Some(ADMIN_LIFETIME), ..<_>::default() };
    args.request(ManifestSource::Stored(name), kubeconfig, None, context).run(context).await
}

impl Args {
    /// The key that is named, or else the user's own. A manifest that is only printed may be for
    /// anyone, and `--cloud aws` is how kOps is told to look for none.
    fn ssh_key(&self, context: &Context) -> Option<PathBuf> {
        if self.ssh_public_key.is_some() || self.dry_run {
            return self.ssh_public_key.clone();
        }
        let found = ssh_key::of_user().filter(|_| self.fixed.cloud.is_none());
        match &found {
            Some(file) => {
                context.printer.note(format_args!("Using SSH public key: {}", file.display()));
            }
            None if self.network.bastion => context.printer.warn(
                "the bastion gets no SSH key; pass --ssh-public-key, or add one and `sshAccess` \
                 later",
            ),
            None => {}
        }
        found
    }

    async fn documents(
        &self,
        name: &str,
        ssh_key: Option<&Path>,
        context: &Context,
    ) -> Result<Documents> {
        let Self { kubernetes, network, access, machines, .. } = self;
        ensure!(!self.fixed.ipv6, "--ipv6 is not supported: kelson builds no IPv6 clusters");
        let is_private = network.topology == Topology::Private;
        ensure!(is_private || !network.bastion, "--bastion needs --topology private");
        let has_karpenter = machines.instance_manager == InstanceManager::Karpenter;
        ensure!(
            !has_karpenter || kubernetes.discovery_store.is_some(),
            "--instance-manager karpenter needs --discovery-store, for Karpenter's own role"
        );
        let vpc = context.opener.vpc(network.request()).await?;
        let mut zones = network.zones.clone();
        if zones.is_empty() {
            zones.extend(vpc.subnets.iter().filter(|it| !it.is_utility).map(|it| it.zone.clone()));
            zones.sort();
        }
        ensure!(!zones.is_empty(), "--zones is needed, such as --zones us-east-1a");

        let region = zones.iter().find_map(|zone| region_of(zone)).unwrap_or_default().to_owned();
        let mut cluster = Map::new();
        for part in [
            json!({"networkID": vpc.id, "configBase": context.opener.config_base(name)}),
            network.fields(),
            access.fields(name, network),
            kubernetes.fields(name)?,
        ] {
            merge(&mut cluster, part.as_object().cloned().unwrap_or_default());
        }
        if has_karpenter {
            cluster.insert("karpenter".into(), json!({"enabled": true}));
        }
        if ssh_key.is_some() && access.ssh_access.is_empty() {
            cluster.insert("sshAccess".into(), json!(access.admin_access));
        }
        let [control_plane, api_servers, nodes, bastion] =
            machines.fields(network.associate_public_ip);
        // As in Go, a zero is not set.
        let count = |count: Option<usize>| count.filter(|count| *count != 0);
        let blueprint = Blueprint {
            name: name.to_owned(),
            zones,
            control_plane_zones: network.control_plane_zones.clone(),
            control_plane_count: count(machines.control_plane_count),
            node_count: count(machines.node_count),
            has_karpenter,
            api_server_count: machines.api_server_count,
            is_private,
            range: vpc.range,
            further_ranges: network.network_cidr.iter().skip(1).copied().collect(),
            existing_subnets: vpc.subnets,
            etcd_clusters: kubernetes.etcd_clusters(),
            numbers_members: true,
            etcd_member: json!({
                "encryptedVolume": kubernetes.encrypt_etcd_storage,
                "volumeType": kubernetes.etcd_storage_type,
            }),
            cluster: cluster.into(),
            control_plane,
            api_servers,
            nodes,
            bastion: network.bastion.then_some(bastion),
        };
        let mut documents = blueprint.documents()?;
        self.changes.apply(&mut documents.0[0])?;
        documents.0[1..].iter_mut().try_for_each(|group| complete_group(group, &region))?;
        if let Some(file) = ssh_key {
            documents.put(ssh_key::credential(name, file)?);
        }
        Ok(documents)
    }

    /// As OpenShift's installer does, this waits for the cluster and can be run again.
    async fn install(&self, dir: &Path, context: &Context) -> Result<Status> {
        let flags = InstallConfigArgs {
            kubernetes_version: self.kubernetes.kubernetes_version.clone(),
            discovery_store: self.kubernetes.discovery_store.clone(),
        };
        let files = flags.read(&[dir.join("install-config.yaml")], context).await?;
        if self.dry_run {
            return self.print(&context.opener.convert(&context.session, files).await?, context);
        }
        let source = ManifestSource::Files(files.into(), context.name.clone());
        let kubeconfig =
            KubeconfigOptions { default_admin: Some(ADMIN_LIFETIME), ..<_>::default() };
        self.request(source, kubeconfig, Some(Duration::from_mins(15)), context).run(context).await
    }

    fn request(
        &self,
        source: ManifestSource,
        kubeconfig: KubeconfigOptions,
        wait: Option<Duration>,
        context: &Context,
    ) -> ApplyRequest {
        let flags = ApplyArgs {
            yes: self.yes,
            allow_data_loss: false,
            target: self.target,
            out: self.out.clone(),
        };
        let review = ReviewOptions { agents: AgentArgs::default().sources(), ..<_>::default() };
        ApplyRequest {
            source,
            access: ApiAccess::default(),
            options: flags.options(review, DrainOptions::default()),
            kubeconfig: Some(kubeconfig),
            roll: false,
            wait,
            writes: flags.writes(),
            view: self.detail.view(context),
        }
    }

    fn print(&self, documents: &Documents, context: &Context) -> Result<Status> {
        let format = self.output.unwrap_or(Format::Yaml);
        print_documents(&context.printer, &Vec::from_iter(&documents.0), format, false)?;
        Ok(Status::Success)
    }
}
