use aws_sdk_elasticloadbalancingv2::types as api;
use futures::future::try_join_all;
use kelson_model::kinds::{Listener, LoadBalancer, Tls};
use kelson_model::{Attr, Attrs, Found, Owner, Ref, Tags};

use super::balancing::balancers;
use super::targets::Health;
use super::{attrs, nonempty};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Result, Tolerate};
use crate::observe::{Scan, untagged};

/// The policy that `CreateListener` chooses by itself. `ModifyListener` has to be told.
const DEFAULT_TLS_POLICY: &str = "ELBSecurityPolicy-2016-08";

/// Completes a `CreateListener` or a `ModifyListener`, which take the same settings.
macro_rules! listening {
    ($request:expr, $listener:expr) => {{
        let forward = api::Action::builder()
            .r#type(api::ActionTypeEnum::Forward)
            .target_group_arn(&$listener.targets);
        let request = $request
            .port($listener.port.into())
            .protocol($listener.protocol().into())
            .default_actions(forward.build());
        match &$listener.tls {
            Some(Tls { certificate, policy }) => request
                .certificates(api::Certificate::builder().certificate_arn(certificate).build())
                .set_ssl_policy(policy.clone()),
            None => request,
        }
    }};
}

pub(crate) async fn listeners_of(
    scan: &Scan<'_>,
    balancer: &Found<LoadBalancer>,
) -> Result<Vec<Found<Listener>>> {
    let arn = balancer.attr(Attr::Arn);
    let listeners =
        items!(scan, scan.elb.describe_listeners().load_balancer_arn(arn)).or_absent()?;
    let found = listeners.iter().flatten().filter_map(|listener| {
        let certificate = listener.certificates().first().and_then(|it| it.certificate_arn.clone());
        let settings = Listener {
            balancer: Ref::new(arn),
            port: listener.port?.try_into().ok()?,
            tls: certificate
                .map(|certificate| Tls { certificate, policy: nonempty(listener.ssl_policy()) }),
            targets: Ref::new(
                listener
                    .default_actions()
                    .iter()
                    .find_map(|it| it.target_group_arn())
                    .unwrap_or_default(),
            ),
        };
        let (name, attrs) = (
            format!("{}-{}", balancer.name, settings.port),
            attrs([(Attr::Arn, listener.listener_arn()?)]),
        );
        Some(untagged(name, settings, attrs, Owner::Kelson))
    });
    Ok(found.collect())
}

async fn create(cx: &Cx<'_>, listener: &Listener) -> Result<Option<String>> {
    let request = cx.elb.create_listener().load_balancer_arn(&listener.balancer);
    let made = call!(cx, listening!(request, listener))?;
    Ok(made.listeners.into_iter().flatten().find_map(|it| it.listener_arn))
}

async fn delete(cx: &Cx<'_>, arn: &str) -> Result<()> {
    call!(cx, cx.elb.delete_listener().listener_arn(arn)).map(drop)
}

/// Brings the targets of `listener` into service, and gives the listener that it made for that.
/// One that a killed run has left is for the plan to delete.
async fn warm_up(cx: &Cx<'_>, listener: &Listener) -> Result<Option<String>> {
    let spare = create(cx, &listener.for_warming_up()).await;
    let spare = spare.unless(|error| error.code() == "DuplicateListener")?.flatten();
    let is_warm = async || Ok(Health::of(cx, listener.targets.as_str()).await?.is_warm());
    cx.until("the new targets to be in service", is_warm).await?;
    Ok(spare)
}

impl Driver for Listener {
    const ACTIONS: Actions = Actions {
        list: &["elasticloadbalancing:DescribeListeners"],
        create: &["elasticloadbalancing:CreateListener"],
        update: &[
            "elasticloadbalancing:CreateListener",
            "elasticloadbalancing:DeleteListener",
            "elasticloadbalancing:DescribeTargetHealth",
            "elasticloadbalancing:ModifyListener",
        ],
        delete: &["elasticloadbalancing:DeleteListener"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        // Listeners go with their load balancers.
        if scan.sweep {
            return Ok(Vec::new());
        }
        let balancers = balancers(scan).await?;
        let own = balancers.0.iter().filter(|balancer| balancer.owner == Owner::Kelson);
        Ok(try_join_all(own.map(|balancer| listeners_of(scan, balancer))).await?.concat())
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        create(cx, self).await.map(|_| Attrs::new())
    }

    /// A listener whose targets serve moves only to others that do.
    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        let (mut new, before) = (self.clone(), old.resource.targets.as_str());
        if let (Some(tls), None) = (&mut new.tls, &old.resource.tls) {
            tls.policy.get_or_insert_with(|| DEFAULT_TLS_POLICY.to_owned());
        }
        let moves = new.targets.as_str() != before && Health::of(cx, before).await?.is_serving();
        let spare = if moves { Box::pin(warm_up(cx, &new)).await? } else { None };
        call!(cx, listening!(cx.elb.modify_listener().listener_arn(old.attr(Attr::Arn)), new))?;
        match spare {
            Some(arn) => delete(cx, &arn).await,
            None => Ok(()),
        }
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        delete(cx, old.attr(Attr::Arn)).await
    }
}
