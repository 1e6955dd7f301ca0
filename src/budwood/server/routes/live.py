"""Sources, recent frames and the event stream."""

import json
from collections.abc import AsyncIterator

from fastapi import APIRouter, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from budwood.core.config import Box
from budwood.core.config_file import save_crop
from budwood.core.values import Learned
from budwood.images.decode import decode
from budwood.images.frames import Frame
from budwood.outputs.rows import Row
from budwood.server.camera import Camera
from budwood.server.routes.common import Jpeg, Number, Running
from budwood.server.routes.knowledge import Label
from budwood.server.runtime import Runtime

router = APIRouter(tags=["Live"])
NO_STORE = {"Cache-Control": "no-store"}


class Crop(BaseModel):
    crop: Box | None = Field(description="Left, top, right and bottom, as fractions of the picture.")


class Source(Crop):
    id: int
    name: str
    address: str
    state: str
    message: str
    picture: str


def _camera(runtime: Runtime, number: int) -> Camera:
    if number >= len(runtime.cameras):
        raise HTTPException(404, f"There is no source {number}.")
    return runtime.cameras[number]


@router.get("/sources")
def sources(runtime: Running) -> list[Source]:
    """The sources that are watched. An address never has its password."""
    return [
        Source(
            id=number,
            name=camera.name,
            address=camera.feed.address,
            state=camera.feed.state,
            message=camera.message,
            crop=camera.config.crop,
            picture=f"/api/sources/{number}/picture",
        )
        for number, camera in enumerate(runtime.cameras)
    ]


@router.get("/sources/{source}/picture", response_class=Jpeg)
def picture(runtime: Running, source: Number) -> Jpeg:
    """The latest whole frame, with its masks. The status is 204 while there is none."""
    preview = _camera(runtime, source).feed.preview()
    return Jpeg(preview, 200 if preview else 204, NO_STORE)


@router.get("/sources/{source}/capture", response_class=Jpeg)
def capture(runtime: Running, source: Number) -> Jpeg:
    """The latest frame as the model sees it, to be taught."""
    frame = _camera(runtime, source).feed.capture()
    if frame is None:
        raise HTTPException(409, "This source has no usable picture just now.")
    return Jpeg(decode(frame, runtime.model.encoder.spec.decode_side).picture, headers=NO_STORE)


@router.put("/sources/{source}/crop")
def crop(runtime: Running, source: Number, body: Crop) -> Source:
    """Set the crop region, and save it in the settings file."""
    camera = _camera(runtime, source)
    save_crop(runtime.config_file, camera.name, body.crop)
    camera.config = camera.config.model_copy(update={"crop": body.crop})
    camera.feed.set_crop(body.crop)
    return sources(runtime)[source]


@router.get("/recent")
def recent(runtime: Running) -> list[Row]:
    """A sample of the latest predictions, newest first, each with its `id` and `picture`."""
    return [m.row | {"id": m.id, "picture": f"/api/recent/{m.id}/picture"} for m in runtime.recent.newest_first()]


@router.get("/recent/{number}/picture", response_class=Jpeg)
def recent_picture(runtime: Running, number: Number) -> Jpeg:
    """A recent frame."""
    return Jpeg(runtime.recent.get(number).image, headers={"Cache-Control": "private, max-age=3600"})


@router.post("/recent/{number}/correct")
def correct(runtime: Running, number: Number, body: Label) -> Learned:
    """Teach a recent frame, with its right label, to the expert that answered it."""
    moment = runtime.recent.get(number)
    expert = moment.row["expert"] if moment.row["expert"] in runtime.model.panel().experts else None
    return runtime.model.teach([Frame(moment.row["source"], moment.image)], body.label, expert=expert)


@router.get("/events", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}})
async def events(runtime: Running) -> StreamingResponse:
    """Server-sent events: one JSON row for each prediction, verdict, change, question, version and source state."""

    async def lines() -> AsyncIterator[str]:
        async for row in runtime.hub.listen():
            yield ":\n\n" if row is None else f"data: {json.dumps(row)}\n\n"

    return StreamingResponse(lines(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
