//! A request to any AWS service, read whole.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, EXPECT, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, Method, Uri};
use regex::bytes::Regex;
use url::form_urlencoded;

use super::refusal::Refusal;
use super::s3;
use crate::moto::Moto;

/// Asks the emulator what a request needs, instead of carrying it out.
pub(super) const NEEDS: HeaderName = HeaderName::from_static("x-sandbox-needs");
/// Larger bodies are programs and backups, which are not searched for ARNs.
const TEXT_LIMIT: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Request {
    pub(super) method: Method,
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// The parameters of the query, and of a form in the body.
    parameters: Vec<(String, String)>,
}

impl Request {
    pub(super) async fn read(request: axum::extract::Request) -> Result<Self, Refusal> {
        let (head, body) = request.into_parts();
        if ["/_sandbox", "/moto-api"].iter().any(|own| head.uri.path().starts_with(own)) {
            return Err(Refusal::Malformed("the path is not one of AWS's"));
        }
        let body = axum::body::to_bytes(body, usize::MAX).await;
        Ok(Self::new(head, body.map_err(|_| Refusal::Malformed("the body was cut short"))?))
    }

    pub(super) fn new(head: http::request::Parts, body: Bytes) -> Self {
        let kind =
            head.headers.get(CONTENT_TYPE).map(http::HeaderValue::as_bytes).unwrap_or_default();
        let is_form =
            head.method == Method::POST && kind.starts_with(b"application/x-www-form-urlencoded");
        let sources =
            [head.uri.query().unwrap_or_default().as_bytes(), if is_form { &body } else { &[] }];
        let parameters = sources
            .into_iter()
            .flat_map(|text| form_urlencoded::parse(text).into_owned())
            .collect();
        Self { method: head.method, uri: head.uri, headers: head.headers, body, parameters }
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// What to call the request in the record. Route 53 names no action, so its method stands in.
    pub(super) fn action(&self, service: &str) -> String {
        let target = || self.header("x-amz-target")?.rsplit('.').next();
        let name = match service {
            "s3" => s3::Operation::of(self).action,
            _ => {
                self.parameter("Action").or_else(target).unwrap_or(self.method.as_str()).to_owned()
            }
        };
        format!("{service}:{name}")
    }

    pub(super) fn partitions(&self) -> BTreeSet<String> {
        static ARN: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new("arn:(aws[a-z-]*):").ok());
        let body = (self.body.len() < TEXT_LIMIT).then_some(&*self.body);
        let texts = self.parameters.iter().map(|(_, value)| value.as_bytes()).chain(body);
        let found = texts.flat_map(|text| ARN.iter().flat_map(|arn| arn.captures_iter(text)));
        found.map(|arn| String::from_utf8_lossy(&arn[1]).into_owned()).collect()
    }

    /// The same request, addressed to the emulator.
    pub(super) fn to(&self, moto: &Moto) -> reqwest::RequestBuilder {
        let mut headers = self.headers.clone();
        for own in [CONNECTION, CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING, NEEDS] {
            headers.remove(own);
        }
        if !matches!(self.method, Method::GET | Method::HEAD | Method::DELETE) {
            headers.insert(CONTENT_LENGTH, self.body.len().into());
        }
        let target = self.uri.path_and_query().map_or("/", |target| target.as_str());
        moto.request(self.method.clone(), target).headers(headers).body(self.body.clone())
    }
}
