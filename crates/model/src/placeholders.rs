//! What stands for the late values in a role's documents, for a reader who has no account.

use crate::kinds::{KindId, OidcProvider};
use crate::late::{Attr, Late};
use crate::model::Model;

pub(crate) enum RoleInput<'a> {
    /// The ARN of this provider, which follows from the account's ID.
    ProviderArn(&'a OidcProvider),
    ZoneId,
    /// Any other value, which goes by its own name.
    Other,
}

impl Model {
    /// The text for `late` in a role's documents, given these for the IDs of the account and of the
    /// hosted zone. A value that follows from neither is spelled out, as in `<arn of Queue x>`.
    pub fn placeholder(&self, late: &Late, account: &str, zone: &str) -> String {
        match self.role_input(late) {
            RoleInput::ProviderArn(provider) => provider.arn_in(self.cluster.partition(), account),
            RoleInput::ZoneId => zone.to_owned(),
            RoleInput::Other => late.to_string(),
        }
    }

    pub(crate) fn role_input(&self, Late { key, attr }: &Late) -> RoleInput<'_> {
        match (key.kind, attr) {
            (KindId::OidcProvider, Attr::Arn) => {
                self.get(key).map_or(RoleInput::Other, RoleInput::ProviderArn)
            }
            (KindId::HostedZone | KindId::PrivateZone, Attr::ZoneId) => RoleInput::ZoneId,
            _ => RoleInput::Other,
        }
    }
}
