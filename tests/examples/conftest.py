import pytest

from tests.support.postgres import MISSING, find_programs, running_postgres


@pytest.fixture
def postgres():
    with running_postgres(find_programs() or pytest.skip(MISSING)) as server:
        yield server
