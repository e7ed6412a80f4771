import json
import shlex
from types import SimpleNamespace

import pytest

from fairfront import cli
from fairfront.io.tables import delimited, source


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, with chunks so small that every file has several."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(source, "CHUNK_CELLS", 5000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_000)

    def command(line, code=0):
        try:
            found = cli.run(shlex.split(line))
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert found == code, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if out and "--json" in line else None)

    return command
