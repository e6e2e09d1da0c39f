import pytest

from tests.dnn.workflow.samples import events, write_csv


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv("events.csv", events())
