"""Runs Inspect's own conformance checks, and prints the names of those that fail."""

import asyncio
import sys
import traceback

from inspect_ai.util._sandbox import self_check
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv


async def main():
    kind = registry_find_sandboxenv("stillframe")
    environments = await kind.sample_init("checks", sys.argv[1], {})

    async def check(name):
        try:
            await getattr(self_check, name)(environments["default"])
        except Exception:
            traceback.print_exc()
            print("failed", name)

    names = [name for name in dir(self_check) if name.startswith("test_")]
    # These mostly sleep, and use no file.
    slow = asyncio.gather(*(check(name) for name in names if "timeout" in name))
    for name in names:
        if "timeout" not in name:
            await check(name)
    await slow
    await kind.sample_cleanup("checks", sys.argv[1], environments, False)
    print(len(names), "checks")


asyncio.run(main())
