from tests.io.samples import HEIGHT, WIDTH, lines, stem


def truth(scene):
    files = {
        "data/obj.data": f"classes = {len(scene.names)}\ntrain = data/train.txt\nvalid = data/test.txt\n"
        "names = data/obj.names\nbackup = backup/\n",
        "data/obj.names": "\n".join(scene.names),
        "data/test.txt": "".join(f"data/obj/{image}\n" for image in scene.images),
    }
    for image in scene.images:
        files[f"data/obj/{image}"] = (WIDTH, HEIGHT)
        files[f"data/obj/{stem(image)}.txt"] = lines([box.number, *box.fractions] for box in scene.on(image))
    return "data/obj.data", files
