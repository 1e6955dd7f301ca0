"""Takes the pictures in console.md, by using the console on the demo's rendered parts.

python -m docs.screenshots           writes docs/images
python -m docs.screenshots FOLDER    writes every view there instead: desktop and phone, light and dark
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests import browsing
from tests.browsing import DESKTOP, PHONE, button, go
from tests.conftest import CLASSES, parts
from tests.server import Server

IMAGES = Path(__file__).with_name("images")
IN_GUIDE = {"teach": "light", "live": "light", "why": "dark", "inbox": "light", "library": "dark", "versions": "light"}
ON_PHONE = {"teach": "light", "live": "dark", "inbox": "light", "versions": "dark"}


def tour(page, belt):
    """Go from an empty model to a learned change, and yield a name at each sight."""
    expect(page.get_by_text("Start with two classes")).to_be_visible()
    yield "start"

    for seed, label in enumerate(CLASSES):
        browsing.teach_class(page, label, browsing.uploads(label, 12, seed))
    last = max(belt.show(*parts(60, seed=10)))
    go(page, "Live")
    expect(page.get_by_alt_text(last)).to_be_visible()
    go(page, "Teach")
    browsing.choose_files(button(page, "Choose a picture"), browsing.uploads("rusty", 1, seed=11))
    expect(page.locator(".trial .tile")).to_have_count(4)
    yield "teach"

    go(page, "Live")
    button(page, "Crop").click()
    page.keyboard.press("ArrowLeft")
    yield "crop"

    button(page, "Cancel").click()
    truth = belt.show(*parts(40, "dusk", seed=12))
    page.get_by_role("link", name="Answer").click()
    expect(page.locator(".question .tile")).to_have_count(4)
    yield "inbox"

    browsing.answer_all(page, truth)
    expect(page.locator("#activity")).to_have_text(f"Version {len(CLASSES) + 1}")
    yield "answered"

    go(page, "Live")
    last = max(belt.show(*parts(20, "dusk", seed=13)))
    expect(page.get_by_alt_text(last)).to_be_visible()
    yield "live"

    page.locator(".recent .tile").first.click()
    expect(page.locator("dialog .tile")).to_have_count(4)
    yield "why"

    page.keyboard.press("Escape")
    go(page, "Library")
    yield "library"

    go(page, "Versions")
    page.get_by_role("switch").check()
    go(page, "Library")
    button(page, "Rename or merge expert scene-2").click()
    page.get_by_label("New name").fill("dusk")
    yield "rename"

    page.keyboard.press("Enter")
    page.get_by_role("link", name="Review").click()
    page.locator("summary").nth(1).click()
    expect(page.get_by_role("table")).to_be_visible()
    yield "versions"


def photograph(page, scheme, *, whole=False):
    page.emulate_media(color_scheme=scheme)
    page.evaluate("scrollTo(0, 0); document.getElementById('toasts').replaceChildren()")
    page.mouse.move(0, 0)
    page.wait_for_timeout(500)  # for the camera's next picture
    return Image.open(io.BytesIO(page.screenshot(full_page=whole, caret="initial"))).convert("RGB")


def sights(browser, device):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # so that the names on show are short
        belt = browsing.Belt(Path("belt"))
        with Server("line", "--source", belt.folder) as server, browser.new_page(**device, locale="en-GB") as page:
            page.goto(server.url)
            for name in tour(page, belt):
                yield page, name


def side_by_side(pictures, gap=40):
    width, height = pictures[0].size
    sheet = Image.new("RGBA", (len(pictures) * (width + gap) - gap, height))
    for place, picture in enumerate(pictures):
        sheet.paste(picture, (place * (width + gap), 0))
    return sheet


def write_guide(browser):
    for page, name in sights(browser, {"viewport": {"width": 1200, "height": 900}}):
        if name in IN_GUIDE:
            photograph(page, IN_GUIDE[name]).save(IMAGES / f"console-{name}.webp", quality=88)
    phones = [photograph(page, ON_PHONE[name]) for page, name in sights(browser, PHONE) if name in ON_PHONE]
    side_by_side(phones).save(IMAGES / "console-phone.webp", quality=84)


def write_all(browser, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for size, device in {"desktop": DESKTOP, "phone": PHONE}.items():
        for page, name in sights(browser, device):
            for scheme in ("light", "dark"):
                photograph(page, scheme, whole=True).save(folder / f"{size}-{name}-{scheme}.png")


if __name__ == "__main__":
    with browsing.chromium() as chromium:
        if sys.argv[1:]:
            write_all(chromium, Path(sys.argv[1]).absolute())
        else:
            write_guide(chromium)
