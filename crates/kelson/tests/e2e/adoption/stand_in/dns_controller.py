"""Stands in for dns-controller, as a pod: a record has the addresses of the pods on the host's network that name it."""

import os
import sys
from collections import defaultdict
from xml.etree import ElementTree

from machine import Api, aws, field, forever

api, written = Api(os.environ["CA"], token=os.environ["TOKEN"]), {}


def publish():
    nodes = {it["metadata"]["name"]: it["status"].get("addresses", []) for it in api("nodes")["items"]}
    records = defaultdict(set)
    for pod in api("namespaces/kube-system/pods")["items"]:
        if not pod["spec"].get("hostNetwork") or pod["spec"].get("nodeName") not in nodes:
            continue
        asked = pod["metadata"].get("annotations", {})
        # The emulator's machines are reached at either address, and may have no public one.
        for side in ("internal", "external"):
            if (name := asked.get(f"dns.alpha.kubernetes.io/{side}")) and "podIP" in pod["status"]:
                records[name].add(pod["status"]["podIP"])
    for name, addresses in records.items():
        if written.get(name) != addresses:
            upsert(name, addresses)
            written[name] = addresses


def upsert(name, addresses):
    zones = ElementTree.fromstring(aws("route53", "/2013-04-01/hostedzone")).findall(".//{*}HostedZone")
    [zone] = [field(it, "Id") for it in zones if f"{sys.argv[1]}.".endswith(field(it, "Name"))]
    values = "".join(f"<ResourceRecord><Value>{address}</Value></ResourceRecord>" for address in sorted(addresses))
    record = f"<Name>{name}.</Name><Type>A</Type><TTL>60</TTL><ResourceRecords>{values}</ResourceRecords>"
    change = f"<Change><Action>UPSERT</Action><ResourceRecordSet>{record}</ResourceRecordSet></Change>"
    root, schema = "ChangeResourceRecordSetsRequest", "https://route53.amazonaws.com/doc/2013-04-01/"
    request = f'<{root} xmlns="{schema}"><ChangeBatch><Changes>{change}</Changes></ChangeBatch></{root}>'
    aws("route53", f"/2013-04-01{zone}/rrset", request.encode())


forever(3, publish)
