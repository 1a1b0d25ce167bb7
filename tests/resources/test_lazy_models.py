import pytest
from pydantic import PydanticUserError

from fissile.model.record import Record
from fissile.model.resources.model import Model


@pytest.mark.parametrize("base", [Record, Model])
def test_a_models_first_use_does_not_read_the_callers_variables(base):
    """On Python 3.13.0 that can crash the process."""

    class Lazy(base):
        value: "Local"  # noqa: F821

    def use(Local):  # noqa: N803
        return Lazy.model_validate({"value": 1})

    with pytest.raises(PydanticUserError, match="not fully defined"):
        use(int)
