"""PyTorch archives whose entries are checked against their CRC-32, which `torch.load` skips."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch


def serialize_state(state: dict[str, Any]) -> bytes:
    """Return the archive's bytes, with CRCs even if this process has turned them off."""
    content, was_enabled = io.BytesIO(), torch.serialization.get_crc32_options()
    torch.serialization.set_crc32_options(True)
    try:
        torch.save(state, content)
    finally:
        torch.serialization.set_crc32_options(was_enabled)
    return content.getvalue()


def load_state(path: str | Path) -> Any:
    """Return the archive's tensors and plain data, without running code from it."""
    with Path(path).open("rb") as file:
        if entry_name := zipfile.ZipFile(file).testzip():
            raise zipfile.BadZipFile(f"{path}: the entry {entry_name} fails its CRC-32 check")
        file.seek(0)
        return torch.load(file, "cpu", weights_only=True)
