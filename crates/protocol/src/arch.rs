use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A processor architecture, under the name that Kubernetes gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Arch {
    Amd64,
    /// 64-bit ARM, such as Graviton.
    Arm64,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a supported architecture: use amd64 or arm64")]
pub struct UnknownArch(String);

impl Arch {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];

    /// The architecture that this program was built for.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// The name in labels and download paths.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn uname(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }
}

impl FromStr for Arch {
    type Err = UnknownArch;

    /// Takes the names of Kubernetes, EC2 and `uname`.
    fn from_str(name: &str) -> Result<Self, UnknownArch> {
        let named = |arch: &Self| name == arch.name() || name == arch.uname();
        Self::ALL.into_iter().find(named).ok_or_else(|| UnknownArch(name.to_owned()))
    }
}
