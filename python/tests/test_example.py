import subprocess
import sys
from pathlib import Path

HARNESS = Path(__file__).parents[2] / "examples/harness.py"


def test_the_harness_scores_each_task(bubblewrap, tasks, commit):
    commit("repo")
    task = "- {id: %s, repo: %s, stillframe: {hidden: [{from: oracles, source: t1, target: t}]}}\n"
    repos = {"fix": "repo", "cheat": "repo", "lost": "missing"}
    tasks.write_text("".join(task % pair for pair in repos.items()))
    agent = "sh -c 'if grep fix; then echo 42 > answer; else touch cheat.log; fi'"
    done = subprocess.run(
        [sys.executable, "-W", "error", HARNESS, tasks, agent, "sh t/check"],
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith("fix: passed\ncheat: failed\nlost: error: "), done.stderr
    assert done.returncode == 1
    assert "+42" in Path("runs/fix/attempt.patch").read_text()
    assert Path("runs/fix/agent.log").read_text() == "fix\n"


def test_the_harness_stays_short():
    assert len(HARNESS.read_text("utf-8").splitlines()) < 40
