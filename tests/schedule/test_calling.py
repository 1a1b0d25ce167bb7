"""Functions that call, submit, reject and ask for a later try, in the real runtime."""

from concurrent.futures import ThreadPoolExecutor

import pytest

TRACE = "0af7651916cd43dd8448eb211c80319c"
HEADERS = "return {name.lower(): value for name, value in request.headers}"


def test_a_call_carries_the_trace_the_depth_and_the_cause(scripts):
    sent = {"traceparent": f"00-{TRACE}-b7ad6b7169203331-01", "X-Fission-Request-ID": "outer"}
    inner = f"return call('one', {HEADERS!r}, headers={{'X-Own': 'é'}})['value']"
    answer = scripts.client.invoke("one", f"return call('two', {inner!r})['value']", headers=sent)
    seen = answer.json()["value"]
    assert TRACE in seen["traceparent"]
    assert seen["x-fission-invocation-depth"] == "2"
    assert seen["x-own"].encode("latin-1").decode() == "é"
    steps = scripts.json("trace", "outer")["invocations"]
    assert [(it["function"], it["depth"]) for it in steps] == [("one", 0), ("two", 1), ("one", 2)]


def test_a_callee_that_does_not_exist_is_warned_about(scripts, platform):
    done = platform.cli("fn", "update", "--name", "two", "--calls", "one,typo")
    platform.cli("fn", "update", "--name", "two", "--calls", "one")
    assert "may call function 'typo', which does not exist" in done.stderr


def test_a_large_answer_arrives_whole(scripts):
    assert scripts.value("""return len(call("two", "return 'x' * 5_000_000")["value"])""") == 5e6


@pytest.mark.parametrize(
    ("caller", "script", "status", "words"),
    [
        ("one", "call('missing')", 404, "no function 'missing' in namespace 'default'"),
        ("one", "submit('../two')", 404, "no function '../two'"),
        ("one", "call('two:beta')", 404, "no function 'two:beta'"),
        ("two", "call('single')", 403, "may call one; add `--calls single`"),
        ("two", "submit('single')", 403, "add `--calls single`"),
        ("single", "publish('a', 'x')", 403, "may publish to no topic"),
        ("one", "call('two', '1 / 0')", 500, "ZeroDivisionError"),
        ("one", "call('two', 'os._exit(1)')", 500, "exited"),
        ("one", "call('two', 'raise Reject(\"no way\")')", 422, "answered 422: no way"),
        ("one", "call('two', 'time.sleep(0.5)', timeout='100ms')", 50, "within 0.1 s"),
        ("one", "call('two', object())", None, "must be text, bytes or a JSON value"),
        ("one", "Handle('nonsense').result()", 404, "no async call 'nonsense'"),
        ("single", "call('single', 'pass')", 508, "raise its --concurrency, or use submit"),
        ("single", "submit('single', 'pass').result()", 504, "own timeout of 3 s"),
    ],
)
def test_what_cannot_work_says_why(scripts, caller, script, status, words):
    answer = scripts.run(script, caller)
    assert str(answer["status"]).startswith(str(status))
    assert words in answer["error"]


def test_a_cycle_through_another_function_is_refused_when_it_cannot_start(scripts):
    inner = "return call('single', 'pass')"
    answer = scripts.value(f"return call('one', {inner!r})", "single")
    assert (answer["status"], "would never start" in answer["error"]) == (508, True)


def test_a_function_calls_itself_while_it_has_instances_to_spare(scripts):
    inner = "return call('one', 'return os.getpid()')['value'], os.getpid()"
    pids = scripts.value(f"return [*call('one', {inner!r})['value'], os.getpid()]")
    assert len(set(pids)) == 3


def test_callers_that_fill_their_own_pool_do_not_wait_for_each_other(scripts, tmp_path):
    scripts.create("pair", "--calls", "pair", "--concurrency", "2")
    script = f"""
        open("{tmp_path}/" + str(os.getpid()), "w").close()
        while len(os.listdir("{tmp_path}")) < 2:
            time.sleep(0.01)
        return call("pair", "return 1")["value"]
    """
    with ThreadPoolExecutor(2) as threads:
        answers = list(threads.map(scripts.run, [script] * 2, ["pair"] * 2))
    assert sorted(it.get("status") or it["value"] for it in answers) == [1, 508]


