//! The one owner of the terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::Format;

/// Writes lines around a live status line, so that the two never tear each other.
#[derive(Clone, Debug, Default)]
pub(crate) struct Printer {
    status: Arc<Mutex<Option<ProgressBar>>>,
    /// The first failure to write the result.
    loss: Arc<OnceLock<io::Error>>,
    /// The result in JSON. It is held back until the end, since a failure may yet be added to it.
    document: Arc<OnceLock<String>>,
}

impl Printer {
    /// A line of the command's result, on stdout.
    pub(crate) fn out(&self, line: impl Display) {
        // A failure must not stop a change half-way.
        if let Err(error) = self.write(io::stdout(), line) {
            self.loss.get_or_init(|| error);
        }
    }

    /// Whether nothing reaches a reader any longer.
    pub(crate) fn is_unread(&self) -> bool {
        self.loss.get().is_some()
    }

    /// The JSON document that the command has given as its result, if it has.
    pub(crate) fn document(&self) -> Option<&str> {
        self.document.get().map(String::as_str)
    }

    /// Fails if a part of the result was not written.
    pub(crate) fn finish(&self) -> Result<()> {
        // A reader that went away, as `head` does, wanted no more.
        let loss = self.loss.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        loss.map_or(Ok(()), |error| Err(anyhow!("cannot write to standard output: {error}")))
    }

    /// A line of progress, on stderr.
    pub(crate) fn note(&self, line: impl Display) {
        drop(self.write(io::stderr(), line));
    }

    /// A line of the result beside the one that [`Self::data`] prints. Where stdout is a document,
    /// it goes to stderr.
    pub(crate) fn result(&self, format: Format, line: impl Display) {
        if format == Format::Table { self.out(line) } else { self.note(line) }
    }

    pub(crate) fn warn(&self, message: impl Display) {
        self.note(format_args!("{}: {message}", style("warning").for_stderr().yellow().bold()));
    }

    /// The command's result: `data` as one document, or else what `text` gives. JSON is left in
    /// [`Self::document`].
    pub(crate) fn data<T: Display>(
        &self,
        format: Format,
        data: &impl Serialize,
        text: impl FnOnce() -> T,
    ) -> Result<()> {
        self.clear_status();
        match format {
            Format::Table => Some(text().to_string())
                .iter()
                .filter(|text| !text.is_empty())
                .for_each(|text| self.out(text.trim_end())),
            Format::Json => {
                let only = self.document.set(serde_json::to_string_pretty(data)?);
                only.map_err(|_| anyhow!("the command has given two results"))?;
            }
            Format::Yaml => self.out(serde_saphyr::to_string(data)?.trim_end()),
        }
        Ok(())
    }

    /// Shows what is going on at the foot of a terminal. Says whether there is one.
    pub(crate) fn status(&self, message: impl Display) -> bool {
        let is_terminal = io::stderr().is_terminal();
        if is_terminal {
            self.lock().get_or_insert_with(spinner).set_message(message.to_string());
        }
        is_terminal
    }

    pub(crate) fn clear_status(&self) {
        if let Some(status) = self.lock().take() {
            status.finish_and_clear();
        }
    }

    fn write(&self, mut stream: impl Write, line: impl Display) -> io::Result<()> {
        let line = format!("{line}\n");
        let mut write = || stream.write_all(line.as_bytes()).and_then(|()| stream.flush());
        match &*self.lock() {
            Some(status) => status.suspend(write),
            None => write(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Lets `-v` log through the printer, one event a write.
impl Write for Printer {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.note(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>4.dim} {wide_msg}");
    let spinner = ProgressBar::new_spinner()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}
