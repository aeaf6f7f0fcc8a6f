//! The documents that are published in S3.

use std::collections::BTreeMap;

use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::ObjectCannedAcl;
use futures::future::{try_join, try_join_all, try_join3};
use kelson_iam::Partition;
use kelson_model::kinds::Object;
use kelson_model::{Attrs, Found, Model, Owner, Tags, karpenter};
use kelson_protocol::footprint::ObjectAddress;
use kelson_protocol::state::Location;
use kelson_store::{Bucket, ETag};

use super::id;
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Error, Result, Tolerate};
use crate::observe::{Scan, untagged};

fn s3(cx: &Cx<'_>, bucket: &str, region: &str) -> aws_sdk_s3::Client {
    Bucket::new(&cx.config, bucket, region).client().clone()
}

/// The ETag of each add-on's document in the state, by key.
async fn published_addons(
    scan: &Scan<'_>,
    Model { state, .. }: &Model,
) -> Result<BTreeMap<String, ETag>> {
    let request = s3(scan, &state.bucket, &state.region).list_objects_v2().bucket(&state.bucket);
    let pages = pages!(scan, request.prefix(state.addons()))?;
    let objects = pages.into_iter().flat_map(|page| page.contents.unwrap_or_default());
    Ok(objects.filter_map(|it| Some((it.key?, it.e_tag.unwrap_or_default().into()))).collect())
}

/// What is in the place of `wanted`. Outside the state it is foreign unless it has the cluster's
/// ID.
async fn fetch(scan: &Scan<'_>, name: &str, wanted: &Object) -> Result<Option<Found<Object>>> {
    let request = s3(scan, &wanted.bucket, &wanted.region)
        .get_object()
        .bucket(&wanted.bucket)
        .key(&wanted.key);
    let Some(object) = call!(scan, request).unless(|error| error.code().starts_with("NoSuch"))?
    else {
        return Ok(None);
    };
    let marks: Tags = object.metadata.into_iter().flatten().collect();
    let body = object.body.collect().await.map_err(|error| Error::Unanswered {
        action: "s3:GetObject".into(),
        cause: error.to_string(),
    })?;
    let found = Object {
        content: String::from_utf8_lossy(&body.to_vec()).into_owned(),
        cluster_id: marks.get(Object::CLUSTER_ID).cloned().unwrap_or_default(),
        ..wanted.clone()
    };
    let is_own =
        !wanted.public || found.cluster_id == wanted.cluster_id || scan.inherits::<Object>(name);
    let owner = if is_own { Owner::Kelson } else { Owner::Foreign };
    let attrs = if wanted.public { id(&wanted.address().to_string()) } else { Attrs::new() };
    Ok(Some(Found { name: name.to_owned(), resource: found, attrs, tags: marks, owner }))
}

/// The roster and the add-ons' documents, wanted or not.
async fn in_state(scan: &Scan<'_>, model: &Model) -> Result<Vec<Found<Object>>> {
    let wanted = || scan.wanted::<Object>().filter(|(_, object)| !object.public);
    let (addons, others): (Vec<_>, Vec<_>) =
        wanted().partition(|(_, it)| it.key.starts_with(&model.state.addons()));
    let others = try_join_all(others.iter().map(|(key, object)| fetch(scan, &key.name, object)));
    let (mut published, others) = try_join(published_addons(scan, model), others).await?;
    // A listing shows no metadata, but one plan marks them all.
    let are_marked = others.iter().flatten().all(|it| it.resource.cluster_id == model.cluster_id);
    let own = |name, object| untagged(name, object, Attrs::new(), Owner::Kelson);
    let addons =
        addons.into_iter().map(|(key, object)| (key, object, published.remove(&object.key)));
    let addons = try_join_all(addons.map(async |(key, object, etag)| match etag {
        None => Ok(None),
        Some(etag) if are_marked && etag == ETag::unencrypted(&object.content) => {
            Ok(Some(own(key.name.clone(), object.clone())))
        }
        Some(_) => fetch(scan, &key.name, object).await,
    }))
    .await?;
    let Location { bucket, region, .. } = &model.state;
    let unwanted = try_join_all(published.into_keys().map(async |key| {
        let file = key.rsplit('/').next().unwrap_or_default();
        let name = format!("addon-{}", file.trim_end_matches(".json"));
        let address = ObjectAddress { bucket: bucket.clone(), region: region.clone(), key };
        let object = empty(model, address, false);
        // Only a pool's content says anything of what its removal does.
        match karpenter::group_of(&object) {
            Some(_) => fetch(scan, &name, &object).await,
            None => Ok(Some(own(name, object))),
        }
    }))
    .await?;
    Ok(others.into_iter().chain(addons).chain(unwanted).flatten().collect())
}

