//! A store, what is deployed for it and the account around that, and the check's verdict on them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kelson_check::Report;
use kelson_iam::policy::{Policy, PrincipalKind, Statement};
use kelson_kops::{Contents, Depth, Entry, Layout, Read, Stored};
use kelson_manifest::{Code, Severity};
use kelson_model::kinds::{
    self, AutoscalingGroup, Disk, InterfaceAttachment, LaunchTemplate, Listener, LoadBalancer,
    Metadata, Placement, SubnetMapping, TargetType, UserData,
};
use kelson_model::survey::{
    Acl, AclRule, Bucket, Deployed, DeployedBalancer, DeployedGroup, DeployedMachine,
    DeployedVolume, HostedZone, KmsKey, Peer, Profile, Record, Route, RouteOrigin, RouteTable,
    Rule, SecurityGroup, Seen, Subnet, Survey, Traffic, UserOrRole, Vpc,
};
use kelson_model::{Account, Attr, Found, KindId, Owner, Ref};
use kelson_protocol::state::Location;
use serde_json::{Value, json};

use crate::written::{BUCKET, NAME, Written, addon};

pub(crate) const ZONES: [&str; 3] = ["a", "b", "c"];
pub(crate) const NOW: &str = "2098-01-01T00:10:00Z";
pub(crate) const GONE_IMAGE: &str = "ami-0dead0dead0dead00";
pub(crate) const BALANCER_ADDRESS: &str = "10.0.1.200";
pub(crate) const CLOUD_ROLE: &str = "arn:aws:iam::111122223333:role/cloud";
pub(crate) const PROVIDER: &str =
    "arn:aws:iam::111122223333:oidc-provider/issuer.s3.us-east-2.amazonaws.com/shop";
pub(crate) const KEY: &str = "arn:aws:kms:us-east-2:111122223333:key/own";

#[derive(Clone)]
pub(crate) struct Case {
    pub(crate) written: Written,
    /// The objects outside the cluster's folder, by their URLs.
    pub(crate) elsewhere: BTreeMap<String, String>,
    pub(crate) deployed: Deployed,
    pub(crate) vpc: Vpc,
    /// The roles, by name. Those of machines are in profiles of the same names.
    pub(crate) roles: BTreeMap<String, UserOrRole>,
    pub(crate) bucket: Bucket,
    pub(crate) records: BTreeMap<String, Vec<String>>,
    pub(crate) survey: Survey,
    pub(crate) has_image: bool,
    /// The URLs that may not be read.
    pub(crate) denied: Vec<String>,
}

impl Case {
    /// No DNS, a load balancer, Cilium, and a role for the cloud controller.
    pub(crate) fn without_dns() -> Self {
        let mut case = Self::new(&json!({
            "topology": {"dns": {"type": "None"}},
            "api": {"loadBalancer": {"class": "Network", "type": "Public"}},
            "networking": {"cilium": {"tunnel": "vxlan"}},
            "serviceAccountIssuerDiscovery": {"discoveryStore": "s3://issuer/shop", "enableAWSOIDCProvider": true},
        }));
        case.add_balancer();
        let cloud = addon("cloud", "registry.k8s.io/cloud:1", Some(CLOUD_ROLE));
        case.put("addons/aws-cloud-controller.addons.k8s.io/1.yaml", &cloud);
        let trust =
            Statement::trust(PrincipalKind::Federated, [PROVIDER], "sts:AssumeRoleWithWebIdentity");
        case.roles.insert("cloud".into(), role("cloud", trust));
        case.survey.providers.insert(PROVIDER, Seen::Found(vec!["amazonaws.com".into()]));
        for key in [".well-known/openid-configuration", "openid/v1/jwks"] {
            case.elsewhere.insert(format!("s3://issuer/shop/{key}"), "{}".into());
        }
        case.updated()
    }

    /// A public zone, no load balancer, and Calico.
    pub(crate) fn with_dns() -> Self {
        Self::new(&json!({"networking": {"calico": {"encapsulationMode": "ipip"}}})).updated()
    }

