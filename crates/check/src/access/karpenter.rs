//! Whether Karpenter's role may make the calls by which it launches and ends each group's machines.

use kelson_addons::karpenter::has_role;
use kelson_iam::policy::Statement;
use kelson_manifest::Group;
use kelson_model::karpenter::NodePool;
use kelson_model::kinds::ExistingProfile;
use kelson_model::{Attr, Key, Tags, names};

use super::principal::{Principal, ResourcePolicy};
use super::service_accounts::role_of;
use crate::codes::{ACCESS_DENIED, ACCESS_UNKNOWN};
use crate::iam::{Decision, Request};
use crate::network::Origin;
use crate::outcome::{Outcome, Outcomes, Requirer};
use crate::world::World;

/// The role of the Karpenter that kelson installs, if it was seen.
pub(super) fn controller<'a>(world: &'a World<'a>) -> Option<Principal<'a>> {
    world.cluster.addons.karpenter.as_ref()?;
    let roles = kelson_addons::service_account_roles(world.cluster, Some("*"));
    role_of(world, roles.iter().find(|role| has_role(world.cluster, role))?)
}

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let Some(role) = controller(world) else { return };
    for (group, placed) in world.groups() {
        let Some(pool) = &placed.pool else { continue };
        let calls = Calls { world, role: &role, tags: pool.tags(&world.cluster.name) };
        let purposes = [
            ("be launched by Karpenter", calls.launching(group, pool)),
            ("be drained and ended by Karpenter", calls.ending()),
        ];
        for (purpose, requests) in purposes {
            for request in requests {
                let need = format!("{} on {}", request.action, request.resource);
                let requirer = Requirer { purpose, ..Requirer::launch(group) };
                out.need(requirer, need, outcome(&role, &request));
            }
        }
    }
}

/// Karpenter's calls for one pool.
struct Calls<'a> {
    world: &'a World<'a>,
    role: &'a Principal<'a>,
    /// The tags of all that it makes.
    tags: Tags,
}

impl Calls<'_> {
    fn launching(&self, group: &Group, pool: &NodePool) -> Vec<Request> {
        let template = &pool.template;
        let mut requests: Vec<_> = ["Images", "InstanceTypes", "SecurityGroups", "Subnets"]
            .map(|what| self.request(&format!("ec2:Describe{what}"), "*"))
            .into();
        requests.extend(self.making("CreateLaunchTemplate", "launch-template"));
        // Karpenter tries the second in a dry run, and takes a class only if both are allowed.
        for action in ["CreateFleet", "RunInstances"] {
            let made = ["instance", "volume"].into_iter().flat_map(|it| self.making(action, it));
            requests.extend(made.chain([self.on_its_own(action, "launch-template")]));
            let region = &self.world.cluster.region;
            let image = self.world.partition().arn("ec2", region, "", "image/*");
            let used = [image, self.arn("ec2", "security-group/*"), self.arn("ec2", "subnet/*")];
            requests.extend(used.map(|arn| self.request(&format!("ec2:{action}"), &arn)));
        }
        let passed = match &group.profile {
            Some(profile) => (self.world)
                .known(&Key::of::<ExistingProfile>(&profile.name), Attr::RoleArn)
                .map(str::to_owned),
            None => (template.profile.key()).map(|own| {
                self.world.partition().arn("iam", "", "*", &format!("role/{}", own.name))
            }),
        };
        let ec2 = self.world.partition().service_principal("ec2");
        let passing = passed.map(|role| self.request("iam:PassRole", &role));
        requests.extend(passing.map(|request| request.with("iam:PassedToService", [ec2])));
        requests
    }

    fn ending(&self) -> Vec<Request> {
        let queue = self.arn("sqs", &names::interruption_queue(&self.world.cluster.name));
        let reading = ["sqs:GetQueueUrl", "sqs:ReceiveMessage", "sqs:DeleteMessage"];
        let ending = [
            self.request("ec2:DescribeInstances", "*"),
            self.on_its_own("TerminateInstances", "instance"),
            self.on_its_own("DeleteLaunchTemplate", "launch-template"),
        ];
        reading.map(|action| self.request(action, &queue)).into_iter().chain(ending).collect()
    }

    /// What it takes to make a resource of this `kind` with its tags.
    fn making(&self, action: &str, kind: &str) -> [Request; 2] {
        let tagging = self.tagged("CreateTags", kind, "aws:RequestTag");
        let both = [
            self.tagged(action, kind, "aws:RequestTag"),
            tagging.with("ec2:CreateAction", [action]),
        ];
        both.map(|request| request.with("aws:TagKeys", self.tags.keys()))
    }

    fn on_its_own(&self, action: &str, kind: &str) -> Request {
        let request = self.tagged(action, kind, "aws:ResourceTag");
        let tags = self.tags.iter();
        tags.fold(request, |it, (key, value)| it.with(&format!("ec2:ResourceTag/{key}"), [value]))
    }

    fn tagged(&self, action: &str, kind: &str, prefix: &str) -> Request {
        let request =
            self.request(&format!("ec2:{action}"), &self.arn("ec2", &format!("{kind}/*")));
        self.tags
            .iter()
            .fold(request, |it, (key, value)| it.with(&format!("{prefix}/{key}"), [value]))
    }

    fn request(&self, action: &str, resource: &str) -> Request {
        let mut request = self.role.request(action, resource, &Origin::Unknown);
        request.context.absent("aws:RequestTag/*");
        request
    }

    fn arn(&self, service: &str, resource: &str) -> String {
        self.world.partition().arn(service, &self.world.cluster.region, "*", resource)
    }
}

fn outcome(role: &Principal<'_>, request: &Request) -> Outcome {
    let who = format!("Karpenter's {}", role.name());
    match role.rule(request, ResourcePolicy::NONE, &Origin::Unknown) {
        Err(what) => Outcome::unseen(what),
        Ok(decision @ Decision::Allowed(_)) => Outcome::holds(decision.to_string()),
        Ok(Decision::Unknown { statement, key }) => {
            let hint = format!("see that {key} lets Karpenter through");
            let doubt = Outcome::unknown(format!("for {who}, {statement} depends on {key}"));
            doubt.blame(ACCESS_UNKNOWN, statement.to_string(), hint)
        }
        Ok(Decision::Denied(denial)) => {
            let needed = Statement::allow([&request.action], [&request.resource]);
            let hint = format!(
                "{}; `kelson get permissions` lists all that it needs",
                role.remedy(&denial, &[needed])
            );
            let denied = Outcome::fails(format!("{who} is denied: {denial}"));
            denied.blame(ACCESS_DENIED, format!("{who} {denial}"), hint)
        }
    }
}
