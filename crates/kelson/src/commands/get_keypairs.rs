use anyhow::Result;
use kelson_ops::cluster::ApiAccess;
use kelson_ops::inspect::Keypair;

use super::Status;
use crate::context::Context;
use crate::failure::hinted;
use crate::output::{Format, Table};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only the keys of these names, such as kubernetes-ca or service-account
    #[arg(value_name = "KEYSET")]
    names: Vec<String>,
    /// kelson keeps no key that it has ceased to trust, so there is none to add
    #[arg(long, hide = true)]
    distrusted: bool,
}

pub(crate) async fn run(args: Args, format: Format, context: &Context) -> Result<Status> {
    let (mut pairs, rotation) = context.view(None, ApiAccess::default()).await?.keypairs()?;
    let is_known = |name: &str| name == "all" || pairs.iter().any(|pair| pair.name == name);
    if let Some(name) = args.names.iter().find(|name| !is_known(name)) {
        let mut names: Vec<_> = pairs.iter().map(|pair| pair.name.as_str()).collect();
        names.dedup();
        let hint = format!("the keys are {}; a cluster is named with --name", names.join(", "));
        return Err(hinted(format!("there is no key called {name}"), hint));
    }
    pairs.retain(|pair| {
        args.names.is_empty() || args.names.iter().any(|name| name == "all" || *name == pair.name)
    });

    context.printer.data(format, &pairs, || {
        let rows = pairs.iter().map(|Keypair { name, id, not_after, is_primary }| {
            let expires =
                not_after.map_or_else(|| "-".to_owned(), |at| at.strftime("%F").to_string());
            [name.clone(), id.clone(), expires, if *is_primary { "*" } else { "" }.to_owned()]
        });
        Table::new(["NAME", "ID", "EXPIRES", "PRIMARY"], rows)
    })?;
    if let Some(rotation) = rotation {
        let (of, stage) = (rotation.of, rotation.purpose());
        context.printer.note(format_args!(
            "A rotation is at the stage \"{stage}\"; `kelson rotate {of} --yes` goes on with it."
        ));
    }
    Ok(Status::Success)
}
