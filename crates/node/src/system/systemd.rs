//! The units that the agent runs.
//!
//! None is enabled. The agent starts them at each boot, after the volumes and certificates that
//! they rely on.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use anyhow::{Result, anyhow};
use kelson_protocol::ComponentSettings;
use tokio::time::{Instant, sleep};

use super::command;
use super::files::{self, File};
use crate::paths;
use crate::permanent::Permanent;

#[derive(Default)]
pub(crate) struct Service {
    /// The unit's name, without `.service`.
    pub(crate) name: String,
    /// The program and the arguments that come before its flags.
    pub(crate) command: Vec<String>,
    pub(crate) settings: ComponentSettings,
    pub(crate) unit: Vec<String>,
    pub(crate) process: Vec<String>,
    pub(crate) files: Vec<File>,
}

impl Service {
    pub(crate) fn render(&self) -> String {
        let ComponentSettings { env, cpu_limit, memory_limit, .. } = &self.settings;
        let mut service = self.process.clone();
        service.extend(
            env.iter()
                .map(|(name, value)| format!("Environment={}", quote(&format!("{name}={value}")))),
        );
        service
            .extend(cpu_limit.map(|millicores| format!("CPUQuota={}%", millicores.div_ceil(10))));
        service.extend(memory_limit.map(|bytes| format!("MemoryMax={bytes}")));
        let command = command_line(self.command.iter().cloned().chain(self.settings.arguments()));
        // At shutdown the network then outlasts it, so that etcd can hand over its lead.
        format!(
            "[Unit]\nDescription={}\nAfter=network.target\nStartLimitIntervalSec=0\n{}\n\
             [Service]\nExecStart={command}\nRestart=always\nRestartSec=1\n{}",
            self.name,
            lines(&self.unit),
            lines(&service),
        )
    }

    /// Writes the service's files and unit, and says whether it has yet to be restarted with them.
    pub(crate) fn install(&self) -> Result<bool> {
        let unit = unit_file(&format!("{}.service", self.name), self.render());
        let (all, mark) = (self.files.iter().chain([&unit]), self.stale_mark());
        if !all.clone().all(File::is_written) {
            mark.write()?;
            files::write_all(all)?;
        }
        Ok(mark.path.exists())
    }

    /// Starts the service, or restarts it if it is `stale`.
    pub(crate) async fn launch(&self, stale: bool) -> Result<()> {
        systemctl([if stale { "restart" } else { "start" }, "--no-block", &self.name]).await?;
        files::remove(self.stale_mark().path)
    }

    /// A file that exists from before a change until the restart, so that no failure loses the
    /// restart.
    fn stale_mark(&self) -> File {
        File::public(format!("{}/{}", paths::STALE_UNITS, self.name), "")
    }
}

/// Installs and starts services. One that runs already is restarted only if it changed.
pub(crate) async fn start(services: &[Service]) -> Result<()> {
    let stale = services.iter().map(Service::install).collect::<Result<Vec<_>>>()?;
    if stale.contains(&true) {
        systemctl(["daemon-reload"]).await?;
    }
    for (service, stale) in services.iter().zip(stale) {
        service.launch(stale).await?;
    }
    Ok(())
}

/// Starts those of these services that were ever installed, as they are.
pub(crate) async fn start_installed<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    on_installed(&["start", "--no-block"], names).await
}

/// Stops those of these services that were ever installed, and waits until they have.
pub(crate) async fn stop<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    on_installed(&["stop"], names).await
}

async fn on_installed<'a>(
    verb: &[&'a str],
    names: impl IntoIterator<Item = &'a str>,
) -> Result<()> {
    let is_installed =
        |name: &&str| unit_file(&format!("{name}.service"), String::new()).path.exists();
    let names: Vec<_> = names.into_iter().filter(is_installed).collect();
    if names.is_empty() { Ok(()) } else { systemctl([verb, &names].concat()).await }
}

