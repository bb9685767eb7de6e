"""A file's text as bytes, whether it is plain, gzipped or UTF-16."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import BinaryIO, cast

from isal import igzip_lib

from ...files import FileInfo, Inventory
from ...options import Limits
from ...problems import EMPTY_FILE, BadInput
from .damage import Damage, Flaw

Bytes = bytes | bytearray

HEAD = 256 * 1024
_BLOCK = 64 * 1024


class Content:
    """Reads forward only. A stream that breaks just ends, with a note in `damage`."""

    def __init__(self, stream: BinaryIO, limits: Limits) -> None:
        self.damage = Damage()
        self._stream = stream
        self._limit = limits.decompressed_size
        self._made = 0
        self._ended = False
        self._utf16: codecs.IncrementalDecoder | None = None
        self._gzip: igzip_lib.IgzipDecompressor | None = None
        self._held = b""
        self._spare: Bytes = b""
        if stream.read(2) == b"\x1f\x8b":
            self._gzip = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
        stream.seek(0)
        head = bytes(self.read(HEAD))
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._utf16 = codecs.getincrementaldecoder("utf-16")("replace")
            head = self._utf16.decode(head + self._held).encode()
            self._held = b""
        #: The start of the text, which `read` has yet to return.
        self.head = head
        self._held = head + self._held
        #: Whether offsets in the text differ from those in the file.
        self.decoded = bool(self._gzip or self._utf16)

    @property
    def consumed(self) -> int:
        return self._stream.tell()

    def read(self, size: int) -> Bytes:
        """Fewer than `size` bytes only at the end."""
        if not (self._gzip or self._utf16 or self._ended) and size > len(self._held) + HEAD:
            return self._read_in_place(size)
        parts = [self._held] if self._held else []
        have = len(self._held)
        while have < size and not self._ended:
            asked = size - have
            block = self._inflate(asked) if self._gzip else self._stream.read(asked)
            self._ended = self._ended or not block or (not self._gzip and len(block) < asked)
            parts.append(self._utf16.decode(block).encode() if self._utf16 else block)
            have += len(parts[-1])
        data = b"".join(parts)
        self._held = data[size:]
        return data[:size]

    def unread(self, data: Bytes) -> None:
        self._held = bytes(data) + self._held

    def give_back(self, data: Bytes) -> None:
        """What `read` has returned, to be written over: a new buffer would first be zeroed."""
        self._spare = data

    def skip(self, offset: int) -> None:
        """Go on from an offset in the text; call it before any `read`."""
        if offset > len(self._held) and not (self.decoded or self._ended):
            self._held = b""
            self._stream.seek(offset)
            return
        while offset > 0 and (data := self.read(min(offset, 16 * HEAD))):
            offset -= len(data)

    def _read_in_place(self, size: int) -> bytearray:
        """Spares a large piece the copy that joining would make."""
        held, self._held = self._held, b""
        data, self._spare = self._spare, b""
        if not isinstance(data, bytearray) or len(data) != size:
            data = bytearray(size)
        data[: len(held)] = held
        with memoryview(data) as view:
            have = len(held) + cast(BufferedReader, self._stream).readinto(view[len(held) :])
        return data if have == size else data[:have]

    def _inflate(self, size: int) -> bytes:
        while self._gzip:
            more = b""
            if self._gzip.eof:  # another member may follow, or padding
                more = (self._gzip.unused_data + self._stream.read(_BLOCK)).lstrip(b"\0")
                if not more:
                    break
                self._gzip = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
            elif self._gzip.needs_input and not (more := self._stream.read(_BLOCK)):
                self.damage.note(Flaw.GZIP_CUT, self._made)
                break
            try:
                # Small steps, since a fault takes the step's output with it.
                block = self._gzip.decompress(more, min(size, _BLOCK))
            except igzip_lib.IsalError:  # type: ignore[misc]  # its stub is wrong
                self.damage.note(Flaw.GZIP_BAD, self._made)
                break
            if self._made + len(block) > self._limit:
                self.damage.note(Flaw.TOO_LONG, self._limit)
                self._ended = True
                return block[: self._limit - self._made]
            if block:
                self._made += len(block)
                return block
        return b""


@contextmanager
def open_content(inventory: Inventory, file: FileInfo) -> Iterator[Content]:
    """Raises `BadInput` if the file is empty."""
    with inventory.open(file) as stream:
        content = Content(stream, inventory.limits)
        blank = not content.head.removeprefix(codecs.BOM_UTF8).strip()
        if blank and len(content.head) < HEAD and not content.damage.seen:
            message = (
                "The file is empty (it ends at byte 0): the export was interrupted, or the disk "
                "was full. Copy the file again, or run the vendor's analysis again."
            )
            raise BadInput(EMPTY_FILE(message, file.path))
        yield content


def encoding_of(data: bytes) -> str:
    """`gb18030` if the bytes make far more sense as Chinese Windows text, else `utf-8`.

    Stray bytes often form a valid GBK character too, but seldom a run of the common ones.
    """
    if data.isascii():
        return "utf-8"
    runs = re.findall(rb"[\x80-\xff]+", data)[:1000]
    valid = sum(_decodes(run, "utf-8") for run in runs)
    common = sum(_decodes(run, "gb2312") for run in runs)
    return "gb18030" if common > valid and 2 * common >= len(runs) else "utf-8"


def decode(data: bytes, encoding: str, offset: int, damage: Damage) -> str:
    """One record's text."""
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        damage.note(Flaw.NOT_UTF8, offset + error.start)
        return data.decode(encoding, "replace")
    if encoding != "utf-8" and not data.isascii():
        damage.note(Flaw.GBK, offset)
    return text


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True
