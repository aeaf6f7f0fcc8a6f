//! Cuts default ranges out of larger ones, with the results that kOps has.

use ipnet::Ipv4Net;
use itertools::Itertools;

pub(crate) struct WantedSubnet<'a> {
    pub zone: &'a str,
    pub is_utility: bool,
    pub written: Option<Ipv4Net>,
}

/// A range for each subnet that has none written, as far as `vpc` has room.
///
/// The VPC is cut into the fewest equal slices (at most eight) that give one to each subnet for
/// machines, and one more to all the utility subnets, which each get an eighth of it. Slices that
/// touch a written range are skipped. They go out in the order of the zones.
pub(crate) fn split(vpc: Ipv4Net, subnets: &[WantedSubnet<'_>]) -> Vec<Option<Ipv4Net>> {
    let (utility, others): (Vec<_>, Vec<_>) = subnets
        .iter()
        .enumerate()
        .filter(|(_, subnet)| subnet.written.is_none_or(|range| vpc.contains(&range.network())))
        .sorted_by_key(|(_, subnet)| subnet.zone)
        .partition(|(_, subnet)| subnet.is_utility);
    let bits = match others.len() + usize::from(!utility.is_empty()) {
        0..=1 => 0,
        2 => 1,
        3..=4 => 2,
        _ => 3,
    };
    let is_free = |slice: &Ipv4Net| {
        let mut written = subnets.iter().filter_map(|subnet| subnet.written);
        written.all(|range| !range.contains(slice) && !slice.contains(&range))
    };
    let mut slices = cut(vpc, bits).filter(is_free);
    let shared = if utility.is_empty() { None } else { slices.next() };
    let mut eighths = shared.into_iter().flat_map(|slice| cut(slice, 3));

    let mut ranges = vec![None; subnets.len()];
    for (index, subnet) in utility.into_iter().chain(others).filter(|(_, it)| it.written.is_none())
    {
        ranges[index] = if subnet.is_utility { eighths.next() } else { slices.next() };
    }
    ranges
}

pub(super) fn upper_half(range: Ipv4Net) -> Ipv4Net {
    cut(range, 1).last().unwrap_or(range)
}

fn cut(range: Ipv4Net, bits: u8) -> impl Iterator<Item = Ipv4Net> {
    range.subnets(range.prefix_len() + bits).into_iter().flatten()
}
