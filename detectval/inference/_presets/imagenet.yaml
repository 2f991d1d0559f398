# Classifiers with ImageNet's mean and std, as from torchvision, timm and YOLOv5. The centre is cut out with
# no margin, where some recipes leave an eighth of the short side.
head: classifier
resize: crop
interpolation: area
input_size: 224
channel_order: rgb
divisor: 255
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
