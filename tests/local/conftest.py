import pytest
from vmcgbench.backends import Daemon


@pytest.fixture
def daemon():
    with Daemon() as running:
        yield running
        assert running.alive(), running.log()
        running.process.terminate()
        assert running.process.wait(30) == 0, running.log()
