//! A group's machines in one of its subnets, and whether they reach what a step needs.

use std::net::Ipv4Addr;

use kelson_iam::Partition;
use kelson_manifest::{Group, Spanned};
use kelson_model::GroupModel;
use kelson_model::survey::Traffic;
use kelson_protocol::steps::Permission;
use kelson_protocol::{HostSettings, ports};

use super::HTTPS;
use super::peers::Peers;
use crate::access::InstanceRole;
use crate::codes::PATH_UNKNOWN;
use crate::network::{Host, Origin, Remote, describe};
use crate::outcome::{Outcome, Outcomes, Requirer};
use crate::report::{Destination, Site, Verdict};
use crate::world::World;

pub(super) struct GroupInSubnet<'a> {
    pub(super) world: &'a World<'a>,
    pub(super) group: &'a Group,
    pub(super) placed: &'a GroupModel,
    pub(super) settings: &'a HostSettings,
    pub(super) machine: &'a InstanceRole<'a>,
    pub(super) subnet: &'a Spanned<String>,
    /// `None` if the subnet was not seen.
    pub(super) host: Option<Host<'a>>,
}

impl<'a> GroupInSubnet<'a> {
    /// One for each subnet of the group whose role is `machine`.
    pub(super) fn all(
        machine: &'a InstanceRole<'a>,
        settings: &'a HostSettings,
    ) -> impl Iterator<Item = Self> {
        let &InstanceRole { world, group, placed, .. } = machine;
        group.subnets.iter().map(move |subnet| {
            let host = world.machine(group, placed, subnet);
            Self { world, group, placed, settings, machine, subnet, host }
        })
    }

