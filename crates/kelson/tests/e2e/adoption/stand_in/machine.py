"""What each of the stand-ins needs of its machine: AWS under the instance's role, the API, and certificates."""

import base64
import datetime
import ipaddress
import json
import os
import ssl
import subprocess
import time
import traceback
import urllib.parse
import urllib.request
from pathlib import Path
from xml.etree import ElementTree

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

BIN = Path("/opt/kops/bin")
SECRETS = Path("/srv/kubernetes")
BUSYBOX = "kelson.invalid/busybox:1"


def run(*command, stdin=None):
    done = subprocess.run([str(word) for word in command], input=stdin, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} ended with {done.returncode}: {(done.stderr + done.stdout)[-900:]!r}")
    return done.stdout


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def forever(pause, step):
    while True:
        try:
            step()
        except Exception:
            traceback.print_exc(limit=-1)
        time.sleep(pause)


def metadata(path):
    base = os.environ["AWS_EC2_METADATA_SERVICE_ENDPOINT"]
    ask = urllib.request.Request(f"{base}/latest/api/token", method="PUT")
    ask.add_header("X-aws-ec2-metadata-token-ttl-seconds", "60")
    token = {"X-aws-ec2-metadata-token": urllib.request.urlopen(ask).read().decode()}
    return (
        urllib.request.urlopen(urllib.request.Request(f"{base}/latest/meta-data/{path}", None, token)).read().decode()
    )


def aws(service, path, body=None, method=None):
    keys = json.loads(metadata("iam/security-credentials/" + metadata("iam/security-credentials")))
    endpoint = os.environ["AWS_ENDPOINT_URL_S3" if service == "s3" else "AWS_ENDPOINT_URL"]
    words = ["--aws-sigv4", f"aws:amz:{metadata('placement/region')}:{service}", "--max-time", "30"]
    words += ["--user", f"{keys['AccessKeyId']}:{keys['SecretAccessKey']}"]
    words += ["--header", f"X-Amz-Security-Token: {keys['Token']}"]
    words += ["--header", "Content-Type: application/octet-stream"] if service != "ec2" else []
    words += ["--data-binary", "@-"] if body is not None else []
    words += ["--request", method] if method else []
    return run("curl", "--silent", "--fail-with-body", *words, endpoint + path, stdin=body)


def ec2(action, *filters, **parameters):
    for number, (name, value) in enumerate(filters, 1):
        parameters |= {f"Filter.{number}.Name": name, f"Filter.{number}.Value.1": value}
    form = urllib.parse.urlencode({"Action": action, "Version": "2016-11-15", **parameters})
    return ElementTree.fromstring(aws("ec2", "/", form.encode()))


def field(element, path):
    return element.findtext("/".join("{*}" + step for step in path.split("/")))


def tags(element):
    return {field(tag, "key"): field(tag, "value") or "" for tag in element.findall("{*}tagSet/{*}item")}


def instances(cluster):
    """The cluster's instances that have not been terminated, by ID."""
    found = ec2("DescribeInstances", ("tag:KubernetesCluster", cluster)).findall(".//{*}instancesSet/{*}item")
    return {field(it, "instanceId"): it for it in found if field(it, "instanceState/name") != "terminated"}


def get(url):
    return aws("s3", url.removeprefix("s3:/"))


def put(url, content):
    aws("s3", urllib.parse.quote(url.removeprefix("s3:/")), content, "PUT")


def set_hosts(section, addresses):
    """Replaces the lines of /etc/hosts that end in `section`."""
    kept = [line for line in Path("/etc/hosts").read_text().splitlines() if not line.endswith(f"# {section}")]
    write("/etc/hosts", "\n".join(kept + [f"{address} {name} # {section}" for name, address in addresses]) + "\n")


class Authority:
    """The primary keypair of one of the store's keysets."""

    def __init__(self, config, name):
        keyset = yaml.safe_load(get(f"{config['configStore']['keypairs']}/private/{name}/keyset.yaml"))
        [pair] = [it for it in keyset["spec"]["keys"] if it["id"] == config["KeypairIDs"][name]]
        self.certificate, self.key = (base64.b64decode(pair[half]) for half in ("publicMaterial", "privateMaterial"))

    def issue(self, user, group=None, hosts=()):
        """A certificate and its key, in PEM, for a client and, with `hosts`, for a server."""
        key, now = rsa.generate_private_key(65537, 2048), datetime.datetime.now(datetime.timezone.utc)
        subject = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)] if group else []
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH] + [ExtendedKeyUsageOID.SERVER_AUTH] * bool(hosts)
        draft = x509.CertificateBuilder(
            issuer_name=x509.load_pem_x509_certificate(self.certificate).subject,
            subject_name=x509.Name([*subject, x509.NameAttribute(NameOID.COMMON_NAME, user)]),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
        )
        draft = draft.not_valid_before(now - datetime.timedelta(2)).not_valid_after(now + datetime.timedelta(455))
        draft = draft.add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        if hosts:
            draft = draft.add_extension(x509.SubjectAlternativeName(map(alternative_name, hosts)), critical=False)
        signed = draft.sign(serialization.load_pem_private_key(self.key, None), hashes.SHA256())
        pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        return signed.public_bytes(pem).decode(), key.private_bytes(pem, form, serialization.NoEncryption()).decode()


def alternative_name(host):
    return x509.IPAddress(ipaddress.ip_address(host)) if host.replace(".", "").isdigit() else x509.DNSName(host)


def save(stem, pair):
    """Writes a certificate and its key, and gives their paths."""
    return write(f"{stem}.crt", pair[0]), write(f"{stem}.key", pair[1])


def trusting(authority):
    context = ssl.create_default_context(cadata=authority)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class Api:
    """The API server on this machine."""

    def __init__(self, authority, certificate=None, token=None):
        self.context = trusting(authority)
        self.headers = {"Content-Type": "application/merge-patch+json"}
        if certificate:
            self.context.load_cert_chain(*certificate)
        else:
            self.headers["Authorization"] = f"Bearer {token}"

    def __call__(self, path, method="GET", body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"https://127.0.0.1/api/v1/{path}", data, self.headers, method=method)
        return json.load(urllib.request.urlopen(request, timeout=10, context=self.context))
