"""Scores an agent on every task of a file: harness.py TASKS.yaml AGENT [ARGUMENT]..."""

import sys
from pathlib import Path

import stillframe

file, *agent = sys.argv[1:]
tasks = stillframe.build(file, tag="suite/{task}")
status = 0
for name in tasks:
    work = Path("runs", name, "work")
    try:
        ran = stillframe.exec(tasks[name], work, agent, reset=True, input=name, timeout="30m")
        work.with_name("agent.log").write_bytes(ran.output)
        graded = stillframe.grade(tasks[name], work, save_patch=work.with_name("attempt.patch"))
        print(f"{name}: {graded.reason or 'resolved'}")
    except stillframe.StillframeError as error:
        # The attempt was not graded, which is not the agent's failure.
        print(f"{name}: error: {error}")
        status = 1
sys.exit(status)
