//! What kOps' user data tells a machine.

use std::io::Read;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use kelson_protocol::Arch;
use serde::Deserialize;

const END_OF_CONFIG: &str = "__EOF_KUBE_ENV";
/// No boot configuration comes near this many bytes.
const MOST: u64 = 1 << 20;

/// nodeup's `kube_env.yaml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct BootConfig {
    /// Without DNS, the addresses that go into `/etc/hosts` for the control plane's names.
    #[serde(rename = "APIServerIPs")]
    pub(crate) api_addresses: Vec<IpAddr>,
    /// The store, for a machine that reads it by itself.
    pub(crate) config_base: Option<String>,
    pub(crate) config_server: Option<ConfigServer>,
    pub(crate) nodeup_config_hash: String,
    /// The mirrors of nodeup, which the script around it names.
    #[serde(skip)]
    pub(crate) nodeup: Vec<String>,
}

/// kops-controller, for a machine that has no right to the store.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ConfigServer {
    pub(crate) servers: Vec<String>,
    #[serde(rename = "CACertificates")]
    pub(crate) authority: String,
}

impl BootConfig {
    /// Reads the script, which may be one part of a MIME document.
    pub(crate) fn of(user_data: &str, arch: Arch) -> Option<Self> {
        let variable = format!("NODEUP_URL_{}=", arch.name().to_uppercase());
        let urls = user_data.lines().find_map(|line| line.strip_prefix(&variable))?;
        let yaml = written_out(user_data).or_else(|| compressed(user_data))?;
        let nodeup = urls.split(',').map(str::to_owned).collect();
        Some(Self { nodeup, ..crate::parse(yaml.as_bytes()).ok()? })
    }
}

fn written_out(script: &str) -> Option<String> {
    let (_, rest) = script.split_once(&format!("<< '{END_OF_CONFIG}'"))?;
    Some(rest.split_once(END_OF_CONFIG)?.0.to_owned())
}

/// With `compressUserData`.
fn compressed(script: &str) -> Option<String> {
    let line = script.lines().find(|line| line.ends_with("gzip -d > conf/kube_env.yaml"))?;
    let packed = BASE64_STANDARD.decode(line.split('"').nth(1)?).ok()?;
    std::io::read_to_string(GzDecoder::new(&packed[..]).take(MOST)).ok()
}
