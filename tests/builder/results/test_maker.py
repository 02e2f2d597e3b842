"""Which torchmatrix a result of `doctor` names, however that was installed."""

import io
import json
import zipfile

from builder.report.carried import wheel
from builder.results import maker
from tests.support.repositories import git

COMMIT = "a" * 40


def test_the_wheel_that_a_site_carries_names_the_commit_that_wrote_it(tmp_path, monkeypatch):
    here = maker.made_by()
    with zipfile.ZipFile(io.BytesIO(wheel.content())) as archive:
        archive.extractall(tmp_path, [name for name in archive.namelist() if name.startswith(wheel.INFO)])
    monkeypatch.setattr(maker, "SOURCE", tmp_path)
    assert maker.made_by() == here


def test_an_installation_in_a_users_repository_does_not_take_that_ones_commit(tmp_path, monkeypatch):
    git(tmp_path, "init", "--quiet")
    git(tmp_path, "commit", "--quiet", "--allow-empty", "--message", "The user's")
    info = tmp_path / "site-packages" / wheel.INFO
    info.mkdir(parents=True)
    monkeypatch.setattr(maker, "SOURCE", info.parent)
    assert maker.made_by()["commit"] is None
    (info / "direct_url.json").write_text(json.dumps({"vcs_info": {"commit_id": COMMIT}}))
    assert maker.made_by()["commit"] == COMMIT
