//! The check agrees with what really happens.
//!
//! For each fault: `check` predicts it, the boot fails at that step, `diagnose` names it, and the
//! node joins once it is repaired. One cluster serves them all. Each fault of a worker has a group
//! to itself, and the control plane meets its faults one after another, as each is repaired.

mod account;
mod damage;

use std::collections::BTreeMap;

use kelson_protocol::report::{Outcome, Progress};
use kelson_protocol::steps::AgentStep::{
    InstallAssets, ReadConfig, ReceiveKeys, StartEtcd, StartKubelet,
};
use kelson_protocol::steps::StepId::{self, Agent, FetchAgent};
use serde_json::Value;

use self::account::{ANYWHERE, CLUSTER, CONTROL_PLANE, PUBLIC_RANGE, PreparedAccount, REGION};
use self::damage::Damage;
use self::damage::Damage::{
    AclDeniesIn, AclDeniesOut, DeletedNat, Denied, EgressOnly, EmptyProfile, NoRoute,
    RouteToInternet, StrandedNat, WrongTrust,
};
use crate::harness::{Rig, eventually};

/// The group of workers that has no fault. Once it has joined, the others have no excuse.
const SOUND: &str = "sound";

#[derive(Clone, Copy, Debug)]
struct Fault {
    name: &'static str,
    damage: Damage,
    /// The code of the finding that predicts the fault.
    code: &'static str,
    /// Where the boot stops.
    step: StepId,
}

const fn fault(name: &'static str, damage: Damage, code: &'static str, step: StepId) -> Fault {
    Fault { name, damage, code, step }
}

/// The control plane's faults come first, in the order of its boot.
#[rustfmt::skip]
const FAULTS: [Fault; 16] = [
    fault("agent-denied",     Denied("s3:GetObject", "arn:aws:s3:::*/agents/*"),       "access-denied",         FetchAgent),
    fault("volumes-denied",   Denied("ec2:AttachVolume", "*"),                         "access-denied",         Agent(ReceiveKeys)),
    fault("keys-denied",      Denied("s3:GetObject", "arn:aws:s3:::*/handover/*"),     "access-denied",         Agent(ReceiveKeys)),
    fault("assets-denied",    Denied("s3:PutObject", "arn:aws:s3:::*/assets/*"),       "access-denied",         Agent(InstallAssets)),
    fault("records-denied",   Denied("s3:PutObject", "arn:aws:s3:::*/etcd/records/*"), "access-denied",         Agent(StartEtcd)),
    fault("no-route",         NoRoute,                                                 "no-route",              FetchAgent),
    fault("deleted-nat",      DeletedNat,                                              "no-route",              FetchAgent),
    fault("stranded-nat",     StrandedNat,                                             "nat-unusable",          FetchAgent),
    fault("no-address",       RouteToInternet,                                         "no-public-address",     FetchAgent),
    fault("acl-denies-join",  AclDeniesOut(ANYWHERE, 3988, 3988),                      "acl-blocks",            FetchAgent),
    fault("acl-denies-reply", AclDeniesIn(32768, 65535),                               "acl-blocks",            FetchAgent),
    fault("acl-denies-api",   AclDeniesOut(PUBLIC_RANGE, 443, 443),                    "acl-blocks",            Agent(StartKubelet)),
    fault("no-rule-for-join", EgressOnly(443),                                         "security-group-blocks", FetchAgent),
    fault("no-rule-for-s3",   EgressOnly(3988),                                        "security-group-blocks", FetchAgent),
    fault("empty-profile",    EmptyProfile,                                            "profile-without-role",  Agent(ReadConfig)),
    fault("wrong-trust",      WrongTrust,                                              "trust",                 Agent(ReadConfig)),
];

#[tokio::test]
async fn each_is_predicted() {
    predict(&Rig::api_only(REGION).await, &FAULTS).await;
}

#[tokio::test]
async fn a_few() {
    let chosen = ["volumes-denied", "no-route", "acl-denies-api", "empty-profile"];
    rehearse(&FAULTS.into_iter().filter(|fault| chosen.contains(&fault.name)).collect::<Vec<_>>())
        .await;
}

#[tokio::test]
#[ignore = "it boots thirteen machines; run it with `cargo xtask faults`"]
async fn all() {
    rehearse(&FAULTS).await;
}

/// Prepares a sound account and its manifest, breaks it fault by fault, and gives each culprit.
async fn predict(rig: &Rig, faults: &[Fault]) -> (PreparedAccount, BTreeMap<&'static str, String>) {
    let workers = faults.iter().map(Fault::group).filter(|&group| group != CONTROL_PLANE);
    let account = PreparedAccount::prepare(rig, &workers.chain([SOUND]).collect::<Vec<_>>()).await;
    let filtered = faults.iter().filter(|fault| matches!(fault.damage, EgressOnly(_)));
    rig.write("cluster.yaml", &account.manifest(&filtered.map(Fault::group).collect::<Vec<_>>()));
    rig.kelson("check -f cluster.yaml").ok().await;

    // Last to first, so that each fault of the control plane is the earliest when it is checked.
    let mut culprits = BTreeMap::new();
    for fault @ Fault { name, damage, .. } in faults.iter().rev() {
        let culprit = damage.inflict(&account, name).await;
        fault.is_predicted(rig, &culprit).await;
        culprits.insert(*name, culprit);
    }
    (account, culprits)
}

