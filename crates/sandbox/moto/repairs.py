"""Values that AWS keeps and moto forgets, and reads that moto lacks.

This file imports nothing of its folder, so that it can be run by itself on any moto of the pinned version.
"""

import copy
import functools
import gc
import json
import re
from collections.abc import Callable
from typing import Any

from moto import backends
from moto.autoscaling.models import AutoScalingBackend, FakeAutoScalingGroup
from moto.autoscaling.responses import AutoScalingResponse
from moto.core import responses
from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, EmptyResult
from moto.ec2.models.elastic_block_store import VolumeAttachment
from moto.ec2.models.launch_templates import LaunchTemplate
from moto.ec2.models.subnets import Subnet
from moto.ec2.models.transit_gateway_attachments import TransitGatewayAttachment
from moto.ec2.models.transit_gateway_route_tables import TransitGatewayRouteTableBackend
from moto.ec2.models.vpcs import VPC
from moto.ec2.responses import EC2Response
from moto.elbv2.exceptions import DuplicateTargetGroupName
from moto.elbv2.models import ELBv2Backend
from moto.iam.models import IAMBackend
from moto.iam.responses import IamResponse
from moto.moto_server.werkzeug_app import DomainDispatcherApplication
from moto.route53.responses import Route53
from moto.s3.exceptions import S3AccessDeniedError
from moto.s3.models import S3Backend
from moto.s3.responses import S3Response

Method = Callable[..., Any]

GROUP_METRICS = [
    "GroupMinSize",
    "GroupMaxSize",
    "GroupDesiredCapacity",
    "GroupInServiceInstances",
    "GroupPendingInstances",
    "GroupStandbyInstances",
    "GroupTerminatingInstances",
    "GroupTotalInstances",
]


def around(owner: Any, name: str | None = None) -> Callable[[Method], None]:
    """Wraps the method of `owner` that has the name of the decorated function, which is given the stock one."""

    def patch(wrapper: Method) -> None:
        stock = getattr(owner, name or wrapper.__name__)

        @functools.wraps(stock)
        def method(*args: Any, **kwargs: Any) -> Any:
            return wrapper(stock, *args, **kwargs)

        setattr(owner, name or wrapper.__name__, method)

    return patch


def method_of(owner: Any) -> Callable[[Method], None]:
    """Adds the decorated function to `owner`, in place of any method of that name."""
    return lambda method: setattr(owner, method.__name__, method)


def named_group(response: Any) -> Any:
    name = response._get_param("AutoScalingGroupName")
    if group := response.autoscaling_backend.autoscaling_groups.get(name):
        return group
    raise ServiceException("ValidationError", f"AutoScalingGroup name not found - {name}")


def keep_group_settings() -> None:
    settings = {
        "CapacityRebalance": "capacity_rebalance",
        "DefaultCooldown": "default_cooldown",
        "DefaultInstanceWarmup": "default_instance_warmup",
        "HealthCheckGracePeriod": "health_check_grace_period",
        "InstanceMaintenancePolicy": "instance_maintenance_policy",
        "MaxInstanceLifetime": "max_instance_lifetime",
        "TerminationPolicies": "termination_policies",
    }

    def remember(response: Any) -> None:
        group = named_group(response)
        for parameter, attribute in settings.items():
            if (value := response._get_param(parameter)) is not None:
                setattr(group, attribute, value)

    @around(AutoScalingResponse)
    def create_auto_scaling_group(stock: Method, response: Any) -> Any:
        answer = stock(response)
        remember(response)
        for hook in response._get_param("LifecycleHookSpecificationList", []):
            put_hook(response, hook)
        return answer

    @around(AutoScalingResponse)
    def update_auto_scaling_group(stock: Method, response: Any) -> Any:
        if not response._get_param("LaunchTemplate") and (policy := named_group(response).mixed_instances_policy):
            kept = copy.deepcopy(policy)
            kept["LaunchTemplate"]["LaunchTemplateSpecification"].pop("LaunchTemplateName", None)
            response.params["MixedInstancesPolicy"] = {**kept, **response._get_param("MixedInstancesPolicy", {})}
        answer = stock(response)
        remember(response)
        return answer

    # AWS shows a group's template in one place: under its mixed instances policy, if it has one.
    template = FakeAutoScalingGroup.launch_template
    FakeAutoScalingGroup.launch_template = property(
        lambda group: None if group.mixed_instances_policy else template.fget(group)
    )

    @method_of(AutoScalingResponse)
    def enable_metrics_collection(response: Any) -> Any:
        group = named_group(response)
        group.metrics = sorted({*group.metrics, *(response._get_param("Metrics") or GROUP_METRICS)})
        return EmptyResult()

    @method_of(AutoScalingResponse)
    def disable_metrics_collection(response: Any) -> Any:
        group = named_group(response)
        group.metrics = sorted(set(group.metrics) - set(response._get_param("Metrics") or group.metrics))
        return EmptyResult()

    @around(AutoScalingResponse)
    def describe_warm_pool(stock: Method, response: Any) -> Any:
        named_group(response)
        return stock(response)


