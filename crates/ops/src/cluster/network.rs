//! Looks up the VPC and the subnets that a user brings to a new cluster.

use ipnet::Ipv4Net;
use kelson_aws::Cloud;
use kelson_manifest::ExistingSubnet;

use super::opener::Opener;
use crate::{Error, Result};

pub struct NetworkRequest<'a> {
    pub region: Option<&'a str>,
    pub vpc: Option<&'a str>,
    pub range: Option<Ipv4Net>,
    pub subnets: &'a [String],
    pub utility_subnets: &'a [String],
}

/// The VPC of a new cluster, which has an ID if it exists already.
pub struct ChosenVpc {
    pub id: Option<String>,
    pub range: Ipv4Net,
    pub subnets: Vec<ExistingSubnet>,
}

impl Opener {
    /// AWS is asked only about what exists, and what `request` does not tell.
    pub async fn vpc(&self, request: NetworkRequest<'_>) -> Result<ChosenVpc> {
        let cloud = async || self.aws(request.region).await.map(|aws| Cloud::new(&aws));
        let ids = [request.subnets, request.utility_subnets].concat();
        let found =
            if ids.is_empty() { Vec::new() } else { cloud().await?.find_subnets(&ids).await? };
        if let Some(missing) = ids.iter().find(|id| found.iter().all(|subnet| subnet.id != **id)) {
            return Err(Error::other(format!("the region has no subnet {missing}")));
        }
        let id = request.vpc.or(found.first().map(|subnet| &*subnet.vpc)).map(str::to_owned);
        let subnets = found.into_iter().map(|subnet| {
            let refuse = |why: &str| Error::other(format!("the subnet {} {why}", subnet.id));
            if id.as_ref() != Some(&subnet.vpc) {
                return Err(refuse(&format!("is in another VPC, {}", subnet.vpc)));
            }
            Ok(ExistingSubnet {
                range: subnet.range.ok_or_else(|| refuse("has no IPv4 range"))?,
                is_utility: request.utility_subnets.contains(&subnet.id),
                id: subnet.id,
                zone: subnet.zone,
            })
        });
        let subnets = subnets.collect::<Result<_>>()?;
        let range = match (request.range, &id) {
            (Some(range), _) => range,
            (None, Some(id)) => cloud().await?.vpc_range(id).await?,
            (None, None) => kelson_manifest::Vpc::DEFAULT_RANGE,
        };
        Ok(ChosenVpc { id, range, subnets })
    }
}
