import pytest

from tests.boards.images import container_root
from tests.boards.machines import Container, booted


@pytest.fixture
def container(tmp_path):
    with booted(Container(container_root(), tmp_path)) as machine:
        yield machine
