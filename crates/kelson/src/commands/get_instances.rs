use anyhow::Result;
use kelson_ops::inspect::instances;

use super::Status;
use super::flags::ApiArgs;
use crate::context::Context;
use crate::output::{Format, Table};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    #[command(flatten)]
    api: ApiArgs,
}

pub(crate) async fn run(args: Args, format: Format, context: &Context) -> Result<Status> {
    let cluster = context.stored(args.cluster.as_deref(), args.api.access()).await?;
    let kubernetes = cluster.connect_as_user().await;
    let warn = |_: &_| {
        context.printer.warn(
            "the Nodes are left out, since the kubeconfig has no way to them; \
             `kelson export kubeconfig` adds one",
        );
    };
    let kubernetes = kubernetes.inspect_err(warn).ok();
    let instances = instances(&context.session, &cluster, kubernetes.as_ref()).await?;
    context.printer.data(format, &instances, || {
        let heading = [
            "ID",
            "NODE-NAME",
            "STATUS",
            "ROLES",
            "STATE",
            "INTERNAL-IP",
            "EXTERNAL-IP",
            "INSTANCE-GROUP",
            "MACHINE-TYPE",
        ];
        let rows = instances.iter().cloned().map(|each| {
            let (node, status, roles) =
                (each.node_name.unwrap_or_default(), each.status.to_owned(), each.roles.join(","));
            [
                each.id,
                node,
                status,
                roles,
                each.state,
                each.internal_ip,
                each.external_ip,
                each.instance_group,
                each.machine_type,
            ]
            .map(|cell| if cell.is_empty() { "-".to_owned() } else { cell })
        });
        Table::new(heading, rows)
    })?;
    Ok(Status::Success)
}
