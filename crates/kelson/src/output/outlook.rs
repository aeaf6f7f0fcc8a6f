//! What follows from a plan for the machines, in words and as the next command.

use kelson_model::explain::{Effect, Fate, Outlook};

use super::{counted, listed};

const GROUPS_WIDTH: usize = 200;

/// The command that replaces the machines which are out of date.
pub(crate) fn roll_command(cluster: &str, suffix: &str) -> String {
    format!("kelson rolling-update cluster {cluster} --yes{suffix}")
}

/// A line for each fate that some machines have. `rolls` is whether this run replaces them.
pub(super) fn forecast(outlook: &Outlook, rolls: bool) -> Vec<String> {
    let lines = outlook.effects.chunk_by(|a, b| a.fate == b.fate).map(|effects| {
        let what = match effects[0].fate {
            Fate::Start => "will start",
            Fate::Stay => "will stay above the new minSize, which removes none",
            Fate::ScaleIn => "above the new maxSize will be terminated, with no drain by kelson",
            Fate::Delete => "will be terminated, as the group is deleted",
            Fate::Replace => "will be terminated at once, as the group is made anew",
            Fate::Drift => "will be replaced by Karpenter, which begins at once",
            Fate::Shrink => "above the new minSize will be drained and terminated by Karpenter",
            Fate::Roll if rolls => "will be replaced in a rolling update",
            Fate::Roll => "will need a rolling update",
        };
        sentence(effects, what)
    });
    lines.chain(addons(outlook)).collect()
}

/// What to say after a run that has left machines out of date, if it has.
pub(crate) fn owed_roll(outlook: &Outlook, command: &str) -> Option<String> {
    let stale =
        outlook.effects.chunk_by(|a, b| a.fate == b.fate).find(|it| it[0].fate == Fate::Roll);
    let stale = stale.map(|effects| sentence(effects, "will stay out of date until replaced"));
    let lines: Vec<_> = stale.into_iter().chain(addons(outlook)).collect();
    outlook.needs_roll().then(|| format!("{}\nNext:\n\n    {command}", lines.join("\n")))
}

fn sentence(effects: &[Effect], what: &str) -> String {
    let groups: Vec<_> = effects.iter().map(|it| format!("{} of {}", it.count, it.group)).collect();
    let machines = counted(effects.iter().map(|effect| effect.count).sum(), "machine");
    format!("{machines} {what}: {}.", listed(&groups, GROUPS_WIDTH))
}

fn addons(outlook: &Outlook) -> Option<String> {
    let names = Some(&outlook.rolled_addons).filter(|names| !names.is_empty())?.join(" and ");
    Some(format!("The pods of {names} change only when their machines are replaced."))
}
