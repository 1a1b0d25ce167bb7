import traceback

import pytest
from pydantic import ValidationError

from fissile.model.errors import Invalid
from fissile.model.resources.configuration import ConfigMap, Secret

NAMED = {"metadata": {"name": "db"}}


def test_string_data_moves_into_data_and_wins():
    secret, _ = Secret.parse(NAMED | {"data": {"a": "YQ==", "b": "Yg=="}, "stringData": {"b": "é"}})
    assert secret.files() == {"a": b"a", "b": "é".encode()}
    assert "stringData" not in secret.to_json()


def test_a_configmap_holds_text_and_bytes():
    config, _ = ConfigMap.parse(NAMED | {"data": {"A": "", "a": "x"}, "binaryData": {"b": "/wA="}})
    assert config.files() == {"A": b"", "a": b"x", "b": b"\xff\0"}


def test_values_stay_out_of_reprs():
    secret, _ = Secret.parse(NAMED | {"stringData": {"password": "hunter2"}})
    config, _ = ConfigMap.parse(NAMED | {"data": {"password": "hunter2"}})
    shown = f"{secret} {secret!r} {config} {config!r}"
    assert "hunter2" not in shown
    assert secret.data["password"] not in shown


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        (Secret, {"data": {"password": "hunter2!"}}, "data.password: must be base64"),
        (Secret, {"data": "hunter2"}, "data: must be a mapping"),
        (Secret, {"stringData": {"password": ["hunter2"]}}, "stringData.password: must be text"),
        (Secret, {"stringData": {"a": "hunter2\ud800"}}, "broken Unicode"),
        (Secret, {"stringData": {"a": "hunter2" * 150_000}}, "over the limit"),
        (Secret, {"stringData": {"a": "hunter2"}, "metadata": {"name": "A"}}, "metadata.name"),
        *(
            (Secret, {"stringData": {key: "hunter2"}}, "not a key")
            for key in ["a/b", "..", ".", ""]
        ),
        (ConfigMap, {"data": {"a": "hunter2"}, "binaryData": {"a": "YQ=="}}, "in data too"),
    ],
)
def test_errors_name_the_cause_but_no_value(kind, fields, cause):
    with pytest.raises(Invalid, match=cause) as refused:
        kind.parse(NAMED | fields)
    with pytest.raises(ValidationError) as unreadable:
        kind.model_validate(NAMED | fields)
    for error in (refused.value, unreadable.value):
        assert "hunter2" not in "".join(traceback.format_exception(error))


def test_an_immutable_secret_keeps_its_values():
    def secret(value, **fields):
        return Secret.parse(NAMED | {"stringData": {"a": value}} | fields)[0]

    secret("new").check_update(secret("old"))
    for changed in (secret("new", immutable=True), secret("old")):
        with pytest.raises(Invalid, match="immutable"):
            changed.check_update(secret("old", immutable=True))
