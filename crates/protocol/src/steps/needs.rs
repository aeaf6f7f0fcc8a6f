use kelson_iam::Partition;
use kelson_iam::policy::Operator;

use super::{AgentStep, Condition, Context, Need, Permission, StepId, Target};
use crate::{Role, ports, tags};

fn allowed(action: &'static str, resource: String, reason: &'static str) -> Need {
    Need::Allowed(Permission { action, resource, condition: None, reason })
}

fn allowed_if(
    condition: &Condition,
    action: &'static str,
    resource: String,
    reason: &'static str,
) -> Need {
    Need::Allowed(Permission { action, resource, condition: Some(condition.clone()), reason })
}

pub(super) fn control_plane(port: u16) -> Need {
    Need::Reach { to: Target::ControlPlane, port }
}

impl Context<'_> {
    pub(super) fn needs(&self, step: StepId) -> Vec<Need> {
        let trusted = self.config.role.reads_state();
        let step = match step {
            StepId::FetchAgent if trusted => {
                let agents = self.state.agents() + "*";
                return [self.s3(), self.read([agents], "download the agent")].concat();
            }
            StepId::FetchAgent => return [vec![control_plane(ports::JOIN)], self.s3()].concat(),
            StepId::Agent(step) => step,
        };
        match step {
            AgentStep::ReadConfig if trusted => self.read_config(),
            AgentStep::ReadConfig => vec![control_plane(ports::JOIN)],
            AgentStep::ReceiveKeys => self.receive_keys(),
            AgentStep::DeliverKeys => self.deliver_keys(),
            AgentStep::ServeJoins => self.serve_joins(),
            AgentStep::InstallAssets if trusted => self.stock_assets(),
            AgentStep::InstallAssets => self.s3(),
            AgentStep::AttachVolumes => self.attach_volumes(),
            AgentStep::StartEtcd => self.start_etcd(),
            AgentStep::StartControlPlane => self.start_control_plane(),
            AgentStep::EnterService => self.enter_service(),
            AgentStep::Join if !trusted => vec![control_plane(ports::JOIN)],
            AgentStep::Join if self.config.network.pods.is_none() => self.count_addresses(),
            AgentStep::StartKubelet => vec![control_plane(ports::API)],
            AgentStep::PrepareHost | AgentStep::Join => vec![],
        }
    }

    fn read_config(&self) -> Vec<Need> {
        let state = self.state;
        let mut objects = vec![state.node_configs() + "*", state.roster()];
        let reads_keys = !self.config.keys_on_volume() || self.has_readers_of_keys;
        objects.extend(reads_keys.then(|| state.keys()));
        objects.extend(self.config.role.serves_api().then(|| state.secrets() + "*"));
        // S3 tells a missing object from a forbidden one only to those who may list, and that
        // test need not carry a prefix.
        let inside = Condition {
            operator: Operator::STRING_LIKE.if_exists(),
            key: "s3:prefix".into(),
            value: state.root() + "*",
        };
        let list =
            allowed_if(&inside, "s3:ListBucket", state.bucket_arn(), "see what the state holds");
        let read = self.read(objects, "read what the machine is to run with");
        [read, vec![list, self.write(&state.reports(), "report on boots")], self.bucket_key()]
            .concat()
    }

    /// The right to use the bucket's key. The manifest does not say whether that is a customer key.
    fn bucket_key(&self) -> Vec<Need> {
        let region = &self.state.region;
        let value = self.partition().via_service("s3", region);
        let via_s3 =
            Condition { operator: Operator::STRING_EQUALS, key: "kms:ViaService".into(), value };
        let keys = self.partition().arn("kms", region, "*", "key/*");
        let reason = "use a state bucket that a customer key encrypts";
        ["kms:Decrypt", "kms:GenerateDataKey"]
            .map(|action| allowed_if(&via_s3, action, keys.clone(), reason))
            .into()
    }

    /// The keys are kept on a volume of etcd's, so this step is the first to attach one.
    fn receive_keys(&self) -> Vec<Need> {
        let state = self.state;
        let mut needs = self.attach_volumes();
        if self.config.keys_handed_over() {
            let reason = "take the keys, once";
            needs.extend(self.read([state.hand_overs() + "*"], reason));
            needs.push(self.write(&state.hand_overs(), reason));
        } else {
            needs
                .extend(self.read([state.bootstrap_authorisation()], "see whether keys will come"));
        }
        needs.push(self.write(&state.bootstrap_holdings(), "say which keys the volume holds"));
        needs
    }

    fn deliver_keys(&self) -> Vec<Need> {
        let (state, deliveries) = (self.state, self.state.bootstrap_deliveries());
        let records = [
            state.bootstrap_authorisation(),
            state.bootstrap_holdings() + "*",
            format!("{deliveries}*"),
        ];
        let mut needs =
            self.read(records, "see which control-plane nodes may have the keys, and lack them");
        needs.push(self.write(&deliveries, "serve each control-plane node only once"));
        needs.push(control_plane(ports::KEYS));
        [needs, self.serve_joins()].concat()
    }

    /// Whoever asks for certificates or keys is identified in the same way.
    fn serve_joins(&self) -> Vec<Need> {
        let mut needs = [self.service("sts"), self.service("ec2")].concat();
        needs.push(allowed(
            "ec2:DescribeInstances",
            "*".into(),
            "identify the machines that ask, and see which are gone",
        ));
        if self.foreign_profiles {
            let profiles = self.partition().arn("iam", "", "*", "instance-profile/*");
            needs.extend(self.service("iam"));
            needs.push(allowed(
                "iam:GetInstanceProfile",
                profiles,
                "find the role in a user's own instance profile",
            ));
        }
        needs
    }

    fn stock_assets(&self) -> Vec<Need> {
        let assets = self.state.assets() + "*";
        // Every machine runs these as root, so a control-plane node may add one and may replace
        // none. AWS documents that the key is there, but not its value.
        let if_absent = Condition {
            operator: Operator::NULL,
            key: "s3:if-none-match".into(),
            value: "*".into(),
        };
        let reason = "copy assets from upstream, once";
        let add = allowed_if(&if_absent, "s3:PutObject", self.state.arn(&assets), reason);
        let mut needs = self.read([assets], "install assets, and hand them to workers");
        needs.push(add);
        if let Some(place) = self.config.versions.mirror_in_s3() {
            let files = self.partition().arn("s3", "", "", &format!("{place}/*"));
            needs.push(allowed("s3:GetObject", files, "copy assets from the file repository"));
            return needs;
        }
        // The hosts are the same for every architecture.
        let urls = self
            .config
            .programs()
            .map(|program| self.config.versions.asset(program, crate::Arch::Amd64).url());
        for url in urls.filter_map(|url| url::Url::parse(&url).ok()) {
            let (host, port) =
                (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(443));
            for need in self.reach(Target::AssetSource(host.to_owned()), host, port) {
                if !needs.contains(&need) {
                    needs.push(need);
                }
            }
        }
        needs
    }

    fn attach_volumes(&self) -> Vec<Need> {
        const KEY_USE: [&str; 3] =
            ["kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKeyWithoutPlaintext"];
        const KEY_REASON: &str = "attach volumes that a customer key encrypts";

        let mut needs = self.service("ec2");
        needs.extend(["volume/*", "instance/*"].map(|resource| {
            let arn = self.partition().arn("ec2", self.region, "*", resource);
            allowed_if(&self.owned(), "ec2:AttachVolume", arn, "attach the node's etcd volumes")
        }));
        let for_ebs = Condition {
            operator: Operator::BOOL,
            key: "kms:GrantIsForAWSResource".into(),
            value: "true".into(),
        };
        for key in self.volume_keys {
            needs.extend(KEY_USE.map(|action| allowed(action, key.clone(), KEY_REASON)));
            needs.push(allowed_if(&for_ebs, "kms:CreateGrant", key.clone(), KEY_REASON));
        }
        needs
    }

    fn start_etcd(&self) -> Vec<Need> {
        let state = self.state;
        let mut needs = self.read(
            [state.etcd() + "*", state.etcd_backups() + "*"],
            "learn whether etcd has had data, and what to restore",
        );
        needs.push(self.write(&state.etcd_records(), "record how etcd stands"));
        needs.push(self.write(&state.etcd_backups(), "back up etcd"));
        needs.extend(
            self.etcd_ports()
                .flat_map(|ports| [control_plane(ports.peer), control_plane(ports.client)]),
        );
        needs
    }

    fn start_control_plane(&self) -> Vec<Need> {
        match self.config.role {
            Role::ControlPlane => self.read([self.state.addons() + "*"], "install add-ons"),
            _ => self.etcd_ports().map(|ports| control_plane(ports.client)).collect(),
        }
    }

    fn enter_service(&self) -> Vec<Need> {
        let groups = self.partition().arn("autoscaling", self.region, "*", "autoScalingGroup:*");
        let reason = "tell the warm pool that the machine is prepared";
        let complete =
            allowed_if(&self.owned(), "autoscaling:CompleteLifecycleAction", groups, reason);
        [self.service("autoscaling"), vec![complete]].concat()
    }

    fn count_addresses(&self) -> Vec<Need> {
        let reason = "limit each Node to the pods that its instance type has addresses for";
        let describe = allowed("ec2:DescribeInstanceTypes", "*".into(), reason);
        [self.service("ec2"), vec![describe]].concat()
    }

    fn etcd_ports(&self) -> impl Iterator<Item = ports::Etcd> {
        let clusters = self.config.control_plane.iter().flat_map(|plane| &plane.etcd);
        clusters.filter_map(|cluster| ports::etcd(&cluster.name))
    }

    fn partition(&self) -> Partition {
        Partition::of(self.region)
    }

    fn owned(&self) -> Condition {
        let key = format!("aws:ResourceTag/{}", tags::CLUSTER);
        Condition { operator: Operator::STRING_EQUALS, key, value: self.config.cluster.clone() }
    }

    fn read(&self, keys: impl IntoIterator<Item = String>, reason: &'static str) -> Vec<Need> {
        keys.into_iter().map(|key| allowed("s3:GetObject", self.state.arn(&key), reason)).collect()
    }

    fn write(&self, folder: &str, reason: &'static str) -> Need {
        allowed("s3:PutObject", self.state.arn(&format!("{folder}*")), reason)
    }

    fn s3(&self) -> Vec<Need> {
        let to = Target::Service { service: "s3", region: self.state.region.clone() };
        self.reach(to, &self.state.s3_host(self.fips), 443)
    }

    fn service(&self, service: &'static str) -> Vec<Need> {
        let host = match service {
            "sts" => self.partition().sts_host(self.region, self.fips),
            "iam" => self.partition().iam_host(self.fips),
            _ => self.partition().host(service, self.region),
        };
        self.reach(Target::Service { service, region: self.region.to_owned() }, &host, 443)
    }

    /// A connection to `host`, or to the proxy that would carry it.
    fn reach(&self, to: Target, host: &str, port: u16) -> Vec<Need> {
        let (to, host, port) = match &self.config.host.proxy {
            Some(proxy) if proxy.carries(host) => {
                (Target::Proxy(proxy.host.clone()), &*proxy.host, proxy.port)
            }
            _ => (to, host, port),
        };
        let name =
            host.parse::<std::net::IpAddr>().is_err().then(|| Need::Resolve(host.to_owned()));
        name.into_iter().chain([Need::Reach { to, port }]).collect()
    }
}
