//! An S3 bucket, with conditional writes whose outcome is known even if a reply is lost.
//!
//! Keys are whole keys. What lies where is the concern of [`crate::Store`].

mod call;
mod transfer;
mod upload;

use std::time::Duration;

use aws_config::{Region, SdkConfig};
use aws_sdk_s3::Client;
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::presigning::PresigningConfig;
use aws_sdk_s3::types::{Delete, Object, ObjectIdentifier};
use bytes::Bytes;
use jiff::Timestamp;
use kelson_calls::ErrorLog;
use md5::{Digest, Md5};
use serde::de::DeserializeOwned;

use self::call::Limits;
use crate::error::Cause;
use crate::{Error, Result};

const DELETE_BATCH: usize = 1000;

/// Names one version of an object. It is opaque: with SSE-KMS it is no hash of the content.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::From)]
pub struct ETag(String);

impl ETag {
    /// The one that S3 gives to `content`, unless KMS encrypts it.
    pub fn unencrypted(content: &str) -> Self {
        Self(format!("\"{}\"", hex::encode(Md5::digest(content))))
    }
}

#[derive(Clone, Debug)]
pub struct Versioned<T> {
    pub value: T,
    /// What a write must name to replace it.
    pub etag: ETag,
}

/// What a listing says of an object.
#[derive(Clone, Debug)]
pub struct Listed {
    pub key: String,
    pub size: i64,
    pub written: Timestamp,
}

#[derive(Debug)]
pub enum Swap {
    Written(ETag),
    /// The condition did not hold. This is what is there instead.
    Refused(Option<Versioned<Bytes>>),
}

#[derive(Clone, Debug)]
pub struct Bucket {
    client: Client,
    /// What the client was made from, for the clients of other regions and buckets.
    account: SdkConfig,
    name: String,
    region: String,
    limits: Limits,
}

impl Bucket {
    /// A bucket whose region is known. This makes no call.
    pub fn new(config: &SdkConfig, name: &str, region: &str) -> Self {
        // A dot breaks TLS for `<bucket>.s3…`, and other endpoints rarely have a name per bucket.
        let path_style = name.contains('.')
            || config.endpoint_url().is_some()
            || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
        let account = config.clone();
        let config = aws_sdk_s3::config::Builder::from(&kelson_calls::configure(config))
            .region(Region::new(region.to_owned()))
            .force_path_style(path_style)
            .interceptor(ErrorLog)
            .build();
        let (name, region) = (name.to_owned(), region.to_owned());
        Self { client: Client::from_conf(config), account, name, region, limits: Limits::default() }
    }

    /// Finds the bucket's region, by asking the region `near`, which must be of the same partition.
    pub async fn discover(config: &SdkConfig, name: &str, near: &str) -> Result<Self> {
        Self::new(config, name, near).locate().await
    }

    /// Finds another bucket, with the same credentials.
    pub async fn other(&self, name: &str) -> Result<Self> {
        Self::of_user(&self.account, name, &self.region).await
    }

    /// Like [`Self::discover`], for a bucket that is not the state's.
    pub async fn of_user(config: &SdkConfig, name: &str, near: &str) -> Result<Self> {
        Self::discover(config, name, near).await.map_err(|error| match error {
            Error::NoBucket(name) => Error::NoOtherBucket(name),
            error => error,
        })
    }

    /// The same bucket in its own region, which the present one is only a guess at.
    pub(crate) async fn locate(self) -> Result<Self> {
        // This is a run's first call, so no renewal of the credentials can be under way.
        let ask = || async {
            match self.ask_region().await {
                Err(error @ Error::Unauthenticated { .. }) => Ok(Err(error)),
                answer => answer.map(Ok),
            }
        };
        let region = self.retrying(ask).await??;
        Ok(if region == self.region { self } else { Self::new(&self.account, &self.name, &region) })
    }

