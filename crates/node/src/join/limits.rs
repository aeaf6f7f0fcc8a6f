//! What the join service spends on a client, who may be anyone that reaches the port.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

/// The most bytes in a request's head, and in its body. The largest is a report with its log.
pub(super) const LARGEST_HEAD: usize = 16 * 1024;
pub(super) const LARGEST_BODY: usize = 64 * 1024;

/// How long the handshake, the head and the body may each take to arrive.
pub(super) const SENDING_TIME: Duration = Duration::from_secs(5);
/// How long a request may last. It may be held while assets are copied or the API server starts.
pub(super) const ANSWERING_TIME: Duration = Duration::from_mins(2);

/// Connections beyond this many wait in the kernel. Each may open one more to STS, S3 and the API
/// server, and a unit has 1,024 file descriptors.
pub(super) const MOST_CONNECTIONS: usize = 128;

/// A booting worker has three connections at most, and opens about two a second while it retries.
pub(super) const MOST_CONNECTIONS_OF_A_PEER: usize = 8;
const BURST_OF_A_PEER: u32 = 30;
const RATE_OF_A_PEER: u32 = 5;

/// A token bucket, kept as the moment at which it will be full again.
pub(super) struct TokenBucket {
    /// The time in which one token comes back, and that in which all do.
    one: Duration,
    all: Duration,
    full_at: Instant,
}

impl TokenBucket {
    pub(super) fn new(burst: u32, per_second: u32) -> Self {
        let one = Duration::from_secs(1) / per_second;
        Self { one, all: one * burst, full_at: Instant::now() }
    }

    pub(super) fn try_take(&mut self) -> bool {
        self.wait().is_zero() && self.reserve().is_zero()
    }

    /// Takes the next token, and says how long it is until that may be used.
    pub(super) fn reserve(&mut self) -> Duration {
        let wait = self.wait();
        self.full_at = self.full_at.max(Instant::now()) + self.one;
        wait
    }

    fn wait(&self) -> Duration {
        (self.full_at.duration_since(Instant::now()) + self.one).saturating_sub(self.all)
    }
}

/// Keeps one address from taking the service for itself.
#[derive(Default)]
pub(super) struct PeerLimits {
    known: HashMap<IpAddr, PeerLimit>,
}

struct PeerLimit {
    rate: TokenBucket,
    connections: Arc<Semaphore>,
    /// Whether the log has said that the peer is over its share.
    is_reported: bool,
}

impl PeerLimits {
    /// The right to one connection from `address`, unless that has had its share.
    pub(super) fn admit(&mut self, address: IpAddr) -> Option<OwnedSemaphorePermit> {
        // Only when the map would otherwise grow, so that it costs each connection next to nothing.
        if self.known.len() == self.known.capacity() {
            self.known.retain(|_, peer| !peer.is_idle());
        }
        let peer = self.known.entry(address).or_insert_with(|| PeerLimit {
            rate: TokenBucket::new(BURST_OF_A_PEER, RATE_OF_A_PEER),
            connections: Arc::new(Semaphore::new(MOST_CONNECTIONS_OF_A_PEER)),
            is_reported: false,
        });
        peer.is_reported &= !peer.is_idle();
        let permit = peer.connections.clone().try_acquire_owned().ok();
        let permit = permit.filter(|_| peer.rate.try_take());
        if permit.is_none() && !std::mem::replace(&mut peer.is_reported, true) {
            tracing::warn!("closing connections from {address}, which opens too many");
        }
        permit
    }
}

impl PeerLimit {
    fn is_idle(&self) -> bool {
        self.rate.full_at <= Instant::now()
            && self.connections.available_permits() == MOST_CONNECTIONS_OF_A_PEER
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn address(number: u32) -> IpAddr {
        IpAddr::V4(number.into())
    }

    #[tokio::test(start_paused = true)]
    async fn a_peer_gets_its_burst_and_then_its_rate_and_costs_others_nothing() {
        let mut peers = PeerLimits::default();
        let mut admitted = |peer| (0..100).filter_map(|_| peers.admit(address(peer))).count();
        assert_eq!([admitted(1), admitted(1), admitted(2)], [30, 0, 30]);
        advance(Duration::from_secs(2)).await;
        assert_eq!(admitted(1), 10);
    }

    #[tokio::test(start_paused = true)]
    async fn idle_peers_are_forgotten_and_busy_ones_are_not() {
        let mut peers = PeerLimits::default();
        let held: Vec<_> = std::iter::from_fn(|| peers.admit(address(0))).collect();
        assert_eq!(held.len(), MOST_CONNECTIONS_OF_A_PEER);
        for peer in 1..1000 {
            assert!(peers.admit(address(peer)).is_some());
            advance(Duration::from_secs(1)).await;
        }
        assert!(peers.known.len() < 100);
        assert!(peers.admit(address(0)).is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn reservations_queue_behind_the_burst() {
        let mut bucket = TokenBucket::new(2, 10);
        assert_eq!([(); 4].map(|()| bucket.reserve().as_millis()), [0, 0, 100, 200]);
    }
}
