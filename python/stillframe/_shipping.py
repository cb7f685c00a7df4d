"""Takes snapshots to other machines and other programs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from stillframe._command import call
from stillframe._options import PathArg, Trust, UnpackOptions
from stillframe._results import Exported, Packed, decode
from stillframe._snapshot import Snapshot, trusting
from stillframe._steps import Steps, blocking
from stillframe._words import flags, optional_path, snapshot_word, text_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


@blocking
def pack(
    snapshot: PathArg,
    out: PathArg | None = None,
    *,
    oci: PathArg | None = None,
    base: PathArg | None = None,
    **options: Unpack[Trust],
) -> Steps[Packed]:
    """Writes a snapshot as the archive `out`, or as an image at `oci`, which is `DIR[:TAG]`.

    It leaves out the files that the snapshot `base` has, which `unpack` then needs in its store.
    """
    old = None if base is None else snapshot_word(base)
    words = flags(trusting(snapshot, options), Trust, output=out, oci=oci, base=old)
    return decode(Packed, (yield from call("pack", snapshot_word(snapshot), *words)))


@blocking
def unpack(
    file: PathArg | None = None,
    *,
    oci: PathArg | None = None,
    out: PathArg | None = None,
    **options: Unpack[UnpackOptions],
) -> Steps[Snapshot]:
    """Makes a snapshot, at `out` or else in the store, from a trusted archive or image."""
    words = flags(options, UnpackOptions, output=out, oci=oci)
    return decode(Snapshot, (yield from call("unpack", *optional_path(file), *words)))


@blocking
def export(
    snapshot: PathArg,
    out: PathArg,
    *,
    format: Literal["checksums", "in-toto"],
    **options: Unpack[Trust],
) -> Steps[Exported]:
    """Writes a snapshot's manifest to `out`, as a checksum list or an in-toto Statement."""
    words = flags(trusting(snapshot, options), Trust, output=text_of(out), format=format)
    return decode(Exported, (yield from call("export", snapshot_word(snapshot), *words)))