    async fn ask_region(&self) -> Result<String> {
        let error = match self.client.head_bucket().bucket(&self.name).send().await {
            Ok(head) => return Ok(head.bucket_region.unwrap_or_else(|| self.region.clone())),
            Err(error) => error,
        };
        // A redirect and a refusal name the region too.
        let region = error.raw_response().and_then(|it| it.headers().get("x-amz-bucket-region"));
        let region = region.map(str::to_owned);
        let error = match self.refusal("s3:ListBucket", "", error) {
            error if error.status() == Some(404) => return Err(Error::NoBucket(self.name.clone())),
            // Who may list only a part of the bucket is refused as a matter of course.
            error if error.is_denied() && region.is_some() => error,
            error => self.explain_head("", error).await,
        };
        region.filter(|_| !matches!(error, Error::Unauthenticated { .. })).ok_or(error)
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    /// The S3 client, for calls that the state has no use for.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// `s3://BUCKET/KEY`, for messages.
    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    pub async fn get(&self, key: &str) -> Result<Option<Versioned<Bytes>>> {
        let read = || async {
            let got = self.client.get_object().bucket(&self.name).key(key).send().await;
            let got = got.map_err(|error| self.refusal("s3:GetObject", key, error))?;
            let body = got.body.collect().await;
            let value = body.map_err(|error| self.failed("s3:GetObject", key, error))?.into_bytes();
            Ok(Versioned { value, etag: ETag(got.e_tag.unwrap_or_default()) })
        };
        self.unless_absent(key, self.retrying(read).await).await
    }

    pub async fn get_json<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.get(key).await?.map(|object| self.parse(key, &object.value)).transpose()
    }

    pub async fn exists(&self, key: &str) -> Result<bool> {
        let head = || self.client.head_object().bucket(&self.name).key(key).send();
        let head = self.call_head(key, head).await.map(drop);
        Ok(self.unless_absent(key, head).await?.is_some())
    }

    /// Writes an object, whatever is there. This is for keys that have one writer.
    pub async fn put(&self, key: &str, body: impl Into<Bytes>) -> Result<()> {
        let body = body.into();
        let put = || self.client.put_object().bucket(&self.name).key(key).body(body.clone().into());
        self.call("s3:PutObject", key, || put().send()).await.map(drop)
    }

    /// Writes an object unless there is one, and returns what is there afterwards.
    pub async fn create(&self, key: &str, body: impl Into<Bytes>) -> Result<Bytes> {
        let body = body.into();
        match self.swap(key, None, body.clone()).await? {
            Swap::Written(_) => Ok(body),
            Swap::Refused(Some(theirs)) => Ok(theirs.value),
            Swap::Refused(None) => Err(Error::Changed(self.url(key))),
        }
    }

    /// Writes an object if it is still at version `from`, or still absent where that is `None`.
    pub async fn swap(&self, key: &str, from: Option<&ETag>, body: Bytes) -> Result<Swap> {
        let put = || {
            let request = self.client.put_object().bucket(&self.name).key(key);
            let request = match from {
                Some(ETag(etag)) => request.if_match(etag),
                None => request.if_none_match("*"),
            };
            request.body(body.clone().into()).send()
        };
        match self.call("s3:PutObject", key, put).await.map(|put| put.e_tag) {
            Ok(etag) => Ok(Swap::Written(ETag(etag.unwrap_or_default()))),
            // When a reply is lost, the next attempt is refused because of the first.
            Err(error) if matches!(error.status(), Some(404 | 412)) => match self.get(key).await? {
                Some(now) if now.value == body => Ok(Swap::Written(now.etag)),
                theirs => Ok(Swap::Refused(theirs)),
            },
            Err(error) => Err(error),
        }
    }

    pub async fn presign(&self, key: &str, valid_for: Duration) -> Result<String> {
        let config = PresigningConfig::expires_in(valid_for);
        let config = config.map_err(|error| self.failed("presigning", key, error))?;
        let request = self.client.get_object().bucket(&self.name).key(key).presigned(config).await;
        Ok(request
            .map_err(|error| Error::request("presigning", self.url(key), error))?
            .uri()
            .into())
    }

    /// Whether there is an object at `key`. Unlike [`Self::exists`], this takes no right to read
    /// it.
    pub async fn lists(&self, key: &str) -> Result<bool> {
        Ok(self.list(key).await?.iter().any(|each| each == key))
    }

