//! Reads kOps' objects from S3.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use kelson_kops::adoption::is_fence;
use kelson_kops::{Contents, Depth, Entry, Layout, Place, Read};
use kelson_manifest::{Documents, Sources};
use kelson_store::{Bucket, Listed, Store};

use crate::cluster::{is_kops, parse_documents};
use crate::{Error, Result};

const READS_AT_ONCE: usize = 32;

enum Answer {
    Listed(Vec<Listed>),
    Got(Option<Vec<u8>>),
}

/// Reads the folder around `store`, and those elsewhere that its Cluster names. It looks past the
/// fence of an adoption.
pub(super) async fn read(store: &Store, depth: Depth) -> Result<Contents> {
    let layout = Layout::around(store.location());
    let mut contents = Contents::new(layout.clone());
    let mut buckets = BTreeMap::from([(store.location().bucket.clone(), store.bucket().clone())]);
    loop {
        let wanted = contents.wanted(depth);
        if wanted.is_empty() {
            return Ok(contents);
        }
        let mut reads = Vec::new();
        for read in wanted {
            let (Read::List(place) | Read::Get(place)) = &read;
            let bucket = match buckets.get(&place.bucket) {
                Some(known) => Ok(known.clone()),
                None => store.bucket().other(&place.bucket).await,
            };
            buckets.extend(bucket.as_ref().ok().map(|it| (place.bucket.clone(), it.clone())));
            reads.push(async { (Box::pin(answer(bucket, &read)).await, read) });
        }
        let answers: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).collect().await;
        for (answer, read) in answers {
            let (Read::List(place) | Read::Get(place)) = read.clone();
            match answer {
                Ok(Answer::Got(Some(bytes))) if place == layout.config() && is_fence(&bytes) => {
                    contents.got(place, Some(object(store, &layout.kept_config()).await?));
                }
                Ok(Answer::Got(bytes)) => contents.got(place, bytes),
                Ok(Answer::Listed(all)) => {
                    let entry = |Listed { key, size, written }| (key, Entry { size, written });
                    contents.listed(place, all.into_iter().map(entry));
                }
                Err(error) if contents.is_indispensable(&read) => return Err(error.into()),
                Err(error) => contents.failed(read, Error::from(error).in_short()),
            }
        }
    }
}

async fn answer(bucket: kelson_store::Result<Bucket>, read: &Read) -> kelson_store::Result<Answer> {
    match (bucket, read) {
        (Err(kelson_store::Error::NoOtherBucket(_)), _) => Ok(Answer::Listed(Vec::new())),
        (bucket, Read::List(folder)) => {
            bucket?.list_objects(&folder.prefix()).await.map(Answer::Listed)
        }
        (bucket, Read::Get(place)) => {
            Ok(Answer::Got(bucket?.get(&place.key).await?.map(|it| it.value.into())))
        }
    }
}

/// The object at `place`, in whichever bucket.
pub(crate) async fn object(store: &Store, place: &Place) -> Result<Vec<u8>> {
    let found = store.bucket().other(&place.bucket).await?.get(&place.key).await?;
    Ok(found.ok_or_else(|| kelson_store::Error::Missing(place.to_string()))?.value.into())
}

/// All that the user has written, and whether kOps has ever applied it.
pub(crate) async fn documents(store: &Store) -> Result<(Documents, bool)> {
    let contents = read(store, Depth::Documents).await?;
    if let Some(why) = contents.failures().next() {
        return Err(Error::other(why));
    }
    let mut documents = parse_documents(&contents.sources())?;
    documents.0.extend(contents.ssh_credentials(&store.location().cluster));
    Ok((documents, contents.is_applied()))
}

/// The same with the Cluster alone, if kOps has one around `store`.
pub(crate) async fn listed(store: &Store) -> Result<Option<(Documents, bool)>> {
    let (bucket, layout) = (store.bucket(), Layout::around(store.location()));
    let (config, completed) = (layout.config(), layout.completed());
    if !is_kops(store).await? {
        return Ok(None);
    }
    let (text, is_applied) =
        tokio::try_join!(bucket.get(&config.key), bucket.lists(&completed.key))?;
    let parse = |text: kelson_store::Versioned<_>| {
        Ok((parse_documents(&Sources::single(config.to_string(), text.value))?, is_applied))
    };
    text.map(parse).transpose()
}
