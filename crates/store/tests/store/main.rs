//! The state against the AWS emulator, and against a scripted S3 for what the emulator never does.
#![cfg(test)]

mod assets;
mod backups;
mod calls;
mod lease;
mod scripted;
mod state;

use kelson_moto::{Emulator, STATE_BUCKET};
use kelson_store::{Author, Bucket, Holder, Lease, Result, Store, Versioned};
use tokio_util::sync::CancellationToken;

/// The empty state of `cluster` in the emulator.
async fn emulated(cluster: &str) -> Store {
    let config = Emulator::shared().unwrap().access("us-east-2").sdk_config().await;
    let bucket = Bucket::discover(&config, STATE_BUCKET, "us-east-2").await.unwrap();
    Store::within(bucket, &format!("s3://{STATE_BUCKET}/team").parse().unwrap(), cluster)
}

async fn leased(store: &Store) -> Lease {
    store.lock(Holder::default(), |_| {}, &CancellationToken::new()).await.unwrap().unwrap()
}

async fn write(
    lease: &Lease,
    text: &str,
    from: Option<&Versioned<String>>,
) -> Result<Versioned<String>> {
    let etag = lease.writer().write_manifest(text, from, Author::default()).await?;
    Ok(Versioned { value: text.to_owned(), etag })
}
