"""An extractive question answering model that can predict "no answer", such as roberta-base-squad2. CPU only."""

import threading

import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from folioscope.domain.readers import AnswerSpan
from folioscope.models.devices import select_dtype
from folioscope.models.hub import ModelFiles

_MAX_TOKENS = 512
_MAX_SPAN_TOKENS = 24


class SpanReader:
    def __init__(self, files: ModelFiles) -> None:
        self.model = files.id
        dtype = select_dtype(torch.device("cpu"))
        self._model = AutoModelForQuestionAnswering.from_pretrained(files.directory, dtype=dtype).eval()
        self._tokenizer = AutoTokenizer.from_pretrained(files.directory, model_max_length=_MAX_TOKENS)
        self._tokenizer_lock = threading.Lock()  # a call sets the tokenizer's truncation

    def extract(self, question: str, passage: str) -> AnswerSpan:
        with self._tokenizer_lock:
            inputs = self._tokenizer([question], [passage], truncation=True, return_tensors="pt")
        with torch.inference_mode():
            output = self._model(**inputs)
        starts, ends = output.start_logits[0].float(), output.end_logits[0].float()
        in_passage = torch.tensor([sequence == 1 for sequence in inputs.sequence_ids(0)])
        allowed = (in_passage[:, None] & in_passage[None, :]).triu().tril(_MAX_SPAN_TOKENS)
        scores = (starts[:, None] + ends[None, :]).masked_fill(~allowed, -1e3)
        first, last = divmod(int(scores.argmax()), len(starts))
        offsets = inputs.encodings[0].offsets
        margin = float(scores.max() - starts[0] - ends[0])  # the first token represents "no answer"
        return AnswerSpan(start=offsets[first][0], end=offsets[last][1], margin=round(margin, 2))
