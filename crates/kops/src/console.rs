/// How far kOps' user data has got, by what it has printed to the console. nodeup then writes only
/// to the machine's journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Console {
    Silent,
    /// It is downloading nodeup, and last failed at this URL.
    Downloading(Option<String>),
    /// nodeup has been started.
    HandedOver,
}

impl Console {
    /// The name of the boot step that downloads nodeup.
    pub const DOWNLOAD: &str = "fetch-nodeup";
    /// Stands for all later steps.
    pub const NODEUP: &str = "nodeup";

    pub fn of(output: &str) -> Self {
        let Some((_, last_boot)) = output.rsplit_once("== nodeup node config starting ==") else {
            return Self::Silent;
        };
        if last_boot.contains("== Running nodeup ==") {
            return Self::HandedOver;
        }
        let failure = last_boot.lines().rev().find_map(|line| {
            let (_, rest) = line.split_once("== Failed to ")?;
            let what = rest.split(" using ").next()?.trim_end_matches([' ', '=']);
            Some(format!("failed to {what}"))
        });
        Self::Downloading(failure)
    }
}
