"""A gzip file is refused with as little unpacked as proves it too large, and never if it is within the limit."""

import gzip
import random

import pytest

import tfcompkit as tk
from tfcompkit.formats import disk

LIMIT = 2**20


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(disk, "FILE_BYTES", disk.FILE_BYTES._replace(value=LIMIT))
    monkeypatch.setattr(disk, "KEPT_UNMEASURED", disk.CHUNK)


@pytest.mark.parametrize("padding", [b"", b"\0", bytes(9)])
@pytest.mark.parametrize("parts", [[LIMIT], [LIMIT // 8] * 8, [LIMIT // 2, 0, 0, LIMIT // 4, LIMIT // 4]])
def test_the_limit_is_exact(parts, padding):
    data = b"".join(gzip.compress(b"a" * size, mtime=0) + padding for size in parts)
    assert disk.unzipped(data, "f") == b"a" * LIMIT
    with pytest.raises(tk.InputError, match="is too large:"):
        disk.unzipped(data + gzip.compress(b"a"), "f")


def test_a_gzip_file_that_is_stored_inside_counts_as_its_own_bytes():
    contents = random.Random(0).randbytes(LIMIT // 2) + gzip.compress(bytes(LIMIT)) * 3
    assert disk.unzipped(gzip.compress(contents, 0), "f") == contents


def test_the_stated_size_is_enough_to_refuse():
    with pytest.raises(tk.InputError, match="the size that it states"):
        disk.unzipped(gzip.compress(bytes(LIMIT + 1)), "f")


def test_a_file_that_is_cut_off_is_called_so():
    data = gzip.compress(random.Random(0).randbytes(LIMIT // 2))
    for size in range(len(data) - 20, len(data)):
        with pytest.raises(tk.InputError, match=r"damaged|cut off"):
            disk.unzipped(data[:size], "f")


def test_damage_that_is_found_while_measuring_is_called_so():
    data = gzip.compress(bytes(LIMIT // 2))
    with pytest.raises(tk.InputError, match="damaged"):
        disk.unzipped(data[:-8] + bytes(4) + data[-4:], "f")


def test_a_size_that_has_wrapped_is_not_believed():
    with pytest.raises(tk.InputError, match="is too large:"):
        disk.unzipped(gzip.compress(bytes(2 * LIMIT))[:-4] + bytes(4), "f")
