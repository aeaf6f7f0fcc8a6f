//! The machines of a running cluster.

use std::collections::BTreeMap;

use aws_sdk_autoscaling::types::AutoScalingGroup;
use aws_sdk_ec2::types::{Instance, InstanceLifecycleType, LaunchTemplate, Tag};
use base64::prelude::*;
use jiff::Timestamp;
use kelson_model::cost::{Sizes, Usage};
use kelson_model::karpenter::{Launched, NodePool};
use kelson_model::{Model, Tags, kinds};
use kelson_protocol::{Sha256, tags};

use crate::call::Cx;
use crate::cloud::Cloud;
use crate::drivers::{compute, ec2, scaling, templates};
use crate::error::{Error, Result, Tolerate};

pub(crate) const READS: &[&str] = &[
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeScalingActivities",
    "ec2:DescribeInstances",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:DescribeLaunchTemplates",
];

/// The actions that it takes to replace a machine.
pub(crate) const WRITES: [&str; 7] = [
    "autoscaling:DeleteScheduledAction",
    "autoscaling:DetachInstances",
    "autoscaling:PutScheduledUpdateGroupAction",
    "autoscaling:TerminateInstanceInAutoScalingGroup",
    "ec2:CreateTags",
    "ec2:TerminateInstances",
    "elasticloadbalancing:DescribeTargetHealth",
];

#[derive(Clone, Debug, Default)]
pub struct Fleet {
    /// The Auto Scaling groups, and the sizes of the `pools`, by instance group.
    pub groups: Vec<ScalingGroup>,
    /// Karpenter's pools. AWS does not know them, so they come from [`Self::with_pools`].
    pub pools: Vec<NodePool>,
    /// The instances that are not terminated, by instance group and ID.
    pub machines: Vec<Ec2Instance>,
}

impl Fleet {
    /// The desired size of each instance group.
    pub fn sizes(&self) -> Sizes {
        self.groups.iter().map(|it| (it.group.clone(), it.desired)).collect()
    }

    /// Adds the `pools` that are published. Those of a paused cluster aim for no machine.
    #[must_use]
    pub fn with_pools(mut self, pools: Vec<NodePool>, is_paused: bool) -> Self {
        for pool in &pools {
            let mut running = 0;
            for machine in self.machines.iter_mut().filter(|it| it.group == pool.name) {
                machine.outdated = machine.karpenter.iter().any(|it| !pool.drift(it).is_empty());
                running += u32::from(!machine.is_ending());
            }
            let (min, max) = match pool.max_nodes.unwrap_or(ScalingGroup::UNLIMITED) {
                _ if is_paused => (0, running),
                most => (pool.replicas.unwrap_or(0), most),
            };
            let desired = pool.replicas.filter(|_| !is_paused).unwrap_or(running);
            let (name, group) = (pool.name.clone(), pool.name.clone());
            self.groups.push(ScalingGroup { name, group, min, max, desired });
        }
        self.groups.sort_by(|a, b| a.group.cmp(&b.group));
        Self { pools, ..self }
    }

    pub fn pool(&self, group: &str) -> Option<&NodePool> {
        self.pools.iter().find(|pool| pool.name == group)
    }

