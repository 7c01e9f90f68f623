"""Servers. One stands for this process's task in a cluster, and listens on no port.

Headrace does not speak TensorFlow's gRPC protocol. A context that is given a ServerDef starts the
other tasks' workers by itself, so a program's own servers need only behave as such.
"""

import threading
from typing import Any

from headrace._src.base.errors import failed_precondition, invalid, not_found
from headrace._src.capi.bindings.sessions import served
from headrace._src.capi.values import Texts, parse
from headrace._src.core.context import Resources


class Server:
    def __init__(self, proto: bytes) -> None:
        definition = parse("ServerDef", proto)
        if definition.protocol != "grpc":
            raise not_found(f"a server's protocol must be 'grpc', got {definition.protocol!r}")
        job, task = definition.job_name, definition.task_index
        tasks: Any = next((each.tasks for each in definition.cluster.job if each.name == job), {})
        if task not in tasks:
            raise invalid(f"the cluster has no task {task} in a job named {job!r}")
        port = str(definition.port or tasks[task].rpartition(":")[2])
        if not port.isdecimal():
            raise invalid(f"a task's address must end in a port, got {tasks[task]!r}")
        self.target, self.texts = f"grpc://localhost:{port}", Texts()
        self._resources: Resources | None = None
        self._stopped = threading.Event()

    def start(self) -> None:
        if self._stopped.is_set():
            raise failed_precondition("the server has been stopped")
        self._resources = served[self.target] = self._resources or Resources()

    def stop(self) -> None:
        if self._resources and served.get(self.target) is self._resources:
            del served[self.target]
        self._stopped.set()

    def join(self) -> None:
        """Wait for `stop`. A server that was never started ends at once."""
        if self._resources is None:
            self.stop()
        self._stopped.wait()


TF_NewServer = Server
TF_ServerStart = Server.start
TF_ServerStop = TF_DeleteServer = Server.stop
TF_ServerJoin = Server.join


def TF_ServerTarget(server: Server) -> Any:
    return server.texts[server.target]
