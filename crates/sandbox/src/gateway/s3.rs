//! What a path-style request to S3 is, in IAM's terms.

use aws_smithy_xml::decode::{Document, try_data};
use http::Method;
use kelson_iam::partition::Partition;
use percent_encoding::percent_decode_str;

use super::permission::Need;
use super::request::Request;

/// The query parameters that name a part of a bucket, and IAM's names for those parts.
const BUCKET_PARTS: [(&str, &str); 12] = [
    ("acl", "BucketAcl"),
    ("cors", "BucketCORS"),
    ("encryption", "EncryptionConfiguration"),
    ("lifecycle", "LifecycleConfiguration"),
    ("location", "BucketLocation"),
    ("ownershipControls", "BucketOwnershipControls"),
    ("policy", "BucketPolicy"),
    ("policyStatus", "BucketPolicyStatus"),
    ("publicAccessBlock", "BucketPublicAccessBlock"),
    ("tagging", "BucketTagging"),
    ("versioning", "BucketVersioning"),
    ("website", "BucketWebsite"),
];
const OBJECT_PARTS: [(&str, &str); 2] = [("acl", "ObjectAcl"), ("tagging", "ObjectTagging")];
/// Where S3 Control, which signs as S3, has its paths.
const CONTROL: &str = "v20180820";

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Operation {
    /// IAM's name for the operation, without `s3:`.
    pub(super) action: String,
    pub(super) bucket: String,
    /// The objects that the operation touches; none if it is about the bucket.
    pub(super) keys: Vec<String>,
}

impl Operation {
    pub(super) fn of(request: &Request) -> Self {
        let path =
            percent_decode_str(request.uri.path().trim_start_matches('/')).decode_utf8_lossy();
        let (bucket, key) = path.split_once('/').unwrap_or((&path, ""));
        let has = |parameter| request.parameter(parameter).is_some();
        let part = |parts: &[(&str, &'static str)]| {
            parts.iter().find(|(name, _)| request.parameter(name).is_some()).map(|(_, part)| *part)
        };
        let verb = match request.method {
            Method::GET | Method::HEAD => "Get",
            Method::DELETE => "Delete",
            _ => "Put",
        };
        let on = |action: &str, bucket: &str, keys| Self {
            action: action.to_owned(),
            bucket: bucket.to_owned(),
            keys,
        };
        match (bucket, key) {
            ("", _) => on("ListAllMyBuckets", "", vec![]),
            (CONTROL, _) => on(&format!("{verb}AccountPublicAccessBlock"), "", vec![]),
            (_, "") if has("delete") => on("DeleteObject", bucket, listed_keys(&request.body)),
            (_, "") => match (verb, part(&BUCKET_PARTS)) {
                (_, Some(part)) => on(&format!("{verb}{part}"), bucket, vec![]),
                ("Get", _) if has("versions") => on("ListBucketVersions", bucket, vec![]),
                ("Get", _) => on("ListBucket", bucket, vec![]),
                ("Put", _) => on("CreateBucket", bucket, vec![]),
                _ => on("DeleteBucket", bucket, vec![]),
            },
            _ if verb == "Delete" && has("uploadId") => {
                on("AbortMultipartUpload", bucket, vec![key.to_owned()])
            }
            _ => {
                let object = if has("versionId") { "ObjectVersion" } else { "Object" };
                on(
                    &format!("{verb}{}", part(&OBJECT_PARTS).unwrap_or(object)),
                    bucket,
                    vec![key.to_owned()],
                )
            }
        }
    }

    pub(super) fn needs(&self, request: &Request, partition: Partition) -> Vec<Need> {
        let arn = |path: &str| partition.arn("s3", "", "", path);
        let resources = match (self.bucket.as_str(), self.keys.as_slice()) {
            ("", _) => vec!["*".to_owned()],
            (bucket, []) => vec![arn(bucket)],
            (bucket, keys) => keys.iter().map(|key| arn(&format!("{bucket}/{key}"))).collect(),
        };
        // Some calls need a second action beside their own.
        let puts = self.action == "PutObject";
        let further = [
            ("if-match", "GetObject"),
            ("x-amz-acl", "PutObjectAcl"),
            ("x-amz-tagging", "PutObjectTagging"),
        ];
        let further =
            further.into_iter().filter(|(header, _)| puts && request.header(header).is_some());
        let actions: Vec<_> = std::iter::once(self.action.as_str())
            .chain(further.map(|(_, action)| action))
            .collect();

        let from_query = ["prefix", "delimiter"].map(|name| (name, request.parameter(name)));
        let from_headers =
            ["if-match", "if-none-match", "x-amz-acl", "x-amz-server-side-encryption"];
        let keys =
            from_query.into_iter().chain(from_headers.map(|name| (name, request.header(name))));
        let context: std::collections::BTreeMap<_, _> = keys
            .filter_map(|(name, value)| Some((format!("s3:{name}"), vec![value?.to_owned()])))
            .collect();
        itertools::iproduct!(actions, resources)
            .map(|(action, resource)| Need {
                action: format!("s3:{action}"),
                resource,
                context: context.clone(),
            })
            .collect()
    }
}

fn listed_keys(body: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(body);
    let mut xml = Document::new(&text);
    let mut keys = Vec::new();
    while let Some(element) = xml.next_start_element() {
        if element.matches("Key") {
            keys.extend(try_data(&mut xml.scoped_to(element)).map(String::from));
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(method: &str, target: &str, header: Option<&str>, body: &'static str) -> Vec<String> {
        let head =
            http::Request::builder().method(method).uri(target).header(header.unwrap_or("x"), "y");
        let request = Request::new(head.body(()).unwrap().into_parts().0, body.into());
        let needs = Operation::of(&request).needs(&request, Partition::AwsCn);
        needs
            .iter()
            .map(|need| {
                format!("{} {}", need.action, need.resource.replace("arn:aws-cn:s3:::", ""))
            })
            .collect()
    }

    #[test]
    fn requests_become_actions_on_resources() {
        assert_eq!(needs("HEAD", "/b/a%20b/c", None, ""), ["s3:GetObject b/a b/c"]);
        assert_eq!(needs("GET", "/b/?list-type=2&prefix=a", None, ""), ["s3:ListBucket b"]);
        assert_eq!(needs("GET", "/b?encryption", None, ""), ["s3:GetEncryptionConfiguration b"]);
        assert_eq!(
            needs("PUT", "/b/k", Some("if-match"), ""),
            ["s3:PutObject b/k", "s3:GetObject b/k"]
        );
        let two = "<Delete><Object><Key>x</Key></Object><Object><Key>y&lt;</Key></Object></Delete>";
        assert_eq!(
            needs("POST", "/b?delete", None, two),
            ["s3:DeleteObject b/x", "s3:DeleteObject b/y<"]
        );
    }
}
