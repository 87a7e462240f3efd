"""The explorer over HTTP: who may ask, the page's files, and a route for each kind of question."""

import asyncio
import secrets
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from importlib.resources import files

import jinja2
import sklearn
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from paribus.errors import InputError
from paribus.live import answers, finder
from paribus.live.subject import Answer, Query, Subjects

Question = Callable[[Subjects, Query], Answer]

_QUESTIONS: dict[str, Question] = {
    "rows": finder.rows,
    "verdicts": finder.verdicts,
    "spots": finder.spots,
    "form": answers.form,
    "prediction": answers.prediction,
    "trust": answers.trust,
    "reasons": answers.reasons,
    "profiles": answers.profiles,
    "advice": answers.advice,
    "report": answers.report,
}
_HEADERS = {
    # Vega compiles its expressions, and styles its tooltips inline.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def application(subjects: Subjects, port: int, token: str) -> ASGIApp:
    from paribus.plots.figure import scripts

    def source(name: str) -> str:
        return (files("paribus.live") / "page" / name).read_text("utf-8")

    template = jinja2.Template(source("explorer.html"), autoescape=True, trim_blocks=True)
    page = template.render(token=token, **finder.choices(subjects))
    routes = [
        _file("/", page, "text/html"),
        _file("/vega.js", scripts(), "text/javascript"),
        _file("/explorer.js", source("explorer.js"), "text/javascript"),
        _file("/explorer.css", source("explorer.css"), "text/css"),
        *(Route(f"/api/{name}", _lane(ask, subjects)) for name, ask in _QUESTIONS.items()),
    ]
    return _guarded(Router(routes, redirect_slashes=False), port, token)


def _guarded(app: ASGIApp, port: int, token: str) -> ASGIApp:
    """Host stops DNS rebinding, Origin stops other sites, and the token other users."""
    hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    def is_allowed(request: Request) -> bool:
        host = request.headers.get("host")
        is_own = host in hosts and request.headers.get("origin") in (None, f"http://{host}")
        given = request.query_params.get("token", "")
        return is_own and secrets.compare_digest(given.encode(), token.encode())

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = PlainTextResponse("Open the whole address that was given, token and all.", 403)
        await (app if is_allowed(Request(scope)) else refusal)(scope, receive, with_headers)

    return guarded


def _file(path: str, content: str, media_type: str) -> Route:
    async def endpoint(_: Request) -> Response:
        return Response(content, media_type=media_type)

    return Route(path, endpoint)


def _lane(ask: Question, subjects: Subjects) -> Callable[[Request], Awaitable[Response]]:
    """Each kind of question has its own queue, so a prediction never waits for a long search."""
    settings, turn = sklearn.get_config(), asyncio.Lock()  # scikit-learn keeps them by thread

    def answer(query: Query) -> Response:
        try:
            with sklearn.config_context(**settings):
                subjects.check_unchanged()
                return JSONResponse(ask(subjects, query))
        except InputError as error:
            return JSONResponse({"error": str(error)})
        except BaseException as error:  # a model may raise anything, and the page must go on
            return JSONResponse({"error": f"{type(error).__name__}: {error}"})

    async def endpoint(request: Request) -> Response:
        try:
            async with turn:
                if await request.is_disconnected():  # the page has asked a newer question
                    return Response(status_code=204)
                return await _in_thread(partial(answer, Query(request.query_params)))
        except asyncio.CancelledError:  # closed meanwhile, which is no error to log
            return Response(status_code=503)

    return endpoint


def _in_thread(work: Callable[[], Response]) -> Awaitable[Response]:
    """Not in a pool, whose threads would keep Python from ending until their work is done."""
    future: Future[Response] = Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=lambda: future.set_result(work()), daemon=True).start()
    return asyncio.wrap_future(future)
