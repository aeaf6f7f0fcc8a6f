//! Client certificates from the cluster's own authority.

use std::time::Duration;

use jiff::Timestamp;
use kelson_protocol::pki::{Authority, Credential, Subject};
use serde::Serialize;

use crate::Result;
use crate::session::operator_name;

/// Whom a client certificate is for, and for how long.
#[derive(Clone, Debug, Serialize)]
pub struct Certificate {
    /// With none, it is for an administrator, whom the audit log names after the operator.
    pub user: Option<String>,
    pub groups: Vec<String>,
    pub lifetime: Duration,
}

impl Certificate {
    pub(super) fn of_admin(lifetime: Duration) -> Self {
        Self { user: None, groups: Vec::new(), lifetime }
    }

    pub(super) fn issue(&self, authority: &Authority) -> Result<Credential> {
        let subject = match &self.user {
            Some(user) => Subject::client(user),
            None => Subject::admin(format!("kubecfg-{}", operator_name())),
        };
        let subject = self.groups.iter().fold(subject, |subject, group| subject.in_group(group));
        Ok(authority.credential(&subject, Timestamp::now(), self.lifetime)?)
    }
}
