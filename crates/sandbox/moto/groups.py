"""Auto Scaling as a loop that runs after each change.

As on AWS, a request only sets a group's size. A launch that fails is a failed scaling activity, and is tried again.
"""

from functools import partial
from typing import Any

from moto.autoscaling import models as autoscaling
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.core.utils import utcnow
from moto.elbv2.models import ELBv2Backend

import clock
import launches
from account import ACCOUNT
from clock import BACKOFF, DRAINING, HEALTH_CHECK
from instances import is_over
from repairs import Method, around, drop_hooks, method_of, named_group

# The instances that were terminated through their group. Their machines get to shut down.
shut_down: list[str] = []


def record(group: Any, description: str, failure: str | None = None) -> None:
    activities = vars(group).setdefault("activities", [])
    if failure and activities and activities[0].status_message == failure:
        return
    cause = "The desired and the actual capacity differed."
    activity = autoscaling.Activity(description, cause, group, status_code="Failed" if failure else "Successful")
    activity.status_message, activity.progress = failure, 100
    activities.insert(0, activity)


def launch(group: Any) -> Any:
    version = group.ec2_launch_template.get_version(group.launch_template_version)
    used = [state.instance.subnet_id for state in group.instance_states]
    subnets = group.vpc_zone_identifier.split(",") if group.vpc_zone_identifier else []
    mixed = group.mixed_instances_policy or {}
    [override, *_] = mixed.get("LaunchTemplate", {}).get("Overrides") or [{}]
    instance = launches.from_template(
        group.ec2_backend,
        version,
        {**override, "SubnetId": min(subnets, key=used.count, default=None)},
        {"instance": {**group.get_propagated_tags(), autoscaling.ASG_NAME_TAG: group.name}},
        spot=mixed.get("InstancesDistribution", {}).get("OnDemandPercentageAboveBaseCapacity") == 0,
    )
    instance.autoscaling_group = group
    return instance


def let_go(group: Any, state: Any) -> None:
    """Terminates an instance once its target groups have drained it. Its successor does not wait for that."""
    state.lifecycle_state = "Terminating"
    record(group, f"Terminating EC2 instance: {state.instance.id}")
    joined = target_groups(group)
    for each in joined:
        each.deregister([{"Id": state.instance.id}])
    if joined:
        DRAINING.then(state.instance.terminate)
    else:
        state.instance.terminate()


def target_groups(group: Any) -> list[Any]:
    known = group.autoscaling_backend.elbv2_backend.target_groups
    return [known[arn] for arn in group.target_group_arns if arn in known]


def shrink(group: Any) -> None:
    for state in group.active_instances():
        if is_over(state.instance) and state.health_status == "Healthy":
            state.health_status = "Unhealthy"
            HEALTH_CHECK.then(partial(setattr, state, "lifecycle_state", "Terminating"))
    surplus = max(len(group.active_instances()) - group.desired_capacity, 0)
    for state in [state for state in group.active_instances() if not state.protected_from_scale_in][:surplus]:
        let_go(group, state)
    group.instance_states = [
        state
        for state in group.instance_states
        if state.lifecycle_state == "InService" or state.instance.state != "terminated"
    ]


def grow(group: Any) -> None:
    if "Launch" in group._suspended_processes or BACKOFF.holds(group.arn):
        return
    while len(group.active_instances()) < group.desired_capacity:
        try:
            instance = launch(group)
        except ServiceException as error:
            failure = f"{error.message} Launching EC2 instance failed."
            record(group, f"Launching a new EC2 instance. Status Reason: {failure}", failure)
            clock.setback(f"a launch of {group.name} failed: {error.message}")
            BACKOFF.begin(group.arn)
            return
        protected = group.new_instances_protected_from_scale_in
        group.instance_states.append(autoscaling.InstanceState(instance, protected_from_scale_in=protected))
        record(group, f"Launching a new EC2 instance: {instance.id}")


def settle(region: str) -> None:
    """Brings each group to its size, and its instances into its target groups."""
    backend = autoscaling.autoscaling_backends[ACCOUNT][region]
    for group in list(backend.autoscaling_groups.values()):
        shrink(group)
        if getattr(group, "status", None) and not group.instance_states:
            del backend.autoscaling_groups[group.name]
    for group in backend.autoscaling_groups.values():
        grow(group)
        backend.update_attached_elbs(group.name)
        running = [{"Id": state.instance.id} for state in group.active_instances() if state.instance.is_running()]
        for each in target_groups(group):
            each.register(running)


