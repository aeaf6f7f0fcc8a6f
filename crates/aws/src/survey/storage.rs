//! Reads the buckets that the cluster uses, and the KMS keys of its state and volumes.

use aws_config::Region;
use aws_sdk_kms::operation::list_grants::ListGrantsOutput;
use aws_sdk_kms::types::{KeySpec, KeyState};
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::types as s3;
use aws_sdk_s3control::config::endpoint::{Endpoint, EndpointFuture, Params, ResolveEndpoint};
use kelson_manifest::Cluster;
use kelson_model::survey::{
    Bucket, KmsKey, LifecycleRule, Lookups, Operator, PublicAccessBlock, Seen, names,
};

use super::{Surveyor, each, text, wanted};
use crate::error::Error;

pub(super) fn actions(cluster: &Cluster) -> Vec<&'static str> {
    let always = [
        "ec2:GetEbsDefaultKmsKeyId",
        "kms:DescribeKey",
        "kms:GetKeyPolicy",
        "kms:ListGrants",
        "s3:GetBucketPolicy",
        "s3:GetBucketVersioning",
        "s3:GetEncryptionConfiguration",
        "s3:GetLifecycleConfiguration",
        "s3:ListBucket",
    ];
    let public = [
        "s3:GetAccountPublicAccessBlock",
        "s3:GetBucketOwnershipControls",
        "s3:GetBucketPublicAccessBlock",
    ];
    wanted([(true, &always), (cluster.iam.discovery.is_some(), &public)])
}

