use futures::{StreamExt, TryStreamExt, stream};
use kelson_model::kinds::{AutoscalingGroup, LifecycleHook, Placement};
use kelson_model::{Attrs, Found, Owner, Ref, Tags};
use kelson_protocol::config::WarmPool;

use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::Result;
use crate::observe::{READS_AT_ONCE, Scan, untagged};

/// What the termination handler's hooks end in.
const TERMINATION_HOOK: &str = "-NTHLifecycleHook";

async fn hooks_of(scan: &Scan<'_>, group: &str) -> Result<Vec<Found<LifecycleHook>>> {
    let answer =
        call!(scan, scan.autoscaling.describe_lifecycle_hooks().auto_scaling_group_name(group))?;
    let found = answer.lifecycle_hooks().iter().filter_map(|hook| {
        let name = hook.lifecycle_hook_name()?;
        let settings = LifecycleHook {
            group: Ref::new(group),
            name: name.to_owned(),
            transition: hook.lifecycle_transition.clone()?,
            timeout: hook.heartbeat_timeout?,
            default_result: hook.default_result.clone()?,
        };
        let own = name == WarmPool::HOOK || name.ends_with(TERMINATION_HOOK);
        Some(untagged(
            format!("{name} of {group}"),
            settings,
            Attrs::new(),
            if own { Owner::Kelson } else { Owner::Parent },
        ))
    });
    Ok(found.collect())
}

impl Driver for LifecycleHook {
    const ACTIONS: Actions = Actions {
        list: &["autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeLifecycleHooks"],
        create: &["autoscaling:PutLifecycleHook"],
        update: &["autoscaling:PutLifecycleHook"],
        delete: &["autoscaling:DeleteLifecycleHook"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        // Hooks go with their groups.
        if scan.sweep {
            return Ok(Vec::new());
        }
        let groups = scan.own::<AutoscalingGroup>().await?;
        // A group that is placed by zone is a control-plane node's, which has none.
        let workers =
            groups.iter().filter(|group| !matches!(group.resource.placement, Placement::Zone(_)));
        stream::iter(workers)
            .map(|group| hooks_of(scan, &group.resource.name))
            .buffered(READS_AT_ONCE)
            .try_concat()
            .await
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        let request = (cx.autoscaling.put_lifecycle_hook())
            .auto_scaling_group_name(&self.group)
            .lifecycle_hook_name(&self.name)
            .lifecycle_transition(&self.transition)
            .heartbeat_timeout(self.timeout)
            .default_result(&self.default_result);
        call!(cx, request).map(|_| Attrs::new())
    }

    async fn update(&self, cx: &Cx<'_>, _: &Found<Self>) -> Result<()> {
        self.create(cx, &Tags::new()).await.map(drop)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        let Self { group, name, .. } = &old.resource;
        call!(
            cx,
            cx.autoscaling
                .delete_lifecycle_hook()
                .auto_scaling_group_name(group)
                .lifecycle_hook_name(name)
        )
        .map(drop)
    }
}
