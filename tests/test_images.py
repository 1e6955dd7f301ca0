import io
import itertools
import os
import threading
import time

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from budwood import ImageError, InputError
from budwood.core.pipeline import batched, overlapped
from budwood.images.decode import decode
from budwood.images.frames import Frame
from budwood.images.sources import labelled_frames, read_frames
from tests.conftest import parts

PICTURE = parts(1, classes=["rusty"])[0][0].crop((0, 20, 224, 180))
PIXELS = np.asarray(PICTURE)


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def read(image):
    return np.asarray(decode(next(read_frames(image))).picture).astype(int)


def write_video(file, images, rotation=0):
    with av.open(str(file), "w") as video:
        stream = video.add_stream(
            "libx264", rate=10, options={"crf": "15"}, width=images[0].width, height=images[0].height
        )
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in [*map(av.VideoFrame.from_image, images), None]:
            video.mux(stream.encode(frame))
    return file


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "HEIF", "GIF", "PPM"])
def test_every_format_gives_the_picture(format):
    assert np.abs(read(saved(PICTURE, format)) - PIXELS).mean() < 4


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    list(
        enumerate(
            ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_90", "TRANSVERSE", "ROTATE_270"],
            2,
        )
    ),
)
def test_exif_orientation_is_undone(orientation, stored, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = saved(PICTURE.transpose(Image.Transpose[stored]), format, exif=exif)
    assert np.abs(read(file) - PIXELS).mean() < 4
    assert np.abs(read(Image.open(io.BytesIO(file))) - PIXELS).mean() < 4


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_and_not_clipped(format):
    grey = np.asarray(PICTURE.convert("L"))
    assert (read(saved(Image.fromarray(grey.astype(np.uint16) * 257), format))[..., 1] == grey).all()


def test_cmyk_and_transparency():
    assert np.abs(read(saved(PICTURE.convert("CMYK"), "JPEG", progressive=True)) - PIXELS).mean() < 4
    assert (read(saved(Image.new("RGBA", (4, 4)), "PNG")) == 255).all()


def test_the_whole_png_suite_is_read(data):
    results = [decode(frame).picture.mode for frame in read_frames(data / "formats" / "png")]
    assert results == ["RGB"] * 161


@pytest.mark.parametrize(
    "array",
    [
        PIXELS,
        PIXELS / 255,
        PIXELS.transpose(2, 0, 1),
        PIXELS.astype(np.uint16) * 257,
        np.asfortranarray(PIXELS),
        PIXELS[None],
    ],
)
def test_arrays_in_their_usual_forms(array):
    assert (read(array) == PIXELS).all()


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (b"", "is empty"),
        (b"hello", "not a picture"),
        (saved(PICTURE, "JPEG")[:2048], "cut short after 2,048 bytes"),
        (saved(Image.new("1", (10_000, 8_500)), "PNG"), "the limit is 80,000,000"),
        (PIXELS.astype(float), "floats from 0 to 1"),
        (PIXELS.astype(int), "holds int64"),
        (np.zeros((0, 5, 3), np.uint8), "no pixels"),
        (np.zeros((9, 9, 2), np.uint8), "has shape"),
        (None, "of type NoneType"),
    ],
    ids=range(9),
)
def test_a_bad_image_is_refused_by_name(image, cause):
    with pytest.raises(ImageError, match=cause):
        read(image)


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "BMP", "GIF"]), st.integers(0, 400), st.binary(min_size=1, max_size=8))
def test_a_damaged_file_is_read_or_refused_and_nothing_else(format, place, damage):
    file = saved(PICTURE, format)
    try:
        outcome = decode(Frame("x", file[:place] + damage + file[place + len(damage) :])).picture.mode
    except ImageError as error:
        outcome = str(error)[:2]
    assert outcome in ("RGB", "x ")


def test_a_large_photo_is_reduced_and_kept_small():
    large = Image.fromarray(np.random.default_rng(0).integers(0, 256, (2000, 3000, 3), np.uint8))
    decoded = decode(Frame("large", saved(large, "JPEG")), 320)
    assert decoded.picture.size == (750, 500)
    assert Image.open(io.BytesIO(decoded.keep().data)).size == (576, 384)


