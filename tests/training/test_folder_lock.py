import os
from pathlib import Path

import pytest
from filelock import FileLock

from fairattn.errors import FairattnError
from fairattn.runs.folder import RunFolder


@pytest.mark.parametrize("system", ["posix", "windows"])
def test_a_refused_start_gives_its_own_message_and_leaves_no_folder(system, tmp_path, monkeypatch):
    unlink, is_open = os.unlink, False

    class WindowsLock(FileLock):
        """Its file is opened without FILE_SHARE_DELETE, and deleted once it is closed."""

        def acquire(self):
            nonlocal is_open
            Path(self.lock_file).touch()
            is_open = True

        def release(self, force=False):
            nonlocal is_open
            if is_open:
                is_open = False
                unlink(self.lock_file)

    def unlink_unless_open(path, **options):
        if is_open and Path(path).name == ".lock":
            raise PermissionError(13, "The file is being used by another process")
        unlink(path, **options)

    if system == "windows":
        monkeypatch.setattr("fairattn.runs.folder.FileLock", WindowsLock)
        monkeypatch.setattr(os, "unlink", unlink_unless_open)
    with pytest.raises(FairattnError, match="no such column"), RunFolder(tmp_path / "run").claimed():
        raise FairattnError("There is no such column.")
    assert not (tmp_path / "run").exists()
