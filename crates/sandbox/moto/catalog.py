"""What AWS offers in a region: images, their SSM parameters and instance types."""

import hashlib
from datetime import datetime
from itertools import product
from typing import Any

from moto.ec2.models.amis import Ami, AmiBackend
from moto.ec2.models.instance_types import INSTANCE_TYPE_OFFERINGS
from moto.ssm.models import Parameter, ParameterDict
from moto.utilities.utils import get_partition

from repairs import Method, around

CANONICAL = {"aws-us-gov": "513442679011", "aws-cn": "837727238323"}
ARCHITECTURES = {"amd64": "x86_64", "arm64": "arm64"}
UBUNTU = {"22.04": ("jammy", "hvm-ssd", "gp2"), "24.04": ("noble", "hvm-ssd-gp3", "gp3")}
PUBLISHED = datetime(2026, 1, 1)


def image_id(name: str) -> str:
    return "ami-" + hashlib.sha256(name.encode()).hexdigest()[:17]


def ubuntu_name(release: str, arch: str) -> str:
    codename, folder, _ = UBUNTU[release]
    return f"ubuntu/images/{folder}/ubuntu-{codename}-{release}-{arch}-server-{PUBLISHED:%Y%m%d}"


def ubuntu_id(region: str, release: str, arch: str) -> str:
    """Canonical's account, a letter for the architecture, and the release's place from the newest."""
    age = sorted(UBUNTU, reverse=True).index(release)
    return f"ami-0{canonical(region)}{'a' if arch == 'arm64' else 'b'}{age:03}"


def canonical(region: str) -> str:
    return CANONICAL.get(get_partition(region), "099720109477")


def publish_image(ec2: Any, identifier: str, name: str, owner: str, arch: str) -> None:
    ec2.amis[identifier] = Ami(
        ec2,
        identifier,
        name=name,
        owner_id=owner,
        public=True,
        architecture=ARCHITECTURES[arch],
        virtualization_type="hvm",
        root_device_type="ebs",
        creation_date=PUBLISHED,
    )


def publish_parameter(parameters: Any, name: str, value: str) -> None:
    parameter = Parameter(
        account_id=parameters.account_id,
        name=name,
        value=value,
        parameter_type="String",
        description=None,
        allowed_pattern=None,
        keyid=None,
        last_modified_date=PUBLISHED.timestamp(),
        version=1,
        data_type="text",
    )
    dict.__setitem__(parameters, name, [parameter])


def offer_instance_types(region: str) -> None:
    """moto knows those of most commercial regions. Any other gets those of us-east-2."""
    for by_region in INSTANCE_TYPE_OFFERINGS.values():
        if region not in by_region:
            by_region[region] = [
                {**offer, "Location": offer["Location"].replace("us-east-2", region)}
                for offer in by_region["us-east-2"]
            ]


def apply() -> None:
    # In place of moto's thousand images, which take a second to load in each region.
    @around(AmiBackend)
    def _load_amis(_: Method, ec2: Any) -> None:
        offer_instance_types(ec2.region_name)
        region = ec2.region_name
        for release, arch in product(UBUNTU, ARCHITECTURES):
            publish_image(ec2, ubuntu_id(region, release, arch), ubuntu_name(release, arch), canonical(region), arch)

    @around(ParameterDict, "__init__")
    def with_ubuntu(stock: Method, parameters: Any, account_id: str, region_name: str) -> None:
        stock(parameters, account_id, region_name)
        for release, (_, _, disk) in UBUNTU.items():
            for arch in ARCHITECTURES:
                name = f"/aws/service/canonical/ubuntu/server/{release}/stable/current/{arch}/hvm/ebs-{disk}/ami-id"
                publish_parameter(parameters, name, ubuntu_id(region_name, release, arch))
