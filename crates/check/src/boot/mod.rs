//! Evaluates each group's boot steps in each of its subnets: the agent's, or those that another
//! tool's machines take.

pub(crate) mod agent;
pub(crate) mod deployed;
mod downloads;
mod peers;
mod site;

const HTTPS: u16 = 443;
