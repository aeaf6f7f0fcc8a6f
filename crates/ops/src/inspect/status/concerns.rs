//! What an observation asks of a person, and with which command.

use std::fmt::Display;

use itertools::Itertools;
use jiff::Timestamp;
use kelson_protocol::pki::Rotation;
use kelson_store::Sighting;

use super::{Concern, Observation};
use crate::cluster::OpenCluster;

/// A topic, a message, and the command as the words before and after the cluster's name.
type Raised = (&'static str, String, Command);
type Command = (String, String);

/// The concerns in the order in which to see to them: a repair comes before a roll, which would
/// wait for it.
pub(super) fn of(
    cluster: &OpenCluster,
    observation: Option<&Observation>,
    now: Timestamp,
) -> Vec<Concern> {
    let raised = match observation {
        None => vec![("unapplied", "it has never been applied".to_owned(), make("apply"))],
        Some(seen) => {
            let is_removing = !cluster.state.header.cordoned.is_empty();
            let mut raised: Vec<_> = if cluster.is_paused() {
                seen.while_paused().collect()
            } else if let Some(Some(adoption)) = seen.adoption.known() {
                // The adoption makes up for whatever else is unfinished.
                let command = ("adopt".to_owned(), adoption.stage.flags().to_owned());
                let adoption =
                    ("adoption", format!("the adoption is unfinished: {adoption}"), command);
                [adoption].into_iter().chain(seen.faults()).chain(seen.lapses(now)).collect()
            } else {
                seen.faults().chain(seen.unfinished(is_removing)).chain(seen.lapses(now)).collect()
            };
            match seen.lease.known().and_then(Option::as_ref) {
                Some(Sighting { holder, alive: false }) => {
                    let message = format!("{holder} ended without freeing the lease");
                    raised.insert(0, ("lease", message, show("unlock")));
                }
                Some(Sighting { holder, .. }) if !raised.is_empty() => {
                    let message = format!("{holder} is at work, so look again when it has ended");
                    raised.insert(0, ("lease", message, show("status")));
                }
                _ => {}
            }
            raised
        }
    };
    let (name, suffix) =
        (&cluster.spec.name, cluster.opener.environment.conditions().command_suffix);
    let concerns = raised.into_iter().map(|(topic, message, (verb, flags))| Concern {
        topic,
        message,
        next: format!("kelson {verb} {name}{flags}{suffix}"),
    });
    concerns.collect()
}

impl Observation {
    /// What is broken now, or cannot be seen to be whole.
    fn faults(&self) -> impl Iterator<Item = Raised> {
        let etcd = self.etcd.known().and_then(|etcd| {
            let message = first_of(etcd.problems().iter().map(|it| &it.message))?;
            Some(("etcd", message, show("etcd status")))
        });
        let failures = self.failures.known().into_iter().flatten().map(|it| &it.message);
        let errors = self.drift.known().into_iter().flat_map(|drift| &drift.errors);
        let unknown = [
            self.groups.why_unknown(),
            self.failures.why_unknown(),
            self.etcd.why_unknown(),
            self.drift.why_unknown(),
            self.upgrade.why_unknown(),
            self.bootstrap_machine.why_unknown(),
            self.lease.why_unknown(),
        ];
        let to_diagnose = [
            ("check", first_of(errors)),
            ("unready", first_of(failures)),
            ("unknown", first_of(unknown.into_iter().flatten().unique())),
        ];
        let to_diagnose = to_diagnose
            .into_iter()
            .filter_map(|(topic, message)| Some((topic, message?, show("diagnose"))));
        etcd.into_iter().chain(to_diagnose)
    }

    /// What was begun or asked for, and has not been carried through. `is_removing` is whether a
    /// group's removal has cordoned Nodes.
    fn unfinished(&self, is_removing: bool) -> impl Iterator<Item = Raised> {
        let rotation = self.rotation.map(|Rotation { of, .. }| {
            let message = format!("the rotation of the {of} key is unfinished");
            ("rotation", message, make(format!("rotate {of}")))
        });
        let upgrade = self.upgrade.known().copied().flatten().map(|to| {
            let message = format!("the upgrade to Kubernetes {to} is unfinished");
            let flags = format!(" --kubernetes-version {to} --roll --yes");
            ("upgrade", message, ("upgrade cluster".to_owned(), flags))
        });
        // Either applies and rolls by itself.
        let resume = rotation.as_ref().or(upgrade.as_ref()).map(|(.., command)| command.clone());
        let roll = resume.unwrap_or_else(|| make("rolling-update cluster"));

        let groups = self.groups.known().into_iter().flatten();
        let outdated: Vec<_> = groups.flat_map(|group| &group.outdated).collect();
        let reasons = outdated.iter().flat_map(|(_, reasons)| *reasons).unique();
        let reasons = reasons.sorted_by_key(|reason| !reason.starts_with("kubernetes"));
        let owed = first_of(reasons).map(|reasons| {
            let message = match outdated[..] {
                [(id, _)] => format!("{id} is out of date: {reasons}"),
                _ => format!("{} machines are out of date: {reasons}", outdated.len()),
            };
            ("outdated", message, roll.clone())
        });
        let cordons = self.cordons.known().and_then(|nodes| {
            let (node, message) =
                (nodes.first()?, format!("kelson has cordoned {}", first_of(nodes)?));
            let command = match outdated.iter().any(|(id, _)| *id == node) {
                _ if is_removing => make("apply"),
                true => roll,
                false => make(format!("delete instance {node} --name")),
            };
            Some(("cordons", message, command))
        });
        let bootstrap = (self.bootstrap_machine.known() == Some(&true)).then(|| {
            let message = "the bootstrap machine, which may read the keys, is still there";
            ("bootstrap", message.to_owned(), show("destroy bootstrap"))
        });
        [rotation, upgrade, self.drifted(), owed, cordons, bootstrap].into_iter().flatten()
    }

    fn drifted(&self) -> Option<Raised> {
        let drift = self.drift.known()?;
        let message =
            format!("the account differs from the manifest: {}", first_of(&drift.changes)?);
        Some(("drift", message, show(if drift.is_direct { "plan" } else { "diagnose" })))
    }

    /// What still costs money, or would keep the cluster from coming back.
    fn while_paused(&self) -> impl Iterator<Item = Raised> {
        let groups = self.groups.known().into_iter().flatten();
        let running =
            first_of(groups.filter(|it| !it.is_stopped).map(|it| &it.name)).map(|groups| {
                let message = format!(
                    "it is half paused, as {groups} is not stopped; pause it again, or resume it"
                );
                ("pause", message, make("resume"))
            });
        let errors = self.drift.known().into_iter().flat_map(|drift| &drift.errors);
        let unknown =
            [self.groups.why_unknown(), self.drift.why_unknown(), self.lease.why_unknown()];
        let to_check =
            [("check", first_of(errors)), ("unknown", first_of(unknown.iter().flatten()))];
        let to_check = to_check.map(|(topic, message)| Some((topic, message?, show("check"))));
        [running].into_iter().chain(to_check).chain([self.drifted()]).flatten()
    }

    /// What will hurt later.
    fn lapses(&self, now: Timestamp) -> impl Iterator<Item = Raised> {
        let lapses = self.etcd.known().map(|etcd| etcd.lapses(now)).unwrap_or_default();
        let of = |kind| first_of(lapses.iter().filter(|it| it.kind == kind).map(|it| &it.message));
        let lapses = [
            ("space", self.etcd.known().and_then(|etcd| first_of(etcd.warnings())), "edit cluster"),
            ("backup", of("Backup"), "etcd backup"),
            ("certificates", of("Certificate"), "etcd status"),
        ];
        lapses.into_iter().filter_map(|(topic, message, verb)| Some((topic, message?, show(verb))))
    }
}

fn show(verb: impl Into<String>) -> Command {
    (verb.into(), String::new())
}

fn make(verb: impl Into<String>) -> Command {
    (verb.into(), " --yes".to_owned())
}

/// Such as `the first (and 2 more)`, if there is any.
pub(crate) fn first_of(all: impl IntoIterator<Item: Display>) -> Option<String> {
    let mut all = all.into_iter();
    let first = all.next()?;
    Some(match all.count() {
        0 => first.to_string(),
        more => format!("{first} (and {more} more)"),
    })
}
