//! Reads a unit's journal through a Node's kubelet, which cannot follow one.

use std::collections::BTreeSet;
use std::fmt::Write;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::Result;
use crate::cluster::Kubernetes;

impl Kubernetes {
    /// The end of a unit's journal, from the Node's kubelet. It is empty if there is no such unit.
    pub(super) async fn unit_log(
        &self,
        node: &str,
        unit: &str,
        lines: u32,
        since: Option<Timestamp>,
    ) -> Result<String> {
        let mut path = format!("/api/v1/nodes/{node}/proxy/logs/?query={unit}&tailLines={lines}");
        if let Some(since) = since {
            let _ = write!(path, "&sinceTime={since:.0}");
        }
        let read = async {
            let request = http::Request::get(path).body(Vec::new());
            self.client().request_text(request.map_err(kube::Error::HttpError)?).await
        };
        let log = read.await.map_err(self.failed(format!("read the log of {unit}")))?;
        // The kubelet then looks for a file of that name, and answers that there is none.
        let is_absent = log.trim_start().starts_with("options present and query resolved to log");
        Ok(if is_absent { String::new() } else { log })
    }
}

/// How far one journal has been read, so that overlapping reads give each line once.
#[derive(Clone, Default)]
pub(super) struct Cursor {
    pub(super) time: Option<Timestamp>,
    /// The lines that have been given of that very time.
    given: BTreeSet<String>,
}

impl Cursor {
    pub(super) fn at(time: Option<Timestamp>) -> Self {
        Self { time, given: BTreeSet::new() }
    }

    /// The lines of `log` that are new. One without a time has that of the line before.
    pub(super) fn advance(
        &mut self,
        log: &str,
        now: Timestamp,
    ) -> Vec<(Option<Timestamp>, String)> {
        let (before, mut time, mut new) = (self.clone(), None, Vec::new());
        // journalctl's own remarks, such as that there are no entries.
        for line in log.lines().filter(|line| !line.starts_with("-- ") && !line.is_empty()) {
            time = time_of(line, now).or(time);
            if time < before.time || (time == before.time && before.given.contains(line)) {
                continue;
            }
            if time > self.time {
                *self = Self::at(time);
            }
            self.given.insert(line.to_owned());
            new.push((time, line.to_owned()));
        }
        new
    }
}

/// Reads `Dec 31 23:59:59.123456`, which has no year.
fn time_of(line: &str, now: Timestamp) -> Option<Timestamp> {
    let (stamp, latest) = (line.get(..22)?, now + SignedDuration::from_hours(24));
    let year = TimeZone::UTC.to_datetime(latest).year();
    [year, year - 1].into_iter().find_map(|year| {
        let time = DateTime::strptime("%Y %b %d %H:%M:%S%.f", format!("{year} {stamp}")).ok()?;
        TimeZone::UTC.to_timestamp(time).ok().filter(|time| *time <= latest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_reads_give_each_line_once_even_as_the_year_turns() {
        let log = [
            "Dec 31 23:59:59.000001 a etcd[1]: first",
            "Dec 31 23:59:59.000002 a etcd[1]: second",
            "                                  goes on",
            "Dec 31 23:59:59.000002 a etcd[1]: as early",
            "Jan 01 00:00:00.000000 a etcd[1]: last",
        ];
        let (mut cursor, now) = (Cursor::default(), "2027-01-01T00:00:01Z".parse().unwrap());
        let reads = [&log[..3], &log[..], &["-- No entries --"], &log[4..]];
        let given = reads.iter().flat_map(|lines| cursor.advance(&lines.join("\n"), now));
        assert_eq!(given.map(|(_, line)| line).collect::<Vec<_>>(), log);
        assert_eq!(cursor.time.unwrap().to_string(), "2027-01-01T00:00:00Z");
    }
}
