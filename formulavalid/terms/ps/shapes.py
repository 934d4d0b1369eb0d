"""The shapes to which a curve can be held."""

from typing import NamedTuple


class Shape(NamedTuple):
    """`sign` times the derivative of this `order` is never negative. `breach` is what a curve that
    breaks the rule does."""

    name: str
    order: int
    sign: int
    breach: str


SHAPES = {
    shape.name: shape
    for shape in (
        Shape("increasing", 1, 1, "falls"),
        Shape("decreasing", 1, -1, "rises"),
        Shape("convex", 2, 1, "bends down"),
        Shape("concave", 2, -1, "bends up"),
    )
}
