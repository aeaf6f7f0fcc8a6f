//! etcd's calls for membership and maintenance, through its JSON gateway.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, bail};
use reqwest::Client;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::components::etcd::url;
use crate::paths::Pem;
use crate::system::tls::mutual_tls;

const SHORT: Duration = Duration::from_secs(5);
/// The timeout of a call that goes through the whole database.
const LONG: Duration = Duration::from_mins(5);

pub(super) struct EtcdClient {
    http: Client,
    url: String,
}

#[derive(Deserialize)]
pub(super) struct Member {
    #[serde(rename = "ID")]
    pub(super) id: Number,
    /// Empty until a member that was added has started.
    #[serde(default)]
    pub(super) name: String,
    #[serde(default, rename = "peerURLs")]
    pub(super) peer_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    pub(super) is_learner: bool,
}

impl Member {
    /// The member's name, or its URL until it has one.
    pub(super) fn label(&self) -> &str {
        self.peer_urls.first().filter(|_| self.name.is_empty()).unwrap_or(&self.name)
    }
}

/// What a server says of itself. The gateway leaves out whatever is zero.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ServerStatus {
    pub(super) header: Header,
    pub(super) version: String,
    pub(super) db_size: Number,
    pub(super) db_size_in_use: Number,
    pub(super) leader: Number,
    pub(super) is_learner: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Header {
    pub(super) member_id: Number,
    pub(super) revision: Number,
}

/// A condition under which the cluster refuses writes.
#[derive(Deserialize)]
pub(super) struct Alarm {
    #[serde(default, rename = "memberID")]
    member: Number,
    #[serde(rename = "alarm")]
    pub(super) kind: String,
}

/// A 64-bit number, which the gateway writes as text.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[derive(
    derive_more::Display,
    derive_more::FromStr,
    serde_with::SerializeDisplay,
    serde_with::DeserializeFromStr
)]
pub(super) struct Number(pub(super) u64);

#[derive(Deserialize)]
struct Members {
    members: Vec<Member>,
}

impl EtcdClient {
    pub(super) fn new(address: IpAddr, port: u16) -> Result<Self> {
        let http = mutual_tls(Pem::ETCD_CA, Pem::ETCD_CLIENT)?;
        Ok(Self { http, url: url(address, port) })
    }

    /// The members, as a quorum agrees on them. A learner does not answer this.
    pub(super) async fn members(&self) -> Result<Vec<Member>> {
        let body = json!({"linearizable": true});
        Ok(self.call::<Members>("cluster/member/list", body, SHORT).await?.members)
    }

    /// The members as this server last heard of them. It needs no quorum for that.
    pub(super) async fn members_it_knows(&self) -> Result<Vec<Member>> {
        Ok(self.call::<Members>("cluster/member/list", json!({}), SHORT).await?.members)
    }

    pub(super) async fn add_learner(&self, peer_url: &str) -> Result<Vec<Member>> {
        let body = json!({"peerURLs": [peer_url], "isLearner": true});
        Ok(self.call::<Members>("cluster/member/add", body, SHORT).await?.members)
    }

    /// Lets a learner vote. It fails until the learner has caught up.
    pub(super) async fn promote(&self, member: &Member) -> Result<()> {
        self.tell("cluster/member/promote", json!({"ID": member.id})).await
    }

    /// Tells the cluster a member's new address.
    pub(super) async fn relocate(&self, member: &Member, peer_url: &str) -> Result<()> {
        self.tell("cluster/member/update", json!({"ID": member.id, "peerURLs": [peer_url]})).await
    }

    /// Takes a member out. etcd refuses if the others would have no quorum.
    pub(super) async fn remove(&self, member: &Member) -> Result<()> {
        self.tell("cluster/member/remove", json!({"ID": member.id})).await
    }

    /// Has this server, which leads, hand over to `member`.
    pub(super) async fn hand_over(&self, member: &Member) -> Result<()> {
        self.tell("maintenance/transfer-leadership", json!({"targetID": member.id})).await
    }

    /// What this server says of itself, with or without a quorum.
    pub(super) async fn server(&self) -> Result<ServerStatus> {
        self.call("maintenance/status", json!({}), SHORT).await
    }

    pub(super) async fn alarms(&self) -> Result<Vec<Alarm>> {
        #[derive(Deserialize)]
        struct Alarms {
            #[serde(default)]
            alarms: Vec<Alarm>,
        }
        Ok(self.call::<Alarms>("maintenance/alarm", json!({"action": "GET"}), SHORT).await?.alarms)
    }

    pub(super) async fn disarm(&self, Alarm { member, kind }: &Alarm) -> Result<()> {
        let body = json!({"action": "DEACTIVATE", "memberID": member, "alarm": kind});
        self.tell("maintenance/alarm", body).await
    }

    /// Frees the pages of all history, on every server. Watchers that lag have to list again.
    pub(super) async fn compact(&self) -> Result<()> {
        let body = json!({"revision": self.server().await?.header.revision, "physical": true});
        match self.call::<IgnoredAny>("kv/compaction", body, LONG).await {
            Err(error) if !error.to_string().contains("has been compacted") => Err(error),
            _ => Ok(()),
        }
    }

    /// Rewrites this server's database without its free pages. It serves nothing meanwhile.
    pub(super) async fn defragment(&self) -> Result<()> {
        self.call::<IgnoredAny>("maintenance/defragment", json!({}), LONG).await.map(drop)
    }

    async fn tell(&self, path: &str, body: Value) -> Result<()> {
        self.call::<IgnoredAny>(path, body, SHORT).await.map(drop)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Value,
        patience: Duration,
    ) -> Result<T> {
        let request = self.http.post(format!("{}/v3/{path}", self.url));
        let response = request.json(&body).timeout(patience).send().await?;
        if !response.status().is_success() {
            let answer: Value = response.json().await.unwrap_or_default();
            bail!("etcd at {} refuses {path}: {}", self.url, answer["message"]);
        }
        Ok(response.json().await?)
    }
}
