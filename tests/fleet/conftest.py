import pytest

from edgekit.workflows.build import build
from tests.fleet.releases import Releases
from tests.support.models import color_classifier, write_color_pictures, write_recipe
from tests.support.sshd import HOST_PACKAGES, loopback_board


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    pictures = write_color_pictures(folder / "pictures", each=1)
    recipes = [write_recipe(folder / str(seed), color_classifier(seed=seed)) for seed in range(3)]
    return Releases(pictures, [build(recipe).bundle for recipe in recipes])


@pytest.fixture
def board(tmp_path):
    with loopback_board(tmp_path, pythonpath=[tmp_path / "site", *HOST_PACKAGES]) as started:
        (tmp_path / "site").mkdir()
        yield started
