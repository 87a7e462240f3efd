"""Starting and stopping the explorer's server, in a thread of its own and on loopback only."""

import html
import secrets
import socket
import threading
import webbrowser
from collections.abc import Sequence
from typing import Self

from paribus.context import Context
from paribus.errors import InputError, check_count, check_flag
from paribus.live.subject import Subjects

_LOOPBACK = "127.0.0.1"
_LAST_PORT = 65_535


class Explorer:
    """A running explorer. It stops on `close()`, at the end of a `with` block, or with Python.

    Attributes
    ----------
    url
        The page's address. Anyone on this machine who has it can see the data.
    """

    def __init__(self, subjects: Subjects, port: int) -> None:
        import uvicorn

        from paribus.live.app import application  # which loads Starlette

        listener, token = _listen(port), secrets.token_urlsafe(24)
        port = listener.getsockname()[1]
        self.url = f"http://{_LOOPBACK}:{port}/?token={token}"
        config = uvicorn.Config(
            application(subjects, port, token),
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            proxy_headers=False,
            server_header=False,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="paribus explorer", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Stop, and free the port. Closing twice does no harm."""
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()

    def wait(self) -> None:
        """Block until it is closed or Ctrl-C is pressed, as a script must to keep the page up."""
        try:
            while self._thread.is_alive():
                self._thread.join(0.5)  # on Windows, Ctrl-C is not heard during a join
        except KeyboardInterrupt:
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Explorer at {self.url}>" if self._thread.is_alive() else "<Explorer, closed>"

    def _repr_html_(self) -> str:
        if not self._thread.is_alive():
            return "<p>The explorer is closed.</p>"
        link = f'<a href="{html.escape(self.url)}" target="_blank">Open the explorer</a>'
        return f"<p>{link}. It runs until <code>.close()</code>.</p>"


def explore(contexts: Sequence[Context], *, port: int, open_browser: bool) -> Explorer:
    """The rows are those of the first context, and any of the models can be asked about them."""
    check_count("port", port, least=0)
    if port > _LAST_PORT:
        raise InputError(f"port={port} is over {_LAST_PORT}. Pass port=0 for any free one.")
    check_flag("open_browser", open_browser)
    explorer = Explorer(Subjects(contexts), int(port))
    if open_browser:  # a browser in the terminal would not return
        threading.Thread(target=webbrowser.open, args=(explorer.url,), daemon=True).start()
    return explorer


def _listen(port: int) -> socket.socket:
    """From here on requests queue up, so nobody need wait for the server's thread to start."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise InputError(
            f"port={port} cannot be used: {error.strerror}. Pass port=0 for any free one."
        ) from error
    # Connections inherit this. Without it each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
