//! IAM roles. Their rights are generated from what boot and the add-ons declare that they need.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_iam::policy::{Grant, Policy, PrincipalKind, Statement};
use kelson_manifest::{Group, Span};
use kelson_protocol::steps::{self, Step};
use kelson_protocol::{NodeConfig, Role as Job};

use super::Builder;
use crate::kind::{Key, Ref};
use crate::kinds::{InstanceProfile, ManagedPolicy, Role, RoleAttachment, RolePolicy};
use crate::model::RoleModel;
use crate::{names, policies};

pub(super) struct GroupProfile {
    pub(super) profile: Ref<InstanceProfile>,
    /// The role, if it is kelson's.
    pub(super) role: Option<Key>,
    /// The resources that give `role` its rights.
    pub(super) rights: Vec<Key>,
}

/// A group with its boot steps, and the rights that they take.
pub(super) struct GroupBoot<'a> {
    pub(super) group: &'a Group,
    pub(super) config: Option<NodeConfig>,
    pub(super) steps: Vec<Step>,
    pub(super) grants: Vec<Grant>,
    volume_keys: Vec<String>,
}

impl<'a> Builder<'a> {
    pub(super) fn boots(
        &self,
        groups: impl IntoIterator<Item = &'a Group>,
        zone_id: Option<&str>,
    ) -> Vec<GroupBoot<'a>> {
        let mut of_addons = BTreeMap::new();
        let boot = |group: &'a Group| {
            let grants = || kelson_addons::instance_grants(self.cluster, group.role, zone_id);
            self.boot(group, of_addons.entry(group.role).or_insert_with(grants))
        };
        groups.into_iter().map(boot).collect()
    }

    fn boot(&self, group: &'a Group, of_addons: &[Grant]) -> GroupBoot<'a> {
        let keys = self.cluster.etcd_on(group).filter_map(|(_, member)| member.volume.key.as_ref());
        let volume_keys = keys.map(|key| self.key_arn(key)).unique().collect();
        let mut boot = GroupBoot {
            group,
            config: self.node_config(group),
            steps: vec![],
            grants: vec![],
            volume_keys,
        };
        boot.steps = self.context(&boot).as_ref().map(steps::steps).unwrap_or_default();
        boot.grants = self.grants([&boot], of_addons);
        boot
    }

    fn context<'b>(&'b self, boot: &'b GroupBoot<'_>) -> Option<steps::Context<'b>> {
        let asking = if boot.group.role == Job::Bootstrap { Job::ControlPlane } else { Job::Node };
        Some(steps::Context {
            config: boot.config.as_ref()?,
            region: &self.cluster.region,
            state: &self.inputs.state,
            fips: self.inputs.fips,
            foreign_profiles: self.with_foreign_profiles.contains(&asking),
            volume_keys: &boot.volume_keys,
            has_readers_of_keys: self.inputs.has_readers_of_keys && self.hands_over_keys(),
        })
    }

    fn grants<'b>(
        &'b self,
        groups: impl IntoIterator<Item = &'b GroupBoot<'b>>,
        of_addons: &[Grant],
    ) -> Vec<Grant> {
        let of_boot = steps::grants(groups.into_iter().filter_map(|boot| self.context(boot)));
        [&of_boot, of_addons].concat()
    }

    /// A policy names a key by its ARN. Which key an alias stands for is not known here.
    fn key_arn(&self, key: &str) -> String {
        match key {
            alias if alias.contains("alias/") => self.key_arn("*"),
            arn if arn.starts_with("arn:") => arn.to_owned(),
            id => {
                self.cluster.partition().arn("kms", &self.cluster.region, "*", &format!("key/{id}"))
            }
        }
    }

    /// The identity of each group, by its name. Groups with one job share a role.
    pub(super) fn identities(
        &mut self,
        groups: &[GroupBoot<'_>],
        zone_id: Option<&str>,
    ) -> BTreeMap<String, GroupProfile> {
        let mut identities = BTreeMap::new();
        let mut own = BTreeMap::<Job, Vec<_>>::new();
        for boot @ GroupBoot { group, grants, .. } in groups {
            let Some(profile) = &group.profile else {
                own.entry(group.role).or_default().push(boot);
                continue;
            };
            let role = self.for_machines(
                profile.arn.clone(),
                format!("the machines of {}", group.name),
                grants.clone(),
            );
            self.roles.push(RoleModel { made: false, span: Some(profile.span), ..role });
            identities.insert(
                group.name.to_string(),
                GroupProfile { profile: Ref::new(&profile.name), role: None, rights: vec![] },
            );
        }
        for (job, groups) in own {
            let (role, rights) = self.instance_role(job, &groups, zone_id);
            identities.extend(groups.iter().map(|boot| {
                let identity = GroupProfile {
                    profile: Ref::to(&role.name),
                    role: Some(role.clone()),
                    rights: rights.clone(),
                };
                (boot.group.name.to_string(), identity)
            }));
        }
        identities
    }

    fn for_machines(&self, name: String, holder: String, grants: Vec<Grant>) -> RoleModel {
        let ec2 = self.cluster.partition().ec2_principals().iter().copied();
        let trust =
            [Statement::trust(PrincipalKind::Service, ec2, "sts:AssumeRole")].into_iter().collect();
        RoleModel {
            name,
            holder,
            made: true,
            trust,
            grants,
            managed_policies: Vec::new(),
            span: None,
        }
    }

    fn instance_role(
        &mut self,
        job: Job,
        groups: &[&GroupBoot<'_>],
        zone_id: Option<&str>,
    ) -> (Key, Vec<Key>) {
        let (iam, name) = (&self.cluster.iam, names::instance_role(self.name, job));
        let holder =
            format!("the machines of {}", groups.iter().map(|boot| &boot.group.name).join(", "));
        let of_addons = kelson_addons::instance_grants(self.cluster, job, zone_id);
        let mut model = self.for_machines(
            name.clone(),
            holder,
            self.grants(groups.iter().copied(), &of_addons),
        );
        model.managed_policies = iam
            .external_policies
            .get(&job)
            .into_iter()
            .flatten()
            .map(ToString::to_string)
            .collect();
        let additional = iam.additional_policies.get(&job);
        let reserved = match self.inputs.adoption {
            // kOps' inline policy stays, so all of kelson's rights are in managed ones.
            Some(_) => RolePolicy::LIMIT,
            None => additional.map_or(0, |policy| policy.size()),
        };
        let (role, mut rights) = self.role(&model, reserved);

        if let Some(policy) = additional {
            rights.extend(self.inline_policy(
                &name,
                format!("additional.{name}"),
                policy.value.clone(),
                Some(policy.span),
            ));
            let added = policy.statements.iter().cloned();
            model.grants.extend(
                added.map(|statement| Grant::new("additionalPolicies asks for it", statement)),
            );
        }
        self.add(&name, InstanceProfile { name: name.clone(), role: Some(Ref::to(&name)) });
        self.roles.push(model);
        (role, rights)
    }

    /// Declares a role, and gives it together with the resources that hold its rights.
    ///
    /// `reserved` characters of its inline policies are left for the user's.
    pub(super) fn role(&mut self, model: &RoleModel, reserved: usize) -> (Key, Vec<Key>) {
        let RoleModel { name, trust, grants, managed_policies, span, .. } = model;
        let boundary = self.cluster.iam.permissions_boundary.as_ref();
        let settings = Role {
            name: name.clone(),
            trust: trust.clone(),
            boundary: boundary.map(ToString::to_string),
        };
        let role = self.add(name, settings).at(span.or(boundary.map(|arn| arn.span))).key();

        let statements = grants.iter().map(|grant| grant.statement.clone());
        let (inline, managed) = policies::pack(statements, reserved);
        let mut rights = Vec::from_iter(self.inline_policy(name, name.clone(), inline, *span));
        let mut attached: Vec<_> = (managed_policies.iter())
            .map(|arn| (format!("external-{name}-{}", names::short_hash(arn)), Ref::new(arn)))
            .collect();
        for (number, policy) in (1..).zip(managed) {
            let (name, path) = (format!("{name}-{number}"), names::policy_path(self.name));
            attached.push((
                name.clone(),
                self.add(name.clone(), ManagedPolicy { name, path, policy }).at(*span).reference(),
            ));
        }
        for (attachment, policy_arn) in attached {
            rights.push(
                self.add(attachment, RoleAttachment { role: Ref::to(name), policy_arn }).key(),
            );
        }
        (role, rights)
    }

    /// IAM refuses a policy with no statement, so a role that may do nothing has none.
    fn inline_policy(
        &mut self,
        role: &str,
        name: String,
        policy: Policy,
        span: Option<Span>,
    ) -> Option<Key> {
        (!policy.statements.is_empty()).then(|| {
            self.add(name.clone(), RolePolicy { role: Ref::to(role), name, policy }).at(span).key()
        })
    }
}
