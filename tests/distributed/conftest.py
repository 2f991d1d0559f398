import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

# With this Ray binds to loopback, and does not find its own address by routing to a public name server.
# It is read when Ray is imported.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())

HEAD = """
import sys, ray
context = ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=10**8)
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""


class Cluster(NamedTuple):
    address: str
    pid: int


@pytest.fixture(scope="session")
def cluster():
    """A real Ray with two CPUs, in processes of its own, that talks to nothing beyond loopback."""
    from detectval._files import cache_folder

    with tempfile.TemporaryDirectory() as home:  # pytest's folders are too long for Unix sockets
        # Without this file Ray asks the clouds' metadata services where it runs, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {"HOME": home, "RAY_TMPDIR": home, "DETECTVAL_CACHE_DIR": str(cache_folder())}
        settings |= {"RAY_USAGE_STATS_ENABLED": "0"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", HEAD], env=os.environ | settings, **pipes) as head:
            address = head.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield Cluster(address, head.pid)
            head.communicate(timeout=60)
