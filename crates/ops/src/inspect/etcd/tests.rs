use kelson_protocol::etcd::MemberState::{Empty, Follower, Isolated, Leader, Learner};
use serde_json::json;

use super::*;

const START: Timestamp = Timestamp::UNIX_EPOCH;
const DAY: Duration = Duration::from_hours(24);

/// Members `a`, `b` and so on of etcd `main`, in these states.
pub(crate) fn status_of(states: &[MemberState]) -> EtcdStatus {
    status_with(states, |_| {})
}

fn status_with(states: &[MemberState], change: impl Fn(&mut [Status])) -> EtcdStatus {
    let named = || ('a'..).map(String::from).zip(states.iter().copied());
    let members = named().map(|(name, _)| {
        json!({"group": name, "address": "", "etcd": {"main": {"name": name, "volume": name}}})
    });
    let members: Vec<_> = members.collect();
    let roster = json!({"kubernetes": "1.34.3", "groups": {}, "api_names": [], "members": members});
    let peers = || named().map(|(name, it)| Peer { name, votes: it != Learner }).collect();
    let statuses = named().map(|(instance, state)| {
        let view =
            MemberStatus { state, generation: Some(2), peers: peers(), ..MemberStatus::default() };
        let certificates = [("ca".into(), START + DAY * 100), ("node".into(), START + DAY * 30)];
        Status {
            instance,
            written: START,
            answers: START + DAY,
            etcd: [("main".into(), view)].into(),
            certificates: certificates.into(),
        }
    });
    let mut statuses: Vec<_> = statuses.collect();
    change(&mut statuses);
    let (roster, statuses) =
        (serde_json::from_value(roster).unwrap(), statuses.into_iter().map(Some));
    EtcdStatus::judge(
        &roster,
        2,
        &Orders::default(),
        statuses.collect(),
        Freshness::Answering(START + DAY),
    )
}

fn messages(problems: Vec<Problem>) -> Vec<String> {
    problems.into_iter().map(|problem| problem.message).collect()
}

fn main_of(status: &mut Status) -> &mut MemberStatus {
    status.etcd.get_mut("main").unwrap()
}

#[test]
fn each_way_of_not_being_whole_is_named() {
    assert_eq!(messages(status_of(&[Follower, Leader, Follower]).problems()), [""; 0]);
    assert_eq!(
        messages(status_of(&[Isolated, Empty, Empty]).problems()),
        ["etcd main has no quorum: a (isolated), b (empty), c (empty)"]
    );
    let status = status_with(&[Leader, Learner], |statuses| {
        main_of(&mut statuses[0]).peers.push(Peer { name: "z".into(), votes: true });
        main_of(&mut statuses[0]).alarms.insert("NOSPACE".into());
    });
    assert_eq!(
        messages(status.problems()),
        [
            "etcd main lacks the member b (learner)",
            "etcd main still counts z, which has left",
            "etcd main has the alarm NOSPACE"
        ]
    );
}

#[test]
fn neither_an_old_answer_nor_an_old_generation_makes_a_quorum() {
    let status = status_with(&[Leader, Follower], |statuses| {
        statuses[0].answers = START;
        main_of(&mut statuses[1]).generation = Some(1);
    });
    assert_eq!(
        messages(status.problems()),
        ["etcd main has no quorum: a (silent), b (superseded)"]
    );
}

#[test]
fn a_removed_member_is_not_taken_at_its_last_word() {
    let status =
        status_with(&[Leader, Follower], |statuses| main_of(&mut statuses[0]).peers.truncate(1));
    assert_eq!(messages(status.problems()), ["etcd main does not count the member b"]);
}

#[test]
fn only_the_member_that_leaves_may_be_unwell() {
    let holds_back = |states: &[_], leaving: &str| {
        !status_of(states).etcd[0].complaints(|member| member.group != leaving).is_empty()
    };
    assert!(!holds_back(&[Leader, Follower, Empty], "c"));
    assert!(holds_back(&[Leader, Follower, Empty], "a"));
    assert!(!holds_back(&[Empty], "a"));
}

#[test]
fn backups_and_certificates_lapse_with_time() {
    let mut status = status_of(&[Leader]);
    let lapses = |status: &EtcdStatus, after| -> Vec<_> {
        status.lapses(START + after).into_iter().map(|lapse| lapse.name).collect()
    };
    assert_eq!(lapses(&status, Duration::from_mins(9)), [""; 0]);
    assert_eq!(lapses(&status, Duration::from_mins(11)), ["main"]);
    status.etcd[0].last_backup = Some(START);
    assert_eq!(lapses(&status, Duration::from_mins(39)), [""; 0]);
    assert_eq!(lapses(&status, Duration::from_mins(41)), ["main"]);
    assert_eq!(lapses(&status, DAY * 24), ["main", "node"]);
    assert_eq!(lapses(&status, DAY * 71), ["main", "node", "ca"]);
}

#[test]
fn four_fifths_of_the_quota_or_the_volume_are_a_warning_and_no_reason_to_restore() {
    let with = |state, size, volume_free| {
        let room = Some(Room { quota: 100, volume_size: 1000, volume_free });
        status_with(&[state], |statuses| {
            (main_of(&mut statuses[0]).size, main_of(&mut statuses[0]).room) = (size, room);
        })
    };
    assert_eq!(with(Leader, 79, 201).warnings(), [""; 0]);
    assert!(with(Leader, 80, 900).warnings()[0].contains("80% of its quota"));
    assert!(with(Leader, 1, 200).warnings()[0].contains("80% of its volume"));

    let remedies =
        [with(MemberState::Down, 1, 0), with(MemberState::Down, 1, 900), with(Empty, 0, 1000)];
    assert_eq!(remedies.map(|status| status.remedy().contains("restore")), [false, false, true]);
}