impl Surveyor<'_> {
    /// The buckets, the keys, and the name of the account's default key for volumes.
    pub(super) async fn storage(&self) -> (Lookups<Bucket>, Lookups<KmsKey>, Seen<String>) {
        let names: Vec<_> = names::buckets(self.cluster)
            .map(|name| name.as_str())
            .chain(self.state_buckets())
            .collect();
        let (buckets, default_key) =
            tokio::join!(each(names, |name| self.bucket(name)), self.default_volume_key());
        let state_key = buckets.get(&self.state.bucket).and_then(|bucket| bucket.key.found());
        let state_key = state_key.found().map(|key| key.as_str());
        let volume_keys = names::volumes(self.cluster).filter_map(|volume| volume.key.as_deref());
        let names: Vec<_> =
            volume_keys.chain(default_key.found()).map(String::as_str).chain(state_key).collect();
        let keys = each(names, |name| {
            self.key(
                name,
                if Some(name) == state_key { &self.state.region } else { &self.cluster.region },
            )
        })
        .await;
        (buckets, keys, default_key)
    }

    fn state_buckets(&self) -> impl Iterator<Item = &str> {
        let further = self.deployed.iter().flat_map(|it| &it.buckets);
        further.chain([&self.state.bucket]).map(String::as_str)
    }

    /// The keys of the assets in the state, and whether another account owns its bucket.
    ///
    /// S3 refuses a call that expects the wrong owner. So the listing expects the caller's account,
    /// and only if that is refused is it tried again without.
    pub(super) async fn assets(&self) -> (Seen<Vec<String>>, bool) {
        let call = self.s3(&self.state.region).list_objects_v2().bucket(&self.state.bucket);
        let call = call.prefix(self.state.assets());
        let list = async |owner| {
            let pages = call.clone().set_expected_bucket_owner(owner).into_paginator().send();
            Box::pin(pages.try_collect()).await.map_err(Error::from)
        };
        let account = self.scan.caller().await.ok().and_then(|caller| caller.account.clone());
        let mut pages = list(account.clone()).await;
        let mut is_foreign = false;
        if account.is_some() && pages.as_ref().is_err_and(Error::is_denied) {
            pages = list(None).await;
            is_foreign = pages.is_ok();
        }
        let keys = self.ask("s3:ListBucket", std::future::ready(pages)).await.map(|pages| {
            let objects = pages.iter().flat_map(ListObjectsV2Output::contents);
            objects.map(|object| text(object.key())).collect()
        });
        (keys, is_foreign)
    }

    async fn default_volume_key(&self) -> Seen<String> {
        let answer = self
            .ask("ec2:GetEbsDefaultKmsKeyId", self.ec2.get_ebs_default_kms_key_id().send())
            .await;
        answer.and_then(|answer| answer.kms_key_id.filter(|key| is_customers(key)))
    }

    fn s3(&self, region: &str) -> aws_sdk_s3::Client {
        let config = settings!(aws_sdk_s3, &self.config).region(Region::new(region.to_owned()));
        aws_sdk_s3::Client::from_conf(
            config.force_path_style(self.config.endpoint_url().is_some()).build(),
        )
    }

    /// S3 names a bucket's region even when it refuses or redirects the question.
    async fn bucket_region(&self, name: &str) -> Seen<String> {
        if name == self.state.bucket {
            return Seen::Found(self.state.region.clone());
        }
        let answer = self.s3(&self.cluster.region).head_bucket().bucket(name).send().await;
        let refusal = answer.as_ref().err().and_then(|error| error.raw_response());
        if let Some(region) =
            refusal.and_then(|response| response.headers().get("x-amz-bucket-region"))
        {
            return Seen::Found(region.to_owned());
        }
        let answer = self.ask("s3:ListBucket", std::future::ready(answer)).await;
        answer.map(|found| found.bucket_region.unwrap_or_else(|| self.cluster.region.to_string()))
    }

    async fn bucket(&self, name: &str) -> Seen<Bucket> {
        let region = match self.bucket_region(name).await {
            Seen::Found(region) => region,
            other => return other.and_then(|_| None),
        };
        let s3 = self.s3(&region);
        let (policy, encryption, (public_access, acls_disabled), (is_versioned, lifecycle)) = tokio::join!(
            self.ask("s3:GetBucketPolicy", s3.get_bucket_policy().bucket(name).send()),
            self.ask(
                "s3:GetEncryptionConfiguration",
                s3.get_bucket_encryption().bucket(name).send()
            ),
            self.publicity(&s3, name),
            self.retention(&s3, name),
        );
        let policy = match policy.and_then(|found| found.policy) {
            Seen::Found(text) => {
                self.parsed("s3:GetBucketPolicy", &text).map_or(Seen::Unseen, Seen::Found)
            }
            other => other.and_then(|_| None),
        };
        let key = encryption.and_then(|found| {
            let default = found
                .server_side_encryption_configuration?
                .rules
                .pop()?
                .apply_server_side_encryption_by_default?;
            let uses_kms = default.sse_algorithm().as_str().starts_with("aws:kms");
            uses_kms.then(|| default.kms_master_key_id.unwrap_or_else(|| "alias/aws/s3".to_owned()))
        });
        Seen::Found(Bucket {
            region,
            policy,
            public_access,
            acls_disabled,
            is_versioned,
            lifecycle,
            key: key.and_then(|key| is_customers(&key).then_some(key)),
        })
    }

    /// What decides how long the state lasts: whether versions are kept, and the lifecycle rules.
    async fn retention(
        &self,
        s3: &aws_sdk_s3::Client,
        name: &str,
    ) -> (Seen<bool>, Seen<Vec<LifecycleRule>>) {
        if self.state_buckets().all(|bucket| bucket != name) {
            return Default::default();
        }
        let (versioning, lifecycle) =
            (s3.get_bucket_versioning(), s3.get_bucket_lifecycle_configuration());
        let (versioning, lifecycle) = tokio::join!(
            self.ask("s3:GetBucketVersioning", versioning.bucket(name).send()),
            self.ask("s3:GetLifecycleConfiguration", lifecycle.bucket(name).send()),
        );
        (
            versioning.map(|found| found.status == Some(s3::BucketVersioningStatus::Enabled)),
            lifecycle.map(|found| found.rules().iter().filter_map(lifecycle_rule).collect()),
        )
    }

    /// What decides whether the issuer's documents are public: the block, and whether ACLs are off.
    async fn publicity(
        &self,
        s3: &aws_sdk_s3::Client,
        name: &str,
    ) -> (Seen<PublicAccessBlock>, Seen<bool>) {
        if self.cluster.iam.discovery.as_ref().is_none_or(|discovery| *discovery.bucket != name) {
            return Default::default();
        }
        let (blocked, ownership) = tokio::join!(
            self.ask(
                "s3:GetBucketPublicAccessBlock",
                s3.get_public_access_block().bucket(name).send()
            ),
            self.ask(
                "s3:GetBucketOwnershipControls",
                s3.get_bucket_ownership_controls().bucket(name).send()
            ),
        );
        let blocked = blocked.and_then(|found| {
            let settings = found.public_access_block_configuration?;
            Some(block(
                [settings.block_public_acls, settings.ignore_public_acls],
                settings.restrict_public_buckets,
            ))
        });
        let ownership = ownership.and_then(|found| found.ownership_controls?.rules.pop());
        (blocked, ownership.map(|rule| rule.object_ownership.as_str() == "BucketOwnerEnforced"))
    }

    pub(super) async fn account_public_access(
        &self,
        caller: &Seen<Operator>,
    ) -> Seen<PublicAccessBlock> {
        let (Some(caller), Some(_)) = (caller.found(), &self.cluster.iam.discovery) else {
            return Seen::Unseen;
        };
        let mut config = settings!(aws_sdk_s3control, &self.config);
        if let Some(url) = self.config.endpoint_url() {
            config = config.endpoint_resolver(AsGiven(url.to_owned()));
        }
        let call = aws_sdk_s3control::Client::from_conf(config.build()).get_public_access_block();
        self.ask("s3:GetAccountPublicAccessBlock", call.account_id(&caller.account).send())
            .await
            .and_then(|found| {
                let settings = found.public_access_block_configuration?;
                Some(block(
                    [settings.block_public_acls, settings.ignore_public_acls],
                    settings.restrict_public_buckets,
                ))
            })
    }

    async fn key(&self, name: &str, region: &str) -> Seen<KmsKey> {
        let config = settings!(aws_sdk_kms, &self.config).region(Region::new(region.to_owned()));
        let kms = aws_sdk_kms::Client::from_conf(config.build());
        let answer = self.ask("kms:DescribeKey", kms.describe_key().key_id(name).send()).await;
        let found = match answer.and_then(|found| found.key_metadata) {
            Seen::Found(found) => found,
            other => return other.and_then(|_| None),
        };
        let mut key = KmsKey {
            arn: text(found.arn()),
            state: text(found.key_state().map(KeyState::as_str)),
            spec: text(found.key_spec().map(KeySpec::as_str)),
            aws_managed: found.key_manager().is_some_and(|manager| manager.as_str() == "AWS"),
            ..KmsKey::default()
        };
        if !key.aws_managed {
            // Every attached volume holds a grant, so only the first page of them is read.
            let (policy, grants) = tokio::join!(
                self.ask(
                    "kms:GetKeyPolicy",
                    kms.get_key_policy().key_id(&key.arn).policy_name("default").send()
                ),
                self.ask("kms:ListGrants", kms.list_grants().key_id(&key.arn).limit(100).send()),
            );
            let policy =
                policy.found().and_then(|found| self.parsed("kms:GetKeyPolicy", found.policy()?));
            key.policy = policy.map_or(Seen::Unseen, Seen::Found);
            let grants = grants.found().into_iter().flat_map(ListGrantsOutput::grants);
            key.grantees = grants.map(|grant| text(grant.grantee_principal())).collect();
        }
        Seen::Found(key)
    }
}

