"""What Open WebUI, LibreChat and OpenAI's SDK send besides plain questions."""

import asyncio
import base64
import json
import random

import openai
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from folioscope.api.chat.attachments import truncate_attachments
from folioscope.api.chat.front_end_tasks import build_task_reply
from folioscope.api.chat.messages import ChatRequest
from tests.api.test_interfaces import FERRIES, QUESTION
from tests.service import ADMIN_KEY

HISTORY = f'<chat_history>\nUSER: {QUESTION}\nASSISTANT: {{"text": 1}}\nUSER: And Southgate?\n</chat_history>'
LIBRECHAT_TITLE_PROMPT = (
    "Provide a concise, 5-word-or-less title for the conversation, in title case.\n\nConversation:\n"
)


class BicycleCount(pydantic.BaseModel):
    count: int


def make_open_webui_prompt(output_example):
    return f"### Task:\nDescribe the chat.\n### Output:\nJSON format: {output_example}\n### Chat History:\n{HISTORY}"


def get_task_reply(prompt, role="user"):
    return build_task_reply(ChatRequest(model="ferries", messages=[{"role": role, "content": prompt}]))


@pytest.fixture(scope="module")
def ferry_collection(shared_service):
    return shared_service.ingest(FERRIES, collection="chat front ends")["collection"]


@pytest.fixture(scope="module")
def openai_client(shared_service):
    with openai.OpenAI(base_url=f"{shared_service.url}/v1", api_key=ADMIN_KEY, max_retries=0) as client:
        yield client


@pytest.mark.parametrize(
    ("output_example", "expected"),
    [
        ('{ "title": "your title" }', {"title": QUESTION}),
        ('{ "tags": ["tag1"] }', {"tags": ["ferries"]}),
        ('{ "follow_ups": ["Question 1?"] }', {"follow_ups": []}),
        ('\n{\n  "queries": ["query1"]\n}', {"queries": ["And Southgate?"]}),
        ('`{ "text": "" }`', {"text": ""}),
    ],
)
def test_open_webui_tasks_get_the_json_that_they_describe(output_example, expected):
    assert json.loads(get_task_reply(make_open_webui_prompt(output_example))) == expected


@pytest.mark.parametrize(
    ("conversation", "expected"),
    [
        (f"User: {QUESTION}\nAI: 3,208", QUESTION),
        ("User: " + "ferry " * 20, "ferry " * 9 + "ferry…"),
        ("User: " + "渡" * 100, "渡" * 59 + "…"),
        ("", "ferries"),
    ],
)
def test_librechat_gets_the_start_of_the_first_question_as_the_title(conversation, expected):
    assert get_task_reply(LIBRECHAT_TITLE_PROMPT + conversation) == expected


def test_librechat_gets_a_structured_title():
    prompt = f"Analyze this conversation and provide:\n1. The detected language\n2. A title\n\nUser: {QUESTION}"
    assert json.loads(get_task_reply(prompt))["title"] == QUESTION


@pytest.mark.parametrize(
    "prompt",
    [
        "Provide a concise title for the annual report.",
        '### Task:\nFind the report\'s title, as { "title": "..." }',
        "What does the manual say about this?\n" + make_open_webui_prompt('{ "title": 1 }'),
    ],
)
def test_similar_questions_are_not_tasks(prompt):
    assert get_task_reply(prompt) is None


def test_a_task_is_not_recorded_as_a_question(service, openai_client, collection):
    service.ingest(FERRIES, collection=collection)
    messages = [{"role": "user", "content": make_open_webui_prompt('{ "title": "..." }') + " " * 5000}]
    content = openai_client.chat.completions.create(model=collection, messages=messages).choices[0].message.content
    chunks = openai_client.chat.completions.create(model=collection, messages=messages, stream=True)
    assert (
        content == "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == json.dumps({"title": QUESTION})
    )
    assert service.get("/answers", collection=collection)["items"] == []
    with pytest.raises(openai.NotFoundError):
        openai_client.chat.completions.create(model="nowhere", messages=messages)