def put_hook(response: Any, given: dict[str, Any]) -> None:
    hook = response.autoscaling_backend.create_lifecycle_hook(
        given["LifecycleHookName"],
        named_group(response).name,
        given.get("LifecycleTransition"),
        given.get("HeartbeatTimeout"),
        given.get("DefaultResult"),
    )
    hook.role_arn, hook.notification_target_arn = given.get("RoleARN"), given.get("NotificationTargetARN")
    hook.notification_metadata = given.get("NotificationMetadata")


def drop_hooks(backend: Any, group: str) -> None:
    hooks = backend.lifecycle_hooks.items()
    backend.lifecycle_hooks = {key: hook for key, hook in hooks if hook.auto_scaling_group_name != group}


def keep_lifecycle_hooks() -> None:
    @method_of(AutoScalingResponse)
    def put_lifecycle_hook(response: Any) -> Any:
        put_hook(response, response.params)
        return EmptyResult()

    @method_of(AutoScalingResponse)
    def complete_lifecycle_action(response: Any) -> Any:
        named_group(response)
        return EmptyResult()

    @around(AutoScalingBackend)
    def delete_auto_scaling_group(stock: Method, backend: Any, name: str) -> None:
        stock(backend, name)
        drop_hooks(backend, name)


def repair_ec2() -> None:
    LaunchTemplate.tags = property(LaunchTemplate.get_tags, lambda *_: None)

    @around(EC2Response)
    def create_launch_template_version(stock: Method, response: Any) -> Any:
        if source := response._get_param("SourceVersion"):
            ec2, given = response.ec2_backend, response.params
            by_id = given.get("LaunchTemplateId")
            template = (
                ec2.get_launch_template(by_id)
                if by_id
                else ec2.get_launch_template_by_name(given["LaunchTemplateName"])
            )
            given["LaunchTemplateData"] = {**template.get_version(source).data, **given.get("LaunchTemplateData", {})}
        return stock(response)

    @around(EC2Response)
    def describe_launch_templates(stock: Method, response: Any) -> Any:
        # moto stops at 15, and offers no next page.
        start = int(response._get_param("NextToken") or 0)
        end = start + int(response._get_param("MaxResults") or 200)
        response.params["MaxResults"] = end + 1
        answer = stock(response)
        listed = answer.result["LaunchTemplates"]
        answer.result.update(LaunchTemplates=listed[start:end], NextToken=str(end) if listed[end:] else None)
        return answer

    def is_deleted_with_instance(attachment: Any) -> bool:
        device = attachment.instance.block_device_mapping.get(attachment.device)
        return bool(device and device.delete_on_termination)

    VolumeAttachment.delete_on_termination = property(is_deleted_with_instance)

    @around(EC2Response)
    def delete_key_pair(stock: Method, response: Any) -> Any:
        for pair in response.ec2_backend.key_pairs.values():
            if pair.id == response._get_param("KeyPairId"):
                response.params["KeyName"] = pair.name
        return stock(response)

    @around(EC2Response)
    def create_volume(stock: Method, response: Any) -> Any:
        token = response._get_param("ClientToken")
        for volume in response.ec2_backend.volumes.values():
            if token and getattr(volume, "client_token", None) == token:
                return ActionResult(volume)
        answer = stock(response)
        answer.result.client_token = token
        return answer

    @around(EC2Response)
    def create_vpc(stock: Method, response: Any) -> Any:
        response.error_on_dryrun()
        return stock(response)

    @around(EC2Response)
    def modify_subnet_attribute(stock: Method, response: Any) -> Any:
        if (dns64 := response._get_param("EnableDns64.Value")) is not None:
            response.ec2_backend.get_subnet(response._get_param("SubnetId")).enable_dns64 = dns64
        return stock(response)

    Subnet.ipv6_cidr_block_association_set = property(
        lambda subnet: [
            {**block, "ipv6CidrBlockState": {"state": "associated"}}
            for block in subnet.ipv6_cidr_block_associations.values()
            if block["ipv6CidrBlockState"]["State"] == "associated"
        ]
    )


