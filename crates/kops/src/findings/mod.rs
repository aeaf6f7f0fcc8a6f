//! The verdict on a cluster: its boot, and what kOps' clusters die of besides.

mod edits;
mod etcd;
mod lifecycle;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use kelson_check::needs::Fact;
use kelson_check::{Report, Verdict, codes};
use kelson_manifest::{Code, Dns, Finding, Severity, Span};
use kelson_model::survey::Deployed;
use kelson_model::{Account, Model};
use kelson_protocol::ports;

pub use self::edits::Edit;
use crate::Stored;
use crate::boot::Observed;
use crate::stored::is_karpenters;

/// A CA's rotation takes three rolls of the cluster, and new kubeconfigs for all its users.
const CA_NOTICE: SignedDuration = SignedDuration::from_hours(90 * 24);

/// The findings about what `kops update cluster` makes, unless the user has brought it.
const OF_RESOURCES: [Code; 12] = [
    codes::ACCESS_DENIED,
    codes::ISSUER,
    codes::LOAD_BALANCER,
    codes::NAT_UNUSABLE,
    codes::NOT_FOUND,
    codes::NO_INTERNET_GATEWAY,
    codes::NO_ROUTE,
    codes::PROFILE_WITHOUT_ROLE,
    codes::RESOLVER,
    codes::SECURITY_GROUP_BLOCKS,
    codes::TRUST,
    codes::UNREACHABLE,
];
/// The findings about what an InstanceGroup chooses.
const OF_GROUPS: [Code; 6] = [
    codes::IMAGE_NOT_FOUND,
    codes::IMAGE_UNFIT,
    codes::INVALID_GROUP,
    codes::MACHINE_TOO_SMALL,
    codes::NO_PUBLIC_ADDRESS,
    codes::TYPE_UNAVAILABLE,
];

impl Stored {
    /// `model` is that of `deployed`, and `account` what it depends on. The findings point into
    /// [`Self::sources`].
    pub fn check(
        &self,
        deployed: &Deployed,
        model: &Model,
        account: &Account,
        now: Timestamp,
    ) -> Report {
        let stored = &self.applied_as(deployed);
        let observed = Observed { stored, deployed, model, account };
        if deployed.groups.is_empty() {
            let mut report = Report::default();
            report.findings = [vec![stored.undeployed(account)], stored.findings(now)].concat();
            return report;
        }
        let keyset = stored.cluster_keyset();
        let mut report =
            kelson_check::check_deployed(model, account, &observed.boots(), &keyset.key);
        for finding in &mut report.findings {
            // The spans are of the completed Cluster, which nobody edits.
            finding.span = Span::default();
            finding.hint = finding.hint.take().map(|hint| stored.in_kops_terms(finding.code, hint));
        }
        let of_account = itertools::chain!(
            lifecycle::check(observed),
            observed.lost_groups(),
            observed.ways_in(),
            etcd::members(observed),
            stored.edits_in(deployed, account).into_iter().map(|edit| edit.finding(stored)),
        );
        report.findings.splice(..0, stored.findings(now).into_iter().chain(of_account));
        report.findings.sort_by_key(|finding| finding.severity);
        report
    }

    /// What the store alone shows.
    pub fn findings(&self, now: Timestamp) -> Vec<Finding> {
        let message = format!("kOps manages {}, so this check judges kOps' own boot", self.name());
        let whose = Finding::note(codes::MANAGED_BY_KOPS, message).hint("kelson only reads it");
        let unread = self.contents.failures().unique().map(|why| {
            Finding::warning(codes::UNSEEN, format!("what depends on this was not checked: {why}"))
                .hint("`kelson policy --read-only` prints the rights that the check needs")
        });
        let of_applied = itertools::chain!(
            etcd::folders(self, now),
            self.expiries(now),
            self.cluster_edit().map(|edit| edit.finding(self)),
        );
        let of_applied = of_applied.filter(|_| self.is_applied());
        itertools::chain!(of_applied, self.unjudged(), unread, [whose], self.unsupported())
            .collect()
    }

    fn in_kops_terms(&self, code: Code, hint: String) -> String {
        let (name, update) = (self.name(), self.update_command());
        if hint.contains("`kops ") {
            hint
        } else if OF_RESOURCES.contains(&code) {
            format!("`{update}` puts right what kOps has made; in what is your own, {hint}")
        } else if OF_GROUPS.contains(&code) {
            format!("{hint}; do so with `kops edit ig --name {name} GROUP`, and run `{update}`")
        } else {
            hint
        }
    }

