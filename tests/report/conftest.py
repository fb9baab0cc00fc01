import pytest


@pytest.fixture(autouse=True)
def _no_earlier_results(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEKIT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
