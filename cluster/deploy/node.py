"""One node of a cluster that a script starts: `ray start --block`, less its outside contacts.

    python -m beliefmesh.cluster.deploy.node head|worker HEAD:PORT [options of `ray start`]
    python -m beliefmesh.cluster.deploy.node await HEAD:PORT NODES

Each takes the token from the environment, as Ray does. SIGTERM stops a node.
"""

import os
import sys
import time
from contextlib import suppress
from unittest import mock

from ray._private import services
from ray._private.node import Node
from ray._raylet import GcsClient
from ray.exceptions import RpcError
from ray.scripts import scripts

from .. import session

_PATIENCE_SECONDS = 120


def await_nodes(address: str, count: int) -> None:
    deadline, joined = time.monotonic() + _PATIENCE_SECONDS, 0
    while time.monotonic() < deadline:
        with suppress(RpcError):
            if session.answers(address):
                joined = len(GcsClient(address).get_all_node_info(timeout=5))
        if joined >= count:
            return
        time.sleep(0.1)
    sys.exit(f"after {_PATIENCE_SECONDS} s, {joined} of {count} nodes are up at {address}")


def start(address: str, options: list[str]) -> None:
    # Ray would find this node's address by the route to a public name server. Its helpers do that
    # too, for their logs, unless in single-machine mode. This process has already read the mode.
    here = services.node_ip_address_from_perspective(address)
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    # Even with the dashboard off, its process would ask cloud metadata servers where it is.
    with (
        mock.patch.object(services, "get_node_ip_address", return_value=here),
        mock.patch.object(Node, "start_api_server"),
    ):
        scripts.start(
            [
                "--block",
                f"--node-ip-address={here}",
                "--num-gpus=0",
                '--resources={"TPU": 0}',  # or Ray may ask a metadata server about them
                "--dashboard-agent-listen-port=0",  # any that is free
                *options,
            ]
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["head", address, *options]:
            port = address.rpartition(":")[2]
            start(address, ["--head", f"--port={port}", "--no-monitor", *options])
        case ["worker", address, *options]:
            await_nodes(address, 1)
            start(address, [f"--address={address}", *options])
        case ["await", address, count]:
            await_nodes(address, int(count))
        case _:
            sys.exit(__doc__)
