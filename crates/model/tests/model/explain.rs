//! Plans in their reader's words.

use itertools::Itertools;
use kelson_manifest::testing::{MINIMAL, PRIVATE_HA, cluster, edit};
use kelson_manifest::{Documents, Sources, read};
use kelson_model::explain::{
    Comparison, Explanation, Fate, Launch, Machine, ShownChange, foreign_rules,
};
use kelson_model::kinds::{Direction, LaunchTemplate, Peer, SecurityGroupRule, Traffic};
use kelson_model::{Attr, Inputs, KindId, Model, Owner, Variant, build};
use kelson_protocol::{Arch, Sha256};
use serde_json::json;

use crate::plans::Account;
use crate::{inputs, model};

/// A cluster that runs the manifest `applied`, with as many machines as each group may have.
struct Running {
    applied: String,
    model: Model,
    account: Account,
    machines: Vec<Machine>,
    /// What the next plan is made with.
    inputs: Inputs,
}

impl Running {
    fn new(manifest: &str, changes: &[&str]) -> Self {
        let (applied, model) = (edit(manifest, changes), model(manifest, changes));
        let machines = model.cluster.groups.iter().flat_map(|group| {
            let group_name = group.name.to_string();
            let machine = Machine { group: group_name, is_serving: true, launch: Launch::Latest };
            vec![machine; *group.max_size as usize]
        });
        let (account, inputs) = (Account::with(&model), inputs(&model.cluster));
        Self { applied, machines: machines.collect(), model, account, inputs }
    }

    fn after(&mut self, changes: &[&str]) -> Explanation {
        self.explain(&self.applied.clone(), &edit(&self.applied, changes))
    }

    /// The plan of `wanted`, where `recorded` is taken to be what was last applied.
    fn explain(&mut self, recorded: &str, wanted: &str) -> Explanation {
        let sources = |text: &str| Sources::single("cluster.yaml", text);
        let [before, after] =
            [recorded, wanted].map(|it| Documents::parse(&sources(it)).expect("valid YAML"));
        let model_of = |documents: &Documents| {
            build(&read(&sources(&documents.to_string())).cluster?, &self.inputs).ok()
        };
        let (former, model) =
            (model_of(&before), build(&cluster(wanted), &self.inputs).expect("a model"));
        let plan = self.account.plan(&model);
        let comparison = Comparison { plan: &plan, model: &model, former: former.as_ref() };
        let stored = comparison
            .configs_to_read()
            .map(|(group, hash)| (hash, json!(self.model.groups[group].config)));
        Explanation {
            settings: comparison.settings(&before, &after, model_of),
            causes: comparison.causes(&self.inputs.agents, &stored.collect()),
            changes: comparison.changes(),
            outlook: comparison.outlook(&self.account.inventory, &self.machines),
            ..Explanation::default()
        }
    }
}

fn shown(from: Option<&String>, to: Option<&String>) -> String {
    [from, to].map(|value| value.map_or("-", String::as_str)).join(" -> ")
}

fn settings(explanation: &Explanation) -> Vec<String> {
    let lines = explanation.settings.iter().map(|it| {
        format!("{}: {} {:?}", it.field, shown(it.from.as_ref(), it.to.as_ref()), it.groups)
    });
    lines.collect()
}

fn causes(explanation: &Explanation) -> Vec<String> {
    explanation.causes.iter().map(|it| format!("{} {:?}", it.message, it.groups)).collect()
}

/// The keys and statements that change in the resources whose names start with `name`.
fn parts(explanation: &Explanation, name: &str) -> Vec<String> {
    let changes = explanation.changes.iter().filter(|change| change.name.starts_with(name));
    let parts = changes.flat_map(|change| &change.fields).flat_map(|field| &field.parts);
    let lines = parts.map(|it| {
        it.key.iter().cloned().chain([shown(it.from.as_ref(), it.to.as_ref())]).join(": ")
    });
    lines.collect()
}

fn effects(explanation: &Explanation) -> Vec<(Fate, &str, usize)> {
    explanation.outlook.effects.iter().map(|it| (it.fate, &*it.group, it.count)).collect()
}

const ROOMY: &[&str] = &["nodes:spec.minSize=3", "nodes:spec.maxSize=5"];

