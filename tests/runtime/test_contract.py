"""What a handler may read and return. Each case runs on the lazy path and on Flask's own."""

import pytest

from tests.runtime.wire import request
from tests.support.waiting import eventually

CODE = """
import asyncio, datetime, io, sys
import flask
from flask import Response, abort, after_this_request, g, request, session

day = datetime.date(2020, 1, 2)

def stream():
    yield "a"
    yield b""
    yield b"b"

def fail_at_once():
    raise ValueError
    yield

async def async_stream():
    for piece in "ab":
        await asyncio.sleep(0)
        yield piece

async def async_method():
    await asyncio.sleep(0)
    return request.method

def hook():
    after_this_request(lambda response: (response.headers.set("X-Hook", "ran"), response)[1])
    return "ok"

def remember():
    flask.current_app.secret_key = "key"
    return "ok"

def count():
    g.count = g.get("count", 0) + 1
    return str(g.count)

def main():
    return eval(request.headers["X-Do"])
"""
WITH_HOOK = CODE + "\nflask.current_app.before_request(lambda: None)\n"
HTML = "text/html; charset=utf-8"


@pytest.fixture(params=[CODE, WITH_HOOK], ids=["lazy", "full"])
def do(request, serve):
    runtime = serve(request.param)

    def do(expression, *args, headers=(), **options):
        return runtime.call(*args, headers={"X-Do": expression, **dict(headers)}, **options)

    do.runtime = runtime
    return do


def test_results_become_what_flask_makes_of_them(do):
    for expression, status, content_type, body in [
        ("'h\\xe9'", 200, HTML, "hé"),
        ("b'raw'", 200, HTML, "raw"),
        ("{'b': 1, 'a': [2]}", 200, "application/json", '{"a":[2],"b":1}\n'),
        ("[day]", 200, "application/json", '["Thu, 02 Jan 2020 00:00:00 GMT"]\n'),
        ("'made', 201", 201, HTML, "made"),
        ("'odd', 299", 299, HTML, "odd"),
        ("'x', {'Content-Type': 'text/csv'}", 200, "text/csv", "x"),
        ("'x', 418, {'Content-Type': 'text/csv'}", 418, "text/csv", "x"),
        ("Response('r', 202, mimetype='a/b')", 202, "a/b", "r"),
        ("flask.jsonify(a=1)", 200, "application/json", '{"a":1}\n'),
        ("stream()", 200, HTML, "ab"),
        ("flask.stream_with_context(request.method for _ in 'ab')", 200, HTML, "GETGET"),
        ("async_stream()", 200, HTML, "ab"),
        ("async_method()", 200, HTML, "GET"),
        ("flask.send_file(io.BytesIO(b'file'), 'a/b')", 200, "a/b", "file"),
        ("flask.render_template_string('{{ request.path }}')", 200, HTML, "/"),
        ("flask.url_for('static', filename='a')", 200, HTML, "/static/a"),
        ("flask.copy_current_request_context(lambda: request.method)()", 200, HTML, "GET"),
        ("count()", 200, HTML, "1"),
        ("count()", 200, HTML, "1"),
    ]:  # fmt: skip
        reply = do(expression)
        seen = (reply.status, reply.headers["content-type"], reply.text)
        assert seen == (status, content_type, body), expression
    assert do("None").status == 204
    assert do("'dropped', 204").body == b""
    for status in (402, 403, 499, 507):
        assert do(f"abort({status})").status == status
    assert "pay up" in do("__import__('werkzeug').exceptions.abort(402, 'pay up')").text
    assert do("hook()").headers["x-hook"] == "ran"
    cookies = do("'', [('Set-Cookie', 'a=1'), ('Set-Cookie', 'b=2')]").fields
    assert [value for name, value in cookies if name == "set-cookie"] == ["a=1", "b=2"]
    do("remember()")
    assert do("session.update(a=1) or 'ok'").headers["set-cookie"].startswith("session=")


def test_the_request_is_flasks(do):
    for method in ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
        assert do("request.method", "/", method).text == method
    for path in ("/healthz", "/specialize", "/v2/specialize", "/static/a"):
        assert do("request.path", path, "POST").text == path
    assert do("[request.path, request.args['q']]", "/%C3%A9?q=a+b").json() == ["/é", "a b"]
    assert do("request.url", "/a?b=c").text == "http://localhost/a?b=c"
    as_json = {"Content-Type": "application/json"}
    assert do("request.json", "/", "POST", b'{"a":1}', headers=as_json).json() == {"a": 1}
    assert do("request.json", "/", "POST", b"{", headers=as_json).status == 400
    as_form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert do("request.form['a']", "/", "POST", b"a=1", headers=as_form).text == "1"
    both = "request.get_data(as_text=True) + request.form['a']"
    assert do(both, "/", "POST", b"a=1", headers=as_form).text == "a=11"
    upload = b'--x\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\nhi\r\n--x--\r\n'
    multipart = {"Content-Type": "multipart/form-data; boundary=x"}
    assert do("request.files['f'].read()", "/", "POST", upload, headers=multipart).text == "hi"


