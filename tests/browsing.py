"""A real browser, for the console's tests and its screenshots."""

import contextlib
import io
import itertools
import shutil
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.conftest import parts

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE = 60  # seconds
DESKTOP = {"viewport": {"width": 1200, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 780}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=PATIENCE * 1000)


class Belt:
    """A folder for the server to watch, as its camera."""

    def __init__(self, folder):
        self.folder, self._numbers = folder, itertools.count(1)
        folder.mkdir()

    def show(self, images, labels):
        """Put pictures in front of the camera, and return the label of each file name."""
        names = [f"{next(self._numbers):04}.jpg" for _ in images]
        for name, image in zip(names, images, strict=True):
            image.save(self.folder / name, quality=90)
        return dict(zip(names, labels, strict=True))


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        yield browser


def upload(name, image):
    """A picture as a file chooser takes it."""
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=90)
    return {"name": name, "mimeType": "image/jpeg", "buffer": encoded.getvalue()}


def uploads(label, count=10, seed=0):
    return [upload(f"{label}-{n}.jpg", image) for n, image in enumerate(parts(count, seed=seed, classes=[label])[0])]


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def choose_files(control, files):
    with control.page.expect_file_chooser() as chooser:
        control.click()
    chooser.value.set_files(files)


def go(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()
    expect(page.get_by_role("heading", name=view, level=1)).to_be_attached()


def add_class(page, name):
    """Name a class in the Teach view, and return its card."""
    page.get_by_label("Name of a new class").fill(name)
    page.keyboard.press("Enter")
    return page.get_by_role("region", name=name, exact=True)


def teach_class(page, name, files):
    card = add_class(page, name)
    choose_files(button(card, "Add pictures"), files)
    expect(card.locator("img").first).to_be_visible()
    return card


def answer_all(page, truth):
    """Answer each open question by its number key. `truth` has the label of each file name."""
    for left in range(int(page.locator(".question .tag").inner_text().split()[0]), 0, -1):
        expect(page.locator(".question .tag")).to_have_text(f"{left} left")
        label = truth[Path(page.locator(".question figcaption").inner_text()).name]
        page.keyboard.press(button(page.locator(".choices"), label).get_attribute("aria-keyshortcuts"))
