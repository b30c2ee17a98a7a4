"""Certificates kept beside a project: where they go, and how they are replaced."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from ...models.errors import InputError
from ...models.files import write_atomically
from ...verification.certificate import Certificate
from ..stored import CERTIFICATE_SUFFIX, load_certificate, save_certificate
from .results import CertificateFile


@dataclass(frozen=True, eq=False)
class Stored:
    """What a certificate file holds, if anything. `fault` says why a certificate in it cannot be read."""

    path: Path
    certificate: Certificate | None = None
    fault: str | None = None


def certificate_path(store: str, model: Path, layer: str | None, *, shared: bool) -> Path:
    """Where a model's certificate goes, given the setting `certificate` and the model's relative path.

    A folder mirrors the models' folders. One file name for several models gets each model's name put in.
    """
    name = f"{model}{'.' + quote(layer, safe='') if layer else ''}"
    path = Path(store)
    if store.endswith(("/", os.sep)) or path.is_dir() or (shared and not path.suffix):
        return path / f"{name}{CERTIFICATE_SUFFIX}"
    return path.with_name(f"{path.stem}.{name.replace(os.sep, '.')}{path.suffix}") if shared else path


def read_stored(path: Path) -> Stored:
    """A file that was never a certificate is refused, and left alone."""
    if not path.is_file() or path.stat().st_size == 0:
        return Stored(path)
    try:
        return Stored(path, load_certificate(path))
    except InputError as error:
        with path.open("rb") as file:
            if b'"model_hash"' in file.read(4096):
                return Stored(path, fault=f"it cannot be read ({str(error).removeprefix(f'{path}: ')})")
        raise InputError(
            f"{path} exists and is not a certificate, so it was left alone. Choose another --certificate."
        ) from error


def store(file: CertificateFile, certificate: Certificate) -> CertificateFile:
    """Write a certificate. What the file held is kept under a name made from its hash."""
    set_aside = None
    if file.path.is_file() and (former := file.path.read_bytes()):
        set_aside = file.path.with_name(f"{file.path.name}.{hashlib.sha256(former).hexdigest()[:8]}.old")
        write_atomically(set_aside, former)
    save_certificate(certificate, file.path)
    return replace(file, action="written", set_aside=set_aside)
