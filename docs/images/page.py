"""Remake page.png, the web page's screenshot, from the bundled samples: python docs/images/page.py"""

import shutil
import tempfile
import threading
from pathlib import Path

from playwright.sync_api import sync_playwright

import mien
from mien import samples
from mien.server.app import create_app
from mien.server.running import listen, make_server

with tempfile.TemporaryDirectory() as folder, mien.Gallery(f"{folder}/gallery.db") as gallery:
    gallery.enroll_many((photo.stem.replace("-", " ").title(), photo) for photo in samples.PEOPLE.iterdir())
    listener = listen("127.0.0.1", 0)
    threading.Thread(target=make_server(create_app(gallery, "key")).run, args=([listener],), daemon=True).start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 600}, device_scale_factor=1.5)
        page.add_init_script("sessionStorage.setItem('mien-key', 'key')")
        page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}")
        page.set_input_files("#photo input", samples.GROUP)
        page.wait_for_selector("#faces li")
        page.screenshot(path=Path(__file__).with_suffix(".png"), full_page=True, animations="disabled")
