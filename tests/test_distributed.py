import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.distributed_job import results


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": interface}
    command = [sys.executable, *launcher, "-m", "tests.distributed_job", *map(str, arguments)]
    return subprocess.run(
        command, cwd=Path(__file__).parents[1], env=loopback, capture_output=True, text=True, timeout=180
    )


@pytest.mark.slow
def test_two_processes_killed_and_resumed_give_one_processs_results(tmp_path):
    killed = torchrun(tmp_path, "kill")
    assert killed.returncode != 0 and not list(tmp_path.glob("*.npz"))
    assert len(list((tmp_path / "state").glob("*.safetensors"))) == 2, killed.stderr
    resumed = torchrun(tmp_path)
    assert resumed.returncode == 0, resumed.stderr
    first, second = (np.load(tmp_path / f"rank{rank}.npz") for rank in (0, 1))
    for name, expected in results(tmp_path / "alone").items():
        assert np.array_equal(first[name], second[name])
        np.testing.assert_allclose(
            first[name], expected, atol=2e-3 if name in ("path", "influence") else 1e-6, err_msg=name
        )