    pub(super) fn subject(&self, step: &'static str, purpose: &'static str) -> Requirer<'_> {
        Requirer {
            noun: "instance group",
            name: &self.group.name,
            subnet: Some(self.subnet),
            step,
            purpose,
            essential: true,
            span: self.subnet.span,
        }
    }

    pub(super) fn tracing(&self, trace: impl FnOnce(&Host<'_>) -> Outcome) -> Outcome {
        self.host.as_ref().map_or_else(|| Outcome::unseen(format!("subnet {}", self.subnet)), trace)
    }

    /// The connection to an AWS service's endpoint, with the service's name.
    pub(super) fn reach_service(
        &self,
        service: &str,
        region: &str,
        port: u16,
    ) -> (String, Outcome) {
        let (site, name) =
            (if service == "s3" { Site::S3 } else { Site::Apis }, service.to_uppercase());
        let host = self.world.partition().host(service, region);
        let outcome = self.past_proxy(&host, self.service(service, region, port).0);
        (name.clone(), outcome.toward(Destination::Outside(site, name)))
    }

    /// Adds to a failure to reach `host` directly why the proxy does not carry that connection.
    pub(super) fn past_proxy(&self, host: &str, mut outcome: Outcome) -> Outcome {
        if outcome.verdict == Verdict::Fails
            && let Some(entry) = self.settings.proxy.as_ref().and_then(|it| it.exclude_for(host))
            && let Some(blame) = &mut outcome.blame
        {
            outcome.why = format!("the proxy is bypassed for {entry}, and {}", outcome.why);
            blame.hint = format!("take {entry} out of egressProxy.excludes; or {}", blame.hint);
        }
        outcome
    }

    pub(super) fn reach_all(&self, peers: &Peers<'_>, traffic: &Traffic) -> Outcome {
        self.tracing(|from| {
            let outcomes = peers.sample(&self.group.name, from).map(|peer| match peer {
                Some(to) => self.world.network.between(from, to, traffic),
                None => Outcome::unseen("another group's subnet"),
            });
            Outcome::worst(outcomes).unwrap_or_else(|| Outcome::holds("there is no other machine"))
        })
        .toward(Destination::Peers)
    }

    pub(super) fn service(&self, service: &str, region: &str, port: u16) -> (Outcome, Origin<'_>) {
        let partition = self.world.partition();
        // IAM is global, and so is the name of its endpoint.
        let name = if service == "iam" {
            "com.amazonaws.iam".to_owned()
        } else {
            partition.endpoint_service(service, region)
        };
        // An endpoint's private DNS covers only its own name. GovCloud's plain names are FIPS.
        let fips = format!("{name}-fips");
        let names = match (self.world.model.fips, service) {
            (false, _) => vec![name],
            (true, "ec2" | "sts") if partition != Partition::AwsUsGov => vec![fips],
            (true, _) => vec![name, fips],
        };
        match &self.host {
            Some(host) => self.world.network.to_service(host, &names, port),
            None => (Outcome::unseen(format!("subnet {}", self.subnet)), Origin::Unknown),
        }
    }

    pub(super) fn origin(&self, permission: &Permission) -> Origin<'_> {
        let service = permission.action.split(':').next().unwrap_or_default();
        let region = if service == "s3" {
            &self.world.model.state.region
        } else {
            &*self.world.cluster.region
        };
        // The calls to KMS are made by S3 and EBS, in the machine's name.
        if service == "kms" { Origin::Unknown } else { self.origin_at(service, region) }
    }

    pub(super) fn origin_at(&self, service: &str, region: &str) -> Origin<'_> {
        let host = self.world.partition().host(service, region);
        match &self.settings.proxy {
            Some(proxy) if proxy.carries(&host) => Origin::Unknown,
            _ => self.service(service, region, HTTPS).1,
        }
    }

    /// A host by its name. One that is the user's `own` may be inside the company's network.
    pub(super) fn host_named(&self, name: &str, port: u16, own: bool) -> Outcome {
        let network = &self.world.network;
        if let Ok(address) = name.parse::<Ipv4Addr>() {
            return self
                .tracing(|from| network.to(from, Remote::Address(address), &Traffic::tcp(port)));
        }
        let labels: Vec<_> = name
            .strip_suffix(self.world.partition().dns_suffix())
            .unwrap_or_default()
            .split('.')
            .collect();
        match labels[..] {
            [.., "dkr", "ecr", region, ""] => {
                let parts = ["ecr.api", "ecr.dkr", "s3"]
                    .map(|service| self.service(service, region, port).0);
                return Outcome::worst(parts).unwrap_or_else(|| Outcome::unseen(name));
            }
            [.., "s3", region, ""] => return self.service("s3", region, port).0,
            [.., "s3", ""] => return self.service("s3", &self.world.cluster.region, port).0,
            _ => {}
        }
        let outcome = self.tracing(|from| network.to(from, Remote::Internet, &Traffic::tcp(port)));
        if own && outcome.verdict == Verdict::Fails {
            let why = format!(
                "{}, so {name} has to be on a private network, where kelson cannot find it",
                outcome.why
            );
            return Outcome {
                path: outcome.path,
                ..Outcome::unknown(why).blame(
                    PATH_UNKNOWN,
                    name,
                    format!("see that the machines reach {name}"),
                )
            };
        }
        outcome
    }

    pub(super) fn proxy(&self, host: &str, port: u16) -> Outcome {
        let outcome = self
            .host_named(host, port, true)
            .toward(Destination::Outside(Site::Proxy, host.to_owned()));
        if outcome.verdict != Verdict::Holds {
            return outcome;
        }
        let hint =
            "see that it lets the machines through to AWS, the registries and the download sites";
        let unknown =
            Outcome::unknown(format!("kelson cannot see what the proxy {host} lets through"));
        Outcome { path: outcome.path, to: outcome.to, ..unknown.blame(PATH_UNKNOWN, host, hint) }
    }

    pub(super) fn join_network(
        &self,
        everyone: &Peers<'_>,
        traffic: &[(Traffic, &'static str, bool)],
        out: &mut Outcomes,
    ) {
        for (traffic, purpose, essential) in traffic {
            let subject = Requirer {
                essential: *essential,
                ..self.subject("pod-network", "join the pod network")
            };
            out.need(
                subject,
                format!("{} to every Node, for {purpose}", describe(traffic)),
                self.reach_all(everyone, traffic),
            );
        }
        if self.group.role.serves_api() {
            let traffic = Traffic::tcp(ports::KUBELET);
            let need = format!("{} to every kubelet", describe(&traffic));
            out.need(
                self.subject("reach-kubelets", "serve logs and exec"),
                need,
                self.reach_all(everyone, &traffic),
            );
        }
    }
}
