"""Binds a question to the table cell, chart point, form field or sentence that answers it. No I/O and no model."""

from folioscope.agent.binding.binder import bind_question, verify_value
from folioscope.agent.binding.documents import BindingDocument

__all__ = ["BindingDocument", "bind_question", "verify_value"]
