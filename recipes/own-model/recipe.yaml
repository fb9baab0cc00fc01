# Your own class with a checkpoint from your training loop. Replace net.py, and add best.pth.
name: parts
model: net.py:Net
arguments: {classes: 2}   # for the constructor
weights: best.pth         # a state dict, a checkpoint that wraps one, or safetensors
task: classify
input:                    # as in training
  width: 128
  height: 128
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
output:
  labels: [good, scratched]
# calibration: photos/train
# validation: photos/test # a folder for each label
# accuracy: {min_retained: 0.99, min_score: 0.95}
source: /dev/video0
