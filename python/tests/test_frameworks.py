"""Inspect and Dask, each in a process of its own that has no network."""

import json
import os
import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

import stillframe

SCRIPTS = Path(__file__).parent / "frameworks"


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    yield
    assert list(Path("tmp").glob("stillframe-*")) == [] and stillframe.list_sandboxes() == ()


def test_inspects_own_checks_pass_but_for_those_that_need_other_users(built, offline, temporary):
    *failed, total = offline(SCRIPTS / "inspect_checks.py", "suite/t1").splitlines()
    expected = ["test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"]
    assert (failed, total) == ([f"failed {name}" for name in expected], "50 checks")


def test_an_evaluation_of_eight_samples_at_once_is_scored_by_grade(built, offline, temporary):
    at_once, scores = json.loads(offline(SCRIPTS / "inspect_eval.py"))
    right, wrong = ["C", None], ["I", "tests_failed"]
    assert (at_once, scores) == (8, [right, wrong, wrong, right] * 2)


def test_a_dask_cluster_that_loses_a_worker_gives_the_serial_verdicts(built, offline, fix):
    patches = {fix: None, fix.replace("+42", "+43"): "tests_failed", "rubbish": "bad_patch"}
    attempts = [("suite/t1", patch) for patch in patches] * 6 + [("suite/absent", fix)]
    reasons = json.loads(offline(SCRIPTS / "dask_fleet.py", json.dumps(attempts)))
    assert reasons == [*patches.values()] * 6 + ["not_found"]
    stores = [store for store in Path("stores").iterdir() if (store / "snapshots").exists()]
    assert len(stores) >= 2


def test_workers_that_share_a_store_unpack_each_image_once(built, fix, children):
    # The layout has the task under a tag of its own, and lacks the twin.
    stillframe.pack(built, oci="layout:mine")
    with ThreadPoolExecutor(4) as pool:
        results = stillframe.grade_all(
            [(built, fix)] * 4, pool, layout="layout", worker_store="far"
        )
        commands = [child.args[3] for child in children]
        assert [result.resolved for result in results] == [True] * 4
        assert (commands.count("pack"), commands.count("unpack")) == (2, 2)

        stillframe.remove(built.needs[0], store="far")
        [again] = stillframe.grade_all([(built, fix)], pool, layout="layout", worker_store="far")
        assert again.resolved


def test_a_layout_cannot_give_a_worker_another_task(built, fix):
    stillframe.pack(stillframe.capture("repo"), oci="other:image")
    stillframe.pack(built, oci="layout:image")

    def attempts():
        shutil.copytree("other", "layout", dirs_exist_ok=True)
        yield built, fix

    with ThreadPoolExecutor(1) as pool:
        [result] = stillframe.grade_all(attempts(), pool, layout="layout", worker_store="far")
    assert result.code == "unexpected_digest"


def test_one_failure_spoils_no_other_result(built, fix):
    attempts = [
        (built, Path("absent")),
        (built, fix),
        (stillframe.capture("repo"), fix),
        ("none", ""),
    ]
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        results = stillframe.grade_all(attempts, pool)
        assert [getattr(it, "code", "graded") for it in results] == [
            "not_found",
            "graded",
            "usage",
            "not_found",
        ]
        pool.submit(os._exit, 1)
        [lost] = stillframe.grade_all([(built, fix)], pool)
    assert isinstance(lost, stillframe.SystemFailure) and "BrokenProcessPool" in lost.message