def answer_account_defaults() -> None:
    """What a new account says."""
    reads: list[tuple[Any, str, dict[str, Any]]] = [
        (EC2Response, "get_ebs_default_kms_key_id", {"KmsKeyId": "alias/aws/ebs"}),
        (EC2Response, "get_instance_metadata_defaults", {"AccountLevel": {}}),
        (EC2Response, "get_allowed_images_settings", {"State": "disabled", "ManagedBy": "account"}),
        # No policy is simulated, so no result carries the verdict of an organization.
        (IamResponse, "simulate_principal_policy", {"EvaluationResults": [], "IsTruncated": False}),
    ]
    for owner, name, answer in reads:
        setattr(owner, name, lambda _, answer=answer: ActionResult(answer))

    @method_of(AutoScalingResponse)
    def describe_account_limits(response: Any) -> Any:
        groups = len(response.autoscaling_backend.autoscaling_groups)
        return ActionResult({"MaxNumberOfAutoScalingGroups": 500, "NumberOfAutoScalingGroups": groups})

    @around(S3Backend)
    def get_bucket_encryption(stock: Method, backend: Any, bucket: str) -> Any:
        return stock(backend, bucket) or {"Rule": {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}}


def keep_block_public_access() -> None:
    """VPC Block Public Access: its mode and its exclusions. No packet is stopped by it."""

    def mode(ec2: Any) -> dict[str, str]:
        return {"InternetGatewayBlockMode": vars(ec2).get("internet_gateway_block_mode", "off")}

    def exclusions(ec2: Any) -> list[dict[str, str]]:
        kept: list[dict[str, str]] = vars(ec2).setdefault("block_public_access_exclusions", [])
        return kept

    VPC.block_public_access_states = Subnet.block_public_access_states = property(lambda it: mode(it.ec2_backend))

    @method_of(EC2Response)
    def describe_vpc_block_public_access_options(response: Any) -> Any:
        options = {**mode(response.ec2_backend), "ManagedBy": "account", "ExclusionsAllowed": "allowed"}
        return ActionResult({"VpcBlockPublicAccessOptions": options})

    @method_of(EC2Response)
    def modify_vpc_block_public_access_options(response: Any) -> Any:
        response.ec2_backend.internet_gateway_block_mode = response._get_param("InternetGatewayBlockMode")
        return response.describe_vpc_block_public_access_options()

    @method_of(EC2Response)
    def create_vpc_block_public_access_exclusion(response: Any) -> Any:
        ec2, excluded = response.ec2_backend, response._get_param("SubnetId") or response._get_param("VpcId")
        resource = f"{excluded.partition('-')[0]}/{excluded}"
        exclusion = {
            "ExclusionId": f"vpcbpa-exclude-{len(exclusions(ec2)):017x}",
            "InternetGatewayExclusionMode": response._get_param("InternetGatewayExclusionMode"),
            "ResourceArn": f"arn:{ec2.partition}:ec2:{ec2.region_name}:{ec2.account_id}:{resource}",
            "State": "create-complete",
        }
        exclusions(ec2).append(exclusion)
        return ActionResult({"VpcBlockPublicAccessExclusion": exclusion})

    @method_of(EC2Response)
    def describe_vpc_block_public_access_exclusions(response: Any) -> Any:
        return ActionResult({"VpcBlockPublicAccessExclusions": exclusions(response.ec2_backend)})


