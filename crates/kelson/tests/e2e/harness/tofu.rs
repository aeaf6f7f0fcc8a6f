//! OpenTofu with the real AWS provider, from conda-forge.

use std::{env, fs};

use super::{Rig, Run};

const TOFU: &str = "1.11.5";
const PROVIDER: &str = "6.46.0";

/// Installs OpenTofu and the provider if need be, and joins them so that no registry is asked.
const INSTALL: &str = r#"
    prefix=$1; shift
    mkdir -p "$(dirname "$prefix")"; exec 9> "$prefix.lock"; flock 9
    [ -e "$prefix/installed" ] || {
        micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$prefix" "$@"
        touch "$prefix/installed"
    }
    ln -s "$prefix/bin/tofu" bin/tofu
    provider=$(dirname "$(find "$prefix/plugins" -name 'terraform-provider-aws*')")
    printf 'provider_installation {\n dev_overrides {\n "hashicorp/aws" = "%s"\n }\n}\n' "$provider" > tofurc"#;

impl Rig {
    /// Makes [`Self::tofu`] work. Without micromamba the test is skipped aloud, or fails in CI.
    pub(crate) async fn install_tofu(&self) -> Option<()> {
        let prefix = kelson_moto::cache_dir().unwrap().join(format!("tofu-{TOFU}-aws-{PROVIDER}"));
        let has_micromamba =
            env::split_paths(&env::var_os("PATH")?).any(|dir| dir.join("micromamba").exists());
        if !has_micromamba && !fs::exists(prefix.join("installed")).unwrap() {
            return super::skip("OpenTofu is installed with micromamba, which is missing");
        }
        let packages = [format!("opentofu={TOFU}"), format!("terraform-provider-aws={PROVIDER}")];
        self.run(
            "sh",
            &["-ec", INSTALL, "sh", prefix.to_str().unwrap(), &packages[0], &packages[1]],
        )
        .ok()
        .await;
        Some(())
    }

    /// OpenTofu in the folder `out`.
    pub(crate) fn tofu(&self, args: &str) -> Run {
        let tofu = self.run(self.path("bin/tofu"), &["-chdir=out"]).words(args);
        tofu.env("TF_CLI_CONFIG_FILE", self.path("tofurc").to_str().unwrap())
            .env("TF_CLI_ARGS", "-no-color")
    }
}
