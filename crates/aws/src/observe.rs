//! Reads what a cluster has in an account: every kind at once, and nothing twice.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{OptionFuture, join_all};
use itertools::Itertools;
use kelson_model::kinds::{Image, Volume};
use kelson_model::survey::Survey;
use kelson_model::{
    Account, Attrs, Found, Inventory, Key, Kind, KindId, Model, Owner, Plan, Resource, Tags,
    Variant,
};
use kelson_protocol::tags;
use tokio::sync::OnceCell;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::call::Cx;
use crate::cloud::Cloud;
use crate::driver::{AnyDriver, DRIVERS, Driver};
use crate::drivers::guard_duty;
use crate::error::{Error, Result, Tolerate, sent};
use crate::{lookups, survey};

/// Tags with the cluster's name as their value, which add-ons put on what they make.
pub(crate) const BALANCER_CONTROLLER_TAG: &str = "elbv2.k8s.aws/cluster";
pub(crate) const VPC_CNI_TAG: &str = "cluster.k8s.amazonaws.com/name";

/// How many resources of one kind are read at once, where each takes a call.
pub(crate) const READS_AT_ONCE: usize = 32;

/// How often an observation starts over, and after what pause, when something vanishes under it.
const FRESH_STARTS: usize = 3;
const VANISHING: Duration = Duration::from_secs(2);
/// How much longer than the others a service that the cluster does not use is waited for.
const GRACE: Duration = Duration::from_secs(10);

/// Whom the credentials are for.
#[derive(Clone, Debug)]
pub struct Caller {
    pub account: String,
    pub arn: String,
}

impl Cloud {
    /// All that the check and the diff need to know. It writes nothing.
    pub async fn observe(&self, model: &Model) -> Account {
        let scan = Scan::new(self, &model.cluster.name, Some(model), false);
        let (inventory, survey) =
            futures::join!(scan.inventory(model), survey::read(&scan, model, None));
        Account { inventory, survey }
    }

    /// Adds to an observation what the check needs to know only because of `plan`.
    pub async fn follow_up(&self, model: &Model, plan: &Plan, account: &mut Account) {
        let scan = Scan::new(self, &model.cluster.name, None, false);
        survey::follow_up::read(&scan, model, plan, account).await;
    }

    /// What else the cluster depends on in the account.
    pub async fn survey(&self, model: &Model) -> Survey {
        survey::read(&Scan::new(self, &model.cluster.name, Some(model), false), model, None).await
    }

    /// What kelson has made for the cluster, and the answers to the model's look-ups.
    pub async fn inventory(&self, model: &Model) -> Inventory {
        Scan::new(self, &model.cluster.name, Some(model), false).inventory(model).await
    }

    /// The answers to the model's look-ups alone.
    pub async fn answers(&self, model: &Model) -> Inventory {
        lookups::answer(&Scan::new(self, &model.cluster.name, Some(model), false), model).await
    }

    /// What kelson has made for any cluster of this name, as far as that is found without a model.
    pub async fn made_for(&self, cluster: &str) -> Inventory {
        Scan::new(self, cluster, None, false).resources().await
    }

    /// The etcd volumes of any cluster of this name, in one call. Whoever may not ask sees none.
    pub async fn etcd_volumes(&self, cluster: &str) -> Result<Vec<Found>> {
        let own =
            Scan::new(self, cluster, None, false).own::<Volume>().await.unless(Error::is_denied)?;
        Ok(own.iter().flatten().map(|found| found.with(found.resource.clone().wrap())).collect())
    }

    pub async fn caller(&self) -> Result<Caller> {
        let caller = Scan::new(self, "", None, false).caller().await?;
        let account = sent(caller.account(), "the account's ID")?.to_owned();
        Ok(Caller { account, arn: caller.arn().unwrap_or_default().to_owned() })
    }

    /// Whether the image `id` is among those that `question` chooses from.
    pub async fn is_image_of(&self, question: &Image, id: &str) -> Result<bool> {
        lookups::is_image_of(&Scan::new(self, "", None, false), question, id).await
    }

    /// Everything that would go with the cluster, what Kubernetes made included.
    ///
    /// Without a model, what lies outside the cluster's own names is not found: the discovery
    /// documents, records under other domains, and the tags on subnets that the user brought.
    pub async fn sweep(&self, cluster: &str, model: Option<&Model>) -> Inventory {
        Scan::new(self, cluster, model, true).resources().await
    }
}

type Listed = (KindId, &'static dyn AnyDriver);

/// The service that lists a kind, as IAM names it. The state's objects have none.
fn service((_, driver): &Listed) -> Option<&'static str> {
    driver.actions().list.first()?.split(':').next()
}

