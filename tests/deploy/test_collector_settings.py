"""Tests of the Collector configurations. The size defaults and routing keys are from the Collector's source."""

import pytest

from tests.support.deploy import read_yaml

METRIC_ROUTING_KEYS = {"service", "resource", "metric", "streamID"}


@pytest.mark.parametrize("name", ["load-balancing", "persistent-queue"])
def test_collector_receivers_accept_requests_of_64_mib(name):
    protocols = read_yaml(f"collector/{name}.yaml")["receivers"]["otlp"]["protocols"]
    assert protocols["grpc"]["max_recv_msg_size_mib"] == 64
    assert protocols["http"]["max_request_body_size"] == 64 * 2**20


def test_load_balancer_routes_logs_with_their_spans_and_metrics_by_a_supported_key():
    config = read_yaml("collector/load-balancing.yaml")
    traces, logs, metrics = (
        config["exporters"][exporter_name]
        for signal in ("traces", "logs", "metrics")
        for exporter_name in config["service"]["pipelines"][signal]["exporters"]
    )
    assert traces["routing_key"] == logs["routing_key"] == "traceID"
    assert metrics["routing_key"] in METRIC_ROUTING_KEYS
    assert metrics | {"routing_key": "traceID"} == traces
