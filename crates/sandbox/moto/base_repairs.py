"""What stock moto lacks or gets wrong for a cluster's network and storage.

The trials bring repairs of their own for these, so they are apart from `repairs.py`, which runs on top of either.
"""

import base64
import hashlib
import io
from typing import Any

from moto.core.responses import EmptyResult
from moto.ec2.models import key_pairs, route_tables, security_groups, subnets, vpcs
from moto.ec2.models.launch_templates import LaunchTemplate
from moto.ec2.models.nat_gateways import NatGatewayBackend
from moto.ec2.responses.dhcp_options import DHCPOptions
from moto.ec2.responses.subnets import Subnets
from moto.ec2.utils import generic_filter, parse_user_data
from moto.iam.access_control import PermissionResult
from moto.s3.models import FakeBucket
from moto.s3.responses import S3Response

from repairs import Method, around, method_of


def repair_networks() -> None:
    @around(subnets.SubnetBackend)
    def delete_subnet(stock: Method, ec2: Any, subnet_id: str) -> Any:
        for table in ec2.route_tables.values():
            table._associations = {key: each for key, each in table._associations.items() if each != subnet_id}
        return stock(ec2, subnet_id)

    @around(vpcs.VPCBackend)
    def delete_vpc(stock: Method, ec2: Any, vpc_id: str) -> Any:
        options = dict(ec2.dhcp_options_sets)
        vpc = stock(ec2, vpc_id)
        ec2.dhcp_options_sets.update(options)
        return vpc

    @around(Subnets)
    def modify_subnet_attribute(stock: Method, response: Any) -> Any:
        if not (kind := response._get_param("PrivateDnsHostnameTypeOnLaunch")):
            return stock(response)
        subnet = response.ec2_backend.get_subnet(response._get_param("SubnetId"))
        subnet.private_dns_name_options_on_launch["HostnameType"] = kind
        return EmptyResult()

    @around(DHCPOptions)
    def create_dhcp_options(stock: Method, response: Any) -> Any:
        answer = stock(response)
        answer.result["DhcpOptions"].add_tags(response._parse_tag_specification().get("dhcp-options", {}))
        return answer

    @around(security_groups.SecurityGroupRule, "__init__")
    def rule(stock: Method, *args: Any, **kwargs: Any) -> None:
        ports = [-1 if port is None else port for port in args[4:6]]  # IP-in-IP has none
        stock(*args[:4], *ports, *args[6:], **kwargs)

    def state(route: Any) -> str:
        gateway_is_gone = route.nat_gateway and route.nat_gateway.state == "deleted"
        is_detached = getattr(route.gateway, "vpc", True) is None
        return "blackhole" if gateway_is_gone or is_detached else "active"

    route_tables.Route.state = property(state)


def repair_endpoints() -> None:
    @around(vpcs.VPCEndPoint)
    def modify(stock: Method, endpoint: Any, *changes: Any) -> None:
        ec2, before, prefixes = endpoint.ec2_backend, set(endpoint.route_table_ids), endpoint.destination_prefix_list_id
        stock(endpoint, *changes)
        for table in set(endpoint.route_table_ids) - before:
            ec2.create_route(table, None, gateway_id=endpoint.id, destination_prefix_list_id=prefixes)
        for table in (before - set(endpoint.route_table_ids)) & set(ec2.route_tables):
            ec2.delete_route(table, prefixes)

    @around(vpcs.VPCBackend)
    def delete_vpc_endpoints(stock: Method, ec2: Any, vpce_ids: list[str]) -> None:
        for each in ec2.describe_vpc_endpoints(vpce_ids):
            each.route_table_ids = [
                t for t in each.route_table_ids if t in ec2.route_tables and each.state != "deleted"
            ]
        stock(ec2, vpce_ids)


def repair_nat_gateways() -> None:
    @around(NatGatewayBackend)
    def describe_nat_gateways(stock: Method, ec2: Any, filters: dict[str, Any] | None, ids: Any) -> Any:
        tags = {name: values for name, values in (filters or {}).items() if name.startswith("tag")}
        return generic_filter(tags, stock(ec2, filters, ids))

    @around(NatGatewayBackend)
    def delete_nat_gateway(stock: Method, ec2: Any, gateway_id: str) -> Any:
        gateway = stock(ec2, gateway_id)
        for address in ec2.addresses:
            if address.eni is gateway._eni:
                ec2.disassociate_address(address=address.public_ip)
        ec2.enis.pop(gateway._eni.id, None)
        return gateway


def repair_templates_and_keys() -> None:
    @around(LaunchTemplate)
    def create_version(stock: Method, template: Any, data: dict[str, Any], description: str) -> Any:
        if type(data.get("UserData")) is str:
            data["UserData"] = parse_user_data(data["UserData"])
        if "TagSpecifications" in data:
            data["TagSpecifications"] = [t for t in data["TagSpecifications"] if t["ResourceType"] != "launch-template"]
        return stock(template, data, description)

    @around(key_pairs.KeyPairBackend)
    def import_key_pair(stock: Method, ec2: Any, key_name: str, public_key_material: bytes, tags: Any) -> Any:
        pair = stock(ec2, key_name, public_key_material, tags)
        if public_key_material.startswith(b"ssh-ed25519"):
            digest = hashlib.sha256(base64.b64decode(public_key_material.split()[1])).digest()
            pair.key_fingerprint = base64.b64encode(digest).decode()
        return pair


def repair_s3() -> None:
    # moto ignores a bucket policy's conditions, and so denies callers that AWS would let in.
    FakeBucket.get_permission = lambda *_: PermissionResult.NEUTRAL

    @method_of(S3Response)
    def _handle_encoded_body(_: Any, body: Any) -> bytes:
        # moto's own takes time that grows with the square of the size.
        stream, chunks = io.BytesIO(body) if isinstance(body, bytes) else body, []
        while body and (size := int(stream.readline().split(b";")[0], 16)):
            chunks.append(stream.read(size))
            stream.readline()
        return b"".join(chunks)

    @around(S3Response)
    def _get_checksum(stock: Method, response: Any, headers: Any) -> Any:
        # moto looks for the trailer in the payload too.
        if "x-amz-trailer" in response.headers:
            response.raw_body = response.raw_body[response.raw_body.rfind(b"\r\nx-amz-checksum-") :]
        return stock(response, headers)


def apply() -> None:
    repair_networks()
    repair_endpoints()
    repair_nat_gateways()
    repair_templates_and_keys()
    repair_s3()
