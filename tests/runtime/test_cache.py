from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from alveus.runtime.cache import Cache, Entry, content_digest

VALUES = np.arange(1000, dtype=np.float32).reshape(10, 100).T


def entry():
    return Entry({"values": VALUES}, {"note": "kept"})


def test_work_is_done_once_for_each_key(tmp_path):
    cache, built = Cache(tmp_path), []
    for key in ["a", "b", "a"]:
        found = cache.fetch("kind", key, lambda key=key: built.append(key) or entry())
        assert np.array_equal(found.arrays["values"], VALUES) and found.facts == {"note": "kept"}
    assert built == ["a", "b"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-7],
        lambda data: data[:-7] + bytes([data[-7] ^ 1]) + data[-6:],
        lambda data: data.replace(b"kept", b"lost"),
        lambda data: data.replace(b"[100,10]", b"[10,100]"),
    ],
)
def test_a_damaged_entry_is_made_again(tmp_path, damage):
    cache = Cache(tmp_path)
    cache.fetch("kind", 1, entry)
    sound = cache.path("kind", 1).read_bytes()
    assert damage(sound) != sound
    cache.path("kind", 1).write_bytes(damage(sound))
    found = cache.fetch("kind", 1, entry)
    assert np.array_equal(found.arrays["values"], VALUES) and found.facts == {"note": "kept"}


def test_many_writers_can_share_a_cache(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: Cache(tmp_path).fetch("kind", n // 8, entry), range(64)))
    assert all(np.array_equal(each.arrays["values"], VALUES) for each in found)
    assert Cache(tmp_path).contents()["kind"][0] == 8


def test_clearing_spares_files_that_are_not_entries(tmp_path):
    cache = Cache(tmp_path)
    cache.fetch("kind", 1, entry)
    (tmp_path / "kind/fold-01.safetensors").write_text("mine")
    cache.clear()
    assert [path.name for path in (tmp_path / "kind").iterdir()] == ["fold-01.safetensors"]


def test_content_not_name_makes_the_digest(tmp_path):
    for name, text in {"a": "same", "b": "same", "c": "other"}.items():
        (tmp_path / name).write_text(text)
    a, b, c = (content_digest([tmp_path / name]) for name in "abc")
    assert a == b != c
