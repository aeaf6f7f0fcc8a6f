//! The listings that both the inventory and the survey need, each read once for the whole region.
//!
//! One wants what has the cluster's tag and the other what is in its VPC, and EC2's filters have no
//! "or". A region holds few enough of these kinds to list them all.

use std::rc::Rc;

use aws_sdk_ec2::types::{Address, NatGateway, Subnet, Tag, Vpc, VpcEndpoint};
use aws_sdk_sts::operation::get_caller_identity::GetCallerIdentityOutput;
use kelson_protocol::tags::{OWNED, ownership};

use crate::error::Result;
use crate::observe::Scan;

const PAGE: i32 = 1000;

impl Scan<'_> {
    pub(crate) async fn caller(&self) -> Result<Rc<GetCallerIdentityOutput>> {
        self.once(async || call!(self, self.sts.get_caller_identity())).await
    }

    pub(crate) async fn vpcs(&self) -> Result<Rc<Vec<Vpc>>> {
        self.once(async || items!(self, self.ec2.describe_vpcs().max_results(PAGE))).await
    }

    pub(crate) async fn subnets(&self) -> Result<Rc<Vec<Subnet>>> {
        self.once(async || items!(self, self.ec2.describe_subnets().max_results(PAGE))).await
    }

    pub(crate) async fn nat_gateways(&self) -> Result<Rc<Vec<NatGateway>>> {
        self.once(async || items!(self, self.ec2.describe_nat_gateways().max_results(PAGE))).await
    }

    pub(crate) async fn endpoints(&self) -> Result<Rc<Vec<VpcEndpoint>>> {
        self.once(async || items!(self, self.ec2.describe_vpc_endpoints().max_results(PAGE))).await
    }

    pub(crate) async fn addresses(&self) -> Result<Rc<Vec<Address>>> {
        self.once(async || {
            Ok(call!(self, self.ec2.describe_addresses())?.addresses.unwrap_or_default())
        })
        .await
    }

    /// Whether what has these tags dies with the cluster.
    pub(crate) fn owns(&self, tags: &[Tag]) -> bool {
        let key = ownership(self.cluster);
        tags.iter().any(|tag| tag.key() == Some(&key) && tag.value() == Some(OWNED))
    }
}
