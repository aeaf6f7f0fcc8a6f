use anyhow::Result;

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
    let cluster = context.view(args.cluster.as_deref(), args.api.access()).await?;
    let instances = cluster.instances(&context.session).await?;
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
