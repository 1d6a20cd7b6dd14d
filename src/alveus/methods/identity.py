"""All that decides what a method learns from given scans, so that old work is never taken for new."""

from pathlib import Path

from alveus.methods.method import Method
from alveus.methods.pretrained import NONE
from alveus.methods.settings import settings_of
from alveus.runtime.cache import content_digest, digest

WEIGHTS = (".pretrained", ".colouriser")  # the settings that may name a file


def method_identity(method: Method) -> str:
    """A hash of its settings, and of what the files of weights that they name now hold."""
    named = [value for name, value in settings_of(method).items() if f".{name}".endswith(WEIGHTS)]
    files = [Path(value).expanduser() for value in named if isinstance(value, str) and value != NONE]
    return digest([method, [content_digest([file]) for file in files if file.is_file()]])