    pub(crate) fn new(spec: &Value) -> Self {
        let everything =
            Rule { traffic: Traffic::ALL, peer: Peer::Cidr(ANYWHERE.parse().unwrap()) };
        let group = |id: &str| SecurityGroup {
            id: id.into(),
            inbound: vec![everything.clone()],
            outbound: vec![everything.clone()],
            ..SecurityGroup::default()
        };
        let cidr = ANYWHERE.parse().unwrap();
        let open = vec![AclRule { number: 100, allow: true, traffic: Traffic::ALL, cidr }];
        let way_out =
            Route { cidr, target: "igw-1".into(), blackhole: false, origin: RouteOrigin::Static };
        let subnets = ZONES.iter().zip(1..).map(|(zone, n)| Subnet {
            id: format!("subnet-{zone}"),
            zone: format!("us-east-2{zone}"),
            cidr: format!("10.0.{n}.0/24").parse().ok(),
            ..Subnet::default()
        });
        let table = RouteTable {
            id: "rtb-1".into(),
            main: true,
            routes: vec![way_out],
            ..RouteTable::default()
        };
        let vpc = Vpc {
            id: "vpc-1".into(),
            cidrs: vec!["10.0.0.0/16".parse().unwrap()],
            dns_support: Seen::Found(true),
            dhcp: Seen::Absent,
            internet_gateway: Seen::Found("igw-1".into()),
            subnets: Seen::Found(subnets.collect()),
            route_tables: Seen::Found(vec![table]),
            acls: Seen::Found(vec![Acl {
                default: true,
                inbound: open.clone(),
                outbound: open,
                ..Acl::default()
            }]),
            endpoints: Seen::Found(Vec::new()),
            security_groups: Seen::Found(["sg-masters", "sg-nodes", "sg-api"].map(group).into()),
            ..Vpc::default()
        };
        let of_ec2 =
            Statement::trust(PrincipalKind::Service, ["ec2.amazonaws.com"], "sts:AssumeRole");
        let roles = ["masters", "nodes"].map(|it| format!("{it}.{NAME}"));
        let addresses = Vec::from(ZONES.map(address_of));
        let records = ["api", "api.internal", "kops-controller.internal"];
        let mut case = Self {
            written: Written::new(&ZONES, spec),
            elsewhere: BTreeMap::new(),
            deployed: Deployed { key_pairs: ["admin".into()].into(), ..Deployed::default() },
            vpc,
            roles: roles.map(|name| (name.clone(), role(&name, of_ec2.clone()))).into(),
            bucket: Bucket {
                policy: Seen::Absent,
                is_versioned: Seen::Found(true),
                ..Bucket::default()
            },
            records: records.map(|it| (format!("{it}.{NAME}"), addresses.clone())).into(),
            survey: Survey::default(),
            has_image: true,
            denied: Vec::new(),
        };
        for zone in ZONES {
            case.add_zone(zone);
        }
        case.add_group("nodes", "nodes", "a");
        case
    }

    /// Has a customer's key encrypt the bucket and etcd's volumes.
    pub(crate) fn encrypted(mut self) -> Self {
        let policy = Statement::allow(["kms:*"], ["*"]).to(PrincipalKind::Aws, ["111122223333"]);
        let policy = Seen::Found(Policy::from_iter([policy]));
        let key = KmsKey { arn: KEY.into(), state: "Enabled".into(), policy, ..KmsKey::default() };
        self.survey.keys.insert(KEY, Seen::Found(key));
        self.bucket.key = Seen::Found(KEY.into());
        for it in &mut self.deployed.etcd_volumes {
            it.volume.resource.disk.key = Some(KEY.into());
        }
        self
    }

    /// Gives each launch template the user data for what the store has now.
    pub(crate) fn updated(mut self) -> Self {
        let address = self.deployed.balancers.first().map(|_| BALANCER_ADDRESS);
        for (name, group) in &mut self.deployed.groups {
            let text = self.written.user_data(name, address);
            group.template.as_mut().unwrap().user_data = Some(UserData { text, compressed: false });
        }
        self
    }

