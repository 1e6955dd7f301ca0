"""Starting and stopping the server."""

import logging
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

import uvicorn

from budwood.core.config import Config
from budwood.core.config_file import load_config
from budwood.core.errors import InputError
from budwood.model import Model
from budwood.server.app import create_app
from budwood.server.guard import is_loopback, stored_token
from budwood.server.runtime import Runtime
from budwood.store.database import SETTINGS_FILE

log = logging.getLogger("budwood")


def serve(
    folder: str, sources: Sequence[str], settings: Path | None, host: str | None, port: int | None, encoder: str | None
) -> None:
    """Run until a signal says stop. Arguments that are given outrank the settings file."""
    file = settings or Path(folder, SETTINGS_FILE)
    config = load_config(file) if settings or file.exists() else Config()
    watched = config.with_sources(sources)
    host, port = host or config.server.host, config.server.port if port is None else port
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host} port {port}: {error.strerror}. Try another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    with listener:
        model = Model(folder, encoder)
        model.encoder.load()
        token, link = os.environ.get("BUDWOOD_TOKEN") or config.server.token, ""
        # A name in allowed_hosts means that a proxy brings in requests from other machines.
        if not token and (not is_loopback(host) or not all(map(is_loopback, config.server.allowed_hosts))):
            token = stored_token(model.folder)
            link = f"#token={token}"
        runtime = Runtime(model, config, file, watched)

        class Server(uvicorn.Server):
            def handle_exit(self, sig: int, frame: FrameType | None) -> None:
                runtime.hub.hang_up()
                super().handle_exit(sig, frame)

        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        log.info("The console is at http://%s:%d/%s", name, listener.getsockname()[1], link)
        options = uvicorn.Config(
            create_app(runtime, token), log_level="warning", ws="none", timeout_graceful_shutdown=5
        )
        Server(options).run([listener])
