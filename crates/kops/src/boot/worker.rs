//! How a machine without rights joins: through kops-controller, and then the API.

use itertools::Itertools;
use kelson_check::codes::{CONFIG_MISMATCH, TRUST};
use kelson_check::needs::{Fact, Need};
use kelson_protocol::ports;
use url::{Host, Url};

use super::{Machine, fact};
use crate::addons::{Addon, Job};
use crate::keys::{CLUSTER_CA, certificates};
use crate::user_data::{BootConfig, ConfigServer};

impl Machine<'_> {
    pub(super) fn ask_controller(&self, server: &ConfigServer, boot: &BootConfig) -> Vec<Need> {
        let urls = server.servers.iter().filter_map(|url| Url::parse(url).ok()).collect_vec();
        let port = urls.iter().find_map(Url::port).unwrap_or(ports::JOIN);
        let mut addresses = boot.api_addresses.clone();
        addresses.extend(urls.iter().filter_map(|url| match url.host()? {
            Host::Ipv4(address) => Some(std::net::IpAddr::V4(address)),
            Host::Domain(_) | Host::Ipv6(_) => None,
        }));
        let mut needs = match urls.iter().find_map(Url::domain) {
            Some(name) if addresses.is_empty() => self.by_name(name, port),
            _ => self.by_address(&addresses, port),
        };
        needs.extend(
            [self.trusts_controller(server), self.is_admitted()].into_iter().flatten().map(fact),
        );
        needs
    }

    pub(super) fn reach_api(&self, boot: &BootConfig) -> Vec<Need> {
        match &boot.api_addresses[..] {
            [] => self.by_name(&format!("api.internal.{}", self.stored.name()), ports::API),
            addresses => self.by_address(addresses, ports::API),
        }
    }

    fn trusts_controller(&self, server: &ConfigServer) -> Option<Fact> {
        let mut authorities = self.stored.authorities().into_iter();
        let primary = authorities.find(|it| it.keyset == CLUSTER_CA && it.is_primary)?;
        let need = "trust in kops-controller's certificate";
        if certificates(&server.authority).iter().any(|(id, _)| *id == primary.id) {
            return Some(Fact::holds(need, "its user data has the cluster's CA"));
        }
        let why = format!("{} lacks keypair {} of {CLUSTER_CA}", self.template_name(), primary.id);
        Some(Fact::fails(need, why).blame(CONFIG_MISMATCH, self.update()))
    }

    fn is_admitted(&self) -> Option<Fact> {
        let profile = self.account.survey.profiles.get(&self.group.profile.as_ref()?.name);
        let role = profile.found()?.role.as_ref()?.arn.rsplit('/').next()?;
        let need = format!("kops-controller's leave for role {role}");
        Some(match self.stored.addon(Job::KopsController).and_then(Addon::node_roles) {
            None => Fact::unknown(need, "its configuration was not read"),
            Some(roles) if roles.iter().any(|it| it == role) => {
                Fact::holds(need, "it is among nodesRoles")
            }
            Some(roles) => {
                let why = format!("its nodesRoles are only {}, and not {role}", roles.join(", "));
                Fact::fails(need, why).blame(TRUST, self.update())
            }
        })
    }
}