    /// Every key that starts with `prefix`, in order.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.list_versions(prefix).await?.into_iter().map(|(key, _)| key).collect())
    }

    /// Every key that starts with `prefix`, with its present version, so that a reader can tell
    /// what has changed.
    pub async fn list_versions(&self, prefix: &str) -> Result<Vec<(String, ETag)>> {
        let objects = self.objects(prefix).await?;
        Ok(objects
            .filter_map(|object| Some((object.key?, ETag(object.e_tag.unwrap_or_default()))))
            .collect())
    }

    /// Every object whose key starts with `prefix`, in order.
    pub async fn list_objects(&self, prefix: &str) -> Result<Vec<Listed>> {
        let listed = self.objects(prefix).await?.filter_map(|object| {
            let written = Timestamp::from_nanosecond(object.last_modified?.as_nanos()).ok()?;
            Some(Listed { key: object.key?, size: object.size?, written })
        });
        Ok(listed.collect())
    }

    /// The keys under `prefix` whose objects are not empty, each with the time that it was written.
    pub(crate) async fn list_filled(&self, prefix: &str) -> Result<Vec<(String, Timestamp)>> {
        let filled = self.list_objects(prefix).await?.into_iter().filter(|it| it.size > 0);
        Ok(filled.map(|it| (it.key, it.written)).collect())
    }

    /// The names of the folders directly under `prefix`, which is empty or ends in a slash.
    pub async fn folders(&self, prefix: &str) -> Result<Vec<String>> {
        let pages = self.pages(prefix, Some("/")).await?;
        let folders = pages.iter().flat_map(ListObjectsV2Output::common_prefixes);
        let names =
            folders.filter_map(|each| each.prefix()?.strip_prefix(prefix)?.strip_suffix('/'));
        Ok(names.map(str::to_owned).collect())
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        let delete = || self.client.delete_object().bucket(&self.name).key(key).send();
        self.call("s3:DeleteObject", key, delete).await.map(drop)
    }

    /// Deletes an object if it is still at version `etag`.
    pub async fn delete_version(&self, key: &str, ETag(etag): &ETag) -> Result<()> {
        let delete = || self.client.delete_object().bucket(&self.name).key(key).if_match(etag);
        match self.call("s3:DeleteObject", key, || delete().send()).await {
            Err(error) if !matches!(error.status(), Some(404 | 412)) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn delete_all(&self, keys: &[String]) -> Result<()> {
        for batch in keys.chunks(DELETE_BATCH) {
            self.retrying(|| self.delete_batch(batch)).await?;
        }
        Ok(())
    }

    async fn delete_batch(&self, keys: &[String]) -> Result<()> {
        const ACTION: &str = "s3:DeleteObject";
        let objects = keys.iter().map(|key| ObjectIdentifier::builder().key(key).build());
        let delete = objects
            .collect::<Result<_, _>>()
            .and_then(|all| Delete::builder().set_objects(Some(all)).quiet(true).build())
            .map_err(|error| self.failed(ACTION, &keys[0], error))?;
        let sent = self.client.delete_objects().bucket(&self.name).delete(delete).send().await;
        let reply = sent.map_err(|error| self.refusal(ACTION, &keys[0], error))?;
        // The call succeeds as a whole, and lists the keys that it could not delete.
        let Some(refused) = reply.errors().first() else { return Ok(()) };
        Err(Error::Request {
            action: ACTION,
            url: self.url(refused.key().unwrap_or_default()),
            status: Some(200),
            code: refused.code.clone(),
            source: refused.message().or(refused.code()).unwrap_or("refused").into(),
        })
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self, key: &str, json: &[u8]) -> Result<T> {
        serde_json::from_slice(json).map_err(|error| self.damaged(key, error))
    }

    pub(crate) fn damaged(&self, key: &str, cause: impl Into<Cause>) -> Error {
        Error::Damaged { url: self.url(key), source: cause.into() }
    }

    fn failed(&self, action: &'static str, key: &str, cause: impl Into<Cause>) -> Error {
        let (url, source) = (self.url(key), cause.into());
        Error::Request { action, url, status: None, code: None, source }
    }

    /// Turns the failure to read a key that does not exist into `None`. S3 says 403 instead of 404
    /// to a caller who may list only a part of the bucket, so a listing has to settle it.
    async fn unless_absent<T>(&self, key: &str, read: Result<T>) -> Result<Option<T>> {
        let error = match read {
            Ok(found) => return Ok(Some(found)),
            Err(error) => error,
        };
        let is_absent = error.status() == Some(404)
            || error.is_denied() && self.lists(key).await.is_ok_and(|is_there| !is_there);
        if is_absent { Ok(None) } else { Err(error) }
    }

    async fn objects(&self, prefix: &str) -> Result<impl Iterator<Item = Object> + use<>> {
        let pages = self.pages(prefix, None).await?;
        Ok(pages.into_iter().flat_map(|page| page.contents.unwrap_or_default()))
    }

    async fn pages(
        &self,
        prefix: &str,
        delimiter: Option<&str>,
    ) -> Result<Vec<ListObjectsV2Output>> {
        let request = self.client.list_objects_v2().bucket(&self.name).prefix(prefix);
        let request = request.set_delimiter(delimiter.map(str::to_owned));
        let list = || request.clone().into_paginator().send().try_collect();
        self.call("s3:ListBucket", prefix, list).await
    }
}
