"""Why a break, or their number, may not be all that it seems."""

import numpy as np

from formulavalid.fitting.fit import Fit
from formulavalid.reporting import formats
from formulavalid.terms.pwl.build import capacity
from formulavalid.terms.pwl.profile import BreakProfile
from formulavalid.terms.pwl.term import BrokenLine


def break_notes(line: BrokenLine, profiles: list[BreakProfile]) -> list[str]:
    notes, limit = [], "min_size" if np.isinf(line.axis.within).all() else "within or min_size"
    for number, own in enumerate(profiles, 1):
        name = f"Break {number}" if line.count > 1 else "The break"
        if not own.identified:
            notes.append(f"{name} is not identified, and could lie anywhere in its interval.")
        elif own.on_bound:
            notes.append(f"{name} lies on the bound that {limit} sets, and may belong beyond it.")
        if len(own.rivals):
            places = formats.series([line.place(at) for at in own.rivals])
            notes.append(f"{name} has a rival minimum at {places}, which fits about as well.")
    return notes


def limit_note(fit: Fit, line: BrokenLine) -> str:
    """Says if "auto" was stopped by its maximum."""
    if not line.most or fit.is_exact:
        return ""
    best = int(np.argmin([own.criterion for own in line.trials]))
    if line.most not in (line.count, best) or capacity(line, line.most + 1) == line.most:
        return ""
    most = f"maximum of {formats.plural(line.most, line.noun)}"
    if line.count == line.most:
        return f"The {most} was reached, so there may be more; raise max_breaks."
    return (
        f"The tests chose {line.count}, but the BIC was still falling at the {most}, so there may "
        "be more; raise max_breaks."
    )
