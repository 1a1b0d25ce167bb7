"""Someone who uses the console, finding things by their roles and labels."""

from contextlib import suppress

from playwright.sync_api import expect

from fissile.client import Client
from tests.controller.harness import literal, manifest, zipped
from tests.support.waiting import eventually

MARKUP = "<img src=x onerror=alert(1)></pre><script>alert(2)</script><b id=injected>&amp;"


class Visitor:
    def __init__(self, context, platform):
        self.api = platform.api
        self.page = context.new_page()
        self._errors = []
        self._expected = []
        self.page.on("console", lambda it: self._errors.append(f"{it.text} {it.location['url']}"))
        self.page.on("pageerror", lambda error: self._errors.append(error.stack))
        self.page.on("request", self._note_outside)

    def _note_outside(self, request):
        if not request.url.startswith(self.api):
            self._errors.append(f"loaded {request.url}")

    def expect_failed_requests(self, *causes):
        """Chromium logs each request that is refused, even when the page deals with it."""
        self._expected += causes

    def take_errors(self):
        errors = [it for it in self._errors if not any(cause in it for cause in self._expected)]
        self._errors, self._expected = [], []
        return errors

    def sign_in(self, token):
        code = Client(self.api, token).transport.call("POST", "/v2/console/codes")["code"]
        self.open(f"?code={code}")
        expect(self.page.get_by_text("Running", exact=True)).to_be_visible()

    def open(self, place):
        self.page.goto(f"{self.api}/console/#/{place}")

    def follow(self, link, within=None):
        (within or self.page).get_by_role("link", name=link, exact=True).first.click()

    def press(self, button, within=None):
        (within or self.page).get_by_role("button", name=button, exact=True).first.click()

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True).and_(
            self.page.locator("input, select, textarea")
        )

    @property
    def dialog(self):
        return self.page.get_by_role("dialog")

    def fill(self, **values):
        """A label's spaces are written as underscores."""
        for label, value in values.items():
            self.field(label.replace("_", " ")).fill(value)

    def submit(self, verb, **values):
        """Fills the open dialog in, and waits until the server has taken it."""
        expect(self.dialog.get_by_role("button", name=verb, exact=True)).to_be_visible()
        self.fill(**values)
        self.press(verb, self.dialog)
        expect(self.dialog).to_have_count(0)

    def save_code(self, code):
        self.fill(Code=code)
        self.press("Save")
        self.has_saved()

    def tab_to(self, target, most=40):
        expect(target).to_be_visible()
        for _ in range(most):
            self.page.keyboard.press("Tab")
            if target.and_(self.page.locator(":focus")).count():
                return
        raise AssertionError(f"Tab does not reach {target}")

    def row(self, text):
        return self.page.locator("tbody tr, .problems li").filter(has_text=text)

    def has_saved(self):
        expect(self.page.get_by_text("Not saved", exact=True)).to_have_count(0)

    def sees(self, text, within=None):
        expect(within or self.page.locator("body")).to_contain_text(text)

    def comes_back(self):
        """A page reads all anew when its tab comes into sight, before its next poll."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def sees_soon(self, text, within):
        """For what a page asks the server about only every few seconds."""

        def is_there():
            self.comes_back()
            with suppress(AssertionError):
                expect(within).to_contain_text(text, timeout=1000)
                return True

        with suppress(AssertionError):
            eventually(is_there)
        self.sees(text, within)


def item(kind, name, **spec):
    return {"resource": manifest(kind, name, **spec)}


def function(name, code, **spec):
    package = item("Package", name, environment="python", deployment=literal(code.encode()))
    return [
        package | {"filename": "main.py"},
        item(
            "Function", name, environment="python", package={"packageref": {"name": name}}, **spec
        ),
    ]


def package(name, files, part="deployment", **spec):
    return item("Package", name, environment="python", **{part: literal(zipped(files))}, **spec)


def returning(text):
    return f"def main():\n    return {text!r}\n"


def send(client, method, path, body, **query):
    """For a body that is bytes, and no JSON document."""
    with client.transport.open(method, path, {"namespace": client.namespace, **query}, body) as it:
        return it.json()


def answer_of(client, name):
    with client.invoke(name) as answer:
        return answer.read().decode()


def delayed_by(delay):
    return [("X-Fission-Invoke-Mode", "async"), ("X-Fissile-Delay", delay)]
