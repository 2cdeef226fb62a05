"""Extracts data for a JSON Schema. Each field is a separate question, and code converts its answer to the type."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from folioscope.agent.episode import Episode
from folioscope.agent.extraction import support
from folioscope.agent.extraction.conversion import MISSING, convert_value, validate_value
from folioscope.agent.extraction.field_questions import FieldQuestionBuilder
from folioscope.agent.extraction.schema import SHARED_QUESTIONS_KEYWORD, SchemaNode, extend_pointer
from folioscope.agent.extraction.shared_reading import answer_with_shared_read
from folioscope.agent.extraction.table_scales import apply_printed_scale
from folioscope.agent.protocols import Strategy
from folioscope.domain.answers import Claim, Conclusion, LedgerEntry, Status
from folioscope.domain.events import InterruptEvent
from folioscope.text.numbers import find_scale

MAX_QUESTIONS = 200


@dataclass(frozen=True)
class _NodeResult:
    """The value of one schema node, with its contribution to the conclusion. `reasons` make it uncertain."""

    value: Any = MISSING
    claims: tuple[Claim, ...] = ()
    chain: tuple[int, ...] = ()
    answer_lines: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    calculations: tuple[str, ...] = ()


@dataclass(frozen=True)
class _TableRow:
    """An object in an array. Its first field is the key, and the questions for the other fields include `name`."""

    name: str
    key: SchemaNode
    claims: tuple[Claim, ...]


def extract_typed_data(
    episode: Episode,
    strategy: Strategy,
    node: SchemaNode,
    answer_question: Callable[[], Conclusion],
    should_stop: Callable[[], bool],
) -> Conclusion:
    if (shared_questions := node.schema.get(SHARED_QUESTIONS_KEYWORD)) is not None and strategy.follows_instructions:
        answer_question = functools.partial(answer_with_shared_read, episode, shared_questions, answer_question)
    extractor = _SchemaExtractor(episode, strategy, node, answer_question, should_stop)
    result = extractor.extract_node(node, "", None)
    data = None if result.value is MISSING else result.value
    required_reasons = ["The documents do not settle a required field."] * (data is None and bool(node.members))
    reasons = [*required_reasons, *result.reasons, *extractor.interrupt_reasons, *filter(None, [extractor.stop_reason])]
    status: Status = "not_found" if not result.claims else "uncertain" if reasons else "answered"
    return Conclusion(
        status=status,
        answer="; ".join(result.answer_lines) or None,
        reason=" ".join(reasons) or (None if result.claims else "The documents give none of the fields."),
        claims=result.claims,
        ledger=tuple(extractor.ledger),
        chain=result.chain,
        calculation="; ".join(result.calculations) or None,
        data=data,
        missing=result.missing,
    )


class _SchemaExtractor:
    def __init__(
        self,
        episode: Episode,
        strategy: Strategy,
        root: SchemaNode,
        answer_question: Callable[[], Conclusion],
        should_stop: Callable[[], bool],
    ) -> None:
        self._episode, self._strategy, self._question_count = episode, strategy, 0
        self._answer_question, self._should_stop = answer_question, should_stop
        self._builder = FieldQuestionBuilder(episode.question, is_single_field=len(list(root.iter_fields())) == 1)
        self.ledger: list[LedgerEntry] = []
        self.interrupt_reasons: list[str] = []
        self.stop_reason: str | None = None

    def extract_node(self, node: SchemaNode, pointer: str, row: _TableRow | None) -> _NodeResult:
        """A missing field is null if it is nullable, and omitted if it is optional."""
        if node.kind == "object":
            result = self._extract_object(node, pointer, row)
        elif row and node is row.key:
            result = _NodeResult(convert_value(row.name, node), _assign_field(row.claims, pointer))
        elif node.item and node.item.kind == "object":
            result = self._extract_rows(node, node.item, pointer)
        else:
            result = self._extract_field(node, pointer, row)
        return _merge_results(None, [result]) if result.value is MISSING and node.is_nullable else result

    def _extract_object(self, node: SchemaNode, pointer: str, row: _TableRow | None) -> _NodeResult:
        parts = {
            key: self.extract_node(member, extend_pointer(pointer, key), row) for key, member in node.members.items()
        }
        required, members = set(node.schema.get("required", ())), {}
        for key, part in parts.items():
            if part.value is not MISSING:
                members[key] = part.value
            elif key in required and node.members[key].item and node.members[key].is_valid([]):
                members[key] = []
        return _merge_results(members if required <= members.keys() else MISSING, parts.values())

    def _extract_field(self, node: SchemaNode, pointer: str, row: _TableRow | None) -> _NodeResult:
        conclusion = self._ask_field(node, pointer, row)
        if not (conclusion.answer or pointer):  # the reason can quote a page, which erasure finds through the chain
            return _NodeResult(chain=conclusion.chain, reasons=tuple(filter(None, [conclusion.reason])), missing=("",))
        if not conclusion.answer:
            return _NodeResult(missing=(pointer,))
        reasons, scale = _list_uncertainty_reasons(conclusion, pointer), self._builder.find_requested_scale(node)
        if node.kind in ("number", "integer"):
            conclusion = apply_printed_scale(self._episode, conclusion, scale or 1)
        answer = str(conclusion.answer)
        if node.item:
            items, dropped_reasons = self._list_supported_items(conclusion, node.item, pointer)
            values = [convert_value(item, node.item, scale or 1) for item, _ in items]
            value = validate_value(values, node) if values and MISSING not in values else MISSING
            reasons += dropped_reasons
        elif support.is_sign_ambiguous(conclusion, value := support.extract_value(conclusion, node, scale or 1)):
            reasons += (_prefix_pointer(pointer, "The page seems to give this number the other sign."),)
        if scale is None and type(value) in (int, float) and find_scale(answer):
            reasons += (_prefix_pointer(pointer, "The number is in units, since its field names no scale."),)
        missing = (pointer,) * (value is MISSING)
        if missing and not support.is_disputed(conclusion):
            reasons += (_prefix_pointer(pointer, "What was read is not borne out, or does not fit the field."),)
            if not support.is_supported(conclusion):
                return _NodeResult(reasons=reasons, missing=missing)
        label = f"{row.name}, {node.label}" if row else node.label
        line = answer if self._builder.is_single_field and not row else f"{label}: {answer}"
        calculations = (_prefix_pointer(pointer, conclusion.calculation),) if conclusion.calculation else ()
        return _NodeResult(
            value, _assign_field(conclusion.claims, pointer), conclusion.chain, (line,), reasons, missing, calculations
        )

    def _extract_rows(self, node: SchemaNode, item: SchemaNode, pointer: str) -> _NodeResult:
        key, conclusion = next(item.iter_fields()), self._ask_field(node, pointer, None)
        names, reasons = self._list_supported_items(conclusion, key, pointer)
        rows: list[_NodeResult] = []
        for name, claims in dict(names).items():
            is_valid_key = convert_value(name, key) is not MISSING
            row = (
                self.extract_node(item, f"{pointer}/{len(rows)}", _TableRow(name, key, claims))
                if is_valid_key
                else _NodeResult()
            )
            if isinstance(row.value, dict):
                rows.append(row)
            else:
                reasons += (_prefix_pointer(pointer, f"{name} is left out, since a field that it needs is missing."),)
        if len(dict(names)) < len(names):
            reasons += (_prefix_pointer(pointer, "Rows of the same name cannot be told apart, and are given once."),)
        if (value := validate_value([row.value for row in rows], node) if rows else MISSING) is MISSING:
            # The reasons quote row names, so erasing their page must find this answer through its chain.
            return _NodeResult(chain=conclusion.chain, reasons=reasons, missing=(pointer,))
        line = str(conclusion.answer) if self._builder.is_single_field else f"{node.label}: {conclusion.answer}"
        list_result = _NodeResult(
            chain=conclusion.chain,
            answer_lines=(line,),
            reasons=_list_uncertainty_reasons(conclusion, pointer) + reasons,
        )
        return _merge_results(value, [list_result, *rows])

    def _list_supported_items(
        self, conclusion: Conclusion, item: SchemaNode, pointer: str
    ) -> tuple[list[tuple[str, tuple[Claim, ...]]], tuple[str, ...]]:
        """Return the items that a claim supports, and an uncertainty reason if the answer lists others."""
        candidates = support.list_supported_items(conclusion, item, uses_semicolons=self._strategy.follows_instructions)
        supported = [(name, claims) for name, claims in candidates if claims]
        reason = _prefix_pointer(pointer, "Items that the cited places do not hold are left out.")
        return supported, (reason,) * (len(supported) < len(candidates))

    def _ask_field(self, field: SchemaNode, pointer: str, row: _TableRow | None) -> Conclusion:
        """Ask for `field`. The new ledger entries are renumbered to follow those of earlier questions."""
        self._episode.set_question(self._builder.build_question(field, row.name if row else None))
        if self._question_count >= MAX_QUESTIONS:
            self.stop_reason = f"No more than {MAX_QUESTIONS} fields are asked."
        elif self._question_count and not self.stop_reason and self._should_stop():
            self.stop_reason = "The budget ran out before every field was asked."
        if self.stop_reason:
            return Conclusion(status="not_found", answer=None)
        self._question_count += 1
        self._episode.note("field", self._episode.question, pointer=pointer)
        event_count, conclusion, offset = len(self._episode.events), self._answer_question(), len(self.ledger)
        if not conclusion.answer and any(
            isinstance(event, InterruptEvent) for event in self._episode.events[event_count:]
        ):
            self.interrupt_reasons.append(_prefix_pointer(pointer, "The budget ran out before it was found."))
        self.ledger += (entry.model_copy(update={"number": entry.number + offset}) for entry in conclusion.ledger)
        claims = tuple(_shift_entry_numbers(claim, offset) for claim in conclusion.claims)
        return conclusion.model_copy(
            update={"claims": claims, "chain": tuple(number + offset for number in conclusion.chain)}
        )


def _list_uncertainty_reasons(conclusion: Conclusion, pointer: str) -> tuple[str, ...]:
    return (_prefix_pointer(pointer, str(conclusion.reason)),) * (conclusion.status != "answered")


def _prefix_pointer(pointer: str, reason: str) -> str:
    return f"{pointer}: {reason}" if pointer else reason


def _assign_field(claims: Sequence[Claim], pointer: str) -> tuple[Claim, ...]:
    return tuple(claim.model_copy(update={"field": pointer}) for claim in claims)


def _shift_entry_numbers(claim: Claim, offset: int) -> Claim:
    citations = tuple(citation.model_copy(update={"entry": citation.entry + offset}) for citation in claim.citations)
    return claim.model_copy(update={"citations": citations})


def _merge_results(value: Any, parts: Iterable[_NodeResult]) -> _NodeResult:
    columns = zip(
        *(
            (part.claims, part.chain, part.answer_lines, part.reasons, part.missing, part.calculations)
            for part in parts
        ),
        strict=True,
    )
    return _NodeResult(value, *(sum(column, ()) for column in columns))
