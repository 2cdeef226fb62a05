from folioscope.text.tokens import extract_terms, split_tokens


def test_exponent_does_not_join_its_base():
    assert split_tokens("10⁵ and 10⁻³") == split_tokens("10^5 and 10^-3") == ["10", "5", "and", "10", "3"]
    assert split_tokens("40 m²") == split_tokens("40 m2")


def test_indic_word_is_one_token_and_is_also_indexed_by_its_consonants():
    assert split_tokens("नई किताबें") == ["नई", "किताबें"]
    assert extract_terms("किताबें") == ["किताबें", "क", "त", "ब"]
