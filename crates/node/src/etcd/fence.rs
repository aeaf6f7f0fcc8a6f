//! Keeps clients off a control-plane node that is cut off from etcd's quorum.
//!
//! Its API server would go on accepting connections and answering pings, while every request timed
//! out. Kubelets stay on such a connection until their Nodes are no longer Ready.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use kelson_protocol::etcd::{MemberState, MemberStatus};

use crate::paths::Pem;
use crate::system::{command, systemd};

const UNIT: &str = Pem::API_SERVER.0;
/// How long a member must be isolated: longer than an election, and less than a kubelet's Lease.
const PATIENCE: Duration = Duration::from_secs(5);

/// Stops the API server while etcd is isolated. It starts only one that it has stopped.
#[derive(Default)]
pub(super) struct ApiServerFence {
    is_closed: bool,
}

impl ApiServerFence {
    /// Acts on the latest view of etcd `main`.
    pub(super) async fn follow(&mut self, view: &MemberStatus) -> Result<()> {
        let has_lasted = Timestamp::now().duration_since(view.since).unsigned_abs() >= PATIENCE;
        if self.is_closed && view.state.votes() {
            tracing::info!("starting the API server, since etcd has its quorum back");
            systemd::systemctl(["start", "--no-block", UNIT]).await?;
            self.is_closed = false;
        } else if view.state == MemberState::Isolated
            && has_lasted
            && systemd::is_active(UNIT).await
        {
            tracing::warn!("stopping the API server, since etcd reaches no quorum");
            self.is_closed = true;
            systemd::systemctl(["stop", "--no-block", UNIT]).await?;
            // The API server would wait a minute for requests that cannot end. It may have exited
            // already.
            command::succeeds("systemctl", ["kill", "--signal=KILL", UNIT]).await;
        }
        Ok(())
    }
}
