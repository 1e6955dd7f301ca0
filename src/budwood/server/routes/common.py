"""What the routes share."""

import io
from typing import Annotated

from fastapi import Depends, Path, Request, Response
from PIL.Image import Image
from pydantic import BaseModel

from budwood.images.decode import decode
from budwood.images.frames import Frame
from budwood.server.runtime import Runtime
from budwood.store.examples import Example


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


Running = Annotated[Runtime, Depends(_runtime)]
LARGEST = 2**62  # SQLite's integers end soon after
Number = Annotated[int, Path(ge=0, le=LARGEST)]


class Taught(BaseModel):
    """A labelled example."""

    digest: str
    label: str
    expert: str
    source: str
    picture: str


def picture_url(digest: str) -> str:
    return f"/api/images/{digest}"


def taught(example: Example) -> Taught:
    digest, expert, label, source, _ = example
    return Taught(digest=digest, label=str(label), expert=expert, source=source, picture=picture_url(digest))


class Jpeg(Response):
    """Any picture or picture file, upright and in a form that every browser shows."""

    media_type = "image/jpeg"

    def render(self, content: bytes | Image | None) -> bytes:
        if content is None:
            return b""
        encoded = io.BytesIO()
        picture = decode(Frame("The picture", content)).picture if isinstance(content, bytes) else content
        picture.save(encoded, "JPEG", quality=92)
        return encoded.getvalue()
