"""Builds the question for a schema field. Search and extractive readers strip its format instruction."""

from dataclasses import dataclass

from folioscope.agent.extraction.schema import SchemaNode
from folioscope.structure.units import parse_measure
from folioscope.text.answer_formats import split_format_instructions
from folioscope.text.numbers import SCALES
from folioscope.text.questions import strip_format_instructions


@dataclass(frozen=True)
class FieldQuestionBuilder:
    request: str
    is_single_field: bool
    """The schema has one field, so a `request` that is a question is used as that field's question."""

    def build_question(self, field: SchemaNode, row: str | None) -> str:
        if field.item:
            return self._build_list_question(field, field.item, row)
        label = field.label.rstrip(".")
        if label.endswith("?"):
            return (
                f"For {row}: {label}{_build_format_instruction(field, '')}"
                if row
                else label + _build_format_instruction(field, "")
            )
        if self.is_single_field and not row and ("?" in self.request or not label):
            return self.request + _build_format_instruction(field, label) if "?" in self.request else self.request
        prefix = "Yes or no:" if field.kind == "boolean" else "What is the"
        context, suffix = strip_format_instructions(self.request), f" of {row}" if row else ""
        return f"{context} {prefix} {label}{suffix}?{_build_format_instruction(field, '')}"

    def find_requested_scale(self, field: SchemaNode) -> int | None:
        """Return 1,000,000 for "in millions", or None if `request` has a scale that may be meant for other fields."""
        if scale := parse_measure(field.label).scale:
            return scale
        scale = SCALES.get(split_format_instructions(self.request)[1].scale, 1)
        return scale if self.is_single_field or scale == 1 else None

    def _build_list_question(self, array: SchemaNode, item: SchemaNode, row: str | None) -> str:
        """The question starts with "List", so that an extractive reader's first item is not taken as complete."""
        labels = [label.rstrip(".") for label in (next(item.iter_fields()).label, array.label)]
        item_label, array_label = ("" if label.endswith("?") else label for label in labels)
        question = " ".join(label for label in reversed(labels) if label.endswith("?")) or strip_format_instructions(
            self.request
        )
        qualifier = (f" of the {array_label}" if array_label else "") + (f" of {row}" if row else "")
        return f"List each {item_label or 'one'}{qualifier}. {question} Answer with semicolons between them."


def _build_format_instruction(field: SchemaNode, label: str) -> str:
    if field.kind == "boolean":
        return " Answer yes or no."
    if options := field.get_listed_options():
        return f" Answer with one of: {'; '.join(options)}"
    return f" Answer with the {label}." if label else ""
