"""Stands in for nodeup on a machine that kOps' user data has reached.

The control plane runs in static pods, as under kOps, from programs on the host: the sandbox has no images of them.
Whatever the cluster's pod network, the pods are on a bridge.
"""

import base64
import hashlib
import json
import re
import sys
import urllib.request
from pathlib import Path

import yaml
from machine import BIN, BUSYBOX, SECRETS, Authority, get, metadata, run, save, set_hosts, trusting, write

boot = yaml.safe_load(Path("/opt/kops/conf/kube_env.yaml").read_text())
cluster, name, address = boot["ClusterName"], metadata("instance-id"), metadata("local-ipv4")
internal, controller = f"api.internal.{cluster}", f"kops-controller.internal.{cluster}"
CA = str(SECRETS / "ca.crt")


def verified(text):
    assert base64.b64encode(hashlib.sha256(text).digest()).decode() == boot["NodeupConfigHash"], "the hash differs"
    return yaml.safe_load(text)


def install(*programs):
    assets = json.loads(Path(__file__).with_name("assets.json").read_text())
    for program in programs:
        folder = Path("/opt/cni/bin") if program == "cni-plugins" else BIN
        folder.mkdir(parents=True, exist_ok=True)
        run("curl", "--silent", "--fail", "--output", folder / "download", assets[program])
        if assets[program].endswith("gz"):
            run("tar", "-xzf", folder / "download", "--transform", "s,.*/,,", "-C", folder)
        else:
            (folder / "download").rename(folder / program).chmod(0o755)


def start(unit, *command, settings=""):
    text = f"[Service]\nExecStart={' '.join(map(str, command))}\nRestart=always\nRestartSec=3\n{settings}\n"
    write(
        f"/etc/systemd/system/{unit}.service", f"{text}Environment=PATH={BIN}:/usr/sbin:/usr/bin PYTHONUNBUFFERED=1\n"
    )
    run("systemctl", "daemon-reload")
    run("systemctl", "start", unit)


