"""Frames of a video file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL.Image import Image

from budwood.images.frames import Frame


@dataclass(frozen=True, slots=True)
class VideoStill:
    """A decoded frame, which is converted to RGB only if it is used."""

    frame: av.VideoFrame

    def picture(self, side: int) -> Image:
        frame = self.frame
        scale = min(1, side / min(frame.width, frame.height))
        width, height = round(frame.width * scale), round(frame.height * scale)
        # A converter of its own, since two threads may want one frame.
        picture: Image = VideoReformatter().reformat(frame, width, height, "rgb24", interpolation="AREA").to_image()
        return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


@contextmanager
def open_video(path: str) -> Iterator[InputContainer]:
    """Opened as a file, so that FFmpeg never takes its name for a protocol or a pattern."""
    with open(path, "rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as video:
        yield video


def video_frames(path: str, source: str, label: str | None, task: str | None) -> Iterator[Frame]:
    """Every frame in order; then one with an error, if the file is damaged or cut short."""
    number = 0
    try:
        with open_video(path) as video:
            if not video.streams.video:
                yield Frame(source, error=f"{source} holds no video")
                return
            stream = video.streams.video[0]
            for frame in video.decode(stream):
                yield Frame(source, VideoStill(frame), label, task, number)
                number += 1
    except FileNotFoundError:
        yield Frame(source, error=f"{source} does not exist")
    except (av.FFmpegError, OSError) as error:
        where = f"after {number:,} frames" if number else "as a video"
        yield Frame(source, error=f"{source} cannot be read {where}: {error.strerror}")
