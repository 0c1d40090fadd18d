"""The release that the stand-in claims to be, which is packed in with it."""

from importlib import resources


def version() -> str:
    return (resources.files("standin") / "VERSION").read_text()
