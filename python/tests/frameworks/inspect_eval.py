"""A whole evaluation, in which a mock model runs each sample's input in Inspect's bash tool."""

import json

import anyio
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash

from stillframe import aio
from stillframe.inspect import Config, resolved

FIX = "cat /tmp/from-setup given > answer"
ATTEMPTS = [FIX, "echo 43 > answer", "echo true > check", f"sleep 600 & {FIX}; mkdir -m 0 shut"] * 2
arrived = []


def answer(messages, *_):
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("mockllm/model", "done")
    else:
        output = ModelOutput.for_tool_call("mockllm/model", "bash", {"command": messages[0].text})
    # Without this the mock would download a tokenizer.
    output.usage = ModelUsage()
    return output


@solver
def wait_for_all():
    async def solve(state, _generate):
        arrived.append(len(await aio.list_sandboxes()))
        with anyio.fail_after(120):
            while len(arrived) < len(ATTEMPTS):
                await anyio.sleep(0.01)
        return state

    return solve


own = [None] * 7 + [("stillframe", Config(snapshot="suite/t1", copy_mounts=True))]
given = {"files": {"given": "2\n"}, "setup": "printf 4 > /tmp/from-setup"}
task = Task(
    dataset=[Sample(input=it, sandbox=box, **given) for it, box in zip(ATTEMPTS, own, strict=True)],
    solver=[wait_for_all(), use_tools(bash()), generate()],
    scorer=resolved(),
    sandbox=("stillframe", "suite/t1"),
)
model = get_model("mockllm/model", custom_outputs=answer)
[log] = eval(task, model=model, max_samples=8, log_dir="logs", display="none")
log = read_eval_log(log.location)
assert log.status == "success", log.error
scores = [sample.scores["resolved"] for sample in log.samples]
print(json.dumps([max(arrived), [[score.value, score.explanation] for score in scores]]))
