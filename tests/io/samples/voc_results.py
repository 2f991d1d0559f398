from tests.io.samples import lines, stem


def detections(scene):
    return "results", {
        f"results/comp4_det_test_{name}.txt": lines(
            [stem(box.image), box.score, *box.xyxy] for box in scene.boxes if box.name == name
        )
        for name in scene.names
    }