type SharedRead = Rc<OnceCell<Result<Rc<dyn Any>>>>;

#[derive(derive_more::Deref)]
pub(crate) struct Scan<'a> {
    #[deref]
    cx: Cx<'a>,
    pub(crate) cluster: &'a str,
    pub(crate) model: Option<&'a Model>,
    /// Whether to spend calls on finding what Kubernetes made.
    pub(crate) sweep: bool,
    wanted: Vec<(&'a Key, &'a Resource)>,
    /// What the manifest names by ID.
    pub(crate) brought: BTreeSet<String>,
    read: RefCell<HashMap<TypeId, SharedRead>>,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(
        cloud: &'a Cloud,
        cluster: &'a str,
        model: Option<&'a Model>,
        sweep: bool,
    ) -> Self {
        let declared = model.iter().flat_map(|model| &model.resources);
        let wanted: Vec<_> = declared.map(|(key, declared)| (key, &declared.resource)).collect();
        let brought = wanted.iter().flat_map(|(_, resource)| resource.references()).collect();
        let cx = Cx::reading(cloud);
        Self { cx, cluster, model, sweep, wanted, brought, read: RefCell::default() }
    }

    pub(crate) fn for_one(
        cx: Cx<'a>,
        cluster: &'a str,
        key: &'a Key,
        wanted: &'a Resource,
    ) -> Self {
        let cloud = cx.cloud;
        Self { cx, wanted: vec![(key, wanted)], ..Self::new(cloud, cluster, None, false) }
    }

    async fn inventory(&self, model: &Model) -> Inventory {
        let (mut inventory, answers) =
            futures::join!(self.resources(), lookups::answer(self, model));
        inventory.answers = answers.answers;
        inventory.unanswered = answers.unanswered;
        inventory.unseen.extend(answers.unseen);
        inventory
    }

    /// What the drivers of `kinds` list. Something that was just deleted can be listed, and then
    /// not be found.
    async fn listings(&self, kinds: &[Listed]) -> Vec<Result<Vec<Found>>> {
        let list = || join_all(kinds.iter().map(|(_, driver)| driver.list(self)));
        let mut listings = list().await;
        for _ in 0..FRESH_STARTS {
            if !listings.iter().any(|listing| listing.as_ref().is_err_and(Error::is_lag)) {
                break;
            }
            sleep(VANISHING).await;
            self.read.borrow_mut().clear();
            listings = list().await;
        }
        listings
    }

    /// The listings of `kinds`, of which those that are not there [`GRACE`] after `ended` fail.
    async fn listings_until(
        &self,
        kinds: &[Listed],
        ended: &CancellationToken,
    ) -> Vec<Result<Vec<Found>>> {
        let list = async |(_, driver): &Listed| {
            tokio::select! {
                listing = driver.list(self) => listing,
                () = ended.cancelled().then(|()| sleep(GRACE)) => {
                    Err(Error::TimedOut { what: "an answer", waited: GRACE })
                }
            }
        };
        join_all(kinds.iter().map(list)).await
    }

    async fn resources(&self) -> Inventory {
        let used = self.model.map(Model::kinds);
        let is_needed = |&(kind, driver): &Listed| {
            self.sweep && driver.made_by_kubernetes()
                || used.as_ref().is_none_or(|used| used.contains(&kind))
        };
        let was_used = |kind: KindId| {
            self.model.is_some_and(|model| model.former.kinds.contains(kind.traits().name))
        };
        let in_use = DRIVERS.iter().filter(|it| is_needed(it) || was_used(it.0));
        let services: BTreeSet<_> = in_use.map(service).collect();
        let (essential, spare): (Vec<_>, Vec<_>) = DRIVERS
            .iter()
            .copied()
            .partition(|it| services.contains(&service(it)) || service(it).is_none());

        let ended = CancellationToken::new();
        let (of_essential, of_spare, of_guard_duty) = futures::join!(
            self.listings(&essential).inspect(|_| ended.cancel()),
            self.listings_until(&spare, &ended),
            OptionFuture::from(self.sweep.then(|| guard_duty::additions(self).boxed_local())),
        );

        let mut inventory = Inventory::default();
        let listings = essential.iter().zip(of_essential).chain(spare.iter().zip(of_spare));
        for (listed @ &(kind, driver), listing) in listings.sorted_by_key(|(listed, _)| listed.0) {
            match listing {
                Ok(listing) => inventory.found.extend(listing.into_iter().map(|mut found| {
                    if found.owner == Owner::Cluster && !driver.made_by_kubernetes() {
                        found.owner = Owner::Foreign;
                    }
                    found
                })),
                // A cluster without DNS, say, must take neither the right to read Route 53 nor a
                // way to it.
                Err(error) if error.is_denied() && !is_needed(listed) && !was_used(kind) => {}
                Err(error)
                    if error.is_denied() && !is_needed(listed)
                        || spare.iter().any(|it| it.0 == kind) =>
                {
                    inventory.skipped.insert(kind, error.to_string());
                }
                Err(error) => _ = inventory.unseen.insert(kind, error.with_hint()),
            }
        }
        match of_guard_duty.transpose() {
            Ok(additions) => inventory.found.extend(additions.into_iter().flatten()),
            // Nothing is left behind unnoticed: it would hold the VPC, and be named then.
            Err(error) => _ = inventory.skipped.insert(KindId::VpcEndpoint, error.to_string()),
        }
        inventory
    }

    /// The result of `read`, which runs only for the first caller who asks for a `T`.
    pub(crate) async fn once<T: 'static>(
        &self,
        read: impl AsyncFnOnce() -> Result<T>,
    ) -> Result<Rc<T>> {
        let cell = self.read.borrow_mut().entry(TypeId::of::<T>()).or_default().clone();
        let shared = || async { Ok(Rc::new(read().await?) as Rc<dyn Any>) }.boxed_local();
        let any = cell.get_or_init(shared).await.clone()?;
        any.downcast().map_err(|_| Error::Unexpected("a shared answer changed its type".to_owned()))
    }

    pub(crate) async fn found<K: Driver>(&self) -> Result<Rc<Vec<Found<K>>>> {
        self.once(async || K::list(self).await).await
    }

    /// The resources of kind `K` that kelson made.
    pub(crate) async fn own<K: Driver>(&self) -> Result<Vec<Found<K>>> {
        let found = self.found::<K>().await?;
        Ok(found.iter().filter(|found| found.owner == Owner::Kelson).cloned().collect())
    }

    pub(crate) fn wanted<K: Driver>(&self) -> impl Iterator<Item = (&'a Key, &'a K)> {
        self.wanted.iter().filter_map(|&(key, resource)| Some((key, K::within(resource)?)))
    }

    /// A resource whose tags say whose it is. `name` serves if they hold none.
    pub(crate) fn tagged<K: Kind>(
        &self,
        name: &str,
        resource: K,
        attrs: Attrs,
        tags: Tags,
    ) -> Found<K> {
        let own_name = self.own_name::<K>(&tags);
        let owner = match self.owner(&tags) {
            _ if own_name.is_some() => Owner::Kelson,
            // Users put the cluster's tag on their own things too, for Kubernetes to see.
            Owner::Cluster if attrs.values().any(|handle| self.brought.contains(handle)) => {
                Owner::Foreign
            }
            owner => owner,
        };
        Found { name: own_name.unwrap_or(name).to_owned(), resource, attrs, tags, owner }
    }

    /// The name in the model of a resource of kind `K`, if it is kelson's.
    pub(crate) fn own_name<'t, K: Kind>(&self, tags: &'t Tags) -> Option<&'t str> {
        tags.get(&tags::ownership(self.cluster)).filter(|mark| *mark == tags::OWNED)?;
        let inherited = tags.get(tags::NAME).filter(|name| self.inherits::<K>(name));
        tags.get(tags::RESOURCE).or(inherited).map(String::as_str)
    }

    pub(crate) fn inherits<K: Kind>(&self, name: &str) -> bool {
        self.inherited::<K>().is_some_and(|names| names.contains(name))
    }

    /// The names of the resources of kind `K` that count as kelson's without its marks.
    pub(crate) fn inherited<K: Kind>(&self) -> Option<&'a BTreeSet<String>> {
        self.model?.former.inherited.get(K::ID.traits().name)
    }

    pub(crate) fn owner(&self, tags: &Tags) -> Owner {
        let names_cluster = |key| tags.get(key).is_some_and(|name| name == self.cluster);
        match tags.get(&tags::ownership(self.cluster)).map(String::as_str) {
            Some(tags::OWNED) if tags.contains_key(tags::RESOURCE) => Owner::Kelson,
            Some(tags::OWNED) => Owner::Cluster,
            None if [BALANCER_CONTROLLER_TAG, VPC_CNI_TAG].into_iter().any(names_cluster) => {
                Owner::Cluster
            }
            _ => Owner::Foreign,
        }
    }
}

/// A resource that has no tags, and whose driver knows whose it is.
pub(crate) fn untagged<K>(name: String, resource: K, attrs: Attrs, owner: Owner) -> Found<K> {
    Found { name, resource, attrs, tags: Tags::new(), owner }
}