/// The state's objects have no tags, so a rule that asks for one is left out.
fn lifecycle_rule(rule: &s3::LifecycleRule) -> Option<LifecycleRule> {
    let (filter, and) = (rule.filter(), rule.filter().and_then(|filter| filter.and()));
    let has_tags =
        filter.is_some_and(|it| it.tag.is_some()) || and.is_some_and(|it| !it.tags().is_empty());
    #[expect(deprecated, reason = "old rules have their prefix there")]
    let prefix =
        and.and_then(|it| it.prefix()).or(filter.and_then(|it| it.prefix())).or(rule.prefix());
    let expires = rule.expiration().is_some_and(|it| it.days > Some(0) || it.date.is_some());
    let mut classes = rule.transitions().iter().filter_map(|it| it.storage_class());
    let archives = classes.any(|class| matches!(class.as_str(), "GLACIER" | "DEEP_ARCHIVE"));
    (rule.status == s3::ExpirationStatus::Enabled && !has_tags).then(|| LifecycleRule {
        id: text(rule.id()),
        prefix: text(prefix),
        larger_than: (filter.and_then(|it| it.object_size_greater_than))
            .or(and.and_then(|it| it.object_size_greater_than)),
        expires,
        archives,
        ends_noncurrent: rule.noncurrent_version_expiration.is_some(),
    })
}

fn is_customers(key: &str) -> bool {
    !key.contains("alias/aws/")
}

fn block(acls: [Option<bool>; 2], policies: Option<bool>) -> PublicAccessBlock {
    PublicAccessBlock { acls: acls.contains(&Some(true)), policies: policies == Some(true) }
}

/// S3 Control's own resolver puts the account's ID before a custom host, even before an address.
#[derive(Debug)]
struct AsGiven(String);

impl ResolveEndpoint for AsGiven {
    fn resolve_endpoint<'a>(&'a self, _: &'a Params) -> EndpointFuture<'a> {
        EndpointFuture::ready(Ok(Endpoint::builder().url(self.0.clone()).build()))
    }
}
