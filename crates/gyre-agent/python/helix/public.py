"""Requests are appended to a file, which the agent reads when the command ends.

This runs on any Python from 3.5 on, so it keeps to old syntax.
"""

import json
import math
import os
from typing import Any, Dict, Mapping, Optional


def _call(request: Dict[str, Any]) -> bool:
    path = os.environ.get("GYRE_CALLS")
    if not path:
        raise RuntimeError("helix.public works only inside a work item: GYRE_CALLS is not set")
    # One unbuffered append, so that calls from several processes do not mix.
    with open(path, "ab", buffering=0) as calls:
        calls.write(json.dumps(request).encode("ascii") + b"\n")
    return True


def request_infra_retry(reason: Optional[str] = None) -> bool:
    """Asks for the whole work item to run again, on another machine if there is one."""
    return _call({"retry": str(reason or "")})


def request_reboot(reason: Optional[str] = None) -> bool:
    """Asks for the machine to be rebooted once the item's results are stored."""
    return _call({"reboot": str(reason or "")})


def send_metric(
    name: str,
    value: float,
    dimensions: Optional[Mapping[str, Any]] = None,
    event_type: Optional[str] = None,
) -> bool:
    """Records a number. `event_type` is kept as one more dimension."""
    if not math.isfinite(float(value)):
        raise ValueError("the metric " + repr(name) + " is not a finite number")
    labels = {str(key): str(label) for key, label in (dimensions or {}).items()}
    if event_type is not None:
        labels["event_type"] = str(event_type)
    return _call({"metric": {"name": str(name), "value": float(value), "dimensions": labels}})


def send_metrics(
    values: Mapping[str, float],
    dimensions: Optional[Mapping[str, Any]] = None,
    event_type: Optional[str] = None,
) -> bool:
    """Records several numbers with the same dimensions."""
    for name, value in values.items():
        send_metric(name, value, dimensions, event_type)
    return True