def size_groups_in_the_loop() -> None:
    @method_of(autoscaling.FakeAutoScalingGroup)
    def set_desired_capacity(group: Any, size: int | None) -> None:
        group.desired_capacity = group.min_size if size is None else size

    @around(autoscaling.AutoScalingBackend)
    def update_auto_scaling_group(stock: Method, backend: Any, **given: Any) -> Any:
        group = backend.autoscaling_groups[given["name"]]
        desired = group.desired_capacity if given["desired_capacity"] is None else given["desired_capacity"]
        answer = stock(backend, **given)
        group.desired_capacity = min(max(desired, group.min_size), group.max_size)
        return answer

    @method_of(autoscaling.AutoScalingBackend)
    def delete_auto_scaling_group(backend: Any, name: str) -> None:
        if not (group := backend.autoscaling_groups.get(name)):
            raise ServiceException("ValidationError", f"AutoScalingGroup name not found - {name}")
        group.status, group.min_size, group.desired_capacity = "Delete in progress", 0, 0
        for state in group.instance_states:
            state.protected_from_scale_in = False
        drop_hooks(backend, name)

    def state_in_group(backend: Any, instance_id: str) -> Any:
        states = (state for group in backend.autoscaling_groups.values() for state in group.instance_states)
        return next((state for state in states if state.instance.id == instance_id), None)

    @method_of(autoscaling.AutoScalingBackend)
    def terminate_instance(backend: Any, instance_id: str, decrement: bool) -> Any:
        state = state_in_group(backend, instance_id)
        group = state.auto_scaling_group
        activity = autoscaling.TerminateInstanceActivity(state.instance, group.desired_capacity)
        if decrement and group.desired_capacity <= group.min_size:
            message = "Terminating instance without replacement will violate group's min size constraint."
            raise ServiceException("ValidationError", message)
        group.desired_capacity -= decrement
        shut_down.append(instance_id)
        let_go(group, state)
        return activity

    @around(autoscaling.AutoScalingBackend)
    def detach_instances(stock: Method, backend: Any, name: str, instance_ids: list[str], decrement: bool) -> Any:
        if strangers := [each for each in instance_ids if not state_in_group(backend, each)]:
            message = f"The instance {strangers[0]} is not part of Auto Scaling group {name}."
            raise ServiceException("ValidationError", message)
        for each in target_groups(backend.autoscaling_groups[name]):
            each.deregister_terminated_instances(instance_ids)
        return stock(backend, name, instance_ids, decrement)

    @method_of(autoscaling.AutoScalingBackend)
    def detach_load_balancer_target_groups(backend: Any, name: str, arns: list[str]) -> None:
        group = backend.autoscaling_groups[name]
        for each in target_groups(group):
            each.deregister([{"Id": state.instance.id} for state in group.instance_states if each.arn in arns])
        group.target_group_arns = [arn for arn in group.target_group_arns if arn not in arns]

    autoscaling.AutoScalingBackend.notify_terminate_instances = lambda *_: None
    ELBv2Backend.notify_terminate_instances = lambda *_: None
    autoscaling.InstanceState.launch_template = property(lambda state: getattr(state.instance, "launched_from", None))

    @method_of(AutoScalingResponse)
    def describe_scaling_activities(response: Any) -> Any:
        is_named = response._get_param("AutoScalingGroupName")
        groups = [named_group(response)] if is_named else response.autoscaling_backend.autoscaling_groups.values()
        activities = [activity for group in groups for activity in getattr(group, "activities", [])]
        return ActionResult({"Activities": activities[: response._get_param("MaxRecords", 100)]})


def keep_schedules() -> None:
    """moto tells scheduled actions apart by their names alone, and carries out none."""

    @around(autoscaling.AutoScalingBackend)
    def put_scheduled_update_group_action(stock: Method, backend: Any, **given: Any) -> Any:
        action, key = stock(backend, **given), (given["name"], given["scheduled_action_name"])
        backend.scheduled_actions[key] = backend.scheduled_actions.pop(key[1])

        def carry_out() -> None:
            if backend.scheduled_actions.get(key) is action and (group := backend.autoscaling_groups.get(key[0])):
                del backend.scheduled_actions[key]
                for size in ("min_size", "max_size", "desired_capacity"):
                    if getattr(action, size) is not None:
                        setattr(group, size, getattr(action, size))

        if action.start_time and not action.recurrence:
            clock.after((action.start_time.replace(tzinfo=None) - utcnow()).total_seconds() / clock.PACE, carry_out)
        return action

    @method_of(autoscaling.AutoScalingBackend)
    def delete_scheduled_action(backend: Any, auto_scaling_group_name: str, scheduled_action_name: str) -> None:
        if not backend.scheduled_actions.pop((auto_scaling_group_name, scheduled_action_name), None):
            raise ServiceException("ValidationError", f"Scheduled action name not found - {scheduled_action_name}")


def apply() -> None:
    size_groups_in_the_loop()
    keep_schedules()
