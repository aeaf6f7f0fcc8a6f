"""What a request needs to be allowed: actions on resources, with their condition keys. S3's are in the gateway.

As on AWS, a call that touches several resources needs its action on each, tagging on creation is an action of its
own, and so is passing a role.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from moto.autoscaling.models import autoscaling_backends
from moto.events.models import events_backends
from moto.sqs.models import sqs_backends

from account import ACCOUNT, iam, instance_profile
from launches import first_choice
from refusals import Call, walk

Json = dict[str, Any]
Tags = dict[str, str]
# An ARN, and the tags of what it names; None for what the call is about to create.
Resource = tuple[str, Tags | None]

EC2_KINDS = {
    "acl": "network-acl",
    "dopt": "dhcp-options",
    "eigw": "egress-only-internet-gateway",
    "eipalloc": "elastic-ip",
    "eni": "network-interface",
    "i": "instance",
    "igw": "internet-gateway",
    "key": "key-pair",
    "lt": "launch-template",
    "nat": "natgateway",
    "rtb": "route-table",
    "sg": "security-group",
    "sgr": "security-group-rule",
    "snap": "snapshot",
    "subnet": "subnet",
    "vol": "volume",
    "vpc": "vpc",
    "vpce": "vpc-endpoint",
}
EC2_CREATES = {
    "AllocateAddress": "elastic-ip",
    "CreateNatGateway": "natgateway",
    "ImportKeyPair": "key-pair",
    "RunInstances": "instance",
}
# Parameters that mention a resource without acting on it.
EC2_MENTIONS = {"IpPermissions", "LaunchTemplateData", "TagSpecifications", "Tags", "ClientToken", "Description"}
PREFIXES = {"elbv2": "elasticloadbalancing", "elb": "elasticloadbalancing", "service-quotas": "servicequotas"}
TAGGING = {"ec2": "CreateTags", "elbv2": "AddTags", "events": "TagResource", "sqs": "TagQueue"}


def arn(call: Call, resource: str, region: str | None = None) -> str:
    service = PREFIXES.get(call.service, call.service)
    return f"arn:{call.partition}:{service}:{call.region if region is None else region}:{ACCOUNT}:{resource}"


def pairs(tags: Any) -> Tags:
    listed = tags.values() if isinstance(tags, dict) else tags or []
    return {tag["Key"]: tag.get("Value") or "" for tag in listed}


def ec2(call: Call) -> Iterator[Resource]:
    created = EC2_CREATES.get(call.action) or re.sub(r"(?<=.)(?=[A-Z])", "-", call.action).lower().removeprefix(
        "create-"
    )
    if created in EC2_KINDS.values():
        yield arn(call, f"{created}/*"), None
    acted_on = {name: value for name, value in call.params.items() if name not in EC2_MENTIONS}
    if call.action in ("CreateRoute", "ReplaceRoute"):
        acted_on = {"RouteTableId": call["RouteTableId"]}
    if call.action == "CreateFleet":
        yield from ((arn(call, f"{kind}/*"), None) for kind in ("fleet", "instance", "network-interface", "volume"))
        version, override = first_choice(call.ec2, call.params)
        yield f"arn:{call.partition}:ec2:{call.region}::image/{override.get('ImageId', version.image_id)}", {}
        acted_on = {"": [version.template.id, override, version.data]}
    for _, value in walk(acted_on):
        if (match := re.fullmatch(r"([a-z]+)-[0-9a-f]{8,17}", str(value))) and match[1] in EC2_KINDS:
            yield arn(call, f"{EC2_KINDS[match[1]]}/{value}"), dict(call.ec2.tags.get(value, {}))


def autoscaling(call: Call) -> Iterator[Resource]:
    names = {value for name, value in walk(call.params) if name in ("AutoScalingGroupName", "ResourceId")}
    groups = autoscaling_backends[ACCOUNT][call.region].autoscaling_groups
    names |= {g.name for g in groups.values() if any(s.instance.id == call["InstanceId"] for s in g.instance_states)}
    for name in sorted(names):
        group = groups.get(name)
        yield (
            (group.arn, pairs(group.tags))
            if group
            else (arn(call, f"autoScalingGroup:*:autoScalingGroupName/{name}"), None)
        )


def elbv2(call: Call) -> Iterator[Resource]:
    if kind := {"CreateLoadBalancer": "loadbalancer/net", "CreateTargetGroup": "targetgroup"}.get(call.action):
        yield arn(call, f"{kind}/{call['Name']}/*"), None
    for name in ("LoadBalancerArn", "TargetGroupArn", "ListenerArn", "ResourceArns"):
        for _, value in walk(call[name] or []):
            yield value, call.elb.tagging_service.get_tag_dict_for_resource(value)


def identities(call: Call) -> Iterator[Resource]:
    accounts, path = iam(call.region), call["Path"] or "/"
    if name := call["InstanceProfileName"]:
        found, new = instance_profile(call.region, {"Name": name}), f"instance-profile{path}{name}"
    elif name := call["RoleName"]:
        found, new = next((role for role in accounts.get_roles() if role.name == name), None), f"role{path}{name}"
    elif name := call["UserName"]:
        found, new = None, f"user{path}{name}"
    elif name := call["OpenIDConnectProviderArn"] or call["Url"]:
        found, new = (
            accounts.open_id_providers.get(name),
            "oidc-provider/" + re.sub(r"https://|.*:oidc-provider/", "", name),
        )
    elif name := call["PolicyArn"]:
        yield name, {}
        return
    else:
        return
    yield (found.arn, pairs(found.tags)) if found else (arn(call, new, region=""), None)


def sqs(call: Call) -> Iterator[Resource]:
    if name := call["QueueName"] or (call["QueueUrl"] or "").rpartition("/")[2]:
        queue = sqs_backends[ACCOUNT][call.region].queues.get(name)
        yield arn(call, name), queue and dict(queue.tags)


def events(call: Call) -> Iterator[Resource]:
    if name := call["ResourceARN"] or ((rule := call["Name"] or call["Rule"]) and arn(call, f"rule/{rule}")):
        tags = events_backends[ACCOUNT][call.region].tagger.get_tag_dict_for_resource(name)
        yield name, None if call.action == "PutRule" and not tags else tags


def route53(call: Call) -> Iterator[Resource]:
    if name := call["HostedZoneId"] or call["Id"] or call["ResourceId"]:
        kind = "change" if call.action == "GetChange" else "hostedzone"
        yield f"arn:{call.partition}:route53:::{kind}/{name.rpartition('/')[2]}", {}


def ssm(call: Call) -> Iterator[Resource]:
    for name in call["Names"] or filter(None, [call["Name"]]):
        owner = "" if name.startswith("/aws/service/") else ACCOUNT
        yield f"arn:{call.partition}:ssm:{call.region}:{owner}:parameter/{name.lstrip('/')}", {}


def kms(call: Call) -> Iterator[Resource]:
    if key := call["KeyId"]:
        yield key if key.startswith("arn:") else arn(call, key if key.startswith("alias/") else f"key/{key}"), {}


RESOURCES: dict[str, Callable[[Call], Iterator[Resource]]] = {
    "autoscaling": autoscaling,
    "ec2": ec2,
    "elbv2": elbv2,
    "events": events,
    "iam": identities,
    "kms": kms,
    "route53": route53,
    "sqs": sqs,
    "ssm": ssm,
}


def request_tags(call: Call) -> Tags:
    own = Call(call.service, call.action, call.region, call.partition, {**call.params, "LaunchTemplateData": None})
    return dict(own.tags()) if call.service != "sqs" else call["tags"] or call["Tags"] or {}


def passed_roles(call: Call) -> list[Any]:
    if call.action == "AddRoleToInstanceProfile":
        return [role for role in iam(call.region).get_roles() if role.name == call["RoleName"]]
    templates = [value for name, value in walk(call.params) if name.startswith("LaunchTemplate") and "Version" in value]
    named = [call.ec2._get_template_from_args(each).data.get("IamInstanceProfile") for each in templates]
    profiles = [instance_profile(call.region, each) for each in named if each]
    return [role for profile in profiles if profile for role in profile.roles]


def of(call: Call) -> list[Json]:
    prefix, given = PREFIXES.get(call.service, call.service), request_tags(call)
    asked = {f"aws:RequestTag/{key}": [value] for key, value in given.items()}
    if keys := [*given, *(call["TagKeys"] or [])]:
        asked["aws:TagKeys"] = keys
    is_listing = call.action.startswith("Describe") and call.service in ("ec2", "autoscaling", "elbv2")
    resources = [] if is_listing or call.service not in RESOURCES else list(RESOURCES[call.service](call))
    creates = any(tags is None for _, tags in resources)

    needs: list[Json] = []
    for name, tags in resources or [("*", {})]:
        keys = [f"{owner}:ResourceTag/" for owner in ("aws", prefix)]
        context = {start + key: [value] for start in keys for key, value in (tags or {}).items()}
        # The request's tags belong to what it creates, not to the VPC that it creates it in.
        context |= asked if tags is None or not creates else {}
        needs.append({"action": f"{prefix}:{call.action}", "resource": name, "context": context})
        if tags is None and given and call.service != "autoscaling":
            tagging = TAGGING.get(call.service) or call.action.replace("Create", "Tag")
            context = {**context, f"{prefix}:CreateAction": [call.action]}
            needs.append({"action": f"{prefix}:{tagging}", "resource": name, "context": context})
    if (call.service in ("iam", "autoscaling") and not is_listing) or call.action == "CreateFleet":
        context = {"iam:PassedToService": ["ec2.amazonaws.com"]}
        needs += [{"action": "iam:PassRole", "resource": role.arn, "context": context} for role in passed_roles(call)]
    return needs
