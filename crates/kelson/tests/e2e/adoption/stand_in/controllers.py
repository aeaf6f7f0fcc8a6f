"""Stands in for what a control-plane node of kOps' does for the cluster: kops-controller, the cloud controller's
care of Nodes, and channels."""

import json
import os
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml
from machine import BIN, BUSYBOX, SECRETS, Api, Authority, field, forever, get, instances, run, save, tags

LABEL_TAG = "k8s.io/cluster-autoscaler/node-template/label/"
ROLES = [f"node-role.kubernetes.io/{role}" for role in ("api-server", "node", "control-plane")]
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
# The add-ons that are installed. The others need AWS, or a kernel of their own.
INSTALLED = ("kops-controller", "coredns", "kubelet-api", "limit-range", "storage-aws", "dns-controller")

config = yaml.safe_load(Path(sys.argv[1]).read_text())
base, cluster = sys.argv[2], config["ClusterName"]
authority = Authority(config, "kubernetes-ca")
api = Api(config["CAs"]["kubernetes-ca"], save(SECRETS / "controllers", authority.issue("kops", "system:masters")))


class Bootstrap(BaseHTTPRequestHandler):
    """Gives a worker its configuration and its certificates. Unlike kops-controller, it asks for no proof."""

    def do_GET(self):
        answer = {}
        if (name := self.path[1:]) != "healthz":
            machine = instances(cluster)[name]
            group = tags(machine)["kops.k8s.io/instancegroup"]
            answer = {
                "config": get(f"{base}/igconfig/node/{group}/nodeupconfig.yaml").decode(),
                "kubelet": authority.issue(f"system:node:{name}", "system:nodes"),
                "kubelet-server": authority.issue(name, hosts=[name, field(machine, "privateIpAddress")]),
                "kube-proxy": authority.issue("system:kube-proxy"),
            }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


def serve():
    server, context = ThreadingHTTPServer(("", 3988), Bootstrap), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    own = authority.issue("kops-controller", hosts=[f"kops-controller.internal.{cluster}"])
    context.load_cert_chain(*save("/etc/kubernetes/kops-controller/kops-controller", own))
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.handle_error = lambda *_: None
    server.serve_forever()


def tend_nodes():
    """A Node has the labels that its instance's tags name, and no role besides."""
    nodes, machines = api("nodes")["items"], instances(cluster)
    for node in nodes:
        name = node["metadata"]["name"]
        if (machine := machines.get(name)) is None:
            api(f"nodes/{name}", "DELETE")
            continue
        tagged = {key.removeprefix(LABEL_TAG): value for key, value in tags(machine).items() if LABEL_TAG in key}
        labels = dict.fromkeys(ROLES) | tagged
        if any(node["metadata"]["labels"].get(key) != value for key, value in labels.items()):
            api(f"nodes/{name}", "PATCH", {"metadata": {"labels": labels}})
        taints = node["spec"].get("taints", [])
        if any(taint["key"] == UNINITIALIZED for taint in taints):
            found = {"InternalIP": field(machine, "privateIpAddress"), "ExternalIP": field(machine, "ipAddress")}
            addresses = [{"type": kind, "address": address} for kind, address in found.items() if address]
            api(f"nodes/{name}/status", "PATCH", {"status": {"addresses": addresses}})
            zone, others = (
                field(machine, "placement/availabilityZone"),
                [it for it in taints if it["key"] != UNINITIALIZED],
            )
            patch = {"providerID": f"aws:///{zone}/{name}", "taints": others}
            api(
                f"nodes/{name}", "PATCH", {"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}, "spec": patch}
            )


def runnable(workload):
    """Puts a program that the sandbox has in the place of the image."""
    pod = workload["spec"]["template"]["spec"]
    [container] = pod["containers"]
    if container["name"] == "coredns":
        container["image"] = "kelson.invalid/coredns:1"
        return
    container |= {"image": BUSYBOX, "command": ["sleep", "infinity"], "args": []}
    pod["terminationGracePeriodSeconds"] = 1
    if container["name"] == "dns-controller":
        account = "/var/run/secrets/kubernetes.io/serviceaccount"
        script = f'export TOKEN="$(cat {account}/token)" CA="$(cat {account}/ca.crt)"; exec chroot /host "$@"'
        container["command"] = ["sh", "-c", script, "sh", "/usr/bin/python3", "-uB", "/mnt/dns_controller.py", cluster]
        container["env"] = [{"name": name, "value": value} for name, value in os.environ.items() if "AWS_" in name]
        container["env"].append({"name": "PATH", "value": "/bin:/usr/bin"})
        container["securityContext"] = {}
        container["volumeMounts"] = [{"name": "host", "mountPath": "/host"}, {"name": "code", "mountPath": "/host/mnt"}]
        pod["volumes"] = [{"name": "host", "hostPath": {"path": "/"}}, {"name": "code", "configMap": {"name": "code"}}]


def apply_channel():
    """An add-on is applied again only when its hash has changed."""
    applied = api("namespaces/kube-system")["metadata"].get("annotations", {})
    for addon in yaml.safe_load(get(f"{base}/addons/bootstrap-channel.yaml"))["spec"]["addons"]:
        mark, state = f"addons.k8s.io/{addon['name']}", json.dumps({"manifestHash": addon["manifestHash"]})
        if not addon["name"].startswith(INSTALLED) or applied.get(mark) == state:
            continue
        objects = [it for it in yaml.safe_load_all(get(f"{base}/addons/{addon['manifest']}")) if it]
        for workload in (it for it in objects if it["kind"] in ("Deployment", "DaemonSet")):
            runnable(workload)
        code = {it.name: it.read_text() for it in Path(__file__).parent.glob("*.py")}
        where = {"name": "code", "namespace": "kube-system"}
        objects.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": where, "data": code})
        kubectl = [BIN / "kubectl", "--kubeconfig", SECRETS / "kops.kubeconfig", "apply", "--server-side"]
        run(*kubectl, "--field-manager=kops", "--force-conflicts", "-f-", stdin=yaml.safe_dump_all(objects).encode())
        api("namespaces/kube-system", "PATCH", {"metadata": {"annotations": {mark: state}}})
    sys.exit()


threading.Thread(target=serve).start()
threading.Thread(target=forever, args=(5, apply_channel)).start()
forever(5, tend_nodes)
