import pytest

from folioscope.text.follow_ups import splice_follow_up


@pytest.mark.parametrize(
    ("previous_question", "follow_up", "expected", "is_ambiguous"),
    [
        ("What was revenue in 2019?", "and in Europe?", "What was revenue in 2019 in Europe?", False),
        ("What was revenue in March 2019?", "and Europe?", "What was revenue in March 2019 for Europe?", True),
        ("What was revenue in March 2019?", "and in May?", "What was revenue in May 2019?", False),
        ("What was Acme revenue in 2019?", "and in Europe?", "What was Europe revenue in 2019?", True),
        ("What was Acme revenue in 2019?", "and for Globex?", "What was Globex revenue in 2019?", False),
        ("What was revenue in 2019?", "In 2018, what was profit?", "In 2018, what was profit?", False),
    ],
)
def test_follow_up_does_not_silently_drop_a_constraint(previous_question, follow_up, expected, is_ambiguous):
    assert splice_follow_up(previous_question, follow_up) == (expected, is_ambiguous)
