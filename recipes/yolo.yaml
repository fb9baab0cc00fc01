# A YOLO detector. Put your Ultralytics checkpoint, or an ONNX file exported from it, beside this
# file. Both tell their size, labels and head, so `input` and `output.decoder` are not needed.
name: yolo
model: best.pt
output:
  threshold: 0.3
  iou: 0.45
# calibration: frames/    # `edgekit capture` brings them from the board; int8 needs them
# validation: dataset/    # images/ beside YOLO labels/, their data.yaml, or a COCO JSON file
source: /dev/video0
sinks:
  - jsonl: detections.jsonl
budget: {min_fps: 5}
