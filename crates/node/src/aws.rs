//! The few calls that the agent makes to EC2, IAM and Auto Scaling.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::operation::describe_instances::builders::DescribeInstancesFluentBuilder;
use aws_sdk_ec2::types::{Filter, InstanceLifecycleType, InstanceStateName};
use kelson_iam::Partition;
use kelson_protocol::config::WarmPool;
use kelson_protocol::join::Instance;
use kelson_protocol::{Role, tags};
use url::Url;

use crate::metadata::Metadata;
use crate::permanent::Permanent;

#[derive(Clone)]
pub(crate) struct Aws {
    pub(crate) config: SdkConfig,
    pub(crate) region: String,
    /// The endpoint that join proofs are addressed to.
    pub(crate) sts: Url,
    ec2: aws_sdk_ec2::Client,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Fate {
    Lives { group: Option<String> },
    Terminated,
}

/// The network interfaces that an instance type takes.
#[derive(Clone, Copy)]
pub(crate) struct Interfaces {
    pub(crate) count: u32,
    pub(crate) addresses_each: u32,
}

impl Aws {
    /// Takes the credentials from the metadata service alone, whatever else the image holds.
    pub(crate) async fn of_instance(metadata: &Metadata, region: &str, fips: bool) -> Result<Self> {
        let endpoint = std::env::var("AWS_ENDPOINT_URL").ok();
        let credentials = ImdsCredentialsProvider::builder().imds_client(metadata.client()).build();
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(Duration::from_secs(3))
            .read_timeout(Duration::from_mins(1));
        let config = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(region.to_owned()))
            .credentials_provider(credentials)
            .timeout_config(timeouts.build())
            // The SDK refuses FIPS together with an endpoint of the user's.
            .use_fips(fips && endpoint.is_none())
            .load()
            .await;
        let endpoint = std::env::var("AWS_ENDPOINT_URL_STS").ok().or(endpoint);
        Ok(Self::new(config, region, sts_endpoint(endpoint, region, fips)?))
    }

    pub(crate) fn new(config: SdkConfig, region: &str, sts: Url) -> Self {
        Self { ec2: aws_sdk_ec2::Client::new(&config), config, region: region.to_owned(), sts }
    }

    pub(crate) async fn credentials(&self) -> Result<Credentials> {
        let provider =
            self.config.credentials_provider().context("no credentials are configured")?;
        let credentials = provider.provide_credentials().await;
        credentials.map_err(|error| {
            let cause = format!("{:#}", anyhow!(error));
            // The SDK gives a slow metadata service no error of its own.
            if cause.contains("timed out") || cause.contains("timeout") {
                return anyhow!("the metadata service gave no credentials in time ({cause})");
            }
            Permanent(format!(
                "the instance has no credentials; does its profile hold a role? ({cause})"
            ))
            .into()
        })
    }

    pub(crate) async fn running_instances(&self, ids: &[String]) -> Result<Vec<Instance>> {
        let up = |instance: &_| matches!(state(instance), Some(InstanceStateName::Running));
        let described = match self.describe(ids).await {
            Ok(described) => described,
            // While a zone is disrupted, EC2 may answer only a call that names instances elsewhere.
            Err(error) => {
                let named = self.ec2.describe_instances().set_instance_ids(Some(ids.to_vec()));
                listed(named).await.map_err(|_| error)?
            }
        };
        Ok(described.into_iter().filter(up).filter_map(facts).collect())
    }

    /// What has become of each of these instances. Those that EC2 does not know are left out.
    pub(crate) async fn fates(&self, ids: &[String]) -> Result<HashMap<String, Fate>> {
        let instances = self.describe(ids).await?.into_iter().filter_map(|instance| {
            let group = instance.tags().iter().find(|tag| tag.key() == Some(tags::INSTANCE_GROUP));
            let fate = match state(&instance)? {
                InstanceStateName::Terminated => Fate::Terminated,
                _ => Fate::Lives { group: group.and_then(|tag| tag.value.clone()) },
            };
            Some((instance.instance_id?, fate))
        });
        Ok(instances.collect())
    }

