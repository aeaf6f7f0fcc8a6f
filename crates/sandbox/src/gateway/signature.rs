//! Signature Version 4, in a header or in a presigned URL.

use std::fmt::Write;

use aws_sigv4::sign::v4::{calculate_signature, generate_signing_key};
use itertools::Itertools;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use kelson_protocol::Sha256;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use url::form_urlencoded;

use super::refusal::Refusal;
use super::request::Request;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
/// How far a signature's time may be from now. STS holds presigned requests to this too, whatever
/// expiry they name.
const WINDOW: SignedDuration = SignedDuration::from_mins(15);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Debug)]
pub(super) struct Signature {
    pub(super) key: String,
    pub(super) region: String,
    pub(super) service: String,
    pub(super) token: Option<String>,
    scope: String,
    time: String,
    headers: String,
    value: String,
    /// How many seconds a presigned URL is meant to last.
    presigned_for: Option<i64>,
}

impl Signature {
    pub(super) fn of(request: &Request) -> Result<Option<Self>, Refusal> {
        let read = if let Some(header) = request.header("authorization") {
            let field = |name: &str| {
                header
                    .split([' ', ','])
                    .find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
            };
            Self::read(field, |name| request.header(&format!("x-amz-{name}")), None)
        } else if request.parameter("X-Amz-Signature").is_some() {
            let field = |name: &str| request.parameter(&format!("X-Amz-{name}"));
            let expires = field("Expires").and_then(|seconds| seconds.parse().ok());
            Self::read(field, field, Some(expires.unwrap_or_default()))
        } else {
            return Ok(None);
        };
        read.map(Some).ok_or(Refusal::Malformed("the signature is not a complete one of version 4"))
    }

