//! The machines that others have to reach, and the few of them whose traces decide for all.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use kelson_protocol::Role;

use super::site::GroupInSubnet;
use crate::network::{Distinctions, Host};

pub(super) struct Peers<'a> {
    all: Vec<Peer<'a>>,
    /// The positions in `all` of each set of peers that the network cannot tell apart.
    alike: Vec<Vec<usize>>,
    /// The positions of the peers in each subnet, by its ID, and their sets.
    by_subnet: HashMap<&'a str, Vec<(usize, usize)>>,
}

/// Machines that share their addresses and security groups.
struct Peer<'a> {
    /// `None` if the subnet was not seen.
    host: Option<&'a Host<'a>>,
    /// The group, if this is its only machine. That needs no network to reach itself.
    alone: Option<&'a str>,
}

impl<'a> Peers<'a> {
    pub(super) fn of(
        sites: impl Iterator<Item = &'a GroupInSubnet<'a>>,
        has_role: fn(Role) -> bool,
        distinctions: &Distinctions<'a>,
    ) -> Self {
        let (mut all, mut places) = (Vec::<Peer<'_>>::new(), HashMap::new());
        for site in sites.filter(|site| has_role(site.group.role)) {
            let host = site.host.as_ref();
            let place = host.map(|host| (host.addresses, &host.groups));
            let position = *places.entry(place).or_insert(all.len());
            match all.get_mut(position) {
                Some(shared) => shared.alone = None,
                None => all.push(Peer {
                    host,
                    alone: (*site.group.max_size <= 1).then_some(&site.group.name),
                }),
            }
        }

        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (position, peer) in all.iter().enumerate() {
            alike.entry(peer.host.map(|it| distinctions.likeness(it))).or_default().push(position);
        }
        let alike = alike.into_values().collect_vec();
        let members = alike
            .iter()
            .enumerate()
            .flat_map(|(set, members)| members.iter().map(move |position| (*position, set)));
        let by_subnet = members
            .filter_map(|(position, set)| Some((&*all[position].host?.subnet.id, (position, set))))
            .into_group_map();
        Self { all, alike, by_subnet }
    }

    /// The peers to trace from a machine of `group` at `from`, in the groups' order. Of each set
    /// they are the first in its own subnet, where no ACL or route applies, and the first outside.
    pub(super) fn sample(
        &self,
        group: &str,
        from: &Host<'_>,
    ) -> impl Iterator<Item = Option<&'a Host<'a>>> {
        let is_other = |position: usize| self.all[position].alone != Some(group);
        let is_far = |position: usize| {
            self.all[position].host.is_none_or(|host| host.subnet.id != from.subnet.id)
        };
        let far = (self.alike.iter())
            .filter_map(|set| set.iter().copied().find(|&it| is_other(it) && is_far(it)));
        let near = self.by_subnet.get(&*from.subnet.id).into_iter().flatten();
        let near = near.filter(|(position, _)| is_other(*position)).dedup_by(|a, b| a.1 == b.1);
        let positions = far.chain(near.map(|(position, _)| *position)).sorted_unstable();
        positions.map(|position| self.all[position].host)
    }
}