    pub(crate) fn but(&self, damage: impl FnOnce(&mut Self)) -> Self {
        let mut case = self.clone();
        damage(&mut case);
        case
    }

    pub(crate) fn put(&mut self, path: &str, text: &str) {
        self.written.objects.insert(path.to_owned(), text.to_owned());
    }

    #[track_caller]
    pub(crate) fn remove(&mut self, path: &str) {
        self.written.objects.remove(path).unwrap();
    }

    /// Changes a JSON object of the store.
    pub(crate) fn edit(&mut self, path: &str, change: impl FnOnce(&mut Value)) {
        let mut value = serde_json::from_str(&self.written.objects[path]).unwrap();
        change(&mut value);
        self.put(path, &format!("{value:#}"));
    }

    /// Changes the Cluster's spec, both as it is written and as it was applied.
    pub(crate) fn respecify(&mut self, change: impl Fn(&mut Value)) {
        for path in ["config", "cluster-completed.spec"] {
            self.edit(path, |cluster| change(&mut cluster["spec"]));
        }
    }

    pub(crate) fn group(&mut self, name: &str) -> &mut DeployedGroup {
        self.deployed.groups.get_mut(name).unwrap()
    }

    pub(crate) fn template(&mut self, group: &str) -> &mut LaunchTemplate {
        self.group(group).template.as_mut().unwrap()
    }

    pub(crate) fn add_group(&mut self, name: &str, plural: &str, zone: &str) {
        let scaling = AutoscalingGroup {
            name: format!("{name}.{NAME}"),
            min: 1,
            max: 1,
            placement: Placement::Subnets([Ref::new(format!("subnet-{zone}"))].into()),
            template: Ref::new(format!("lt-{name}")),
            mix: None,
            target_groups: [].into(),
            classic_balancers: [].into(),
            suspended: [].into(),
            metrics: [].into(),
            max_lifetime: None,
            protect_from_scale_in: false,
            capacity_rebalance: false,
            warm_pool: None,
        };
        let template = LaunchTemplate {
            name: scaling.name.clone(),
            image: "ami-1".into(),
            instance_type: "t3.medium".into(),
            key_name: Some("admin".into()),
            profile: Ref::new(format!("{plural}.{NAME}")),
            network: InterfaceAttachment::Own {
                groups: [Ref::new(format!("sg-{plural}"))].into(),
                public_ip: true,
            },
            devices: [].into(),
            metadata: Metadata { tokens_required: true, hop_limit: 1 },
            detailed_monitoring: false,
            ebs_optimized: None,
            cpu_credits: None,
            tenancy: None,
            spot: None,
            user_data: None,
            machine_tags: [].into(),
            interface_tags: [].into(),
        };
        let group = DeployedGroup {
            scaling: found(&scaling.name.clone(), scaling, &[]),
            version: "$Latest".into(),
            template: Some(template),
            lacks_metadata: false,
        };
        self.deployed.groups.insert(name.into(), group);
    }

    fn add_zone(&mut self, zone: &str) {
        let (group, place, id) =
            (format!("cp-{zone}"), format!("us-east-2{zone}"), format!("i-{zone}"));
        self.add_group(&group, "masters", zone);
        let cidr = "10.0.0.0/24".parse().unwrap();
        let subnet =
            kinds::Subnet { vpc: Ref::new("vpc-1"), zone: place.clone(), cidr, public_ips: true };
        let name = format!("{zone}.{NAME}");
        self.deployed.subnets.push(found(&format!("subnet-{zone}"), subnet, &[("Name", &name)]));
        let disk = Disk {
            size: 20,
            volume_type: "gp3".into(),
            iops: None,
            throughput: None,
            encrypted: true,
            key: None,
        };
        let tags = [
            ("Name", &*format!("{zone}.etcd-main.{NAME}")),
            ("k8s.io/etcd/main", &format!("{zone}/a,b,c")),
            ("k8s.io/role/control-plane", "1"),
            (&format!("kubernetes.io/cluster/{NAME}"), "owned"),
        ];
        let volume = found(&format!("vol-{zone}"), kinds::Volume { zone: place, disk }, &tags);
        self.deployed.etcd_volumes.push(DeployedVolume {
            volume,
            state: "in-use".into(),
            instance: Some(id.clone()),
        });
        self.deployed.machines.push(DeployedMachine {
            id,
            group,
            addresses: vec![address_of(zone)],
        });
    }

