"""What `poly` brings to the registry."""

from formulavalid.inference.running import Test
from formulavalid.terms.kind import FormulaFunction, TermKind
from formulavalid.terms.poly.degree import any_degree, beyond_a_line, degree, lack_of_fit
from formulavalid.terms.poly.findings import PolynomialFindings
from formulavalid.terms.poly.fitted import FittedPolynomial
from formulavalid.terms.poly.section import POLYNOMIAL_SECTION
from formulavalid.terms.poly.term import Polynomial, build_polynomial
from formulavalid.terms.poly.transform import poly

POLYNOMIAL = TermKind(
    term=Polynomial,
    fitted=FittedPolynomial,
    findings=PolynomialFindings,
    tests=(Test(degree, "The degree", deciding=True), Test(lack_of_fit, "Lack of fit")),
    section=POLYNOMIAL_SECTION,
    any_effect=any_degree,
    nonlinear=beyond_a_line,
)
POLY = FormulaFunction(build_polynomial, poly)
