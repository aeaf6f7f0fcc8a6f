//! Plans, against an account that does just what it is told.

use std::collections::BTreeSet;

use itertools::Itertools;
use kelson_manifest::testing::{MINIMAL, PRIVATE_HA};
use kelson_model::kinds::{Volume, Vpc};
use kelson_model::{
    Action, Attr, Attrs, Blocker, Found, Inventory, Key, KindId, Model, Operation, Owner, Plan,
    Resource, Step, Variant, diff, teardown,
};

use crate::balancers::with_api_servers;
use crate::{IRSA, model};

#[derive(Default)]
pub(crate) struct Account {
    pub(crate) inventory: Inventory,
    made: usize,
}

impl Account {
    pub(crate) fn with(model: &Model) -> Self {
        let mut account = Self::default();
        account.apply(model);
        account
    }

    fn attrs(name: &str) -> Attrs {
        use Attr::*;
        let all = [
            Id,
            Arn,
            Name,
            AccountId,
            CidrBlock,
            DnsName,
            PrivateIp,
            PublicIp,
            RootDeviceName,
            Url,
            ZoneId,
        ];
        all.map(|attr| (attr, format!("{name}-{}", attr.name()))).into()
    }

    pub(crate) fn plan(&mut self, model: &Model) -> Plan {
        for key in model.lookups.keys() {
            self.inventory.answers.insert(key.clone(), Self::attrs(&key.kind.to_string()));
        }
        diff(model, &self.inventory)
    }

    fn apply(&mut self, model: &Model) {
        let plan = self.plan(model);
        self.execute(&plan);
        assert_eq!(summary(&self.plan(model)), "");
    }

    /// Always takes the last step that may run, which is the order least like the plan's own. As
    /// AWS does, it refuses to use what is not there and to delete what is in use.
    fn execute(&mut self, plan: &Plan) {
        let (steps, mut known, mut done) = (plan.steps(), plan.known.clone(), BTreeSet::new());
        while let Some(next) =
            (0..steps.len()).rfind(|i| !done.contains(i) && steps[*i].after.is_subset(&done))
        {
            let (key, found) = (steps[next].key, &mut self.inventory.found);
            let (wanted, attrs) = match steps[next].operation {
                Operation::Create(wanted) => {
                    self.made += 1;
                    (wanted, Self::attrs(&format!("{}{}", key.kind, self.made)))
                }
                Operation::Update(old, wanted) => {
                    found.retain(|each| each != old);
                    (wanted, old.attrs.clone())
                }
                Operation::Delete(old) => {
                    found.retain(|each| each != old);
                    let holds_on = |user: &&Found| {
                        let mut deletes = plan.changes.iter().filter(|it| it.action.deletes());
                        key.kind.traits().takes_users_along
                            || deletes.any(|it| it.found.as_ref() == Some(user))
                    };
                    let user = found
                        .iter()
                        .filter(holds_on)
                        .find(|each| each.resource.references().contains(old.handle()));
                    assert_eq!(user.map(Found::key), None, "{key} is in use");
                    done.insert(next);
                    continue;
                }
            };
            let resolved = wanted.filled(&known);
            assert_eq!(resolved.late_values(), BTreeSet::new(), "{key} comes too early");
            known.insert(key.clone(), attrs.clone());
            found.push(Found {
                name: key.name.clone(),
                resource: resolved.resource,
                attrs,
                tags: resolved.tags,
                owner: Owner::Kelson,
            });
            done.insert(next);
        }
        assert_eq!(done.len(), steps.len(), "steps wait for each other");
    }

    pub(crate) fn first(&mut self, kind: KindId) -> &mut Found {
        self.inventory
            .found
            .iter_mut()
            .find(|found| found.resource.kind() == kind)
            .expect("the cluster has one")
    }
}

fn summary(plan: &Plan) -> String {
    let lines = plan.changes.iter().map(|change| {
        let fields = change.differences.iter().map(|difference| &difference.field);
        let fields = if change.action == Action::Create {
            String::new()
        } else {
            fields.format(" ").to_string()
        };
        format!("{} {} {fields}", change.action, change.key).trim_end().to_owned()
    });
    lines.chain(plan.blockers.iter().map(Blocker::to_string)).join("\n")
}

#[test]
fn any_of_these_clusters_can_become_any_other_and_then_nothing() {
    let shapes: [&[&str]; 6] = [
        &[],
        &[IRSA],
        &["spec.topology.dns.type=None", "spec.api.loadBalancer.type=Internal"],
        &["spec.networkCIDR=172.20.0.0/15"],
        &["spec.subnets[3].cidr=172.20.12.0/22", "spec.subnets[1].egress=tgw-1"],
        &["spec.nodeTerminationHandler.enabled=false", "spec.networking={calico: {}}"],
    ];
    let models = shapes.map(|changes| model(PRIVATE_HA, changes));
    for (from, to) in
        models.iter().circular_tuple_windows().chain(models.iter().rev().tuple_windows())
    {
        let mut account = Account::with(from);
        account.apply(to);
        account.execute(&teardown(&account.inventory));
        assert_eq!(account.inventory.found, []);
    }
}

