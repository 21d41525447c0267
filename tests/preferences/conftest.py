import pytest


@pytest.fixture
def private_loader(tmp_path, monkeypatch):
    """Left alone, `datasets` caches in the user's home and reports each load to a download counter."""
    pytest.importorskip("datasets", reason="install '.[dev]' or '.[train]' to load the exports")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
