"""The key that signs, and the list of keys that are trusted."""

from __future__ import annotations

from stillframe._command import call
from stillframe._options import PathArg
from stillframe._results import Key, decode
from stillframe._steps import Steps, blocking
from stillframe._words import flags


@blocking
def key(key: PathArg | None = None) -> Steps[Key]:
    """The public half of `key`, or else of the key that captures use, which is made if need be."""
    return decode(Key, (yield from call("key", *flags({}, key=key))))