    fn undeployed(&self, account: &Account) -> Finding {
        let (name, region, update) = (self.name(), &self.cluster.region, self.update_command());
        if !self.is_applied() {
            let message = format!("kOps has never applied {name}, so it has no boot to judge");
            return Finding::warning(codes::NOT_JUDGED, message).hint(format!("run `{update}`"));
        }
        let id = account.survey.operator.found().map(|it| format!(" {}", it.account));
        let message = format!(
            "the account{} has no Auto Scaling group of {name} in {region}",
            id.unwrap_or_default()
        );
        let hint =
            format!("use the profile of the cluster's account; if this is it, run `{update}`");
        Finding::error(codes::NOT_FOUND, message).hint(hint)
    }

    fn expiries(&self, now: Timestamp) -> impl Iterator<Item = Finding> {
        let ending = self.authorities().into_iter();
        let ending =
            ending.filter(move |it| it.is_primary && now.duration_until(it.expires) < CA_NOTICE);
        ending.map(move |authority| {
            let (keyset, day) = (&authority.keyset, authority.expires.strftime("%F"));
            let (severity, fate) = if authority.expires > now {
                (Severity::Warning, "expires")
            } else {
                (Severity::Error, "expired")
            };
            let message = format!("the certificate authority {keyset} {fate} on {day}");
            let hint = format!(
                "rotate it, beginning with `kops create keypair {keyset} --name {}`; kOps' guide \
                 to rotating secrets has the other steps",
                self.name()
            );
            Finding::new(severity, codes::CA_EXPIRES, message).hint(hint)
        })
    }

    fn unjudged(&self) -> impl Iterator<Item = Finding> {
        let whole = self.why_unknown().filter(|_| self.is_applied());
        let whole = whole.map(|why| ("the machines' boot".to_owned(), why));
        let of_karpenter = self.groups.iter().filter(|(_, group)| is_karpenters(group));
        let of_karpenter = Some(of_karpenter.map(|(name, _)| name).join(", "))
            .filter(|names| !names.is_empty())
            .map(|names| {
                (format!("the boot of {names}"), "Karpenter launches those machines".to_owned())
            });
        let classic = self.has_classic_balancer().then(|| {
            ("the way through the API's load balancer".to_owned(), "it is a classic one".to_owned())
        });
        [whole, of_karpenter, classic].into_iter().flatten().map(|(what, why)| {
            Finding::warning(codes::NOT_JUDGED, format!("{what} is unknown: {why}"))
                .hint("the other findings hold, but this part may be broken unseen")
        })
    }

    fn unsupported(&self) -> impl Iterator<Item = Finding> {
        let findings = kelson_manifest::read(&self.sources()).findings.into_iter();
        findings.filter(Finding::is_error).map(|finding| Finding {
            severity: Severity::Note,
            code: codes::UNSUPPORTED,
            message: format!("this would block a move to kelson: {}", finding.message),
            ..finding
        })
    }
}

impl Observed<'_> {
    /// The groups that were applied and have no Auto Scaling group, and the reverse.
    fn lost_groups(&self) -> Vec<Finding> {
        let (stored, deployed) = (self.stored, &self.deployed.groups);
        let lost = stored.cluster.groups.iter().filter(|it| !deployed.contains_key(&*it.name));
        let lost = lost.filter(|group| stored.was_applied(group)).map(|group| {
            let message = format!("instance group {} has lost its Auto Scaling group", group.name);
            Finding::error(codes::NOT_FOUND, message)
                .hint(format!("run `{}`", stored.update_command()))
        });
        let strays = deployed.iter().filter(|(name, _)| stored.cluster.group(name).is_none());
        let strays = strays.map(|(name, group)| {
            let message = format!(
                "the boot of Auto Scaling group {} is unknown: the store has no InstanceGroup {name} \
                 that can be read",
                group.scaling.name
            );
            let hint = "store it again with `kops create -f`, or delete the Auto Scaling group";
            Finding::warning(codes::NOT_JUDGED, message).hint(hint)
        });
        lost.chain(strays).collect()
    }

    /// Whether clients find the API.
    fn ways_in(&self) -> Vec<Finding> {
        let (stored, api) = (self.stored, &self.stored.cluster.api);
        let mut facts = Vec::new();
        if stored.spec.text("api.loadBalancer.class") == Some("Network") {
            facts.push(match stored.api_balancer(self.deployed) {
                Some(balancer) => self.listener(balancer, ports::API),
                None => Fact::fails("", "its load balancer does not exist")
                    .blame(codes::LOAD_BALANCER, format!("run `{}`", stored.update_command())),
            });
        }
        if matches!(*stored.cluster.dns, Dns::Zone { .. }) {
            facts.push(self.record(&api.public_name).0);
        }
        let findings = facts.into_iter().filter_map(|Fact { verdict, why, blame, .. }| {
            let ((code, hint), fails) = (blame?, verdict == Verdict::Fails);
            let (severity, can) = if fails {
                (Severity::Error, "cannot")
            } else {
                (Severity::Warning, "may be unable to")
            };
            Some(
                Finding::new(severity, code, format!("clients {can} reach the API: {why}"))
                    .hint(hint),
            )
        });
        findings.collect()
    }
}
