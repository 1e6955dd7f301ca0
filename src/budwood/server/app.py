"""The web application: the API, the console, health and metrics."""

import contextlib
from collections.abc import AsyncIterator
from importlib import metadata
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from budwood.core.errors import BudwoodError, InputError
from budwood.core.names import printable
from budwood.server.guard import COOKIE, Guard, token_matches
from budwood.server.routes import images, inbox, knowledge, live
from budwood.server.runtime import Runtime

CONSOLE = Path(__file__).with_name("console")
YEAR = 365 * 24 * 3600


class Login(BaseModel):
    token: str


def create_app(runtime: Runtime, token: str | None) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        runtime.start()
        yield
        await run_in_threadpool(runtime.stop)

    app: FastAPI = FastAPIOffline(
        title="budwood",
        version=metadata.version("budwood"),
        description=f"A request may have at most {runtime.upload_limit:,} bytes.",
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.runtime = runtime
    app.add_middleware(Guard, token, runtime.config.server.allowed_hosts, runtime.upload_limit)
    described = [Security(HTTPBearer(auto_error=False))] if token else []  # for the OpenAPI page; the guard checks
    app.add_route("/api/predict", images.predict_directly, ["POST"], include_in_schema=False)
    for routes in (images, inbox, knowledge, live):
        app.include_router(routes.router, prefix="/api", dependencies=described)
    app.mount("/console", StaticFiles(directory=CONSOLE, check_dir=False))

    @app.exception_handler(OSError)
    @app.exception_handler(BudwoodError)
    async def refuse(_: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": printable(str(error))}, 400 if isinstance(error, InputError) else 409)

    @app.exception_handler(RequestValidationError)
    async def name_the_field(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return JSONResponse({"detail": printable(f"{'.'.join(map(str, first['loc']))}: {first['msg']}")}, 422)

    @app.get("/", include_in_schema=False)
    def console() -> FileResponse:
        return FileResponse(CONSOLE / "index.html")

    @app.get("/health", tags=["Server"])
    async def health() -> dict[str, str]:
        """200 while every part of the server runs, and otherwise 503. It needs no token."""
        if not runtime.healthy():
            raise HTTPException(503, "A camera or the learner has stopped; see the log.")
        return {"status": "ok"}

    @app.get("/metrics", tags=["Server"], dependencies=described)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(runtime.hub.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.post("/api/login", tags=["Server"], status_code=204)
    def login(body: Login, request: Request, response: Response) -> None:
        """Trade the token for a cookie, which a browser also sends for pictures and events."""
        if token and not token_matches(body.token.strip(), token):
            raise HTTPException(401, "That is not this server's token.")
        if token:
            secure = request.url.scheme == "https"
            response.set_cookie(COOKIE, token, YEAR, secure=secure, httponly=True, samesite="strict")

    return app
