import json
import os
import shutil
import socket
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from fissile.storage.archives import StorageSettings
from tests.support.waiting import eventually

BUCKET, KEY, SECRET = "code", "fissile", "not-a-real-secret"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@pytest.fixture(scope="package")
def s3_server(tmp_path_factory):
    """A client of a real SeaweedFS on loopback."""
    boto3 = pytest.importorskip("boto3", reason="pip install 'fissile[s3]'")
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    program = os.environ.get("FISSILE_TEST_WEED") or shutil.which("weed")
    if not program:
        pytest.skip("install SeaweedFS (conda-forge: seaweedfs), so that `weed` is on the PATH")
    folder = tmp_path_factory.mktemp("seaweed")
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    services = ("master", "volume", "filer", "s3")
    names = [f"{service}.port{kind}" for service in services for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [program, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=200"]
    command += ["-master.raftHashicorp", "-master.electionTimeout=500ms"]
    command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    client = boto3.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{ports['s3.port']}",
        region_name="us-east-1",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=Config(retries={"total_max_attempts": 1}),
    )

    def stores_objects():
        assert server.poll() is None, (folder / "log").read_text()[-2000:]
        try:
            if not client.list_buckets().get("Buckets"):
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="probe", Body=b"probe")
        except (BotoCoreError, ClientError):
            return False

    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        eventually(stores_objects, timeout=120)
        yield client
    finally:
        server.kill()
        server.wait()
        for service in services:
            port = ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)


@pytest.fixture
def s3_settings(s3_server):
    return StorageSettings(
        s3_bucket=BUCKET,
        s3_prefix=f"{uuid.uuid4().hex}/",
        s3_endpoint=s3_server.meta.endpoint_url,
        s3_region="us-east-1",
        s3_access_key_id=KEY,
        s3_secret_access_key=SECRET,
    )
