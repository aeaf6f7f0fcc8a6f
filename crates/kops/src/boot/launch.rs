//! What Auto Scaling needs to put a machine in a lost one's place.

use kelson_check::codes::{INVALID_GROUP, LOAD_BALANCER, NOT_FOUND, PROFILE_WITHOUT_ROLE};
use kelson_check::needs::Fact;
use kelson_model::kinds::{InterfaceAttachment, LaunchTemplate};
use kelson_protocol::Role;

use super::{Machine, Observed};

/// The processes of Auto Scaling that a replacement takes.
const REPLACING: [&str; 4] = ["HealthCheck", "Launch", "ReplaceUnhealthy", "Terminate"];
const REGISTERING: &str = "AddToLoadBalancer";

impl Machine<'_> {
    pub(super) fn launch(&self) -> Vec<Fact> {
        let (deployed, scaling) = (self.deployed, &self.scaling.scaling.resource);
        let mut facts = vec![self.replaces()];
        facts.extend(scaling.subnets().map(|id| {
            self.is_there(format!("subnet {id}"), deployed.subnets.iter().any(|it| it.id() == id))
        }));
        facts.extend(scaling.target_groups.iter().map(|arn| {
            let arn = arn.as_str();
            self.is_there(format!("target group {arn}"), deployed.target_groups.contains_key(arn))
        }));
        facts.push(self.is_there(self.template_name(), self.scaling.template.is_some()));
        facts.extend(self.scaling.template.iter().flat_map(|it| self.named_by(it)));
        if self.group.role == Role::ControlPlane {
            facts.extend(self.is_registered());
        }
        facts
    }

    fn is_there(&self, what: String, exists: bool) -> Fact {
        if exists {
            return Fact::holds(what, "it exists");
        }
        Fact::fails(what, "it does not exist").blame(NOT_FOUND, self.update())
    }

    fn replaces(&self) -> Fact {
        let (need, scaling) = ("a successor to a lost machine", &self.scaling.scaling.resource);
        let is_needed = |process: &&String| {
            REPLACING.contains(&process.as_str())
                || *process == REGISTERING
                    && self.group.role.serves_api()
                    && !scaling.target_groups.is_empty()
        };
        let why = match scaling.suspended.iter().find(is_needed) {
            Some(process) => format!("Auto Scaling group {} has {process} suspended", scaling.name),
            None if scaling.max == 0 && self.group.role == Role::ControlPlane => {
                format!("Auto Scaling group {} may have no machine", scaling.name)
            }
            None => return Fact::holds(need, "Auto Scaling launches one"),
        };
        let hint = format!(
            "see to the sizes and suspendProcesses with `kops edit ig {} --name {}`, and {}",
            self.group.name,
            self.stored.name(),
            self.update()
        );
        Fact::fails(need, why).blame(INVALID_GROUP, hint)
    }

    fn named_by(&self, template: &LaunchTemplate) -> Vec<Fact> {
        let mut facts = Vec::new();
        if let Some(name) = &template.key_name {
            facts.push(
                self.is_there(format!("key pair {name}"), self.deployed.key_pairs.contains(name)),
            );
        }
        let vpc = self.account.survey.vpc.found().filter(|vpc| vpc.shared_by.is_none());
        if let InterfaceAttachment::Own { groups, .. } = &template.network
            && let Some(all) = vpc.and_then(|vpc| vpc.security_groups.found())
        {
            facts.extend(groups.iter().map(|id| {
                let id = id.as_str();
                self.is_there(format!("security group {id}"), all.iter().any(|it| it.id == id))
            }));
        }
        let lacks = [
            (self.group.profile.is_none(), "names no instance profile", PROFILE_WITHOUT_ROLE),
            (self.scaling.lacks_metadata, "turns the metadata service off", INVALID_GROUP),
        ];
        facts.extend(lacks.into_iter().filter(|it| it.0).map(|(_, fault, code)| {
            let why = format!("{} {fault}", self.template_name());
            Fact::fails("AWS credentials", why).blame(code, self.update())
        }));
        facts
    }

    /// Auto Scaling puts a new machine behind the load balancer.
    fn is_registered(&self) -> Vec<Fact> {
        let scaling = &self.scaling.scaling.resource;
        let listeners =
            self.stored.api_balancer(self.deployed).into_iter().flat_map(|it| &it.listeners);
        let facts =
            listeners.filter(|it| Observed::port_behind(it.port).is_some()).map(|listener| {
                let need =
                    format!("a place behind port {} of the API's load balancer", listener.port);
                if scaling.target_groups.contains(&listener.targets) {
                    return Fact::holds(need, "its Auto Scaling group has the target group");
                }
                let (name, arn) = (&scaling.name, listener.targets.as_str());
                let why = format!("Auto Scaling group {name} lacks the target group {arn}");
                Fact::fails(need, why).blame(LOAD_BALANCER, self.update())
            });
        facts.collect()
    }
}
