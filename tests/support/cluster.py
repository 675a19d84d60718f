"""Runs a two-node Ray cluster and an S3 server. Both contact external hosts unless isolated to loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

LOOPBACK_ONLY_PREFIX = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
"""A command prefix that runs the command in a network namespace with only loopback."""

RAY_ADDRESS = "127.0.0.1:6379"
RAY_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_TOKEN": "test", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""The environment of a command that uses the cluster. The last variable restricts its address to loopback."""
_NODE_ENVIRONMENT = RAY_ENVIRONMENT | {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    "RAY_health_check_initial_delay_ms": "1000",
    "RAY_health_check_period_ms": "1000",
    "PYTHONUNBUFFERED": "1",
}
S3_ENVIRONMENT = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test-secret",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def require_only_loopback():
    """Fail unless loopback is the only network interface."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], (
        "run this in a network namespace: see .ci/checks/ray.sh"
    )


@dataclass(frozen=True)
class Node:
    """The process tree whose root is `pid`."""

    pid: int

    def list_processes(self):
        """Return the title of each process in the tree, by process id."""
        titles, pending_pids = {}, [self.pid]
        while pending_pids:
            with suppress(OSError):
                directory = Path(f"/proc/{pending_pids.pop()}")
                titles[int(directory.name)] = (directory / "cmdline").read_text()
                for children in directory.glob("task/*/children"):
                    pending_pids += children.read_text().split()
        return titles

    def find_worker_pids(self, task=""):
        """Return the ids of the Ray workers whose task name starts with `task`."""
        return [pid for pid, title in self.list_processes().items() if title.startswith(f"ray::{task}")]

    def kill(self):
        """Send SIGKILL to each process in the tree."""
        for pid in self.list_processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@contextmanager
def run_ray_cluster(object_store_bytes=200 * 2**20):
    """Yield the head node and a worker node, with one CPU each."""
    with ExitStack() as cleanup:
        directory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True))
        head_options = ["--head", "--include-dashboard=false", "--disable-usage-stats", f"--temp-dir={directory}"]
        yield [
            cleanup.enter_context(_run_ray_node(role_options, object_store_bytes))
            for role_options in (head_options, [f"--address={RAY_ADDRESS}"])
        ]


@contextmanager
def _run_ray_node(role_options, object_store_bytes):
    size_options = ["--num-cpus=1", f"--object-store-memory={object_store_bytes}"]
    command = [
        Path(sys.executable).with_name("ray"),
        "start",
        "--block",
        "--node-ip-address=127.0.0.1",
        *role_options,
        *size_options,
    ]
    with _run_process(command, _NODE_ENVIRONMENT, lambda output: "Ray runtime started" in output) as node:
        yield node


@contextmanager
def run_s3_server(directory, bucket):
    """Serve `bucket` from `directory` with the credentials in S3_ENVIRONMENT. SeaweedFS's `weed` must be on PATH."""
    credentials = {
        "accessKey": S3_ENVIRONMENT["AWS_ACCESS_KEY_ID"],
        "secretKey": S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"],
    }
    identity = {"name": "test", "credentials": [credentials], "actions": ["Admin", "Read", "List", "Write"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = ["weed", "server", f"-dir={directory}", "-ip=127.0.0.1", "-s3", f"-s3.config={directory}/s3.json"]
    size_options = ["-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"]

    def is_ready(_):
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", 8333)).close()
            file_system = fs.S3FileSystem(
                access_key=credentials["accessKey"],
                secret_key=credentials["secretKey"],
                region=S3_ENVIRONMENT["AWS_REGION"],
                endpoint_override=S3_ENVIRONMENT["AWS_ENDPOINT_URL"],
                allow_bucket_creation=True,
            )
            file_system.create_dir(bucket)
            return True

    with _run_process([*command, *size_options, "-master.telemetry=false"], {}, is_ready):
        yield


@contextmanager
def _run_process(command, environment, is_ready):
    require_only_loopback()
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log) as process,
    ):
        node, deadline = Node(process.pid), time.monotonic() + 120
        try:
            while not is_ready(output := Path(log.name).read_text()):
                assert process.poll() is None and time.monotonic() < deadline, output
                time.sleep(0.2)
            yield node
        finally:
            if process.poll() is None:
                node.kill()
