"""This package's version."""

from importlib import metadata


def own_version() -> str:
    try:
        return metadata.version("hip-regress")
    except metadata.PackageNotFoundError:
        return "checkout"