def test_folders_are_walked_in_natural_order_without_litter_or_loops(tmp_path):
    for name in ("b/10.jpg", "b/2.JPG", "b/._2.jpg", "b/Thumbs.db", "01/deep/1.png", ".git/x.png", "__MACOSX/b/2.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    found = [(os.path.relpath(frame.source, tmp_path), frame.label) for frame in labelled_frames(f"{tmp_path}/")]
    assert found == [("01/deep/1.png", "01"), ("b/2.JPG", "b"), ("b/10.jpg", "b")]


def test_train_and_val_are_not_taken_for_classes(tmp_path):
    for name in ("train/a", "val/a"):
        (tmp_path / name).mkdir(parents=True)
    with pytest.raises(InputError, match="not classes"):
        list(labelled_frames(tmp_path))


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nx/a.jpg,01\nb.jpg,grün\n",
        "\ufeffPath;Label\r\nx\\a.jpg;01\r\n;\r\nb.jpg;grün\r\n",
        'My labels,,\n\n"label", "path",note\n01, x/a.jpg ,"a, b"\ngrün,b.jpg',
        "path\tlabel\rx/a.jpg\t01\rb.jpg\tgrün\r",
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode())
    found = [(frame.image, frame.label) for frame in labelled_frames(tmp_path / "t.csv")]
    assert found == [(f"{tmp_path}/x/a.jpg", "01"), (f"{tmp_path}/b.jpg", "grün")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a.jpg,ripe\n", "needs a header"),
        (b"path,kind\na.jpg,ripe\n", "no 'label' column"),
        (b"path,label\na.jpg,ripe, soft\n", "Line 2 .* more cells"),
        (b"path,label\n,ripe\n", "Line 2 .* no path"),
        (b"path,label\na.jpg,gr\xfcn\n", "not UTF-8"),
        (b'path,label\n"a.jpg,ripe\n', "not a valid table"),
        (b"path,label\n", "no pictures"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(content, cause, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        list(labelled_frames(tmp_path / "t.csv"))


def test_labels_must_match_the_images_in_number():
    with pytest.raises(InputError, match="labels ran out after 1"):
        list(labelled_frames([PICTURE, PICTURE], ["a"]))


def test_video_frames_come_upright_and_numbered(tmp_path):
    file = write_video(tmp_path / "a:b %d.mp4", [PICTURE.rotate(90, expand=True)] * 3, rotation=-90)
    frames = list(read_frames(file))
    assert [frame.video_frame for frame in frames] == [0, 1, 2]
    assert np.abs(np.asarray(decode(frames[0]).picture) - PIXELS.astype(int)).mean() < 4


def test_a_broken_video_gives_an_error_frame(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"not a video")
    (frame,) = read_frames(tmp_path / "a.mp4")
    assert "cannot be read as a video" in frame.error


def test_a_camera_may_reuse_its_buffer():
    buffer = np.zeros((4, 4, 3), np.uint8)
    frames = list(read_frames(buffer.__iadd__(1) for _ in range(3)))
    assert [frame.image.max() for frame in frames] == [1, 2, 3]


def test_reading_ahead_is_bounded_and_stops_when_closed():
    source = itertools.count()
    results = overlapped(abs, source)
    assert next(results) == 0
    time.sleep(0.1)
    results.close()
    time.sleep(0.1)
    assert next(source) < 8 * os.cpu_count() + 4


@given(st.lists(st.integers(1, 8), max_size=200))
def test_batches_keep_their_order_and_their_weight(weights):
    results = list(batched(lambda batch: [(item, sum(batch)) for item in batch], weights, int))
    assert [item for item, _ in results] == weights
    assert all(load <= 8 for _, load in results)


def test_a_result_does_not_wait_for_the_next_frame():
    answered = threading.Event()

    def camera():
        yield -1
        assert answered.wait(10)
        raise OSError("unplugged")

    results = overlapped(abs, camera())
    assert next(results) == 1
    answered.set()
    with pytest.raises(OSError, match="unplugged"):
        next(results)
