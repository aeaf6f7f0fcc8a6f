//! The names under which people reach the cluster. No machine needs one to boot.

use std::collections::BTreeSet;

use kelson_manifest::{self as manifest, Dns, Spanned, Zone};

use super::Builder;
use super::balancers::Balancers;
use super::control_plane::ControlPlaneNodes;
use super::network::Network;
use crate::kind::{Key, Ref};
use crate::kinds::{HostedZone, PrivateZone, Record, RecordValue, ZoneAssociation};
use crate::late::Attr;

/// What tells the private zone and its records from those of a public zone beside it.
const TWIN: &str = "private";

pub(super) struct DnsNames {
    pub(super) zone_id: Option<String>,
    /// What a kubeconfig names.
    pub(super) api_host: Option<String>,
    /// Every name and address that the API's certificate has to hold.
    pub(super) api: Vec<String>,
}

impl Builder<'_> {
    pub(super) fn dns(
        &mut self,
        network: &Network,
        control_plane: &ControlPlaneNodes,
        balancers: &Balancers,
    ) -> DnsNames {
        let api = &self.cluster.api;
        let balancer = balancers.api.as_ref().map(|balancer| &balancer.key);
        let public = control_plane.values().filter_map(|node| node.public_ip.clone());
        let public: BTreeSet<_> = public.filter(|_| self.clients_dial_nodes()).collect();
        let private: BTreeSet<_> =
            control_plane.values().map(|node| node.private_ip.clone()).collect();
        let internal_name = self.qualified("api.internal");

        let mut names = DnsNames {
            zone_id: None,
            api_host: None,
            api: vec![api.public_name.to_string(), internal_name.clone()],
        };
        names.api.extend(api.additional_names.iter().map(ToString::to_string));
        names
            .api
            .extend(balancer.map(|key| key.late(Attr::DnsName)).into_iter().chain(public.clone()));
        let direct = if public.is_empty() { private.clone() } else { public };

        let Dns::Zone { private: is_private, zone } = &*self.cluster.dns else {
            names.api_host =
                balancer.map(|key| key.late(Attr::DnsName)).or(direct.into_iter().next());
            return names;
        };
        let main = self.zone(network, self.name, zone, *is_private);
        let twin = self.cluster.private_zone.as_ref();
        let twin = twin.map(|zone| self.zone(network, &self.qualified(TWIN), zone, true));

        let answer = balancer.map_or(RecordValue::Addresses(direct), |key| self.pointing_at(key));
        let mut published = vec![(&api.public_name, answer)];
        let bastion_name =
            self.cluster.bastion.as_ref().and_then(|bastion| bastion.public_name.as_ref());
        if let Some((name, balancer)) = bastion_name.zip(balancers.bastion.as_ref()) {
            published.push((name, self.pointing_at(&balancer.key)));
        }
        let domain = self.qualified("");
        for (name, answer) in published {
            // In the VPC, the private zone hides all that the public one has under the domain.
            if let Some(twin) = twin.as_ref().filter(|_| name.ends_with(&domain)) {
                self.record(format!("{name}-{TWIN}"), twin, name, answer.clone());
            }
            self.record(name.to_string(), &main, name, answer);
        }
        // The zone is only known to hold the cluster's domain if the public name is in that too.
        if let Some(zone) = twin.as_ref().or(api.public_name.ends_with(&domain).then_some(&main)) {
            let name = Spanned::new(internal_name, self.cluster.dns.span);
            self.record(name.to_string(), zone, &name, RecordValue::Addresses(private));
        }
        DnsNames {
            zone_id: Some(main.as_str().to_owned()),
            api_host: Some(api.public_name.to_string()),
            ..names
        }
    }

    /// Declares the zone, or looks it up under `label`.
    fn zone(
        &mut self,
        network: &Network,
        label: &str,
        zone: &Spanned<Zone>,
        private: bool,
    ) -> Ref<HostedZone> {
        let vpc = match &self.cluster.network.vpc {
            manifest::Vpc::Existing { id, .. } if private => Some(id.to_string()),
            _ => None,
        };
        let Some(question) = HostedZone::of(self.name, zone, private, vpc) else {
            let own =
                PrivateZone { name: self.name.to_owned(), vpcs: [network.vpc.clone()].into() };
            return Ref::new(self.add(self.name, own).at(zone.span).key().late(Attr::ZoneId));
        };
        let zone = Ref::new(self.ask(label, question, zone.span).late(Attr::ZoneId));
        if private && network.vpc.key().is_some() {
            self.add(self.name, ZoneAssociation { zone: zone.clone(), vpc: network.vpc.clone() });
        }
        zone
    }

    fn pointing_at(&self, balancer: &Key) -> RecordValue {
        let host = balancer.late(Attr::DnsName);
        if self.cluster.partition().has_alias_records() {
            RecordValue::Alias { host, zone: balancer.late(Attr::ZoneId) }
        } else {
            RecordValue::Name(host)
        }
    }

    fn record(
        &mut self,
        label: String,
        zone: &Ref<HostedZone>,
        name: &Spanned<String>,
        answer: RecordValue,
    ) {
        self.add(label, Record { zone: zone.clone(), name: name.to_string(), answer })
            .at(name.span);
    }
}
