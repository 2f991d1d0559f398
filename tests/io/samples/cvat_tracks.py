from tests.io.samples import HEIGHT, WIDTH, Scene

SCENE = Scene(images=("frame_000000.png", "frame_000001.png"))
BOX = '<box frame="{}" outside="{}" occluded="1" xtl="{}" ytl="{}" xbr="{}" ybr="{}">{}</box>\n'
META = (
    "<meta><task><start_frame>0</start_frame><stop_frame>1</stop_frame></task>"
    f"<original_size><width>{WIDTH}</width><height>{HEIGHT}</height></original_size></meta>\n"
)


def _files(scene, extra):
    tracks = ""
    for number, box in enumerate(scene.boxes):
        frame = scene.images.index(box.image)
        shapes = BOX.format(frame, 0, *box.xyxy, extra(box)) + BOX.format(frame + 1, 1, *box.xyxy, "")
        tracks += f'<track id="{number}" label="{box.name}">\n{shapes}</track>\n'
    return "annotations.xml", {"annotations.xml": f"<annotations>\n{META}{tracks}</annotations>"}


def truth(scene):
    return _files(scene, lambda box: "")


def detections(scene):
    return _files(scene, lambda box: f'<attribute name="score">{box.score}</attribute>')
