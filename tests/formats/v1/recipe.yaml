calibration: photos
model: model.onnx
name: colors
output:
  labels:
  - red
  - green
  - blue
source: photos
target: onnxruntime
