"""Lints IAM policies with parliament, and prints what it finds.

Standard input is a JSON object of policies by name.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import botocore.session
import parliament

Policy = dict[str, Any]

# AWS documents these services' actions on `*` for the load balancer controller.
ON_ANY_RESOURCE = ("shield:", "waf-regional:", "wafv2:")


def listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def by_action(policy: Policy) -> Policy:
    """One statement for each action, with all the resources that any statement gives it."""
    resources: dict[str, set[str]] = {}
    for statement in policy["Statement"]:
        for action in listed(statement["Action"]):
            resources.setdefault(action, set()).update(listed(statement["Resource"]))
    statements = [{"Effect": "Allow", "Action": action, "Resource": sorted(arns)} for action, arns in resources.items()]
    return {"Version": policy["Version"], "Statement": statements}


def is_newer_than_parliament(action: str) -> bool:
    """Whether EC2 has the action, going by the API's own description."""
    service, name = action.split(":")
    operations = botocore.session.get_session().get_service_model("ec2").operation_names
    return service == "ec2" and name in operations


def is_fault(name: str, issue: str, detail: Any) -> bool:
    if issue == "UNKNOWN_ACTION":
        return not is_newer_than_parliament(detail.split()[-1])
    if issue == "UNKNOWN_CONDITION_FOR_ACTION":
        # The key is in AWS's own policy for the controller; parliament's table predates it.
        return "elasticloadbalancing:CreateAction" not in detail
    if issue == "RESOURCE_STAR":
        # The operator makes resources whose IDs no policy can know, and surveys the account.
        if name.startswith("operator"):
            return False
        return not all(action.startswith(ON_ANY_RESOURCE) for action in detail)
    return True


def faults(name: str, policy: Policy) -> Iterator[str]:
    # parliament wants all of an action's resources in one statement. IAM does not, and each kind
    # of resource needs its own condition, so that rule is applied to the policy as a whole.
    for document, whole in ((policy, False), (by_action(policy), True)):
        for finding in parliament.analyze_policy_string(json.dumps(document)).findings:
            applies = (finding.issue == "RESOURCE_MISMATCH") == whole
            if applies and is_fault(name, finding.issue, finding.detail):
                yield f"{finding.issue}: {finding.detail}"


def main() -> None:
    for name, policy in json.load(sys.stdin).items():
        for fault in faults(name, policy):
            print(f"{name}: {fault}")


if __name__ == "__main__":
    main()