    async fn describe(&self, ids: &[String]) -> Result<Vec<aws_sdk_ec2::types::Instance>> {
        const MOST_FILTER_VALUES: usize = 200;
        let mut instances = Vec::new();
        for ids in ids.chunks(MOST_FILTER_VALUES) {
            // Unlike `InstanceIds`, a filter does not fail for an ID that EC2 has forgotten.
            instances.extend(self.matching([("instance-id".to_owned(), ids.to_vec())]).await?);
        }
        Ok(instances)
    }

    /// The running instances of `cluster` that have an API server.
    pub(crate) async fn api_servers(&self, cluster: &str) -> Result<Vec<Instance>> {
        let roles = Role::ALL.into_iter().filter(|role| role.serves_api()).map(tags::role);
        let filters = [
            (format!("tag:{}", tags::CLUSTER), vec![cluster.to_owned()]),
            ("tag-key".to_owned(), roles.collect()),
            ("instance-state-name".to_owned(), vec!["pending".to_owned(), "running".to_owned()]),
        ];
        Ok(self.matching(filters).await?.into_iter().filter_map(facts).collect())
    }

    pub(crate) async fn addresses_in(&self, cluster: &str) -> Result<Vec<IpAddr>> {
        let filters = [
            (format!("tag:{}", tags::CLUSTER), vec![cluster.to_owned()]),
            ("instance-state-name".to_owned(), vec!["running".to_owned()]),
        ];
        let instances = self.matching(filters).await?.into_iter().filter_map(facts);
        Ok(instances.map(|instance| instance.address).collect())
    }

    /// The address of each control-plane node of `cluster`, by the ID of each volume that it holds.
    pub(crate) async fn holders(&self, cluster: &str) -> Result<HashMap<String, IpAddr>> {
        let filters = [
            (format!("tag:{}", tags::CLUSTER), vec![cluster.to_owned()]),
            ("tag-key".to_owned(), vec![tags::role(Role::ControlPlane)]),
        ];
        let instances = self.matching(filters).await?;
        let held = instances.iter().flat_map(|instance| {
            instance.block_device_mappings().iter().filter_map(|device| {
                Some((
                    device.ebs()?.volume_id.clone()?,
                    instance.private_ip_address()?.parse().ok()?,
                ))
            })
        });
        Ok(held.collect())
    }

    async fn matching(
        &self,
        filters: impl IntoIterator<Item = (String, Vec<String>)>,
    ) -> Result<Vec<aws_sdk_ec2::types::Instance>> {
        let filters = filters
            .into_iter()
            .map(|(name, values)| Filter::builder().name(name).set_values(Some(values)).build());
        listed(self.ec2.describe_instances().set_filters(Some(filters.collect()))).await
    }

    /// What an instance type has room for.
    pub(crate) async fn interfaces_of(&self, instance_type: &str) -> Result<Interfaces> {
        let request = self.ec2.describe_instance_types().instance_types(instance_type.into());
        let found = request.send().await.map_err(failed("ec2:DescribeInstanceTypes"))?;
        let interfaces = found.instance_types().first().and_then(|kind| {
            let network = kind.network_info()?;
            Some(Interfaces {
                count: network.maximum_network_interfaces?.try_into().ok()?,
                addresses_each: network.ipv4_addresses_per_interface?.try_into().ok()?,
            })
        });
        interfaces.with_context(|| format!("EC2 does not describe the network of {instance_type}"))
    }

    pub(crate) async fn role_in_profile(&self, profile: &str) -> Result<Option<String>> {
        let request = aws_sdk_iam::Client::new(&self.config)
            .get_instance_profile()
            .instance_profile_name(profile);
        let found = match request.send().await {
            Err(error) if error.code() == Some("NoSuchEntity") => return Ok(None),
            found => found.map_err(failed("iam:GetInstanceProfile"))?,
        };
        Ok(found
            .instance_profile
            .and_then(|profile| profile.roles.into_iter().next())
            .map(|role| role.role_name))
    }

