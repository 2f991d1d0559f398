# DETR, as Facebook's repository and Hugging Face export it. An export with fixed sides is stretched to them.
head: detr
resize: short-side
input_size: 800  # the short side; the long one is at most 1333
channel_order: rgb
divisor: 255
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
multi_label: false
clip: false
