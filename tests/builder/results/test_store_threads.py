"""Cells that are built at once read one store."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from builder.results.store import Store
from tests.support.evidence import probe, record, result


@pytest.mark.parametrize("read", [Store.records, Store.summaries])
def test_a_reader_misses_nothing_while_another_is_halfway(tmp_path, read):
    """The warning about each broken link holds one reader in the middle of its listing."""
    halfway, finished, second = threading.Event(), threading.Event(), []

    def warn(text):
        if "0-first" in text:
            second.append(pool.submit(read, store))
            assert halfway.wait(60)
        else:
            halfway.set()
            assert finished.wait(60)

    store = Store(tmp_path, warn=warn)
    store.add_record(record())
    store.add_result(result(probe("wrong")))
    whole = read(Store(tmp_path))
    for name in ("0-first", "0-second"):
        (tmp_path / name).symlink_to("nowhere")
    with ThreadPoolExecutor(1) as pool:
        first = read(store)
        finished.set()
    assert len(whole) == 1
    assert first == second[0].result() == whole