async fn rehearse(faults: &[Fault]) {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let (account, culprits) = predict(&rig, faults).await;
    let (of_control_plane, of_workers): (Vec<Fault>, Vec<Fault>) =
        faults.iter().partition(|fault| fault.group() == CONTROL_PLANE);
    assert_ne!(rig.kelson("apply -f cluster.yaml --yes --wait 0").end().await.status, 0);
    assert!(rig.machines("").await.is_empty(), "the check stops an apply");
    rig.kelson("apply -f cluster.yaml --yes --wait 0 --skip-check").ok().await;

    for fault @ Fault { name, damage, .. } in &of_control_plane {
        fault.happens_and_is_diagnosed(&rig, &culprits[name]).await;
        damage.repair(&account, name).await;
    }
    let sound = machine(&rig, SOUND).await;
    let is_ready = format!("wait --for=condition=Ready node/{sound}");
    rig.kelson(&format!("export kubeconfig {CLUSTER} --admin")).ok().await;
    eventually("the sound worker joins", async || rig.kubectl(&is_ready).attempt().await).await;
    for fault in &of_workers {
        fault.happens_and_is_diagnosed(&rig, &culprits[fault.name]).await;
    }

    let machines = instances(&rig).await;
    for Fault { name, damage, .. } in &of_workers {
        damage.repair(&account, name).await;
    }
    rig.kelson("check -f cluster.yaml").ok().await;
    eventually("every node joins", async || {
        rig.kelson("validate cluster -f cluster.yaml").attempt().await
    })
    .await;
    assert_eq!(instances(&rig).await, machines, "a repair needs no new machine");
}

impl Fault {
    fn group(&self) -> &'static str {
        if matches!(self.damage, Denied(..)) { CONTROL_PLANE } else { self.name }
    }

    async fn is_predicted(&self, rig: &Rig, culprit: &str) {
        let &Self { name, code, step, .. } = self;
        let check = rig.kelson("check -f cluster.yaml --explain -o json").end().await;
        assert_eq!(check.status, 2, "{name}: {}", check.stderr);
        let (findings, needs) = (list(&check.stdout, "findings"), list(&check.stdout, "needs"));
        let blames = |finding: &Value| {
            finding["severity"] == "error"
                && finding["code"] == code
                && finding["message"].to_string().contains(culprit)
        };
        assert!(findings.iter().any(blames), "{name}: no {code} about {culprit} in {findings:#?}");

        let mut failing = needs.iter().filter(|need| need["verdict"] == "fails");
        // The control plane signs the workers' downloads, so its faults may be theirs too.
        let alarm =
            failing.clone().find(|need| need["subject"] == SOUND && self.group() != CONTROL_PLANE);
        assert_eq!(alarm, None, "{name}: a false alarm");
        let first = failing.find(|need| need["subject"] == self.group());
        assert_eq!(
            first.map(|need| &need["step"]),
            Some(&step.name().into()),
            "{name}: {first:#?}"
        );
    }

    async fn happens_and_is_diagnosed(&self, rig: &Rig, culprit: &str) {
        let &Self { name, step, .. } = self;
        let machine = machine(rig, self.group()).await;
        eventually(&format!("{name} stops {step}"), async || {
            let console =
                rig.kelson(&format!("sandbox logs --console {machine}")).attempt().await?;
            match Progress::from_console(&console)
                .into_iter()
                .find(|progress| progress.outcome != Outcome::Done)
            {
                Some(Progress { step: stuck, outcome: Outcome::Failing { .. } })
                    if stuck == step =>
                {
                    Ok(())
                }
                other => Err(format!("it is at {other:?}")),
            }
        })
        .await;
        eventually(&format!("{name} is diagnosed"), async || {
            let diagnosis =
                rig.kelson(&format!("diagnose {machine} -f cluster.yaml -o json")).end().await;
            let names_it = |trouble: &Value| {
                trouble["step"] == step.name()
                    && trouble["permanent"] == true
                    && trouble["unmet"].to_string().contains(culprit)
            };
            let is_named = list(&diagnosis.stdout, "troubles").iter().any(names_it);
            is_named.then_some(()).ok_or_else(|| format!("{diagnosis:?}"))
        })
        .await;
    }
}

/// The ID of a group's one machine.
async fn machine(rig: &Rig, group: &str) -> String {
    eventually(&format!("{group} has a machine"), async || {
        rig.machines(group)
            .await
            .pop()
            .map(|machine| machine.instance)
            .ok_or_else(|| "it has none".to_owned())
    })
    .await
}

async fn instances(rig: &Rig) -> Vec<String> {
    rig.machines("").await.into_iter().map(|machine| machine.instance).collect()
}

/// One list of a command's JSON output.
fn list(output: &str, key: &str) -> Vec<Value> {
    let document: Value = serde_json::from_str(output).unwrap_or_default();
    document[key].as_array().cloned().unwrap_or_default()
}
