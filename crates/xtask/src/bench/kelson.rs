//! Runs the program that is measured, in a scratch folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use crate::shell::{Result, command};

pub(super) struct Kelson {
    pub(super) program: PathBuf,
    pub(super) folder: PathBuf,
}

/// A command that succeeded.
pub(super) struct Measured {
    pub(super) took: Duration,
    /// The largest resident size, where Linux tells.
    pub(super) peak_kib: Option<u64>,
    /// Standard output and standard error together.
    pub(super) output: String,
}

impl Kelson {
    pub(super) fn new(program: &Path, section: &str) -> Result<Self> {
        let folder = env::temp_dir().join(format!("kelson-bench-{}-{section}", process::id()));
        fs::create_dir(&folder)?;
        Ok(Self { program: program.to_owned(), folder })
    }

    pub(super) fn write_manifest(&self, text: &str) -> Result {
        Ok(fs::write(self.folder.join("cluster.yaml"), text)?)
    }

    /// A command that knows nothing of the user's account, clusters or sandbox.
    pub(super) fn command(&self, args: &str) -> Command {
        let mut kelson = command(&self.program);
        let is_users =
            |name: &str| ["AWS_", "KOPS_", "KELSON_"].iter().any(|it| name.starts_with(it));
        for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_users)) {
            kelson.env_remove(name);
        }
        kelson.args(args.split(' ')).current_dir(&self.folder).stdin(Stdio::null());
        kelson.env("AWS_EC2_METADATA_DISABLED", "true");
        let own = [
            ("AWS_CONFIG_FILE", "none"),
            ("KELSON_SANDBOX_HOME", "sandbox"),
            ("KUBECONFIG", "kubeconfig"),
        ];
        kelson.envs(own.map(|(name, file)| (name, self.folder.join(file))));
        kelson
    }

    pub(super) fn run(&self, args: &str) -> Result<Measured> {
        self.measure(&mut self.command(args))
    }

    pub(super) fn measure(&self, command: &mut Command) -> Result<Measured> {
        let path = self.folder.join("output");
        let log = fs::File::create(&path)?;
        let began = Instant::now();
        let mut child = command.stdout(log.try_clone()?).stderr(log).spawn()?;
        let mut peak_kib = None;
        let status = loop {
            // The kernel keeps the peak, so only the last two milliseconds can be missed.
            peak_kib = peak_of(child.id()).or(peak_kib);
            match child.try_wait()? {
                Some(status) => break status,
                None => thread::sleep(Duration::from_millis(2)),
            }
        };
        let (took, output) = (began.elapsed(), fs::read_to_string(path)?);
        if !status.success() {
            let args: Vec<_> = command.get_args().collect();
            return Err(format!("{output}kelson {args:?} failed ({status})").into());
        }
        Ok(Measured { took, peak_kib, output })
    }
}

impl Drop for Kelson {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn peak_of(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}
