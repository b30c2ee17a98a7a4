"""An internal model controller as C: two networks, each through the door, and the loop that joins them."""

import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from ...certify.door import export
from ...models.box import Array
from ...models.errors import InputError, NotCertified
from ...models.files import write_atomically
from .controller import PLAUSIBLE_SPANS, Imc, ImcDesign
from .inverse import lag_share


def export_imc(controller: Imc, path: str | os.PathLike[str]) -> tuple[Path, ...]:
    """Write NAME.c and NAME.h, and beside them the networks with their certificates.

    The networks are proved again as they are written. If one fails, nothing is written.
    """
    path, design = Path(path), controller.design
    name = path.stem
    if path.suffix != ".c" or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or path.is_dir():
        raise InputError(f"Cannot export to {path}. Name a C file in letters, digits and _, such as imc.c.")
    inverse, model, output = design.at_rest()
    with tempfile.TemporaryDirectory() as folder:
        for role, network, proof in (("inverse", inverse, design.inverse), ("model", model, design.model)):
            done = export(network, proof.input_range, path=Path(folder, f"{name}_{role}.c"), warm_start=proof)
            if not done.passed:
                raise NotCertified(f"The {role} was refused after rounding: {done.refusal}.")
            if network is inverse:
                # Rounding may also have moved its saturation past an input limit.
                design = replace(design, inverse=done.result)
        files = {
            path.with_name(file.name): file.read_text("utf-8") for file in sorted(Path(folder).iterdir())
        }
    files |= {path.with_suffix(".h"): _header(name), path: _source(name, design, output)}
    for file in files:
        if file.suffix == ".h" and file.is_file() and b"written by rnncert" not in file.read_bytes()[:100]:
            raise InputError(f"The export would replace {file}, which it did not write. Choose another path.")
    for file, text in files.items():
        write_atomically(file, text)
    return tuple(files)


def _header(name: str) -> str:
    macro = name.upper()
    return f"""\
/* An internal model controller, written by rnncert.
 * Compile {name}.c, {name}_inverse.c and {name}_model.c. The model's header names the signals.
 */
#ifndef {macro}_H
#define {macro}_H

#include "{name}_inverse.h"
#include "{name}_model.h"

typedef struct {{
    double inverse[{macro}_INVERSE_STATES], model[{macro}_MODEL_STATES];
    double prediction[{macro}_MODEL_OUTPUTS], mismatch[{macro}_MODEL_OUTPUTS];
    double reference[{macro}_MODEL_OUTPUTS];
}} {name}_state;

#ifdef __cplusplus
extern "C" {{
#endif

/* Start with the plant at rest under the design's initial input. */
void {name}_init({name}_state *s);
/* From the newest outputs y, write the inputs u to apply now. NaN marks a missing y or set-point. */
void {name}_step({name}_state *s, const double *y, const double *setpoint, double *u);

#ifdef __cplusplus
}}
#endif
#endif
"""


def _source(name: str, design: ImcDesign, output: Array) -> str:
    references, each = design.inverse.input_range, f"for (int i = 0; i < {name.upper()}_MODEL_OUTPUTS; ++i)"
    return f"""\
/* An internal model controller, written by rnncert. */
#include <math.h>

#include "{name}.h"

static const double mismatch_share = {lag_share(design.mismatch_filter)!r};
static const double reference_share = {lag_share(design.reference_filter)!r};
static const double rest[] = {_array(output)};
/* The references for which the inverse is proved. */
static const double low[] = {_array(references.low)}, high[] = {_array(references.high)};

void {name}_init({name}_state *s)
{{
    {name}_inverse_init(s->inverse);
    {name}_model_init(s->model);
    {each} {{
        s->prediction[i] = s->reference[i] = rest[i];
        s->mismatch[i] = 0;
    }}
}}

void {name}_step({name}_state *s, const double *y, const double *setpoint, double *u)
{{
    {each} {{
        double error = y[i] - s->prediction[i];
        if (fabs(error) <= {PLAUSIBLE_SPANS!r} * (high[i] - low[i]))
            s->mismatch[i] += mismatch_share * (error - s->mismatch[i]);
        if (isfinite(setpoint[i]))
            s->reference[i] += reference_share * (setpoint[i] - s->mismatch[i] - s->reference[i]);
        s->reference[i] = fmin(fmax(s->reference[i], low[i]), high[i]);
    }}
    {name}_inverse_step(s->inverse, s->reference, u);
    {name}_model_step(s->model, u, s->prediction);
}}
"""


def _array(values: Array) -> str:
    return "{" + ", ".join(map(repr, values.tolist())) + "}"