#[test]
fn each_setting_is_said_once_with_its_own_groups_and_its_echoes_are_folded() {
    let explained = Running::new(MINIMAL, ROOMY).after(&[
        "spec.kubelet.maxPods=50",
        "spec.kubeAPIServer.auditLogMaxAge=7",
        "spec.rollingUpdate.maxSurge=2",
        "nodes:spec.machineType=m6i.large",
        "nodes:spec.nodeLabels.env=prod",
    ]);
    assert_eq!(
        settings(&explained),
        [
            r#"kubeAPIServer.auditLogMaxAge: - -> 7 ["control-plane-us-east-1a"]"#,
            r#"kubelet.maxPods: - -> 50 ["nodes"]"#,
            "rollingUpdate.maxSurge: - -> 2 []",
            r#"machineType: t3.medium -> m6i.large ["nodes"]"#,
            r#"nodeLabels.env: - -> prod ["nodes"]"#,
        ]
    );
    assert_eq!(causes(&explained), [""; 0]);
    assert!(explained.changes.len() > 2 && explained.changes.iter().all(|change| change.folded));
    assert_eq!(
        effects(&explained),
        [(Fate::Roll, "control-plane-us-east-1a", 1), (Fate::Roll, "nodes", 5)]
    );
}

#[test]
fn drift_is_not_folded_into_a_setting() {
    let mut running = Running::new(MINIMAL, &[]);
    let found = running.account.first(KindId::LaunchTemplate);
    let template = LaunchTemplate::within(&found.resource).unwrap().clone();
    found.resource = LaunchTemplate { instance_type: "x1.huge".into(), ..template }.wrap();
    let machine_type = "control-plane-us-east-1a:spec.machineType=m6i.large";
    for setting in ["spec.kubelet.maxPods=50", machine_type] {
        let explained = running.after(&[setting]);
        let fields = explained.changes.iter().flat_map(|change| &change.fields);
        let open = fields.filter(|it| !it.folded).map(|it| &it.difference.field).collect_vec();
        assert_eq!(open, ["instance_type"]);
    }
}

#[test]
fn user_data_that_was_changed_by_hand_is_not_put_down_to_the_agent() {
    let causes_after = |change: fn(&str) -> String, agent: Option<&str>| {
        let mut running = Running::new(MINIMAL, &[]);
        running.inputs.agents.extend(agent.map(|text| (Arch::Amd64, Sha256::of(text))));
        let found = running.account.first(KindId::LaunchTemplate);
        let mut template = LaunchTemplate::within(&found.resource).unwrap().clone();
        template.user_data.iter_mut().for_each(|it| it.text = change(&it.text));
        found.resource = template.wrap();
        running.after(&[]).causes.into_iter().map(|cause| cause.message).collect_vec()
    };
    assert_eq!(causes_after(|text| format!("{text}true"), None), ["the user data"]);
    assert_eq!(causes_after(|_| "true".to_owned(), None), ["the user data"]);
    assert_eq!(
        causes_after(|text| format!("{text}true"), Some("newer")),
        ["a new agent", "the user data"]
    );
}

