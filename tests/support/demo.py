"""The demo's accuracy by a route that shares no code with detectval: OpenCV, ONNX Runtime and pycocotools."""

import os

import cv2
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

# Both runtimes report their use over the network unless told otherwise before they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")

SCALE, TOP = 0.5, 40  # from a scene of 640 x 480 to the network's 320 x 320


def letterboxed(path):
    image = cv2.resize(cv2.imread(str(path)), None, fx=SCALE, fy=SCALE)
    padded = np.pad(image, ((TOP, TOP), (0, 0), (0, 0)), constant_values=114)
    return padded[..., ::-1].transpose(2, 0, 1).astype(np.float32) / 255


def reference_detections(files):
    """COCO results at the validation settings of the yolov8 family."""
    import onnxruntime

    session, results = onnxruntime.InferenceSession(files.model), []
    for image in COCO(files.truth).imgs.values():
        rows = session.run(None, {"images": letterboxed(files.images / image["file_name"])[None]})[0][0].T
        boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2 - (0, TOP), rows[:, 2:4]]) / SCALE
        for class_id, scores in enumerate(rows[:, 4:].T, start=1):
            for kept in cv2.dnn.NMSBoxes(boxes, scores, 0.001, 0.7):
                corners = np.clip([boxes[kept, :2], boxes[kept, :2] + boxes[kept, 2:]], 0, (640, 480))
                box, score = [*corners[0], *(corners[1] - corners[0])], float(scores[kept])
                results.append(
                    {"image_id": image["id"], "category_id": class_id, "bbox": box, "score": score}
                )
    return results


def reference_metrics(files):
    truth = COCO(files.truth)
    evaluation = COCOeval(truth, truth.loadRes(reference_detections(files)), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return dict(zip(["AP", "AP50", "AP75", "APs", "APm", "APl"], evaluation.stats, strict=False))