    fn read<'a>(
        field: impl Fn(&str) -> Option<&'a str>,
        beside: impl Fn(&str) -> Option<&'a str>,
        presigned_for: Option<i64>,
    ) -> Option<Self> {
        let (key, scope) = field("Credential")?.split_once('/')?;
        let (_day, region, service, _end) = scope.split('/').collect_tuple()?;
        Some(Self {
            key: key.to_owned(),
            region: region.to_owned(),
            service: service.to_owned(),
            token: beside("Security-Token").map(str::to_owned),
            scope: scope.to_owned(),
            time: beside("Date")?.to_owned(),
            headers: field("SignedHeaders")?.to_owned(),
            value: field("Signature")?.to_owned(),
            presigned_for,
        })
    }

    /// Whether the holder of `secret` signed this very request, and recently enough.
    pub(super) fn verify(
        &self,
        request: &Request,
        secret: &str,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let signed = DateTime::strptime("%Y%m%dT%H%M%SZ", &self.time)
            .and_then(|time| TimeZone::UTC.to_timestamp(time));
        let signed = signed.map_err(|_| Refusal::Malformed("X-Amz-Date is not a time"))?;
        let canonical = Sha256::of(self.canonical(request)?);
        let text = format!("{ALGORITHM}\n{}\n{}\n{canonical}", self.time, self.scope);
        let key = generate_signing_key(secret, signed.into(), &self.region, &self.service);
        if calculate_signature(key, text.as_bytes()) != self.value {
            return Err(Refusal::Forged);
        }
        let lasts = self
            .presigned_for
            .filter(|_| self.service == "s3")
            .map_or(WINDOW, SignedDuration::from_secs);
        if (-WINDOW..=lasts).contains(&now.duration_since(signed)) {
            Ok(())
        } else {
            Err(Refusal::Stale)
        }
    }

    fn canonical(&self, request: &Request) -> Result<String, Refusal> {
        let encode = |text: &str| percent_encode(text.as_bytes(), RESERVED).to_string();
        // Every service but S3 signs its path encoded a second time.
        let path = match self.service.as_str() {
            "s3" => request.uri.path().to_owned(),
            _ => request.uri.path().split('/').map(encode).join("/"),
        };
        let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes())
            .filter(|(name, _)| name != "X-Amz-Signature")
            .map(|(name, value)| (encode(&name), encode(&value)))
            .sorted()
            .map(|(name, value)| format!("{name}={value}"))
            .join("&");
        let mut headers = String::new();
        for name in self.headers.split(';') {
            let values = request.headers.get_all(name).into_iter();
            let mut values = values.map(|value| {
                String::from_utf8_lossy(value.as_bytes()).split_whitespace().join(" ")
            });
            writeln!(headers, "{name}:{}", values.join(",")).ok();
        }
        Ok(format!(
            "{}\n{path}\n{query}\n{headers}\n{}\n{}",
            request.method,
            self.headers,
            self.payload(request)?
        ))
    }

    /// The body's hash, or the word that stands for it. Signed chunks are taken on trust.
    fn payload(&self, request: &Request) -> Result<String, Refusal> {
        let hash = || Sha256::of(&request.body).to_string();
        match request.header("x-amz-content-sha256") {
            _ if self.service != "s3" => Ok(hash()),
            Some(word) if word.contains('-') || word == hash() => Ok(word.to_owned()),
            None if self.presigned_for.is_some() => Ok("UNSIGNED-PAYLOAD".to_owned()),
            None => Err(Refusal::Malformed("S3 needs the header x-amz-content-sha256")),
            Some(_) => Err(Refusal::Forged),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use aws_credential_types::Credentials;
    use aws_sigv4::http_request::{
        SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
    };
    use aws_sigv4::sign::v4::SigningParams;

    use super::*;

    const SIGNED: Timestamp = Timestamp::constant(1_800_000_000, 0);

    /// A request that AWS's own library presigned for one minute, bound to a header.
    fn presigned(service: &str, url: &str) -> Request {
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(Duration::from_mins(1));
        let identity =
            Credentials::new("KEY", "secret", Some("to+k/en=".into()), None, "test").into();
        let params = SigningParams::builder().identity(&identity).region("us-east-2").name(service);
        let params = params.time(SIGNED.into()).settings(settings).build().unwrap().into();
        let body =
            if service == "s3" { SignableBody::UnsignedPayload } else { SignableBody::Bytes(&[]) };
        let signable =
            SignableRequest::new("GET", url, [("x-bound", "a")].into_iter(), body).unwrap();
        let mut request = http::Request::get(url)
            .header("host", "aws.test")
            .header("x-bound", "a")
            .body(())
            .unwrap();
        sign(signable, &params).unwrap().into_parts().0.apply_to_request_http1x(&mut request);
        Request::new(request.into_parts().0, bytes::Bytes::new())
    }

    fn verdict(request: &Request, secret: &str, minutes_later: i64) -> Result<(), Refusal> {
        let now = SIGNED + SignedDuration::from_mins(minutes_later);
        Signature::of(request).unwrap().unwrap().verify(request, secret, now)
    }

    #[test]
    fn a_signature_covers_the_secret_and_the_bound_headers() {
        let mut request =
            presigned("sts", "http://aws.test/?Action=GetCallerIdentity&Version=2011-06-15");
        assert!(verdict(&request, "secret", 0).is_ok());
        assert!(matches!(verdict(&request, "another", 0), Err(Refusal::Forged)));
        request.headers.insert("x-bound", "b".parse().unwrap());
        assert!(matches!(verdict(&request, "secret", 0), Err(Refusal::Forged)));
    }

    #[test]
    fn s3_honours_the_expiry_and_sts_only_its_own_window() {
        let (s3, sts) =
            (presigned("s3", "http://aws.test/bucket/key"), presigned("sts", "http://aws.test/"));
        assert!(verdict(&s3, "secret", 1).is_ok());
        assert!(matches!(verdict(&s3, "secret", 2), Err(Refusal::Stale)));
        assert!(verdict(&sts, "secret", 15).is_ok());
        assert!(matches!(verdict(&sts, "secret", 16), Err(Refusal::Stale)));
        assert!(matches!(verdict(&sts, "secret", -16), Err(Refusal::Stale)));
    }
}
