"""Runs Fissile's standalone image with testcontainers."""

import secrets

from fissile import __version__
from fissile.api import Fissile

try:
    from docker.errors import APIError
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.waiting_utils import WaitStrategy, WaitStrategyTarget
except ImportError as error:
    raise ImportError("FissileContainer needs an extra: pip install 'fissile[testing]'") from error

_API_PORT = 8880
_ROUTER_PORT = 8888


class FissileContainer(DockerContainer):
    """`with FissileContainer() as server:` starts an empty Fissile, and removes it afterwards."""

    def __init__(
        self, image: str = f"localhost/fissile/standalone:{__version__}", *flags: str
    ) -> None:
        super().__init__(
            image, env={"FISSILE_TOKEN": secrets.token_urlsafe()}, ports=[_API_PORT, _ROUTER_PORT]
        )
        self.with_command(["up", "--router-host=0.0.0.0", "--api-host=0.0.0.0", *flags])
        self.waiting_for(_Ready())

    @property
    def token(self) -> str:
        return self.env["FISSILE_TOKEN"]

    @property
    def api(self) -> str:
        return self._url(_API_PORT)

    @property
    def router(self) -> str:
        return self._url(_ROUTER_PORT)

    def client(self, namespace: str = "default") -> Fissile:
        return Fissile(self.api, self.token, namespace=namespace, router=self.router)

    def _url(self, port: int) -> str:
        return f"http://{self.get_container_host_ip()}:{self.get_exposed_port(port)}"


class _Ready(WaitStrategy):
    """The library's own wait for a command goes on for minutes after the container has exited."""

    def wait_until_ready(self, container: WaitStrategyTarget) -> None:
        def has_exited() -> bool:
            container.reload()
            return container.status in ("exited", "dead")

        def is_ready() -> bool:
            return not container.get_wrapped_container().exec_run(["fissile", "status"]).exit_code

        # The engine refuses a command in a container that is just exiting.
        if not self._poll(lambda: has_exited() or is_ready(), [APIError]):
            raise TimeoutError(f"Fissile was not ready after {self._startup_timeout:g} s")
        if has_exited():
            output = b"".join(container.get_logs()).decode(errors="replace")
            raise RuntimeError(f"`fissile up` exited in its container:\n{output}")
