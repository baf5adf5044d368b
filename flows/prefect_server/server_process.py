"""The program that Prefect's server runs in: `python server_process.py MODULE ARGUMENT...`."""

import gc
import os
import runpy
import sys
from functools import cache, partial
from importlib import import_module
from typing import Any


def _wait_for_the_write_lock() -> None:
    """SQLite refuses a transaction that reads and then writes if another wrote meanwhile, as the logs do.

    The server would answer 503, and the run would stand still for two seconds before it asked again.
    """
    from prefect.server.database.configurations import AioSqliteConfiguration

    begin = AioSqliteConfiguration.begin_transaction

    def begin_transaction(self: Any, session: Any, with_for_update: bool = False) -> Any:
        return begin(self, session, with_for_update=True)

    AioSqliteConfiguration.begin_transaction = begin_transaction


def _prepare_the_routes_of_a_run() -> None:
    """FastAPI tries its routers in order, and takes long over each when a request first reaches it."""
    from prefect.server.api import server

    used = ("/csrf-token", "/flows", "/flow_runs", "/task_runs", "/logs", "/artifacts", "/events", "/admin")
    server.API_ROUTERS = tuple(sorted(server.API_ROUTERS, key=lambda router: router.prefix not in used))
    app: Any = server.create_app()  # which Prefect keeps for Uvicorn's call
    app.api_app.url_path_for("read_version")  # in the last of them


def _list_the_settings_once() -> None:
    """The server lists them seven times as it starts, and each takes nearly a tenth of a second."""
    from prefect.settings import Settings, get_current_settings

    fixed, listed = get_current_settings(), Settings.to_environment_variables
    remembered = cache(partial(listed, fixed))

    def to_environment_variables(self: Any, *arguments: Any, **options: Any) -> dict[str, str]:
        return dict((remembered if self is fixed else partial(listed, self))(*arguments, **options))

    Settings.to_environment_variables = to_environment_variables


def _serve() -> None:
    gc.disable()  # the imports make a million objects that stay
    import_module("prefect.server.api.server")
    if os.environ.get("PREFECT__SERVER_EPHEMERAL"):  # it serves one run, and no UI whose reads would queue
        _wait_for_the_write_lock()
        _list_the_settings_once()
        _prepare_the_routes_of_a_run()
    gc.freeze()
    gc.enable()
    runpy.run_module(sys.argv.pop(1), run_name="__main__")


if __name__ == "__main__":
    _serve()
