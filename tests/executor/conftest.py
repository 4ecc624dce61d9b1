import pytest
from harness import Desk


@pytest.fixture
def desk(tmp_path):
    own = Desk(tmp_path)
    yield own
    for process in own.started:
        process.kill()
        process.wait()