    /// What `model` uses with groups of these sizes, and with the machines that Karpenter has chosen.
    pub fn usage(&self, model: &Model) -> Usage {
        let mut sizes = self.sizes();
        sizes.extend(self.pools.iter().map(|pool| (pool.name.clone(), 0)));
        let mut usage = Usage::of(model, &sizes);
        let running = self.machines.iter().filter(|machine| !machine.is_ending());
        for (pool, machine) in
            running.filter_map(|it| self.pool(&it.group).zip(it.karpenter.as_ref()))
        {
            usage.add_launched(pool, machine);
        }
        usage
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScalingGroup {
    pub name: String,
    pub group: String,
    pub min: u32,
    pub max: u32,
    pub desired: u32,
}

impl ScalingGroup {
    /// The `max` of a NodePool that has no limit.
    pub const UNLIMITED: u32 = u32::MAX;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "they are unrelated facts")]
pub struct Ec2Instance {
    /// The instance's ID, which is also the name of its Node.
    pub id: String,
    pub group: String,
    /// EC2's state, such as `running`.
    pub state: String,
    /// Auto Scaling's state, such as `InService`. A detached or warm instance has none, nor has
    /// one of Karpenter's.
    pub lifecycle: Option<String>,
    pub instance_type: String,
    pub zone: String,
    pub private_ip: Option<String>,
    pub public_ip: Option<String>,
    /// The launch template that the instance was started from.
    pub source: Option<TemplateVersion>,
    /// The node configuration that the instance's tag names.
    pub config: Option<Sha256>,
    /// Set if Karpenter launched the instance. Its template is soon gone, so it has no `source`.
    pub karpenter: Option<Launched>,
    /// Whether `source` is no longer the latest version of a template, or the instance has drifted
    /// from its pool.
    pub outdated: bool,
    /// Whether [`Cloud::detach`] took the instance out of its group.
    pub detached: bool,
    pub warm: bool,
    /// Whether its group would keep the instance when it shrinks.
    pub protected: bool,
    pub launched: Option<Timestamp>,
}

impl Ec2Instance {
    pub fn is_ending(&self) -> bool {
        self.state == "shutting-down"
    }

