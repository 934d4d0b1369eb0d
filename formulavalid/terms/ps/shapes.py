"""The shapes to which a curve can be held."""

from typing import NamedTuple

from formulavalid.families.link import Link


class Shape(NamedTuple):
    """`sign` times the derivative of this `order` is never negative. `breach` is what a curve that
    breaks the rule does."""

    name: str
    order: int
    sign: int
    breach: str

    def under(self, link: Link) -> Shape:
        """The rule for the predictor, which under some links falls where the mean rises."""
        return self._replace(sign=-self.sign) if self.order == 1 and link.is_decreasing else self


SHAPES = {
    shape.name: shape
    for shape in (
        Shape("increasing", 1, 1, "falls"),
        Shape("decreasing", 1, -1, "rises"),
        Shape("convex", 2, 1, "bends down"),
        Shape("concave", 2, -1, "bends up"),
    )
}