#[test]
fn a_listener_moves_after_its_new_targets_are_there_and_before_its_old_ones_leave() {
    let [by_instance, by_address] = [&with_api_servers(), PRIVATE_HA].map(|it| model(it, &[]));
    let waits = |from, to, later, earlier| {
        let plan = Account::with(from).plan(to);
        let steps = plan.steps();
        let changes = |kind| {
            let is_build = |step: &&Step<'_>| !matches!(step.operation, Operation::Delete(_));
            steps.iter().filter(is_build).filter(move |step| step.key.kind == kind)
        };
        let awaited = |step: &Step<'_>| {
            step.after.iter().filter(|it| steps[**it].key.kind == earlier).count()
        };
        changes(later).map(awaited).collect_vec()
    };
    let (group, listener) = (KindId::AutoscalingGroup, KindId::Listener);
    assert_eq!(waits(&by_instance, &by_address, listener, KindId::IpTarget), [3]);
    assert_eq!(waits(&by_instance, &by_address, group, listener), [1, 1, 1]);
    assert_eq!(waits(&by_address, &by_instance, listener, group), [3]);
    Account::with(&by_instance).apply(&by_address);
    Account::with(&by_address).apply(&by_instance);
}

#[test]
fn a_change_names_its_fields_and_touches_nothing_else() {
    let changed = model(MINIMAL, &["nodes:spec.maxSize=5", "nodes:spec.rootVolumeSize=200"]);
    insta::assert_snapshot!(summary(&Account::with(&model(MINIMAL, &[])).plan(&changed)), @r"
    update LaunchTemplate nodes.minimal.example.com block_device_mappings[0].ebs.volume_size
    update AutoscalingGroup nodes.minimal.example.com max_size
    ");
}

#[test]
fn losing_a_volume_the_vpc_or_a_groups_machines_is_destructive() {
    use KindId::{AutoscalingGroup as Group, Volume, Vpc};
    let mut account = Account::with(&model(MINIMAL, &[]));
    let mut destructive = |change| {
        account.plan(&model(MINIMAL, &[change])).destructive().map(|c| c.key.kind).collect_vec()
    };
    assert_eq!(destructive("spec.networkCIDR=172.20.0.0/15"), [Vpc, Group, Group]);
    assert_eq!(destructive("spec.subnets[0].cidr=172.20.128.0/20"), [Group, Group]);
    assert_eq!(destructive("spec.etcdClusters[0].etcdMembers[0].name=b"), [Volume]);
    assert_eq!(destructive("spec.etcdClusters[0].etcdMembers[0].volumeSize=40"), []);
}

#[test]
fn a_volume_that_the_account_encrypted_by_itself_stays() {
    let model = model(MINIMAL, &["spec.etcdClusters[0].etcdMembers[0].encryptedVolume=false"]);
    let mut account = Account::with(&model);
    for found in &mut account.inventory.found {
        if let Resource::Volume(volume) = &mut found.resource {
            let Volume { disk, .. } = &mut **volume;
            (disk.encrypted, disk.key) =
                (true, Some("arn:aws:kms:us-east-1:123456789012:key/default".into()));
        }
    }
    assert_eq!(summary(&account.plan(&model)), "");
}

#[test]
fn of_twins_the_unused_one_goes() {
    let model = model(MINIMAL, &[]);
    for position in [0, usize::MAX] {
        let mut account = Account::with(&model);
        let twin = Found { attrs: Account::attrs("twin"), ..account.first(KindId::Vpc).clone() };
        account.inventory.found.insert(position.min(account.inventory.found.len()), twin.clone());
        let plan = account.plan(&model);
        assert_eq!(
            plan.changes.iter().map(|c| (c.action, c.found.as_ref())).collect_vec(),
            [(Action::Delete, Some(&twin))]
        );
    }
}

#[test]
fn what_is_not_kelsons_is_never_changed() {
    let model = model(MINIMAL, &[]);
    let mut account = Account::with(&model);
    let role = account.first(KindId::Role);
    (role.owner, role.tags) = (Owner::Foreign, kelson_model::Tags::new());
    let taken = role.key();
    let claim = Found {
        name: "pvc".into(),
        owner: Owner::Cluster,
        ..account.first(KindId::Volume).clone()
    };
    account.inventory.found.push(claim);

    let plan = account.plan(&model);
    assert_eq!((plan.changes.len(), plan.blockers), (0, vec![Blocker::Taken(taken.clone())]));
    let removed =
        teardown(&account.inventory).changes.into_iter().map(|change| change.key).collect_vec();
    assert!(removed.contains(&Key::of::<Volume>("pvc")) && !removed.contains(&taken));
}

#[test]
fn drift_is_repaired_and_others_tags_are_left_alone() {
    let model = model(MINIMAL, &[]);
    let mut account = Account::with(&model);
    let vpc = account.first(KindId::Vpc);
    vpc.resource =
        Vpc { dns_hostnames: false, ..Vpc::within(&vpc.resource).unwrap().clone() }.wrap();
    vpc.tags.extend([
        ("Name".to_owned(), "renamed".to_owned()),
        ("billing".to_owned(), "42".to_owned()),
    ]);
    assert_eq!(
        summary(&account.plan(&model)),
        "update Vpc minimal.example.com enable_dns_hostnames tags.Name"
    );
}

#[test]
fn terraforms_mark_is_no_drift() {
    let model = model(MINIMAL, &[]);
    let mut account = Account::with(&model);
    for found in &mut account.inventory.found {
        found.tags.insert("kelson/terraform".to_owned(), "true".to_owned());
    }
    assert_eq!(summary(&account.plan(&model)), "");
}