    /// Whether the instance counts towards its group's size: it is not leaving, detached or warm.
    pub fn is_in_service(&self) -> bool {
        let state = self.lifecycle.as_deref().unwrap_or_default();
        let is_counted = state == "InService" || state.starts_with("Pending");
        (is_counted || self.karpenter.is_some()) && !self.is_ending()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TemplateVersion {
    template: String,
    version: String,
}

impl TemplateVersion {
    /// The version of the same template that its group launches now.
    #[must_use]
    pub fn latest(&self) -> Self {
        Self { version: kinds::AutoscalingGroup::TEMPLATE_VERSION.to_owned(), ..self.clone() }
    }
}

impl Cloud {
    pub async fn fleet(&self, cluster: &str) -> Result<Fleet, Error> {
        let cx = Cx::reading(self);
        let templates = async {
            let request = self.ec2.describe_launch_templates().filters(ec2::owned_by(cluster));
            items!(cx, request.max_results(200))
        };
        let (groups, instances, templates) = futures::try_join!(
            scaling::describe(&cx, cluster),
            compute::instances(&cx, cluster),
            templates
        )?;
        let in_groups: BTreeMap<_, _> = (groups.iter().flat_map(AutoScalingGroup::instances))
            .filter_map(|listed| Some((listed.instance_id()?, listed)))
            .collect();
        let pooled: Vec<_> =
            (groups.iter().filter(|group| group.warm_pool_configuration().is_some()))
                .filter_map(AutoScalingGroup::auto_scaling_group_name)
                .collect();
        let mut fleet = Fleet {
            groups: groups.iter().filter_map(scaling_group).collect(),
            pools: Vec::new(),
            machines: (instances.iter())
                .filter_map(|instance| {
                    machine(
                        instance,
                        in_groups.get(instance.instance_id()?).copied(),
                        &templates,
                        &pooled,
                    )
                })
                .collect(),
        };
        fleet.groups.sort_by(|a, b| a.group.cmp(&b.group));
        fleet.machines.sort_by(|a, b| (&a.group, &a.id).cmp(&(&b.group, &b.id)));
        Ok(fleet)
    }

    /// The settings of one version of a launch template, unless it has been deleted.
    pub async fn template(
        &self,
        TemplateVersion { template, version }: &TemplateVersion,
    ) -> Result<Option<kinds::LaunchTemplate>, Error> {
        let request = self.ec2.describe_launch_template_versions().launch_template_id(template);
        let answer = call!(Cx::reading(self), request.versions(version)).or_absent()?;
        Ok(answer.and_then(|answer| {
            let found = answer.launch_template_versions().first()?;
            Some(templates::read(template, found.launch_template_data()?))
        }))
    }

    /// Why the latest activity of the Auto Scaling group `name` failed, if it did.
    ///
    /// A launch template is hardly validated when it is made, so this is where its faults show.
    pub async fn latest_failure(&self, name: &str) -> Result<Option<String>, Error> {
        use aws_sdk_autoscaling::types::ScalingActivityStatusCode::{Cancelled, Failed};
        let request = self
            .autoscaling
            .describe_scaling_activities()
            .auto_scaling_group_name(name)
            .max_records(1);
        let answer = call!(Cx::reading(self), request)?;
        let latest = answer.activities().first();
        let failed = latest.filter(|it| matches!(it.status_code(), Some(Failed | Cancelled)));
        Ok(failed.map(|it| it.status_message().unwrap_or("no reason given").to_owned()))
    }

    /// Whether one of the cluster's NAT gateways is being deleted, and so still holds its address.
    pub async fn has_leaving_nat_gateway(&self, cluster: &str) -> Result<bool> {
        let request = self.ec2.describe_nat_gateways().filter(ec2::owned_by(cluster));
        Ok(!items!(Cx::reading(self), request.filter(ec2::filter("state", ["deleting"])))?
            .is_empty())
    }

    pub async fn console(&self, instance: &str) -> Result<String, Error> {
        let (cx, request) =
            (Cx::reading(self), self.ec2.get_console_output().instance_id(instance));
        // Only Nitro instances have the latest output. Others have a copy that is minutes old.
        let answer = match call!(cx, request.clone().latest(true)) {
            Err(error) if error.code() == "UnsupportedOperation" => call!(cx, request)?,
            answer => answer?,
        };
        let output =
            BASE64_STANDARD.decode(answer.output().unwrap_or_default()).unwrap_or_default();
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// Takes an instance out of the Auto Scaling group `name`, which then launches another.
    ///
    /// It is tagged first. That tells it from one that somebody has set aside to keep.
    pub async fn detach(&self, instance: &str, name: &str) -> Result<(), Error> {
        let tag = Tag::builder().key(tags::DETACHED).value(name).build();
        call!(Cx::reading(self), self.ec2.create_tags().resources(instance).tags(tag))?;
        let request = self
            .autoscaling
            .detach_instances()
            .auto_scaling_group_name(name)
            .instance_ids(instance);
        call!(Cx::reading(self), request.should_decrement_desired_capacity(false)).map(drop)
    }

    /// Gives an Auto Scaling group these bounds and this warm pool, and the size within them that
    /// is nearest to `desired`.
    pub async fn resize(&self, group: &kinds::AutoscalingGroup, desired: u32) -> Result<(), Error> {
        let kinds::AutoscalingGroup { name, min, max, warm_pool, .. } = group;
        let (cx, client) = (Cx::reading(self), &self.autoscaling);
        // The pool is first, so that a group which has its size has had all of this.
        if let Some(pool) = *warm_pool {
            scaling::put_warm_pool(&cx, name, pool).await?;
        }
        let request = client.update_auto_scaling_group().auto_scaling_group_name(name);
        let desired = i32::try_from(desired).unwrap_or(*max).min(*max).max(*min);
        call!(cx, request.min_size(*min).max_size(*max).desired_capacity(desired)).map(drop)
    }

    /// Terminates an instance. Its Auto Scaling group, if it has one, replaces it unless told to
    /// `decrement`.
    pub async fn terminate(&self, instance: &str, decrement: bool) -> Result<(), Error> {
        let (cx, request) =
            (Cx::reading(self), self.autoscaling.terminate_instance_in_auto_scaling_group());
        if call!(cx, request.instance_id(instance).should_decrement_desired_capacity(decrement))
            .or_absent()?
            .is_none()
        {
            self.terminate_loose(instance).await?;
        }
        Ok(())
    }

    pub async fn terminate_loose(&self, instance: &str) -> Result<(), Error> {
        call!(Cx::reading(self), self.ec2.terminate_instances().instance_ids(instance)).map(drop)
    }
}

fn scaling_group(group: &AutoScalingGroup) -> Option<ScalingGroup> {
    let count = |number: Option<i32>| u32::try_from(number?).ok();
    Some(ScalingGroup {
        name: group.auto_scaling_group_name()?.to_owned(),
        group: scaling::tags(group).remove(tags::INSTANCE_GROUP)?,
        min: count(group.min_size())?,
        max: count(group.max_size())?,
        desired: count(group.desired_capacity())?,
    })
}

fn launched(instance: &Instance, tags: &Tags) -> Option<Launched> {
    Some(Launched {
        pool: tags.get(tags::NODE_POOL)?.clone(),
        settings: tags.get(tags::LAUNCH).cloned().unwrap_or_default(),
        image: instance.image_id.clone().unwrap_or_default(),
        instance_type: instance.instance_type()?.to_string(),
        is_spot: instance.instance_lifecycle() == Some(&InstanceLifecycleType::Spot),
        subnet: instance.subnet_id.clone().unwrap_or_default(),
        zone: instance.placement()?.availability_zone()?.to_owned(),
    })
}

/// `pooled` names the groups that have a warm pool.
fn machine(
    instance: &Instance,
    in_group: Option<&aws_sdk_autoscaling::types::Instance>,
    templates: &[LaunchTemplate],
    pooled: &[&str],
) -> Option<Ec2Instance> {
    let mut tags = ec2::tags(instance.tags());
    let karpenter = launched(instance, &tags);
    // Only EC2's own tags speak for an instance that its group does not list.
    let source = match in_group.and_then(|it| it.launch_template()) {
        _ if karpenter.is_some() => None,
        Some(listed) => listed.launch_template_id.clone().zip(listed.version.clone()),
        None => tags
            .remove("aws:ec2launchtemplate:id")
            .zip(tags.remove("aws:ec2launchtemplate:version")),
    };
    let is_source = |template: &LaunchTemplate| {
        let latest = template.latest_version_number().map(|number| number.to_string());
        source.is_some() && source == template.launch_template_id.clone().zip(latest)
    };
    let lifecycle = in_group.and_then(|it| it.lifecycle_state()).map(ToString::to_string);
    let is_out = lifecycle.as_ref().is_none_or(|state| state.starts_with("Detach"));
    let detached = is_out && tags.contains_key(tags::DETACHED);
    let owner = tags.get("aws:autoscaling:groupName");
    Some(Ec2Instance {
        id: instance.instance_id()?.to_owned(),
        warm: in_group.is_none()
            && !detached
            && owner.is_some_and(|name| pooled.contains(&name.as_str())),
        detached,
        protected: in_group.and_then(|it| it.protected_from_scale_in) == Some(true),
        config: tags.get(tags::CONFIG).and_then(|hash| hash.parse().ok()),
        group: tags.remove(tags::INSTANCE_GROUP).or_else(|| tags.remove(tags::NODE_POOL))?,
        state: instance.state()?.name()?.to_string(),
        lifecycle,
        instance_type: instance.instance_type()?.to_string(),
        zone: instance.placement()?.availability_zone()?.to_owned(),
        private_ip: instance.private_ip_address.clone(),
        public_ip: instance.public_ip_address.clone(),
        outdated: karpenter.is_none() && !templates.iter().any(is_source),
        karpenter,
        source: source.map(|(template, version)| TemplateVersion { template, version }),
        launched: instance.launch_time().and_then(|time| Timestamp::from_second(time.secs()).ok()),
    })
}
