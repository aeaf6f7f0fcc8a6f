//! AWS partitions: the only source of ARNs and host names.
//!
//! GovCloud and China refuse an ARN of the commercial partition and do not resolve its hosts, so
//! nothing else in kelson spells either out.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Partition {
    Aws,
    AwsUsGov,
    AwsCn,
    AwsEusc,
    /// The US top secret regions.
    AwsIso,
    /// The US secret regions.
    AwsIsoB,
    /// The European isolated regions.
    AwsIsoE,
    /// The US isolated regions of the `us-isof` family.
    AwsIsoF,
}

impl Partition {
    pub fn of(region: &str) -> Self {
        const PREFIXES: [(&str, Partition); 7] = [
            ("us-gov-", Partition::AwsUsGov),
            ("cn-", Partition::AwsCn),
            ("eusc-", Partition::AwsEusc),
            ("us-iso-", Partition::AwsIso),
            ("us-isob-", Partition::AwsIsoB),
            ("eu-isoe-", Partition::AwsIsoE),
            ("us-isof-", Partition::AwsIsoF),
        ];
        let known = PREFIXES.into_iter().find(|(prefix, _)| region.starts_with(prefix));
        known.map_or(Self::Aws, |(_, partition)| partition)
    }

    /// The second segment of an ARN.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// An ARN. IAM takes an empty `region`; S3 takes an empty `region` and `account`.
    pub fn arn(self, service: &str, region: &str, account: &str, resource: &str) -> String {
        format!("arn:{self}:{service}:{region}:{account}:{resource}")
    }

    pub fn dns_suffix(self) -> &'static str {
        match self {
            Self::Aws | Self::AwsUsGov => "amazonaws.com",
            Self::AwsCn => "amazonaws.com.cn",
            Self::AwsEusc => "amazonaws.eu",
            Self::AwsIso => "c2s.ic.gov",
            Self::AwsIsoB => "sc2s.sgov.gov",
            Self::AwsIsoE => "cloud.adc-e.uk",
            Self::AwsIsoF => "csp.hci.ic.gov",
        }
    }

    pub fn host(self, service: &str, region: &str) -> String {
        format!("{service}.{region}.{}", self.dns_suffix())
    }

    /// The regional host of STS. In GovCloud the ordinary one is the FIPS one.
    pub fn sts_host(self, region: &str, fips: bool) -> String {
        self.host(if fips && self != Self::AwsUsGov { "sts-fips" } else { "sts" }, region)
    }

    /// The host of IAM, of which a partition has one. In GovCloud it is the FIPS one too.
    pub fn iam_host(self, fips: bool) -> String {
        let service = if fips && self != Self::AwsUsGov { "iam-fips" } else { "iam" };
        let home = match self {
            Self::Aws => return format!("{service}.{}", self.dns_suffix()),
            Self::AwsUsGov => "us-gov",
            Self::AwsCn => "cn-north-1",
            Self::AwsEusc => "eusc-de-east-1",
            Self::AwsIso => "us-iso-east-1",
            Self::AwsIsoB => "us-isob-east-1",
            Self::AwsIsoE => "eu-isoe-west-1",
            Self::AwsIsoF => "us-isof-south-1",
        };
        self.host(service, home)
    }

    /// The name under which VPC endpoints offer `service`.
    pub fn endpoint_service(self, service: &str, region: &str) -> String {
        // China's gateway endpoints keep the commercial name; its interface endpoints do not.
        let gateway = matches!(service, "s3" | "dynamodb");
        let prefix = if self == Self::AwsCn && !gateway { "cn." } else { "" };
        format!("{prefix}com.amazonaws.{region}.{service}")
    }

    /// The name of a service in a policy's `Principal`. It does not follow the DNS suffix.
    pub fn service_principal(self, service: &str) -> String {
        format!("{service}.{}", Self::Aws.dns_suffix())
    }

    /// The value of `kms:ViaService` in the calls that `service` makes in `region`.
    pub fn via_service(self, service: &str, region: &str) -> String {
        self.service_principal(&format!("{service}.{region}"))
    }

    /// The names under which EC2 assumes an instance's role. China has used both.
    pub fn ec2_principals(self) -> &'static [&'static str] {
        match self {
            Self::AwsCn => &["ec2.amazonaws.com", "ec2.amazonaws.com.cn"],
            _ => &["ec2.amazonaws.com"],
        }
    }

    pub fn ubuntu_owner(self) -> &'static str {
        match self {
            Self::AwsUsGov => "513442679011",
            Self::AwsCn => "837727238323",
            _ => "099720109477",
        }
    }

    /// The region nearest to `region` in which the Price List API answers, if the partition has one.
    pub fn price_list_region(self, region: &str) -> Option<&'static str> {
        match (self, region.split('-').next()) {
            (Self::Aws, Some("eu" | "af" | "il" | "me")) => Some("eu-central-1"),
            (Self::Aws, Some("ap")) => Some("ap-south-1"),
            (Self::Aws, _) => Some("us-east-1"),
            (Self::AwsCn, _) => Some("cn-northwest-1"),
            _ => None,
        }
    }

    /// The currency that AWS's prices are in.
    pub fn currency(self) -> &'static str {
        match self {
            Self::AwsCn => "CNY",
            Self::AwsEusc => "EUR",
            _ => "USD",
        }
    }

    /// Whether every Route 53 zone takes an alias to a load balancer. A CNAME serves elsewhere.
    pub fn has_alias_records(self) -> bool {
        matches!(self, Self::Aws | Self::AwsCn)
    }

    pub fn instance_domain(self, region: &str) -> String {
        match region {
            "us-east-1" => "ec2.internal".to_owned(),
            _ => format!("{region}.compute.internal"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arns_and_hosts_follow_the_region() {
        let bucket = |region| Partition::of(region).arn("s3", "", "", "state");
        assert_eq!(bucket("us-east-1"), "arn:aws:s3:::state");
        assert_eq!(bucket("us-gov-west-1"), "arn:aws-us-gov:s3:::state");
        assert_eq!(bucket("us-isob-east-1"), "arn:aws-iso-b:s3:::state");

        let sts = |region, fips| Partition::of(region).sts_host(region, fips);
        assert_eq!(sts("cn-north-1", false), "sts.cn-north-1.amazonaws.com.cn");
        assert_eq!(sts("us-east-2", true), "sts-fips.us-east-2.amazonaws.com");
        assert_eq!(sts("us-gov-west-1", true), "sts.us-gov-west-1.amazonaws.com");
    }

    #[test]
    fn iam_has_one_host_in_each_partition() {
        let iam = |region, fips| Partition::of(region).iam_host(fips);
        assert_eq!(iam("eu-west-1", false), "iam.amazonaws.com");
        assert_eq!(iam("us-east-2", true), "iam-fips.amazonaws.com");
        assert_eq!(iam("us-gov-east-1", true), "iam.us-gov.amazonaws.com");
        assert_eq!(iam("cn-northwest-1", false), "iam.cn-north-1.amazonaws.com.cn");
    }
}