    pub(crate) fn add_balancer(&mut self) {
        let subnets = ZONES.map(|zone| SubnetMapping {
            subnet: Ref::new(format!("subnet-{zone}")),
            address: None,
            private_ip: None,
        });
        let balancer = LoadBalancer {
            name: "api-shop".into(),
            internal: false,
            subnets: subnets.into(),
            groups: [Ref::new("sg-api")].into(),
            cross_zone: true,
            access_logs: None,
        };
        let mut balancer = found("api-shop", balancer, &[("Name", &format!("api.{NAME}"))]);
        balancer.attrs.insert(Attr::DnsName, "api-shop.elb.example".into());
        let listeners = [443, 3988].map(|port| {
            let arn = format!("tg-{port}");
            let group = kinds::TargetGroup {
                name: arn.clone(),
                vpc: Ref::new("vpc-1"),
                port,
                protocol: "TCP".into(),
                target_type: TargetType::Instance,
                preserve_client_ip: true,
                deregistration_delay: 0,
                close_on_deregistration: false,
            };
            self.deployed.target_groups.insert(arn.clone(), group);
            for zone in ZONES {
                self.group(&format!("cp-{zone}"))
                    .scaling
                    .resource
                    .target_groups
                    .insert(Ref::new(&arn));
            }
            Listener { balancer: Ref::new("api-shop"), port, tls: None, targets: Ref::new(arn) }
        });
        let addresses = [(BALANCER_ADDRESS.parse().unwrap(), "subnet-a".to_owned())].into();
        self.deployed.balancers.push(DeployedBalancer {
            balancer,
            listeners: listeners.into(),
            addresses,
        });
    }

    /// The store as it is read, and each read that this took.
    pub(crate) fn read(&self, depth: Depth) -> (Contents, Vec<Read>) {
        let own = self.written.objects.iter();
        let mut all: BTreeMap<_, _> =
            own.map(|(path, it)| (format!("s3://{BUCKET}/{NAME}/{path}"), it)).collect();
        all.extend(self.elsewhere.iter().map(|(url, text)| (url.clone(), text)));
        let (mut contents, mut reads) = (Contents::new(Layout::around(&location())), Vec::new());
        while let Some(read) = contents.wanted(depth).pop() {
            reads.push(read.clone());
            let (Read::List(place) | Read::Get(place)) = read.clone();
            if self.denied.contains(&place.to_string()) {
                contents.failed(read, format!("{place} is denied"));
            } else if matches!(read, Read::Get(_)) {
                contents.got(
                    place.clone(),
                    all.get(&place.to_string()).map(|it| it.as_bytes().to_vec()),
                );
            } else {
                let entries = all.iter().filter(|(url, _)| url.starts_with(&format!("{place}/")));
                let entries = entries.map(|(url, text)| {
                    let entry = Entry {
                        size: text.len().try_into().unwrap(),
                        written: Timestamp::UNIX_EPOCH,
                    };
                    (url.splitn(4, '/').last().unwrap().to_owned(), entry)
                });
                contents.listed(place.clone(), entries.collect::<Vec<_>>());
            }
        }
        (contents, reads)
    }

    pub(crate) fn stored(&self) -> Stored {
        Stored::new(location(), self.read(Depth::Boot).0).unwrap()
    }

    pub(crate) fn check(&self) -> Report {
        let stored = self.stored();
        let model = stored.model(&self.deployed);
        let mut account = Account { survey: self.survey(), ..Account::default() };
        for key in model.lookups.keys().cloned() {
            match key.kind {
                KindId::Image if !self.has_image || key.name.contains(GONE_IMAGE) => {
                    _ = account.inventory.unanswered.insert(key, String::new());
                }
                KindId::Image => {
                    account.inventory.answers.insert(key, [(Attr::Name, "ubuntu-1".into())].into());
                }
                _ => account.inventory.answers.insert(key, [(Attr::ZoneId, "Z1".into())].into()),
            }
        }
        let report = stored.check(&self.deployed, &model, &account, NOW.parse().unwrap());
        assert!(kelson_check::graph(&model, &report).starts_with("<svg"));
        report
    }

