//! The documents that are published in S3.

use std::collections::BTreeMap;

use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::ObjectCannedAcl;
use futures::future::try_join_all;
use kelson_iam::Partition;
use kelson_model::kinds::Object;
use kelson_model::{Attrs, Found, Model, Owner, Tags};
use kelson_store::Bucket;
use md5::{Digest, Md5};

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
) -> Result<BTreeMap<String, String>> {
    let request = s3(scan, &state.bucket, &state.region).list_objects_v2().bucket(&state.bucket);
    let pages = pages!(scan, request.prefix(state.addons()))?;
    let objects = pages.into_iter().flat_map(|page| page.contents.unwrap_or_default());
    Ok(objects.filter_map(|it| Some((it.key?, it.e_tag.unwrap_or_default()))).collect())
}

/// The ETag that S3 gives to `content`, unless KMS encrypts it.
fn plain_etag(content: &str) -> String {
    format!("\"{}\"", hex::encode(Md5::digest(content)))
}

async fn fetch(scan: &Scan<'_>, name: &str, wanted: &Object) -> Result<Option<Found<Object>>> {
    let request = s3(scan, &wanted.bucket, &wanted.region)
        .get_object()
        .bucket(&wanted.bucket)
        .key(&wanted.key);
    let Some(object) = call!(scan, request).unless(|error| error.code().starts_with("NoSuch"))?
    else {
        return Ok(None);
    };
    let marked = object
        .metadata()
        .and_then(|metadata| metadata.get(Object::MARK))
        .is_some_and(|writer| writer == Object::WRITER);
    let body = object.body.collect().await.map_err(|error| Error::Unanswered {
        action: "s3:GetObject".into(),
        cause: error.to_string(),
    })?;
    let found =
        Object { content: String::from_utf8_lossy(&body.to_vec()).into_owned(), ..wanted.clone() };
    let owner = if marked || !wanted.public { Owner::Kelson } else { Owner::Foreign };
    Ok(Some(untagged(name.to_owned(), found, Attrs::new(), owner)))
}

impl Driver for Object {
    const ACTIONS: Actions = Actions {
        list: &["s3:GetObject", "s3:ListBucket"],
        create: &["s3:PutObject"],
        update: &["s3:PutObject"],
        delete: &["s3:DeleteObject"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let Some(model) = scan.model else { return Ok(Vec::new()) };
        // Deleting a cluster clears its state as a whole, and last.
        let wanted: BTreeMap<_, _> =
            scan.wanted::<Self>().filter(|(_, object)| object.public || !scan.sweep).collect();
        let published =
            if scan.sweep { BTreeMap::new() } else { published_addons(scan, model).await? };
        let own = |name, object| untagged(name, object, Attrs::new(), Owner::Kelson);

        let found = try_join_all(wanted.iter().map(async |(key, &object)| {
            if !object.public && published.get(&object.key) == Some(&plain_etag(&object.content)) {
                return Ok(Some(own(key.name.clone(), object.clone())));
            }
            fetch(scan, &key.name, object).await
        }));
        let unwanted = published.keys().filter(|key| wanted.values().all(|it| it.key != **key));
        let unwanted = unwanted.map(|key| {
            let file = key.rsplit('/').next().unwrap_or_default();
            let object = Self {
                bucket: model.state.bucket.clone(),
                region: model.state.region.clone(),
                key: key.clone(),
                content: String::new(),
                public: false,
            };
            own(format!("addon-{}", file.trim_end_matches(".json")), object)
        });
        Ok(found.await?.into_iter().flatten().chain(unwanted).collect())
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        let client = s3(cx, &self.bucket, &self.region);
        let put = |acl: Option<ObjectCannedAcl>| {
            let request = client.put_object().bucket(&self.bucket).key(&self.key).set_acl(acl);
            let body = ByteStream::from(self.content.clone().into_bytes());
            Box::pin(
                request
                    .content_type(Self::CONTENT_TYPE)
                    .metadata(Self::MARK, Self::WRITER)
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
