"""An instance from a launch template, for Auto Scaling and for an instant fleet.

moto's own fleets drop the template's interface, profile and volumes.
"""

from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.ec2.responses import EC2Response
from moto.ec2.utils import random_fleet_id

from account import known_profile
from repairs import method_of

Json = dict[str, Any]


def tags_by_type(request: Json) -> dict[str, dict[str, str]]:
    return {
        each["ResourceType"]: {tag["Key"]: tag.get("Value", "") for tag in each["Tags"]}
        for each in request.get("TagSpecifications", [])
    }


def placement(ec2: Any, data: Json, subnet_id: str | None) -> tuple[Any, Json]:
    """The subnet of the instance, and its primary interface."""
    [asked, *_] = data.get("NetworkInterfaces") or [{}]
    if fixed := asked.get("NetworkInterfaceId"):
        eni = ec2.get_network_interface(fixed)
        if eni.instance:
            raise ServiceException("InvalidNetworkInterface.InUse", f"Interface: [{fixed}] in use.")
        return eni.subnet, {"DeviceIndex": 0, "NetworkInterfaceId": fixed}
    if not subnet_id:
        raise ServiceException("VPCIdNotSpecified", "No default VPC for this user.")
    subnet = ec2.get_subnet(subnet_id)
    return subnet, {
        "DeviceIndex": 0,
        "DeleteOnTermination": True,
        "AssociatePublicIpAddress": asked.get("AssociatePublicIpAddress", subnet.map_public_ip_on_launch is True),
        "Groups": list(asked.get("Groups") or data.get("SecurityGroupIds") or []),
    }


def from_template(ec2: Any, version: Any, override: Json, tags: dict[str, dict[str, str]], spot: bool) -> Any:
    """`override` may name a subnet, a type and an image. `tags` are by the type of resource."""
    data, template = version.data, {"LaunchTemplateId": version.template.id, "Version": str(version.number)}
    image = override.get("ImageId", version.image_id)
    ec2.describe_images(ami_ids=[image])
    profile = (named := data.get("IamInstanceProfile")) and known_profile(ec2.region_name, named)
    if named and not profile:
        raise ServiceException("InvalidParameterValue", "Invalid IAM Instance Profile name.")
    subnet, nic = placement(ec2, data, override.get("SubnetId"))
    [instance] = ec2.run_instances(
        image,
        1,
        version.user_data,
        [],
        instance_type=override.get("InstanceType", version.instance_type),
        is_instance_type_default=False,
        instance_market_options=spot or data.get("InstanceMarketOptions"),
        tags={"instance": tags["instance"], "volume": tags_by_type(data).get("volume", {}) | tags.get("volume", {})},
        launch_template=template,
        region_name=ec2.region_name,
        subnet_id=subnet.id,
        nics=[nic],
        block_device_mappings=[each for each in data.get("BlockDeviceMappings", []) if "Ebs" in each],
        metadata_options=data.get("MetadataOptions", {}),
    ).instances
    eni = instance.nics[0]
    if "NetworkInterfaceId" in nic and subnet.map_public_ip_on_launch is True and not eni.public_ip:
        # An interface inherits this from its subnet, and has the address while it is an instance's first.
        eni.public_ip_auto_assign = True
        eni.start()
    instance.security_groups = eni._group_set
    instance.placement.tenancy = data.get("Placement", {}).get("Tenancy", "default")
    instance.launched_from = {**template, "LaunchTemplateName": version.template.name}
    if profile:
        ec2.associate_iam_instance_profile(instance.id, profile.name)
    return instance


def first_choice(ec2: Any, fleet: Json) -> tuple[Any, Json]:
    """The version of the template that a request for a fleet gets, and its override. There is always capacity."""
    [config, *_] = fleet["LaunchTemplateConfigs"]
    [override, *_] = config.get("Overrides") or [{}]
    return ec2._get_template_from_args(config["LaunchTemplateSpecification"]), override


def apply() -> None:
    @method_of(EC2Response)
    def create_fleet(response: Any) -> Any:
        asked, ec2 = response.params, response.ec2_backend
        if asked.get("Type") != "instant":
            raise ServiceException("UnsupportedOperation", "The sandbox has only fleets of the type instant.")
        capacity = asked["TargetCapacitySpecification"]
        tags: dict[str, dict[str, str]] = {"instance": {}} | tags_by_type(asked)
        market = capacity.get("DefaultTargetCapacityType", "on-demand")
        made = [
            from_template(ec2, *first_choice(ec2, asked), tags, spot=market == "spot")
            for _ in range(capacity["TotalTargetCapacity"])
        ]
        listed = [{"InstanceIds": [it.id], "InstanceType": it.instance_type, "Lifecycle": market} for it in made]
        return ActionResult({"FleetId": random_fleet_id(), "Instances": listed})
