import jinja2
import pytest

from folioscope.agent import prompts
from folioscope.agent.fingerprint import compute_prompt_config
from folioscope.agent.options import RunOptions
from folioscope.agent.policies import POLICY_VERSIONS
from tests.fakes import POLICIES

# The agentic and extractive fingerprints of each policy version. Never edit an entry: raise the version and add one.
PINNED_FINGERPRINTS = {
    ("auto", "1"): ("e6bd988b54d55704", "bc09ac944f828fa2"),
    ("score", "1"): ("b4e4fc3d770da5f6", "73132290191c1d20"),
    ("taec", "1"): ("89e2a6f7ff7dd2b4", "73132290191c1d20"),
    ("react", "1"): ("7a712ec8c326b7e4", "b53d6d4a155b088d"),
    ("single", "1"): ("d13615407d463c06", "ed53cce5d18ec958"),
    ("auto", "2"): ("e6bd988b54d55704", "bc09ac944f828fa2"),
    ("score", "2"): ("b4e4fc3d770da5f6", "73132290191c1d20"),
    ("taec", "2"): ("89e2a6f7ff7dd2b4", "73132290191c1d20"),
    ("react", "2"): ("7a712ec8c326b7e4", "46522bb54fdda58e"),
    ("single", "2"): ("d13615407d463c06", "ed53cce5d18ec958"),
    ("auto", "3"): ("d0ce7282fafaf9bb", "bc09ac944f828fa2"),
    ("score", "3"): ("9dfdff83b5a4319a", "73132290191c1d20"),
    ("taec", "3"): ("975b7fb82474ce42", "73132290191c1d20"),
    ("react", "3"): ("a55c5d9d76880f8e", "46522bb54fdda58e"),
    ("single", "3"): ("4617744271313349", "ed53cce5d18ec958"),
}


AGENTIC_TEMPLATES = "strategies/agentic/templates"


def compute_fingerprint(policy="score", style="agent", **options):
    return compute_prompt_config(policy, "qwen2.5-vl", style, RunOptions(**options)).prompts_hash


@pytest.fixture
def edit_template(monkeypatch):
    def replace_text(template, old, new):
        environment, name = prompts._get_environment(), f"{template}.jinja"
        source = environment.loader.get_source(environment, name)[0]
        assert old in source
        loader = jinja2.ChoiceLoader([jinja2.DictLoader({name: source.replace(old, new)}), environment.loader])
        edited = environment.overlay(loader=loader, cache_size=50)
        monkeypatch.setattr(prompts, "_get_environment", lambda: edited)

    return replace_text


@pytest.mark.parametrize(
    ("template", "words", "is_sent"),
    [
        ("templates/system", "evidence", True),
        ("templates/again", "Reply again", True),
        (f"{AGENTIC_TEMPLATES}/evidence", "Entry", True),
        (f"{AGENTIC_TEMPLATES}/answer", "short and direct", True),
        ("templates/check", "Its exact words", True),
        (f"{AGENTIC_TEMPLATES}/context", "(empty)", True),
        (f"{AGENTIC_TEMPLATES}/turn", "The zoom gave", True),
        (f"{AGENTIC_TEMPLATES}/turn", "no page left", True),
        (f"{AGENTIC_TEMPLATES}/consolidate", "together", True),
        ("templates/answer_check", "to be taken as true", True),
        (f"{AGENTIC_TEMPLATES}/read", "never compute", False),
        ("strategies/extractive/templates/read", "brief", False),
        (f"{AGENTIC_TEMPLATES}/slots", "uestion", False),
    ],
)
def test_fingerprint_changes_only_with_text_that_policy_sends(edit_template, template, words, is_sent):
    before = compute_fingerprint()
    edit_template(template, words, "other words")
    assert (compute_fingerprint() != before) == is_sent


@pytest.mark.parametrize("policy", POLICIES)
def test_prompts_change_only_with_policy_version(policy):
    fingerprints = (compute_fingerprint(policy, "agent"), compute_fingerprint(policy, "guided"))
    assert fingerprints == PINNED_FINGERPRINTS[policy, POLICY_VERSIONS[policy]], "raise the version in POLICY_VERSIONS"


def test_fingerprint_is_deterministic_and_distinct_per_policy_and_style():
    hashes = {
        (policy, style): compute_fingerprint(policy, style) for policy in POLICIES for style in ("agent", "guided")
    }
    assert len({hashes[policy, "agent"] for policy in POLICIES}) == len(POLICIES)
    assert compute_fingerprint() == hashes["score", "agent"] != hashes["score", "guided"]
    assert compute_fingerprint(window=3) != compute_fingerprint()
