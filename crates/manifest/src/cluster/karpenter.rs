//! What a group has in place of an Auto Scaling group's settings when Karpenter manages it.

/// A group with `manager: Karpenter`. Its types are in the group's mixed instances.
#[derive(Clone, Debug)]
pub struct KarpenterGroup {
    /// `minSize`, which makes the pool static: it has this many machines, whatever the pods need.
    pub replicas: Option<u32>,
    /// `maxSize`, if written.
    pub max_nodes: Option<u32>,
    pub on_demand: bool,
    pub spot: bool,
    pub disruption: Disruption,
}

impl KarpenterGroup {
    /// The taint that a Node has until Karpenter has given it its NodeClaim's labels and taints.
    pub const UNREGISTERED: &str = "karpenter.sh/unregistered";
}

/// `kelson/disruption`, in the forms that Karpenter's definitions take. What is absent is left to
/// Karpenter.
#[derive(Clone, Debug, Default)]
pub struct Disruption {
    pub consolidation_policy: Option<String>,
    pub consolidate_after: Option<String>,
    pub expire_after: Option<String>,
    pub termination_grace_period: Option<String>,
    pub budgets: Vec<DisruptionBudget>,
}

#[derive(Clone, Debug, Default)]
pub struct DisruptionBudget {
    /// A number, or a percentage.
    pub nodes: String,
    /// The reasons that the budget holds for. With none, it holds for all.
    pub reasons: Vec<String>,
    /// When the budget comes into force, as cron has it, and for how long.
    pub window: Option<(String, String)>,
}
