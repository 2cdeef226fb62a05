"""RapidOCR on OpenVINO, with the models in RapidOCR's wheel."""

import functools
from typing import Any

import cv2
import numpy as np
from rapidocr import EngineType, RapidOCR
from rapidocr.utils.process_img import map_boxes_to_original

from folioscope.ingest.ocr.detector import Detector
from folioscope.ingest.ocr.line_model import LINE_HEIGHT_PX, MODEL_PATH, LineModel
from folioscope.system.openvino import import_openvino

_SHORTEST_LINE_PX = 128  # RapidOCR pads to 320, which doubles the time for a chart's labels and reads them no better
_PARAMS = {
    "Global.log_level": "critical",
    "Global.text_score": 0.0,  # low scores indicate a wrong orientation; recognition.py filters words
    "Rec.engine_type": EngineType.OPENVINO,
    "Rec.model_path": MODEL_PATH,
    "Rec.rec_img_shape": [3, LINE_HEIGHT_PX, _SHORTEST_LINE_PX],
    "Rec.rec_batch_num": 1,  # a batch is padded to its longest line, which costs more than it saves on a CPU
    "EngineConfig.openvino.inference_num_threads": 1,  # pages run in parallel instead
    "EngineConfig.openvino.enable_cpu_pinning": False,  # with pinning, every renderer would use the same core
    "EngineConfig.openvino.inference_precision_hint": None,  # OpenVINO picks bfloat16 where the CPU supports it
}


class _Engine(RapidOCR):  # type: ignore[misc]
    """Adds `blank_boxes` to the output: the detected lines without a recognized character, which RapidOCR drops."""

    def build_final_output(self, image: Any, detection: Any, angles: Any, text: Any, crops: Any, steps: Any) -> Any:
        blank_boxes = []
        if detection.boxes is not None and text.txts is not None:
            boxes = map_boxes_to_original(detection.boxes.copy(), steps, *image.shape[:2])
            blank_boxes = [box for box, line_text in zip(boxes, text.txts, strict=True) if not line_text.strip()]
        output = super().build_final_output(image, detection, angles, text, crops, steps)
        output.blank_boxes = blank_boxes
        return output


@functools.cache
def get_engine(detector_side_px: int, max_side_px: int) -> Any:
    """The detector downscales an image to `detector_side_px`; lines are cropped from it at up to `max_side_px`."""
    cv2.setNumThreads(1)
    import_openvino()  # before RapidOCR imports it
    engine = _Engine(params={**_PARAMS, "Global.max_side_len": max_side_px})
    engine.text_det = Detector(engine.cfg.Det, detector_side_px)
    # The first call loads the recognizer.
    engine(np.zeros((LINE_HEIGHT_PX, _SHORTEST_LINE_PX, 3), np.uint8), use_det=False, use_cls=False, use_rec=True)
    engine.text_rec.session = LineModel(engine.text_rec.session)
    return engine
