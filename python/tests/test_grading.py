import asyncio
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import stillframe
from stillframe import aio

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(*words):
    command = [sys.executable, "-W", "error", EXAMPLES / words[0], *words[1:]]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_built_task_is_graded_by_its_workspace_or_by_any_form_of_patch(built, fix):
    assert (built.proven, built.flaky, built.commands_run) == (True, (), 5)
    assert built.required == ("t::check",) and len(built.needs) == 1
    assert stillframe.exec(built, "work", ["sh", "-c", "echo 42 > answer; echo > conftest.py"]).ok
    graded = stillframe.grade(built, "work", save_patch="saved.patch", log="log")
    assert (graded.resolved, graded.reason) == (True, None)
    assert graded.tests == (stillframe.GradedTest(id="t::check", outcome="passed"),)
    assert graded.ignored == (Path("conftest.py"),)
    assert (graded.id, graded.hidden_id) == (built.id, built.hidden.id)
    assert pickle.loads(pickle.dumps(graded)) == graded
    for patch in [fix, fix.encode(), Path("saved.patch"), stillframe.patch(built, "work")]:
        assert stillframe.grade("suite/t1", patch=patch).resolved
    with pytest.raises(stillframe.InvalidInput, match="Path"):
        stillframe.grade(built, patch="saved.patch")


def test_an_attempt_that_fails_is_a_verdict(built):
    graded = asyncio.run(aio.grade(built, patch=""))
    assert (graded.resolved, graded.reason, graded.failed) == (False, "tests_failed", ("t::check",))
    assert stillframe.grade(built, patch="half a pair: \ud83d").reason == "bad_patch"
    with pytest.raises(TypeError):
        bool(graded)


def test_a_task_that_fails_raises_when_it_is_looked_up(bubblewrap, recipe, monkeypatch):
    bad = {**recipe, "id": "bad", "stillframe": {"setup": "echo $A $B; false"}}
    Path("tasks.json").write_text(json.dumps([bad, recipe]))
    monkeypatch.setenv("B", "passed")
    tasks = stillframe.build("tasks.json", env={"A": "set"}, pass_env="B", jobs=2)
    assert tasks["t1"].proven and list(tasks.failures) == ["bad"]
    with pytest.raises(stillframe.VerificationFailed, match="set passed"):
        tasks["bad"]
    assert list(stillframe.build("tasks.json", "t1")) == ["t1"]
    with pytest.raises(stillframe.InvalidInput):
        stillframe.build("tasks.json", [])


def test_the_harness_scores_each_task(bubblewrap, recipe):
    tasks = [{**recipe, "id": name} for name in ("fix", "cheat")] + [{"id": "lost", "repo": "none"}]
    Path("tasks.json").write_text(json.dumps(tasks))
    agent = "if grep fix; then echo 42 > answer; else echo true > check; fi"
    done = example("harness.py", "tasks.json", "sh", "-c", agent)
    assert done.stdout.startswith("fix: resolved\ncheat: tests_failed\nlost: error: "), done.stderr
    assert done.returncode == 1
    assert "+42" in Path("runs/fix/attempt.patch").read_text()
    assert Path("runs/fix/agent.log").read_text() == "fix\n"
    assert len((EXAMPLES / "harness.py").read_text("utf-8").splitlines()) < 25


@pytest.mark.parametrize("form", ["lines", "list", "mapping"])
def test_swebench_instances_become_tasks_and_predictions_a_report(bubblewrap, recipe, fix, form):
    test_patch = "--- /dev/null\n+++ b/a check.py\t\n@@ -0,0 +1 @@\n+grep -qx 42 answer\n"
    instance = {"repo": "o/p", "base_commit": "HEAD", "patch": fix, "test_patch": test_patch}
    names = [f"o__p-{number}" for number in range(4)]
    Path("instances.json").write_text(json.dumps([{**instance, "instance_id": n} for n in names]))
    own = {"repo": "repo", "stillframe": {"test": {"run": "false"}}}
    recipes = {"o/p": own, "o/p@None": {"stillframe": {"test": {"run": "sh {tests}"}}}}
    Path("recipes.json").write_text(json.dumps(recipes))
    assert example("swebench.py", "tasks", "instances.json", "recipes.json", "suite").stderr == ""
    assert not stillframe.build("suite/tasks.json", tag="swe/{task}").failures

    patches = dict(zip(names, [fix, fix.replace("+42", "+43"), None], strict=False))
    rows = [
        {"instance_id": name, "model_name_or_path": "a/model", "model_patch": patch}
        for name, patch in patches.items()
    ]
    text = {
        "lines": "\n".join(map(json.dumps, rows)),
        "list": json.dumps(rows),
        "mapping": json.dumps({row["instance_id"]: row for row in rows}),
    }
    Path("predictions").write_text(text[form])
    done = example("swebench.py", "report", "instances.json", "predictions", "reports")
    assert (done.stdout, done.returncode) == ("a__model: 1 of 3 resolved\n", 0), done.stderr
    report = json.loads(Path("reports/a__model.json").read_text())
    kinds = ["resolved", "unresolved", "empty_patch", "incomplete"]
    assert [report[f"{kind}_ids"] for kind in kinds] == [[name] for name in names]
