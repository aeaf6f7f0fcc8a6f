"""moto on a loopback port. It prints its URL, and ends when its input closes.

Beside AWS's API it answers the sandbox's gateway: `POST /_sandbox/<function>` with JSON arguments, and any request
with the header `X-Sandbox-Needs`, which is described instead of carried out.
"""

import io
import json
import logging
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

from moto.core.exceptions import ServiceException
from moto.core.responses import BaseResponse
from moto.elbv2.models import elbv2_backends
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, MotoRequestHandler, create_backend_app
from werkzeug.serving import make_server

import account
import addresses
import base_repairs
import catalog
import clock
import groups
import identity
import instances
import launches
import names
import needs
import refusals
import repairs
import rules_account  # noqa: F401 (declares rules)
import rules_compute  # noqa: F401 (declares rules)
import stand_ins
import targets
import world

SCOPE = re.compile(r"Credential=([^/]+/[^/]+/([^/]+)/[^/]+/aws4_request)")
# The services whose writes can change what the machines see.
WATCHED = ("ec2", "autoscaling", "elbv2", "iam")
# The seconds between two looks at the clock.
TICK = 0.2

moto = DomainDispatcherApplication(create_backend_app)
# moto checks and then writes, with no lock of its own.
one_at_a_time = threading.Condition()
revision = 0


def watch(after: int | None) -> dict[str, Any]:
    """The world, once it has changed since revision `after`."""
    one_at_a_time.wait_for(lambda: revision != after)
    return {"revision": revision, **world.describe()}


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "world": watch,
    "console": lambda instance, text: instances.consoles.update({instance: text}),
    "health": targets.report,
    "resolve": names.resolve,
    "caller": identity.caller,
    "assume": identity.assume,
    "trust-policy": identity.trust_policy,
    "provider": identity.provider,
    "bucket-policy": identity.bucket_policy,
    "newest-object": identity.newest_object,
    "published": identity.published,
    "restrict-operator": identity.restrict_operator,
    "stand-in": stand_ins.make,
}


def settle(regions: Iterable[str]) -> None:
    """Draws the consequences of a change in `regions`, and tells those who watch."""
    global revision
    for region in regions:
        groups.settle(region)
        targets.settle(elbv2_backends[account.ACCOUNT][region])
    revision += 1
    one_at_a_time.notify_all()


def keep_time() -> None:
    while True:
        time.sleep(TICK)
        with one_at_a_time:
            if clock.catch_up():
                settle(ec2.region_name for ec2 in account.regions())


def describe_or_carry_out(stock: repairs.Method, response: Any) -> Any:
    call = refusals.Call.of(response)
    if "X-Sandbox-Needs" in response.headers:
        return 200, {}, json.dumps(needs.of(call))
    answer = stock(response)
    if call.service in WATCHED and not call.action.startswith(("Describe", "Get", "List", "Search", "Simulate")):
        settle([] if call.service == "iam" else [call.region])
    return answer


def answer_gateway(name: str, arguments: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
    with one_at_a_time:
        if "region" in arguments:
            account.enter(arguments["region"])
        try:
            status, answer = "200 OK", json.dumps(FUNCTIONS[name](**arguments))
        except (ServiceException, KeyError) as error:
            status, answer = "400 Bad Request", f"{type(error).__name__}: {error}"
    respond(status, [("Content-Type", "application/json")])
    return [answer.encode()]


def serve(request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
    # Read outside the lock, so that a slow upload holds up nobody.
    is_chunked = request.get("wsgi.input_terminated")
    body = request["wsgi.input"].read(-1 if is_chunked else int(request.get("CONTENT_LENGTH") or 0))
    # Marked as whole, it is not copied again piece by piece.
    request.update({"wsgi.input": io.BytesIO(body), "wsgi.input_terminated": True})
    if request["PATH_INFO"].startswith("/_sandbox/"):
        return answer_gateway(request["PATH_INFO"].removeprefix("/_sandbox/"), json.loads(body), respond)

    scope = SCOPE.search(request.get("HTTP_AUTHORIZATION") or unquote(request["QUERY_STRING"]))
    if scope:
        # moto looks for the service and the caller in this header only, and a presigned request has none.
        request.setdefault("HTTP_AUTHORIZATION", f"AWS4-HMAC-SHA256 {scope[0]}, SignedHeaders=host, Signature=0")
    with one_at_a_time:
        account.enter(scope[2] if scope else "us-east-1")
        answer: Iterable[bytes] = moto(request, respond)
        return answer


def main() -> None:
    os.environ["MOTO_IAM_LOAD_MANAGED_POLICIES"] = "true"
    of_machines = (instances, launches, groups)
    for module in (base_repairs, repairs, catalog, addresses, identity, *of_machines, targets, names, refusals):
        module.apply()
    repairs.around(BaseResponse, "call_action")(describe_or_carry_out)
    # The benchmark is compared with figures that were taken without this.
    if "--stock-speed" not in sys.argv:
        repairs.spare_repeated_work()
    warnings.filterwarnings("ignore", ".* does not match an error shape")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, serve, threaded=True, request_handler=MotoRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    threading.Thread(target=keep_time, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()
    os._exit(0)  # Without waiting for the requests that wait for a change.


if __name__ == "__main__":
    main()
