"""Cut the boards' subsets from the publishers' files: python -m benchmarks.subsets celeba|multinli SOURCE OUT.

benchmarks/subset_rows holds no picture and no text. For CelebA it has the part of each of the first 20,000 images, as
one digit. For MultiNLI it has five bytes of a hash of each row, since not every copy has the publisher's row IDs.
"""

import hashlib
import json
import sys
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from fairattn.errors import FairattnError
from fairattn.support.files import read_json, replacing, write_text

ROWS = Path(__file__).with_name("subset_rows")
KEY_BYTES = 5
_PICTURES, _ATTRIBUTES = "img_align_celeba", "list_attr_celeba.txt"
_FIELDS = ("sentence1", "sentence2", "gold_label")


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise FairattnError(f"{path} does not exist. Give the folder that holds the publisher's {path.name}.")
    return path


def cut_celeba(source: Path, out: Path) -> Iterator[bytes]:
    """Writes the subset, and yields what its checksum covers."""
    parts = "".join((ROWS / "celeba-parts.txt").read_text().split())
    names = [f"{number:06d}.jpg" for number in range(1, len(parts) + 1)]
    with _existing(source / _ATTRIBUTES).open(encoding="utf-8") as file:
        header, *rows = (" ".join(line.split()) for line in islice(file, 1, len(names) + 2))
    if [row.partition(" ")[0] for row in rows] != names:
        raise FairattnError(f"{source / _ATTRIBUTES} does not list the first {len(names):,} images. Download it again.")
    write_text(out / _ATTRIBUTES, "\n".join([str(len(names)), header, *rows, ""]))
    write_text(out / "list_eval_partition.txt", "".join(map("{} {}\n".format, names, parts)))
    yield from (line.encode() for line in (header, *rows, parts))
    with (
        zipfile.ZipFile(_existing(source / f"{_PICTURES}.zip")) as whole,
        replacing(out / f"{_PICTURES}.zip") as temporary,
        zipfile.ZipFile(temporary, "w") as subset,
    ):
        for name in names:
            picture = whole.read(f"{_PICTURES}/{name}")
            subset.writestr(f"{_PICTURES}/{name}", picture)
            yield picture


def row_key(row: dict[str, str]) -> bytes:
    """Of letters and digits alone, because copies differ in spaces and quotes."""
    letters = ("".join(filter(str.isalnum, row[field].lower())) for field in _FIELDS)
    return hashlib.sha256("|".join(letters).encode()).digest()[:KEY_BYTES]


def cut_multinli(source: Path, out: Path) -> Iterator[bytes]:
    for part in ("train", "dev_mismatched", "dev_matched"):
        name, packed = f"multinli_1.0_{part}.jsonl", (ROWS / f"multinli-{part}.bin").read_bytes()
        keys = [packed[start : start + KEY_BYTES] for start in range(0, len(packed), KEY_BYTES)]
        wanted, found = set(keys), defaultdict(list)
        with _existing(source / name).open(encoding="utf-8") as file:
            for row in map(json.loads, file):
                if (key := row_key(row)) in wanted:
                    found[key].append({field: row[field] for field in (*_FIELDS, "genre") if field in row})
        rows = [found[key].pop(0) for key in keys if found[key]]
        if missing := len(keys) - len(rows):
            raise FairattnError(f"{source / name} lacks {missing:,} of the subset's rows. Use MultiNLI 1.0, whole.")
        write_text(out / name, "".join(json.dumps(row) + "\n" for row in rows))
        yield from (row[field].strip().encode() for row in rows for field in _FIELDS)


CUTS: dict[str, Callable[[Path, Path], Iterator[bytes]]] = {"celeba": cut_celeba, "multinli": cut_multinli}


def cut(name: str, source: Path, out: Path) -> None:
    if out.resolve() == source.resolve():
        raise FairattnError("The subset would replace the publisher's files. Give another folder for it.")
    checksum = hashlib.sha256()
    for piece in CUTS[name](source, out):
        checksum.update(piece + b"\0")
    if checksum.hexdigest() != read_json(ROWS / "checksums.json")[name]:
        raise FairattnError(
            f"{out} has the subset's rows, but their checksum is {checksum.hexdigest()} and not ours. Your copy "
            "differs in its pictures, attributes or punctuation, so expect somewhat different figures."
        )


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in CUTS:
        sys.exit("Usage: python -m benchmarks.subsets celeba|multinli SOURCE OUT")
    try:
        cut(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
    except FairattnError as error:
        sys.exit(f"Error: {error}")
    print(f"{sys.argv[3]} holds the subset, and its checksum is ours.")
