//! Runs the host's programs, and keeps their last words when they fail.

use std::env;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;

use itertools::Itertools;

use crate::error::{During, Error, Result};

/// Where Linux systems keep their programs. An ordinary user's `PATH` lacks some of these.
pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const LINES_KEPT: usize = 12;

pub(crate) fn find(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(env::split_paths(SYSTEM_PATH))
        .map(|dir| dir.join(name))
        .find(|file| file.is_file())
}

pub(crate) fn command(name: &str) -> Command {
    Command::new(find(name).unwrap_or_else(|| name.into()))
}

pub(crate) trait Run {
    /// Runs to a successful end, and returns the standard output.
    fn run(&mut self) -> Result<String>;

    fn run_with(&mut self, input: &str) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<String> {
        let output = self.output().at("run", self.get_program())?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        if output.status.success() {
            return Ok(stdout.into_owned());
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        let words = [self.get_program()].into_iter().chain(self.get_args());
        Err(Error::Program {
            command: words.map(|word| word.to_string_lossy()).join(" "),
            status: output.status,
            output: stdout.lines().chain(stderr.lines()).tail(LINES_KEPT).join("\n"),
        })
    }

    fn run_with(&mut self, input: &str) -> Result<String> {
        // A file, unlike a pipe, cannot block while the program is busy writing.
        let file = tempfile::tempfile().and_then(|mut file| {
            file.write_all(input.as_bytes())?;
            file.rewind()?;
            Ok(file)
        });
        self.stdin(file.during("write a temporary file")?).run()
    }
}
