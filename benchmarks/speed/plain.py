"""The baseline pipeline, written from each library's documentation, with Folioscope's models."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bm25s
import numpy as np
import pypdfium2 as pdfium
import Stemmer
import torch
from PIL import Image
from rapidocr import RapidOCR
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForImageTextToText, AutoProcessor

from folioscope.models.devices import select_dtype

RENDERER = "pdftoppm" if shutil.which("pdftoppm") else "pypdfium2"
_DPI, _OCR_SIDE_PX, _CHUNK_WORDS, _MIN_WORDS = 144, 1280, 180, 5
_DTYPE = select_dtype(torch.device("cpu"))


class PlainIndex:
    def __init__(self, embedder: str, directory: Path) -> None:
        self._directory, self._stemmer = directory, Stemmer.Stemmer("english")
        self._embedder = SentenceTransformer(embedder, device="cpu", model_kwargs={"dtype": _DTYPE})
        self._ocr = RapidOCR(params={"Global.log_level": "critical", "Global.max_side_len": _OCR_SIDE_PX})
        self._ocr(Image.new("RGB", (640, 640)))  # it loads on first use
        self._embedder.encode(["warm"])
        self._bm25: dict[str, bm25s.BM25] = {}
        self.vectors: dict[str, np.ndarray] = {}

    def ingest(self, files: list[Path]) -> None:
        """Documents are rendered in parallel. OCR and the embedder are already multithreaded."""
        with ThreadPoolExecutor(os.cpu_count() if RENDERER == "pdftoppm" else 1) as threads:
            rendered = list(threads.map(self._render_document, files))
        for file, text_layers in zip(files, rendered, strict=True):
            texts = [
                text
                if len(text.split()) >= _MIN_WORDS
                else " ".join(self._ocr(self._get_png_path(file.name, page)).txts or ())
                for page, text in enumerate(text_layers)
            ]
            chunks = [
                "passage: " + " ".join(words[start : start + _CHUNK_WORDS])
                for words in map(str.split, texts)
                for start in range(0, len(words), _CHUNK_WORDS)
            ]
            self.vectors[file.name] = self._embedder.encode(chunks, normalize_embeddings=True)
            self._bm25[file.name] = bm25s.BM25()
            self._bm25[file.name].index(self._tokenize(texts), show_progress=False)

    def find_best_page(self, question: str, document: str) -> Image.Image:
        pages, _ = self._bm25[document].retrieve(self._tokenize([question]), k=1, show_progress=False)
        return Image.open(self._get_png_path(document, pages[0, 0]))

    def _render_document(self, file: Path) -> list[str]:
        (directory := self._directory / file.name).mkdir(parents=True)
        if RENDERER == "pypdfium2":
            with pdfium.PdfDocument(file) as document:
                for number, page in enumerate(document):
                    page.render(scale=_DPI / 72).to_pil().save(self._get_png_path(file.name, number), compress_level=1)
                return [page.get_textpage().get_text_bounded() for page in document]
        # Pillow at its fastest level writes a PNG several times quicker than `pdftoppm -png`.
        subprocess.run(["pdftoppm", "-q", "-r", str(_DPI), file.resolve(), directory / "page"], check=True)
        for number, bitmap in enumerate(sorted(directory.glob("*.ppm"))):
            Image.open(bitmap).save(self._get_png_path(file.name, number), compress_level=1)
            bitmap.unlink()
        text = subprocess.run(["pdftotext", "-q", file.resolve(), "-"], check=True, capture_output=True).stdout
        return text.decode(errors="replace").split("\f")[: number + 1]

    def _get_png_path(self, document: str, page: int) -> Path:
        return self._directory / document / f"{page}.png"

    def _tokenize(self, texts: list[str]) -> list[list[str]]:
        token_lists = bm25s.tokenize(
            texts, stopwords="en", stemmer=self._stemmer, return_ids=False, show_progress=False
        )
        return [tokens or ["-"] for tokens in token_lists]


class PlainReader:
    def __init__(self, model: str) -> None:
        self._processor = AutoProcessor.from_pretrained(model)
        self._model = AutoModelForImageTextToText.from_pretrained(model, dtype=_DTYPE)

    def answer_question(self, question: str, page: Image.Image) -> str:
        content = [{"type": "image"}, {"type": "text", "text": f"{question}\nGive a very brief answer."}]
        prompt = self._processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        inputs = self._processor(text=prompt, images=[page], return_tensors="pt")
        tokens = self._model.generate(**inputs, max_new_tokens=48, do_sample=False)
        return self._processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
