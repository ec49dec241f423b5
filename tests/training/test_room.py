"""The cache's bound, on entries of 20,256 bytes."""

import errno
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fairattn import FairattnError
from fairattn.cost.amount import Cost
from fairattn.support.sharing_work import Team
from fairattn.training.encoding import cache, room

LAYOUT = cache.Layout(np.full(4, 25), 100)
OTHER_RUN = """
import sys
from fairattn.training.encoding import cache, room
with room.holding_claims():
    print(room.claim(cache.features_folder(), {"a" * 24: 20256, "f" * 24: 20256}), flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def _three_fit(monkeypatch):
    monkeypatch.setenv("FAIRATTN_CACHE_GB", "0.00007")


def use(*letters):
    for letter in letters:
        cache.open_or_fill(letter * 24, "toy", LAYOUT, [np.arange(4)], lambda _: [np.ones((4, 25, 100), "f2")], Cost)


def held():
    return "".join(sorted(path.name[0] for path in cache.features_folder().glob("*/")))


def test_the_least_recently_used_entries_go_and_no_more_than_need_be():
    use(*"bac", "b", "d")
    assert held() == "bcd"
    use("e")
    assert held() == "bde"


def test_a_run_keeps_what_it_has_read_and_what_it_has_reserved_until_it_ends():
    use("a")
    with room.holding_claims(), ThreadPoolExecutor(1) as another_run:
        cache.reserve({"a" * 24: LAYOUT.size}, Team())
        use("b")
        another_run.submit(use, *"cde").result()
        assert held() == "abe"
        use("f")
        with pytest.raises(cache.CannotCache, match=r"need 0\.0000811 GB .* bound is 0\.00007 GB"):
            use("c")
    use("c")
    assert held() == "bcf"


def test_another_process_holds_its_room_until_it_is_killed():
    use("a")
    with subprocess.Popen([sys.executable, "-c", OTHER_RUN], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline().strip() == b"None"
        use(*"bc")
        assert held() == "ac"  # the third place is kept for an entry that it has not begun
        other.kill()
    use(*"de")
    assert held() == "cde"


def test_a_full_disk_takes_old_entries_but_none_in_vain(monkeypatch, tmp_path):
    use(*"ab")
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: nearly_full)
    monkeypatch.setattr(room, "SPARE_BYTES", 0)
    with pytest.raises(FairattnError, match=r"need 0\.00005 GB, and .* has 0\.0000416 GB free"):
        cache.reserve({"c" * 24: 50_000}, Team())
    assert held() == "ab"
    use("c")
    assert held() == "bc"


def test_a_disk_without_room_for_a_lock_names_the_room_needed(monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(room, "FileLock", refuse)
    with pytest.raises(FairattnError, match="need 2 GB"):
        cache.reserve({"a" * 24: 2 * 10**9}, Team())


def test_what_holds_no_tokens_is_never_deleted():
    (cache.features_folder() / ("0" * 24)).mkdir(parents=True)  # as a diffusion model's
    use(*"abcd")
    assert held() == "0bcd"


def test_the_command_shows_the_bound(cli, monkeypatch):
    monkeypatch.delenv("FAIRATTN_CACHE_GB")
    assert "0.00 GB of at most 50 GB" in cli("cache")[1]
    for wrong in ("lots", "-1", "nan"):
        monkeypatch.setenv("FAIRATTN_CACHE_GB", wrong)
        status, _, said = cli("cache", "list")
        assert (status, f"FAIRATTN_CACHE_GB is '{wrong}'" in said) == (2, True)