#[test]
fn what_changes_machines_beside_the_settings_is_named() {
    let mut running = Running::new(MINIMAL, &[]);
    running.inputs.agents.insert(Arch::Amd64, Sha256::of("newer"));
    running.inputs.revision.control_plane += 1;
    let found = running.account.first(KindId::LaunchTemplate);
    let template = LaunchTemplate::within(&found.resource).unwrap().clone();
    found.resource = LaunchTemplate { image: "ami-old".into(), ..template }.wrap();

    let said = causes(&running.after(&["spec.kubelet.maxPods=50"]));
    assert_eq!(said.len(), 3, "{said:?}");
    assert_eq!(said[0], r#"a new agent ["control-plane-us-east-1a", "nodes"]"#);
    assert!(said[1].starts_with("a new image: ami-old -> "), "{said:?}");
    assert_eq!(said[2], r#"a rotation of the cluster's keys ["control-plane-us-east-1a"]"#);
}

#[test]
fn without_a_record_of_the_last_apply_the_configurations_are_compared() {
    let wanted = edit(MINIMAL, &["nodes:spec.kubelet.maxPods=50"]);
    let said = causes(&Running::new(MINIMAL, &[]).explain(&wanted, &wanted));
    let ending = r#"kubelet.config.maxPods: (unset) -> 50 ["nodes"]"#;
    assert!(said.len() == 1 && said[0].ends_with(ending), "{said:?}");
}

#[test]
fn no_secret_shows_whether_it_comes_changes_or_goes() {
    let with = |secret: &str| {
        let changes = [
            "spec.networking={amazonvpc: {env: [{name: A, value: SECRET}]}}",
            "spec.fileAssets=[{name: f, path: /etc/f, content: SECRET}]",
            "spec.hooks=[{name: h.service, manifest: ExecStart=/bin/SECRET}]",
            "spec.hooks=[{name: c, execContainer: {image: i, command: [SECRET], environment: {A: SECRET}}}]",
            "spec.kubeAPIServer.env=[{name: A, value: SECRET}]",
            "spec.containerd.configAdditions={a.auth.password: SECRET, b.header: SECRET}",
            "spec.cloudConfig.vSpherePassword=SECRET",
            "spec.kubeDNS.podAnnotations={a: SECRET}",
            "nodes:spec.additionalUserData=[{name: u.sh, type: text/x-shellscript, content: SECRET}]",
        ];
        let changes = changes.map(|change| change.replace("SECRET", secret));
        let addons = json!({
            "kelson/addon.shop": format!(
                "chart: oci://me:{secret}@example.com/shop\nversion: 1.0.0\n\
                 values: {{dsn: {secret}, args: [{secret}], db: {{pin: 4711}}}}"
            ),
            "kelson/addon.aws-ebs-csi-driver": format!("values: {{extra: {secret}}}"),
        });
        let manifest = edit(MINIMAL, &changes.each_ref().map(String::as_str));
        let manifest =
            manifest.replacen("metadata:\n", &format!("metadata:\n  annotations: {addons}\n"), 1);
        let head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: s, namespace: default}";
        format!("{manifest}---\n{head}\ndata: {{name: {secret}}}\n")
    };
    let (plain, first, second) = (MINIMAL.to_owned(), with("hunter2"), with("hunter3"));
    for (applied, wanted) in [(&plain, &first), (&first, &second), (&second, &plain)] {
        let mut running = Running::new(applied, &[]);
        for recorded in [applied, wanted] {
            let said = format!("{:?}", running.explain(recorded, wanted));
            let leak = said.find("hunter").or(said.find("4711"));
            assert_eq!(leak.map(|at| &said[at - 200..at]), None);
            assert!(said.contains("(hidden)"));
        }
        let changes = running.account.plan(&model(wanted, &[])).changes;
        let bare = changes.iter().map(ShownChange::from).collect_vec();
        assert!(!json!(bare).to_string().contains("hunter"));
    }
    let said = settings(&Running::new(&first, &[]).explain(&first, &second)).join("\n");
    for field in ["fileAssets[f].content", "kelson/addon.shop.values.dsn", "data.name"] {
        assert!(said.contains(&format!("{field}: (hidden) -> (hidden)")), "{said}");
    }
}

#[test]
fn a_list_is_compared_by_its_items_names_and_by_their_order() {
    let file = |name: &&str| format!("{{name: {name}, path: /etc/{name}, content: x}}");
    let with = |names: &[&str]| {
        edit(MINIMAL, &[&format!("nodes:spec.fileAssets=[{}]", names.iter().map(file).join(", "))])
    };
    let before = with(&["a", "b"]);
    assert_eq!(
        settings(&Running::new(&before, &[]).explain(&before, &with(&["c", "b", "a"]))),
        [
            r#"fileAssets (order): [a, b] -> [b, a] ["nodes"]"#,
            r#"fileAssets[c].content: - -> (hidden) ["nodes"]"#,
            r#"fileAssets[c].path: - -> /etc/c ["nodes"]"#,
        ]
    );
}

#[test]
fn an_addon_is_compared_by_key_and_says_if_its_pods_wait_for_a_roll() {
    let explained = Running::new(PRIVATE_HA, &[]).after(&["spec.networking.cilium.tunnel=geneve"]);
    assert_eq!(parts(&explained, "addon-"), ["release.values.tunnelProtocol: vxlan -> geneve"]);
    assert_eq!(explained.outlook.rolled_addons, ["cilium"]);
}

#[test]
fn a_policy_is_compared_by_statement() {
    let with = |statements: &[(&str, &[&str])]| {
        let statements = statements.iter().map(|(resource, actions)| {
            json!({"Effect": "Allow", "Action": actions, "Resource": resource})
        });
        let policy = json!(statements.collect_vec());
        edit(MINIMAL, &[&format!("spec.additionalPolicies={{node: '{policy}'}}")])
    };
    let before = with(&[("*", &["sqs:A", "sqs:B"]), ("arn:aws:s3:::a", &["s3:C"])]);
    let after = with(&[("*", &["sqs:A", "sqs:D"]), ("arn:aws:sns:::b", &["sns:E"])]);
    let said = parts(&Running::new(&before, &[]).explain(&before, &after), "");
    assert_eq!(
        said.into_iter().sorted().collect_vec(),
        [
            "- -> Allow sns:E on arn:aws:sns:::b",
            "- -> Allow sqs:D on *",
            "Allow s3:C on arn:aws:s3:::a -> -",
            "Allow sqs:B on * -> -",
        ]
    );
}

#[test]
fn machines_that_go_start_or_stay_are_counted() {
    let mut running = Running::new(MINIMAL, ROOMY);
    let smaller = running.after(&["nodes:spec.minSize=1", "nodes:spec.maxSize=2"]);
    assert_eq!(effects(&smaller), [(Fate::Stay, "nodes", 1), (Fate::ScaleIn, "nodes", 3)]);
    let larger = running.after(&["nodes:spec.minSize=7", "nodes:spec.maxSize=7"]);
    assert_eq!(effects(&larger), [(Fate::Start, "nodes", 2)]);

    let applied = running.applied.clone();
    let renamed = running.explain(&applied, &applied.replace("name: nodes", "name: pool"));
    assert_eq!(effects(&renamed), [(Fate::Start, "pool", 3), (Fate::Delete, "nodes", 5)]);
}

#[test]
fn a_change_that_is_taken_back_outdates_only_the_machines_that_had_it() {
    let original = Running::new(MINIMAL, ROOMY).account.inventory;
    let (_, template) =
        original.all::<LaunchTemplate>().find(|(it, _)| it.name.starts_with("nodes.")).unwrap();
    let mut running = Running::new(&edit(MINIMAL, ROOMY), &["nodes:spec.kubelet.maxPods=50"]);
    for machine in running.machines.iter_mut().filter(|it| it.group == "nodes").take(4) {
        machine.launch = Launch::Earlier(template.clone().into());
    }
    assert_eq!(effects(&running.after(&[])), [(Fate::Roll, "nodes", 4)]);
    assert_eq!(effects(&running.after(&["nodes:spec.kubelet"])), [(Fate::Roll, "nodes", 1)]);
}

#[test]
fn only_rules_that_nobody_asked_for_are_foreign() {
    let Running { model, mut account, .. } = Running::new(MINIMAL, &[]);
    let mut added = account.first(KindId::SecurityGroupRule).clone();
    let rule = SecurityGroupRule::within(&added.resource).unwrap().clone();
    // As under Terraform, the manifest's own rules have no mark.
    let rules = account.inventory.found.iter_mut().filter(|it| it.key().kind == added.key().kind);
    rules.for_each(|found| found.owner = Owner::Parent);
    let range = |text: &str| Peer::Range(text.parse().unwrap());
    added.attrs.insert(Attr::Id, "sgr-1".into());
    for (owner, direction, traffic, peer) in [
        (Owner::Parent, Direction::Ingress, Traffic::Tcp(4001, 4001), range("0.0.0.0/0")),
        (Owner::Parent, Direction::Egress, Traffic::Udp(1, 9), Peer::PrefixList("pl-1".into())),
        (Owner::Parent, Direction::Egress, Traffic::All, range("::/0")),
        (Owner::Cluster, Direction::Ingress, Traffic::Tcp(30080, 30080), range("0.0.0.0/0")),
    ] {
        added.resource = SecurityGroupRule { direction, traffic, peer, ..rule.clone() }.wrap();
        added.owner = owner;
        account.inventory.found.push(added.clone());
    }
    let known = account.plan(&model).known;
    let said = foreign_rules(&model, &account.inventory, &known);
    let said = said.iter().map(|rule| rule.to_string().replace(&rule.group, "it")).collect_vec();
    assert_eq!(
        said,
        ["it allows udp 1-9 to pl-1 (sgr-1)", "it allows tcp 4001 from 0.0.0.0/0 (sgr-1)"]
    );
}
