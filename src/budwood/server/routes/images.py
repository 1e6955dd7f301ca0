"""Uploads: predict, teach, and the nearest examples."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response

from budwood.core.errors import ImageError, InputError
from budwood.core.names import printable
from budwood.core.taps import Taps
from budwood.core.values import Learned, Prediction, Unreadable
from budwood.images.frames import Frame
from budwood.learning.explaining import nearest
from budwood.outputs.rows import prediction_row
from budwood.server.routes.common import Jpeg, Running, Taught, taught
from budwood.server.runtime import Runtime

router = APIRouter(tags=["Images"])
_FILE = {"type": "string", "format": "binary"}
_FILES = {"type": "object", "properties": {"files": {"type": "array", "items": _FILE}}, "required": ["files"]}
PREDICT_BODY = {"required": True, "content": {"multipart/form-data": {"schema": _FILES}, "image/*": {"schema": _FILE}}}
NO_PICTURE = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 120 120" width="120" height="120" fill="#7d8780" '
    'font-family="sans-serif" font-size="13" text-anchor="middle">'
    '<text x="60" y="56">Merged without</text><text x="60" y="74">its picture</text></svg>'
)


class Neighbour(Taught):
    distance: float


def _frame(name: str | None, data: bytes) -> Frame:
    return Frame(printable(name or "upload"), data)


@router.post("/predict", response_model=list[Prediction | Unreadable], openapi_extra={"requestBody": PREDICT_BODY})
async def predict(request: Request, runtime: Running, expert: str | None = None) -> JSONResponse:
    """A row for each uploaded file, or for the body if that is a picture file. It never changes the model."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        async with request.form() as form:
            uploads = [value for _, value in form.multi_items() if not isinstance(value, str)]
            frames = [_frame(upload.filename, await upload.read()) for upload in uploads]
    else:
        frames = [_frame(None, body)] if (body := await request.body()) else []
    if not frames:
        raise InputError("Send pictures as multipart `files`, or one picture as the body.")
    with runtime.hub.metrics.uploads.time():
        if len(frames) == 1 and expert is None:
            results = [await runtime.singles.predict(frames[0])]
        else:
            results = await run_in_threadpool(lambda: runtime.model.predict(frames, expert=expert))
    return JSONResponse(list(map(prediction_row, results)))


async def predict_directly(request: Request) -> JSONResponse:
    """The same, ahead of FastAPI's routing and dependencies, which cost a tenth of a small picture's time."""
    return await predict(request, request.app.state.runtime, request.query_params.get("expert"))


@router.post("/teach")
def teach(
    runtime: Running,
    files: list[UploadFile],
    label: Annotated[str, Form()],
    expert: Annotated[str | None, Form()] = None,
) -> Learned:
    """Learn pictures of one class, as one version."""
    frames = [_frame(upload.filename, upload.file.read()) for upload in files]
    return runtime.model.teach(frames, label, expert=expert or None)


@router.get("/images/{digest}", response_class=Jpeg)
def image(runtime: Running, digest: str) -> Response:
    """The picture of an example or a question. An example that was merged without one gets a notice in its place."""
    with runtime.model.store.reading() as session:
        if not session.pictures.has_image(digest):
            if session.examples.ever_labelled(digest):
                return Response(NO_PICTURE, media_type="image/svg+xml", headers={"Cache-Control": "no-store"})
            raise HTTPException(404, "This model keeps no such picture.")
        data = session.pictures.image(digest)
    return Jpeg(data, headers={"Cache-Control": "private, max-age=86400"})


@router.get("/nearest")
def nearest_to_known(runtime: Running, digest: str | None = None, recent: int | None = None) -> list[Neighbour]:
    """The taught examples most like a stored picture, or like a recent frame."""
    if recent is not None:
        return _neighbours(runtime, runtime.recent.get(recent).taps)
    with runtime.model.store.reading() as session:
        if digest is None or not session.pictures.has_taps(digest):
            raise InputError("Give the `digest` of a stored picture, or the number of a `recent` one.")
        taps = session.pictures.taps([digest])
    return _neighbours(runtime, taps, digest)


@router.post("/nearest")
def nearest_to_upload(runtime: Running, file: UploadFile) -> list[Neighbour]:
    """The taught examples most like an uploaded picture."""
    seen = runtime.model.encoder.see(_frame(file.filename, file.file.read()))
    if isinstance(seen, Unreadable):
        raise ImageError(seen.error)
    return _neighbours(runtime, seen.taps)


def _neighbours(runtime: Runtime, taps: Taps, besides: str = "") -> list[Neighbour]:
    with runtime.model.store.reading() as session:
        found = nearest(session, taps, besides)
    return [Neighbour(**dict(taught(example)), distance=distance) for distance, example in found]
