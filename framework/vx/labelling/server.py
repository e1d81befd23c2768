"""The app's web server. It answers only its own page, on this computer."""

import hmac
import json
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from pydantic import ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vx.data.decode import Decoder
from vx.errors import Unreadable, UserError
from vx.labelling.session import Session
from vx.pages.overlay import overlaid
from vx.pages.render import jpeg

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8642  # A browser keeps unsaved labels by port, so the same one lets it hand them in later.
HOSTS = (LOOPBACK, "localhost", "::1")  # With any port, since an SSH tunnel may have another.
STATIC = Path(__file__).with_name("static")
THEME = STATIC.parents[1] / "pages" / "templates" / "theme.css"
SIDES = (320, 1280, 4096)
MAX_REQUEST_BYTES = 100_000_000
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return listen(0)
        raise UserError(f"Can't listen on port {port} ({error}). Choose another --port.") from error


@contextmanager
def serving(session: Session, listener: socket.socket) -> Iterator[tuple[str, str]]:
    """Gives the address, and one that works once, since other users can read a browser's command line."""
    token, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    config = uvicorn.Config(
        _guarded(_routes(session), token, {ticket}),
        log_level="error",
        ws="none",
        lifespan="off",
        proxy_headers=False,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        home = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        yield f"{home}/?token={token}", f"{home}/?token={ticket}"
    finally:
        server.should_exit = True
        thread.join(5)


def _guarded(app: ASGIApp, token: str, tickets: set[str]) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        request, answer = Request(scope), app
        if scope["path"] == "/" and any(not _refusal(request, ticket) for ticket in tickets):
            tickets.clear()
            answer = RedirectResponse(f"/?token={token}")
        elif refusal := _refusal(request, token):
            answer = PlainTextResponse(refusal, 403)
        await answer(scope, receive, send_with_headers)

    return guard


def _refusal(request: Request, token: str) -> str:
    host = request.headers.get("host", "")
    name, _, port = host.rpartition(":")
    if (name if port.isdecimal() else host).strip("[]") not in HOSTS:
        return "vx label answers only to 127.0.0.1 and localhost."
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return "vx label answers only to its own page."
    is_public = request.scope["path"].startswith("/static/")  # The app's own code.
    if not (is_public or hmac.compare_digest(request.query_params.get("token", "").encode(), token.encode())):
        return "Open the whole address that vx label printed. It has a new token each time that it starts."
    return ""


def _routes(session: Session) -> Starlette:
    def image(request: Request) -> Response:
        number, side = request.path_params["number"], request.path_params["side"]
        if number >= len(session.samples) or side not in SIDES:
            return PlainTextResponse("There is no such image.", 404)
        try:
            picture = Decoder(side).picture(session.samples[number].source)
            if "heat" in request.query_params:
                heat = session.assistant.heat(session.samples[number])
                return Response(
                    jpeg(picture if heat is None else overlaid(picture, heat), 90), media_type="image/jpeg"
                )
        except Unreadable:
            return Response(status_code=204)
        return Response(jpeg(picture, 90), 200, {"Cache-Control": "private, max-age=3600"}, "image/jpeg")

    def report(_: Request) -> Response:
        path = session.finishing.report
        if not path or not path.is_file():
            return PlainTextResponse("There is no report yet.", 404)
        return FileResponse(
            path, headers={"Content-Security-Policy": "frame-ancestors 'none'"}
        )  # It has its own.

    calls = ("state", "decide", "renaming", "grid", "similar", "skipped", "review", "train")
    return Starlette(
        routes=[
            Route("/", lambda _: FileResponse(STATIC / "index.html")),
            Route("/static/theme.css", lambda _: FileResponse(THEME)),
            Mount("/static", StaticFiles(directory=STATIC)),
            Route("/image/{number:int}/{side:int}", image),
            Route("/report", report),
            *(Route(f"/api/{name}", _endpoint(getattr(session, name)), methods=["POST"]) for name in calls),
        ]
    )


def _endpoint(method: Callable[..., Any]) -> Callable[[Request], Any]:
    """Its arguments come as a JSON object. 400 means never, and 503 that the page may try again."""
    checked = validate_call(method)

    async def endpoint(request: Request) -> Response:
        try:
            if int(request.headers.get("content-length", MAX_REQUEST_BYTES)) >= MAX_REQUEST_BYTES:
                raise ValueError("The request is too large.")
            arguments = await request.json()
            if not isinstance(arguments, dict):
                raise ValueError("The request should be a JSON object.")
            text = await run_in_threadpool(lambda: json.dumps(checked(**arguments)))
        except UserError as error:
            return PlainTextResponse(str(error).encode(errors="backslashreplace"), 503)
        except (ValidationError, ValueError) as error:
            return PlainTextResponse(str(error).encode(errors="backslashreplace"), 400)
        return Response(text, media_type="application/json")

    return endpoint