/// The issuer's documents where the manifest has them.
async fn of_issuer(scan: &Scan<'_>) -> Result<Vec<Found<Object>>> {
    let wanted: Vec<_> = scan.wanted::<Object>().filter(|(_, object)| object.public).collect();
    let found = try_join_all(wanted.iter().map(|(key, object)| fetch(scan, &key.name, object)));
    let mut found: Vec<_> = found.await?.into_iter().flatten().collect();
    // Format 1 marked them with no ID, but only their cluster has a key of their set.
    let own_keys: Vec<_> = wanted.iter().flat_map(|(_, object)| key_ids(object)).collect();
    if found.iter().flat_map(|it| key_ids(&it.resource)).any(|key| own_keys.contains(&key)) {
        let is_kelsons = |it: &&mut Found<Object>| {
            it.tags.get(Object::MARK).is_some_and(|it| it == Object::WRITER)
        };
        found.iter_mut().filter(is_kelsons).for_each(|it| it.owner = Owner::Kelson);
    }
    Ok(found)
}

/// The issuer's documents where an earlier manifest had them.
async fn left_behind(scan: &Scan<'_>, model: &Model) -> Result<Vec<Found<Object>>> {
    let wanted = model.footprint().documents;
    let found = model.former.documents.difference(&wanted).map(async |address| {
        let object = empty(model, address.clone(), true);
        // The bucket may have been given up, and be another account's by now.
        fetch(scan, &address.to_string(), &object).await.unless(Error::is_denied)
    });
    Ok(try_join_all(found).await?.into_iter().flatten().flatten().collect())
}

fn empty(
    model: &Model,
    ObjectAddress { bucket, region, key }: ObjectAddress,
    public: bool,
) -> Object {
    Object {
        bucket,
        region,
        key,
        content: String::new(),
        public,
        cluster_id: model.cluster_id.clone(),
    }
}

/// The IDs of the keys in a JWKS. Any other document has none.
fn key_ids(document: &Object) -> Vec<String> {
    let set: serde_json::Value = serde_json::from_str(&document.content).unwrap_or_default();
    let keys = set["keys"].as_array().into_iter().flatten();
    keys.filter_map(|key| key["kid"].as_str()).map(str::to_owned).collect()
}

impl Driver for Object {
    const ACTIONS: Actions = Actions {
        // The state's own rights cover its objects, and `policy` names the others.
        list: &[],
        create: &["s3:PutObject"],
        update: &["s3:PutObject"],
        delete: &["s3:DeleteObject"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let Some(model) = scan.model else { return Ok(Vec::new()) };
        // Deleting a cluster clears its state as a whole, and last.
        let inside =
            async { if scan.sweep { Ok(Vec::new()) } else { in_state(scan, model).await } };
        let (inside, outside, former) =
            try_join3(inside, of_issuer(scan), left_behind(scan, model)).await?;
        Ok([inside, outside, former].concat())
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        let client = s3(cx, &self.bucket, &self.region);
        let put = |acl: Option<ObjectCannedAcl>| {
            let request = client.put_object().bucket(&self.bucket).key(&self.key).set_acl(acl);
            let body = ByteStream::from(self.content.clone().into_bytes());
            Box::pin(
                request
                    .content_type(Self::CONTENT_TYPE)
                    .set_metadata(Some(self.metadata().into_iter().collect()))
                    .body(body)
                    .send(),
            )
        };
        // Old buckets are opened with an ACL. New ones refuse it, and are opened by their policy.
        let refuses_acls =
            |error: &Error| error.is_denied() || error.code() == "AccessControlListNotSupported";
        if !self.public
            || cx
                .retrying(|| put(Some(ObjectCannedAcl::PublicRead)))
                .await
                .unless(refuses_acls)?
                .is_none()
        {
            cx.retrying(|| put(None)).await?;
        }
        Ok(Attrs::new())
    }

    async fn update(&self, cx: &Cx<'_>, _: &Found<Self>) -> Result<()> {
        self.create(cx, &Tags::new()).await.map(drop)
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        let Self { bucket, region, key, .. } = &old.resource;
        call!(cx, s3(cx, bucket, region).delete_object().bucket(bucket).key(key)).map(drop)
    }

    fn optional_actions(&self) -> Vec<&'static str> {
        Vec::from_iter(self.public.then_some("s3:PutObjectAcl"))
    }

    fn arn(&self, partition: Partition) -> String {
        // The whole folder, so that an add-on which is no longer wanted can be removed.
        let folder = self.key.rsplit_once("/addons/").map(|(state, _)| format!("{state}/addons/*"));
        partition.arn(
            "s3",
            "",
            "",
            &format!("{}/{}", self.bucket, folder.as_ref().unwrap_or(&self.key)),
        )
    }
}
