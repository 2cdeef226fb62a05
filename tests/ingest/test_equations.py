import re

import pytest
from lxml import etree

from folioscope.ingest.equations import linearize_mathml, linearize_omml


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("[k=]<f><num>[a+b]</num><den>[2]</den></f>", "k=(a+b)/2"),
        ("[2]<f><num>[1]</num><den>[2]</den></f>[x]", "2 1/2 x"),
        ("[4·]<sSup><e>[10]</e><sup>[-3]</sup></sSup>", "4·10^(-3)"),
        ("<sSup><e>[x]</e><sup>[2]</sup></sSup>[5]", "x^2 5"),
        ("<sSubSup><e>[x]</e><sub>[i]</sub><sup>[2]</sup></sSubSup>[+1]", "x_i^2+1"),
        ("<rad><deg/><e>[2x]</e></rad>[-]<rad><deg>[3]</deg><e>[8]</e></rad>", "√(2x)-8^(1/3)"),
        ('<nary><naryPr><chr val="∑"/></naryPr><sub>[i=1]</sub><sup>[n]</sup><e>[i]</e></nary>', "∑_(i=1)^n i"),
        ('<d><dPr><begChr val="{"/><endChr val="}"/></dPr><e>[1]</e><e>[2]</e></d>', "{1|2}"),
        ("<d><e><m><mr><e>[1]</e><e>[2]</e></mr><mr><e>[3]</e><e>[4]</e></mr></m></e></d>", "(1, 2; 3, 4)"),
        ("<func><fName>[sin]</fName><e>[x]</e></func>", "sin x"),
    ],
)
def test_omml_is_linearized(markup, expected):
    markup = re.sub(r"\[(.*?)]", r"<r><t>\1</t></r>", markup)
    assert linearize_omml(etree.fromstring(f"<oMath>{markup}</oMath>")) == expected


def test_mathml_is_linearized_without_its_annotation():
    fraction = "<mfrac><msqrt><mi>a</mi><mo>+</mo><mn>1</mn></msqrt><msub><mi>b</mi><mn>0</mn></msub></mfrac>"
    markup = f"<math><semantics>\n{fraction}<annotation>source</annotation></semantics></math>"
    assert linearize_mathml(etree.fromstring(markup)) == "(√(a+1))/(b_0)"
