"""A controller in one JSON file, with everything that the certifier needs to accept it again."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from ..models.errors import InputError
from ..models.files import write_atomically
from ..models.limits import MAX_JSON_BYTES, require_file, require_size
from ..models.readers.faults import located
from ..models.saved import from_saved, to_saved
from ..verification.certificate import ProofCertificate
from ..verification.evidence import Evidence
from .blueprint import Blueprint
from .building import controller_for
from .controller import Nmpc
from .design import ControllerDesign


class Bundle(Evidence):
    format: Literal[1]
    model: dict[str, Any]
    part: str | None
    certificate: ProofCertificate
    controller: Blueprint


def save_controller(controller: Nmpc, path: str | os.PathLike[str]) -> None:
    """Write the controller's design, but not its running state. The text is verified before it is written."""
    design = controller.design
    assert isinstance(design.certificate, ProofCertificate)
    bundle = Bundle(
        format=1,
        model=to_saved(design.model),
        part=design.model.info.part,
        certificate=design.certificate,
        controller=design.blueprint,
    )
    text = bundle.model_dump_json(by_alias=True) + "\n"
    require_size(len(text), MAX_JSON_BYTES, "The bundle")
    _verified(text)
    write_atomically(path, text)


def load_controller(path: str | os.PathLike[str]) -> Nmpc:
    """Check the model, the observer and the design again, with no search, or raise `NotCertified`."""
    with located(os.fspath(path)):
        require_file(Path(path), MAX_JSON_BYTES)
        return _verified(Path(path).read_text(encoding="utf-8-sig", errors="replace"))


def _verified(text: str) -> Nmpc:
    try:
        bundle = Bundle.model_validate_json(text, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise InputError(
            "This is not a controller bundle of format 1 "
            f"({f'{place:.100}: ' if place else ''}{fault['msg']:.200}). Make one with `rnncert loop SPEC "
            "--bundle FILE` or save_controller."
        ) from None
    model = from_saved(bundle.model).with_info(part=bundle.part)
    return controller_for(ControllerDesign(model, bundle.certificate, bundle.controller))