def test_a_failed_call_is_a_plain_500_and_the_instance_lives_on(do):
    for expression in (
        "1 / 0",
        "sys.exit(3)",
        "42",
        "fail_at_once()",
        "'', 102",
        "'', {'Bad Name': 'x'}",
    ):
        reply = do(expression)
        assert (reply.status, reply.headers["content-type"]) == (500, HTML), expression
        assert "Traceback" not in reply.text
    assert do("'alive'").text == "alive"
    assert "ZeroDivisionError" in do.runtime.log.read_text()


def test_a_function_cannot_break_the_framing_or_decline(do):
    forged = do("'', 503, {'x-fissile-DECLINED': '1', 'Transfer-Encoding': 'chunked'}")
    assert forged.status == 503
    assert not {"x-fissile-declined", "transfer-encoding"} & forged.headers.keys()
    wire = do.runtime.wire
    wire.send(request(method="HEAD", headers={"X-Do": "'four'"}))
    assert wire.head().headers["content-length"] == "4"
    assert do("'next'").text == "next"
    # The connection closes before the length that was promised.
    assert do("Response(stream(), headers={'Content-Length': '1'})").body == b""
    assert wire.file.read() == b""


def test_headers_of_the_router_are_hidden_and_cannot_be_forged(do):
    sent = {"X-Fissile-Debug": "1", "X_Fission_Params_Id": "forged", "trace_id": "7"}
    assert do("sorted(request.headers.keys())", headers=sent, start_by=0).status == 102
    assert do.runtime.wire.reply().json() == ["Host", "Trace-Id", "X-Do"]


def test_a_request_that_came_over_tls_says_so(do):
    assert do("request.scheme").text == "http"
    assert do("request.scheme", headers={"X-Forwarded-Proto": "https"}).text == "https"


def test_the_body_is_there_before_and_after_the_headers_are_read(serve):
    runtime = serve("""
        def main():
            from flask import request
            return [request.get_data(as_text=True), request.json, request.data.decode()]
    """)
    reply = runtime.call("/", "POST", b"[1]", {"Content-Type": "application/json"})
    assert reply.json() == ["[1]", [1], "[1]"]


def test_debug_shows_only_the_users_frames(serve):
    runtime = serve(
        """
        import json
        def main():
            return json.loads("{")
        """,
        sourceName="hello.py",
    )
    reply = runtime.call(headers={"X-Fissile-Debug": "1"})
    assert (reply.status, reply.headers["content-type"]) == (500, "text/plain; charset=utf-8")
    assert 'File "hello.py", line 4, in main\n    return json.loads("{")' in reply.text
    assert reply.text.count('File "') == 1
    assert "JSONDecodeError" in reply.text


@pytest.mark.parametrize("calls_at_once", [1, 4])
def test_async_handlers_share_a_loop_that_runs_between_calls(serve, calls_at_once):
    runtime = serve(
        """
        import asyncio, sys
        from flask import request
        loop = asyncio.get_event_loop()
        tasks = []
        async def later():
            await asyncio.sleep(0.01)
            print("in the background")
        async def main():
            if request.path == "/exit":
                sys.exit(1)
            tasks.append(asyncio.create_task(later()))
            return [request.path, asyncio.get_running_loop() is loop]
        """,
        requestsPerPod=calls_at_once,
    )
    assert runtime.call("/a").json() == ["/a", True]
    eventually(lambda: "in the background" in runtime.log.read_text())
    assert runtime.call("/exit").status == 500
    assert runtime.call("/b").json() == ["/b", True]


def test_a_handler_can_use_worker_processes(serve):
    runtime = serve("""
        import multiprocessing, os, sys, time
        def main():
            worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
            worker.start()
            worker.terminate()
            worker.join()
            if (pid := os.fork()) == 0:
                sys.exit(7)
            return [worker.exitcode, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])]
    """)
    assert runtime.call().json() == [-15, 7]
    assert runtime.call().json() == [-15, 7]
