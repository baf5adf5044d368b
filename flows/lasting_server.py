"""The server behind `lattice ui` and `lattice serve`: the user's, or a full one on the lake's history."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from prefect.context import refresh_global_settings_context
from prefect.settings import get_current_settings

from ..errors import LatticeError
from .progress import say
from .server import running_server, start_prefect


@dataclass(frozen=True)
class Server:
    api_url: str
    ui_url: str
    process: subprocess.Popen[bytes] | None = None  # None for the user's own

    def wait(self) -> None:
        if self.process:
            say("Ctrl-C stops it.")
            raise LatticeError(f"Prefect's server ended with status {self.process.wait()}: start it again.")


@contextmanager
def prefect_server(host: str, port: int) -> Iterator[Server]:
    """A run's temporary server has no UI. This one shares its database, so it shows that run as it goes."""
    settings = get_current_settings()
    if settings.api.url:
        start_prefect()  # which only checks that it answers
        yield Server(settings.api.url, settings.ui_url or settings.api.url)
        return

    bound = _try_to_bind(host, port)
    if not (bound.is_loopback or settings.server.api.auth_string):
        say(
            f"Whoever can reach {host}:{port} can start runs as you: "
            "set PREFECT_SERVER_API_AUTH_STRING and PREFECT_API_AUTH_STRING to user:password."
        )
    reachable = ip_address("127.0.0.1" if bound.version == 4 else "::1") if bound.is_unspecified else bound
    address = f"http://{reachable}:{port}" if reachable.version == 4 else f"http://[{reachable}]:{port}"
    defaults = {
        "PREFECT_SERVER_UI_API_URL": "/api",  # relative, so that it also works through an SSH tunnel
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By Prefect's default, any web page open in the browser could call the API.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address,
    }
    say("Starting Prefect's server")
    with running_server(
        str(bound), port, {k: v for k, v in defaults.items() if k not in os.environ}
    ) as process:
        os.environ["PREFECT_API_URL"] = f"{address}/api"
        refresh_global_settings_context()
        yield Server(f"{address}/api", address, process)


def _try_to_bind(host: str, port: int) -> IPv4Address | IPv6Address:
    try:
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.create_server(place, family=family) as probe:
            return ip_address(probe.getsockname()[0])
    except (OSError, UnicodeError) as error:
        cause = os.strerror(error.errno) if type(error) is OSError and error.errno else error
        raise LatticeError(
            f"Cannot listen on {host}:{port} ({cause}): give another --port or --host."
        ) from error
