"""The web page, in headless Chromium."""

import re

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from mien import samples
from scenes import DATA, LANDSCAPE, orl_photo, scaled, scene
from servers import KEY
from services import chromium

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    camera = tmp_path_factory.mktemp("camera") / "camera.mjpeg"
    Image.open(samples.COLLINS).save(camera, "JPEG")
    fakes = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera}"]
    expect.set_options(timeout=30_000)
    program = chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET + fakes)


@pytest.fixture
def locked(browser, url):
    """The page, which must raise no error and ask nothing of any other host."""
    faults = []
    with browser.new_context(permissions=["camera"]) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith((url, "blob:", "data:")) or faults.append(sent.url))
        page.goto(url)
        yield page
    assert faults == []


@pytest.fixture
def page(locked):
    locked.get_by_label("Key", exact=True).fill(KEY)
    locked.keyboard.press("Enter")
    expect(locked.get_by_role("dialog")).to_have_count(0)
    return locked


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def test_a_wrong_key_and_locking(locked):
    key = locked.get_by_label("Key", exact=True)
    key.fill("wrong")
    press(locked, "Unlock")
    expect(locked.get_by_role("alert")).to_have_text("that is not the server's key")
    key.fill(KEY)
    press(locked, "Unlock")
    expect(key).to_have_count(0)
    press(locked, "Lock")
    expect(key).to_be_visible()


def test_boxes_names_and_naming_a_stranger(page, gallery):
    gallery.enroll("<b>Ada</b>", samples.SUBJECT_10)
    page.set_input_files("#photo input", samples.GROUP)
    matches = gallery.identify(samples.GROUP)
    expect(page.locator("#summary")).to_have_text(f"{len(matches)} faces, 1 recognised")
    expect(page.locator(".box.same")).to_have_text("<b>Ada</b>")
    photo, box = (page.locator(each).bounding_box() for each in ("#photo img", ".box.same"))
    left = (box["x"] - photo["x"]) / photo["width"] * Image.open(samples.GROUP).width
    assert left == pytest.approx(next(match for match in matches if match.name).face.box[0], abs=2)

    index = next(i for i, match in enumerate(matches) if match.decision == "different")
    page.get_by_label(f"Name for face {index + 1}").fill("O'Neil")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("2 recognised")
    assert gallery.identify(samples.GROUP)[index].name == "O'Neil"


def test_a_stranger_joins_a_name_only_once_the_user_insists(page, gallery):
    gallery.enroll("Grace", samples.HOPPER)
    page.set_input_files("#photo input", samples.COLLINS)
    page.get_by_label("Name for face 1").fill("Grace")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("This looks like someone else")
    assert gallery.totals().faces == 1
    press(page, "Enrol anyway")
    expect(page.locator("#summary")).to_contain_text("1 recognised")
    assert gallery.totals().faces == 2


def test_dropped_heic_faceless_and_broken_photos(page):
    drop = """([bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped"));
        document.querySelector("#photo .stage").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop, [list((DATA / "collins.heic").read_bytes())])
    expect(page.locator("#summary")).to_have_text("1 face, 0 recognised")
    expect(page.locator("#photo img")).to_be_visible()
    page.set_input_files("#photo input", LANDSCAPE)
    expect(page.locator("#summary")).to_have_text("No face found")
    page.evaluate(drop, [[1, 2, 3]])
    expect(page.locator("#advice")).to_contain_text("dropped: ")


def test_the_normalised_face_is_called_generated(page):
    page.set_input_files("#photo input", samples.HOPPER)
    press(page, "Normalise face 1")
    expect(page.get_by_role("dialog")).to_contain_text("generated guess")
    expect(page.get_by_alt_text("The generated face")).not_to_have_js_property("naturalWidth", 0)


def test_the_camera(page, gallery):
    gallery.enroll("Eileen", samples.COLLINS)
    page.locator("#photo").get_by_role("button", name="Use the camera").click()
    expect(page.locator(".box")).to_have_text("Eileen")
    press(page, "Take the photo")
    expect(page.locator("#faces h3")).to_have_text("Eileen")
    assert page.evaluate("document.querySelector('video').srcObject.active") is False


def test_compare(page):
    page.get_by_role("tab", name="Compare").click()
    page.set_input_files("#first input", samples.SUBJECT_10)
    for other, words in (samples.SUBJECT_10_AGAIN, "The same"), (samples.HOPPER, "Different"), (LANDSCAPE, "no face"):
        page.set_input_files("#second input", other)
        expect(page.locator("#verdict")).to_contain_text(words)


def test_an_unsure_verdict_names_the_flaw(page, tmp_path):
    scaled(scene((200, 200), (orl_photo(3), (54, 44))), 10 / 75).save(tmp_path / "tiny.png")
    page.get_by_role("tab", name="Compare").click()
    page.set_input_files("#first input", samples.SUBJECT_10)
    page.set_input_files("#second input", tmp_path / "tiny.png")
    expect(page.locator("#verdict")).to_contain_text("Too small to tell.")


def test_people_by_keyboard_on_a_phone(page, gallery):
    page.set_viewport_size({"width": 340, "height": 700})
    roster = page.locator("#roster h3")

    def keys(button, *typed):
        """Tab to a button, press it, and type into the dialog that opens."""
        target = page.get_by_role("button", name=button, exact=True)
        for _ in range(20):
            if not target.evaluate("element => element === document.activeElement"):
                page.keyboard.press("Tab")
        expect(target).to_be_focused()
        page.keyboard.press("Enter")
        for text in typed:
            page.keyboard.press("ControlOrMeta+a")
            page.keyboard.type(text)

    page.get_by_role("tab", name="Identify").press("ArrowLeft")
    for name, photo in ("../x", samples.SUBJECT_10), ("Twin", samples.SUBJECT_10_AGAIN):
        keys("Enrol a person", name)
        page.get_by_label("Photos", exact=True).set_input_files(photo)
        page.keyboard.press("Enter")
        if name == "Twin":
            keys("Enrol anyway")
        expect(roster.last).to_have_text(name)
    assert page.evaluate("document.documentElement.scrollWidth") == 340

    keys("Rename: ../x", "Ada\n")
    expect(roster).to_have_text(["Ada", "Twin"])
    keys("Merge: Twin", "Typo\n")
    expect(page.get_by_role("alert")).to_contain_text("No one named Typo")
    page.keyboard.press("Escape")
    keys("Merge: Twin", "Ada\n")
    expect(page.locator("#roster li")).to_have_text([re.compile("Ada2 photos")])
    keys("Erase: Ada")
    keys("Erase")
    expect(page.locator("#headcount")).to_have_text("No one is enrolled yet")
    assert gallery.people() == []


def test_the_api_docs_need_no_other_host(locked, url):
    locked.goto(f"{url}/docs")
    expect(locked.get_by_text("/v1/identify", exact=True)).to_be_visible()
