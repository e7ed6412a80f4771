import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from fairfront.atomic import writing


def write(path, text="new"):
    with writing(path) as draft:
        draft.write_text(text)


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "a.csv").touch(0o600)
    write(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and path.read_text() == "new"


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_kept_and_its_file_is_written(tmp_path, link):
    (real := tmp_path / "real.dat").write_text("old")
    link(real, path := tmp_path / "a.csv")
    with pytest.raises(KeyboardInterrupt), writing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert draft.suffix == ".csv" and real.read_text() == "old"
    write(path)
    assert path.samefile(real) and real.read_text() == "new"


def test_a_pipe_is_kept_and_its_reader_gets_the_content(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(path.read_text)
        write(path)
    assert path.is_fifo() and read.result() == "new"
