# A semantic segmenter for the 21 Pascal VOC classes. torchvision downloads its weights.
name: segmenter
model: torchvision:lraspp_mobilenet_v3_large
input: {width: 320, height: 320}
source: sample:photos