def test_a_model_is_retrieved_only_within_the_key(service, openai_client, ferry_collection):
    assert openai_client.models.retrieve(ferry_collection).id == ferry_collection
    response = service.http.get(f"/v1/models/{ferry_collection}", headers=service.create_key("app", ["other"]))
    assert (response.status_code, response.json()["code"]) == (404, "collection_not_found")


def test_images_are_skipped_and_reported_only_for_the_current_message(service, ferry_collection):
    url = f"data:image/jpeg;base64,{base64.b64encode(random.Random(0).randbytes(2_000_000)).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": QUESTION}]

    def send_chat(*messages):
        reply = service.post("/v1/chat/completions", model=ferry_collection, messages=messages)
        return reply["choices"][0]["message"]

    first = send_chat(question := {"role": "user", "content": content})
    assert first["content"].startswith("The attachments of your message were not read.")
    assert "\n\n3,208\n\n" in first["content"]
    assert send_chat(question, first, {"role": "user", "content": "And Southgate?"})["content"].startswith("977\n")


def test_the_text_of_a_chat_keeps_the_json_limit(service):
    messages = [{"role": "user", "content": "word " * 201_000}]
    response = service.http.post("/v1/chat/completions", json={"model": "default", "messages": messages})
    assert (response.status_code, response.json()["code"]) == (413, "body_too_large")


def read_truncated_body(body, chunk_size):
    chunks = [body[start : start + chunk_size] for start in range(0, len(body), chunk_size)]

    async def receive():
        return {"body": chunks.pop(0), "more_body": bool(chunks)}

    async def read_body():
        receive_truncated = truncate_attachments(receive)
        return b"".join([(await receive_truncated())["body"] for _ in range(len(chunks))])

    return asyncio.run(read_body())


@given(
    st.lists(st.sampled_from([1, 4095, 4096, 4097, 9000]), max_size=4),
    st.sampled_from([b"/", rb"\/", rb"\u002f", rb"\u002F"]),
    st.integers(500, 10_000),
)
def test_truncation_does_not_depend_on_the_chunk_size_or_on_escapes(run_lengths, slash, chunk_size):
    body = b'","'.join(slash * length for length in run_lengths)
    assert read_truncated_body(body, chunk_size) == b'","'.join(b"/" * min(length, 4096) for length in run_lengths)


@given(st.lists(st.sampled_from([r"\\", r"\/", r"\u002B", r"\u00e9", r"\"", "/", "u002B"])), st.integers(1, 9))
def test_unescaping_keeps_the_text(parts, chunk_size):
    body = f'"{"".join(parts)}"'.encode()
    assert json.loads(read_truncated_body(body, chunk_size)) == json.loads(body)


def test_a_json_schema_gives_parsed_data_or_a_refusal(service, openai_client, ferry_collection):
    def parse_reply(question):
        messages = [{"role": "user", "content": question}]
        reply = openai_client.chat.completions.parse(
            model=ferry_collection, messages=messages, response_format=BicycleCount
        )
        return reply.choices[0].message

    assert parse_reply(QUESTION).parsed == BicycleCount(count=3208)
    refused = parse_reply("What is the wingspan of an albatross?")
    assert (refused.parsed, bool(refused.refusal)) == (None, True)


def test_json_object_gives_the_whole_answer_and_other_formats_are_rejected(service, ferry_collection):
    def send_chat(response_format):
        body = {"model": ferry_collection, "messages": [{"role": "user", "content": QUESTION}]}
        return service.http.post("/v1/chat/completions", json=body | {"response_format": response_format})

    answer = json.loads(send_chat({"type": "json_object"}).json()["choices"][0]["message"]["content"])
    assert (answer["status"], answer["answer"]) == ("answered", "3,208")
    for response_format in ({"type": "xml"}, {"type": "json_schema"}):
        assert "response_format" in send_chat(response_format).json()["detail"]