def kubeconfig(user, server, pair):
    certificate, key = save(SECRETS / user, pair)
    document = {
        "clusters": [{"name": "local", "cluster": {"server": f"https://{server}", "certificate-authority": CA}}],
        "users": [{"name": user, "user": {"client-certificate": certificate, "client-key": key}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
        "current-context": "local",
    }
    return write(SECRETS / f"{user}.kubeconfig", json.dumps(document))


def static_pod(program, flags, annotations=None, probe=None):
    container = {
        "name": program,
        "image": BUSYBOX,
        "command": ["chroot", "/host", str(BIN / program), *(f"--{flag}={value}" for flag, value in flags.items())],
        "env": [{"name": "PATH", "value": "/bin:/usr/sbin:/usr/bin"}],
        "securityContext": {"privileged": program == "kube-proxy"},
        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
        "readinessProbe": probe,
    }
    about = {"name": program, "namespace": "kube-system", "labels": {"k8s-app": program}, "annotations": annotations}
    spec = {
        "hostNetwork": True,
        "priorityClassName": "system-node-critical" if program == "kube-proxy" else "system-cluster-critical",
        "containers": [container],
        "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": about, "spec": spec}
    write(f"/etc/kubernetes/manifests/{program}.manifest", json.dumps(pod))


def api_server(config, authority):
    about, settings = config["APIServerConfig"], config["APIServerConfig"]["KubeAPIServer"]
    public, services = about["API"].get("publicName"), settings["serviceClusterIPRange"]
    hosts = ["kubernetes", "kubernetes.default", "kubernetes.default.svc", internal, "127.0.0.1"]
    hosts += [re.sub(r"0/\d+$", "1", services), *filter(None, [public]), *config.get("ApiserverAdditionalIPs", [])]
    flags = {
        "advertise-address": address,
        "allow-privileged": "true",
        "anonymous-auth": "false",
        "api-audiences": ",".join(settings["apiAudiences"]),
        "authorization-mode": settings["authorizationMode"],
        "client-ca-file": CA,
        "enable-admission-plugins": ",".join(settings["enableAdmissionPlugins"]),
        "etcd-cafile": write(SECRETS / "etcd-ca.crt", config["CAs"]["etcd-clients-ca"]),
        "etcd-servers": ",".join(settings["etcdServers"]),
        "etcd-servers-overrides": ",".join(settings["etcdServersOverrides"]),
        "kubelet-preferred-address-types": ",".join(settings["kubeletPreferredAddressTypes"]),
        "requestheader-allowed-names": "aggregator",
        "requestheader-client-ca-file": write(SECRETS / "aggregator-ca.crt", config["CAs"]["apiserver-aggregator-ca"]),
        "requestheader-username-headers": "X-Remote-User",
        "secure-port": settings["securePort"],
        "service-account-issuer": settings["serviceAccountIssuer"],
        "service-account-key-file": write(SECRETS / "service-account.pub", about["ServiceAccountPublicKeys"]),
        "service-account-signing-key-file": SECRETS / "service-account.key",
        "service-cluster-ip-range": services,
    }
    pairs = {
        ("tls-cert-file", "tls-private-key-file"): authority.issue("kubernetes-master", hosts=hosts),
        ("etcd-certfile", "etcd-keyfile"): Authority(config, "etcd-clients-ca").issue("kube-apiserver"),
        ("kubelet-client-certificate", "kubelet-client-key"): authority.issue("kubelet-api"),
    }
    for both, pair in pairs.items():
        flags.update(zip(both, save(SECRETS / both[0], pair), strict=True))
    names = {"internal": internal, "external": public if "dns" in about["API"] else None}
    names = {f"dns.alpha.kubernetes.io/{side}": it for side, it in names.items() if it and not config["usesNoneDNS"]}
    ask = f"--cacert {CA} --cert {SECRETS}/kops.crt --key {SECRETS}/kops.key https://127.0.0.1/readyz"
    probe = {"command": ["chroot", "/host", "curl", "--silent", "--fail", *ask.split()]}
    static_pod("kube-apiserver", flags, names, {"exec": probe, "timeoutSeconds": 5})


def control_plane():
    text = get(f"{boot['ConfigBase']}/igconfig/control-plane/{boot['InstanceGroupName']}/nodeupconfig.yaml")
    config, path = verified(text), write("/opt/kops/conf/nodeupconfig.yaml", text)
    authority = Authority(config, "kubernetes-ca")
    if config["usesNoneDNS"]:
        set_hosts("nodeup", [(internal, "127.0.0.1")])
    install("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
    write("/etc/kubernetes/cloud.config", "[global]\n")
    kubeconfig("kops", "127.0.0.1", authority.issue("kops", "system:masters"))
    start("etcd-manager", sys.executable, Path(__file__).with_name("etcd_manager.py"), path)
    start("kops-controllers", sys.executable, Path(__file__).with_name("controllers.py"), path, boot["ConfigBase"])

    tokens = write(SECRETS / "service-account.key", Authority(config, "service-account").key)
    api_server(config, authority)
    own = lambda user: kubeconfig(user, "127.0.0.1", authority.issue(f"system:{user}"))  # noqa: E731
    static_pod("kube-scheduler", {"kubeconfig": own("kube-scheduler")})
    flags = {
        "kubeconfig": own("kube-controller-manager"),
        "allocate-node-cidrs": "true",
        "cloud-provider": "external",
        "cluster-cidr": config["ControlPlaneConfig"]["KubeControllerManager"]["clusterCIDR"],
        "root-ca-file": CA,
        "service-account-private-key-file": tokens,
        "use-service-account-credentials": "true",
    }
    static_pod("kube-controller-manager", flags)
    pairs = {
        "kubelet": authority.issue(f"system:node:{name}", "system:nodes"),
        "kubelet-server": authority.issue(name, hosts=[name, address]),
        "kube-proxy": authority.issue("system:kube-proxy"),
    }
    return config, pairs, "127.0.0.1"


def worker():
    set_hosts("nodeup", [(host, it) for host in (internal, controller) for it in boot.get("APIServerIPs", [])])
    context = trusting(boot["ConfigServer"]["CACertificates"])
    answer = json.load(urllib.request.urlopen(f"https://{controller}:3988/{name}", timeout=20, context=context))
    authorities = {"CAs": {"kubernetes-ca": boot["ConfigServer"]["CACertificates"]}}
    return verified(answer["config"].encode()) | authorities, answer, internal


def node(config, pairs, server):
    install("kubelet", "kube-proxy", "containerd", "runc", "cni-plugins")
    write(CA, config["CAs"]["kubernetes-ca"])
    write("/proc/sys/net/ipv4/ip_forward", "1")
    bridge = {"type": "bridge", "bridge": "cbr0", "isDefaultGateway": True, "hairpinMode": True}
    bridge["ipam"] = {"type": "host-local", "ranges": [[{"subnet": "{{.PodCIDR}}"}]]}
    network = {"cniVersion": "1.0.0", "name": "kubenet", "plugins": [bridge]}
    template = write("/etc/containerd/config-cni.template", json.dumps(network))
    inside = config["Networking"]["nonMasqueradeCIDR"]
    run("iptables", "-t", "nat", "-A", "POSTROUTING", "-s", inside, "!", "-d", inside, "-j", "MASQUERADE")
    runtime = f"""version = 3
        imports = ["/etc/containerd/conf.d/*.toml"]
        [plugins."io.containerd.cri.v1.images"]
        pinned_images.sandbox = "{config["containerdConfig"]["sandboxImage"]}"
        [plugins."io.containerd.cri.v1.runtime"]
        cni.conf_template = "{template}"
        containerd.runtimes.runc = {{ runtime_type = "io.containerd.runc.v2", options.SystemdCgroup = true }}"""
    write("/etc/containerd/config.toml", runtime)
    start("containerd", BIN / "containerd", settings="Type=notify\nDelegate=yes\nKillMode=process")

    proxy = {"hostname-override": name, "conntrack-max-per-core": 0, "oom-score-adj": 0}
    static_pod("kube-proxy", proxy | {"kubeconfig": kubeconfig("kube-proxy", server, pairs["kube-proxy"])})
    settings, (certificate, key) = config["KubeletConfig"], save(SECRETS / "kubelet-server", pairs["kubelet-server"])
    file = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": CA}},
        "cgroupDriver": settings["cgroupDriver"],
        "clusterDNS": [settings["clusterDNS"]],
        "clusterDomain": settings["clusterDomain"],
        "staticPodPath": settings["podManifestPath"],
        "tlsCertFile": certificate,
        "tlsPrivateKeyFile": key,
    }
    flags = {
        "cloud-provider": settings["cloudProvider"],
        "config": write("/var/lib/kubelet/kubelet.conf", json.dumps(file)),
        "config-dir": "/etc/kubernetes/kubelet.conf.d",
        "hostname-override": name,
        "kubeconfig": kubeconfig("kubelet", server, pairs["kubelet"]),
        "node-ip": address,
    }
    if "taints" in settings:
        flags["register-with-taints"] = ",".join(settings["taints"])
    start("kubelet", BIN / "kubelet", *(f"--{flag}={value}" for flag, value in flags.items()))


node(*(control_plane() if boot["InstanceGroupRole"] == "ControlPlane" else worker()))
