"""Checks the names used in the deployment files. tests/cluster/test_manifests.py runs the external validators."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer
import yaml
from prometheus_client.parser import text_string_to_metric_families

from folioscope.agent.options import RunOptions
from folioscope.cli.main import app as cli
from folioscope.services.health import QUEUES
from folioscope.settings import iter_variables
from folioscope_workers.main import app as worker_cli
from tests.files import make_pdf

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DOCKERFILE = (ROOT / "Dockerfile").read_text()
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
FILES = [
    *(ROOT / name for name in ("Dockerfile", "docker-compose.yml", ".env.example")),
    *(ROOT / "docs" / name for name in ("cluster.md", "operations.md")),
    *sorted((ROOT / "deploy").rglob("*.y*ml")),
]
DEPLOYMENT_TEXT = "\n".join(path.read_text() for path in FILES)


def load_containers(file):
    objects = yaml.safe_load_all((ROOT / "deploy" / "kubernetes" / file).read_text())
    return [item["spec"]["template"]["spec"]["containers"][0] for item in objects if item["kind"] == "Deployment"]


COMMANDS = {
    "compose": [service["command"] for service in COMPOSE.values() if service["image"].startswith("folioscope")],
    "kubernetes": [container["args"] for container in load_containers("api.yaml") + load_containers("workers.yaml")],
}
VLLM_ARGUMENTS = {
    "compose": shlex.split(COMPOSE["vllm"]["command"]),
    "kubernetes": [part for argument in load_containers("reader.yaml")[0]["args"] for part in argument.split("=", 1)],
}


def parse_command(command_line):
    """Parse a command line with the command's own parser, and return its options."""
    program, *arguments = command_line
    assert program in PROJECT["project"]["scripts"]
    command = typer.main.get_command(worker_cli if program == "folioscope-worker" else cli)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    return command.make_context(program, arguments).params


def test_every_variable_is_a_setting():
    known = {name for name, _ in iter_variables()} | {"FOLIOSCOPE_URL", "FOLIOSCOPE_KEY"}
    referenced = {
        name
        for name in re.findall(r"FOLIOSCOPE_[A-Z_]+[A-Z]\b", DEPLOYMENT_TEXT)
        if not name.startswith("FOLIOSCOPE_TEST_")
    }
    assert referenced - known == {"FOLIOSCOPE_PORT"}  # mentioned as the variable that Kubernetes must not inject


def test_the_example_file_has_every_variable_of_the_compose_file_and_no_secret():
    example = (ROOT / ".env.example").read_text()
    compose = (ROOT / "docker-compose.yml").read_text()
    listed = set(re.findall(r"^#?(\w+)=", example, re.MULTILINE))
    used = set(re.findall(r"\$\{(\w+)", compose))
    assert {name for name in listed ^ used if not name.startswith("FOLIOSCOPE_")} == set()
    assert dict(re.findall(r"^(\w+)=(.*)", example, re.MULTILINE)) == dict.fromkeys(
        re.findall(r"(\w+):\?", compose), ""
    )


@pytest.mark.parametrize("deployment", COMMANDS)
def test_every_command_parses_and_every_queue_has_a_worker(deployment):
    workers = [options for options in map(parse_command, COMMANDS[deployment]) if "queues" in options]
    assert sorted(queue for options in workers for queue in options["queues"].split(",")) == sorted(QUEUES)
    assert {str(options["heartbeat_file"]) for options in workers} == set(
        re.findall(r"find (\S+) -mmin", DEPLOYMENT_TEXT)
    )


def test_the_commands_in_the_docs_parse():
    lines = re.findall(r"(?:^|exec api |-- |`)(folioscope(?:-worker)? [^`#\n>)]+)", DEPLOYMENT_TEXT, re.MULTILINE)
    assert len([parse_command(shlex.split(line)) for line in lines]) > 3


def test_image_contains_all_packages_and_runs_as_non_root():
    sources = {source for line in re.findall(r"^COPY (.*) \S+$", DOCKERFILE, re.MULTILINE) for source in line.split()}
    packages = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert sources >= {PROJECT["project"]["readme"], *(package.split("/")[0] for package in packages)}
    assert sources == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert parse_command(json.loads(re.search(r"^CMD (.*)", DOCKERFILE, re.MULTILINE)[1]))["host"] == "0.0.0.0"
    assert (
        re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE)
        == re.findall(r"runAsUser: (\d+)", DEPLOYMENT_TEXT)
        == ["10001"]
    )
    assert [source for source in sources if not (ROOT / source).exists()] == []


def test_images_are_pinned():
    assert all(re.fullmatch(r"[\w/-]+:v?\d+(\.\d+)+", service["image"]) for service in COMPOSE.values())
    assert load_containers("reader.yaml")[0]["image"] == COMPOSE["vllm"]["image"]
    assert set(re.findall(r"(?:folioscope:|newTag: )(\d[\d.]+)", DEPLOYMENT_TEXT)) == {PROJECT["project"]["version"]}


@pytest.mark.parametrize("deployment", VLLM_ARGUMENTS)
def test_vllm_accepts_the_largest_prompt_without_resizing(deployment):
    def get_flag(name):
        return json.loads(VLLM_ARGUMENTS[deployment][VLLM_ARGUMENTS[deployment].index(name) + 1])

    options = RunOptions()
    assert get_flag("--limit-mm-per-prompt")["image"] >= options.max_images
    assert get_flag("--mm-processor-kwargs")["max_pixels"] >= options.page_pixels
    assert get_flag("--mm-processor-kwargs")["min_pixels"] <= 4 * 28**2
    assert (
        get_flag("--max-model-len") >= 2 * options.max_images * options.page_pixels / 28**2
    )  # half of the context is for text


def test_every_metric_label_and_route_exists(service, collection):
    service.ingest(make_pdf("Tide tables"), collection=collection)
    service.search("tide", collection=collection)
    service.http.get("/readyz")
    samples = [
        s for family in text_string_to_metric_families(service.http.get("/metrics").text) for s in family.samples
    ]
    names = {sample.name for sample in samples}

    selectors = re.findall(r"\b(folioscope_[a-z_]+)(?:\{(.*?)\})?", DEPLOYMENT_TEXT)
    assert len(selectors) > 10
    for name, matchers in selectors:
        assert name in names or f"{name}_bucket" in names
        for label, pattern in re.findall(r'(\w+)[!=~]+"(.*?)"', matchers):
            values = {sample.labels.get(label) for sample in samples if sample.name == name} - {None}
            assert values or label == "namespace"  # Prometheus adds that one
            if label in ("queue", "check", "route"):
                assert set(pattern.split("|")) <= values

    routes = set(re.findall(r"(?:path: |:8000)(/(?:healthz|readyz|metrics)\w*)", DEPLOYMENT_TEXT))
    assert routes == {"/healthz", "/readyz", "/metrics"}
    assert all(service.http.get(route).is_success for route in routes)
