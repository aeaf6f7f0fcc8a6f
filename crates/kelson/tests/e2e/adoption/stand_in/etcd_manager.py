"""Stands in for etcd-manager: its volumes, its layout on them, its names and its certificates.

It founds a cluster and starts a member from its `state`. It changes no membership, and restores nothing.
"""

import gzip
import hashlib
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import yaml
from machine import (
    BIN,
    Authority,
    ec2,
    field,
    forever,
    get,
    instances,
    metadata,
    put,
    run,
    save,
    set_hosts,
    tags,
    write,
)


def encoded(number, content):
    """A field of Protocol Buffers that has a length."""
    length, prefix = len(content), bytes([number << 3 | 2])
    while length > 127:
        prefix, length = prefix + bytes([length & 127 | 128]), length >> 7
    return prefix + bytes([length]) + content


def decoded(message, wanted):
    """The contents of each field with the number `wanted`, in a message whose fields all have a length."""
    while message:
        number, length, shift, at = message[0] >> 3, 0, 0, 1
        while True:
            length, shift, at = length | (message[at] & 127) << shift, shift + 7, at + 1
            if message[at - 1] < 128:
                break
        if number == wanted:
            yield message[at : at + length]
        message = message[at + length :]


class Manager:
    def __init__(self, config, manifest, device):
        arguments = [word.split("=", 1) for word in manifest["spec"]["containers"][0]["args"] if "=" in word]
        self.config, self.flags, self.device = config, dict(arguments), device
        self.filters = [
            ("tag:" + value.split("=")[0], value.split("=")[1]) if "=" in value else ("tag-key", value)
            for flag, value in arguments
            if flag == "--volume-tag"
        ]
        self.etcd = self.flags["--volume-name-tag"].rsplit("/", 1)[1]
        self.store = self.flags["--backup-store"]

    def volumes(self):
        """Each volume, by the name of its member."""
        found = ec2("DescribeVolumes", *self.filters).findall("{*}volumeSet/{*}item")
        member = lambda volume: tags(volume)[self.flags["--volume-name-tag"]].split("/")[0]  # noqa: E731
        return {f"{self.flags['--cluster-name']}-{member(volume)}": volume for volume in found}

    def url(self, flag, name):
        return self.flags[flag].replace("__name__", name + self.flags["--dns-suffix"])

    def hosts(self):
        """Each member's name leads to whichever instance holds its volume, whatever runs there."""
        machines = instances(self.config["ClusterName"])
        holders = {name: field(it, "attachmentSet/item/instanceId") for name, it in self.volumes().items()}
        held = {name: machines[holder] for name, holder in holders.items() if holder in machines}
        return [(name + self.flags["--dns-suffix"], field(it, "privateIpAddress")) for name, it in held.items()]

    def mount(self):
        """Takes the volume in this zone, and gives its member's name and its folder."""
        zone, own = metadata("placement/availability-zone"), metadata("instance-id")
        [(name, volume)] = [pair for pair in self.volumes().items() if field(pair[1], "availabilityZone") == zone]
        identifier = field(volume, "volumeId")
        if field(volume, "attachmentSet/item/instanceId") != own:
            ec2("AttachVolume", VolumeId=identifier, InstanceId=own, Device=self.device)
        folder = Path(f"/mnt/master-{identifier}")
        while not Path(self.device).exists():
            time.sleep(0.2)
        if not folder.is_mount():
            if subprocess.run(["blkid", "--probe", self.device], capture_output=True, check=False).returncode:
                run("mkfs.ext4", "-q", self.device)
            folder.mkdir(parents=True, exist_ok=True)
            run("mount", self.device, folder)
        return name, folder

    def is_founded(self):
        try:
            return bool(get(f"{self.store}/control/etcd-cluster-created"))
        except RuntimeError as refusal:
            if "NoSuchKey" not in str(refusal):
                raise
            return False

    def first_state(self):
        assert not self.is_founded(), "the volume has no state, and the cluster has been founded"
        token = hashlib.sha256(self.store.encode()).hexdigest()[:22]
        version = json.loads(get(f"{self.store}/control/etcd-cluster-spec"))["etcdVersion"]
        nodes = [encoded(1, it.encode()) + encoded(2, self.url("--peer-urls", it).encode()) for it in self.volumes()]
        cluster = encoded(5, token.encode()) + b"".join(encoded(7, node) for node in nodes)
        return encoded(2, cluster) + encoded(3, version.encode())

    def certify(self, name, folder):
        """A peer's certificate has the machine's address, and the one that is served to clients has not."""
        hosts, settings = [name, name + self.flags["--dns-suffix"], "127.0.0.1"], {}
        sides = [
            ("ETCD_PEER_", "peers/me", f"etcd-peers-ca-{self.etcd}", [*hosts, metadata("local-ipv4")]),
            ("ETCD_", "clients/server", "etcd-clients-ca", hosts),
        ]
        for prefix, stem, keyset, names in sides:
            certificate, key = save(folder / stem, Authority(self.config, keyset).issue(name, hosts=names))
            trusted = write((folder / stem).with_name("ca.crt"), self.config["CAs"][keyset])
            side = {"CERT_FILE": certificate, "KEY_FILE": key, "TRUSTED_CA_FILE": trusted, "CLIENT_CERT_AUTH": "true"}
            settings |= {prefix + variable: value for variable, value in side.items()}
        return settings

    def run(self):
        name, folder = self.mount()
        is_new = not (folder / "state").exists()
        if is_new:
            write(folder / "state", self.first_state())
        [cluster] = decoded((folder / "state").read_bytes(), 2)
        token = next(decoded(cluster, 5)).decode()
        peers = [f"{next(decoded(it, 1)).decode()}={next(decoded(it, 2)).decode()}" for it in decoded(cluster, 7)]
        settings = self.certify(name, folder / "pki" / token) | {
            "ETCD_NAME": name,
            "ETCD_DATA_DIR": str(folder / "data" / token),
            "ETCD_LISTEN_PEER_URLS": self.flags["--peer-urls"].replace("__name__", "0.0.0.0"),
            "ETCD_LISTEN_CLIENT_URLS": self.flags["--client-urls"].replace("__name__", "0.0.0.0"),
            "ETCD_INITIAL_ADVERTISE_PEER_URLS": self.url("--peer-urls", name),
            "ETCD_ADVERTISE_CLIENT_URLS": self.url("--client-urls", name),
            "ETCD_INITIAL_CLUSTER": ",".join(peers),
            "ETCD_INITIAL_CLUSTER_TOKEN": token,
            "ETCD_INITIAL_CLUSTER_STATE": "existing" if self.is_founded() else "new",
            "ETCD_LOG_LEVEL": "warn",
        }
        server = subprocess.Popen([BIN / "etcd"], env=settings)
        is_backed_up = False
        while server.poll() is None:
            time.sleep(3)
            try:
                is_backed_up = is_backed_up or self.back_up(settings, len(peers))
            except RuntimeError as failure:
                print(failure)

    def back_up(self, settings, members):
        """Backs up once every member has started, and marks the cluster as founded."""
        etcdctl = [BIN / "etcdctl", "--endpoints", self.flags["--client-urls"].replace("__name__", "127.0.0.1")]
        for flag, variable in (("cacert", "TRUSTED_CA_FILE"), ("cert", "CERT_FILE"), ("key", "KEY_FILE")):
            etcdctl.append(f"--{flag}={settings['ETCD_' + variable]}")
        if run(*etcdctl, "member", "list").count(b" started,") < members:
            return False
        snapshot = Path(f"/tmp/{self.etcd}.snapshot")
        run(*etcdctl, "snapshot", "save", snapshot)
        backup = f"{self.store}/{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())}-000001"
        put(f"{backup}/etcd.backup.gz", gzip.compress(snapshot.read_bytes(), 1))
        if not self.is_founded():
            put(f"{self.store}/control/etcd-cluster-created", json.dumps({"timestamp": time.time_ns()}).encode())
        return True


if __name__ == "__main__":
    config = yaml.safe_load(Path(sys.argv[1]).read_text())
    manifests = zip(config["etcdManifests"], "uvwx", strict=False)
    managers = [Manager(config, yaml.safe_load(get(url)), f"/dev/xvd{letter}") for url, letter in manifests]
    for manager in managers:
        threading.Thread(target=forever, args=(3, manager.run)).start()
    forever(10, lambda: set_hosts("etcd-manager", [host for it in managers for host in it.hosts()]))
