"""`fill RECORDING RELEASE` leaves the account as kOps once did. `show` prints all that a revert has to put back."""

import gzip
import hashlib
import json
import sys
import time
from functools import partial
from pathlib import Path

import boto3
from botocore.httpsession import URLLib3Session

client = partial(boto3.client, region_name="us-east-1")
BUCKET, RECORDED_RELEASE = "example-kops-state", "1.34.3"
# Where a listing tells of machines, of its own making or of template versions.
PASSING = {
    "AvailableIpAddressCount",
    "AutoScalingGroupARN",
    "CreatedTime",
    "CreateTime",
    "Instances",
    "ResponseMetadata",
    "VersionNumber",
    "DefaultVersion",
    "Attachments",
    "State",
    "RoleLastUsed",
}


class Patient(URLLib3Session):
    """Waits, as kOps does, until Auto Scaling knows of a new instance profile."""

    def send(self, request):
        for _ in range(60):
            if "Invalid IAM Instance Profile" not in (reply := super().send(request)).text:
                break
            time.sleep(1)
        return reply


def fill(folder, release):
    sys.path.append(str(Path(folder).parents[2]))
    import replay

    translate, replay.URLLib3Session = replay.translate, Patient
    replay.translate = lambda text, now: translate(text, now).replace(RECORDED_RELEASE, release)
    client("s3").create_bucket(Bucket=BUCKET)
    # User data holds the hash of a configuration, which the replay learns anew as it stores that.
    calls = gzip.decompress(Path(folder, "recording.jsonl.gz").read_bytes()).splitlines()
    first = next(place for place, call in enumerate(calls) if b"Action=CreateLaunchTemplate" in call)
    calls[first:] = sorted(calls[first:], key=lambda call: "/nodeupconfig.yaml" not in json.loads(call)["path"])
    Path("recording.gz").write_bytes(gzip.compress(b"\n".join(calls)))
    replay.send(Path("recording.gz"), client("ec2").meta.endpoint_url)


def lines(path, value):
    """One line for each leaf, with no regard to the order of lists."""
    if isinstance(value, dict):
        return [line for key, it in value.items() if key not in PASSING for line in lines(f"{path}.{key}", it)]
    if isinstance(value, list):
        return [line for it in value for line in lines(f"{path}[{name_of(it)}]", it)]
    text = str(value)
    return [f"{path} = {text if len(text) < 200 else hashlib.sha256(text.encode()).hexdigest()}"]


def name_of(item):
    keys = [key for key in item if key.endswith(("Name", "Key", "Id"))] if isinstance(item, dict) else []
    return item[keys[0]] if keys else ""


def show():
    ec2, scaling, balancing, dns, s3 = map(client, ["ec2", "autoscaling", "elbv2", "route53", "s3"])
    groups, balancers = scaling.describe_auto_scaling_groups(), balancing.describe_load_balancers()
    interfaces = ec2.describe_network_interfaces()["NetworkInterfaces"]
    objects = [it for page in s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET) for it in page["Contents"]]
    zones = [dns.list_resource_record_sets(HostedZoneId=it["Id"]) for it in dns.list_hosted_zones()["HostedZones"]]
    account = {
        "subnets": ec2.describe_subnets(),
        "routes": ec2.describe_route_tables(),
        "rules": ec2.describe_security_group_rules(),
        "addresses": ec2.describe_addresses(),
        "volumes": ec2.describe_volumes(Filters=[{"Name": "tag-key", "Values": ["k8s.io/etcd/*"]}]),
        "loose interfaces": [it["NetworkInterfaceId"] for it in interfaces if it["Status"] == "available"],
        "templates": [
            ec2.describe_launch_template_versions(LaunchTemplateId=it["LaunchTemplateId"], Versions=["$Latest"])
            | {"Tags": it["Tags"], "Name": it["LaunchTemplateName"]}
            for it in ec2.describe_launch_templates()["LaunchTemplates"]
        ],
        "groups": groups,
        "hooks": [
            scaling.describe_lifecycle_hooks(AutoScalingGroupName=it["AutoScalingGroupName"])
            for it in groups["AutoScalingGroups"]
        ],
        "listeners": [
            balancing.describe_listeners(LoadBalancerArn=it["LoadBalancerArn"]) for it in balancers["LoadBalancers"]
        ],
        "target groups": balancing.describe_target_groups(),
        "iam": client("iam").get_account_authorization_details(Filter=["Role", "LocalManagedPolicy"]),
        "records": [f"{it['Name']} {it['Type']}" for zone in zones for it in zone["ResourceRecordSets"]],
        "store": {it["Key"]: it["ETag"] for it in objects if "/backups/etcd/" not in it["Key"]},
    }
    print(json.dumps(lines("", account)))


{"fill": fill, "show": show}[sys.argv[1]](*sys.argv[2:])
