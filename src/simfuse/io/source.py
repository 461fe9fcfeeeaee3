"""A file or standard input as blocks of bytes: unpacked, and then as UTF-8 with plain line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from simfuse.errors import SimfuseError, did_you_mean
from simfuse.io import limits

BLOCK_BYTES = 1 << 20
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ": lzma.open}
_UNPACKERS |= {b"BZh%d1AY" % level: bz2.open for level in range(1, 9)}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}

# A sheet's filled rows, and its filled cells past column Z or row 999,999. Its stated size may be absent or wrong.
_FAR_PLACES = re.compile(rb' r="([A-Z]{2,99}|[A-Z](?=\d{7})|)(\d+)"[^>/]*>', re.IGNORECASE)


class Source:
    """Input that can be read more than once. A pipe is kept in memory for that."""

    def __init__(self, source: str | os.PathLike[str] | IO[Any], encoding: str | None = None) -> None:
        self.encoding = encoding
        self.path: Path | None = None
        self._piped = b""
        if isinstance(source, str | os.PathLike) and source != "-":
            self._open_path(Path(source).expanduser())
        else:
            self.name = "standard input" if source == "-" else "the stream"
            content = (sys.stdin.buffer if isinstance(source, str | os.PathLike) else source).read()
            self._piped = content.encode() if isinstance(content, str) else content
        self.size = self.path.stat().st_size if self.path else len(self._piped)

    def _open_path(self, path: Path) -> None:
        self.name = path.name or str(path)
        try:
            with path.open("rb") as file:
                if path.is_file():
                    self.path = path
                else:
                    self._piped = file.read()
        except FileNotFoundError:
            neighbours = [str(other) for other in path.parent.glob("*") if other.is_file()]
            raise SimfuseError(f"There is no file {path}.{did_you_mean(str(path), neighbours)}") from None
        except OSError as error:
            raise SimfuseError(f"Cannot read {path}: {error.strerror}.") from None

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """The content, out of its gzip, bzip2, xz or zip wrapping."""
        try:
            with ExitStack() as stack:
                file: Any = stack.enter_context(
                    self.path.open("rb") if self.path else io.BytesIO(self._piped)
                )
                stream, total = stack.enter_context(self._unpacked(file)), 0
                while block := stream.read(size or BLOCK_BYTES):
                    total += len(block)
                    limits.check_expansion(self.name, self.size, total)
                    yield block
        except SimfuseError:
            raise
        except (
            OSError,
            EOFError,
            RuntimeError,
            ValueError,
            zlib.error,
            lzma.LZMAError,
            zipfile.BadZipFile,
        ) as error:
            raise SimfuseError(f"{self.name} is damaged or cut short ({error}); get a fresh copy.") from None

    def _unpacked(self, file: IO[bytes]) -> Any:
        start = file.read(8)
        file.seek(0)
        if not start.startswith(b"PK\x03\x04"):
            return next(
                (unpack(file) for magic, unpack in _UNPACKERS.items() if start.startswith(magic)), file
            )
        archive = zipfile.ZipFile(file)
        limits.check_expansion(self.name, self.size, sum(part.file_size for part in archive.infolist()))
        if _WORKBOOK_PARTS & set(archive.namelist()):
            _check_sheets(self.name, archive)
            file.seek(0)
            return file
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(members) != 1:
            raise SimfuseError(f"{self.name} holds {len(members)} files; unpack it and name one of them.")
        return archive.open(members[0])

    def text_blocks(self) -> Iterator[bytes]:
        """Whole lines of UTF-8, each ending in a line feed."""
        rest = b""
        for block in self._decoded():
            if b"\r" in block or rest.endswith(b"\r"):
                block, rest = rest + block, b""
                held = b"\r" * block.endswith(b"\r")  # its line feed may open the next block
                block = block.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", b"\n") + held
            end = block.rfind(b"\n") + 1
            longest = len(rest) + (block.find(b"\n") if end else len(block))
            limits.check(self.name, longest, limits.LINE_BYTES, "bytes in a line")
            if end:
                yield b"".join((rest, memoryview(block)[:end]))
            rest = block[end:] if end else rest + block
        if rest:
            yield rest.removesuffix(b"\r") + b"\n"

    def _decoded(self) -> Iterator[bytes]:
        decoder, blocks = None, self.blocks()
        try:
            for block in blocks:
                if self.encoding is None and block.isascii() and b"\0" not in block:
                    yield block
                    continue
                if decoder is None:
                    block += b"" if self.encoding else next(blocks, b"")  # the first accent may straddle two
                    self.encoding = self.encoding or self._detect_encoding(block)
                    "".encode(self.encoding)  # refuses codecs that are not for text, such as zlib
                    decoder = codecs.getincrementaldecoder(self.encoding)()
                yield decoder.decode(block).removeprefix("\ufeff").encode()
            if decoder:
                yield decoder.decode(b"", final=True).encode()
        except LookupError:
            raise SimfuseError(f"--encoding {self.encoding} is unknown; try utf-8 or cp1252.") from None
        except UnicodeError:
            raise SimfuseError(
                f"{self.name} is not {self.encoding} text throughout; name its encoding with --encoding."
            ) from None

    def _detect_encoding(self, block: bytes) -> str:
        import chardet

        if b"\0" not in block:  # thousands of lines of digits would drown the few letters that tell
            block = b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())
        era = chardet.EncodingEra.MODERN_WEB
        found = chardet.detect(block, encoding_era=era, max_bytes=len(block), prefer_superset=True)
        if found["encoding"] is None:
            raise SimfuseError(
                f"{self.name} is not text, Excel, Parquet or Arrow; if it is text, name its --encoding."
            )
        return found["encoding"].lower()


def _check_sheets(name: str, workbook: zipfile.ZipFile) -> None:
    """The Excel reader allots the whole rectangle, so one stray cell far away would exhaust memory."""
    for part in workbook.namelist():
        if "worksheets/" in part and (places := _FAR_PLACES.findall(workbook.read(part))):
            letters = (
                max((letters.upper() for letters, _ in places), key=lambda letters: (len(letters), letters))
                or b"Z"
            )
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
            rows = max(int(row) for _, row in places)
            what = f"cells in a sheet: one runs to {letters.decode()}{rows}"
            limits.check(name, columns * rows, limits.SHEET_CELLS, what)