def test_the_loop_goes_on_during_async_calls(scripts, tmp_path):
    waiting = f"while not os.path.exists('{tmp_path}/open'): time.sleep(0.01)\nreturn 7"
    value = scripts.value(f"""
        first = asyncio.ensure_future(call_async("two", {waiting!r}))
        handle = await submit_async("two", "return 8")
        second = await handle.result_async()
        open("{tmp_path}/open", "w").close()
        return [await first, second]
    """)
    assert value == [{"value": 7}, {"value": 8}]


def test_a_submitted_call_has_a_result_and_continues_the_chain(scripts):
    seen = scripts.value(f"return submit('two', {HEADERS!r}, delay='50ms').result()['value']")
    assert seen["x-fission-invocation-depth"] == "1"
    answer = scripts.run("submit('two', 'raise Reject(\"too dear\")').result()")
    assert (answer["status"], "(Http4xx): too dear" in answer["error"]) == (422, True)


def test_an_id_makes_one_call_until_that_is_cancelled(scripts):
    script = "return submit('two', 'return time.time()', id='same', delay={!r}).id"
    call_id = scripts.value(script.format("1h"))
    assert scripts.value(script.format(0), "single") == call_id
    assert scripts.run(f"Handle({call_id!r}).result(timeout=0.05)")["kind"] == "TimeoutError"
    assert scripts.value(f"return [Handle({call_id!r}).cancel() for _ in 'ab']") == [True, True]
    assert scripts.run(f"Handle({call_id!r}).result()")["kind"] == "CallCancelled"

    again = "h = submit('two', 'return time.time()', id='same'); return h.result(), h.cancel()"
    first = scripts.value(again)
    assert first[1] is False
    assert scripts.value(again) == first


def test_a_call_is_found_by_the_id_that_it_was_submitted_with(scripts):
    submit = "h = submit('two', 'return 5', id='é /%41', delay={!r})\n"
    handle = "Handle('é /%41', function={!r})".format
    cancel = f"return [{handle('one')}.cancel(), {handle('two')}.cancel(), h.cancel()]"
    assert scripts.value(submit.format("3d") + cancel) == [False, True, True]

    call_id = scripts.value(submit.format("3d") + "return h.id")
    scripts.platform.cli("delayed", "cancel", "--function", "two", "--id", "é /%41")
    assert scripts.client.result(call_id).state == "cancelled"

    results = f"return [{handle('two')}.result(), Handle(h.id, function='two').result()]"
    assert scripts.value(submit.format(0) + results) == [{"value": 5}] * 2
    assert scripts.run(f"{handle('two')}.result()", "two")["status"] == 403


def test_a_repeat_of_the_calling_event_submits_once(scripts, tmp_path):
    note = f"open('{tmp_path}/runs', 'a').write('x')"
    call_id = scripts.submit(f"""
        handles = [submit("two", {note!r}), submit("two", {note!r})]
        [handle.result() for handle in handles]
        if attempt == 1:
            raise RetryAfter(0)
    """)
    result = scripts.client.result(call_id, wait=30)
    assert (result.attempts, result.response.json()) == (2, {"value": None})
    assert (tmp_path / "runs").read_text() == "xx"


def test_reject_makes_a_dead_letter_at_once_with_its_reason(scripts):
    letter = scripts.dead_letter(scripts.submit("raise Reject('über the\\nlimit')"))
    assert (letter["reason"], letter["attempts"]) == ("Http4xx", 1)
    assert letter["message"] == "the function rejected it: über the limit"


def test_retry_after_spends_no_attempt_and_ends_at_the_maximum_age(scripts):
    patient = scripts.submit("if attempt < 8: raise RetryAfter('100ms')")
    letter = scripts.dead_letter(scripts.submit("raise RetryAfter('7h')"))
    assert letter["reason"] == "EventAgeExceeded"
    assert "another try in 7h, which is past its maximum age" in letter["message"]
    result = scripts.client.result(patient, wait=30)
    assert (result.state, result.attempts) == ("succeeded", 8)
    assert "attempt 7: 503 RetryAfter 100ms," in scripts.platform.cli("trace", patient).stdout
    direct = scripts.client.invoke("one", "raise RetryAfter(1.5)")
    assert (direct.status, direct.headers["retry-after"]) == (503, "2")