/// Polls `ready` until it succeeds. After a while it gives up with the reason that the service
/// `name` logged, if it has been crashing, so that the report says more than "timed out".
pub(crate) async fn wait_until<F>(name: &str, ready: impl Fn() -> F) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let deadline = Instant::now() + Duration::from_secs(20);
    loop {
        let Err(error) = ready().await else { return Ok(()) };
        if Instant::now() > deadline {
            return Err(crash(name)
                .await
                .unwrap_or_else(|| error.context(format!("{name} is not ready"))));
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// Succeeds if a service stays up for a few seconds, which a bad setting would not let it.
pub(crate) async fn settle(name: &str) -> Result<()> {
    let restarts = property(name, "NRestarts").await?;
    sleep(Duration::from_secs(5)).await;
    if is_active(name).await && restarts == property(name, "NRestarts").await? {
        return Ok(());
    }
    Err(crash(name).await.unwrap_or_else(|| anyhow!("{name} has not started yet")))
}

async fn property(unit: &str, name: &str) -> Result<String> {
    let shown = command::output("systemctl", ["show", "--value", "--property", name, unit]).await?;
    Ok(String::from_utf8_lossy(shown.stdout.trim_ascii()).into_owned())
}

/// The last error that a service logged, if systemd has had to restart it.
pub(crate) async fn crash(name: &str) -> Option<anyhow::Error> {
    // A program that only waits for another takes minutes to exit this often.
    const HOPELESS: u32 = 15;
    let restarts =
        property(name, "NRestarts").await.ok()?.parse().ok().filter(|&count: &u32| count > 0)?;
    let unit = format!("_SYSTEMD_UNIT={name}.service");
    let log = command::output("journalctl", ["--output=cat", "--lines=500", &unit]).await.ok()?;
    let text =
        format!("{name} keeps exiting: {}", last_words(&String::from_utf8_lossy(&log.stdout))?);
    Some(if restarts < HOPELESS { anyhow!(text) } else { Permanent(text).into() })
}

/// The last whole lines that `unit` logged, in at most `limit` bytes, and in the form in which a
/// kubelet serves them.
pub(crate) async fn last_log(unit: &str, limit: usize) -> String {
    let options = ["--utc", "--output=short-precise", "--quiet", "--lines=200", "--unit", unit];
    let Ok(log) = command::output("journalctl", options).await else { return String::new() };
    let log = String::from_utf8_lossy(&log.stdout);
    let mut starts = [0].into_iter().chain(log.match_indices('\n').map(|(end, _)| end + 1));
    starts.find(|start| log.len() - start <= limit).map_or("", |start| &log[start..]).to_owned()
}

/// The last fatal message of a log, from past the timestamp that would make each repeat news.
fn last_words(log: &str) -> Option<&str> {
    const MARKS: [&str; 5] =
        ["Error: ", "\"command failed\" err=", "\"fatal\",", "\"panic\",", "panic: "];
    let fatal = |line| MARKS.iter().find_map(|mark| Some(str::split_once(line, mark)?.1));
    let mut following = None;
    for line in log.lines().rev() {
        match fatal(line) {
            // klog opens a value of several lines with `<`.
            Some("<") => return following,
            Some(words) => return Some(words),
            None => following = Some(line.trim()),
        }
    }
    log.lines().last()
}

pub(crate) async fn systemctl<'a>(args: impl IntoIterator<Item = &'a str>) -> Result<()> {
    command::run("systemctl", args).await
}

pub(crate) async fn is_active(unit: &str) -> bool {
    command::succeeds("systemctl", ["is-active", "--quiet", "--", unit]).await
}

/// The file of the unit `name`. Only root reads it, since its environment may hold secrets.
pub(crate) fn unit_file(name: &str, text: String) -> File {
    File::private(format!("/etc/systemd/system/{name}"), text)
}

/// The file that gives every unit these variables, from the next `daemon-reload` on.
pub(crate) fn default_environment(variables: &BTreeMap<String, String>) -> File {
    let line = |(name, value)| format!("DefaultEnvironment={}", quote(&format!("{name}={value}")));
    let text = format!("[Manager]\n{}", lines(&variables.iter().map(line).collect::<Vec<_>>()));
    File::public("/etc/systemd/system.conf.d/kelson.conf", text)
}

/// The value of an `Exec…=` line that runs exactly these words.
pub(crate) fn command_line(words: impl IntoIterator<Item: AsRef<str>>) -> String {
    let words: Vec<_> =
        words.into_iter().map(|word| quote(word.as_ref()).replace('$', "$$")).collect();
    words.join(" \\\n  ")
}

/// One word that systemd neither splits nor looks for specifiers in.
fn quote(word: &str) -> String {
    let mut quoted = String::from('"');
    for character in word.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '%' => quoted.push_str("%%"),
            _ if character.is_ascii_control() => {
                let _ = write!(quoted, "\\x{:02x}", u32::from(character));
            }
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

fn lines(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_is_told_by_its_fatal_line() {
        let log =
            "I1225 starting\nE1225 10:41:51 run.go:72] \"command failed\" err=\"bad flag\"\nUsage:";
        assert_eq!(last_words(log), Some("\"bad flag\""));
        let log = "panic: invalid page type\n\ngoroutine 1 [running]:\n\tmain.go:31 +0x2e";
        assert_eq!(last_words(log), Some("invalid page type"));
        let log = "\"command failed\" err=<\n\tbad drop-in:\n\t  line 11\n >";
        assert_eq!(last_words(log), Some("bad drop-in:"));
        assert_eq!(last_words("first\nlast"), Some("last"));
    }

    #[test]
    fn a_variable_for_every_unit_stays_literal() {
        let proxy = [("http_proxy".to_owned(), "http://a:b%40c@proxy".to_owned())];
        assert_eq!(
            default_environment(&proxy.into()).content,
            b"[Manager]\nDefaultEnvironment=\"http_proxy=http://a:b%%40c@proxy\"\n"
        );
    }

    #[test]
    fn a_flags_value_stays_one_literal_word() {
        let line = command_line(["--x=a \"b\" \\ $HOME %h\nExecStartPost=/bin/sh"]);
        assert_eq!(line, r#""--x=a \"b\" \\ $$HOME %%h\x0aExecStartPost=/bin/sh""#);
    }
}
