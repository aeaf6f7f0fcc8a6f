//! One run of a program.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// A command that has not been started yet.
#[must_use]
pub(crate) struct Run {
    command: Command,
    input: String,
}

#[derive(Debug)]
pub(crate) struct Exited {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    pub(super) fn new(command: std::process::Command) -> Self {
        Self { command: command.into(), input: String::new() }
    }

    pub(super) fn words(mut self, words: &str) -> Self {
        self.command.args(shlex::split(words).expect("the quotes are balanced"));
        self
    }

    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn stdin(mut self, text: &str) -> Self {
        text.clone_into(&mut self.input);
        self
    }

    /// Runs the program to its end, whatever its exit status.
    pub(crate) async fn end(mut self) -> Exited {
        self.command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let mut child = self.command.spawn().expect("the program starts");
        let mut input = child.stdin.take().unwrap();
        let feed = async move { input.write_all(self.input.as_bytes()).await.ok() };
        let (_, output) = tokio::join!(feed, child.wait_with_output());
        let (output, text) =
            (output.unwrap(), |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
        Exited {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// The standard output of a run that succeeds, or else all that it said, as `eventually` wants.
    pub(crate) async fn attempt(self) -> Result<String, String> {
        let args: Vec<_> = self
            .command
            .as_std()
            .get_args()
            .map(|arg| arg.to_string_lossy().into_owned())
            .collect();
        match self.end().await {
            Exited { status: 0, stdout, .. } => Ok(stdout),
            Exited { status, stdout, stderr } => {
                Err(format!("`{}` ended with {status}:\n{stdout}{stderr}", args.join(" ")))
            }
        }
    }

    /// The standard output of a run that must succeed.
    pub(crate) async fn ok(self) -> String {
        self.attempt().await.unwrap_or_else(|said| panic!("{said}"))
    }
}
