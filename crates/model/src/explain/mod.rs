//! A plan in its reader's words: the settings that change, what else changes the machines, the
//! resources without their noise or their secrets, and what follows for the machines.
//!
//! What is due to the settings is told from the rest by building the model of the manifest that was
//! last applied, with today's agent, keys and defaults. Where that model differs from the new one,
//! the settings are the cause. Where it differs from the account, something else is.

mod causes;
mod changes;
mod documents;
mod launch;
mod outlook;
mod rules;
mod settings;

pub use self::causes::Cause;
pub use self::changes::{ShownChange, ShownField};
pub use self::documents::Part;
pub use self::launch::as_it_matters;
pub use self::outlook::{Effect, Fate, Launch, Machine, Outlook};
pub use self::rules::{ForeignRule, foreign_rules};
pub use self::settings::Setting;
use crate::kinds::LaunchTemplate;
use crate::model::Model;
use crate::plan::Plan;

/// A plan, with the models of the manifests that it leads from and to.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub plan: &'a Plan,
    pub model: &'a Model,
    /// The model of the manifest that was last applied, unless that can no longer be built.
    pub former: Option<&'a Model>,
}

/// All that is printed of a plan. It holds no secret.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    pub cluster: String,
    /// Whether the cluster has no group of machines yet.
    pub is_first: bool,
    /// Whether the settings may be incomplete, or applied already, since the state does not say
    /// which manifest was last applied.
    pub is_uncertain: bool,
    pub settings: Vec<Setting>,
    pub causes: Vec<Cause>,
    pub changes: Vec<ShownChange>,
    pub outlook: Outlook,
}

impl<'a> Comparison<'a> {
    /// Each group whose launch template or EC2NodeClass the plan changes, with what that launches
    /// before and after.
    fn changed_templates(self) -> impl Iterator<Item = (&'a str, [LaunchTemplate; 2])> {
        self.model.groups.iter().filter_map(move |(name, group)| {
            let change = self.plan.change(&group.template)?;
            let before = change.found.as_ref()?.resource.launch_template()?;
            Some((name.as_str(), [before, change.wanted.as_ref()?.resource.launch_template()?]))
        })
    }
}
