//! What AWS calls it takes to look after one kind of resource.

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use kelson_iam::Partition;
use kelson_model::{Attrs, Found, KindId, Operation, Resource, Tags, Variant, kinds};

use crate::call::Cx;
use crate::drivers::ec2;
use crate::error::{Error, Result};
use crate::observe::Scan;

/// The calls for one kind. Settings reach a driver with every late value filled in.
///
/// A create may take several calls, and the run may be killed between them. So the first call
/// tags the resource, and `list` reports what the others set, for `update` to finish the job.
pub(crate) trait Driver: Variant<Resource> + PartialEq + 'static {
    /// The IAM actions that the calls need.
    const ACTIONS: Actions;
    /// The IAM action of [`Self::untag`].
    const UNTAG: &str = "ec2:DeleteTags";
    /// Whether Kubernetes makes these too. Of other kinds, only kelson's own are ever deleted.
    const MADE_BY_KUBERNETES: bool = false;

    /// The resources of this kind that the cluster has, and any that stand in the way of a wanted
    /// one.
    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>>;

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs>;

    /// Changes the mutable settings of `old` to these.
    async fn update(&self, _cx: &Cx<'_>, _old: &Found<Self>) -> Result<()> {
        Ok(())
    }

    /// Sets tags, of which there is at least one. By default in EC2's way.
    async fn tag(old: &Found<Self>, cx: &Cx<'_>, set: &Tags) -> Result<()> {
        ec2::tag(cx, old.id(), set).await
    }

    /// Removes tags, of which there is at least one. By default in EC2's way.
    async fn untag(old: &Found<Self>, cx: &Cx<'_>, keys: Vec<String>) -> Result<()> {
        ec2::untag(cx, old.id(), keys).await
    }

    /// Returns when nothing that `old` names is held by it any longer.
    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()>;

    async fn holders(_old: &Found<Self>, _cx: &Cx<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Actions that only these settings need, beside [`Self::ACTIONS`].
    fn optional_actions(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// The ARN that the actions which write can be limited to.
    fn arn(&self, _partition: Partition) -> String {
        "*".to_owned()
    }
}

/// IAM actions, by the operation that needs them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Actions {
    pub(crate) list: &'static [&'static str],
    pub(crate) create: &'static [&'static str],
    pub(crate) update: &'static [&'static str],
    pub(crate) delete: &'static [&'static str],
}

/// A [`Driver`], for code that has the kind as a value.
pub(crate) trait AnyDriver {
    fn actions(&self) -> Actions;
    fn untag_action(&self) -> &'static str;
    fn made_by_kubernetes(&self) -> bool;
    fn scope(&self, resource: &Resource, partition: Partition) -> (Vec<&'static str>, String);
    fn list<'a>(&self, scan: &'a Scan<'_>) -> LocalBoxFuture<'a, Result<Vec<Found>>>;
    /// Carries out an operation whose late values are filled in. Only a create has attributes.
    fn run<'a>(
        &self,
        cx: &'a Cx<'_>,
        operation: Operation<'a>,
    ) -> LocalBoxFuture<'a, Result<Option<Attrs>>>;
    fn holders<'a>(
        &self,
        cx: &'a Cx<'_>,
        found: &'a Found,
    ) -> LocalBoxFuture<'a, Result<Vec<String>>>;
}

struct DriverOf<K>(std::marker::PhantomData<K>);

fn typed<K: Driver>(resource: &Resource) -> Result<&K> {
    K::within(resource)
        .ok_or_else(|| Error::Unexpected(format!("a {} is no {}", resource.kind(), K::ID)))
}

fn typed_found<K: Driver>(found: &Found) -> Result<Found<K>> {
    Ok(found.with(typed::<K>(&found.resource)?.clone()))
}

impl<K: Driver> AnyDriver for DriverOf<K> {
    fn actions(&self) -> Actions {
        K::ACTIONS
    }

    fn untag_action(&self) -> &'static str {
        K::UNTAG
    }

    fn made_by_kubernetes(&self) -> bool {
        K::MADE_BY_KUBERNETES
    }

    fn scope(&self, resource: &Resource, partition: Partition) -> (Vec<&'static str>, String) {
        K::within(resource).map(|it| (it.optional_actions(), it.arn(partition))).unwrap_or_default()
    }

    fn list<'a>(&self, scan: &'a Scan<'_>) -> LocalBoxFuture<'a, Result<Vec<Found>>> {
        let erase = |found: &Found<K>| found.with(found.resource.clone().wrap());
        async move { Ok(scan.found::<K>().await?.iter().map(erase).collect()) }.boxed_local()
    }

    fn run<'a>(
        &self,
        cx: &'a Cx<'_>,
        operation: Operation<'a>,
    ) -> LocalBoxFuture<'a, Result<Option<Attrs>>> {
        Box::pin(async move {
            match operation {
                Operation::Create(wanted) => {
                    return typed::<K>(&wanted.resource)?.create(cx, &wanted.tags).await.map(Some);
                }
                Operation::Update(found, wanted) => {
                    let (new, old) = (typed::<K>(&wanted.resource)?, typed_found::<K>(found)?);
                    if *new != old.resource {
                        new.update(cx, &old).await?;
                    }
                    let (set, remove) = found.retagging(wanted);
                    // Removals go first, since a resource can have only so many.
                    if !remove.is_empty() {
                        K::untag(&old, cx, remove).await?;
                    }
                    if !set.is_empty() {
                        K::tag(&old, cx, &set).await?;
                    }
                }
                Operation::Delete(found) => match K::delete(&typed_found(found)?, cx).await {
                    Err(error) if error.is_absent() => {}
                    outcome => outcome?,
                },
            }
            Ok(None)
        })
    }

    fn holders<'a>(
        &self,
        cx: &'a Cx<'_>,
        found: &'a Found,
    ) -> LocalBoxFuture<'a, Result<Vec<String>>> {
        async move { K::holders(&typed_found(found)?, cx).await }.boxed_local()
    }
}

macro_rules! drivers {
    ([$($kind:ident)*]) => {
        pub(crate) const DRIVERS: &[(KindId, &dyn AnyDriver)] =
            &[$((KindId::$kind, &DriverOf::<kinds::$kind>(std::marker::PhantomData))),*];
    };
}
kelson_model::resource_kinds!(drivers);

pub(crate) fn driver(resource: &Resource) -> &'static dyn AnyDriver {
    // Both come from the one list of kinds, in its order.
    DRIVERS[resource.kind() as usize].1
}
