"""A large site is drawn by several processes. The test has a Python of its own, since pytest's may have threads."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="nothing forks")

DRAWS_TWICE = """
import sys
from pathlib import Path
from builder.matrix.project import Project
from builder.report import site
from builder.report.write import tabulate
from builder.results.store import Store

project = Project.load(Path(sys.argv[1]), None)
table = tabulate(project, Store.of(project), project.matrix.cells)
drawn_here = []
badge = site.badge
site.badge = lambda row: drawn_here.append(row) or badge(row)

site.WORTH_A_WORKER = 1
by_workers = list(site.site_files(project, table, None))
assert not drawn_here

site.WORTH_A_WORKER = len(table.rows)
alone = list(site.site_files(project, table, None))
assert len(drawn_here) == len(table.rows)
assert by_workers == alone
assert by_workers[-1][0] == "index.html"
"""


def test_workers_draw_the_same_site_as_one_process(nights):
    command = [sys.executable, "-c", DRAWS_TWICE, nights.root / "matrix.yaml"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
