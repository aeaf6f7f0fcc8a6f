//! The drivers, against the emulator. Each test takes a cluster through some manifests, and sees
//! that every plan leaves nothing more to do and that deleting leaves nothing at all.

#![allow(clippy::unwrap_used, reason = "the scenarios are the bodies of tests")]

mod account;
mod coverage;
mod faults;
mod kinds;
mod ownership;
mod survey;
mod targets;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use aws_config::SdkConfig;
use kelson_aws::{Cloud, Options, Stopped};
use kelson_manifest::testing::edited;
use kelson_model::{Action, Inputs, Inventory, KindId, Known, Model, Plan, build, diff, teardown};
use kelson_moto::{Emulator, STATE_BUCKET};
use kelson_protocol::footprint::Footprint;

const REGION: &str = "us-east-1";

/// One cluster, `cluster.<test>.test`, in the account that all tests share.
#[derive(Clone)]
struct TestCluster {
    domain: String,
    manifest: String,
    config: SdkConfig,
    cloud: Cloud,
    /// What the plans that were carried out have done, each as `create Vpc`.
    executed: RefCell<BTreeSet<String>>,
    /// What a state's header would have on record.
    former: RefCell<Footprint>,
}

impl TestCluster {
    async fn new(test: &str, manifest: &str) -> Self {
        let config =
            Emulator::shared().expect("the emulator starts").access(REGION).sdk_config().await;
        Self::at(config, &format!("{test}.test"), manifest)
    }

    /// `cluster.<domain>`, in the account of `config`.
    fn at(config: SdkConfig, domain: &str, manifest: &str) -> Self {
        let name = format!("cluster.{domain}");
        let manifest =
            manifest.replace("minimal.example.com", &name).replace("ha.example.com", &name);
        let (domain, cloud) = (domain.to_owned(), Cloud::new(&config));
        Self { domain, manifest, cloud, config, executed: <_>::default(), former: <_>::default() }
    }

    fn ec2(&self) -> aws_sdk_ec2::Client {
        aws_sdk_ec2::Client::new(&self.config)
    }

    fn model(&self, changes: &[&str]) -> Model {
        let cluster = edited(&self.manifest, changes);
        let former = self.former.borrow().clone();
        let inputs = Inputs { former, ..Inputs::bare(&cluster, STATE_BUCKET) };
        build(&cluster, &inputs).expect("there is no key to be wrong")
    }

    async fn plan(&self, model: &Model) -> Plan {
        diff(model, &self.cloud.inventory(model).await)
    }

    async fn execute(&self, plan: &Plan) -> Result<Known, Stopped> {
        assert_eq!(plan.blockers, []);
        let options = Options { patience: Duration::ZERO, keep_going: true, ..Options::default() };
        let known = self.cloud.execute(plan, &options, &drop).await?;
        self.executed.borrow_mut().extend(actions(plan));
        Ok(known)
    }

    /// Applies the manifest with `changes`, and tells what was done to which kinds.
    async fn apply(&self, changes: &[&str]) -> Applied {
        let plan = self.plan(&self.model(changes)).await;
        self.former.borrow_mut().subnet_tags.extend(plan.new_subnet_tags());
        let model = self.model(changes);
        let known = self.execute(&plan).await.unwrap_or_else(|stopped| panic!("{stopped}"));
        let left = self.plan(&model).await.changes;
        assert!(
            left.is_empty(),
            "{:#?}",
            left.iter().map(|it| (&it.key, it.action, &it.differences)).collect::<Vec<_>>()
        );
        Applied { model, known, actions: actions(&plan).collect() }
    }

    async fn sweep(&self, model: &Model) -> Inventory {
        self.cloud.sweep(&model.cluster.name, Some(model)).await
    }

    async fn delete(&self, Applied { model, .. }: &Applied) {
        self.execute(&teardown(&self.sweep(model).await))
            .await
            .unwrap_or_else(|stopped| panic!("{stopped}"));
        let left = teardown(&self.sweep(model).await).changes;
        assert_eq!(
            left.iter().map(|change| &change.key).collect::<Vec<_>>(),
            Vec::<&kelson_model::Key>::new()
        );
    }
}

fn actions(plan: &Plan) -> impl Iterator<Item = String> {
    plan.changes.iter().map(|change| format!("{} {}", change.action, change.key.kind))
}

struct Applied {
    model: Model,
    known: Known,
    actions: BTreeSet<String>,
}

impl Applied {
    #[track_caller]
    fn did(&self, action: Action, kinds: &[KindId]) -> &Self {
        for kind in kinds {
            assert!(
                self.actions.contains(&format!("{action} {kind}")),
                "no {action} of {kind} in {:?}",
                self.actions
            );
        }
        self
    }
}
