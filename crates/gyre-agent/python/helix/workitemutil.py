"""The older home of the calls in `helix.public`."""

from .public import request_infra_retry, request_reboot, send_metric, send_metrics

__all__ = ["request_infra_retry", "request_reboot", "send_metric", "send_metrics"]
