"""The options and the course of a module that orders GPUs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .applier import Outcome
from .cluster_module import cluster_module
from .gpuhold_host.api_client import ClusterError, Json
from .manifests import content
from .order_times import time_spec
from .orders import OrderRefusedError, Orders, expiry_notice, order_spec, with_metadata

ARGUMENTS: dict[str, Any] = {
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "class_name": {"type": "str"},
    "count": {"type": "int", "default": 1},
    "node_selector": {"type": "dict"},
    "end_at": {"type": "str"},
    "duration": {"type": "str"},
    "idle_timeout": {"type": "str"},
    "labels": {"type": "dict"},
    "annotations": {"type": "dict"},
    "queue": {"type": "bool", "default": False},
    "wait": {"type": "bool", "default": False},
    "wait_timeout": {"type": "int", "default": 120},
}


def run_order_module(
    kind: type[Orders], own_arguments: Json | None = None, own_spec: Callable[[Json], Json] = lambda _: {}
) -> None:
    """`own_spec` turns the options that only this kind has into fields of its spec."""
    arguments = {**ARGUMENTS, **(own_arguments or {})}
    module, client = cluster_module(arguments, required_if=[("state", "present", ["class_name"])])
    params, orders = module.params, kind(client, module.check_mode)
    outcome = Outcome(None, None, None)
    result: Json = {"changed": False}
    try:
        identity = orders.identity(params["name"], params["namespace"])
        if params["state"] == "present":
            spec = order_spec(params["class_name"] or "", params["count"], params["node_selector"])
            order = {**identity, "spec": {**spec, **time_spec(params), **own_spec(params)}}
            order = with_metadata(order, params["labels"], params["annotations"], params["queue"])
            orders.check_selector(params["node_selector"])
            outcome, wait = orders.order(order), orders.wait_until_held
        else:
            outcome, wait = orders.give_back(identity), orders.wait_until_gone
        # Taken before the wait, during which the binder changes the object too.
        result["changed"] = outcome.changed
        if module._diff:
            result["diff"] = {"before": content(outcome.before), "after": content(outcome.after)}
        if params["wait"] and not module.check_mode:
            wait(outcome, params["wait_timeout"])
    except OrderRefusedError as error:
        module.fail_json(msg=str(error), **result, **{**orders.summary(None), "reason": error.reason})
    except ClusterError as error:
        module.fail_json(msg=str(error), **result, **orders.summary(outcome.after))
    if params["state"] == "present" and (notice := expiry_notice(outcome.after)):
        module.warn(notice)
    module.exit_json(**result, **orders.summary(outcome.after))
