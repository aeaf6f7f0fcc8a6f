//! SHA-256 digests, which name node configurations and pin agents and assets.

use std::str::FromStr;
use std::{fmt, io};

use aws_lc_rs::digest::{Context, SHA256};

/// A SHA-256 digest. It is written as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(derive_more::Display, serde_with::SerializeDisplay, serde_with::DeserializeFromStr)]
#[display("{}", hex::encode(_0))]
pub struct Sha256([u8; 32]);

#[derive(Debug, thiserror::Error)]
#[error("a SHA-256 digest is 64 hexadecimal digits")]
pub struct InvalidDigest;

/// A [`Sha256`] in the making. Machines hash hundreds of megabytes as they boot, and where the
/// processor has no instructions for that, AWS-LC is twice as fast as portable code.
pub struct Hasher(Context);

impl Default for Hasher {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Sha256 {
        let mut digest = [0; 32];
        digest.copy_from_slice(self.0.finish().as_ref());
        Sha256(digest)
    }
}

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let mut hasher = Hasher::default();
        hasher.update(bytes.as_ref());
        hasher.finish()
    }

    pub fn read(mut reader: impl io::Read) -> io::Result<Self> {
        let (mut hasher, mut block) = (Hasher::default(), vec![0; 1 << 18]);
        loop {
            match reader.read(&mut block)? {
                0 => return Ok(hasher.finish()),
                read => hasher.update(&block[..read]),
            }
        }
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl FromStr for Sha256 {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Self, InvalidDigest> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| InvalidDigest)
    }
}

impl fmt::Debug for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