def repair_transit_gateways() -> None:
    def by_default(attachment: Any, what: str) -> str | None:
        gateway = attachment.ec2_backend.transit_gateways.get(attachment.transit_gateway_id)
        is_enabled = gateway and gateway.options[f"DefaultRouteTable{what}"] == "enable"
        return gateway.default_route_table.id if is_enabled else None

    # moto shows the default table, whichever one the attachment was associated with.
    def association(attachment: Any) -> dict[str, str] | None:
        table = attachment._association_data.get("transitGatewayRouteTableId") or by_default(attachment, "Association")
        return {"State": "associated", "TransitGatewayRouteTableId": table} if table else None

    TransitGatewayAttachment.association = property(association)

    # It propagates no route, and gives a route's one attachment where a list belongs.
    @method_of(TransitGatewayRouteTableBackend)
    def search_transit_gateway_routes(ec2: Any, transit_gateway_route_table_id: str, filters: Any, **_: Any) -> Any:
        table = ec2.transit_gateways_route_tables[transit_gateway_route_table_id]
        enabled = {each.transitGatewayAttachmentId for each in table.route_table_propagation}
        routes = {
            block["cidr_block"]: {
                "destinationCidrBlock": block["cidr_block"],
                "state": "active",
                "type": "propagated",
                "transitGatewayAttachments": {"resourceId": each.resource_id, "transitGatewayAttachmentId": each.id},
            }
            for each in ec2.transit_gateway_attachments.values()
            if each.resource_id in ec2.vpcs and (each.id in enabled or by_default(each, "Propagation") == table.id)
            for block in ec2.vpcs[each.resource_id].get_cidr_block_association_set()
        }
        fields = {"state": "state", "type": "type", "route-search.exact-match": "destinationCidrBlock"}
        return [
            {**route, "transitGatewayAttachments": [*filter(None, [route.get("transitGatewayAttachments")])]}
            for route in (routes | table.routes).values()
            if all(route[field] in filters[name] for name, field in fields.items() if name in filters)
        ]


def hold_listings_to_the_expected_owner() -> None:
    @around(S3Response)
    def list_objects_v2(stock: Method, response: Any) -> Any:
        owner = response.backend.get_bucket(response.bucket_name).account_id
        if response.headers.get("x-amz-expected-bucket-owner", owner) != owner:
            raise S3AccessDeniedError()
        return stock(response)


def repair_iam() -> None:
    def provider(response: Any) -> Any:
        return response.backend.get_open_id_connect_provider(response._get_param("OpenIDConnectProviderArn"))

    @method_of(IamResponse)
    def add_client_id_to_open_id_connect_provider(response: Any) -> Any:
        clients = provider(response).client_id_list
        if (client := response._get_param("ClientID")) not in clients:
            clients.append(client)
        return EmptyResult()

    @method_of(IamResponse)
    def remove_client_id_from_open_id_connect_provider(response: Any) -> Any:
        clients = provider(response).client_id_list
        clients[:] = [client for client in clients if client != response._get_param("ClientID")]
        return EmptyResult()

    @method_of(IamResponse)
    def list_instance_profile_tags(response: Any) -> Any:
        profile = response.backend.get_instance_profile(response._get_param("InstanceProfileName"))
        return ActionResult({"Tags": profile.tags, "IsTruncated": False})