    /// Begins to attach a volume. It fails for as long as a terminated instance still holds it.
    pub(crate) async fn attach_volume(
        &self,
        volume: &str,
        instance: &str,
        device: &str,
    ) -> Result<()> {
        let request =
            self.ec2.attach_volume().volume_id(volume).instance_id(instance).device(device);
        request.send().await.map(drop).map_err(failed("ec2:AttachVolume"))
    }

    /// Lets an instance go on into its warm pool, or out of it. Says whether a hook was waiting.
    pub(crate) async fn complete_launch(&self, pool: &WarmPool, instance: &str) -> Result<bool> {
        let request = aws_sdk_autoscaling::Client::new(&self.config)
            .complete_lifecycle_action()
            .auto_scaling_group_name(&pool.auto_scaling_group)
            .lifecycle_hook_name(WarmPool::HOOK)
            .lifecycle_action_result("CONTINUE")
            .instance_id(instance);
        match request.send().await {
            Err(error) if error.code() == Some("ValidationError") => Ok(false),
            sent => sent.map(|_| true).map_err(failed("autoscaling:CompleteLifecycleAction")),
        }
    }
}

async fn listed(
    request: DescribeInstancesFluentBuilder,
) -> Result<Vec<aws_sdk_ec2::types::Instance>> {
    let pages = request.into_paginator().items().send();
    let reservations = pages.try_collect().await.map_err(failed("ec2:DescribeInstances"))?;
    Ok(reservations.into_iter().flat_map(|found| found.instances.unwrap_or_default()).collect())
}

fn sts_endpoint(configured: Option<String>, region: &str, fips: bool) -> Result<Url> {
    let url = configured
        .unwrap_or_else(|| format!("https://{}", Partition::of(region).sts_host(region, fips)));
    url.parse().with_context(|| format!("the STS endpoint {url} is no URL"))
}

fn state(instance: &aws_sdk_ec2::types::Instance) -> Option<&InstanceStateName> {
    instance.state()?.name()
}

fn facts(instance: aws_sdk_ec2::types::Instance) -> Option<Instance> {
    let profile_arn = instance.iam_instance_profile.and_then(|profile| profile.arn);
    let tags = instance.tags.unwrap_or_default().into_iter();
    let placement = instance.placement?;
    Some(Instance {
        id: instance.instance_id?,
        instance_type: instance.instance_type?.to_string(),
        zone: placement.availability_zone?,
        zone_id: placement.availability_zone_id,
        address: instance.private_ip_address?.parse().ok()?,
        public_address: instance.public_ip_address.and_then(|address| address.parse().ok()),
        private_name: instance.private_dns_name.filter(|name| !name.is_empty()),
        profile: profile_arn.and_then(|arn| arn.rsplit('/').next().map(str::to_owned)),
        spot: instance.instance_lifecycle == Some(InstanceLifecycleType::Spot),
        tags: tags.filter_map(|tag| Some((tag.key?, tag.value?))).collect(),
    })
}

/// Names the action and AWS's own words, without the parts that differ at each attempt.
fn failed<E>(action: &'static str) -> impl FnOnce(SdkError<E>) -> anyhow::Error
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    move |error| {
        let Some(code) = error.code() else {
            return anyhow!(error).context(format!("{action} failed"));
        };
        let message = error.message().and_then(|text| text.split(" Encoded authorization").next());
        let text = format!("{action} failed: {code}: {}", message.unwrap_or_default());
        match code {
            "AccessDenied"
            | "UnauthorizedOperation"
            | "InvalidVolume.NotFound"
            | "InvalidVolume.ZoneMismatch" => Permanent(text).into(),
            _ => anyhow!(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proofs_go_to_the_fips_host_when_asked() {
        let endpoint = |region, fips| sts_endpoint(None, region, fips).unwrap().to_string();
        assert_eq!(endpoint("us-east-2", true), "https://sts-fips.us-east-2.amazonaws.com/");
        assert_eq!(endpoint("cn-north-1", false), "https://sts.cn-north-1.amazonaws.com.cn/");
    }
}
