from tests.io.samples import HEIGHT, WIDTH

BOX = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}">{}</box>\n'


def _files(scene, extra):
    images = "".join(
        f'<image name="{image}" width="{WIDTH}" height="{HEIGHT}">\n'
        f"{''.join(BOX.format(box.name, *box.xyxy, extra(box)) for box in scene.on(image))}</image>\n"
        for image in scene.images
    )
    return "annotations.xml", {"annotations.xml": f"<annotations>\n{images}</annotations>"}


def truth(scene):
    return _files(scene, lambda box: "")


def detections(scene):
    return _files(scene, lambda box: f'<attribute name="score">{box.score}</attribute>')
