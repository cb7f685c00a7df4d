"""Scores an agent on every task of a file: harness.py TASKS.yaml 'AGENT…' 'TESTS…'"""

import asyncio
import shlex
import sys
from pathlib import Path

from stillframe import Snapshot, aio


async def attempt(task: str, snapshot: Snapshot, agent: list[str], tests: list[str]) -> str:
    async with aio.Workspace(snapshot, f"runs/{task}/work", writable_mounts=True) as work:
        with open(f"runs/{task}/agent.log", "wb") as log:
            ran = await work.run(agent, input=task, log=log, timeout="30m")
        patch = await work.patch(out=Path(f"runs/{task}/attempt.patch"))
        await work.reset_to(patch)  # Leave this out to grade the workspace as the agent left it.
        graded = await work.grade(tests, timeout="10m", no_network=True)
    verdict = "passed" if graded.ok else "timed out" if graded.timed_out else "failed"
    return f"{verdict} (the agent ran out of time)" if ran.timed_out else verdict


async def main(file: str, agent: list[str], tests: list[str]) -> int:
    tasks = await aio.capture_tasks(file, checkout=True, tag="suite/{task}")
    slots = asyncio.Semaphore(4)

    async def score(task: str) -> str:
        async with slots:
            return await attempt(task, tasks[task], agent, tests)

    scores = await asyncio.gather(*map(score, tasks), return_exceptions=True)
    for task, verdict in zip(tasks, scores, strict=True):
        # An error means that the task was not graded, which is not the agent's failure.
        print(f"{task}: {verdict}" if isinstance(verdict, str) else f"{task}: error: {verdict}")
    return 0 if all(isinstance(verdict, str) for verdict in scores) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1], *map(shlex.split, sys.argv[2:]))))
