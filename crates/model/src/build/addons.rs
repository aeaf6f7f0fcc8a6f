//! What add-ons and service accounts need of AWS, and the documents that tell the control plane
//! about them.

use std::collections::BTreeMap;

use kelson_addons::{Issuer, KeyError, LateValues, NoticeQueue, karpenter};
use kelson_iam::policy::{Operator, PrincipalKind, Statement};
use kelson_protocol::addon::Document;

use super::{Builder, Infrastructure, NewResource, int};
use crate::kind::{Key, Ref};
use crate::kinds::{Caller, EventRule, EventTarget, Object, OidcProvider, Queue};
use crate::late::Attr;
use crate::model::RoleModel;
use crate::names;

/// The issuer's documents, under kOps' names for them.
const DOCUMENTS: [&str; 2] = ["discovery.json", "keys.json"];

impl Builder<'_> {
    pub(super) fn addons(
        &mut self,
        Infrastructure { network, names, .. }: &Infrastructure,
    ) -> Result<(), KeyError> {
        let mut context = LateValues {
            vpc_id: (&network.vpc).into(),
            zone_id: names.zone_id.clone(),
            ..LateValues::default()
        };
        context.queue_url = kelson_addons::termination_queue(self.cluster)
            .map(|it| self.queue(&names::queue(self.name), &it.queue).late(Attr::Url));
        let interruptions = karpenter::interruption_queue(self.cluster)
            .map(|queue| self.queue(&names::interruption_queue(self.name), &queue));
        context.interruption_queue = interruptions.as_ref().map(|queue| queue.name.clone());
        if let Some(issuer) = self.issuer.clone() {
            self.discovery_documents(&issuer)?;
            context.role_arns = self.service_account_roles(&issuer, names.zone_id.as_deref());
        }
        let (all, unmanaged) =
            (kelson_addons::select(self.cluster), &self.cluster.addons.unmanaged);
        for addon in all.iter().filter(|addon| !unmanaged.contains(addon.name())) {
            let queue = interruptions.clone().filter(|_| addon.name() == karpenter::NAME);
            self.publish_addon(&addon.document(&context)).after(queue);
        }
        Ok(())
    }

    pub(super) fn publish_addon(&mut self, document: &Document) -> NewResource<'_, Object> {
        let name = format!("{}{}", names::ADDON_DOCUMENT, document.name);
        self.publish(&name, self.inputs.state.addon(&document.name), document.to_json())
    }

    fn discovery_documents(&mut self, issuer: &Issuer) -> Result<(), KeyError> {
        let region = self.inputs.discovery_region.as_ref().unwrap_or(&self.cluster.region);
        let documents = issuer.objects(&self.inputs.service_account_keys)?;
        for (name, (key, content)) in DOCUMENTS.into_iter().zip(documents) {
            self.add(
                name,
                Object {
                    bucket: issuer.bucket.clone(),
                    region: region.clone(),
                    key,
                    content,
                    public: true,
                    cluster_id: self.inputs.cluster_id.clone(),
                },
            );
        }
        Ok(())
    }

    fn service_account_roles(
        &mut self,
        issuer: &Issuer,
        zone_id: Option<&str>,
    ) -> BTreeMap<String, String> {
        let Some(provider) = issuer.existing_provider.clone().or_else(|| self.provider(issuer))
        else {
            return BTreeMap::new();
        };
        let mut arns = BTreeMap::new();
        for mut identity in kelson_addons::service_account_roles(self.cluster, zone_id) {
            if karpenter::has_role(self.cluster, &identity) {
                identity.grants.extend(self.passing_of_roles());
            }
            let own = names::service_account_role(self.name, &identity.namespace, &identity.name);
            let model = RoleModel {
                name: identity.existing_role.clone().unwrap_or(own),
                holder: identity.origin.clone(),
                made: identity.existing_role.is_none(),
                trust: identity.trust(&provider, &issuer.url),
                grants: identity.grants.clone(),
                managed_policies: identity.managed_policies.clone(),
                span: identity.span,
            };
            let arn = identity.existing_role.clone().unwrap_or_else(|| {
                let (role, _) = self.role(&model, 0);
                self.output_role(&format!("{}-{}", identity.namespace, identity.name), &role);
                role.late(Attr::Arn)
            });
            arns.insert(identity.key(), arn);
            self.roles.push(model);
        }
        arns
    }

    /// Registers the issuer with IAM, if that is kelson's to do, and gives the provider's ARN.
    fn provider(&mut self, issuer: &Issuer) -> Option<String> {
        if !issuer.register {
            return None;
        }
        let settings = OidcProvider {
            url: issuer.url.clone(),
            audiences: issuer.audiences.iter().cloned().collect(),
        };
        // IAM reads the discovery document when the provider is made.
        let arn = self
            .add(self.name, settings)
            .after(DOCUMENTS.map(Key::of::<Object>))
            .key()
            .late(Attr::Arn);
        let host = issuer.url.trim_start_matches("https://");
        self.output("iam_openid_connect_provider_arn", &arn);
        self.output("iam_openid_connect_provider_issuer", host);
        Some(arn)
    }

    /// A queue, with the rules that feed it.
    fn queue(&mut self, name: &str, wanted: &NoticeQueue) -> Key {
        let account = self.ask("current", Caller, self.cluster.name.span).late(Attr::AccountId);
        let arn = self.cluster.partition().arn("sqs", &self.cluster.region, &account, name);
        let send = Statement::allow(["sqs:SendMessage"], [arn])
            .to(PrincipalKind::Service, &wanted.senders)
            // Otherwise a rule in any account could make its reader drain nodes.
            .when(Operator::STRING_EQUALS, "aws:SourceAccount", [account]);
        let settings = Queue {
            name: name.to_owned(),
            retention: int(wanted.retention_seconds),
            policy: [send].into_iter().collect(),
        };
        let queue = self.add(name, settings).key();

        for rule in &wanted.rules {
            let rule_name = format!("{}-{}", names::event_rule_prefix(self.name), rule.suffix);
            let settings = EventRule { name: rule_name.clone(), pattern: rule.pattern.clone() };
            let rule = self.add(&rule_name, settings).reference();
            self.add(format!("{rule_name}-Target"), EventTarget { rule, queue: Ref::to(name) });
        }
        queue
    }
}
