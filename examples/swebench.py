"""Runs SWE-bench's instances as stillframe tasks, with no container.

    swebench.py tasks instances.jsonl recipes.json suite
    stillframe build suite/tasks.json --tag 'swe/{task}'
    swebench.py report instances.jsonl predictions.jsonl reports

The recipes say how each project is installed and tested. They map a repository, then
REPOSITORY@VERSION, and then an instance's id to keys of a task, and the later ones win:

    {"owner/project": {
        "repo": "clones/project",
        "sandbox_dependencies": [".venv"],
        "stillframe": {
            "setup": ["python3 -m venv .venv", ".venv/bin/pip install -e . pytest"],
            "test": {"run": ".venv/bin/pytest --junitxml=r.xml {tests}", "report": "r.xml"}}}}

`{tests}` stands for the Python files that the instance's test patch leaves. The published lists
of tests are not used, since `build` finds the required ones itself.
"""

import argparse
import json
import re
import shlex
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import stillframe

Json = dict[str, Any]


def rows_in(file: Path) -> list[Json]:
    """Reads JSON Lines, a list, or a mapping by instance id."""
    text = file.read_text("utf-8-sig")
    try:
        whole = json.loads(text)
    except json.JSONDecodeError:
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    if isinstance(whole, list):
        return whole
    if "instance_id" in whole:
        return [whole]
    return [{"instance_id": name, **row} for name, row in whole.items()]


def merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


def file_name(text: str) -> str:
    return re.sub(r"[^\w.-]", "__", text)


def task_of(instance: Json, recipes: Json, home: Path, folder: Path) -> Json:
    """Writes the instance's patches into `folder`. The recipes' paths are relative to `home`."""
    name, repo = instance["instance_id"], instance["repo"]
    task: Json = {}
    for key in (repo, f"{repo}@{instance.get('version')}", name):
        task = merged(task, recipes.get(key, {}))
    if "repo" not in task or "run" not in task.get("stillframe", {}).get("test", {}):
        sys.exit(f"error: no recipe gives {name} a repo and a stillframe.test.run")
    patches = {kind: f"{file_name(name)}.{kind}" for kind in ("patch", "test_patch")}
    for kind, file in patches.items():
        (folder / file).write_bytes(instance[kind].encode())
    tests = re.findall(r"^\+\+\+ b/(.*\.py)\t?$", instance["test_patch"], re.MULTILINE)
    own = task["stillframe"]
    filled = {
        "hidden": [{"patch": patches["test_patch"]}],
        "solution": {"patch": patches["patch"]},
        "test": {"run": own["test"]["run"].replace("{tests}", shlex.join(tests))},
    }
    if "system" in own:
        filled["system"] = str(home / Path(own["system"]).expanduser())
    clone = str(home / Path(task["repo"]).expanduser())
    ours = {"id": name, "repo": clone, "ref": instance["base_commit"], "stillframe": filled}
    return dict(merged(task, ours))


def write_tasks(arguments: argparse.Namespace) -> int:
    recipes = json.loads(arguments.recipes.read_text("utf-8-sig"))
    home, folder = arguments.recipes.parent.absolute(), arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    tasks = [task_of(row, recipes, home, folder) for row in rows_in(arguments.instances)]
    (folder / "tasks.json").write_text(json.dumps(tasks, indent=1), "utf-8")
    print(folder / "tasks.json")
    return 0


def outcome_of(prediction: Json, tag: str) -> str:
    name, patch = prediction["instance_id"], prediction["model_patch"]
    if not patch:
        return "empty_patch"
    try:
        graded = stillframe.grade(tag.replace("{task}", name), patch=patch.encode(errors="replace"))
    except stillframe.StillframeError as error:
        print(f"{name}: error: {error}", file=sys.stderr)
        return "error"
    print(f"{name}: {graded.reason or 'resolved'}", file=sys.stderr)
    return "resolved" if graded.resolved else "unresolved"


def report_of(outcomes: dict[str, str], instances: set[str]) -> Json:
    kinds = ("resolved", "unresolved", "empty_patch", "error")
    ids = {kind: sorted(name for name in outcomes if outcomes[name] == kind) for kind in kinds}
    ids["submitted"] = sorted(outcomes)
    ids["completed"] = sorted(ids["resolved"] + ids["unresolved"])
    return {
        "total_instances": len(instances),
        **{f"{kind}_instances": len(names) for kind, names in ids.items()},
        **{f"{kind}_ids": names for kind, names in ids.items()},
        "incomplete_ids": sorted(instances - outcomes.keys()),
        "schema_version": 2,
    }


def write_reports(arguments: argparse.Namespace) -> int:
    """Writes a report for each model. Fails if any prediction was not graded."""
    instances = {row["instance_id"] for row in rows_in(arguments.instances)}
    models: dict[str, dict[str, Json]] = defaultdict(dict)
    for row in rows_in(arguments.predictions):
        name, model = row["instance_id"], file_name(row["model_name_or_path"])
        if name in models[model]:
            sys.exit(f"error: {model} has two predictions for {name}")
        if name in instances:
            models[model][name] = row
    arguments.folder.mkdir(parents=True, exist_ok=True)
    errors = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for model, rows in models.items():
            outcomes = pool.map(lambda row: outcome_of(row, arguments.tag), rows.values())
            report = report_of(dict(zip(rows, outcomes, strict=True)), instances)
            (arguments.folder / f"{model}.json").write_text(json.dumps(report, indent=1), "utf-8")
            print(f"{model}: {report['resolved_instances']} of {len(rows)} resolved")
            errors += report["error_instances"]
    return 1 if errors else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True, metavar="{tasks,report}")
    tasks, report = commands.add_parser("tasks"), commands.add_parser("report")
    for command, given in [(tasks, "recipes"), (report, "predictions")]:
        for name in ("instances", given, "folder"):
            command.add_argument(name, type=Path)
    report.add_argument("--tag", default="swe/{task}", help="as it was given to build")
    report.add_argument("--jobs", type=int, default=1)
    tasks.set_defaults(run=write_tasks)
    report.set_defaults(run=write_reports)
    arguments = parser.parse_args()
    try:
        return int(arguments.run(arguments))
    except KeyError as key:
        sys.exit(f"error: an instance or a prediction lacks the key {key}")
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot read the input: {error}")


if __name__ == "__main__":
    sys.exit(main())