def repair_balancers_and_zones() -> None:
    @around(ELBv2Backend)
    def create_load_balancer(stock: Method, backend: Any, **given: Any) -> Any:
        balancer = stock(backend, **{**given, "scheme": given.get("scheme") or "internet-facing"})
        if balancer.type == "network":
            del backend.load_balancers[balancer.arn]
            backend.tagging_service.delete_all_tags_for_resource(balancer.arn)
            balancer.arn = balancer.arn.replace(":loadbalancer/app/", ":loadbalancer/net/")
            backend.load_balancers[balancer.arn] = balancer
            backend.tagging_service.tag_resource(balancer.arn, given.get("tags"))
        return balancer

    @around(ELBv2Backend)
    def create_target_group(stock: Method, backend: Any, name: str, **given: Any) -> Any:
        # moto refuses two hyphens in a row. AWS takes them, and kOps' way of shortening a name makes them.
        if any(each.name == name for each in backend.target_groups.values()):
            raise DuplicateTargetGroupName()
        accepted = re.sub(r"(?<=-)-(?=.)", "0", name)
        group = stock(backend, accepted, **given)
        if accepted != name:
            del backend.target_groups[group.arn]
            backend.tagging_service.delete_all_tags_for_resource(group.arn)
            group.name, group.arn = name, group.arn.replace(f"/{accepted}/", f"/{name}/")
            backend.target_groups[group.arn] = group
            backend.tagging_service.tag_resource(group.arn, given.get("tags"))
        return group

    @around(ELBv2Backend)
    def modify_listener(stock: Method, backend: Any, arn: str, port: Any, protocol: Any, *more: Any) -> Any:
        # moto makes a TLS listener, but changes none.
        listener = stock(backend, arn, port, None if protocol == "TLS" else protocol, *more)
        listener.protocol = protocol or listener.protocol
        return listener

    @around(ELBv2Backend)
    def set_subnets(stock: Method, backend: Any, arn: str, subnets: list[str], mappings: list[dict[str, str]]) -> Any:
        balancer, names = backend.load_balancers.get(arn), subnets + [each["SubnetId"] for each in mappings]
        if not balancer or balancer.type != "network" or len(names) != 1:
            return stock(backend, arn, subnets, mappings)
        balancer.subnets = [backend.ec2_backend.get_subnet(names[0])]  # One zone is enough for an NLB.
        return balancer.availability_zones

    @around(Route53)
    def create_hosted_zone(stock: Method, response: Any) -> Any:
        if response._get_param("VPC.VPCId"):
            response.params.setdefault("HostedZoneConfig", {})["PrivateZone"] = True
        return stock(response)


def refuse_prices() -> None:
    """moto lacks the Price List API, and would answer with a server error that clients try again."""

    @around(DomainDispatcherApplication, "__call__")
    def dispatch(stock: Method, moto: Any, request: dict[str, Any], respond: Method) -> Any:
        if not request.get("HTTP_X_AMZ_TARGET", "").startswith("AWSPriceListService."):
            return stock(moto, request, respond)
        respond("400 Bad Request", [("Content-Type", "application/x-amz-json-1.1")])
        return [json.dumps({"__type": "NotFoundException", "Message": "the emulator has no prices"}).encode()]


def spare_repeated_work() -> None:
    """Makes moto quicker, and changes none of its answers."""
    # Its models are millions of lasting objects, which each collection would walk.
    gc.set_threshold(200_000, 20, 100)

    # It lists its own folders and methods at each request.
    modules = list(backends.list_of_moto_modules())
    around(backends, "list_of_moto_modules")(lambda _: modules)
    around(responses, "method_names_from_class")(functools.cache(lambda stock, kind: stock(kind)))

    # It parses all of AWS's managed policies for each account, and again at each reset.
    parsed: dict[str, list[Any]] = {}

    @around(IAMBackend)
    def _init_aws_policies(stock: Method, backend: Any) -> list[Any]:
        if backend.partition not in parsed:
            parsed[backend.partition] = stock(backend)
        policies = [copy.copy(policy) for policy in parsed[backend.partition]]
        for policy in policies:
            policy.account_id = backend.account_id
        return policies


def apply() -> None:
    keep_group_settings()
    keep_lifecycle_hooks()
    repair_ec2()
    answer_account_defaults()
    keep_block_public_access()
    repair_transit_gateways()
    hold_listings_to_the_expected_owner()
    repair_iam()
    repair_balancers_and_zones()
    refuse_prices()


if __name__ == "<run_path>":
    apply()
    spare_repeated_work()
