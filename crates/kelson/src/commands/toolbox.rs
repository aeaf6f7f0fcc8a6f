use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow};
use kelson_manifest::template::{Templates, Values};
use kelson_manifest::{Document, Documents, Sources};
use kelson_ops::cluster::parse_documents;

use super::Status;
use super::flags::switch;
use crate::context::Context;
use crate::input;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Toolbox {
    /// Render a manifest from Go templates
    Template(Args),
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("fail_on_missing", switch))]
pub(crate) struct Args {
    /// The value of .clusterName, unless the values have one
    cluster: Option<String>,
    /// A template, or a folder of them
    #[arg(
        long,
        value_name = "PATH",
        value_delimiter = ',',
        required_unless_present = "config_value"
    )]
    template: Vec<PathBuf>,
    /// A snippet, or a folder of them, to `include` by file name
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    snippets: Vec<PathBuf>,
    /// A YAML file of values, or a folder of them; later ones win
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    values: Vec<PathBuf>,
    /// Values, as in a.b=1,list={x,y}
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Values that are text whatever they look like
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// Print this value, and render nothing
    #[arg(long, value_name = "KEY")]
    config_value: Option<String>,
    /// Whether a key that the values lack is an error
    #[arg(long, default_value_t = true)]
    fail_on_missing: bool,
    /// Sort the keys and drop the comments
    #[arg(long)]
    format_yaml: bool,
    /// kOps' source of releases and images; kelson has its own
    #[arg(long, hide = true)]
    channel: Option<String>,
    /// The file to write [default: standard output]
    #[arg(long, alias = "output", value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Toolbox {
    pub(crate) fn run(self, context: &Context) -> Result<Status> {
        let Self::Template(args) = self;
        let values = args.values(context)?;
        if let Some(key) = &args.config_value {
            context.printer.out(values.show(key).unwrap_or_else(|| "null".to_owned()));
            return Ok(Status::Success);
        }
        let mut manifest = args.render(&values)?;
        if args.format_yaml {
            let rendered = Sources::single("the rendered text", manifest);
            let is_kops = kelson_manifest::account_query(&rendered).is_none();
            anyhow::ensure!(is_kops, "--format-yaml does not go with an install-config.yaml");
            let documents = parse_documents(&rendered)?;
            manifest = Documents(documents.0.iter().map(Document::formatted).collect()).to_string();
        }
        match &args.out {
            Some(out) => fs::write(out, manifest)
                .with_context(|| format!("cannot write {}", out.display()))?,
            None => context.printer.out(manifest.strip_suffix('\n').unwrap_or(&manifest)),
        }
        Ok(Status::Success)
    }
}

impl Args {
    fn values(&self, context: &Context) -> Result<Values> {
        let mut values = Values::default();
        values.add(&input::sources(&files(&self.values)?)?)?;
        for (flags, as_text) in [(&self.set, false), (&self.set_string, true)] {
            flags
                .iter()
                .try_for_each(|flag| values.set(flag, as_text))
                .map_err(|why| anyhow!("--set: {why}"))?;
        }
        values.set_default(
            "clusterName",
            &context.named(self.cluster.as_deref())?.unwrap_or_default(),
        );
        Ok(values)
    }

    fn render(&self, values: &Values) -> Result<String> {
        let mut templates = Templates::default();
        templates.allow_missing = !self.fail_on_missing;
        let variables =
            std::env::vars_os().map(|(name, value)| (name.into_string(), value.into_string()));
        templates.environment =
            variables.filter_map(|(name, value)| name.ok().zip(value.ok())).collect();
        for snippet in files(&self.snippets)? {
            templates.add(
                &snippet.file_name().unwrap_or_default().to_string_lossy(),
                &input::text(&snippet)?,
            )?;
        }
        let mut rendered = Vec::new();
        for template in files(&self.template)? {
            let name = template.display().to_string();
            templates.add(&name, &input::text(&template)?)?;
            let text = templates.render(&name, values)?;
            if !text.trim().is_empty() {
                rendered.push(if text.ends_with('\n') { text } else { text + "\n" });
            }
        }
        Ok(rendered.join("---\n"))
    }
}

/// `paths`, with each folder replaced by the files below it, in order.
fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in paths {
        if path.is_dir() {
            let listing =
                fs::read_dir(path).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
            let mut inside: Vec<PathBuf> =
                listing.with_context(|| format!("cannot read {}", path.display()))?;
            // As in kOps, a link to a folder is not followed, so there can be no loop.
            inside.retain(|entry| !(entry.is_symlink() && entry.is_dir()));
            inside.sort();
            found.extend(files(&inside)?);
        } else {
            found.push(path.clone());
        }
    }
    Ok(found)
}
