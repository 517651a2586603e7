"""The dynamic errors that Saxon avoids, on which published rule sets rely, and those that it raises."""

import pytest

from dqlang.errors import XQueryError
from tests.dqlang.schematron.reading.harness import pattern, schema, showing

DOCUMENT = '<a word="x" n="1"><b>1</b><b>2</b></a>'
DECLARATIONS = """<let name="bad" value="xs:decimal(/a/@word)"/>
  <xsl:function name="u:fails"><xsl:param name="v"/><xsl:sequence select="xs:decimal($v) + u:fails($v)"/></xsl:function>
  <xsl:function name="u:endless"><xsl:param name="v"/><xsl:sequence select="1 + u:endless($v)"/></xsl:function>"""


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("@word > 1 and @n = 2", "false"),
        ("@word > 1 or @n = 1", "true"),
        ("@n = 2 or normalize-space(b) or $bad or $bad > 1 or @n = 1", "true"),
        ("(@word > 1 or @n = 2) and @n = 2", "false"),
        ("count(.[string(b) = '1' and not(b)])", "0"),
        ("count((2 to 11000)[u:fails(current()/@word || .) or . > current()/@n])", "10999"),
        ("xs:decimal(missing) = xs:decimal(@word)", "false"),
        ("empty(xs:decimal(missing) + xs:decimal(@word)), empty(missing eq b)", "true true"),
    ],
)
def test_an_operand_that_does_not_decide_cannot_fail(folder, expression, expected):
    assert folder.value(expression, DOCUMENT, DECLARATIONS) == expected


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ("@word > 1 and @n = 1", "FORG0001"),
        ("@n = 2 or @word > 1 or @n = 3", "FORG0001"),
        ("@n = 1 and @word > 1", "FORG0001"),
        ("($bad or @n = 1) and $bad", "FORG0001"),
        ("xs:decimal(@n) = xs:decimal(@word)", "FORG0001"),
        ("u:endless(@n) or @n = 1", "DQLM0002"),
    ],
)
def test_any_other_error_ends_the_validation(folder, expression, code):
    with pytest.raises(XQueryError) as raised:
        folder.value(expression, DOCUMENT, DECLARATIONS)
    assert raised.value.code == code


@pytest.mark.parametrize("context", ["b[$bad > 0]", "a[$bad > 0]/b", "(/a/b | /a/c)[$bad]"])
def test_a_context_that_reads_a_failing_variable_does_not_match(folder, context):
    rules = DECLARATIONS + pattern(showing("'never'"), context) + pattern(showing("."), "b")
    assert folder.texts(schema(rules, "xslt3"), DOCUMENT) == ["1", "2"]
