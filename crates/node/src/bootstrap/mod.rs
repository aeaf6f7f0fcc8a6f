//! Both ends of [`kelson_protocol::bootstrap`]: the machine that delivers the keys, and the
//! control-plane node that receives them.

mod deliver;
mod receive;

use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

pub(crate) use self::deliver::deliver;
pub(crate) use self::receive::receive;

/// How long one exchange may take, the calls to STS and EC2 included.
const EXCHANGE: Duration = Duration::from_secs(30);
const LONGEST_LINE: u64 = 64 * 1024;

async fn write_line(stream: &mut (impl AsyncWrite + Unpin), value: &impl Serialize) -> Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(value)?).as_bytes()).await?;
    Ok(stream.flush().await?)
}

async fn read_line<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(LONGEST_LINE)).read_until(b'\n', &mut line).await?;
    // The parser's message may quote a key.
    serde_json::from_slice(&line).map_err(|_| anyhow!("the other side sent no valid message"))
}