    fn survey(&self) -> Survey {
        let mut survey = Survey { vpc: Seen::Found(self.vpc.clone()), ..self.survey.clone() };
        let operator =
            kelson_model::survey::Operator { account: "111122223333".into(), ..<_>::default() };
        survey.operator = Seen::Found(operator);
        survey.buckets.insert(BUCKET, Seen::Found(self.bucket.clone()));
        survey
            .roles
            .insert(CLOUD_ROLE, self.roles.get("cloud").cloned().map_or(Seen::Absent, Seen::Found));
        for name in ["masters", "nodes", "others"].map(|it| format!("{it}.{NAME}")) {
            let profile = self
                .roles
                .get(&name)
                .map(|it| Profile { arn: String::new(), role: Some(it.clone()) });
            survey.profiles.insert(name, profile.map_or(Seen::Absent, Seen::Found));
        }
        let records = self.records.iter().map(|(name, values)| Record {
            name: name.clone(),
            kind: "A".into(),
            values: values.clone(),
        });
        let records = Seen::Found(records.collect());
        let zone = HostedZone {
            id: "Z1".into(),
            name: "example.com".into(),
            records,
            ..HostedZone::default()
        };
        survey.zones = Seen::Found(vec![zone]);
        survey
    }

    /// The errors and the warnings, as they print.
    pub(crate) fn alarms(&self) -> Vec<String> {
        let findings = self.check().findings.into_iter();
        findings.filter(|it| it.severity != Severity::Note).map(|it| it.to_string()).collect()
    }

    #[track_caller]
    pub(crate) fn is_sound(&self) {
        assert_eq!(self.alarms(), [""; 0]);
    }

    /// Asserts an error with all of `words` in its message or its hint.
    #[track_caller]
    pub(crate) fn fails(&self, code: Code, words: &[&str]) {
        self.has(Severity::Error, code, words);
    }

    /// Asserts such a warning, and no error.
    #[track_caller]
    pub(crate) fn warns(&self, code: Code, words: &[&str]) {
        assert!(!self.check().has(Severity::Error), "{:#?}", self.alarms());
        self.has(Severity::Warning, code, words);
    }

    #[track_caller]
    pub(crate) fn has(&self, severity: Severity, code: Code, words: &[&str]) {
        let findings = self.check().findings;
        let is_it = |it: &kelson_manifest::Finding| {
            (it.severity, it.code) == (severity, code)
                && words.iter().all(|word| it.to_string().contains(word))
        };
        assert!(
            findings.iter().any(is_it),
            "no {severity}[{code}] with {words:?} in {:#?}",
            self.alarms()
        );
    }
}

const ANYWHERE: &str = "0.0.0.0/0";

pub(crate) fn location() -> Location {
    Location {
        bucket: BUCKET.into(),
        region: "us-east-2".into(),
        prefix: String::new(),
        cluster: NAME.into(),
    }
}

fn address_of(zone: &str) -> String {
    format!("10.0.{}.10", 1 + ZONES.iter().position(|it| *it == zone).unwrap())
}

/// A role that may do anything.
fn role(name: &str, trust: Statement) -> UserOrRole {
    UserOrRole {
        arn: format!("arn:aws:iam::111122223333:role/{name}"),
        trust: Some(Policy::from_iter([trust])),
        policies: vec![(name.to_owned(), Policy::from_iter([Statement::allow(["*"], ["*"])]))],
        ..UserOrRole::default()
    }
}

fn found<K>(id: &str, resource: K, tags: &[(&str, &str)]) -> Found<K> {
    let tags = tags.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    Found {
        name: id.into(),
        resource,
        attrs: [(Attr::Id, id.into())].into(),
        tags,
        owner: Owner::Cluster,
    }
}
