"""Real servers for the tests, all on loopback: a Ray cluster of several nodes, and S3."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import pytest
from pyarrow import fs


def needs(*programs, root=False):
    """Skip without these. CI installs them all, so there their absence is a failure."""
    lacking = [name for name in programs if not shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")]
    lacking += ["root"] if root and os.geteuid() else []
    if lacking:
        (pytest.fail if os.environ.get("STATEVEC_NO_SKIPS") else pytest.skip)(f"needs {', '.join(lacking)}")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def wait_for(condition, seconds=300, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(pause)
    return found


@contextmanager
def ray_cluster(workers, **resources):
    """A head without cores, and worker nodes that each have `resources`."""
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    with (
        tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as folder,
        patch.dict(os.environ, RAY_TMPDIR=folder, RAY_enable_metrics_collection="0"),
        patch.object(Node, "start_api_server", lambda *_, **__: None),
    ):
        head = {"num_cpus": 0, "include_dashboard": False, "include_log_monitor": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            for _ in range(workers):
                cluster.add_node(**resources)
            yield cluster
        finally:
            cluster.shutdown()


@contextmanager
def s3_at(port):
    """Point this process and its children at a server, and make a bucket there."""
    address = f"http://127.0.0.1:{port}"
    settings = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
    }

    def bucket_takes_files():
        try:
            server = fs.S3FileSystem(endpoint_override=address, allow_bucket_creation=True)
            server.create_dir("bucket/ready")
        except OSError:
            return False
        return True

    with patch.dict(os.environ, settings, AWS_ENDPOINT_URL=address):
        wait_for(bucket_takes_files, 120, 0.5)
        yield "s3://bucket"


@contextmanager
def seaweedfs(folder):
    needs("weed")
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = ["-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
    flags += ["-master.volumeSizeLimitMB=256", "-volume.max=100", f"-dir={folder}"]
    flags += [f"-{name}={port}" for name, port in ports.items()]
    environment = os.environ | {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    with (
        open(folder / "log", "wb") as log,
        subprocess.Popen(
            ["weed", "server", *flags], stdout=log, stderr=log, env=environment, cwd=folder
        ) as server,
    ):
        try:
            with s3_at(ports["s3.port"]) as bucket:
                yield bucket
        finally:
            server.kill()
