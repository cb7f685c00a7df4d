"""The key that signs, and the list of keys that are trusted."""

from __future__ import annotations

from stillframe._command import call
from stillframe._options import PathArg
from stillframe._results import Key, Signers, decode
from stillframe._steps import Steps, blocking
from stillframe._words import flags, path_word, text_of


@blocking
def key(key: PathArg | None = None) -> Steps[Key]:
    """The public half of `key`, or else of the key that captures use, which is made if need be."""
    return decode(Key, (yield from call("key", *flags({}, key=key))))


@blocking
def trust_add(name: str, key: PathArg, *, allowed_signers: PathArg | None = None) -> Steps[Signers]:
    """Trusts the public key in the file `key`, in your own list or in `allowed_signers`."""
    return (yield from _trust("add", allowed_signers, text_of(name), path_word(key)))


@blocking
def trust_remove(name: str, *, allowed_signers: PathArg | None = None) -> Steps[Signers]:
    """Stops trusting the keys of `name`. If there are none, the result is not `changed`."""
    return (yield from _trust("remove", allowed_signers, text_of(name)))


@blocking
def trust_list(*, allowed_signers: PathArg | None = None) -> Steps[Signers]:
    """The signers whose snapshots are accepted."""
    return (yield from _trust("list", allowed_signers))


def _trust(action: str, allowed_signers: PathArg | None, *arguments: str) -> Steps[Signers]:
    words = flags({}, allowed_signers=allowed_signers)
    return decode(Signers, (yield from call("trust", action, *words, "--", *arguments)))
